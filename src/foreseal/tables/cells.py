"""What the conversions share: missing markers, faults, and working on distinct cells only."""

from collections.abc import Callable

import numpy as np
import polars as pl

from foreseal.tables.declared import Declared

ALWAYS_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "nat", "<na>")
_PADDING = " \t\r\n\u00a0\u202f\u2009\u3000\u200b\ufeff"


class BadCells(Exception):
    """Cells that cannot be read. `advice` is the line that would settle them, if there is one."""

    def __init__(self, cells: pl.Series, cause: str, advice: str = "") -> None:
        self.cells = cells
        self.cause = cause
        self.advice = advice


class NeedsOwnFile(Exception):
    """A sign that files must be converted one by one, since each may have its own spelling."""


def by_distinct(cells: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return `convert(cells)`, computed once for each distinct cell.

    Categories are passed to it as text.
    """
    is_coded = cells.dtype == pl.Categorical
    # Without an order to keep, polars finds distinct categories by sorting all the cells.
    distinct = cells.unique(maintain_order=is_coded).drop_nulls()
    converted = convert(distinct.cast(pl.String) if is_coded else distinct)
    if distinct.is_empty():
        return converted.clear(len(cells))
    if converted.dtype == cells.dtype and converted.equals(distinct):
        return cells
    if not is_coded:
        return cells.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype)
    codes = distinct.to_physical().to_numpy()
    places = np.zeros(codes.max() + 1, np.uint32)
    places[codes] = np.arange(len(codes))
    if len(places) < len(cells):
        return converted.gather(places).gather(cells.to_physical())
    return converted.gather(pl.Series(places).gather(cells.to_physical()))


def by_distinct_column(
    frame: pl.DataFrame, convert: Callable[[pl.Series], pl.Series]
) -> list[pl.Series]:
    """Convert each column. Equal ones, such as times and their releases, share one result."""
    done: list[pl.Series] = []
    for place, cells in enumerate(columns := frame.get_columns()):
        same = (n for n in range(place) if cells.equals(columns[n], check_dtypes=True))
        earlier = next(same, None)
        done.append((convert(cells) if earlier is None else done[earlier]).alias(cells.name))
    return done


def lies_within(cells: pl.Series, least: float, limit: float) -> bool:
    """Tell quickly whether all dates or times, as they are stored, lie from `least` to `limit`."""
    stored = cells.to_physical()
    first, last = stored.min(), stored.max()
    return isinstance(first, int) and isinstance(last, int) and least <= first and last < limit


def trimmed(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars(_PADDING)


def markers(declared: Declared) -> list[str]:
    return [str(marker).strip().lower() for marker in declared.missing or ()]


def is_missing(text: pl.Series, declared: Declared) -> pl.Series:
    return text.str.to_lowercase().is_in([*ALWAYS_MISSING, *markers(declared)]).fill_null(True)


def blanked(cells: pl.Series, mask: pl.Series) -> pl.Series:
    return pl.select(pl.when(~mask).then(cells)).to_series()


def refuse(cells: pl.Series, mask: pl.Series, cause: str, advice: str = "") -> None:
    if mask.any():
        raise BadCells(cells.filter(mask), cause, advice)


def is_compound(cells: pl.Series) -> bool:
    """Tell whether cells are of a type that is no one number, word, truth value or time."""
    return cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration)


def spelled(cells: pl.Series) -> pl.Series:
    """Return cells as text, in which a whole number has no fraction and NaN is empty."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def to_text(cells: pl.Series, declared: Declared) -> pl.Series:
    """Convert distinct cells to categories. `NA` stays, since it is also Namibia."""
    text = trimmed(spelled(cells)).str.normalize("NFC")
    missing = text.str.to_lowercase().is_in(["", *markers(declared)])
    return blanked(text, missing).cast(pl.Categorical)


def rows_by(rows: pl.DataFrame, column: str) -> dict[str, pl.DataFrame]:
    """Return the rows of each name in a column, in the order in which the names first appear."""
    runs = rows[column].rle().struct.unnest().iter_rows()
    parts, start = {}, 0
    for length, name in runs:
        if name in parts:
            return {str(k): own for (k,), own in rows.partition_by(column, as_dict=True).items()}
        # Slices share their memory, which counts with millions of rows.
        parts[name], start = rows.slice(start, length), start + length
    return parts
