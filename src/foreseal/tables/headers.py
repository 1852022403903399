"""Finding the header among a file's first lines, and the wanted columns in it."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

import polars as pl

from foreseal.errors import InvalidInput
from foreseal.tables.cells import ALWAYS_MISSING
from foreseal.tables.declared import TIME_OF_DAY, Column, Declared, Layout, fold
from foreseal.tables.folders import partitions
from foreseal.tables.instants import TIME
from foreseal.tables.numbers import NUMBER

LINES_SEARCHED = 200
INDEX = ""
"""The name given to a first column without a header, as pandas and R write their row labels."""
_VALUE = re.compile(f"{NUMBER}|{TIME}|^(true|false|[-+]?inf)$", re.IGNORECASE)
_INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
_DATA_LIKE = re.compile(r"\s*[-+(]?[.,]?\d")
_LONG_DECIMAL = re.compile(r"(?<![0-9])[0-9]{1,3}\.[0-9]{6,}$")
_BAR = ("open", "high", "low", "close")
_USUAL_HEADERS = {
    "time": ("timestamp", "date", "datetime", "ds", "timetag"),
    "value": ("close", "price", "y", "observation"),
}


class NoHeader(InvalidInput):
    """No line of a file names the wanted columns."""


class _Folded(list[str]):
    """A line's folded headers, with the places of each, since a table may have thousands."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(map(fold, names))
        self.places: dict[str, list[int]] = {}
        for place, name in enumerate(self):
            self.places.setdefault(name, []).append(place)


@dataclass(frozen=True)
class Header:
    """A layout that fits, and where each of its columns is."""

    layout: Layout
    positions: Mapping[str, int]
    names: tuple[str, ...]
    folder_keys: tuple[str, ...] = ()
    """The keys of the `key=value` folders above the file."""
    in_folders: Mapping[str, str] = field(default_factory=dict)
    """The key of each of our columns that those give. The file may have the column too."""

    def has(self, column: str) -> bool:
        return column in self.positions or column in self.in_folders

    def heading(self, column: str) -> str:
        """Return the header, or the folders' key, that was found for one of our columns."""
        place = self.positions.get(column)
        return self.in_folders[column] if place is None else self.names[place]

    def unread(self) -> list[str]:
        """Return the headers that are none of our columns, less a blank one over row numbers."""
        read = set(self.positions.values())
        return [name for place, name in enumerate(self.names) if name and place not in read]

    def folded(self, column: str) -> str:
        """Return the header that was found for one of our columns, as headers are compared."""
        return fold(self.heading(column))


