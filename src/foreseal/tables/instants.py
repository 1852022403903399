"""Cells to UTC instants, by the declared zone, format or epoch unit and never by a guess."""

import polars as pl

from foreseal.errors import InvalidInput
from foreseal.tables.cells import blanked, is_missing, refuse, trimmed
from foreseal.tables.declared import TIME_OF_DAY, Declared
from foreseal.tables.spellings import DAY, PAST_MICROSECONDS, SECOND, read_iso, read_spelled
from foreseal.times import MICROSECOND

INSTANT = pl.Datetime("us", "UTC")
_YEAR_1000, _YEAR_9500 = -354_285 * DAY, 2_750_276 * DAY
_SPREADSHEET_1970 = 25_569
_DIGITS_TO_MICROSECONDS = {"s": 6, "ms": 3, "us": 0, "ns": -3}
_NUMBER = r"^[+-]?[0-9]+([.,][0-9]*)?([eE]\+?[0-9]+)?$"
_COMPACT_DATE = r"^(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]$"
_CLOCK_ONLY = r"^[0-9]{1,2}:[0-9]{2}"
_TOO_PRECISE = "has digits past microseconds"


def to_instants(
    cells: pl.Series, declared: Declared, *, one_file: bool, groups: pl.DataFrame | None = None
) -> pl.Series:
    """`groups` tells apart rows that share a time, for `repeated_hour = "file_order"`."""
    if cells.dtype in (pl.Datetime, pl.Date):
        parts = _from_typed(cells)
    else:
        parts = _from_text(cells, declared, one_file)
    wall, offset = parts["wall"], parts["offset"]
    is_usable = wall.is_between(_YEAR_1000, _YEAR_9500, "left")
    refuse(cells, ~is_usable, "is not in the years 1000 to 9499")
    local = wall.is_not_null() & offset.is_null()
    if not local.any():
        return (wall - offset).cast(INSTANT)
    if declared.time_zone is None:
        advice = "write each time with its offset, or " + declared.advice(
            'time_zone = "UTC" (or a zone such as "Europe/Paris")'
        )
        # Beside times at other offsets, a plain date is unlikely to mean midnight in UTC.
        refuse(cells, local & (parts["timed"] | (offset != 0).any()), "has no time zone", advice)
    zoned = _in_zone(cells, blanked(wall, ~local), declared, groups)
    return (wall - offset).fill_null(zoned).cast(INSTANT)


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
    parts = _from_format(text, declared) if form else _parts(text.clear(len(text)), is_utc=False)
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
    if declared.fixed_offset is not None:
        return wall - declared.fixed_offset // MICROSECOND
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
