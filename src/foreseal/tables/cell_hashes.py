"""A 64-bit hash of each cell's meaning, the same on every machine and in every file format.

Logged fingerprints depend on these numbers. A change needs a new fingerprint version.
"""

import zlib
from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.tables.cells import BadCells, blanked, by_distinct, is_missing, trimmed
from foreseal.tables.declared import Declared
from foreseal.tables.numbers import count_marks, read_with_mark, without_ornament
from foreseal.tables.spellings import SECOND, TIME, read_iso, read_spelled

Hashes = NDArray[np.uint64]

NUMBER = r"^[-+(\u2212]?[0-9.,][0-9.,'\u2019\s]*([eE][-+]?[0-9]+|[-)])?$"
_MAY_BE_VALUE = r"(?i)^\W*([0-9]|true|false|[a-z]{3,9}[ .,-]+([a-z]+ )?[0-9])"

_NOTHING_DECLARED = Declared("")
_DAY_FIRST = Declared("", time_format="%d/%m/%Y")
_DROPPED_BITS = 12
"""Leaves about 12 digits, since spreadsheets and databases round the last few."""


def mix(numbers: Hashes) -> Hashes:
    """SplitMix64's output function."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers ^= numbers >> np.uint64(shift)
        numbers *= np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


def hash_cells(cells: pl.Series) -> tuple[Hashes, bool]:
    """The hashes, 0 for an empty cell, and whether any cell is a number with a fraction."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        cells = pl.Series([None if c is None else str(c) for c in cells.to_list()], dtype=pl.String)
    if cells.dtype == pl.Float32 or not (cells.dtype.is_numeric() or cells.dtype.is_temporal()):
        cells = cells.cast(pl.UInt8 if cells.dtype == pl.Boolean else pl.String)
    elif cells.dtype == pl.Time:
        cells = cells.cast(pl.String)
    numbers = _as_numbers(cells).to_numpy()
    hashes, has_fractions = _hash_numbers(numbers)
    if cells.dtype == pl.String and len(others := np.flatnonzero(np.isnan(numbers))):
        hashes[others] = _hash_text(cells.gather(others))
    return hashes, has_fractions


def _as_numbers(cells: pl.Series) -> pl.Series:
    """Numbers as they are, times as seconds since 1970, and true and false as 1 and 0."""
    if cells.dtype in (pl.Datetime, pl.Date):
        return cells.dt.epoch("us") / SECOND
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    if (parts := read_iso(cells)) is not None:
        return _seconds(parts)
    if not cells.filter(numbers.is_null()).str.contains(_MAY_BE_VALUE).any():
        return numbers
    return by_distinct(cells, _read_loosely).fill_null(numbers)


def _read_loosely(cells: pl.Series) -> pl.Series:
    text = trimmed(cells)
    truths = {"true": 1.0, "false": 0.0}
    numbers = text.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Float64)
    if (is_number := text.str.contains(NUMBER)).any():
        digits = without_ornament(blanked(text, ~is_number))
        point, comma = count_marks(digits)
        numbers = numbers.fill_null(read_with_mark(digits, "," if comma > point else "."))
    times = blanked(text, numbers.is_not_null() | ~text.str.contains(f"(?i){TIME}"))
    if times.count():
        for declared in (_NOTHING_DECLARED, _DAY_FIRST):
            with suppress(BadCells):
                parts = read_spelled(times, times, declared, one_file=True)
                return numbers.fill_null(_seconds(parts))
    return numbers


def _seconds(parts: pl.DataFrame) -> pl.Series:
    return (parts["wall"] - parts["offset"].fill_null(0)) / SECOND


def _hash_numbers(numbers: NDArray[np.float64]) -> tuple[Hashes, bool]:
    numbers = numbers + 0.0  # a copy, without negative zero
    for _ in range(3):
        # Epoch milliseconds, microseconds and nanoseconds all come down to seconds.
        if (is_large := numbers >= 1e11).any():
            numbers[is_large] /= 1000
    bits = numbers.view(np.uint64)
    half, shift = np.uint64(1 << (_DROPPED_BITS - 1)), np.uint64(_DROPPED_BITS)
    hashes = mix((bits + half) >> shift)
    is_empty = np.isnan(numbers)
    hashes[is_empty] = 0
    return hashes, bool(((numbers != np.rint(numbers)) & (numbers < 1e8) & ~is_empty).any())


def _hash_text(cells: pl.Series) -> Hashes:
    text = trimmed(cells.fill_null("")).str.normalize("NFC")
    checksums = np.fromiter(map(zlib.crc32, text.cast(pl.Binary).to_list()), np.uint64, len(text))
    return np.where(is_missing(text, _NOTHING_DECLARED).to_numpy(), np.uint64(0), mix(~checksums))
