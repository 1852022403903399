"""Reading any files as tables of numbers, of which a bounded sample is kept."""

import codecs
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal import progress
from foreseal.errors import InvalidInput
from foreseal.tables import sources
from foreseal.tables.delimited import read_grids
from foreseal.tables.fingerprints import (
    CACHED_CELLS,
    HIGHEST_HASH,
    TEXT,
    UNREADABLE,
    Floats,
    Hashes,
    as_text_cells,
    cell_numbers,
    encoding_of,
    hash_numbers,
    mix,
)
from foreseal.tables.headers import INDEX, LINES_SEARCHED, below_header, is_value
from foreseal.tables.information import Places, distinct_share
from foreseal.tables.instants import TIME
from foreseal.tables.kinds import is_source_or_document, may_be_settings
from foreseal.tables.reader import read_undeclared
from foreseal.tables.single_precision import printed_values
from foreseal.tables.structured import document_frame
from foreseal.tables.used_range import StrayCell

KEPT_CELLS = 1 << 21
KEPT_HASHES = 1 << 21
_UNBROKEN_CELLS = 1 << 13
"""A table's first cells are all kept, so that a column's course can be followed there."""
_SMALL_FILE = 1 << 16
_COPIED_BYTES = 1 << 20
_SLICE_CELLS, _SLICE_ROWS, _SLICE_ROWS_IN_ONE_CALL = 1 << 18, 1 << 13, 1 << 9
_SEPARATORS = re.compile(rb"[\t;|,]")
_IS_TIME = re.compile(TIME, re.IGNORECASE)
_Part = tuple[Floats, Hashes, Places, Hashes]
"""Some rows: their cells by column, their sums of hashes, their files and their draws."""