@dataclass(frozen=True)
class Wanted:
    """What one file is searched for: the first of `layouts` whose columns it has."""

    name: str
    declared: Declared
    layouts: Sequence[Layout]

    @property
    def folder_keys(self) -> tuple[str, ...]:
        found = partitions(self.name) if self.declared.folder_columns else ()
        return tuple(key for key, _ in found)

    def fit(self, names: Sequence[str]) -> Header | None:
        """Return the header of a file with these columns, beside those that its folders give."""
        keys = {fold(key): key for key in self.folder_keys}
        own = set(map(fold, names)) if keys else ()
        header = self._fit([*names, *(key for folded, key in keys.items() if folded not in own)])
        if header is None or not keys:
            return header
        positions = {name: at for name, at in header.positions.items() if at < len(names)}
        found = {name: header.folded(name) for name in header.positions}
        in_folders = {name: keys[folded] for name, folded in found.items() if folded in keys}
        if not positions:
            return None
        return Header(header.layout, positions, tuple(names), self.folder_keys, in_folders)

    def _fit(self, names: Sequence[str]) -> Header | None:
        folded = _Folded(names)
        for layout in self.layouts:
            if not self._absent(layout, folded):
                found = {c.name: self._places(c, folded) for c in self._with_clock(layout)}
                positions = {
                    name: self._only(name, places, names)
                    for name, places in found.items()
                    if places
                }
                self._require_bar_length(positions, folded)
                return Header(layout, positions, tuple(names))
        return None

    def require(self, names: Sequence[str]) -> Header:
        header = self.fit(names)
        if header is None:
            raise self.not_found([names])
        return header

    def not_found(self, lines: Iterable[Sequence[str]]) -> NoHeader:
        """Return the error for a missing header, by the line and the layout that come closest."""
        headers = [line for line in lines if any(line) and not any(map(_DATA_LIKE.match, line))]
        absent, layout, names = min(
            (
                (self._absent(layout, _Folded([*names, *self.folder_keys])), layout, names)
                for layout in self.layouts
                for names in headers or [[]]
            ),
            key=lambda fit: (
                len(fit[0]) - sum(map(self._needed, fit[1])),
                len(fit[0]),
                -len(fit[2]),
            ),
        )
        problems = [f"no column {self._spellings(column)[0]!r}" for column in absent]
        if not names:
            order = ", ".join(f'"{column.name}"' for column in layout if not column.optional)
            advice = self.declared.advice(f"header = [{order}], in the file's order,")
            return NoHeader(
                f"{self.name} has no header line.", problems, hint=f"add one, or {advice}"
            )
        problems.append(f"its columns are {', '.join(repr(name[:40]) for name in names[:30])}")
        guesses = {column.name: _likeliest(column, names) for column in absent}
        lacking, remedy = "a column", "add it or, if it has another header"
        if len(absent) > 1:
            lacking, remedy = f"{len(absent)} columns", "add them or, if they have other headers"
        return NoHeader(
            f"{self.name} lacks {lacking} that the study needs.",
            problems,
            hint=f"{remedy}, {self.declared.column_advice(guesses)}",
        )

    def _spellings(self, column: Column) -> tuple[str, ...]:
        declared = self.declared.columns.get(column.name)
        return (declared,) if declared else (column.name, *column.aliases)

    def _needed(self, column: Column) -> bool:
        return not column.optional or column.name in self.declared.columns

    def _places(self, column: Column, folded: _Folded) -> list[int]:
        for spelling in map(fold, self._spellings(column)):
            if spelling in folded.places:
                return folded.places[spelling]
        if column.kind != "number":
            return []
        # Arithmetic names quantile levels such as 0.30000000000000004.
        rounded = {_without_noise(fold(spelling)) for spelling in self._spellings(column)}
        return [place for place, name in enumerate(folded) if _without_noise(name) in rounded]

    def _absent(self, layout: Layout, folded: _Folded) -> list[Column]:
        columns = self._with_clock(layout)
        return [c for c in columns if self._needed(c) and not self._places(c, folded)]

    def _with_clock(self, layout: Layout) -> Layout:
        is_split = TIME_OF_DAY in self.declared.columns and any(c.name == "time" for c in layout)
        return [*layout, Column(TIME_OF_DAY, "text")] if is_split else layout

    def _only(self, name: str, places: list[int], names: Sequence[str]) -> int:
        exact = [place for place in places if names[place] == self.declared.columns.get(name)]
        if len(exact or places) > 1:
            raise InvalidInput(
                f"{self.name} has more than one column for {name!r}.",
                [f"column {place + 1} is headed {names[place]!r}" for place in places],
                hint="rename or remove all but one",
            )
        return (exact or places)[0]

    def _require_bar_length(self, positions: Mapping[str, int], folded: Sequence[str]) -> None:
        """Refuse candles without a declared length.

        A candle's close is not known at its start, which is how most sources stamp it.
        """
        if self.declared.bar_length or not {"time", "value"} <= positions.keys():
            return
        is_bar = all(any(part in name for name in folded) for part in _BAR)
        is_opening_price = "open" in folded[positions["value"]]
        if is_bar and not is_opening_price:
            raise InvalidInput(
                f"{self.name} holds bars (open, high, low, close), and its times could mark"
                " either the start or the end of each.",
                hint=self.declared.advice('bar_length = "1h"')
                + ' if they mark the start of hourly bars, or bar_length = "0s" for the end',
            )


