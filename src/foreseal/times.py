"""Instants and durations as study files, artifacts and the log spell them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from foreseal.errors import InvalidInput

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
CLOCK_TOLERANCE = timedelta(minutes=5)
SECOND = 1_000_000
DAY = 86_400 * SECOND
ROW_ZERO = (datetime(250, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND
"""Row numbers are kept as seconds from this time, long before any date that a table may hold."""
MOST_ROWS = 2_000_000_000
PAST_MICROSECONDS = r"[.,][0-9]{6}0*[1-9]"

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(r"(-?[0-9]{1,9})([smhdw])")
_LONGEST = timedelta(days=36_600)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_FIXED_OFFSET = re.compile(r"([+-])([01][0-9]):([0-5][0-9])")


def parse_duration(text: str) -> timedelta:
    """Read a whole number and a unit, such as `16h` or `-1w`."""
    match = _DURATION.fullmatch(text)
    if match is None:
        raise InvalidInput(
            f"{text!r} is not a duration.",
            hint='write a whole number and one of s, m, h, d, w, such as "90m"',
        )
    count, unit = int(match[1]), timedelta(**{_UNITS[match[2]]: 1})
    if abs(count) > _LONGEST / unit:
        raise InvalidInput(f"The duration {text!r} is longer than the limit of 100 years.")
    return count * unit


def micros(duration: str) -> int:
    return parse_duration(duration) // MICROSECOND


def parse_instant(text: str) -> datetime:
    """Read an ISO 8601 time with an offset, or a date, which means its UTC midnight."""
    if re.search(PAST_MICROSECONDS, text):
        raise InvalidInput(f"{text!r} has digits past microseconds.")
    try:
        moment = datetime.fromisoformat(f"{text}T00:00Z" if _DATE.fullmatch(text) else text)
        if moment.tzinfo is not None:
            return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(f"{text!r} is not a time such as 2025-02-01T00:00:00Z.") from None
    raise InvalidInput(f"{text!r} has no time zone; add Z or an offset such as +01:00.")


def format_instant(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def row_number(moment: datetime | None) -> int | None:
    """Return the row that an instant stands for, or None if it is a real time."""
    if moment is None or not 50 < moment.year < 450:
        return None
    return (to_micros(moment) - ROW_ZERO) // SECOND


def zone_named(name: str) -> tzinfo:
    """Return a zone such as `UTC`, `Europe/Paris` or `+05:30`."""
    if name == "UTC":
        return UTC
    if match := _FIXED_OFFSET.fullmatch(name):
        return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3])))
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(f"{name!r} is not a zone such as UTC, Europe/Paris or +05:30") from None


def to_micros(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def from_micros(count: int) -> datetime:
    return EPOCH + int(count) * MICROSECOND
