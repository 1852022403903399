"""The one reader: files and frames in, batches or one typed table out."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import polars as pl

from foreseal import progress
from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.tables import sources as files
from foreseal.tables.batch import FILE, ROW, Batch, located
from foreseal.tables.cells import rows_by
from foreseal.tables.declared import Declared, Layout
from foreseal.tables.delimited import (
    Block,
    Dialect,
    certain_header,
    find_dialect,
    read_blocks,
    read_grids,
)
from foreseal.tables.dtypes import NARROW_FLOATS, as_series
from foreseal.tables.headers import Header, Wanted, below_header, with_index_named
from foreseal.tables.numbers import Dots
from foreseal.tables.spreadsheet_noise import is_noisy, without_noise
from foreseal.tables.structured import (
    BATCH_ROWS,
    arrow_frames,
    frame_columns,
    indexed_parquet_frames,
    json_frames,
    parquet_frames,
    refuse_absurd_dates,
    rows_in_a_batch,
)
from foreseal.tables.workbook import read_workbook, sheets


def read_table(source: Any, name: str, declared: Declared, *layouts: Layout) -> pl.DataFrame:
    """Read a path or a frame as the first layout that fits, in file order, with each `row`."""
    ((_, table, _),) = read_tables({name: source}, declared, *layouts)
    return table.with_columns(pl.col(pl.Categorical).cast(pl.String))


def read_tables(
    sources: Mapping[str, Any], declared: Declared, *layouts: Layout
) -> Iterator[tuple[str, pl.DataFrame, Header]]:
    """Yield each source's name, table and header. Text comes as categories.

    Small files are converted together, which is much faster. Those without a row come last.
    """
    parts = (
        (name, rows, batch.header)
        for batch in read_batches(sources, declared, *layouts)
        for name, rows in rows_by(batch.typed(), FILE).items()
    )
    unseen = dict(sources)
    for name, own in groupby(parts, itemgetter(0)):
        _, frames, headers = zip(*own, strict=True)
        del unseen[name]
        yield name, pl.concat(frames, how="diagonal").drop(FILE), headers[-1]
    for name, source in unseen.items():
        *_, batch = read_batches({name: source}, declared, *layouts)
        yield name, batch.typed().drop(FILE), batch.header


def read_header(source: Any, name: str, declared: Declared, *layouts: Layout) -> Header:
    """Return the header of the first layout that fits, without parsing the rows of a text file."""
    piece = next(_pieces({name: source}, declared, layouts))
    return piece.dialect.header if isinstance(piece, Block) else piece.header


def read_batches(
    sources: Mapping[str, Any], declared: Declared, *layouts: Layout
) -> Generator[Batch, None, None]:
    """Yield the sources' rows in order: large files in parts, and small ones together.

    Every source is in at least one batch.
    """
    for batches in unparsed_batches(sources, declared, *layouts):
        yield from batches


def unparsed_batches(
    sources: Mapping[str, Any], declared: Declared, *layouts: Layout
) -> Generator[Iterable[Batch], None, None]:
    """Yield the batches of `read_batches` in groups, each parsed by the thread that takes it."""
    pending: list[Any] = []
    load = 0.0
    for piece in _pieces(sources, declared, layouts):
        if pending and (load + _load(piece) > 1 or not _is_alike(pending[0], piece)):
            yield _joined(pending, declared)
            pending, load = [], 0
        pending.append(piece)
        load += _load(piece)
    if pending:
        yield _joined(pending, declared)


def read_undeclared(
    path: Path, name: str, encoding: str, *, format_1: bool = False
) -> Iterator[pl.DataFrame]:
    """Yield all the rows and columns of any table, unchecked, so that they can be compared."""
    with files.opened(path, name) as stream:
        form = files.format_of(stream, name)
        if form == "parquet":
            frames = parquet_frames(stream, name, bounded=True, format_1=format_1)
            yield from map(with_index_named, frames)
        elif form == "arrow":
            yield from map(with_index_named, arrow_frames(stream, name, bounded=True))
        elif form == "json":
            yield from (frame for frame, _ in json_frames(stream, name, encoding))
        elif form == "workbook":
            for _, grid in sheets(stream, name):
                yield from below_header(iter([grid]), may_be_prose=False, format_1=format_1)
        else:
            may_be_prose = files.suffix_of(name) not in (".csv", ".tsv")
            grids = read_grids(files.blocks(stream, encoding), may_be_spaced=may_be_prose)
            yield from below_header(grids, may_be_prose=may_be_prose, format_1=format_1)


def has_noisy_cells(path: Path, name: str) -> bool:
    """Tell whether a file has narrow floats or drifted times, which are not read as stored."""
    with files.opened(path, name) as stream:
        form = files.format_of(stream, name)
        if form == "parquet":
            dtypes = next(parquet_frames(stream, name, bounded=True)).dtypes
            return any(dtype in NARROW_FLOATS for dtype in dtypes)
        if form == "workbook":
            return any(is_noisy(cells) for _, grid in sheets(stream, name) for cells in grid)
    return False


def public_columns(path: Path, name: str) -> list[str]:
    """Return a table's column names if they are surely names, since a first row would be a leak."""
    if not files.is_named_as_table(name):
        return []
    with files.opened(path, name) as stream:
        form = files.format_of(stream, name)
        if form == "parquet":
            return with_index_named(next(parquet_frames(stream, name, bounded=True))).columns
        if form == "arrow":
            return with_index_named(next(arrow_frames(stream, name))).columns
        if form == "text":
            return certain_header(next(files.blocks(stream, "utf-8"), b""))
    return []