@lru_cache(maxsize=4096)
def _without_noise(header: str) -> str:
    """Round a long decimal at a header's end to the digits that even a float32 keeps."""
    return _LONG_DECIMAL.sub(lambda number: f"{float(number[0]):.6g}", header)


def _likeliest(column: Column, names: Sequence[str]) -> str:
    by_fold = {fold(name): name.strip() for name in names}
    usual = [name for name in _USUAL_HEADERS.get(column.name, ()) if name in by_fold]
    nearest = usual or difflib.get_close_matches(fold(column.name), by_fold, n=1)
    return by_fold[nearest[0]] if nearest else "its header"


def below_header(
    grids: Iterator[pl.DataFrame], *, may_be_prose: bool, format_1: bool = False
) -> Iterator[pl.DataFrame]:
    """Yield the rows of a table whose columns are not known, without its titles and header.

    The header is the last row that has only words above the columns of numbers or times. Format 1
    also skipped the rows below it up to the first without a word there, such as a leading `US`.
    """
    first = next(grids, None)
    if first is None or first.is_empty():
        return
    rows = [[(cell or "").strip() for cell in row] for row in first.head(LINES_SEARCHED).rows()]
    lower = [list(map(_kind, row)) for row in rows[len(rows) // 2 :][-10:]]
    columns = enumerate(zip(*lower, strict=True))
    typed = [place for place, kinds in columns if kinds.count("value") > kinds.count("word")]
    if typed:
        above = []
        for row in rows:
            if (kinds := {_kind(row[place]) for place in typed} - {"empty"}) == {"value"}:
                break
            above.append(kinds)
        start = len(above) % len(rows)
        header = max((n for n in range(start) if above[n] == {"word"}), default=None)
        if (
            header is not None
            and not format_1
            and any("value" in kinds for kinds in above[header:])
        ):
            start = header + 1
    elif may_be_prose and first.width == 1:
        return
    else:
        filled = [sum(map(bool, row)) for row in rows]
        header = filled.index(max(filled))
        start = header + 1
    is_unnamed = start > 0 and rows[start - 1][0] in _INDEX_NAMES
    has_index = is_unnamed and all(row[0].isdigit() for row in rows[start:] if row[0])
    given = [""] * first.width if header is None else rows[header]
    if header is not None and not format_1 and _lacks_row_names(given, rows[start:]):
        given, has_index = ["", *given[:-1]], True
    counts = Counter(given)
    names = [
        name if name and counts[name] == 1 and not name.startswith("column ") else f"column {place}"
        for place, name in enumerate(given, 1)
    ]
    if has_index:
        names[0] = INDEX
    for grid in chain([first[start:]], grids):
        grid.columns = names
        yield grid


def _lacks_row_names(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether a header, padded to its rows' width, starts above their second field."""
    is_short = len(names) > 1 and all(names[:-1]) and not names[-1]
    return is_short and any(row[-1] for row in rows) and are_row_numbers([row[0] for row in rows])


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Tell whether cells are the row numbers of a table, which may have been filtered or sorted."""
    is_small = all(cell.isdecimal() and len(cell) < 8 for cell in cells)
    return is_small and len(set(cells)) == len(cells)


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number, a time or a truth value."""
    return _VALUE.match(cell) is not None


def _kind(cell: str) -> str:
    if cell.lower() in ALWAYS_MISSING:
        return "empty"
    return "value" if is_value(cell) else "word"


def with_index_named(frame: pl.DataFrame) -> pl.DataFrame:
    """Rename the column of row labels that pandas saves, if there is one, to `INDEX`."""
    index = next((name for name in _INDEX_NAMES if name in frame.columns), None)
    return frame if index is None else frame.rename({index: INDEX})
