"""Rows that share a key: named in a refusal, or settled by the declared policy."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.calendars import FIXED, Calendar
from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.tables.batch import FILE, ROW
from foreseal.tables.cells import by_distinct
from foreseal.tables.declared import Declared


def drop_repeats(
    frame: pl.DataFrame,
    keys: Sequence[str],
    name: str,
    declared: Declared,
    identical_ok: bool = True,
) -> pl.DataFrame:
    """Keep one row for each key, in the same order. `frame` has `row`, and may have `file`."""
    if not has_repeats(frame, keys):
        return frame
    if declared.repeated_times is not None:
        key = pl.struct(keys)
        is_first = declared.repeated_times == "first"
        return frame.filter(key.is_first_distinct() if is_first else key.is_last_distinct())
    if identical_ok:
        frame = frame.filter(pl.struct(pl.exclude(FILE, ROW)).is_first_distinct())
    if has_repeats(frame, keys):
        raise InvalidInput(
            f"{name} has {'conflicting' if identical_ok else 'duplicate'} rows for one key.",
            describe_repeats(frame, keys, declared.calendar),
            hint="remove them, or " + declared.advice('repeated_times = "first" (or "last")'),
        )
    return frame


def has_repeats(frame: pl.DataFrame, keys: Sequence[str]) -> bool:
    return len(frame) > 1 and frame.n_unique(keys) < len(frame)


def row_codes(frame: pl.DataFrame) -> NDArray[np.int64]:
    """Return a number for each row, such that the numbers compare as the rows do, nulls first.

    Sorting or grouping by one number is several times faster than by several columns.
    """
    codes, room = np.zeros(len(frame), np.int64), 1
    for column in (column for column in frame if column.count()):
        ranks = by_distinct(column, lambda cells: cells.rank("dense")).fill_null(0).to_numpy()
        size = int(ranks.max()) + 1
        if room * size >= 2**63:
            codes, room = np.unique(codes, return_inverse=True)[1], len(frame)
        codes *= size
        codes += ranks
        room *= size
    return codes


def describe_repeats(
    frame: pl.DataFrame, keys: Sequence[str], calendar: Calendar = FIXED
) -> list[str]:
    """Return a line for each of the first repeated keys, naming rows and never their values."""
    place = pl.format("row {}", ROW)
    if FILE in frame.columns:
        place = pl.format("{}, {}", pl.col(FILE).cast(pl.String), place)
    repeated = frame.filter(pl.struct(keys).is_duplicated())
    groups = repeated.group_by(keys, maintain_order=True).agg(place.head(3).alias("places"))
    lines = [
        f"{describe_key(keys, key, calendar)}: {' and '.join(places)}"
        for *key, places in groups.head(PROBLEMS_SHOWN - 1).iter_rows()
    ]
    return counted(lines, len(groups))


def counted(lines: list[str], total: int) -> list[str]:
    return [*lines, f"and {total - len(lines):,} more"] if total > len(lines) else lines


def describe_key(names: Sequence[str], values: Sequence[object], calendar: Calendar) -> str:
    return ", ".join(
        f"{name} {calendar.spell_moment(value) if isinstance(value, datetime) else repr(value)}"
        for name, value in zip(names, values, strict=True)
        if value not in ("", None)
    )
