"""What the conversions share: missing markers, faults, and working on distinct cells only."""

from collections.abc import Callable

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
    """The spelling must be worked out from the cells, so several files cannot be read as one."""


def by_distinct(cells: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`convert(cells)`, computed once for each distinct cell."""
    distinct = cells.unique().drop_nulls()
    if cells.dtype != pl.Categorical:
        converted = convert(distinct)
        if distinct.is_empty():
            return converted.clear(len(cells))
        return cells.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype)
    converted = convert(distinct.cast(pl.String))
    if distinct.is_empty():
        return converted.clear(len(cells))
    codes = distinct.to_physical()
    places = pl.zeros(codes.sort()[-1] + 1, pl.UInt32, eager=True)
    places.scatter(codes, pl.int_range(len(codes), dtype=pl.UInt32, eager=True))
    return converted.gather(places.gather(cells.to_physical()))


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


def to_text(cells: pl.Series, declared: Declared) -> pl.Series:
    """`NA` stays, since it is also Namibia."""
    text = trimmed(cells.cast(pl.String)).str.normalize("NFC")
    if cells.dtype.is_float():
        text = blanked(text.str.strip_suffix(".0"), cells.is_nan())
    return blanked(text, text.str.to_lowercase().is_in(["", *markers(declared)]))
