"""Means of losses by horizon and pooled, as observed and in each replicate.

The horizon axis of a mean has the pooled value first, then each horizon's. A *path* is the
attempts of one series from one origin.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foreseal.evaluators.forecast.archive import Flags
from foreseal.evaluators.forecast.spec import Pooling
from foreseal.stats.inference import Floats
from foreseal.stats.resampling import BlockResampler

_BATCH_COLUMNS = 96
_BATCH_CELLS = 1 << 22

Adder = Callable[[Floats | Flags], Floats]
"""Adds up values by row, series and origin into totals by group, row and unit."""


@dataclass(frozen=True)
class Tally:
    """Totals by group, row and unit. Each row's mean is its sums over its weights.

    The rows are the horizons. Unless the pooled value is their mean, a row for it comes first.
    Tallies may share one array of weights. A tally of a stack of losses has one more axis after
    the rows, which has length one in the weights and counts if the losses share them.
    """

    sums: Floats
    weights: Floats
    counts: Floats
    """The attempts, by group, horizon and unit."""

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(self.counts.sum(axis=-1))

    @property
    def has_pooled_row(self) -> bool:
        return bool(self.sums.shape[1] > self.counts.shape[1])

    @property
    def means(self) -> Floats:
        totals = (part.sum(axis=-1, keepdims=True) for part in (self.sums, self.weights))
        return self.means_of(*totals)[..., 0]

    @property
    def pooled_by_unit(self) -> Floats:
        """The first group's mean on each unit, or zero where it has no attempt."""
        rows = np.s_[0, : 1 if self.has_pooled_row else None]
        sums, weights = self.sums[rows].sum(axis=0), self.weights[rows].sum(axis=0)
        return np.asarray(sums / np.where(weights > 0, weights, 1))

    def for_pooled(self) -> "Tally":
        """Return a tally with the same pooled means, in one row if that can be done."""
        sums, weights, no_horizons = self.sums, self.weights, self.counts[:, :0]
        if self.has_pooled_row:
            return Tally(sums[:, :1], weights[:, :1], no_horizons)
        if (weights == weights[:, :1]).all():
            sums, weights = (part.sum(axis=1, keepdims=True) for part in (sums, weights))
            return Tally(sums, weights, no_horizons)
        return self

    def means_of(self, sums: Floats, weights: Floats) -> Floats:
        """Return the means by group, horizon and replicate, from totals of this tally's units."""
        if self.has_pooled_row:
            return sums / weights
        # Each horizon in which anything was observed has equal weight.
        groups, horizons, *rest = sums.shape
        out = np.empty((groups, 1 + horizons, *rest))
        np.divide(sums, weights, out=out[:, 1:])
        present = self.sizes > 0
        where = True if present.all() else present[..., None]
        np.sum(out[:, 1:], axis=1, out=out[:, 0], where=where)
        out[:, 0] /= present.sum(axis=1)[..., None]
        return out

    def pooled_of(self, sums: Floats, weights: Floats) -> Floats:
        """Return the pooled row of `means_of` alone, and overwrite `sums` to spare memory."""
        means = np.divide(sums, weights, out=sums)
        if self.has_pooled_row:
            return means[:, :1]
        present = self.sizes > 0
        where = True if present.all() else present[..., None]
        out: Floats = np.sum(means, axis=1, keepdims=True, where=where)
        out /= present.sum(axis=1, keepdims=True)[..., None]
        return out


class Tallier:
    """Makes tallies of losses, given how to add them up and each series' weight."""

    def __init__(self, add: Adder, weights: Floats | None = None) -> None:
        self.add = add
        self._weights = None if weights is None else weights[:, None]
        self._seen: dict[tuple[int, Pooling], tuple[Flags, Floats, Floats]] = {}

    def tally(self, values: Floats, counted: Flags, pooling: Pooling) -> Tally:
        key = id(counted), pooling
        if key not in self._seen:
            counts = self.add(counted)
            rows: Floats | Flags = counted
            if pooling is Pooling.ATTEMPTS:
                rows = _terms(np.ones(counted.shape), counted, pooling)
            elif pooling is not Pooling.HORIZONS:
                rows = np.concatenate([counted.any(axis=0, keepdims=True), counted])
            plain = rows is counted and self._weights is None
            self._seen[key] = counted, counts if plain else self._weighted(rows), counts
        return Tally(self._weighted(_terms(values, counted, pooling)), *self._seen[key][1:])

    def difference(self, ours: Floats, theirs: Floats, shared: Flags, pooling: Pooling) -> Tally:
        """Return the tally of one model's losses less another's."""
        if pooling is not Pooling.ROOTS:
            return self.tally(ours - theirs, shared, pooling)
        one, other = (self.tally(values, shared, pooling) for values in (ours, theirs))
        return replace(one, sums=one.sums - other.sums)

    def _weighted(self, values: Floats | Flags) -> Floats:
        return self.add(values if self._weights is None else values * self._weights)


