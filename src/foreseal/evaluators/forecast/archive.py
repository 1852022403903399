"""One vintage's outcomes as they were known at any time, on the scale that is scored.

Arrays have a series axis and then an origin axis last, and NaN marks an unknown value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.calendars import EARLIEST, LATEST
from foreseal.evaluators.forecast.ends import bounds, extents_of
from foreseal.evaluators.forecast.scales import Scales, scales
from foreseal.evaluators.forecast.settings import (
    Revisions,
    Scale,
    Unit,
)
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.stats.inference import Floats, ratio
from foreseal.tables.cells import by_distinct_column
from foreseal.tables.positions import positions
from foreseal.tables.spool import PIECE_ROWS, runs_of

Times = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Truth:
    """The outcomes of a grid of horizons, series and origins."""

    actual: Floats
    at_origin: Floats
    """By series and origin; the log price under the log_return scale."""
    too_short: Flags | None = None
    """By series and origin, whether an origin counted from the end lies before the start."""

    @cached_property
    def known(self) -> Flags:
        return ~np.isnan(self.actual)

    @cached_property
    def size(self) -> Floats:
        """The mean size of the outcomes that are known, by series and origin."""
        return ratio(np.nansum(np.abs(self.actual), axis=0), self.known.sum(axis=0))

    @cached_property
    def units(self) -> int:
        """The number of origins up to the last one that can be scored."""
        return int(np.flatnonzero(self.known.any(axis=(0, 1))).max(initial=-1)) + 1


def on_scale(values: Floats, scale: Scale, units: Unit) -> Floats:
    """Return values as they are scored, short of subtracting the origin's log price."""
    if scale is Scale.LEVEL or units is Unit.LOG_RETURN:
        return values
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log1p(values) if scale is Scale.LOG1P else np.log(values)


def planned_series(spec: ForecastSpec, outcomes: pl.DataFrame, cutoff: int) -> tuple[str, ...]:
    if spec.protocol.series:
        return tuple(spec.protocol.series)
    known = outcomes.filter(positions(spec.calendar, pl.col("available_at")) <= cutoff)
    return tuple(runs_of(known["series"])[0].unique().sort()) or ("",)


def scales_of(
    spec: ForecastSpec,
    series: Times,
    times: Times,
    values: Floats,
    visible_at: Times,
    origins: Times,
    count: int,
) -> Scales:
    """Return the scales of `count` series, from publications in the order of series and time."""
    values = on_scale(values, spec.scale, spec.protocol.units.outcomes)
    if np.isinf(values).any():
        values = np.where(np.isinf(values), np.nan, values)
    since = times - origins[0]
    steps = since // spec.step
    if not (in_step := steps * spec.step == since).all():
        series, steps, visible_at = series[in_step], steps[in_step], visible_at[in_step]
        values = values[in_step]
    # Most of a history is seen from the first origin on, which needs no search.
    seen_from, later = np.zeros(len(steps), np.int64), np.flatnonzero(visible_at > origins[0])
    seen_from[later] = np.searchsorted(origins, visible_at[later])
    shape = count, len(origins)
    return scales(series, steps, values, seen_from, spec.protocol.season or 1, shape)


def _ranked(times: Times) -> tuple[Times, Times]:
    """Return the distinct times in order, and the place of each row's among them."""
    distinct = pl.Series(times).unique().sort().to_numpy()
    return distinct, np.searchsorted(distinct, times)


