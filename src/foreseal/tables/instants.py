"""Cells to UTC instants, by the declared zone, format or epoch unit and never by a guess."""

import re
from contextlib import suppress
from datetime import date

import polars as pl

from foreseal.calendars import PERIOD, Days, Months
from foreseal.errors import InvalidInput
from foreseal.tables.cells import (
    NeedsOwnFile,
    blanked,
    by_distinct,
    is_missing,
    lies_within,
    refuse,
    trimmed,
)
from foreseal.tables.declared import TIME_OF_DAY, Declared
from foreseal.tables.positions import fixed_offset, from_wall_clock, period_ends, wall_clock
from foreseal.times import DAY, MOST_ROWS, PAST_MICROSECONDS, ROW_ZERO, SECOND

INSTANT = pl.Datetime("us", "UTC")
_YEAR_1000, _YEAR_9500 = -354_285 * DAY, 2_750_276 * DAY
_SPREADSHEET_1970 = 25_569
_DIGITS_TO_MICROSECONDS = {"s": 6, "ms": 3, "us": 0, "ns": -3}
_NUMBER = r"^[+-]?[0-9]+([.,][0-9]*)?([eE]\+?[0-9]+)?$"
_COMPACT_DATE = r"^(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]$"
_CLOCK_ONLY = r"^[0-9]{1,2}:[0-9]{2}"
_PERIOD = r"^[0-9]{4}(-[0-9]{2}|-?Q[1-4]|-[0-9-]{5}/[0-9-]{10})$"
_SPAN = r"^([0-9]{4}-[0-9]{2}-[0-9]{2})/([0-9]{4}-[0-9]{2}-[0-9]{2})$"
_SPAN_BYTES = 21
_PERIOD_ADVICE = (
    'write the day that stands for each, or in a forecast study count in steps of "1mo" or "1q"'
)
_TOO_PRECISE = "has digits past microseconds"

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


