"""Sorting the rows of users' tables into series, and holding them to a study's steps."""

import re
from difflib import get_close_matches
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from foreseal import limits
from foreseal.errors import InvalidInput
from foreseal.evaluators.events.axis import Times, each_series, keyed, micros_of
from foreseal.evaluators.events.settings import SeriesFrom
from foreseal.evaluators.events.spec import MOST_SERIES, EventsSpec
from foreseal.evaluators.shared.intake import refuse_near_misses, refuse_rows, with_cause
from foreseal.evaluators.shared.near_misses import loosely, of_times
from foreseal.tables import Column, Declared
from foreseal.tables.repeats import drop_repeats
from foreseal.times import format_instant, from_micros
from foreseal.words import count

_CLOSE = 0.75
# More short series than this are a trait of the data.
_MOST_SLIPS = 10
_SUFFIXES = re.compile(r"\.[A-Za-z]+(\.(gz|bz2|xz|zst|zip))?$")


def with_series(spec: EventsSpec, *layout: Column) -> tuple[Column, ...]:
    """Return a layout that also takes a `series` column, if the plan reads one."""
    if spec.protocol.series_from is SeriesFrom.NONE:
        return layout
    return (*layout, Column("series", "text", optional=True))


def named_after(file: str) -> str:
    """Return the name of the series that a file holds."""
    return _SUFFIXES.sub("", PurePosixPath(file.replace("\\", "/")).name)


def by_series(
    spec: EventsSpec, frame: pl.DataFrame, file: str, declared: Declared, model: str = ""
) -> dict[str, pl.DataFrame]:
    """Return the rows of each series that the plan takes. One without a name is ""."""
    planned = spec.series or ()
    if "series" not in frame.columns:
        name = planned[0] if planned else ""
        if spec.protocol.series_from is SeriesFrom.FILE:
            stem = named_after(file)
            name = re.sub(f"^{re.escape(model)}[._-]", "", stem) if model else stem
        elif len(planned) > 1:
            raise InvalidInput(
                f"{file} has no column 'series', and the study has several.",
                hint='add one, set protocol.series_from = "file", or '
                + declared.column_advice({"series": "its header"}),
            )
        return {name: frame} if spec.takes(name) else {}
    refuse_near_misses(frame, "series", planned)
    limits.require_within("The number of series", frame["series"].n_unique(), MOST_SERIES)
    return {name: rows for name, rows in each_series(frame).items() if spec.takes(name)}


def one_row_a_time(frame: pl.DataFrame, file: str, declared: Declared) -> pl.DataFrame:
    """Refuse a series' repeated times, or settle them as the plan declares."""
    keys = [name for name in ("series", "time") if name in frame.columns]
    return drop_repeats(frame, keys, file, declared, identical_ok=False)


def require_all_named(names: set[str], what: str) -> None:
    if "" in names and len(names) > 1:
        raise InvalidInput(
            f"Some files of {what} name their series, and some do not.",
            hint="give each a 'series' column, or set protocol.series_from = \"file\"",
        )


def refuse_mistyped(times: Times) -> None:
    """Refuse a series of labels that seems to be some rows of another, under a mistyped name."""
    by_size = sorted(times, key=lambda name: -len(times[name]))
    long = [name for name in by_size if len(times[name]) >= limits.FEWEST_OUTCOMES]
    spellings: dict[str, str] = {}
    for name in by_size:
        own, alike = times[name], [spellings.setdefault(loosely(name), name)]
        if 0 < len(own) < limits.FEWEST_OUTCOMES and len(by_size) - len(long) <= _MOST_SLIPS:
            alike += get_close_matches(name, long, cutoff=_CLOSE)
        for other in alike:
            # Two series that have a row at one time are not one.
            if other != name and len(own) and not np.isin(own, times[other]).any():
                raise InvalidInput(
                    f"The labels' series {name!a} has {count(len(own), 'row')}, at times that "
                    f"{other!a} lacks, so its name seems mistyped.",
                    hint="spell them alike, or if both are meant, list all in protocol.series",
                )


def in_plan(spec: EventsSpec, series: str, frame: pl.DataFrame) -> pl.DataFrame:
    """Return a series' rows from the start of its training to the end of its test period."""
    dates = spec.dates(series)
    if dates.last is None:
        return frame
    times = micros_of(frame["time"])
    inside = times <= dates.last
    if dates.first is not None:
        inside &= times >= dates.first
    return frame if inside.all() else frame.filter(inside)


def near_miss(spec: EventsSpec, series: str, given: pl.Series) -> str | None:
    """Return the likely cause, if times nearly meet a series' planned steps."""
    dates = spec.dates(series)
    if not spec.step or dates.test_from is None or dates.last is None:
        return None
    first = dates.test_from if dates.first is None else dates.first
    return of_times(keyed({"": np.arange(first, dates.last + 1, spec.step)})["time"], given)


def require_on_steps(
    spec: EventsSpec,
    series: str,
    frame: pl.DataFrame,
    file: str,
    start: int | None = None,
    *,
    pilot: bool = False,
) -> None:
    """Refuse rows between regular steps. In a pilot, or with no `test_from`, `start` is a step."""
    test_from, times = None if pilot else spec.dates(series).test_from, micros_of(frame["time"])
    origin = start if test_from is None else test_from
    if not spec.step or origin is None or not (between := (times - origin) % spec.step != 0).any():
        return
    anchor, hint = "its series' first row", "check protocol.step"
    if test_from is not None:
        anchor = "protocol.split.test_from"
        hint += ", and set test_from to a time at which the data has a row"
    stray = format_instant(from_micros(times[between][0]))
    refuse_rows(
        frame.filter(between),
        f"{file} has times between the study's steps, such as {stray}.",
        f"not a whole number of steps from {anchor}",
        hint=with_cause(
            near_miss(spec, series, frame["time"]),
            f'{hint}; step = "irregular" takes times as they are',
        ),
    )
