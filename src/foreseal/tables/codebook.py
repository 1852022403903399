"""Holding tables to a codebook, and counting their rows. No message here shows a cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time
from pathlib import Path

import polars as pl

from foreseal.codebook import Cell, Field, FieldType
from foreseal.errors import InvalidInput
from foreseal.tables import sources
from foreseal.tables.batch import FILE, ROW
from foreseal.tables.cells import blanked, by_distinct, is_compound, spelled, trimmed
from foreseal.tables.declared import Column, Declared, fold
from foreseal.tables.delimited import read_grids
from foreseal.tables.headers import Header, NoHeader
from foreseal.tables.instants import ending_weeks
from foreseal.tables.reader import read_batches, read_header, read_undeclared
from foreseal.tables.structured import arrow_frames
from foreseal.times import EPOCH
from foreseal.words import count, listed

_MISSING = ("", "NA")
_ROWS_NAMED = 8
WHOLE = (FieldType.INTEGER, FieldType.YEAR)
TIMES = (FieldType.DATE, FieldType.TIME, FieldType.DATETIME, FieldType.YEARMONTH)
ORDERED = (FieldType.NUMBER, *WHOLE, *TIMES)


@dataclass
class Fit:
    """What reading some tables by a codebook found."""

    rows: int = 0
    problems: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    """The headers that the codebook does not have."""


def fit(files: Mapping[str, Path], codebook: Sequence[Field], declared: Declared) -> Fit:
    """Count the rows of the tables among these files, and find where they break the codebook."""
    tables, found = sources.table_files(files), Fit()
    if not codebook:
        return Fit(sum(_count(path, name, declared) for name, path in tables.items()))
    keys, names = [], [one.name for one in codebook]
    for name, path in tables.items():
        header = _header(path, name, names, declared)
        headings = [*map(str.strip, header.names), *header.folder_keys] if header else []
        found.problems += (
            _lacking(name, column, headings) for column in names if column not in headings
        )
        others = [heading for heading in headings if heading not in names]
        found.unlisted += filter(None, others)
        present = [one for one in codebook if one.name in headings]
        if not present:
            continue
        cells = _cells(path, name, [*(one.name for one in present), *others[:1]], declared)
        found.rows += len(cells)
        unique = cells.select(FILE, ROW)
        for place, one in enumerate(present):
            values, faults = judged(cells[_key(place)], one, declared)
            for fault, mask in faults.items():
                found.problems += _in_words(cells.filter(mask), one, fault)
            if one.constraints.unique:
                unique = unique.with_columns(values.alias(_key(names.index(one.name))))
        keys.append(unique)
    # A value must not repeat in another file either.
    together = pl.concat(keys, how="diagonal") if keys else pl.DataFrame()
    for place, one in enumerate(codebook):
        if (key := _key(place)) in together.columns:
            repeats = together.filter(pl.col(key).is_not_null() & ~pl.col(key).is_first_distinct())
            found.problems += _in_words(repeats, one, "repeats an earlier row's value")
    found.unlisted = list(dict.fromkeys(found.unlisted))
    return found


def _in_words(faulty: pl.DataFrame, column: Field, fault: str) -> Iterator[str]:
    for (name,), part in faulty.group_by(FILE, maintain_order=True):
        rows = ", ".join(map(str, part[ROW].head(_ROWS_NAMED)))
        if len(part) > _ROWS_NAMED:
            rows += f" and {len(part) - _ROWS_NAMED:,} more"
        yield f"{name}, {'row' if len(part) == 1 else 'rows'} {rows}: {column.name!r} {fault}"


def _lacking(name: str, column: str, headings: Sequence[str]) -> str:
    near = [heading for heading in headings if fold(heading) == fold(column)]
    return f"{name} has no column {column!r}" + (f", only {near[0]!r}" if near else "")


# Reading


def _key(place: int) -> str:
    """Name a column so that it can be no header, and has no meaning to the reader."""
    return f"\0{place}"


def _header(path: Path, name: str, names: Sequence[str], declared: Declared) -> Header | None:
    """Find the line that has any of these columns. No other is surely a header, and so public."""
    layouts = ([Column(_key(0), "text", aliases=(column,))] for column in names)
    try:
        return read_header(path, name, replace(declared, columns={}), *layouts)
    except NoHeader:
        return None


def _cells(path: Path, name: str, headings: Sequence[str], declared: Declared) -> pl.DataFrame:
    """Read these columns unconverted. The reader drops a row only if it is empty in them all."""
    exact = {_key(place): heading for place, heading in enumerate(headings) if heading}
    layout = [Column(_key(place), "text", aliases=(one,)) for place, one in enumerate(headings)]
    batches = read_batches({name: path}, replace(declared, columns=exact), layout)
    as_text = pl.col(pl.Categorical).cast(pl.String)
    return pl.concat((b.cells.with_columns(as_text) for b in batches), how="vertical_relaxed")


def _count(path: Path, name: str, declared: Declared) -> int:
    """Count the rows below a table's header that are not empty."""
    with sources.opened(path, name) as stream:
        form = sources.format_of(stream, name)
        if form == "arrow":
            return sum(map(len, arrow_frames(stream, name)))
        if form != "text":
            return sum(map(len, read_undeclared(path, name, declared.encoding)))
        grids = read_grids(sources.blocks(stream, declared.encoding), may_be_spaced=False)
        filled = pl.any_horizontal(pl.all().str.strip_chars() != "")
        lines = sum(len(grid.filter(filled)) for grid in grids)
    return lines if declared.header else max(lines - 1, 0)