class Archive:
    """Every published value of some series, to be looked up by when it was known."""

    def __init__(
        self,
        spec: ForecastSpec,
        outcomes: pl.DataFrame,
        series: Sequence[str],
        *,
        whole: bool = False,
        extents: pl.DataFrame | None = None,
    ) -> None:
        """Index the outcomes. Rows before the training data go, unless the `whole` is wanted.

        Where origins count from each series' end, every time here is aligned. `extents` gives
        those ends if `outcomes` is only a part of its vintage.
        """
        self.spec, self.series = spec, series
        self.ends = self._starts = np.zeros(len(series), np.int64)
        """What turns each series' times here into real positions, when added."""
        times = positions(spec.calendar, pl.first())
        names, lengths = runs_of(outcomes["series"])
        places = names.cast(pl.String).cast(pl.Enum(series), strict=False).to_physical()
        position = places.gather(np.arange(len(names), dtype=np.uint32).repeat(lengths))
        if spec.from_end:
            extents = extents_of(outcomes) if extents is None else extents
            self._starts, self.ends = bounds(spec, extents, series)
            times -= pl.lit(pl.Series(self.ends).gather(position))
        earliest = EARLIEST if whole else spec.reads_from
        self.holds_returns = spec.protocol.units.outcomes is Unit.LOG_RETURN
        # At a horizon of zero the origin's own value is a target, so no model may see it.
        delay = int(0 in spec.horizons)
        placed = by_distinct_column(
            outcomes.select(pl.col(pl.Datetime)),
            lambda cells: cells.to_frame().select(times).to_series(),
        )
        frame = (
            outcomes.drop("series")
            .with_columns(*placed, position=position)
            .filter(pl.col("position").is_not_null(), pl.col("time") >= earliest)
        )
        visible = pl.col("available_at")
        if delay or not (frame["available_at"] >= frame["time"]).all(ignore_nulls=False):
            visible = pl.max_horizontal(visible, pl.col("time") + delay)
        frame = frame.with_columns(visible_at=visible)
        self._times, keys = _ranked(frame["time"].to_numpy())
        keys += np.multiply(frame["position"].to_numpy(), len(self._times), dtype=np.int64)
        if not (keys[1:] > keys[:-1]).all():
            order = np.lexsort((frame["available_at"].to_numpy(), keys))
            frame, keys = frame[order], keys[order]
        self.frame = frame
        is_next = np.diff(keys, prepend=-1) > 0
        self._revised = not is_next.all()
        self._keys = keys[is_next] if self._revised else keys
        self._scales: tuple[Times, Scales] | None = None

        self._by_horizon = []
        if "horizon" in outcomes.columns:
            # The rest of this index then tells only when any horizon's outcome was first known.
            self._by_horizon = [
                Archive(spec, outcomes.filter(horizon=one).drop("horizon"), series, whole=whole)
                for one in spec.horizons
            ]

        # One more row, known at no time, stands for every outcome that the vintage lacks.
        values = on_scale(frame["value"].to_numpy(), spec.scale, spec.protocol.units.outcomes)
        self._values = np.append(values, np.nan)
        is_unknown = ~np.isfinite(self._values)
        self._values[is_unknown] = np.nan
        self._known_at = np.append(frame["available_at"].to_numpy(), LATEST + 1)
        self._first_rows = np.arange(len(keys) + 1, dtype=np.min_scalar_type(len(keys)))
        self._first_rows[is_unknown] = len(keys)
        if self._revised:
            is_next = np.append(is_next, True)
            self._first_rows = np.minimum.reduceat(self._first_rows, np.flatnonzero(is_next))
            self._outcome_of_row = is_next.cumsum() - 1
            self._moments, ranks = _ranked(self._known_at)
            self._publication_keys = self._outcome_of_row * len(self._moments) + ranks

    def value(self, times: Times, at: Times | int, *, first: bool = False) -> Floats:
        """Return the latest value published by `at`, or the `first` if it had come by then."""
        outcomes = self._outcomes(times)
        if first or not self._revised:
            rows = self._first_rows[outcomes]
            return np.where(self._known_at[rows] <= at, self._values[rows], np.nan)
        bounds = outcomes * len(self._moments) + np.searchsorted(self._moments, at, "right")
        rows = np.searchsorted(self._publication_keys, bounds) - 1
        return np.where(self._outcome_of_row[rows] == outcomes, self._values[rows], np.nan)

    def change(self, start: Times, end: Times, at: Times | int, *, first: bool = False) -> Floats:
        """Return the change from one time to another that is no earlier."""
        if not self.holds_returns:
            return self.value(end, at, first=first) - self.value(start, at, first=first)
        total = np.zeros(np.broadcast_shapes((len(self.series), 1), start.shape, end.shape))
        while (unfinished := (end > start) & ~np.isnan(total)).any():
            total = total + np.where(unfinished, self.value(end, at, first=first), 0)
            end = end - self.spec.step
        return total

    def first_known(self, times: Times) -> Times:
        return self._known_at.take(self._first_rows[self._outcomes(times)])

    def first_as_given(self, times: Times, at: int) -> Floats:
        """Return the first value by `at` in the file's units, whose bits no machine changes."""
        if self._by_horizon:
            return np.hstack([own.first_as_given(times, at) for own in self._by_horizon])
        rows = self._first_rows[self._outcomes(times)]
        given = np.append(self.frame["value"].to_numpy(), np.nan)
        return np.where(self._known_at[rows] <= at, given[rows], np.nan)

    def first_published(self, times: Times) -> Times:
        """Return when anyone could first have seen a value, even one that is excluded."""
        published = np.append(self.frame["first_available_at"].fill_null(LATEST), LATEST)
        return np.asarray(published[self._first_rows[self._outcomes(times)]])

    def anchors(self, origins: Times) -> Times:
        """Return the latest time, whole steps back, whose value each origin could see."""
        in_step = (pl.col("time") - int(origins[0])) % self.spec.step == 0
        seen = self.frame.select("position", "time", "visible_at").filter(
            self.frame.select(in_step & pl.col("value").is_not_null()).to_series()
        )
        anchors = np.full((len(self.series), len(origins) + 1), EARLIEST)
        cells = seen["position"].to_numpy().astype(np.int64) * (len(origins) + 1)
        cells += np.searchsorted(origins, seen["visible_at"].to_numpy())
        np.maximum.at(anchors.reshape(-1), cells, seen["time"].to_numpy())
        return np.maximum.accumulate(anchors[:, :-1], axis=1)

    def take_scales(self, origins: Times, found: Scales) -> None:
        """Take the scales of a longer history than the rows at hand."""
        self._scales = origins, found

    def scales(self, origins: Times) -> Scales | None:
        """Return each series' scales as each origin knew them, if the plan has scaled losses."""
        if not self.spec.has_scales:
            return None
        if self._scales:
            assert np.array_equal(origins, self._scales[0])
            return self._scales[1]
        series = self.frame["position"].to_numpy()
        cuts = np.unique([0, *series[::PIECE_ROWS].tolist(), len(self.series)])
        pieces = []
        for (first, end), rows in zip(
            pairwise(cuts), pairwise(series.searchsorted(cuts)), strict=True
        ):
            own = self.frame[slice(*rows)].select("position", "time", "value", "visible_at")
            numbers, times, values, visible = (column.to_numpy() for column in own)
            pieces.append(
                scales_of(
                    self.spec,
                    numbers.astype(np.int64) - first,
                    times,
                    values,
                    visible,
                    origins,
                    end - first,
                )
            )
        return Scales.joined(pieces)

    def targets(self, origins: Times) -> Times:
        starts = np.broadcast_to(self.spec.counted_from(origins), origins.shape)
        return np.asarray(np.array(self.spec.horizons)[:, None, None] + starts)

    def truth(self, origins: Times, cutoff: Times | int) -> Truth:
        first, targets = self.spec.protocol.revisions is Revisions.FIRST, self.targets(origins)
        if self.holds_returns:
            actual = self.change(origins, targets, cutoff, first=first)
            at_origin = np.zeros(actual.shape[1:])
        elif self._by_horizon:
            layers = zip(self._by_horizon, targets, strict=True)
            actual = np.array([own.value(times, cutoff, first=first) for own, times in layers])
            at_origin = np.full(actual.shape[1:], np.nan)
        else:
            actual = self.value(targets, cutoff, first=first)
            at_origin = self.value(origins, cutoff, first=first)
            if self.spec.scale is Scale.LOG_RETURN:
                actual = actual - at_origin
        too_short = None
        if self.spec.from_end:
            too_short = origins < (self._starts - self.ends)[:, None]
            actual[:, too_short] = np.nan
        return Truth(actual, at_origin, too_short)

    def _outcomes(self, times: Times) -> Times:
        """Return the number of each series' outcome at exactly these times."""
        positions = np.arange(len(self.series))[:, None]
        if not len(self._keys):
            return np.zeros(np.broadcast(positions, times).shape, dtype=np.int64)
        ranks = np.searchsorted(self._times, times).clip(max=len(self._times) - 1)
        keys = positions * len(self._times) + ranks
        found = np.empty(keys.shape, np.int64)
        # Taken series by series, each search lands near the last, in the processor's cache.
        found.swapaxes(0, -2)[:] = np.searchsorted(self._keys, keys.swapaxes(0, -2))
        found.clip(max=len(self._keys) - 1, out=found)
        found[(self._times[ranks] != times) | (self._keys[found] != keys)] = len(self._keys)
        return found
