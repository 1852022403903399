"""The steps of all series, laid end to end so that one number places a label or a score."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from math import floor
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal import limits
from foreseal.evaluators.events.spec import (
    MOST_SERIES,
    MOST_STEPS,
    PILOT,
    TEST,
    TRAIN,
    VALIDATION,
    EventsSpec,
)
from foreseal.stats.detection import firsts
from foreseal.stats.ranking import Ints
from foreseal.tables.cells import rows_by
from foreseal.times import DAY, from_micros

TIME = pl.Datetime("us", "UTC")
ABSENT = -1
"""The place of a time at which a series has no step."""
NO_TIMES: Ints = np.empty(0, np.int64)

Times = Mapping[str, Ints]
"""By series, microseconds since 1970. A series without a name is ""."""


@dataclass(frozen=True)
class Track:
    """One series' steps, numbered from its first. Times are in microseconds."""

    name: str
    start: int
    size: int
    step: int
    stamps: Ints | None = None
    """The time of each step, if they are irregular. Then `step` is 0."""
    offset: int = 0
    """The place of its first step on the axis."""
    periods: Mapping[str, range] = field(default_factory=dict)

    @classmethod
    def regular(cls, name: str, first: int, last: int, step: int) -> Self:
        size = max((last - first) // step + 1, 0)
        what = f"The number of steps from {from_micros(first):%Y-%m-%d} on"
        limits.require_within(what, size, MOST_STEPS)
        return cls(name, first, size, step)

    @classmethod
    def irregular(cls, name: str, times: Ints) -> Self:
        stamps = distinct(times)
        return cls(name, int(stamps[0]) if len(stamps) else 0, len(stamps), 0, stamps)

    def times(self, steps: Ints) -> Ints:
        if self.stamps is not None:
            return self.stamps[steps]
        return steps * self.step + self.start

    def time(self, step: int) -> int:
        """Return a step's time. The one after the last is where the series ends."""
        if self.stamps is None or not self.size:
            return self.start + step * self.step
        return int(self.stamps[step] if step < self.size else self.stamps[-1] + 1)

    def before(self, times: Any) -> Any:
        """Count the steps before each time."""
        if self.stamps is not None:
            return np.searchsorted(self.stamps, times)
        return np.clip(-((self.start - times) // self.step), 0, self.size)

    def touched(self, first: Ints, last: Ints) -> tuple[Ints, Ints]:
        """Return the first step that each stretch of time touches, and the one after its last.

        A regular step lasts until the next, and an irregular one is an instant.
        """
        return self.before(first - max(self.step - 1, 0)), self.before(last + 1)

    def find(self, times: Ints) -> Ints:
        """Return each time's place on the axis, or `ABSENT`. Nothing joins the nearest time."""
        if not self.size:
            return np.full(len(times), ABSENT)
        steps = np.minimum(self.before(times), self.size - 1)
        return np.where(self.times(steps) == times, steps + self.offset, ABSENT)

    def pairs(self, lag: int) -> tuple[Ints | slice, Ints | slice]:
        """Return steps that are `lag` apart. Irregular ones may be up to twice as far."""
        if self.stamps is None:
            return slice(max(self.size - lag // self.step, 0)), slice(lag // self.step, None)
        later = self.before(self.stamps + lag)
        earlier = np.flatnonzero(later < self.before(self.stamps + 2 * lag))
        return earlier, later[earlier]

    def days(self, period: str) -> Ints:
        """Return the UTC days, counted from 1970, on which a period that has steps has one."""
        steps = self.periods[period]
        if 0 < self.step <= DAY:
            return np.arange(self.time(steps[0]) // DAY, self.time(steps[-1]) // DAY + 1)
        return distinct(self.times(np.arange(steps.start, steps.stop)) // DAY)

    def places(self, period: str | None = None) -> slice:
        """Return where a period, or the whole series, lies on the axis."""
        steps = self.periods[period] if period else range(self.size)
        return slice(self.offset + steps.start, self.offset + steps.stop)


class Axis:
    """The series in order of name, each with its steps in order of time."""

    def __init__(self, spec: EventsSpec, tracks: Sequence[Track]) -> None:
        limits.require_within("The number of series", len(tracks), MOST_SERIES)
        self.spec, self.size = spec, 0
        self.tracks: list[Track] = []
        for track in sorted(tracks, key=lambda track: track.name):
            self.tracks.append(replace(track, offset=self.size))
            self.size += track.size
        limits.require_within("The number of steps of all series", self.size, MOST_STEPS)
        self.names = [track.name for track in self.tracks]
        self.is_named = self.names != [""]

    @classmethod
    def planned(cls, spec: EventsSpec, observed: Times) -> Self:
        """Lay out the plan's periods, given the times within them at which series have rows."""
        names = spec.series or list(observed) or [""]
        return cls(spec, [_planned(spec, name, observed.get(name, NO_TIMES)) for name in names])

    @classmethod
    def of_pilot(cls, spec: EventsSpec, observed: Times, *, in_phase: bool = False) -> Self:
        """Lay out all of these times as one period, whether or not the plan covers them.

        Steps count from each series' first time, unless they are to be `in_phase` with the plan's.
        """
        tracks = [
            _spanning(spec, name, times, spec.dates(name).test_from if in_phase else None)
            for name, times in (observed or {"": NO_TIMES}).items()
        ]
        return cls(spec, [replace(one, periods={PILOT: range(one.size)}) for one in tracks])

    @classmethod
    def from_outline(cls, spec: EventsSpec, outline: pl.DataFrame) -> Self:
        return cls.planned(
            spec, {name: micros_of(rows["time"]) for name, rows in each_series(outline).items()}
        )

    def outline(self) -> pl.DataFrame:
        """Return the fewest rows of `time`, and of any `series`, that give this axis again."""
        parts = {}
        for track in self.tracks:
            steps: Ints = np.arange(min(track.size, 1))
            if track.stamps is not None:
                steps = np.arange(track.size)
            elif track.size and self.spec.dates(track.name).test_from is None:
                steps = np.array([0, track.size - 1])
            parts[track.name] = track.times(steps)
        return keyed(parts)

    def track(self, name: str, among: Collection[str] = ()) -> Track | None:
        """Return the track of a series that is `among` a table's. A lone one needs no name."""
        if name in self._by_name:
            return self._by_name[name]
        is_lone = len(self.tracks) == 1 and len(among) == 1 and "" in (name, self.names[0])
        return self.tracks[0] if is_lone else None

    def find(self, keys: pl.DataFrame) -> Ints:
        """Return each row's place, or `ABSENT`. The rows of a series must be together."""
        parts, places = each_series(keys), []
        for name, rows in parts.items():
            track = self.track(name, parts)
            times = micros_of(rows["time"])
            places.append(track.find(times) if track else np.full(len(times), ABSENT))
        return joined(places)

    def over(self, values: NDArray[Any], period: str, first: int = 0) -> NDArray[Any]:
        """Return a period's part of values that start at the place `first`."""
        parts = (track.places(period) for track in self.tracks)
        return joined([values[part.start - first : part.stop - first] for part in parts])

    def steps_in(self, period: str) -> int:
        return sum(len(track.periods[period]) for track in self.tracks)

    def first_of(self, *periods: str) -> int:
        """Return the first place in any of these periods."""
        return min(self.tracks[0].periods[period].start for period in periods)

    def extent(self, first: str, last: str | None = None) -> tuple[datetime, datetime]:
        """Return the earliest start of one period, and the latest end of it or of a later one."""
        tracks = [track for track in self.tracks if track.size] or self.tracks
        starts = (track.time(track.periods[first].start) for track in tracks)
        ends = (track.time(track.periods[last or first].stop) for track in tracks)
        return from_micros(min(starts)), from_micros(max(ends))

    @cached_property
    def _by_name(self) -> dict[str, Track]:
        return dict(zip(self.names, self.tracks, strict=True))


def _planned(spec: EventsSpec, name: str, times: Ints) -> Track:
    dates, split = spec.dates(name), spec.protocol.split
    if dates.test_from is None or dates.last is None or not spec.step:
        track = _spanning(spec, name, times, dates.test_from)
    else:
        first = int(times.min(initial=dates.test_from)) if dates.first is None else dates.first
        track = Track.regular(name, first, dates.last, spec.step)

    if dates.test_from is None:
        test = _share_of(split.leading_share, track.size)
    else:
        test = int(track.before(dates.test_from))
    if dates.validation_from is None:
        validation = test - _share_of(split.validation_fraction, test)
    else:
        validation = int(track.before(dates.validation_from))

    def until(start: int, following: int) -> range:
        """Return the steps that are over by the gap before the following period."""
        stop = track.before(track.time(following) - spec.gap - max(spec.step - 1, 0))
        return range(start, max(int(stop), start))

    periods = {TRAIN: until(0, validation), VALIDATION: until(validation, test)}
    return replace(track, periods=periods | {TEST: range(test, track.size)})


def _spanning(spec: EventsSpec, name: str, times: Ints, origin: int | None) -> Track:
    """Return the steps from the first of these times to the last, in phase with any `origin`."""
    if not (spec.step and len(times)):
        return Track.irregular(name, times)
    first = int(times.min())
    if origin is not None:
        first -= (first - origin) % spec.step
    return Track.regular(name, first, int(times.max()), spec.step)


def _share_of(share: float | None, steps: int) -> int:
    # In decimal, as the plan spells it: 0.29 * 100 is 28.999... in floating point.
    return floor(Fraction(str(share or 0)) * steps)


def micros_of(times: pl.Series) -> Ints:
    return times.to_numpy().view(np.int64)


def each_series(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return each series' rows. Those of a table without names are under ""."""
    return rows_by(table, "series") if "series" in table.columns else {"": table}


def gathered(parts: Iterable[tuple[str, Ints]]) -> Times:
    """Join the parts of each series' times."""
    found = defaultdict(list)
    for series, times in parts:
        found[series].append(times)
    return {series: joined(own) for series, own in found.items()}


def keyed(times: Times) -> pl.DataFrame:
    """Return a table of `time`, after `series` if they have names."""
    time = pl.Series("time", joined(list(times.values())), pl.Int64).cast(TIME)
    if not any(times):
        return time.to_frame()
    numbers = np.repeat(np.arange(len(times), dtype=np.uint32), [*map(len, times.values())])
    return pl.DataFrame([pl.Series("series", list(times)).gather(numbers), time])


def distinct(times: Ints) -> Ints:
    """Return the distinct times in order. It is quick where they come in sorted stretches."""
    if (times[1:] > times[:-1]).all():
        return times
    times = np.sort(times, kind="stable")
    return times[firsts(times)]


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate arrays, without copying a lone one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [NO_TIMES])
