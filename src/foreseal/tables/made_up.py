"""Making up a table that fits a codebook, from a fixed seed and no data."""

import gzip
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from random import Random
from string import ascii_lowercase

import polars as pl

from foreseal.codebook import Field, FieldType
from foreseal.errors import InvalidInput
from foreseal.tables.codebook import TIMES, WHOLE, ends, judged, stated, values_of
from foreseal.tables.declared import Declared
from foreseal.tables.sources import suffix_of
from foreseal.times import EPOCH

_DAY = 86_400
_YEAR_2020 = 18_262 * _DAY
# Of each ordered type: where its values start and how far they reach, if no bound says.
_RANGES = {
    FieldType.NUMBER: (0, 100),
    FieldType.INTEGER: (1, 100),
    FieldType.YEAR: (2000, 20),
    FieldType.TIME: (0, _DAY - 1),
    FieldType.DATE: (_YEAR_2020, 365 * _DAY),
    FieldType.DATETIME: (_YEAR_2020, 365 * _DAY),
    FieldType.YEARMONTH: (_YEAR_2020, 3650 * _DAY),
}
_STEPS = {FieldType.DATE: _DAY, FieldType.YEARMONTH: 28 * _DAY}
_ISO = {
    FieldType.TIME: "%H:%M:%S",
    FieldType.DATE: "%Y-%m-%d",
    FieldType.DATETIME: "%Y-%m-%dT%H:%M:%SZ",
    FieldType.YEARMONTH: "%Y-%m",
}
_SEPARATORS = {".csv": ",", "": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".psv": "|"}
_OTHERWISE = "give a stand-in of your own: `foreseal rehearse STUDY FILE`"


