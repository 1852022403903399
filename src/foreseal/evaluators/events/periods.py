"""A period's usable rows over all series, with their days, units and events."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec import convert
from numpy.typing import NDArray

from foreseal.evaluators.events.axis import Axis, joined
from foreseal.evaluators.events.facts import PeriodSummary
from foreseal.evaluators.events.labels import MASKED, Labels
from foreseal.evaluators.events.settings import Unit
from foreseal.evaluators.shared.family import if_finite
from foreseal.stats.detection import firsts, runs
from foreseal.stats.inference import Floats, ratio
from foreseal.stats.ranking import Flags, Ints
from foreseal.times import DAY, format_instant


class Grouping(NamedTuple):
    """A period's cells, gathered into days or into series."""

    keys: Ints
    """Each group's UTC day, counted from 1970, or the number of its series."""
    of_cell: Ints

    @classmethod
    def by(cls, keys: Ints) -> "Grouping":
        distinct, of_cell = np.unique(keys, return_inverse=True)
        return cls(distinct, of_cell.astype(np.int32))

    def sums(self, by_cell: NDArray[Any]) -> Floats:
        return np.bincount(self.of_cell, by_cell, len(self.keys)).astype(np.float64)


@dataclass(frozen=True)
class Period:
    """Arrays have an entry for each usable row, by series and time, unless they say otherwise.

    A cell is the rows of one series on one day. Sums are kept by cell, and gathered from there.
    """

    axis: Axis
    name: str
    steps: Ints
    """Places on the axis."""
    positive: Flags

    @classmethod
    def of(cls, labels: Labels, name: str) -> "Period":
        parts = (track.places(name) for track in labels.axis.tracks)
        usable = joined([np.flatnonzero(labels.values[at] != MASKED) + at.start for at in parts])
        return cls(labels.axis, name, usable, labels.values[usable] == 1)

    @cached_property
    def rows_of_series(self) -> list[slice]:
        """The rows of each series on the axis."""
        starts = np.searchsorted(self.steps, [track.offset for track in self.axis.tracks])
        return [slice(*ends) for ends in pairwise([*starts.tolist(), len(self.steps)])]

    @cached_property
    def times(self) -> Ints:
        parts = zip(self.axis.tracks, self.rows_of_series, strict=True)
        return joined([track.times(self.steps[rows] - track.offset) for track, rows in parts])

    @cached_property
    def series(self) -> Ints:
        """The number of each row's series."""
        count = len(self.axis.tracks)
        return self.by_row(np.arange(count, dtype=np.min_scalar_type(count)))

    def by_row(self, by_series: NDArray[Any]) -> NDArray[Any]:
        """Give each row its series' value."""
        return np.repeat(by_series, [rows.stop - rows.start for rows in self.rows_of_series])

    @cached_property
    def _cells(self) -> tuple[Ints, Grouping, Grouping]:
        dates = self.times // DAY
        new = firsts(dates) | firsts(self.series)
        cell = new.cumsum(dtype=np.int32) - 1
        return cell, Grouping.by(dates[new]), Grouping.by(self.series[new])

    @property
    def cell(self) -> Ints:
        return self._cells[0]

    @property
    def cells(self) -> int:
        return len(self.days.of_cell)

    @property
    def days(self) -> Grouping:
        """The observed UTC days. All series share each."""
        return self._cells[1]

    @property
    def observed_series(self) -> Grouping:
        return self._cells[2]

    @property
    def units(self) -> Grouping:
        """What the bootstrap draws."""
        return self.observed_series if self.axis.spec.unit is Unit.SERIES else self.days

    def runs(self, flags: Flags, among: Ints | slice = slice(None)) -> tuple[Ints, Ints]:
        """Return which of the rows `among` are flagged, and the run to which each belongs."""
        spec = self.axis.spec
        # Rows that are one step apart have no gap between them.
        longest = None if spec.max_gap is None else spec.max_gap + spec.step - 1
        return runs(flags, self.times[among], longest, self.series[among])

    @cached_property
    def _events(self) -> tuple[Ints, Ints]:
        return self.runs(self.positive)

    @property
    def positive_rows(self) -> Ints:
        return self._events[0]

    @property
    def event(self) -> Ints:
        """The event of each of `positive_rows`."""
        return self._events[1]

    @cached_property
    def onset(self) -> Ints:
        """Each event's first row."""
        return self.positive_rows[firsts(self.event)]

    def by_cell(self, rows: Ints | slice, weights: Floats | None = None) -> Ints:
        return np.bincount(self.cell[rows], weights, minlength=self.cells)

    def with_an_event(self, groups: Grouping) -> int:
        """Count the days or series in which an event starts."""
        return int(np.count_nonzero(groups.sums(self.by_cell(self.onset))))

    @property
    def masked(self) -> int:
        return self.axis.steps_in(self.name) - len(self.steps)

    @property
    def masked_share(self) -> float | None:
        planned = self.axis.steps_in(self.name)
        return self.masked / planned if planned else None

    def summary(self) -> PeriodSummary:
        rows, events = len(self.steps), len(self.onset)
        across = (np.diff(self.steps[self.positive_rows]) > 1) & (np.diff(self.event) == 0)
        start, until = map(format_instant, self.axis.extent(self.name))
        summary = {
            "from": start,
            "until": until,
            "rows": rows,
            "masked": self.masked,
            "masked_share": self.masked_share,
            "positive_rows": len(self.positive_rows),
            "events": events,
            "rows_per_event": if_finite(float(ratio(rows, events))),
            "days": len(self.days.keys),
            "event_days": self.with_an_event(self.days),
            "events_across_masks": len(np.unique(self.event[1:][across])),
        }
        if self.axis.is_named:
            series = self.observed_series
            summary |= {"series": len(series.keys), "event_series": self.with_an_event(series)}
        return convert(summary, PeriodSummary)


def split(labels: Labels, *names: str) -> dict[str, Period]:
    return {name: Period.of(labels, name) for name in names}