class Refusals:
    """A context that gathers the problems of several batches, so that one message lists them."""

    def __init__(self) -> None:
        self._errors: list[InvalidInput] = []

    def __enter__(self) -> None:
        if sum(len(error.problems) or 1 for error in self._errors) >= PROBLEMS_SHOWN:
            self.raise_any()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, InvalidInput):
            self._errors.append(error)
        return isinstance(error, InvalidInput)

    def raise_any(self) -> None:
        if self._errors:
            first, *others = self._errors
            more = [line for error in others for line in error.problems or [error.message]]
            hints = dict.fromkeys(error.hint for error in self._errors if error.hint)
            raise InvalidInput(first.message, [*first.problems, *more], hint="; ".join(hints))


def _load(piece: Block | Batch) -> float:
    """Return the share of a batch that a piece fills."""
    if isinstance(piece, Block):
        return len(piece.body) / files.BLOCK_BYTES
    return len(piece.cells) / rows_in_a_batch(piece.cells.width)


def _is_alike(one: Block | Batch, other: Block | Batch) -> bool:
    if isinstance(one, Block):
        return isinstance(other, Block) and one.dialect is other.dialect
    return isinstance(other, Batch) and one.is_like(other)


def _joined(pieces: list[Any], declared: Declared) -> Iterable[Batch]:
    if isinstance(pieces[0], Block):
        return read_blocks(pieces, declared)
    return [Batch.joined(pieces)]


def _pieces(
    sources: Mapping[str, Any], declared: Declared, layouts: tuple[Layout, ...]
) -> Iterator[Block | Batch]:
    dialect = None
    with progress.task("Reading tables", len(sources)) as advance:
        for name, source in sources.items():
            wanted = Wanted(name, declared, layouts)
            if isinstance(source, str | os.PathLike):
                with files.opened(Path(source), name) as stream:
                    try:
                        for piece in _file_pieces(stream, wanted, dialect):
                            dialect = piece.dialect if isinstance(piece, Block) else dialect
                            yield piece
                    except UnicodeError:
                        raise files.wrong_encoding(name, declared) from None
            else:
                whole = _frame_batch(source, 1, wanted)
                for start in range(0, len(whole.cells) or 1, BATCH_ROWS):
                    yield replace(whole, cells=whole.cells.slice(start, BATCH_ROWS))
            advance(1)


def _file_pieces(
    stream: IO[bytes], wanted: Wanted, last: Dialect | None
) -> Iterator[Block | Batch]:
    name, form = wanted.name, files.format_of(stream, wanted.name)
    if form == "text":
        yield from _text_blocks(stream, wanted, last)
    elif form == "workbook":
        yield without_noise(read_workbook(stream, wanted))
    elif form in ("parquet", "arrow"):
        read = indexed_parquet_frames if form == "parquet" else arrow_frames
        row = 1
        for frame in read(stream, name):
            yield _frame_batch(frame, row, wanted)
            row += len(frame)
    else:
        frames = (
            part for part in json_frames(stream, name, wanted.declared.encoding) if part[0].width
        )
        first = next(frames, None)
        if first is None:
            raise InvalidInput(f"{name} is empty.")
        for frame, rows in chain([first], frames):
            # A key may be left out where its value is missing.
            absent = [key for key in first[0].columns if key not in frame.columns]
            yield _frame_batch(frame.with_columns(**dict.fromkeys(absent)), rows, wanted)


def _text_blocks(stream: IO[bytes], wanted: Wanted, dialect: Dialect | None) -> Iterator[Block]:
    texts = files.blocks(stream, wanted.declared.encoding)
    first = next(texts, b"")
    if dialect and dialect.header.folder_keys != wanted.folder_keys:
        dialect = None
    if not (dialect and dialect.preamble.endswith(b"\n") and first.startswith(dialect.preamble)):
        dialect = find_dialect(first, wanted)
    row = dialect.first_row
    for body in chain([first[len(dialect.preamble) :]], texts):
        block = Block.of(wanted.name, dialect, row, body)
        row += block.lines
        yield block


def _frame_batch(frame: Any, rows: pl.Series | int, wanted: Wanted) -> Batch:
    headers, columns = frame_columns(frame, wanted.name)
    header = wanted.require(headers)
    cells = {name: as_series(columns[place]) for name, place in header.positions.items()}
    frame = located(pl.DataFrame(cells), wanted.name, rows)
    for name, place in header.positions.items():
        refuse_absurd_dates(frame[name], wanted.name, headers[place], frame[ROW])
    return Batch.of(frame, header, wanted.declared, Dots.DECIMAL)
