"""A panel in pieces of whole series, and the little of each that scoring needs to hold.

Most of a long history matters only through its scales and the last values that an origin saw.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.calendars import EARLIEST, LATEST
from foreseal.evaluators.forecast.archive import Archive, Flags, Times, planned_series, scales_of
from foreseal.evaluators.forecast.ends import bounds, extents_of
from foreseal.evaluators.forecast.scales import Scales
from foreseal.evaluators.forecast.spec import ForecastSpec, Stage
from foreseal.evaluators.shared.threads import in_order
from foreseal.stats.inference import Floats
from foreseal.tables.cells import by_distinct_column
from foreseal.tables.positions import positions_of
from foreseal.tables.spool import runs_of


class Reach(NamedTuple):
    """Origins that read outcomes, and how far they look back from the latest that they see."""

    first: int
    last: int
    window: int
    cutoff: int = LATEST
    """The earliest by which what they see must be published."""
    margin: int = 0
    """How much more is kept on each side."""


def reaches_of(spec: ForecastSpec, stage: Stage, window: int = 0, margin: int = 0) -> list[Reach]:
    """Return what a stage's baselines and rules read, or what a longer `window` would."""
    cutoff = min(map(spec.calendar.read, stage.cutoffs), default=LATEST)
    grids = [stage.grid, spec.training] if spec.family.rules else [stage.grid]
    window = max(window, spec.longest_window)
    return [Reach(grid[0], grid[-1], window, cutoff, margin) for grid in grids if grid]


class Piece:
    """The publications of some whole series, in the order of `read_outcomes`."""

    def __init__(
        self, spec: ForecastSpec, rows: pl.DataFrame, extents: pl.DataFrame | None = None
    ) -> None:
        """`extents` gives the series' ends if `rows` is only a part of its vintage."""
        self.spec, self.rows, self._given_extents = spec, rows, extents
        names, self.lengths = runs_of(rows["series"])
        self.names = names.cast(pl.String)
        self.starts = self.lengths.cumsum() - self.lengths

    @cached_property
    def extents(self) -> pl.DataFrame:
        return extents_of(self.rows) if self._given_extents is None else self._given_extents

    @cached_property
    def real(self) -> Times:
        """The position of each row's time."""
        return positions_of(self.spec.calendar, self.rows["time"])

    @cached_property
    def at(self) -> Times:
        """The same on the plan's grid, which may count from each series' end."""
        return self._aligned(self.real)

    @cached_property
    def known_at(self) -> Times:
        if np.array_equal(self.rows["available_at"].to_physical(), self.rows["time"].to_physical()):
            return self.at
        return self._aligned(positions_of(self.spec.calendar, self.rows["available_at"]))

    @cached_property
    def visible_at(self) -> Times:
        """The first origin that could see each row."""
        return np.maximum(self.known_at, self.at + 1) if 0 in self.spec.horizons else self.known_at

    @cached_property
    def values(self) -> Floats:
        return self.rows["value"].to_numpy()

    def least(self, cells: Times) -> Times:
        """Return each series' least cell."""
        return np.minimum.reduceat(cells, self.starts)

    def spread(self, by_series: NDArray[Any]) -> NDArray[Any]:
        return by_series.repeat(self.lengths)

    def scales(self, origins: Times, *, whole: bool = False) -> Scales:
        """Return the scales at these origins. Only the `whole` has rows before `reads_from`."""
        columns = [self.spread(np.arange(len(self.names))), self.at, self.values, self.visible_at]
        if not whole and self.spec.reads_from != EARLIEST:
            columns = [column[self.at >= self.spec.reads_from] for column in columns]
        series, times, values, visible_at = columns
        return scales_of(self.spec, series, times, values, visible_at, origins, len(self.names))

    def needed(self, reaches: Iterable[Reach]) -> Flags:
        """Flag the rows without which some origin would find another value, series or end."""
        if self.rows.is_empty() or any(one.trained for one in self.spec.baselines.values()):
            return np.ones(len(self.rows), bool)
        needed = self._landmarks()
        for reach in reaches:
            spec, first, last = self.spec, reach.first, reach.last
            begin = min(first, spec.counted_from(first) + min(spec.horizons))
            end = max(last, spec.counted_from(last) + max(spec.horizons))
            begins = np.minimum(self._anchors(reach), begin) - reach.window - reach.margin
            needed |= (self.at >= self.spread(begins)) & (self.at <= end + reach.margin)
        return needed

    def kept(self, flags: Flags) -> pl.DataFrame:
        places = np.flatnonzero(flags)
        # Gathered text shares its bytes, where a cast would copy them for every row.
        names = self.names.gather(self.starts.searchsorted(places, "right") - 1)
        others = by_distinct_column(self.rows.drop("series"), lambda cells: cells.gather(places))
        return pl.DataFrame([names.alias("series"), *others])

    def _anchors(self, reach: Reach) -> Times:
        """Return the time from which each series' first forecast counts back, or `LATEST`."""
        steps = (self.at - reach.first) // self.spec.step
        usable = (steps * self.spec.step + reach.first == self.at) & ~np.isnan(self.values)
        visible = self.visible_at if usable.all() else np.where(usable, self.visible_at, LATEST + 1)
        # A series that the first origin cannot see is counted from when it first can be seen.
        by = self.least(visible).clip(min(reach.first, reach.cutoff), LATEST)
        seen = np.where(visible <= self.spread(by), self.at, EARLIEST)
        anchors = np.maximum.reduceat(seen, self.starts)
        return np.where(anchors == EARLIEST, LATEST, anchors)

    def _landmarks(self) -> Flags:
        """Flag each series' first and last time, with and without a value, and its first known."""
        flags, ends = np.zeros(len(self.rows), bool), self.starts + self.lengths - 1
        flags[self.starts] = flags[ends] = True
        marks = [np.isfinite(self.values)]
        if self.known_at is not self.at:
            marks.append(self.known_at == self.spread(self.least(self.known_at)))
        for marked in marks:
            if not marked.all() and len(rows := np.flatnonzero(marked)):
                flags[rows[rows.searchsorted(self.starts).clip(max=len(rows) - 1)]] = True
                flags[rows[rows.searchsorted(ends, "right") - 1]] = True
        is_next = np.append(True, self.at[1:] != self.at[:-1])
        is_next[self.starts] = True
        if is_next.all():
            return flags
        # Without its other publications, a value that was withdrawn would seem to stand.
        outcomes = np.logical_or.reduceat(flags, np.flatnonzero(is_next))
        return np.asarray(outcomes[is_next.cumsum() - 1])

    def _aligned(self, times: Times) -> Times:
        if not self.spec.from_end:
            return times
        if self._given_extents is None:
            ends = positions_of(self.spec.calendar, self.extents["end"])
        else:
            ends = bounds(self.spec, self.extents, self.names)[1]
        return np.asarray(times - self.spread(ends))


