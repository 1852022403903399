"""The scales of `mase` and its kin: how much a series changed over a season, up to each origin.

Each series' scales depend on its own rows alone, so a panel may be passed in pieces of whole
series. Sums are only ever added to, so that a scale of zero is exactly zero after any revision.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreseal.stats.inference import Floats, ratio

Ints = NDArray[np.int64]


class Scales(NamedTuple):
    """The scales by series and origin; NaN where no two known values lie a season apart."""

    absolute: Floats
    """The mean absolute change."""
    root: Floats
    """The root of the mean squared change."""

    @classmethod
    def joined(cls, pieces: Iterable["Scales"]) -> "Scales":
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


def scales(
    series: Ints, steps: Ints, values: Floats, seen_from: Ints, season: int, shape: tuple[int, int]
) -> Scales:
    """Return the scales of a piece that has `shape` series and origins.

    There is a row for each publication, in order of series, step and publication. `series` counts
    from zero, and `seen_from` is the number of the first origin that could see the row. A later
    publication replaces an earlier one, and NaN withdraws a value.
    """
    # The gap between two series is longer than a season, so that no pair spans it.
    keys = series * (int(steps.max(initial=0) - steps.min(initial=0)) + season + 1)
    keys += steps
    sums = _revised_sums if (keys[1:] == keys[:-1]).any() else _plain_sums
    counts, absolute, squared = sums(series, keys, values, seen_from, season, shape)
    return Scales(ratio(absolute, counts), np.sqrt(ratio(squared, counts)))


def _plain_sums(
    series: Ints, keys: Ints, values: Floats, seen_from: Ints, season: int, shape: tuple[int, int]
) -> list[Floats]:
    """Return the changes' count, sum and sum of squares, where nothing was published twice."""
    change, first = np.empty(len(keys)), seen_from.copy()
    # Without a gap between them, two values a season apart are as many rows apart.
    np.subtract(values[season:], values[:-season], out=change[season:])
    np.maximum(seen_from[season:], seen_from[:-season], out=first[season:])
    is_irregular = np.ones(len(keys), dtype=bool)
    is_irregular[season:] = keys[season:] - keys[:-season] != season
    later = np.flatnonzero(is_irregular)
    earlier = np.searchsorted(keys, keys[later] - season)
    is_pair = keys[earlier] == keys[later] - season
    change[later] = np.where(is_pair, values[later] - values[earlier], np.nan)
    first[later] = np.maximum(seen_from[later], seen_from[earlier])
    first[np.isnan(change)] = shape[1]
    np.abs(change, out=change)
    return _running_sums(series, first, change, shape)


def _running_sums(
    series: Ints, first: Ints, change: Floats, shape: tuple[int, int]
) -> list[Floats]:
    """Add up changes that count from the origin `first` on, which may lie past the last."""
    count, width = shape[0], shape[1] + 1
    cells = series * width
    cells += first
    # Most rows fall in the same cell as the one before, and runs are quick to add up.
    starts = np.flatnonzero(np.append(len(cells) > 0, cells[1:] != cells[:-1]))
    sums = [np.add.reduceat(terms, starts) for terms in (change, np.square(change))]
    return [
        np.bincount(cells[starts], terms, count * width).reshape(-1, width)[:, :-1].cumsum(1, float)
        for terms in (np.diff(starts, append=len(cells)), *sums)
    ]


def _revised_sums(
    series: Ints, keys: Ints, values: Floats, seen_from: Ints, season: int, shape: tuple[int, int]
) -> list[Floats]:
    """Return the same sums, where a change counts only until one of its values is replaced."""
    origins = shape[1]
    seen_until = np.full(len(keys), origins)
    replaced = np.flatnonzero(keys[1:] == keys[:-1])
    seen_until[replaced] = seen_from[replaced + 1]
    seen = np.flatnonzero((seen_from < seen_until) & ~np.isnan(values))
    seen, seen_until = _without_repeats(seen, keys, values, seen_from, seen_until)
    later, earlier = (seen[side] for side in _pairs(keys[seen], season))

    first = np.maximum(seen_from[later], seen_from[earlier])
    end = np.minimum(seen_until[later], seen_until[earlier])
    series, change = series[later], np.abs(values[later] - values[earlier])
    lasts = end == origins
    lasting = _running_sums(series[lasts], first[lasts], change[lasts], shape)
    row, change = series[~lasts] * origins, change[~lasts]
    return [
        sums + _sums_over(row + first[~lasts], row + end[~lasts], terms, sums.size).reshape(shape)
        for sums, terms in zip(lasting, (np.ones(len(change)), change, change**2), strict=True)
    ]


def _without_repeats(
    seen: Ints, keys: Ints, values: Floats, seen_from: Ints, seen_until: Ints
) -> tuple[Ints, Ints]:
    """Join publications that only repeat a value, as most of a hub's snapshots do."""
    before, after = seen[:-1], seen[1:]
    starts = np.ones(len(seen), dtype=bool)
    starts[1:] = (keys[before] != keys[after]) | (values[before] != values[after])
    starts[1:] |= seen_until[before] != seen_from[after]
    until = seen_until.copy()
    until[seen[starts]] = seen_until[seen[np.roll(starts, -1)]]
    return seen[starts], until


def _pairs(keys: Ints, season: int) -> tuple[Ints, Ints]:
    """Return the places of every two sorted keys that lie a season apart, the later one first."""
    first = np.searchsorted(keys, keys - season)
    found = np.searchsorted(keys, keys - season, "right") - first
    earlier = np.repeat(first - (found.cumsum() - found), found) + np.arange(found.sum())
    return np.repeat(np.arange(len(keys)), found), earlier


def _sums_over(first: Ints, end: Ints, terms: Floats, size: int) -> Floats:
    """Add each term to the cells from `first` up to `end`."""
    # A run of cells is made of at most two aligned runs of each power of two.
    sums, width = np.zeros(size), 1
    while (left := first < end).any():
        first, end, terms = first[left], end[left], terms[left]
        runs = np.bincount(first, terms * (first % 2), size // width + 1)
        runs += np.bincount(end - 1, terms * (end % 2), size // width + 1)
        sums += runs.repeat(width)[:size]
        first, end, width = (first + 1) // 2, end // 2, 2 * width
    return sums