def made_up(
    codebook: Sequence[Field], rows: int, given: Mapping[str, Sequence[str]]
) -> pl.DataFrame:
    """Return cells of text, with no gaps, around the columns that are `given` by their headers.

    Columns with a few levels are crossed as far as the rows allow, so that every group has rows.
    """
    random, columns, groups = Random(0), dict(given), 1
    for column in codebook:
        if column.name in given:
            columns[column.name] = _respelled(given[column.name], column)
            continue
        levels = _levels(column)
        if levels and not column.constraints.unique:
            is_crossed = groups * len(levels) <= rows
            places = [row // groups if is_crossed else row for row in range(rows)]
            if is_crossed:
                groups *= len(levels)
            else:
                random.shuffle(places)
            cells = [levels[place % len(levels)] for place in places]
        else:
            # A tenth to spare is enough, unless many values repeat or break a constraint.
            for count in (rows + rows // 10 + 20, 3 * rows + 20):
                cells = _fitting(levels or _drawn(column, count, random), column)
                if len(cells) >= rows:
                    break
            if not column.constraints.unique:
                cells *= math.ceil(rows / max(len(cells), 1))
        if len(cells) < rows:
            raise InvalidInput(
                f"{rows:,} values that fit the column {column.name!r} could not be made up.",
                hint=f"give it an `example` or wider constraints, or {_OTHERWISE}",
            )
        columns[column.name] = cells[:rows]
    order = dict.fromkeys([*(column.name for column in codebook), *given])
    return pl.DataFrame([pl.Series(name, columns[name], dtype=pl.String) for name in order])


def _respelled(cells: Sequence[str], column: Field) -> Sequence[str]:
    """Write given times as the codebook has them."""
    if column.type not in TIMES or (seconds := stated(cells, column)).has_nulls():
        return cells
    return [_spelled(one, column) for one in seconds]


def _levels(column: Field) -> list[str]:
    if column.type is FieldType.BOOLEAN:
        spelled = {True: column.true_values[0], False: column.false_values[0]}
        if column.true_values == Field(name="").true_values:
            # Both R and pandas read this spelling as a truth value.
            spelled[True] = "TRUE"
        if column.false_values == Field(name="").false_values:
            spelled[False] = "FALSE"
        return [spelled[one] for one in stated(column.constraints.enum or (True, False), column)]
    values = stated(column.constraints.enum or (), column)
    return _fitting([_spelled(value, column) for value in values], column)


def _fitting(cells: list[str], column: Field) -> list[str]:
    """Keep the cells that the codebook admits, each once if they must be unique."""
    text = pl.Series(cells, dtype=pl.String)
    values, faults = judged(text, column, Declared("vintage"))
    keep = values.is_not_null()
    for mask in faults.values():
        keep &= ~mask.fill_null(False)
    if column.constraints.unique:
        keep &= values.is_first_distinct()
    return text.filter(keep).to_list()


def _drawn(column: Field, count: int, random: Random) -> list[str]:
    if column.type not in _RANGES:
        return _texts(column, count, random)
    (start, reach), (low, high) = _RANGES[column.type], ends(column)
    step = _STEPS.get(column.type, 1)
    if column.constraints.unique and column.type is not FieldType.TIME:
        reach = max(reach, count * step)
    if low is None:
        low = start if high is None or high > start else high - reach
    if high is None:
        high = start + reach if column.type is FieldType.TIME else low + reach
    if column.type is FieldType.NUMBER:
        numbers = low + (high - low) * pl.Series([random.random() for _ in range(count)])
        text = numbers.cast(pl.String).str.replace(".", column.decimal_char or ".", literal=True)
        return text.to_list()
    steps = range(int(low), int(high) + 1, step)
    chosen = steps[:count] if column.constraints.unique else random.choices(steps, k=count)
    return [_spelled(value, column) for value in chosen]


def _spelled(value: float | str, column: Field) -> str:
    if isinstance(value, str) or column.type in WHOLE:
        return str(value)
    if column.type in TIMES:
        moment = EPOCH + timedelta(seconds=value)
        return moment.strftime(_ISO[column.type] if column.format == "default" else column.format)
    return repr(value).removesuffix(".0").replace(".", column.decimal_char or ".")


def _texts(column: Field, count: int, random: Random) -> list[str]:
    rules = column.constraints
    if column.example is not None and not rules.unique:
        return [str(column.example)]
    if not rules.pattern:
        usual = max(rules.min_length or 0, 8)
        length = min(usual, rules.max_length or usual)
        return ["".join(random.choices(ascii_lowercase, k=length)) for _ in range(count)]
    from rstr.xeger import Xeger

    generator = Xeger(random)
    try:
        texts = [generator.xeger(rules.pattern) for _ in range(count)]
    except (re.error, ValueError, KeyError):
        return []
    return [text for text in texts if text.isprintable()]


def write(cells: pl.DataFrame, codebook: Sequence[Field], name: str, target: Path) -> None:
    """Write made-up cells in the format that a file's name says."""
    suffix, is_packed = suffix_of(name), name.lower().endswith(".gz")
    target.parent.mkdir(parents=True, exist_ok=True)
    if suffix in _SEPARATORS:
        has_commas = suffix == ".csv" and any(one.decimal_char == "," for one in codebook)
        separator = ";" if has_commas else _SEPARATORS[suffix]
        text = cells.write_csv(separator=separator).encode()
        target.write_bytes(gzip.compress(text, mtime=0) if is_packed else text)
        return
    plain = (FieldType.NUMBER, FieldType.BOOLEAN, *WHOLE)
    typed = cells.with_columns(
        values_of(cells[one.name], one).alias(one.name) for one in codebook if one.type in plain
    )
    writers: dict[str, Callable[[Path], object]] = {
        **dict.fromkeys((".parquet", ".pq"), typed.write_parquet),
        **dict.fromkeys((".jsonl", ".ndjson"), typed.write_ndjson),
        **dict.fromkeys((".arrow", ".feather", ".ipc"), typed.write_ipc),
        ".json": typed.write_json,
    }
    if is_packed or suffix not in writers:
        raise InvalidInput(
            f"A stand-in cannot be made up in the format of {name}.", hint=_OTHERWISE
        )
    writers[suffix](target)
