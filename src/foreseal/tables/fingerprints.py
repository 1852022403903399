"""A table's fingerprint and the hashes of its rows, the same however the table was saved.

A cell's 64-bit hash stands for its meaning, on every machine and in every file format. A row's hash
mixes the sum of its cells' hashes, so it ignores the order and names of columns.

Logged fingerprints depend on these numbers. A change needs a new fingerprint version.
"""

import codecs
import hashlib
import io
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.errors import InvalidInput
from foreseal.tables.cells import BadCells, blanked, by_distinct, is_compound, is_missing, trimmed
from foreseal.tables.declared import Declared
from foreseal.tables.dtypes import as_text
from foreseal.tables.headers import INDEX
from foreseal.tables.instants import TIME, read_iso, read_spelled
from foreseal.tables.numbers import NUMBER, count_marks, read_with_mark, without_ornament
from foreseal.tables.reader import read_undeclared
from foreseal.tables.single_precision import printed_values
from foreseal.tables.sources import is_named_as_table, opened
from foreseal.times import SECOND

Hashes = NDArray[np.uint64]
Floats = NDArray[np.float64]

TEXT = 2.0**200
"""Where a cell is held as a number, text is a multiple of this, which no measurement reaches."""
UNREADABLE = (InvalidInput, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
SAMPLE_ROWS = 1 << 19
CACHED_CELLS = 1 << 15
"""Arithmetic is quickest on pieces of this size, which fit the processor's cache."""
HIGHEST_HASH = np.iinfo(np.uint64).max
_MOST_LABEL_COLUMNS = 8
_LABEL_AGREEMENT = 0.03
"""A column is label-like if two of its cells agree at least this often."""
_BUCKETS = np.arange(64, dtype=np.uint64) << np.uint64(58)
_ACCENTED = f"[{bytes(range(128, 256)).decode('cp1252', 'ignore')}]"
"""The characters that Western encodings write as one byte, which is then not UTF-8."""
_MAY_BE_VALUE = r"(?i)^\W*([0-9]|true|false|[a-z]{3,9}[ .,-]+([a-z]+ )?[0-9])"

_NOTHING_DECLARED = Declared("")
_DAY_FIRST = Declared("", time_format="%d/%m/%Y")
_DROPPED_BITS = 12
"""Leaves about 12 digits, since spreadsheets and databases round the last few."""


@dataclass(frozen=True, eq=False)
class RowSet:
    """What is remembered of a table in order to recognise its rows."""

    fingerprint: str
    """Of every row, repeats included."""
    sums: Hashes
    """The distinct rows whose hash is at most `ceiling`, in that order: all, or a sample."""
    ceiling: int
    counts: NDArray[np.uint32]
    labels: Hashes
    """For each label-like column, the hash of each row's cell."""

    @cached_property
    def rows(self) -> Hashes:
        return mix(self.sums)

    @classmethod
    def from_bytes(cls, content: bytes) -> "RowSet":
        stream = io.BytesIO(content)
        (fingerprint, ceiling), sums, counts, labels = (np.load(stream) for _ in range(4))
        return cls(str(fingerprint), sums, int(ceiling), counts, labels)

    def up_to(self, ceiling: int) -> "RowSet":
        end = self.rows.searchsorted(np.uint64(ceiling), side="right")
        parts = self.sums[:end], ceiling, self.counts[:end], self.labels[:, :end]
        return RowSet(self.fingerprint, *parts)


def row_set_of_file(path: Path, name: str, encoding: str = "utf-8") -> RowSet | None:
    """Return a file's rows, or None if it is no table in this encoding or has no rows."""
    return _row_set_of_file(path, name, encoding, lambda frame: frame)


def row_sets_of_file(path: Path, name: str, encoding: str = "utf-8") -> list[RowSet]:
    """Return every set of rows by which a file is to be known. Most tables have one.

    A copy may arrive in a study that declares no encoding, where its accented letters cannot be
    read. So a table is also known as it reads without its declaration and, if most of its rows
    have such letters, with those masked. Neither needs a guess at the copy's encoding.
    """
    accented: list[bool] = []

    def watched(frame: pl.DataFrame) -> pl.DataFrame:
        accented.append(_is_mostly_accented(frame))
        return frame

    found = [_row_set_of_file(path, name, encoding, watched)]
    if encoding != "utf-8":
        found.append(row_set_of_file(path, name))
    if any(accented):
        found.append(_row_set_of_file(path, name, encoding, _with_accents_masked))
    return list({rows.fingerprint: rows for rows in found if rows is not None}.values())


def _row_set_of_file(
    path: Path, name: str, encoding: str, change: Callable[[pl.DataFrame], pl.DataFrame]
) -> RowSet | None:
    if not is_named_as_table(name):
        return None
    try:
        frames = read_undeclared(path, name, encoding_of(path, name, encoding), format_1=True)
        return _row_set(map(change, frames))
    except UNREADABLE:
        return None


def encoding_of(path: Path, name: str, declared: str) -> str:
    """Return the encoding in which a table is compared."""
    # Spent tables were fingerprinted as the UTF-16 that their mark declares, and stay spent.
    with opened(path, name) as stream:
        is_marked = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return "utf-16" if declared == "utf-8" and is_marked else declared


def _is_mostly_accented(frame: pl.DataFrame) -> bool:
    sample = frame.gather_every(len(frame) // 1000 + 1)
    is_accented = np.zeros(len(sample), bool)
    for column in filter(_is_text, sample):
        is_accented |= column.cast(pl.String).str.contains(_ACCENTED).fill_null(False).to_numpy()
    return 2 * int(is_accented.sum()) > len(sample)


def _with_accents_masked(frame: pl.DataFrame) -> pl.DataFrame:
    masked = frame.clone()
    for place, column in enumerate(frame):
        if _is_text(column):
            text = column.cast(pl.String).str.replace_all(_ACCENTED, "\ufffd")
            masked.replace_column(place, text)
    return masked


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _row_set(frames: Iterable[pl.DataFrame]) -> RowSet | None:
    runs: list[NDArray[np.int64]] = []
    sample: list[Hashes] = []
    ceiling = int(HIGHEST_HASH)
    with tempfile.SpooledTemporaryFile(64 << 20) as spool:
        for table in _hashed(frames):
            rows = np.sort(table[0])
            runs.append(spool.tell() + 8 * np.append(rows.searchsorted(_BUCKETS), len(rows)))
            spool.write(rows.astype("<u8").tobytes())
            sample.append(table[:, table[0] <= np.uint64(ceiling)])
            if sum(part.shape[1] for part in sample) > 2 * SAMPLE_ROWS:
                kept, ceiling = _thinned(sample, ceiling)
                sample = [kept]
        if not spool.tell():
            return None
        kept, ceiling = _thinned(sample, ceiling)
        digest, counts = hashlib.sha256(), []
        for rows in _in_order(spool, runs):
            digest.update(rows.tobytes())
            counts.append(np.unique(rows[rows <= np.uint64(ceiling)], return_counts=True)[1])
    tally = np.concatenate(counts).astype(np.uint32)
    return RowSet(f"rows1:{digest.hexdigest()}", kept[1], ceiling, tally, kept[2:])


def _thinned(parts: list[Hashes], ceiling: int) -> tuple[Hashes, int]:
    """Return the distinct rows with the lowest hashes, which two tables choose alike."""
    table = np.concatenate(parts, axis=1)
    table = table[:, table[0].argsort()]
    table = table[:, np.append(True, table[0, 1:] != table[0, :-1])]
    if table.shape[1] > SAMPLE_ROWS:
        table, ceiling = table[:, :SAMPLE_ROWS], int(table[0, SAMPLE_ROWS - 1])
    return table, ceiling


def _in_order(spool: IO[bytes], runs: list[NDArray[np.int64]]) -> Iterator[Hashes]:
    """Merge the sorted runs a bucket at a time, so that a huge table is never held whole."""
    step = 1 if len(runs) > 1 else len(_BUCKETS)
    for bucket in range(0, len(_BUCKETS), step):
        parts = []
        for offsets in runs:
            spool.seek(offsets[bucket])
            parts.append(spool.read(offsets[bucket + step] - offsets[bucket]))
        yield np.sort(np.frombuffer(b"".join(parts), "<u8"))


def _hashed(frames: Iterable[pl.DataFrame]) -> Iterator[Hashes]:
    """Yield each frame's row hashes, their sums, and the hashes of its label-like columns."""
    labels: list[str] | None = None
    keeps_index = True
    for frame in frames:
        if frame.is_empty() or not frame.width:
            continue
        rows, index = np.zeros((2, len(frame)), np.uint64)
        found: dict[str, Hashes] = {}
        is_measured = False
        for column in frame:
            hashes, has_fractions = _hash_cells(column)
            if column.name == INDEX:
                index = hashes
                continue
            rows += hashes
            is_label = _is_label_like(hashes) if labels is None else column.name in labels
            is_measured |= has_fractions and not is_label
            if is_label and len(found) < _MOST_LABEL_COLUMNS:
                found[column.name] = hashes
        if labels is None:
            # Rows that share a measurement did not match by luck, whatever their labels.
            labels = [] if is_measured else list(found)
            keeps_index = not index.any() or 2 * len(np.unique(rows)) < len(rows)
        is_filled = rows != 0
        if is_filled.any():
            columns = [found.get(name, np.zeros_like(rows)) for name in labels]
            sums = rows + index if keeps_index else rows
            table = np.stack([mix(sums), sums, *columns])
            yield table if is_filled.all() else table[:, is_filled]


def _is_label_like(hashes: Hashes) -> bool:
    spread = hashes[:: max(1, len(hashes) // 2000)]
    counts = np.unique(spread, return_counts=True)[1]
    return bool(counts @ (counts - 1) >= _LABEL_AGREEMENT * len(spread) * (len(spread) - 1))


def mix(numbers: Hashes) -> Hashes:
    """Apply SplitMix64's output function."""
    mixed: Hashes = np.add(numbers, np.uint64(0x9E3779B97F4A7C15), order="C")
    for start in range(0, mixed.size, CACHED_CELLS):
        piece = mixed.reshape(-1)[start : start + CACHED_CELLS]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            piece ^= piece >> np.uint64(shift)
            piece *= np.uint64(factor)
        piece ^= piece >> np.uint64(31)
    return mixed


def _hash_cells(cells: pl.Series) -> tuple[Hashes, bool]:
    """Return the cells' hashes, 0 for an empty one, and whether any number has a fraction."""
    numbers = cell_numbers(cells)
    small = numbers[numbers < 1e8]
    return hash_numbers(numbers), bool((small != np.rint(small)).any())


def cell_numbers(cells: pl.Series) -> Floats:
    """Return a number for each cell's meaning, NaN for an empty one. Text is at least `TEXT`."""
    if is_compound(cells):
        cells = as_text(_objects(cells))
    if cells.dtype == pl.Float32:
        return printed_values(cells.to_numpy())
    if not (cells.dtype.is_numeric() or cells.dtype.is_temporal()):
        cells = cells.cast(pl.UInt8 if cells.dtype == pl.Boolean else pl.String)
    elif cells.dtype == pl.Time:
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String:
        return _as_numbers(cells).to_numpy()
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers.to_numpy()
    if len(cells) > 1000 and cells.head(1000).n_unique() < 900:
        return by_distinct(cells, _read_text).to_numpy()
    return _read_text(cells).to_numpy()


def _objects(cells: pl.Series) -> list[object]:
    """Return cells as Python's objects or, if it has none for their dates, as they are stored."""
    try:
        return cells.to_list()
    except (ValueError, OverflowError, pl.exceptions.PanicException):
        return cells.to_physical().to_list()


def _read_text(cells: pl.Series) -> pl.Series:
    numbers = _as_numbers(cells).to_numpy(writable=True)
    if len(others := np.flatnonzero(np.isnan(numbers))):
        text = trimmed(cells.gather(others).fill_null("")).str.normalize("NFC")
        checksums = map(zlib.crc32, text.cast(pl.Binary).to_list())
        words = as_text_cells(np.fromiter(checksums, np.uint64, len(text)))
        numbers[others] = np.where(is_missing(text, _NOTHING_DECLARED).to_numpy(), np.nan, words)
    return pl.Series(numbers)


def as_text_cells(checksums: Hashes) -> Floats:
    """Return the numbers that stand for cells with these 32-bit checksums."""
    return (checksums + 1.0) * TEXT


def _as_numbers(cells: pl.Series) -> pl.Series:
    """Return numbers as they are, times as seconds since 1970, and true and false as 1 and 0."""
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


def in_seconds(numbers: Floats) -> Floats:
    """Bring epoch milliseconds, microseconds and nanoseconds down to seconds."""
    for _ in range(3):
        if not (is_large := numbers >= 1e11).any():
            break
        numbers = np.where(is_large, numbers / 1000, numbers)
    return numbers


def hash_numbers(numbers: Floats) -> Hashes:
    """Return the hashes of cells as `cell_numbers` gives them, and 0 for an empty one."""
    is_plain = numbers.max(initial=0) < 1e11
    bits = ((numbers if is_plain else in_seconds(numbers)) + 0.0).view(np.uint64)  # No -0.0.
    bits += np.uint64(1 << (_DROPPED_BITS - 1))
    bits >>= np.uint64(_DROPPED_BITS)
    if is_plain:
        return mix(bits)
    is_text = (numbers >= TEXT) & (numbers <= TEXT * 2**32)
    bits[is_text] = ~(numbers[is_text] / TEXT - 1).astype(np.uint64)
    hashes = mix(bits)
    hashes[np.isnan(numbers)] = 0
    return hashes
