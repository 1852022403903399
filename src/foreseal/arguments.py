"""The forms in which callers give paths and times, and the errors that they get back."""

import os
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import ParamSpec, TypeVar

from foreseal.calendars import FIXED, PERIOD, Bound, Months, Rows
from foreseal.errors import Failed, InvalidInput
from foreseal.times import parse_instant, row_number

File = str | PathLike[str]
Time = str | datetime

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


def as_path(file: File) -> Path:
    """Expand a leading `~` as a shell does, which leaves a name such as `~draft.csv` alone."""
    return Path(os.path.expanduser(file))  # noqa: PTH111


def path_or_none(file: File | None) -> Path | None:
    return as_path(file) if file else None


def paths(files: File | Iterable[File]) -> list[Path]:
    return [as_path(file) for file in ([files] if isinstance(files, str | PathLike) else files)]


def texts(given: str | Iterable[str]) -> list[str]:
    """Return one text or several as a list, so that one is never taken for its letters."""
    return [given] if isinstance(given, str) else list(given)


def time_or_none(time: Time | None) -> datetime | None:
    if time is None:
        return None
    return parse_instant(time if isinstance(time, str) else time.isoformat())


def time_range(first: Time | int | None, last: Time | int | None) -> tuple[Bound, Bound]:
    """Read the ends of a range: times, whole months or quarters, or row numbers."""
    ends = [None if end is None else _covered(end) for end in (first, last)]
    if len({row_number(end[0]) is None for end in ends if end}) > 1:
        raise InvalidInput("One end of the range is a row number, and the other is not.")
    return ends[0] and ends[0][0], ends[1] and ends[1][1]


def _covered(time: Time | int) -> tuple[datetime, datetime]:
    text, calendar = str(time), FIXED
    if text.removeprefix("-").isdecimal():
        calendar = Rows()
    elif period := re.fullmatch(PERIOD, text):
        calendar = Months("q" if period[2] else "mo")
    position = calendar.read(text)
    return calendar.begins(position), calendar.ends(position)


def public(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Turn a failure of the disk into `Failed`, so that callers meet only foreseal's errors."""

    @wraps(function)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Returned:
        try:
            return function(*arguments, **options)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise Failed(
                f"{where}{error.strerror or error}.",
                hint="mend that and repeat the command; `foreseal status` shows what was logged",
            ) from error

    return guarded
