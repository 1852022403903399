"""Rows as they came from one or more files, and their conversion to typed columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.tables.cells import BadCells, NeedsOwnFile, by_distinct, is_compound, to_text
from foreseal.tables.declared import TIME_OF_DAY, Column, Declared
from foreseal.tables.folders import partition_value
from foreseal.tables.headers import Header
from foreseal.tables.instants import to_instants
from foreseal.tables.numbers import Dots, refuse_sentinels, to_flags, to_numbers
from foreseal.tables.spool import runs_of
from foreseal.times import parse_duration

FILE, ROW = "file", "row"
_PROBED = 1000


@dataclass(frozen=True)
class Batch:
    """Unconverted cells under our column names, beside each row's `file` and `row`."""

    cells: pl.DataFrame
    header: Header
    declared: Declared
    dots: Dots

    @classmethod
    def of(cls, cells: pl.DataFrame, header: Header, declared: Declared, dots: Dots) -> "Batch":
        """Make a batch, without the rows in which every required column is empty."""
        given = {name: key for name, key in header.in_folders.items() if name not in cells.columns}
        cells = cells.with_columns(_from_folders(cells[FILE], k).alias(n) for n, k in given.items())
        if TIME_OF_DAY in cells.columns:
            day, clock = (pl.col(name).cast(pl.String) for name in ("time", TIME_OF_DAY))
            # pandas stores a date as its midnight.
            day = day.str.replace(r"[T ]00:00:00(\.0+)?$", "")
            cells = cells.with_columns(day + " " + clock).drop(TIME_OF_DAY)
        empty = None
        required = (each.name for each in header.layout if not each.optional)
        for column in (cells[name] for name in required if name not in given):
            is_text = column.dtype in (pl.String, pl.Categorical)
            blank = (column == "").fill_null(True) if is_text else column.is_null()
            empty = blank if empty is None else empty & blank
            if not empty.any():
                return cls(cells, header, declared, dots)
        return cls(cells if empty is None else cells.filter(~empty), header, declared, dots)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """Return the rows of batches that are alike, in order."""
        if len(batches) == 1:
            return batches[0]
        return replace(batches[0], cells=pl.concat((one.cells for one in batches), rechunk=True))

    def is_like(self, other: "Batch") -> bool:
        """Whether both have the same columns, which are converted in the same way."""
        return (
            self.header == other.header
            and self.cells.schema == other.cells.schema
            and self.dots is other.dots
        )

    def filter(self, keep: pl.Series) -> "Batch":
        return (
            self if keep.all(ignore_nulls=False) else replace(self, cells=self.cells.filter(keep))
        )

    def take(self, places: NDArray[np.int64]) -> "Batch":
        return replace(self, cells=self.cells[places])

    def select(self, *names: str) -> "Batch":
        return replace(self, cells=pl.DataFrame([self.cells[name] for name in names]))

    def coded(self) -> "Batch":
        """Turn the text of the columns in runs into categories, so that each is converted once."""
        names = {column.name for column in self.header.layout if column.in_runs}
        text = [name for name in names if self.cells.schema.get(name) == pl.String]
        return replace(self, cells=self.cells.with_columns(pl.col(text).cast(pl.Categorical)))

    def typed(self, names: Collection[str] | None = None) -> pl.DataFrame:
        """Return `file`, `row` and these columns, or all, converted. Text comes as categories."""
        try:
            return self._typed(names)
        except NeedsOwnFile:
            files = self.cells.partition_by(FILE, maintain_order=True)
            return pl.concat(replace(self, cells=cells)._typed(names) for cells in files)

    def _typed(self, names: Collection[str] | None) -> pl.DataFrame:
        columns, faults = [self.cells[FILE], self.cells[ROW]], []
        for column in self.header.layout:
            if column.name in self.cells.columns and (names is None or column.name in names):
                try:
                    columns.append(self._checked(column).alias(column.name))
                except BadCells as fault:
                    faults.append((column, fault))
        if faults:
            raise self._explain(faults)
        return pl.DataFrame(columns)

    def _checked(self, column: Column) -> pl.Series:
        cells = self.cells[column.name]
        if is_compound(cells):
            raise InvalidInput(
                f"{self.cells[FILE].first()!s}: the column {self._heading(column)} holds"
                f" {cells.dtype.base_type()} cells, where one {column.kind} a row is needed.",
                hint="save it with plain text, numbers or times in that column",
            )
        values = self._converted(column, cells)
        if column.name in self.header.in_folders and column.name in self.header.positions:
            self._require_as_in_folders(column, values)
        if not column.blank and values.null_count():
            raise BadCells(cells.filter(values.is_null()), "is empty")
        if column.kind == "number" and self.declared.private and self.declared.missing is None:
            refuse_sentinels(cells, values, self.declared)
        if column.kind == "time" and column.name == "time" and self.declared.bar_length:
            return values + parse_duration(self.declared.bar_length)
        return values

    def _require_as_in_folders(self, column: Column, values: pl.Series) -> None:
        """Refuse a column of the file that its folder's name contradicts."""
        key = self.header.in_folders[column.name]
        try:
            named = self._converted(column, _from_folders(self.cells[FILE], key))
            clashes = self.cells.filter(values.ne_missing(named))
        except BadCells:
            clashes = self.cells
        if len(clashes):
            raise InvalidInput(
                f"{clashes[FILE][0]}, row {clashes[ROW][0]}: the column {key!r} differs from the"
                " value in the folder's name.",
                hint="correct or remove the column, or rename the folder",
            )

    def _converted(self, column: Column, cells: pl.Series) -> pl.Series:
        declared, files = self.declared, self.cells[FILE]
        one_file = files.is_empty() or files[0] == files[-1]
        if column.kind == "time" and declared.repeated_hour == "file_order":
            keys = [c.name for c in self.header.layout if c.kind in ("text", "time")]
            groups = self.cells.select(name for name in (FILE, *keys) if name in self.cells)
            return to_instants(
                cells, declared, one_file=one_file, names_step=column.names_step, groups=groups
            )

        def convert(cells: pl.Series) -> pl.Series:
            if column.kind == "time":
                return to_instants(cells, declared, one_file=one_file, names_step=column.names_step)
            if column.kind == "number":
                return to_numbers(cells, declared, self.dots, one_file=one_file)
            if column.kind == "flag":
                return to_flags(cells, declared)
            return to_text(cells, declared)

        if column.kind in ("text", "flag") and cells.dtype in (pl.String, pl.Enum, pl.Null):
            cells = cells.cast(pl.String)
            if len(cells) > _PROBED > 4 * len(cells.head(_PROBED).rle()):
                # The cells come in runs, as a panel's series do, and each is looked up once.
                names, lengths = runs_of(cells)
                places = np.arange(len(names), dtype=np.uint32).repeat(lengths)
                return by_distinct(names.cast(pl.Categorical), convert).gather(places)
            cells = cells.cast(pl.Categorical)
        if cells.dtype == pl.Categorical or column.kind in ("text", "flag"):
            return by_distinct(cells, convert)
        return convert(cells)

    def _explain(self, faults: Sequence[tuple[Column, BadCells]]) -> InvalidInput:
        problems, files = [], []
        for column, fault in faults:
            text = self.cells[column.name].cast(pl.String)
            is_bad = text.is_in(fault.cells.cast(pl.String).implode(), nulls_equal=True)
            bad = self.cells.select(FILE, ROW, text).filter(is_bad)
            # A declaration settles every row at once; other faults are mended one by one.
            shown = 2 if fault.advice else max(2, PROBLEMS_SHOWN // len(faults) - 1)
            for file, row, cell in bad.head(shown).iter_rows():
                files.append(file)
                what = f"{self._heading(column)}{self._shown(column, cell)}"
                problems.append(f"{file}, row {row}: {what} {fault.cause}")
            if len(bad) > shown:
                problems.append(f"and {len(bad) - shown:,} more like it in {self._heading(column)}")
        advice = dict.fromkeys(fault.advice for _, fault in faults if fault.advice)
        hint = "; ".join(advice) or "correct or remove those rows"
        return InvalidInput(f"{files[0]} cannot be read as it is.", problems, hint=hint)

    def _heading(self, column: Column) -> str:
        return repr(self.header.heading(column.name).strip())

    def _shown(self, column: Column, cell: str | None) -> str:
        if not cell:
            return ""
        if not self.declared.private:
            return f" ({cell[:60]!r})"
        # The column may be the wrong one, and hold outcomes, so only its shape is shown.
        shape = re.sub(r"\d", "#", cell[:60])
        return f" (like {shape!r})" if column.kind == "time" and shape != cell[:60] else ""


def _from_folders(files: pl.Series, key: str) -> pl.Series:
    """Return, for each row, the value that its file's folders give to `key`."""

    def values(names: pl.Series) -> pl.Series:
        return pl.Series([partition_value(name, key) for name in names], dtype=pl.Categorical)

    return by_distinct(files, values)


def located(cells: pl.DataFrame, name: str, rows: pl.Series | int) -> pl.DataFrame:
    """Add `file` and `row`, given each row's number or the first one's."""
    if isinstance(rows, int):
        rows = pl.int_range(rows, rows + len(cells), dtype=pl.UInt32, eager=True)
    file = pl.Series(FILE, [name], pl.Categorical).new_from_index(0, len(cells))
    return cells.hstack([file, rows.cast(pl.UInt32).alias(ROW)])
