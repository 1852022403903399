"""Working on several cores at once, with results that do not depend on the threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from foreseal import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds arrays as long as the holdout.
_MOST_THREADS, _MOST_CELLS = 4, 12_000_000
_MOST_AHEAD = 2


@contextmanager
def computing() -> Iterator[None]:
    """Let undefined numbers be NaN without a warning, and keep matrix products to one core."""
    with np.errstate(all="ignore"), threadpool_limits(1, "blas"):
        yield


def in_threads(
    what: str, work: Callable[[Item], Result], items: Sequence[Item], cells: int = 1
) -> list[Result]:
    """Return the results in order. Each item is computed alone, and `what` labels the progress.

    Fewer threads work at once if each holds arrays of very many `cells`.
    """
    quietly = partial(_quietly, work)
    results = []
    pool = ThreadPoolExecutor(
        min(os.cpu_count() or 1, _MOST_THREADS, _MOST_CELLS // (cells or 1) or 1)
    )
    try:
        with progress.task(what, len(items)) as advance:
            for result in (pool.map if len(items) > 1 else map)(quietly, items):
                results.append(result)
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield the results in order, working only a few items ahead so that few are held at once."""
    quietly = partial(_quietly, work)
    rest = iter(items)
    start = list(islice(rest, 2))
    if len(start) < 2:
        yield from map(quietly, start)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(_MOST_AHEAD) as pool:
        for item in chain(start, rest):
            pending.append(pool.submit(quietly, item))
            if len(pending) > _MOST_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _quietly(work: Callable[[Item], Result], item: Item) -> Result:
    """Work without numpy's warnings, which each thread must turn off for itself."""
    with np.errstate(all="ignore"):
        return work(item)