@dataclass(frozen=True)
class Abridged:
    """All that some origins read of a vintage, however long its history."""

    spec: ForecastSpec
    publications: pl.DataFrame
    origins: Times
    names: pl.Series
    scales: Scales | None
    """By those names and origins."""
    extents: pl.DataFrame | None = None
    whole: bool = False

    @classmethod
    def of(
        cls,
        spec: ForecastSpec,
        pieces: Iterable[pl.DataFrame],
        origins: Times,
        reaches: Sequence[Reach] | None,
        *,
        extents: pl.DataFrame | None = None,
        whole: bool = False,
    ) -> Self:
        """Keep what is within `reaches`, or every row if that is None. See `Archive` for more."""

        def abridge(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series, Scales | None]:
            piece = Piece(spec, rows, extents)
            flags = np.ones(len(rows), bool) if reaches is None else piece.needed(reaches)
            scales = piece.scales(origins, whole=whole) if spec.has_scales else None
            return piece.kept(flags), piece.names, scales

        kept, names, parts = zip(*in_order(abridge, pieces), strict=True)
        scales = Scales.joined(filter(None, parts)) if spec.has_scales else None
        publications = pl.concat(kept, rechunk=False)
        return cls(spec, publications, origins, pl.concat(names), scales, extents, whole)

    def archive(self, series: Sequence[str] | None = None, cutoff: int = LATEST) -> Archive:
        """Index what was published by a cutoff, of these series or of all that are planned."""
        spec, rows = self.spec, self.publications
        series = planned_series(spec, rows, cutoff) if series is None else series
        if cutoff != LATEST:
            rows = rows.filter(positions_of(spec.calendar, rows["available_at"]) <= cutoff)
        archive = Archive(spec, rows, series, whole=self.whole, extents=self.extents)
        if self.scales:
            places = pl.int_range(len(self.names), eager=True)
            own = pl.Series(series).replace_strict(self.names, places, default=-1).to_numpy()
            absent = np.full((1, len(self.origins)), np.nan)
            scales = Scales(*(np.vstack([part, absent])[own] for part in self.scales))
            archive.take_scales(self.origins, scales)
        return archive
