"""From bootstrap replicates to intervals, p-values and bounds.

Replicates come one per row, with a column for each statistic. NaN marks an undefined value.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

INTERVAL = (0.025, 0.975)
# Sums of equal differences disagree in their last bits, which must not pass for a variance.
ROUNDING = 1e-12
_CHUNK_CELLS = 1 << 18


@dataclass(frozen=True)
class Spread:
    """Each column's defined replicates, summarised. NaN where there are too few."""

    se: Floats
    low: Floats
    high: Floats
    undefined: Floats
    percentile_p: Floats
    """2(k + 1) / (B + 1), where k counts the rarer side of zero, zero included."""


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """Divide a resampled sum by a resampled count, giving NaN where the count is zero."""
    out = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), np.nan)
    np.divide(top, bottom, out=out, where=np.not_equal(bottom, 0))
    return out


def interval_ends(values: Floats, replicates: Floats) -> Floats:
    """Return the two ends of each value's 95% interval, or NaN.

    There is a row of replicates for each value, and they are reordered in place.
    """
    ends = np.column_stack(_interval(replicates, _order(replicates)))
    ends[~(np.isfinite(values) & np.isfinite(ends).all(axis=1))] = np.nan
    return ends


def spread(replicates: Floats, scale: ArrayLike = 0.0) -> Spread:
    """Summarise differences between means of size `scale`, whose rounding is not variation."""
    out = np.empty((5, replicates.shape[1]))
    noise = np.broadcast_to(ROUNDING * np.abs(scale), replicates.shape[1])
    for columns in _column_chunks(replicates):
        ordered = np.array(replicates[:, columns].T, dtype=np.float64, order="C")
        defined = _order(ordered)
        mean = ratio(np.nansum(ordered, axis=1), defined)
        squares = np.nansum(np.square(ordered - mean[:, None]), axis=1)
        se = np.sqrt(ratio(squares, np.maximum(defined - 1, 0)))
        zero = np.fmax(noise[columns], ROUNDING * np.abs(mean))
        se[se <= zero] = 0.0
        below, above = ordered <= zero[:, None], ordered >= -zero[:, None]
        rarer = np.minimum(below.sum(axis=1), above.sum(axis=1))
        p = np.minimum(2 * (rarer + 1) / (defined + 1), 1.0)
        out[:, columns] = se, *_interval(ordered, defined), len(replicates) - defined, p
    return Spread(*out)


def studentized_p(estimate: ArrayLike, se: ArrayLike, blocks: ArrayLike) -> Floats:
    """Return the two-sided p from Student's t with `blocks - 1` degrees of freedom.

    It is NaN if `se` is zero.
    """
    from scipy.special import stdtr

    freedom = np.subtract(blocks, 1.0)
    return np.asarray(2 * stdtr(freedom, -np.abs(ratio(estimate, _inflated(se, blocks)))))


def half_width(se: ArrayLike, blocks: ArrayLike, tail: float) -> Floats:
    """Return the distance from an estimate to the one-sided bound with `tail` beyond it."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(np.subtract(blocks, 1.0), tail) * _inflated(se, blocks))


def _inflated(se: ArrayLike, blocks: ArrayLike) -> Floats:
    freedom = np.maximum(np.subtract(blocks, 1.0), 0.0)
    return np.asarray(np.multiply(se, np.sqrt(ratio(blocks, freedom))))


def _column_chunks(replicates: Floats) -> list[slice]:
    step = max(_CHUNK_CELLS // len(replicates), 1)
    return [slice(first, first + step) for first in range(0, replicates.shape[1], step)]


def _order(ordered: Floats) -> NDArray[np.int64]:
    """Sort each row where `_interval` looks, and return its count of values."""
    last = ordered.shape[1] - 1
    low, high = math.ceil(INTERVAL[0] * last), math.floor(INTERVAL[1] * last)
    if low < high:
        # Sorting only the tails is twice as fast. One `partition` with two ranks is not.
        ordered.partition(low, axis=1)
        ordered[:, low + 1 :].partition(high - low - 1, axis=1)
        ordered[:, :low].sort(axis=1)
        ordered[:, high + 1 :].sort(axis=1)
        # Anything that is not finite has gone to an end.
        if np.isfinite(ordered[:, [0, -1]]).all():
            return np.full(len(ordered), last + 1)
    finite = np.isfinite(ordered)
    ordered[~finite] = np.nan
    ordered.sort(axis=1)
    return np.asarray(finite.sum(axis=1))


def _interval(ordered: Floats, defined: NDArray[np.int64]) -> tuple[Floats, Floats]:
    # The same interpolation as `np.nanquantile`, which loops over columns in Python.
    position = np.maximum(defined - 1, 0)[:, None] * np.array(INTERVAL)
    below = np.take_along_axis(ordered, np.floor(position).astype(np.int64), axis=1)
    above = np.take_along_axis(ordered, np.ceil(position).astype(np.int64), axis=1)
    ends = below + (above - below) * (position % 1)
    return ends[:, 0], ends[:, 1]
