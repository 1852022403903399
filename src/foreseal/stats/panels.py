"""Means over series, and their errors where series, and perhaps periods too, are resampled.

For a mean, the variance that resampling gives has a closed form, so nothing is drawn. A figure's
first axis has the pooled value and then each horizon's.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foreseal.stats.inference import INTERVAL, Floats, ratio
from foreseal.stats.means import effective_count, mean_and_error
from foreseal.stats.ranking import Flags, Ints

# Fewer periods all favour one of two equal models more than once in twenty.
_ENOUGH_TO_AGREE = 6


@dataclass(frozen=True)
class Units:
    """What is taken to be independent: series or their clusters, and periods if several."""

    cluster: Ints | None = None
    """Each series' cluster, numbered from 0."""
    periods: Ints | None = None
    """The first origin of each period, where all series share two or more."""
    overlap: float = 1.0
    """By how much the periods' spread understates their variance, since their targets overlap."""
    weights: Floats | None = None
    """Each series' weight, if they differ."""

    @property
    def count_of_periods(self) -> int:
        return 1 if self.periods is None else len(self.periods)

    def shares(self, present: Flags) -> Floats:
        """Return each row's weights of the series that it has, scaled to a mean of one."""
        weights = present * (1.0 if self.weights is None else self.weights)
        return ratio(weights * present.sum(axis=1)[:, None], weights.sum(axis=1)[:, None])

    def freedom(self, present: Flags) -> Floats:
        """Return the degrees of freedom that weights leave a variance, which has their squares."""
        return np.maximum(self.effective(present, power=2) - 1, 1)

    def effective(self, present: Flags, power: int = 1) -> Floats:
        """Return how many equal units each row's weighted ones are worth. Unweighted is inf."""
        if self.weights is None:
            return np.full(len(present), np.inf)
        weights = present * self.weights
        if self.cluster is not None:
            weights = np.array([np.bincount(self.cluster, row) for row in weights])
        return effective_count(weights**power)


