"""What an earlier cutoff saw of the outcomes, to which later vintages are held.

A later vintage may hold only the revision of a value. Without these records, a prediction that
copied the first value would pass for timely, and the revision would pass for the first value.
"""

import hashlib

import numpy as np
from msgspec.structs import asdict

from foreseal.evaluators.forecast.archive import Archive, Flags, Times
from foreseal.evaluators.forecast.settings import Scale
from foreseal.stats.inference import Floats
from foreseal.study.findings import Published, ScoredFirstValues
from foreseal.study.opened import Data
from foreseal.times import format_instant


class Publications:
    """When each planned target was first published, by this vintage or by an earlier one."""

    def __init__(self, archive: Archive, origins: Times, records: list[Published]) -> None:
        """Start from the `records` of earlier cutoffs, to which this adds."""
        self._series, self._records = archive.series, records
        self._calendar = archive.spec.calendar
        self._targets, places = np.unique(archive.targets(origins), return_inverse=True)
        published = archive.first_published(self._targets)
        for record in records:
            if record.series in self._series:
                first, last, by = map(self._calendar.read, (record.first, record.last, record.by))
                row = published[self._series.index(record.series)]
                row[(first <= self._targets) & (self._targets <= last) & (row > by)] = by
        rows = np.arange(len(self._series))[:, None] * len(self._targets)
        self._outcome_of_cell = (rows + places.reshape(-1, 1, len(origins))).ravel()
        self._published = published
        self._copyable = np.zeros(published.shape, dtype=bool)

    def published_by(self, cells: Times, time: int) -> Flags:
        """Flag the cells of the models' flattened grids that had an outcome by then."""
        outcomes = self._outcome_of_cell[cells % len(self._outcome_of_cell)]
        known = self._published.take(outcomes) <= self._calendar.position(time)
        self._copyable.put(outcomes[known], True)
        return known

    def record(self, time: int) -> None:
        """Record the outcomes under the cells flagged since the last call, as published by then."""
        if not self._copyable.any():
            return
        time = self._calendar.position(time)
        rows, edges = np.nonzero(np.diff(self._copyable, prepend=False, append=False))
        self._copyable[:] = False
        recorded = set(self._records)
        for row, start, stop in zip(rows[::2], edges[::2], edges[1::2], strict=True):
            times = self._targets[start], self._targets[stop - 1], time
            first, last, by = (format_instant(self._calendar.moment(at)) for at in times)
            record = Published(first=first, last=last, by=by, series=self._series[row])
            if record not in recorded:
                self._records.append(record)


class FirstValues:
    """The first published values that one vintage holds by a cutoff, by series and time."""

    def __init__(self, archive: Archive, origins: Times, cutoff: int, data: Data) -> None:
        if cancelled := archive.spec.cancelled:
            # Values are recorded by their places, which a cancelled round must not shift.
            spec = archive.spec
            excepted = set(map(spec.calendar.read, spec.protocol.origins.skipped))
            kept = [at for at in cancelled - excepted if at in spec.holdout.grid]
            origins = np.union1d(origins, np.array(kept, dtype=np.int64))
        times = np.unique(archive.targets(origins))
        if archive.holds_returns:
            times = np.arange(origins[0], times[-1], archive.spec.step) + archive.spec.step
        elif archive.spec.scale is Scale.LOG_RETURN:
            times = np.union1d(times, origins)
        self._series = list(archive.series)
        self._values = archive.first_as_given(times, cutoff)
        self._excluded = [
            {key: value for key, value in asdict(one).items() if value and key != "reason"}
            for one in data.exclude
        ]

    def record(self) -> ScoredFirstValues:
        """Record which values there are, with a digest in place of them."""
        known = ~np.isnan(self._values)
        edges = np.flatnonzero(np.diff(known.ravel(), prepend=False, append=False))
        return ScoredFirstValues(
            series=self._series,
            edges=edges.tolist(),
            sha256=_digest(self._values, known),
            excluded=self._excluded,
        )

    def keeps(self, earlier: ScoredFirstValues) -> bool:
        """Whether the vintage still holds every first value that an earlier cutoff scored."""
        # A newly excluded value may have been a first one, and its reason is on record.
        if any(one not in earlier.excluded for one in self._excluded):
            return True
        rows = dict(zip(self._series, self._values, strict=True))
        absent = np.full(self._values.shape[1], np.nan)
        values = np.array([rows.get(name, absent) for name in earlier.series])
        known = np.searchsorted(earlier.edges, np.arange(values.size), "right") % 2 == 1
        known = known.reshape(values.shape)
        if earlier.sha256 is None:
            return not np.isnan(values[known]).any()
        # Format 1 recorded a 32-bit float by its binary value, and not by the decimal it prints.
        with np.errstate(over="ignore"):
            widened = values.astype(np.float32).astype(np.float64)
        return earlier.sha256 in (_digest(values, known), _digest(widened, known))


def _digest(values: Floats, known: Flags) -> str:
    # Adding zero gives -0.0 the bytes of 0.0.
    return hashlib.sha256((values[known] + 0.0).astype("<f8").tobytes()).hexdigest()
