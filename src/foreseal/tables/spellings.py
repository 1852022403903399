"""Text to wall-clock times and offsets, in the spellings that need no declaration."""

import re
from contextlib import suppress
from datetime import date

import polars as pl

from foreseal.tables.cells import NeedsOwnFile, blanked, by_distinct, refuse
from foreseal.tables.declared import Declared

SECOND = 1_000_000
DAY = 86_400 * SECOND
PAST_MICROSECONDS = r"[.,][0-9]{6}0*[1-9]"

_MONTHS = "january february march april may june july august september october november december"
_YEAR_LAST = r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})[-/.] ?([0-9]{4})"
_DATE = (
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{8}|[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{4}"
    r"|[0-9]{1,2}\.?[ -]?[a-z]{3,9}[ .,-]*[0-9]{4}|[a-z]{3,9}[ .-]+[0-9]{1,2}[ ,-]+[0-9]{4}"
)
TIME = rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})(?P<clock>[t ,_].*)?$"
_ZONE = (
    r"\s*(?:(?P<utc>z|utc|gmt|ut)|(?:utc|gmt)? ?(?P<sign>[+-])(?P<hours>[01]?[0-9])"
    r"(?::?(?P<minutes>[0-5][0-9])(?::00)?)?(?: [a-z]{3,5}| ?[\[(].*[\])])?)?$"
)
_CLOCK = (
    r"^[t ,_]+(?P<hour>[0-9]{1,2})(?::?(?P<minute>[0-5][0-9])"
    r"(?::?(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?)?"
    rf"(?:[\s-]?(?P<half>[ap])\.?m\.?)?{_ZONE}"
)
_CLOCK_TYPE = pl.Struct({"clock": pl.Int64, "offset": pl.Int64})
_USUAL_TAILS = {"": None, "Z": 0, "+00:00": 0}
_ISO_START = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:([T ])[0-9]{2}:[0-9]{2}:[0-9]{2}|$)")


def read_iso(text: pl.Series) -> pl.DataFrame | None:
    """The fast path, for a column that is all ISO 8601 dates or all times to the second.

    Like `read_spelled`, it gives `wall` and `offset` in microseconds, and `timed`.
    """
    start = _ISO_START.match(text.drop_nulls().first() or "")  # type: ignore[arg-type]
    if start is None or (text.str.len_bytes() < start.end()).any():
        return None
    timed = start[1] is not None
    form = f"%Y-%m-%d{start[1]}%H:%M:%S" if timed else "%Y-%m-%d"
    head = text.str.slice(0, 19) if timed else text
    wall = head.str.to_datetime(form, time_unit="us", strict=False, cache=False).to_physical()
    if wall.null_count() > text.null_count():
        return None
    if not timed:
        return pl.DataFrame({"wall": wall}).with_columns(offset=pl.lit(None, pl.Int64), timed=False)
    if (text.str.slice(17, 2) == "60").any():
        return None  # polars would turn a leap second into the next minute.
    tails = by_distinct(text.str.slice(19), _read_tails).struct.unnest()
    if tails["clock"].null_count() > text.null_count():
        return None
    frame = pl.DataFrame({"wall": wall + tails["clock"], "offset": tails["offset"]})
    return frame.with_columns(timed=True)


def _read_tails(tails: pl.Series) -> pl.Series:
    """Whatever follows the seconds, unless it changes the hour or is too precise."""
    if len(tails) == 1 and tails[0] in _USUAL_TAILS:
        return pl.Series([{"clock": 0, "offset": _USUAL_TAILS[tails[0]]}], dtype=_CLOCK_TYPE)
    clocks = _read_clocks("t00:00:00" + tails.str.to_lowercase())
    return blanked(clocks, tails.str.contains(PAST_MICROSECONDS))


def read_spelled(
    cells: pl.Series, text: pl.Series, declared: Declared, *, one_file: bool
) -> pl.DataFrame:
    """`wall` is null where a cell is no time that we know."""
    text = text.str.to_lowercase().str.replace_all("\u2212", "-").str.replace_all(r"\s+", " ")
    parts = text.str.extract_groups(TIME).struct.unnest()
    day_first = _is_day_first(cells, parts, declared, one_file)
    days = by_distinct(
        parts["date"],
        lambda dates: pl.Series([_read_date(each, day_first) for each in dates], dtype=pl.Date),
    )
    clocks = by_distinct(parts["clock"].fill_null("t00"), _read_clocks).struct.unnest()
    wall = days.cast(pl.Int64) * DAY + clocks["clock"]
    timed = parts["clock"].is_not_null()
    return pl.DataFrame({"wall": wall, "offset": clocks["offset"], "timed": timed})


def _read_clocks(text: pl.Series) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    hour, half = pl.col("hour").cast(pl.Int64), pl.col("half")
    twelve = pl.when(hour.is_between(1, 12)).then(hour % 12 + (half == "p") * 12)
    hours = pl.when(half.is_null()).then(hour).otherwise(twelve)
    micros = pl.col("fraction").str.pad_end(6, "0").str.slice(0, 6).cast(pl.Int64).fill_null(0)
    clock = (hours * 3600 + number("minute") * 60 + number("second")) * SECOND + micros
    # In "09-05" the second number could be minutes or an offset.
    unclear = pl.col("minute").is_null() & half.is_null() & pl.col("sign").eq_missing("-")
    size = (number("hours") * 60 + number("minutes")) * 60 * SECOND
    offset = pl.when(pl.col("sign") == "-").then(-size).otherwise(size)
    return (
        text.str.extract_groups(_CLOCK)
        .struct.unnest()
        .select(
            clock=pl.when((clock <= DAY) & ~unclear).then(clock),
            offset=pl.when(pl.coalesce("utc", "sign").is_not_null()).then(offset),
        )
        .to_struct()
    )


def _is_day_first(
    cells: pl.Series, parts: pl.DataFrame, declared: Declared, one_file: bool
) -> bool:
    """Settled by the declared format, or by a day past the 12th."""
    form = declared.time_format or ""
    if "%d" in form and "%m" in form and not form.startswith("%Y"):
        return form.index("%d") < form.index("%m")
    year_last = parts["date"].str.contains(f"^{_YEAR_LAST}$")
    if not year_last.any():
        return True
    if not one_file:
        raise NeedsOwnFile
    fields = parts["date"].filter(year_last).unique().str.extract_groups(_YEAR_LAST).struct.unnest()
    day_first, month_first = ((fields[group].cast(pl.Int8) > 12).any() for group in "13")
    if day_first == month_first:
        mark, clock = fields["2"][0], parts["clock"].drop_nulls().first() or ""
        rest = f"{mark}%Y" + ("", " %H:%M", " %H:%M:%S")[min(str(clock).count(":"), 2)]
        lines = f'time_format = "%d{mark}%m{rest}" or time_format = "%m{mark}%d{rest}"'
        refuse(cells, year_last, "could have the day or the month first", declared.advice(lines))
    return day_first


def _read_date(text: str, day_first: bool) -> date | None:
    numbers = [int(number) for number in re.findall("[0-9]+", text)]
    if word := re.search("[a-z]+", text):
        named = [name.startswith(word[0]) for name in _MONTHS.split()]
        (day, year), month = numbers, named.index(True) + 1 if any(named) else 0
    elif len(numbers) == 1:
        year, month, day = int(text[:4]), int(text[4:6]), int(text[6:])
    elif text[:4].isdigit():
        year, month, day = numbers
    else:
        day, month, year = numbers if day_first else (numbers[1], numbers[0], numbers[2])
    with suppress(ValueError):
        return date(year, month, day)
    return None