# Judging


def judged(
    cells: pl.Series, column: Field, declared: Declared
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """Return a column's values and, by what is wrong with them, masks of its faulty cells."""
    if is_compound(cells):
        filled = cells.is_not_null()
        cells = pl.select(pl.when(filled).then(pl.lit("[]"))).to_series()
        if column.type is not FieldType.ANY:
            return values_of(cells, column), {f"is not of the type {column.type}": filled}
    # A file that has types of its own has no spelling to declare.
    written = column if cells.dtype == pl.String else _unspelled(column, cells.dtype)
    text = spelled(cells)
    markers = column.missing_values
    if markers is None:
        markers = (*_MISSING, *map(str, declared.missing or ()))
    text = blanked(text, trimmed(text).is_in(list(markers)))
    values = values_of(text, written, declared.decimal)
    misfits, fault = text.is_not_null() & values.is_null(), f"is not of the type {column.type}"
    if column.type is FieldType.NUMBER and misfits.any():
        with_commas = values_of(text.filter(misfits), written, ",")
        if with_commas.is_not_null().all():
            fault += '; decimal commas need decimalChar = ","'
    faults = {fault: misfits}
    if column.constraints.required:
        faults["is missing, and is required"] = text.is_null()
    faults |= _broken(values, column)
    return values, {fault: mask for fault, mask in faults.items() if mask.any()}


def _unspelled(column: Field, dtype: pl.DataType) -> Field:
    is_typed = dtype.is_temporal() or dtype == pl.Boolean or column.type is FieldType.NUMBER
    return Field(name=column.name, type=column.type, decimal_char=".") if is_typed else column


def _broken(values: pl.Series, column: Field) -> Iterator[tuple[str, pl.Series]]:
    rules = column.constraints
    bounds = (
        (rules.minimum, "is below the minimum", values.lt),
        (rules.maximum, "is above the maximum", values.gt),
        (rules.exclusive_minimum, "is not above the exclusiveMinimum", values.le),
        (rules.exclusive_maximum, "is not below the exclusiveMaximum", values.ge),
    )
    for bound, fault, breaks in bounds:
        if bound is not None:
            yield fault, breaks(stated([bound], column)[0])
    if rules.min_length is not None:
        yield "is shorter than minLength", values.str.len_chars() < rules.min_length
    if rules.max_length is not None:
        yield "is longer than maxLength", values.str.len_chars() > rules.max_length
    if rules.pattern is not None:
        yield "does not match the pattern", ~values.str.contains(f"^(?:{rules.pattern})$")
    if rules.enum is not None:
        yield "is not in the enum", ~values.is_in(stated(rules.enum, column).implode())


def values_of(text: pl.Series, column: Field, decimal: str | None = None) -> pl.Series:
    """Convert cells to what constraints compare, with null for any that is not of the type."""
    if column.type in (FieldType.STRING, FieldType.ANY):
        return text
    text = trimmed(text)
    if column.type is FieldType.BOOLEAN:
        meant = dict.fromkeys(column.true_values, True) | dict.fromkeys(column.false_values, False)
        # A decimal type, and pandas in a column with gaps, write 1 with a fraction of zeros.
        as_written, whole = (
            cells.replace_strict(meant, default=None, return_dtype=pl.Boolean)
            for cells in (text, text.str.replace(r"^(-?[0-9]+)\.0+$", "$1"))
        )
        return as_written.fill_null(whole)
    if column.type is FieldType.DATE and column.format == "default":
        text = ending_weeks(text)
    if column.type in TIMES:
        return by_distinct(
            text, lambda cells: pl.Series([_seconds(c, column) for c in cells], dtype=pl.Float64)
        )
    if (column.decimal_char or decimal) == ",":
        text = text.str.replace_many({",": ".", ".": ","})
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    if column.type is FieldType.NUMBER:
        return numbers
    # R writes 100000 as 1e+05, and pandas writes 1 as 1.0 in a column with gaps.
    whole = blanked(numbers, numbers != numbers.round())
    return text.cast(pl.Int64, strict=False).fill_null(whole.cast(pl.Int64, strict=False))


def _seconds(cell: str | None, column: Field) -> float | None:
    """Return a time as seconds since 1970, or since midnight. Without an offset it is in UTC."""
    if cell is None:
        return None
    try:
        if column.format != "default":
            moment = datetime.strptime(cell, column.format)  # noqa: DTZ007
        elif column.type is FieldType.TIME:
            moment = datetime.combine(EPOCH, time.fromisoformat(cell))
        else:
            is_month = column.type is FieldType.YEARMONTH
            moment = datetime.fromisoformat(f"{cell}-01" if is_month else cell)
    except ValueError:
        return None
    if column.type is FieldType.TIME:
        moment = datetime.combine(EPOCH, moment.timetz())
    elif column.type is not FieldType.DATETIME and moment.time() != time():
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH).total_seconds()