def to_instants(
    cells: pl.Series,
    declared: Declared,
    *,
    one_file: bool,
    names_step: bool = False,
    groups: pl.DataFrame | None = None,
) -> pl.Series:
    """Convert cells to instants in UTC.

    `groups` tells apart rows that share a time, for `repeated_hour = "file_order"`.
    """
    calendar = declared.calendar
    if not calendar.has_clock:
        return _from_row_numbers(cells, declared)
    is_utc = declared.time_zone in (None, "UTC") and not isinstance(calendar, Months)
    if (
        cells.dtype == pl.Date
        and is_utc
        and lies_within(cells, _YEAR_1000 // DAY, _YEAR_9500 // DAY)
    ):
        return (cells.to_physical().cast(pl.Int64) * DAY).cast(INSTANT)
    if cells.dtype in (pl.Datetime, pl.Date):
        parts = _from_typed(cells)
    else:
        parts = _from_text(_last_days(cells, declared) if names_step else cells, declared, one_file)
    wall, offset = parts["wall"], parts["offset"]
    is_usable = wall.is_between(_YEAR_1000, _YEAR_9500, "left")
    refuse(cells, ~is_usable, "is not in the years 1000 to 9499")
    if names_step and isinstance(calendar, Months):
        days = pl.lit(_local_readings(cells, parts, declared))
        return pl.select(period_ends(calendar, days)).to_series().cast(INSTANT)
    local = wall.is_not_null() & offset.is_null()
    if not local.any():
        return (wall - offset).cast(INSTANT)
    if declared.time_zone is None:
        advice = "write each time with its offset, or " + declared.advice(
            'time_zone = "UTC" (or a zone such as "Europe/Paris")'
        )
        # Beside times at other offsets, a plain date is unlikely to mean midnight in UTC.
        refuse(cells, local & (parts["timed"] | (offset != 0).any()), "has no time zone", advice)
    if isinstance(calendar, Days) and not parts["timed"].any():
        # Where clocks change at midnight, a date still names one day.
        zoned = parts.select(from_wall_clock(pl.col("wall"), declared.time_zone or "UTC"))[:, 0]
    else:
        zoned = _in_zone(cells, blanked(wall, ~local), declared, groups)
    return (wall - offset).fill_null(zoned).cast(INSTANT)


def _last_days(cells: pl.Series, declared: Declared) -> pl.Series:
    """Replace each week or fiscal period, which is spelled `first/last`, with its last day."""
    text, calendar = cells.cast(pl.String), declared.calendar
    if not (text.str.len_bytes() == _SPAN_BYTES).any():
        return cells
    if not isinstance(calendar, Months):
        return ending_weeks(text)
    first, last = _spans(text)
    if calendar.months > 1:
        step = f"{calendar.months}mo"
        straddles = first.dt.truncate(step) != last.dt.truncate(step)
        advice = f'count fiscal periods in protocol.step = "{step}"'
        refuse(cells, straddles, f"lies in two of the plan's {calendar.name}", advice)
    return last.cast(pl.String).fill_null(text)


def ending_weeks(text: pl.Series) -> pl.Series:
    """Replace each week, which pandas spells `first/last`, with its last day."""
    first, last = _spans(text)
    return blanked(last, (last - first).dt.total_days() != 6).cast(pl.String).fill_null(text)


def _spans(text: pl.Series) -> list[pl.Series]:
    return [text.str.extract(_SPAN, end).str.to_date("%Y-%m-%d", strict=False) for end in (1, 2)]


def _from_row_numbers(cells: pl.Series, declared: Declared) -> pl.Series:
    numbers = cells
    if not cells.dtype.is_numeric():
        text = trimmed(cells.cast(pl.String))
        text = blanked(text, is_missing(text, declared))
        numbers = text.cast(pl.Float64, strict=False)
        advice = 'give protocol.step a unit, such as "1d" or "1mo", if the times are dates'
        refuse(cells, text.is_not_null() & numbers.is_null(), "is not a row number", advice)
    numbers = numbers.cast(pl.Float64).fill_nan(None)
    is_usable = (numbers == numbers.round()) & (numbers.abs() <= MOST_ROWS)
    refuse(cells, ~is_usable, f"is not a row number: a whole one of at most {MOST_ROWS:,}")
    return (numbers.cast(pl.Int64) * SECOND + ROW_ZERO).cast(INSTANT)


def _local_readings(cells: pl.Series, parts: pl.DataFrame, declared: Declared) -> pl.Series:
    """Return the readings of the clock that tell in which month each time lies."""
    own = cells.dtype.time_zone if isinstance(cells.dtype, pl.Datetime) else None
    zone = own if own not in (None, "UTC") else declared.time_zone
    wall = pl.col("wall")
    # Midnight in UTC is how programs write a date, and the zone would move it to the day before.
    is_converted = (pl.col("offset") == 0) & ((wall % DAY != 0) | (own not in (None, "UTC")))
    if zone is None:
        advice = declared.advice('time_zone = "UTC" (or the zone whose months are meant)')
        unsure = parts.select(is_converted).to_series()
        refuse(cells, unsure, "may lie in another month where it was measured", advice)
        return parts["wall"]
    return parts.select(
        pl.when(is_converted).then(wall_clock(wall, zone)).otherwise(wall)
    ).to_series()


def _from_periods(cells: pl.Series, text: pl.Series, calendar: Months) -> pl.DataFrame:
    """Read spellings such as `2024-03`, each as the last day of its step."""
    text = text.str.replace(r"^([0-9]{4})\.0$", "${1}")
    groups = text.str.extract_groups(PERIOD).struct.unnest().cast(pl.Int64)
    year, quarter, month = (pl.nth(place) for place in range(3))
    months = pl.when(month.is_not_null()).then(1).when(quarter.is_not_null()).then(3).otherwise(12)
    too_long = groups.select(year.is_not_null() & (months > calendar.months)).to_series()
    advice = 'set protocol.step to the spacing of the times: "1q" or "1y"'
    refuse(cells, too_long, f"is longer than one of the plan's {calendar.name}", advice)
    day = pl.date(year, pl.coalesce(month, 3 * quarter, 12), 1).cast(pl.Int64) * DAY
    wall = groups.select(period_ends(calendar, day)).to_series()
    return _parts(wall, is_utc=False, timed=False)


def _parts(wall: pl.Series, *, is_utc: bool, timed: bool = True) -> pl.DataFrame:
    offset = pl.lit(0 if is_utc else None, pl.Int64)
    return pl.DataFrame({"wall": wall}).with_columns(offset=offset, timed=timed)


def _from_typed(cells: pl.Series) -> pl.DataFrame:
    if cells.dtype == pl.Date:
        return _parts(cells.cast(pl.Int64) * DAY, is_utc=False, timed=False)
    assert isinstance(cells.dtype, pl.Datetime)
    if cells.dtype.time_unit == "ns":
        refuse(cells, cells.to_physical() % 1000 != 0, _TOO_PRECISE)
    wall = cells.dt.cast_time_unit("us").to_physical()
    # pandas has no type for dates, and stores them as midnights.
    return _parts(wall, is_utc=cells.dtype.time_zone is not None, timed=(wall % DAY != 0).any())


def _from_text(cells: pl.Series, declared: Declared, one_file: bool) -> pl.DataFrame:
    text = cells.cast(pl.String)
    form = declared.time_format or ""
    swaps_iso = form.startswith("%Y") and 0 < form.find("%d") < form.find("%m")
    if not swaps_iso and (parts := read_iso(text)) is not None:
        return parts
    text = trimmed(text)
    text = blanked(text, is_missing(text, declared))
    refuse(cells, text.str.contains(PAST_MICROSECONDS) & text.str.contains(":"), _TOO_PRECISE)
    if form:
        parts = _from_format(text, declared)
    elif isinstance(declared.calendar, Months) and not declared.epoch_unit:
        parts = _from_periods(cells, text, declared.calendar)
    else:
        parts = _parts(text.clear(len(text)), is_utc=False)
    unread = text.is_not_null() & parts["wall"].is_null()
    if unread.any() and not (swaps_iso and parts["wall"].count()):
        rest = blanked(text, ~unread)
        is_number = rest.str.contains(_NUMBER)
        is_compact = not declared.epoch_unit and rest.str.contains(_COMPACT_DATE).all()
        if 2 * is_number.sum() > rest.count() and not is_compact:
            more = _from_epoch(cells, blanked(rest, ~is_number), declared)
        else:
            more = read_spelled(cells, rest, declared, one_file=one_file)
        parts = pl.DataFrame(
            more[c.name].zip_with(unread, c.cast(more[c.name].dtype)) for c in parts
        )
    bad = text.is_not_null() & parts["wall"].is_null()
    advice = declared.advice('time_format = "%d/%m/%y %H:%M", with the codes that fit,')
    if bad.any() and text.str.contains(_CLOCK_ONLY).all():
        advice = declared.column_advice({"time": "the date's header", TIME_OF_DAY: "the clock's"})
    if bad.any() and text.str.contains(_PERIOD).all():
        refuse(cells, bad, "is a week, month or quarter", _PERIOD_ADVICE)
    cause = f"is not a time in the format {form!r}" if form else "is not a time"
    refuse(cells, bad, cause, "" if parts["wall"].count() else advice)
    return parts.cast({"wall": pl.Int64})


def _from_format(text: pl.Series, declared: Declared) -> pl.DataFrame:
    # Users write Python's codes. polars differs on fractions, and wants minutes with hours.
    form = (declared.time_format or "").replace(".%f", "%.f").replace("%z", "%#z")
    has_hour = "%H" in form or "%I" in form
    is_utc = "%#z" in form or "%s" in form or (form.endswith("Z") and not form.endswith("%Z"))
    if has_hour and "%M" not in form:
        form, text = f"{form}|%M", text + "|00"
    try:
        wall = text.str.to_datetime(form, time_unit="us", strict=False).to_physical()
    except pl.exceptions.PolarsError:
        raise InvalidInput(
            f"{declared.section}.read.time_format: {declared.time_format!r} is not a format.",
            hint='use strftime\'s codes, such as "%d/%m/%Y %H:%M"',
        ) from None
    return _parts(wall, is_utc=is_utc, timed=has_hour or (wall % DAY != 0).any())


def _from_epoch(cells: pl.Series, text: pl.Series, declared: Declared) -> pl.DataFrame:
    text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64)
    if declared.epoch_unit is None:
        size = abs(numbers.drop_nulls()[0])
        sizes = {"spreadsheet": 1e6, "s": 1e11, "ms": 1e14, "us": 1e17}
        unit = next((unit for unit, limit in sizes.items() if size < limit), "ns")
        advice = declared.advice(f'epoch_unit = "{unit}" (one of s, ms, us, ns, spreadsheet)')
        if unit == "spreadsheet":
            advice += '; a forecast study takes row numbers with step = 1, and years with "1y"'
        refuse(cells, text.is_not_null(), "is a number, in no declared unit of time", advice)
    if declared.epoch_unit == "spreadsheet":
        # Serial days are saved with too few digits to hold more than whole seconds.
        seconds = ((numbers - _SPREADSHEET_1970) * 86_400).round()
        wall = (seconds * SECOND).cast(pl.Int64, strict=False)
        return _parts(wall, is_utc=False, timed=(wall % DAY != 0).any())
    # The point is moved in the text, since floats would round microseconds. An exponent means
    # that a spreadsheet has already dropped digits, so such cells are not read.
    parts = blanked(text, text.str.contains("[eE]")).str.split_exact(".", 1).struct.unnest()
    digits = parts[:, 0] + parts[:, 1].fill_null("").str.pad_end(12, "0").str.head(12)
    spare = 12 - _DIGITS_TO_MICROSECONDS[declared.epoch_unit or "s"]
    refuse(cells, digits.str.tail(spare).str.contains("[1-9]"), _TOO_PRECISE)
    micros = digits.str.head(-spare).replace("", "0").cast(pl.Int64, strict=False)
    return _parts(micros, is_utc=True)


