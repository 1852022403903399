"""Long loops report here; only the command line chooses to draw anything."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int], AbstractContextManager[Advance]]


@contextmanager
def _silent(description: str, total: int) -> Iterator[Advance]:
    yield lambda amount: None


display: ContextVar[Display] = ContextVar("display", default=_silent)


def task(description: str, total: int) -> AbstractContextManager[Advance]:
    """Use as `with task("Resampling", total) as advance: advance(done)`."""
    return display.get()(description, total)