def stated(cells: Sequence[Cell], column: Field) -> pl.Series:
    """Convert values that a study file states, in the column's own spelling or the default one."""
    text = pl.Series([str(cell) for cell in cells], dtype=pl.String)
    plain = Field(name=column.name, type=column.type)
    return values_of(text, column).fill_null(values_of(text, plain))


# The codebook itself


def require_sound(codebook: Sequence[Field]) -> None:
    """Refuse a codebook that means nothing for its types, or that no table could fit."""
    names = pl.Series([column.name for column in codebook])
    problems = [f"{name!r}: is listed twice" for name in names.filter(~names.is_first_distinct())]
    problems += [f"{column.name!r}: {flaw}" for column in codebook for flaw in _flaws(column)]
    if problems:
        raise InvalidInput(f"vintage.codebook has {count(len(problems), 'fault')}.", problems)


def _flaws(column: Field) -> Iterator[str]:
    rules, kind = column.constraints, column.type
    bounds = {
        "minimum": rules.minimum,
        "maximum": rules.maximum,
        "exclusiveMinimum": rules.exclusive_minimum,
        "exclusiveMaximum": rules.exclusive_maximum,
    }
    of_text = {"minLength": rules.min_length, "maxLength": rules.max_length}
    applies: list[tuple[Mapping[str, object], bool]] = [
        (bounds, kind in ORDERED),
        (of_text | {"pattern": rules.pattern}, kind is FieldType.STRING),
        ({"format": None if column.format == "default" else column.format}, kind in TIMES),
    ]
    idle = [
        key for keys, fits in applies if not fits for key, one in keys.items() if one is not None
    ]
    if idle:
        yield f"{listed(idle)} cannot apply to the type {kind}"
        return
    if column.name != column.name.strip():
        yield "a name cannot start or end with a space"
    given = {key: [one] for key, one in bounds.items() if one is not None}
    given["enum"] = list(rules.enum or ())
    if wrong := [key for key, cells in given.items() if stated(cells, column).has_nulls()]:
        yield f"{listed(wrong)} must be of the type {kind}"
        return
    try:
        pl.Series([""]).str.contains(rules.pattern or "")
    except pl.exceptions.PolarsError:
        yield "the pattern is no regular expression, or it looks around or refers back"
        return
    low, high = ends(column)
    is_open = rules.exclusive_minimum is not None or rules.exclusive_maximum is not None
    if low is not None and high is not None and (low > high or (is_open and low == high)):
        yield "no value lies between its minimum and its maximum"
    if rules.max_length is not None and (rules.min_length or 0) > rules.max_length:
        yield "minLength is above maxLength"


def ends(column: Field) -> tuple[float | None, float | None]:
    """Return the tightest of a column's lower bounds, and of its upper ones."""
    rules = column.constraints
    lows, highs = (
        stated([one for one in side if one is not None], column).to_list()
        for side in (
            (rules.minimum, rules.exclusive_minimum),
            (rules.maximum, rules.exclusive_maximum),
        )
    )
    return max(lows, default=None), min(highs, default=None)