def _in_zone(
    cells: pl.Series, wall: pl.Series, declared: Declared, groups: pl.DataFrame | None
) -> pl.Series:
    zone = declared.time_zone
    if zone is None or zone == "UTC":
        return wall
    if (offset := fixed_offset(zone)) is not None:
        return wall - offset
    naive = wall.cast(pl.Datetime("us"))
    try:
        earlier = naive.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        later = naive.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    except pl.exceptions.PolarsError:
        raise InvalidInput(f"{zone!r} is not a time zone such as Europe/Paris.") from None
    earlier, later = earlier.to_physical(), later.to_physical()
    refuse(cells, wall.is_not_null() & earlier.is_null(), f"is skipped by the clocks in {zone}")
    if declared.repeated_hour is None:
        advice = declared.advice('repeated_hour = "file_order" (or "earlier" or "later")')
        refuse(cells, earlier != later, f"occurs twice as the clocks go back in {zone}", advice)
    if declared.repeated_hour == "file_order" and groups is not None:
        rows = pl.DataFrame([*groups, wall.alias("wall clock")]).to_struct()
        known = wall.drop_nulls()
        is_newest_first = len(known) > 0 and known[0] > known[-1]
        is_earlier = rows.is_last_distinct() if is_newest_first else rows.is_first_distinct()
        return earlier.zip_with(is_earlier, later)
    return later if declared.repeated_hour == "later" else earlier


def read_iso(text: pl.Series) -> pl.DataFrame | None:
    """Read a column quickly if it is all ISO 8601 dates or all such times, else return None.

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
    """Read whatever follows the seconds, unless it changes the hour or is too precise."""
    if len(tails) == 1 and tails[0] in _USUAL_TAILS:
        return pl.Series([{"clock": 0, "offset": _USUAL_TAILS[tails[0]]}], dtype=_CLOCK_TYPE)
    clocks = _read_clocks("t00:00:00" + tails.str.to_lowercase())
    return blanked(clocks, tails.str.contains(PAST_MICROSECONDS))


def read_spelled(
    cells: pl.Series, text: pl.Series, declared: Declared, *, one_file: bool
) -> pl.DataFrame:
    """Read times in any spelling that needs no declaration. `wall` is null for other cells."""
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
    """Tell whether the day comes first, by the declared format or by a day past the 12th."""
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