@dataclass(eq=False)
class Sample:
    """Rows drawn from all the tables that have one header."""

    columns: list[str]
    times: set[str] = field(default_factory=set)
    """The columns that hold times."""
    blobs: set[str] = field(default_factory=set)
    """The columns that hold images, embeddings and the like."""
    mixed: bool = False
    """Whether a column starts with words among its numbers."""
    seen: int = 0
    kept: int = 0
    order: int = 0
    """A hash of all the rows in their order."""
    _ceiling: int = int(HIGHEST_HASH)
    _parts: list[_Part] = field(default_factory=list)

    def add(self, cells: Floats, sums: Hashes, files: Places) -> None:
        # Rows are drawn by their number, since a draw by content would favour rows that agree.
        draws = mix(np.arange(self.seen, self.seen + len(sums), dtype=np.uint64))
        self.order = (self.order + int((draws | np.uint64(1)) @ sums)) % 2**64
        draws[: max(0, _UNBROKEN_CELLS // len(self.columns) - self.seen)] = 0
        self.seen += len(sums)
        self._parts.append(self._drawn((cells, sums, files, draws)))
        self.kept += len(self._parts[-1][-1])

    def _drawn(self, part: _Part) -> _Part:
        cells, sums, files, draws = part
        if self._ceiling == HIGHEST_HASH:
            return part
        drawn = np.flatnonzero(draws <= np.uint64(self._ceiling))
        return cells.take(drawn, axis=1), sums[drawn], files[drawn], draws[drawn]

    @property
    def size(self) -> int:
        """The cells that thinning could free, counting each row's own hashes as two."""
        return max(0, self.kept * (len(self.columns) + 2) - 4 * _UNBROKEN_CELLS)

    def halve(self) -> None:
        """Keep about half of the rows. `thin` must follow, once for any number of halvings."""
        self._ceiling //= 2
        ceiling = np.uint64(self._ceiling)
        self.kept = sum(int(np.count_nonzero(draws <= ceiling)) for *_, draws in self._parts)

    def thin(self) -> None:
        """Drop the rows that are no longer kept."""
        for place, part in enumerate(self._parts):
            self._parts[place] = self._drawn(part)

    def rows(self) -> tuple[Floats, Hashes, Places]:
        """Return the kept cells by column, each row's sum of hashes, and the number of its file."""
        cells, sums, files, _ = (
            np.concatenate(part, axis=-1) for part in zip(*self._parts, strict=True)
        )
        return cells, sums, files


class Sampler:
    """A sample of some frames' cells, with the hashes of their rows."""

    def __init__(self) -> None:
        self.samples: dict[frozenset[str], Sample] = {}
        self.totals = np.zeros(2, np.uint64)
        """Two sums of hashes over all rows, which do not depend on their order."""
        self.ceiling = int(HIGHEST_HASH)
        self._hashes: list[Hashes] = []
        self._held = self._size = 0

    def add(self, frame: pl.DataFrame, files: Places | int) -> Sample | None:
        """Add a frame, given its file's number or each row's. Return None if it has no rows."""
        if frame.is_empty() or not frame.width:
            return None
        # Fresh memory costs more than the arithmetic, so a table of numbers is taken in slices.
        is_plain = INDEX not in frame.columns and all(each.is_numeric() for each in frame.dtypes)
        fewest = _SLICE_ROWS_IN_ONE_CALL if _casts_to_doubles(frame) else _SLICE_ROWS
        step = max(fewest, _SLICE_CELLS // frame.width) if is_plain else len(frame)
        owners = np.broadcast_to(np.asarray(files, np.int64), len(frame))
        added = [
            self._add(frame.slice(start, step), owners[start : start + step])
            for start in range(0, len(frame), step)
        ]
        return next(filter(None, added), None)

    def _add(self, frame: pl.DataFrame, owners: Places) -> Sample | None:
        cells, times, blobs = _as_cells(frame)
        columns = frame.columns
        named = [place for place, name in enumerate(columns) if name != INDEX]
        sums = row_sums(cells if len(named) == len(columns) else cells[named])
        filled = np.flatnonzero(sums)
        if len(named) < len(columns):
            # Row labels from pandas or R are no content, unless nothing else tells rows apart.
            if distinct_share(sums) < 0.5:
                sums = sums + hash_numbers(cells[columns.index(INDEX)])
            else:
                cells, columns = cells[named], [columns[place] for place in named]
        if not len(filled):
            return None
        if len(filled) < len(sums):
            cells, sums, owners = cells[:, filled], sums[filled], owners[filled]
        sample = self.add_hashed(columns, cells, sums, owners)
        sample.times |= times
        sample.blobs |= blobs
        return sample

    def add_hashed(self, columns: list[str], cells: Floats, sums: Hashes, owners: Places) -> Sample:
        """Add rows, given their cells by column, their sums of hashes and their files' numbers."""
        sample = self.samples.setdefault(frozenset(columns), Sample(columns))
        if columns != sample.columns:
            place_of = {name: place for place, name in enumerate(columns)}
            cells = cells[[place_of[name] for name in sample.columns]]
        start = cells[:, :LINES_SEARCHED]
        sample.mixed |= bool(((start >= TEXT).any(axis=1) & (start < TEXT).any(axis=1)).any())
        self._size -= sample.size
        sample.add(cells, sums, owners)
        self._size += sample.size
        halved = set()
        while self._size > KEPT_CELLS:
            largest = max(self.samples.values(), key=lambda each: each.size)
            self._size -= largest.size
            largest.halve()
            self._size += largest.size
            halved.add(largest)
        for each in halved:
            each.thin()
        self._add_hashes(mix(sums))
        return sample

    def _add_hashes(self, hashes: Hashes) -> None:
        self.totals += np.array([hashes.sum(), hashes @ (hashes >> np.uint64(29))], np.uint64)
        if self.ceiling < HIGHEST_HASH:
            hashes = hashes[hashes <= np.uint64(self.ceiling)]
        self._hashes.append(hashes)
        self._held += len(hashes)
        if self._held > 2 * KEPT_HASHES:
            self._hashes = [self.hashes()]
            self._held = len(self._hashes[0])

    def hashes(self) -> Hashes:
        """Return the distinct hashes of rows, in order: all, or those up to `ceiling`."""
        hashes: Hashes = np.concatenate([np.zeros(0, np.uint64), *self._hashes])
        hashes.sort()
        if (repeats := hashes[1:] == hashes[:-1]).any():
            hashes = hashes[np.append(True, ~repeats)]
        if len(hashes) > KEPT_HASHES:
            hashes, self.ceiling = hashes[:KEPT_HASHES].copy(), int(hashes[KEPT_HASHES - 1])
        return hashes


def row_sums(cells: Floats) -> Hashes:
    """Sum the hashes of each row's cells, in pieces that fit the processor's cache."""
    sums = np.zeros(cells.shape[1], np.uint64)
    columns = max(1, CACHED_CELLS // len(sums))
    for first in range(0, len(cells), columns):
        for start in range(0, len(sums), CACHED_CELLS):
            piece = cells[first : first + columns, start : start + CACHED_CELLS]
            sums[start : start + CACHED_CELLS] += hash_numbers(piece).sum(axis=0)
    return sums


def _casts_to_doubles(frame: pl.DataFrame) -> bool:
    # Classes compare far faster than their instances, of which a wide table has thousands.
    kinds = {type(dtype) for dtype in frame.dtypes}
    return all(kind is pl.Float64 or kind.is_integer() for kind in kinds)


def _as_cells(frame: pl.DataFrame) -> tuple[Floats, set[str], set[str]]:
    """Return a frame's cells as numbers, by column, and which columns hold times and blobs."""
    times, blobs = set[str](), set[str]()
    if _casts_to_doubles(frame):
        # One call takes all the columns, which matters in a wide table.
        return frame.cast(pl.Float64).to_numpy().T, times, blobs
    cells = np.empty((frame.width, len(frame)))
    # One call reads all the text that is plain numbers. NumPy has no integers of 128 bits.
    numbers = frame.cast(
        dict.fromkeys((pl.String, pl.Int128, pl.UInt128), pl.Float64), strict=False
    )
    for place, (column, read) in enumerate(zip(frame, numbers, strict=True)):
        dtype = column.dtype
        is_plain = read.dtype == pl.Float64 or dtype.is_integer()
        if is_plain and read.null_count() == column.null_count():
            cells[place] = read.to_numpy()
        elif dtype == pl.Float32:
            printed_values(column.to_numpy(), cells[place])
        elif _is_blob(dtype):
            cells[place] = as_text_cells(_checksums(column))
            blobs.add(column.name)
        else:
            cells[place] = cell_numbers(column)
            first = column[column.is_not_null().arg_max() or 0] if dtype == pl.String else None
            if dtype in (pl.Date, pl.Datetime) or _is_spelled_time(first):
                times.add(column.name)
    return cells, times, blobs


def _is_spelled_time(cell: str | None) -> bool:
    return bool(cell and not cell.replace(".", "").isdigit() and _IS_TIME.match(cell.strip()))


def _is_blob(dtype: object) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_is_blob(each.dtype) for each in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return dtype.inner in (pl.Float32, pl.Float64) or _is_blob(dtype.inner)
    return dtype == pl.Binary


def _checksums(column: pl.Series) -> Hashes:
    """Return a 32-bit checksum of each cell, without spelling a blob as text."""
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        blobs = (part for part in column.struct.unnest() if _is_blob(part.dtype))
        sums = np.sum([_checksums(part) for part in blobs], axis=0, dtype=np.uint64)
    elif isinstance(dtype, pl.List | pl.Array):
        lists = column.arr.to_list() if isinstance(dtype, pl.Array) else column
        lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
        inner = lists.filter(lengths > 0).explode()
        if inner.dtype.is_float():
            parts: NDArray[np.unsignedinteger] = inner.cast(pl.Float32).to_numpy().view(np.uint32)
        else:
            parts = _checksums(inner)
        ends = lengths.cumsum()
        pieces = (parts[start:end].data for start, end in zip(ends - lengths, ends, strict=True))
        sums = np.fromiter(map(zlib.crc32, pieces), np.uint64, len(column))
    else:
        # Python gets a copy of each cell, so it takes a few at a time.
        step = _COPIED_BYTES * len(column) // (int(column.bin.size().sum()) + 1) + 1
        batches = (column.slice(start, step).to_list() for start in range(0, len(column), step))
        checksums = (zlib.crc32(cell or b"") for batch in batches for cell in batch)
        sums = np.fromiter(checksums, np.uint64, len(column))
    return np.asarray(sums & np.uint64(0xFFFFFFFF))


def sample_files(files: Mapping[str, Path], encoding: str) -> tuple[Sampler, dict[int, Sample]]:
    """Sample the tables among these files. Also return where each went, by the file's number.

    A file that cannot be read to its end is not among those.
    """
    sampler, tables = Sampler(), {}
    with progress.task("Reading tables", len(files)) as advance:
        for numbers, frames in _readings(files, encoding):
            try:
                added = [sampler.add(frame, owners) for frame, owners in frames]
            except StrayCell:
                # Users' code may well read it, and then its data must be recognised.
                raise
            except UNREADABLE:
                added = []
            if sample := next(filter(None, added), None):
                tables.update(dict.fromkeys(numbers, sample))
            advance(len(numbers))
    return sampler, tables


_Frames = Iterable[tuple[pl.DataFrame, Places | int]]


def _readings(files: Mapping[str, Path], encoding: str) -> Iterator[tuple[list[int], _Frames]]:
    """Yield the numbers of some files with their frames. Small files of one kind come together."""
    listed = list(files.items())

    def alone(number: int) -> _Frames:
        name, path = listed[number]
        for frame in read_undeclared(path, name, encoding_of(path, name, encoding)):
            yield frame, number

    def document(number: int) -> _Frames:
        name, path = listed[number]
        with sources.opened(path, name) as stream:
            yield document_frame(stream, name, encoding_of(path, name, encoding)), number

    def together(texts: dict[int, bytes], header: bytes) -> Iterator[tuple[list[int], _Frames]]:
        if len(texts) > 1 and (frame := _joined(texts, header)) is not None:
            lines = [text.count(b"\n") for text in texts.values()]
            if len(frame) == sum(lines):
                yield list(texts), [(frame, np.repeat(list(texts), lines))]
                return
        yield from (([number], alone(number)) for number in texts)

    waiting: dict[tuple[bytes, bytes], dict[int, bytes]] = {}
    load = 0
    for number, (name, path) in enumerate(listed):
        if not (sources.is_named_as_table(name) or _starts_as_table(path, name)):
            continue
        if _is_document(path, name, encoding):
            yield [number], document(number)
            continue
        text = _small_text(path, name) if encoding == "utf-8" else None
        if text is None:
            yield [number], alone(number)
        elif sources.suffix_of(name) in (".csv", ".tsv") or _is_tabular(text):
            first, _, rest = text.partition(b"\n")
            if any(map(is_value, _fields(first))):
                kind = b"", b"".join(_SEPARATORS.findall(first)) or b" " * len(first.split())
                waiting.setdefault(kind, {})[number] = text
            else:
                waiting.setdefault((first + b"\n", b""), {})[number] = rest
            load += len(text)
        if load > sources.BLOCK_BYTES:
            for (header, _), texts in waiting.items():
                yield from together(texts, header)
            waiting, load = {}, 0
    for (header, _), texts in waiting.items():
        yield from together(texts, header)


def _joined(texts: dict[int, bytes], header: bytes) -> pl.DataFrame | None:
    text = b"".join(chain([header], texts.values()))
    grids = read_grids(iter([text]), may_be_spaced=not _SEPARATORS.search(text[:4096]))
    return next(below_header(grids, may_be_prose=False), None)


def _starts_as_table(path: Path, name: str) -> bool:
    """Tell a table whose name does not say so, such as `holdout.csv.bak`, by its first bytes."""
    if is_source_or_document(name) or may_be_settings(name):
        return False
    try:
        with sources.opened(path, name) as stream:
            form, head = sources.format_of(stream, name), stream.read(_SMALL_FILE)
    except InvalidInput:
        return False
    if form == "workbook":
        return sources.has_workbook_suffix(name)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    lines = head.rpartition(b"\n")[0] if len(head) == _SMALL_FILE else head
    return form != "text" or (b"\0" not in head and _is_tabular(lines.rstrip()))


def _is_document(path: Path, name: str, encoding: str) -> bool:
    """Tell whether a file is one JSON document, and not a list or lines of records."""
    if sources.is_named_as_table(name) and sources.suffix_of(name) != ".json":
        return False
    with sources.opened(path, name) as stream:
        if sources.format_of(stream, name) != "json":
            return False
        head = stream.read(_SMALL_FILE).decode(encoding_of(path, name, encoding), "replace")
    return not sources.holds_records(io.BytesIO(head.encode()))


def _small_text(path: Path, name: str) -> bytes | None:
    """Return a small file of plain lines, or None if it is for the reader to make out."""
    with sources.opened(path, name) as stream:
        form = sources.format_of(stream, name)
        text = stream.read(_SMALL_FILE) if form == "text" else b""
    if not 0 < len(text) < _SMALL_FILE or b"\0" in text or (b"\r" in text and b"\n" not in text):
        return None
    return text.rstrip(b"\r\n") + b"\n"


def _is_tabular(text: bytes) -> bool:
    """Tell a table from prose by its last lines, which are separated alike or hold values."""
    lines = text.splitlines()[-3:]
    if len(lines) < 2:
        return False
    for separator in (b"\t", b";", b"|", b","):
        if len(counts := {line.count(separator) for line in lines}) == 1 and 0 not in counts:
            return True
    fields = _fields(lines[-1])
    return 3 * sum(map(is_value, fields)) >= len(fields)


def _fields(line: bytes) -> list[str]:
    fields = _SEPARATORS.split(line) if _SEPARATORS.search(line) else line.split()
    return [each.decode(errors="replace").strip(' \r"\ufeff') for each in fields]
