"""ROC-AUC and average precision of rows that are resampled in whole groups, such as days."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foreseal.stats.inference import Floats, ratio

Flags = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]

# Levels per matrix product: more repeat additions, and fewer repeat Python's overhead.
_LEVELS = 32
_EXACT_IN_FLOAT32 = 1 << 24
# Vanishes beside any count, and turns the 0 / 0 of a level that nothing has reached into 0.
_NEARLY_ZERO = 1e-300


class Ranking:
    """Rows sorted once by falling score, so that a replicate only has to weight their groups.

    Both areas change only at the distinct scores of positive rows, called levels here.
    """

    def __init__(self, scores: Floats, positive: Flags, group: Ints, groups: int) -> None:
        order = np.argsort(-scores)
        rising = -scores[order]
        self._group, self._positive = group[order], positive[order]
        levels = np.unique(rising[self._positive])
        self._reached = np.searchsorted(rising, levels, side="right")
        self._level = np.repeat(np.arange(len(levels)), np.diff(self._reached, prepend=0))
        kept = slice(len(self._level))
        self._tied = (rising[kept] == levels[self._level]) & ~self._positive[kept]
        self._rows = np.bincount(group, minlength=groups)
        self._positives = np.bincount(group[positive], minlength=groups)

    def areas(self, weights: Floats) -> tuple[Floats, Floats]:
        """ROC-AUC and average precision for each row of whole-number group weights.

        Both are NaN where only one class is left. Tied scores count as scikit-learn counts them.
        """
        positives = weights @ self._positives
        negatives = weights @ self._rows - positives
        exact = (positives + negatives).max() < _EXACT_IN_FLOAT32
        by_group: NDArray[Any] = weights.T.astype(np.float32 if exact else np.float64, order="C")

        precisions, misordered = np.zeros((2, len(weights)))
        hits, alarms = np.zeros((2, 1, len(weights)), by_group.dtype)
        ends = [*self._reached[_LEVELS - 1 : -1 : _LEVELS], *self._reached[-1:]]
        for rows in starmap(slice, pairwise([0, *ends])):
            level, group = self._level[rows] - self._level[rows.start], self._group[rows]
            positive, tied = self._positive[rows], self._tied[rows]
            counts, drawn = _tabulate(level, group, positive, by_group)
            gained = (counts @ drawn).astype(np.float64)
            hits = hits[-1] + counts.cumsum(axis=0) @ drawn
            counts, drawn = _tabulate(level, group, slice(None), by_group)
            alarms = alarms[-1] + counts.cumsum(axis=0) @ drawn

            precision = np.add(alarms, _NEARLY_ZERO, dtype=np.float64)
            precisions += np.einsum("lb,lb->b", gained, np.divide(hits, precision, out=precision))
            misordered += np.einsum("lb,lb->b", gained, (alarms - hits).astype(np.float64))
            if tied.any():
                counts, drawn = _tabulate(level, group, tied, by_group)
                misordered -= np.einsum("lb,lb->b", gained, counts @ drawn) / 2

        pairs = positives * negatives
        return ratio(pairs - misordered, pairs), ratio(precisions, positives * (negatives > 0))


def _tabulate(
    level: Ints, group: Ints, chosen: Flags | slice, by_group: NDArray[np.floating[Any]]
) -> tuple[NDArray[np.floating[Any]], NDArray[np.floating[Any]]]:
    """Chosen rows counted by level and by the groups that occur, and those groups' weights."""
    levels = level[-1] + 1
    level, group = level[chosen], group[chosen]
    occurs = np.bincount(group) > 0
    present = np.flatnonzero(occurs)
    cell = level * len(present) + (occurs.cumsum() - 1)[group]
    counts = np.bincount(cell, minlength=levels * len(present)).reshape(levels, -1)
    return counts.astype(by_group.dtype), by_group[present]


def _operating_points(scores: Floats, positive: Flags) -> tuple[Floats, Ints, Ints]:
    """The distinct scores from the highest down, with the hits and alarms at or above each."""
    ordered, positives = np.sort(scores), np.sort(scores[positive])
    below = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    cuts = ordered[below]
    hits = np.bincount(np.searchsorted(cuts, positives), minlength=len(cuts))[::-1].cumsum()
    return cuts[::-1], hits, len(scores) - below[::-1]


def best_f1_threshold(scores: Floats, positive: Flags) -> float | None:
    """The score at or above which alarms give the highest F1; of equals, the highest."""
    if not positive.any():
        return None
    cuts, hits, alarms = _operating_points(scores, positive)
    # Division rounds correctly, so equal fractions are equal floats.
    return float(cuts[np.argmax(hits / (alarms + hits[-1]))])


def curves(scores: Floats, positive: Flags, points: int) -> tuple[Floats, Floats, Floats]:
    """False-alarm rate, recall and precision at thresholds spread evenly along the curves."""
    _, hits, alarms = _operating_points(scores, positive)
    false_alarm_rate = (alarms - hits) / (alarms[-1] - hits[-1])
    recall, precision = hits / hits[-1], hits / alarms
    travelled = false_alarm_rate + recall + 1 - np.maximum.accumulate(precision[::-1])[::-1]
    kept = np.unique(np.searchsorted(travelled, np.linspace(travelled[0], travelled[-1], points)))
    return false_alarm_rate[kept], recall[kept], precision[kept]