def path_values(values: Floats, counted: Flags, pooling: Pooling) -> Floats | None:
    """Return each path's loss, or None if the pooled value is not a mean over paths."""
    if pooling in (Pooling.HORIZONS, Pooling.ATTEMPTS):
        return None
    sizes = counted.sum(axis=0).clip(min=1)
    if pooling is Pooling.ROOTS:
        return np.asarray(np.sqrt(np.square(values).sum(axis=0, where=counted) / sizes))
    return np.asarray(values.sum(axis=0, where=counted) / sizes)


def _terms(values: Floats, counted: Flags, pooling: Pooling) -> Floats:
    """Return what each series and origin adds to each row of a tally."""
    terms, paths = np.where(counted, values, 0), path_values(values, counted, pooling)
    if pooling is Pooling.ATTEMPTS:
        paths = terms.sum(axis=0)
    return terms if paths is None else np.concatenate([paths[None], terms])


def by_origin(members: Flags) -> Adder:
    """Add up over each stratum's series at each origin, since all of them move together."""

    def add(values: Floats | Flags) -> Floats:
        out = np.empty((len(members), *values.shape[:-2], values.shape[-1]))
        values.sum(axis=-2, out=out[0])
        for total, own in zip(out[1:], members[1:], strict=True):
            np.where(own[:, : values.shape[-1]], values, 0).sum(axis=-2, out=total)
        return out

    return add


def of_series(rows: Sequence[int]) -> Adder:
    """Add up over the origins of each of these series."""

    def add(values: Floats | Flags) -> Floats:
        # Over rows as short as a season, this is four times as fast as `sum`.
        totals = np.einsum("...so->s...", values, dtype=np.float64)
        return np.asarray(totals[rows, ..., None])

    return add


def with_total(counts: Floats) -> Floats:
    return np.concatenate([counts.sum(axis=1, keepdims=True), counts], axis=1)


def replicated_means(
    resampler: BlockResampler, tallies: Iterable[Tally], *, only_pooled: bool = False
) -> Iterator[Floats]:
    """Yield each tally's means by stratum, horizon and replicate."""
    draws, means_of = resampler.draws, Tally.pooled_of if only_pooled else Tally.means_of
    most = min(_BATCH_COLUMNS, _BATCH_CELLS // max(draws.replicates, draws.units))
    weights: dict[int, tuple[Floats, Floats]] = {}
    for batch in _batches(tallies, most):
        new = {id(one.weights): one.weights for one in batch if id(one.weights) not in weights}
        parts = [*(tally.sums for tally in batch), *new.values()]
        sizes = [math.prod(part.shape[:-1]) for part in parts]
        rows = [part.reshape(size, draws.units) for part, size in zip(parts, sizes, strict=True)]
        pieces = np.split(resampler.sums(np.concatenate(rows)), np.cumsum(sizes)[:-1])
        sums = [one.reshape(*part.shape[:-1], -1) for one, part in zip(pieces, parts, strict=True)]
        for (key, observed), drawn in zip(new.items(), sums[len(batch) :], strict=True):
            weights[key] = observed, drawn.copy()
        for tally, drawn in zip(batch, sums, strict=False):
            yield means_of(tally, drawn, weights[id(tally.weights)][1])


def _batches(tallies: Iterable[Tally], most_columns: int) -> Iterator[list[Tally]]:
    batch: list[Tally] = []
    for tally in tallies:
        batch.append(tally)
        if len(batch) * math.prod(tally.sums.shape[:-1]) >= most_columns:
            yield batch
            batch = []
    if batch:
        yield batch
