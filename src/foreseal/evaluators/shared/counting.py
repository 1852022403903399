"""What evaluators of tables share in counting attempts before the opening."""

import io
import json
from collections.abc import Callable, Collection, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.study.opened import Data
from foreseal.tables.cells import by_distinct_column
from foreseal.tables.sources import table_files
from foreseal.words import listed

_UNREAD = "unread"


def encode_keys(keys: pl.DataFrame, data: Data, read: Collection[str] = ()) -> bytes:
    """Return a survey's `keys`: a table without values, and the files that were not read."""
    read = read or table_files(data.outcomes)
    others = [name for name in data.outcomes if name not in read]
    # The tables in an archive are named after it.
    unread = [name for name in others if not any(table.startswith(name) for table in read)]
    content = io.BytesIO()
    metadata = {_UNREAD: json.dumps(unread)}
    keys.write_parquet(content, compression="lz4", statistics=False, metadata=metadata)
    return content.getvalue()


def decode_keys(keys: bytes) -> pl.DataFrame:
    """Read the keys, holding equal columns in memory only once."""
    return pl.DataFrame(by_distinct_column(pl.read_parquet(keys), lambda cells: cells))


def unread_files(keys: bytes) -> list[str]:
    """Name the outcome files that were not read, as a likely cause of absent outcomes."""
    names = json.loads(pl.read_parquet_metadata(keys)[_UNREAD])
    return [f"These files could not be read as tables: {listed(names, 5)}."] if names else []


def flagged(flags: NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(flags))


def not_submitted(models: Sequence[str]) -> str:
    return f"No predictions were submitted for {listed(models, 10)}."


def shares_too_few(comparator: str, shared: int, units: str, needed: int) -> str:
    return f"It shares {shared:,} {units} with {comparator}, and a test needs {needed:,}."


def ending_early(last: str) -> str:
    return f"The outcomes end at {last}, before the last planned target."


def fewer_than(comparator: str, ours: int, theirs: int) -> str:
    return f"It can score {ours:,} attempts, which is fewer than {comparator}'s {theirs:,}."


def certainly_blocked(
    candidates: Sequence[str], comparators: Sequence[str], why: Callable[[str, str], str | None]
) -> dict[str, str]:
    """Return each candidate with the first reason `why` one of its contests must be blocked."""
    blocked = {}
    for candidate in candidates:
        if reason := next(filter(None, (why(candidate, other) for other in comparators)), None):
            blocked[candidate] = reason
    return blocked