def periods_of(origins: int, block: int, spanned: int) -> tuple[Ints | None, float]:
    """Cut origins into periods of `block`. The targets of one reach over `spanned` origins."""
    if origins // block < 2:
        return None, 1.0
    # A shock that lasts as long as the targets reach counts in two neighbouring periods.
    lost = (spanned**2 - 1) / (3 * max(block, spanned) * spanned)
    return np.arange(origins // block) * block, 1 / (1 - lost)


@dataclass(frozen=True)
class Means:
    """Means over series, each of which is averaged first."""

    of_series: Floats
    """By figure and series. NaN where a series has nothing.

    Under weights, each value's distance from the weighted mean is multiplied by its share. The
    plain mean of these is then the weighted one, and to the first order so is its error.
    """
    of_periods: Floats
    """By figure and period, how far the mean moves without it. NaN where a period has nothing."""
    sizes: Floats
    """By figure and series, the number of values."""
    own: Floats
    """Each series' pooled value, whatever its weight."""
    periods: Floats
    """By figure, how many equal periods its own are worth."""
    least_variance: Floats | float = 0.0
    """By figure, the least that the periods are taken to add."""

    @classmethod
    def of(cls, values: Floats, counted: Flags, units: Units, paths: Floats | None = None) -> Self:
        """Average the counted values, which are by horizon, series and origin.

        The pooled figure is the mean of a series' horizons, or of `paths`, which has a value for
        each series and origin.
        """
        values = np.where(counted, values, 0)
        # Both are filled in place, since a panel's figures are as large as its forecasts.
        of_series, sizes = (np.empty((1 + len(values), values.shape[1])) for _ in range(2))
        by_horizon, counts = of_series[1:], counted.sum(axis=-1, out=sizes[1:])
        with np.errstate(invalid="ignore"):
            np.divide(values.sum(axis=-1, out=by_horizon), counts, out=by_horizon)
        parts, in_parts, part_counts, by_part = values, counted, counts, by_horizon
        if paths is not None:
            parts, in_parts = paths[None], np.asarray(counted.any(axis=0))[None]
            part_counts = in_parts.sum(axis=-1)
            by_part = ratio(parts.sum(axis=-1), part_counts)
        present = (part_counts > 0).sum(axis=0)
        own = ratio(by_part.sum(axis=0, where=~np.isnan(by_part)), present)
        of_series[0], sizes[0] = own, counts.sum(axis=0)
        if units.weights is not None:
            shares = units.shares(sizes > 0)
            mean = _mean(shares * of_series)[:, None]
            of_series = mean + shares * (of_series - mean)
        if units.periods is None:
            return cls(of_series, np.empty((len(sizes), 0)), sizes, own, np.ones(len(sizes)))

        weight = 1.0 if units.weights is None else units.weights
        each = weight / np.maximum(counts, 1)
        pooled = weight / np.maximum(part_counts * present, 1)

        def by_period(whole: Floats | Flags, cells: Floats | Flags) -> Floats:
            assert units.periods is not None
            rows = np.einsum("hs,hso->o", pooled, whole), np.einsum("hs,hso->ho", each, cells)
            return np.add.reduceat(np.vstack(rows), units.periods, axis=1)

        sums, weights = by_period(parts, values), by_period(in_parts, counted)
        total = weights.sum(axis=1, keepdims=True)
        # A heavy period draws the mean to itself, so each is held against the others alone.
        pulls = ratio(sums - weights * _mean(of_series)[:, None], total - weights)
        return cls(
            of_series,
            np.where(weights > 0, pulls, np.nan),
            sizes,
            own,
            effective_count(weights),
        )

    @property
    def values(self) -> Floats:
        return _mean(self.of_series)

    def plus(self, other: "Means", times: Floats | float) -> "Means":
        """Add a multiple of means of the same cells, or one multiple for each figure."""
        factor = np.reshape(times, (-1, 1))
        return Means(
            self.of_series + factor * other.of_series,
            self.of_periods + factor * other.of_periods,
            self.sizes,
            self.own + factor[0] * other.own,
            self.periods,
            self.least_variance,
        )

    def minus(self, other: "Means", units: Units) -> "Means":
        """Return the difference from another model's losses on the same cells.

        A large shock can favour one model by the same amount in each of a few periods, but it
        still shows in the losses. So the difference varies at least as the steadier loss does.
        """
        steadier = np.fmin(*(one.variance_of_periods(units)[0] for one in (self, other)))
        least = np.where(self.periods < _ENOUGH_TO_AGREE, steadier, 0.0)
        return replace(self.plus(other, -1), least_variance=least)

    def variance_of_periods(self, units: Units) -> tuple[Floats, Floats]:
        """Return the variance that resampling periods adds, and its degrees of freedom.

        It is MacKinnon and White's HC3, whose excess over a few periods offsets their light tails.
        """
        if units.periods is None:
            return np.zeros(len(self.sizes)), np.full(len(self.sizes), np.inf)
        count = np.isfinite(self.of_periods).sum(axis=1)
        squares = np.nansum(np.square(self.of_periods), axis=1)
        variance = np.maximum(units.overlap * squares, self.least_variance)
        return np.where(count > 1, variance, np.nan), np.maximum(self.periods - 1, 1)

    def errors(self, units: Units) -> tuple[Floats, Floats]:
        """Return each figure's standard error and the degrees of freedom of its t.

        Those are the fewer of the series' and the periods'. A blend of the two would trust a few
        periods most just when they happen to agree.
        """
        present = self.sizes > 0
        of_units = [
            mean_and_error(row[own], None if units.cluster is None else units.cluster[own])
            for row, own in zip(self.of_series, present, strict=True)
        ]
        _, se, df_of_units = np.transpose(of_units)
        added, df = self.variance_of_periods(units)
        df = np.minimum(df, units.freedom(present))
        return np.sqrt(np.square(se) + added), np.minimum(df_of_units, df)

    def half_widths(self, units: Units) -> Floats:
        """Return how far each figure's 95% interval reaches to either side."""
        from scipy.special import stdtrit

        se, df = self.errors(units)
        return np.asarray(stdtrit(df, INTERVAL[1]) * se)


def _mean(rows: Floats) -> Floats:
    known = ~np.isnan(rows)
    return ratio(rows.sum(axis=1, where=known), known.sum(axis=1))
