"""Columns of instants as positions on a calendar, and back. `calendars.py` defines positions."""

from datetime import timezone

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.calendars import BusinessDays, Calendar, Days, Months
from foreseal.tables.cells import by_distinct
from foreseal.times import DAY, EPOCH, MICROSECOND, ROW_ZERO, SECOND, micros, zone_named

_INSTANT = pl.Datetime("us", "UTC")
_WALL = pl.Datetime("us")


def positions(calendar: Calendar, instants: pl.Expr) -> pl.Expr:
    times = instants.to_physical()
    if calendar.width == 1:
        return times
    return _by_distinct(times, _positions(calendar, pl.first()))


def instants(calendar: Calendar, positions: pl.Expr) -> pl.Expr:
    if calendar.width == 1:
        return positions.cast(_INSTANT)
    number, since = pl.first() // calendar.width, pl.first() % calendar.width
    times = (_times_of(calendar, number) + since, _times_of(calendar, number + 1) - 1)
    return _by_distinct(positions, pl.min_horizontal(times)).cast(_INSTANT)


def after(calendar: Calendar, moments: pl.Expr, delay: str) -> pl.Expr:
    """Add a delay to instants, as `Calendar.after` does to a position."""
    if (length := calendar.measure(delay)) == 0:
        return moments
    if length is None:
        return (moments.to_physical() + micros(delay)).cast(_INSTANT)
    return instants(calendar, positions(calendar, moments) + length)


def instants_at(calendar: Calendar, places: NDArray[np.int64] | pl.Series) -> pl.Series:
    return pl.select(instants(calendar, pl.lit(pl.Series(places, dtype=pl.Int64)))).to_series()


def positions_of(calendar: Calendar, moments: pl.Series) -> NDArray[np.int64]:
    if calendar.width == 1:
        return moments.to_physical().to_numpy()
    return pl.select(positions(calendar, pl.lit(moments))).to_series().to_numpy()


def as_given(calendar: Calendar, moments: pl.Expr) -> pl.Expr:
    """Return instants as users get them back: row numbers as numbers."""
    return moments if calendar.has_clock else (moments.to_physical() - ROW_ZERO) // SECOND


def period_ends(calendar: Months, wall: pl.Expr) -> pl.Expr:
    """Return the time at which the period stands that holds each reading of a clock."""
    return _by_distinct(wall, _times_of(calendar, _holding(calendar, pl.first())))


def wall_clock(times: pl.Expr, zone: str) -> pl.Expr:
    """Return what a zone's clocks read at each time, in microseconds since 1970."""
    if (offset := fixed_offset(zone)) is not None:
        return times + offset
    return times.cast(_INSTANT).dt.convert_time_zone(zone).dt.replace_time_zone(None).to_physical()


def from_wall_clock(wall: pl.Expr, zone: str) -> pl.Expr:
    """Return when a zone's clocks first read each time, or would if they did not skip it."""
    if (offset := fixed_offset(zone)) is not None:
        return wall - offset

    def at(wall: pl.Expr) -> pl.Expr:
        naive = wall.cast(_WALL)
        return naive.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")

    return at(wall).to_physical().fill_null(at(wall - DAY).to_physical() + DAY)


def fixed_offset(zone: str) -> int | None:
    found = zone_named(zone)
    return found.utcoffset(None) // MICROSECOND if isinstance(found, timezone) else None


def _by_distinct(cells: pl.Expr, conversion: pl.Expr) -> pl.Expr:
    """Convert each distinct cell once, since the series of a panel repeat the same few times."""

    def convert(column: pl.Series) -> pl.Series:
        exact = conversion.cast(pl.Int64)
        return by_distinct(column, lambda each: each.to_frame().select(exact).to_series())

    return cells.map_batches(convert, pl.Int64, is_elementwise=True)


def _positions(calendar: Calendar, times: pl.Expr) -> pl.Expr:
    numbers = _numbers_at(calendar, times)
    return numbers * calendar.width + times - _times_of(calendar, numbers)


def _holding(calendar: Months, wall: pl.Expr) -> pl.Expr:
    day = wall.cast(_WALL).dt
    return (12 * day.year().cast(pl.Int64) + day.month() - 1) // calendar.months


def _times_of(calendar: Calendar, numbers: pl.Expr) -> pl.Expr:
    if isinstance(calendar, Months):
        last = (numbers + 1) * calendar.months - 1
        return pl.date(last // 12, last % 12 + 1, 1).dt.month_end().cast(pl.Int64) * DAY
    assert isinstance(calendar, Days)
    if isinstance(calendar, BusinessDays):
        holidays = calendar.holidays
        ahead = numbers - calendar.number_by(0)
        days = pl.lit(EPOCH.date()).dt.add_business_days(ahead, holidays=holidays, roll="backward")
        return _on(calendar, days.cast(pl.Int64))
    return _on(calendar, numbers)


def _numbers_at(calendar: Calendar, times: pl.Expr) -> pl.Expr:
    if isinstance(calendar, Months):
        return _holding(calendar, times + DAY) - 1
    assert isinstance(calendar, Days)
    nearest = (wall_clock(times, calendar.zone) - calendar.clock + DAY // 2) // DAY
    days = nearest - (_on(calendar, nearest) > times).cast(pl.Int64)
    if isinstance(calendar, BusinessDays):
        holidays = calendar.holidays
        last = days.cast(pl.Date).dt.add_business_days(0, holidays=holidays, roll="backward")
        zero = pl.lit(calendar.day_of(0)).cast(pl.Date)
        return pl.business_day_count(zero, last, holidays=holidays).cast(pl.Int64)
    return days


def _on(calendar: Days, days: pl.Expr) -> pl.Expr:
    return from_wall_clock(days * DAY + calendar.clock, calendar.zone)
