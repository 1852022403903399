"""Attempt rows and intervals of scores, for evaluators that score predictions."""

from collections.abc import Iterable
from math import isfinite

import numpy as np

from foreseal.stats.inference import Floats, interval_ends
from foreseal.study.findings import AttemptRow, AttemptStatus, Cause, Interval


def attempt_row(
    model: str,
    scored: int,
    unscored: Iterable[tuple[AttemptStatus, Cause]],
    horizon: str | None = None,
    stratum: str | None = None,
) -> AttemptRow:
    """Count a model's attempts by status. Each cause of `unscored` has its own count."""
    counts, causes = dict.fromkeys(AttemptStatus, 0), []
    for status, cause in unscored:
        if cause.count:
            counts[status] += cause.count
            causes.append(cause)
    return AttemptRow(
        model=model,
        horizon=horizon,
        stratum=stratum,
        scored=scored,
        failed=counts[AttemptStatus.FAILED],
        abstained=counts[AttemptStatus.ABSTAINED],
        missing=counts[AttemptStatus.MISSING],
        ineligible=counts[AttemptStatus.INELIGIBLE],
        causes=tuple(causes),
    )


def intervals(values: Floats, replicates: Floats) -> list[Interval | None]:
    """Return each value's percentile interval, from a row of replicates for each."""
    ends = interval_ends(values, np.array(replicates, order="C")).tolist()
    return [pair if isfinite(pair[0]) else None for pair in ends]
