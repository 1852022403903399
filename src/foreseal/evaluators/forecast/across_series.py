"""Paired differences where the series is the unit.

Each series is averaged first, and is then to the test what an item is to an items study.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from foreseal.evaluators.forecast.facts import Why
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.forecast.window import Window
from foreseal.evaluators.shared import family
from foreseal.evaluators.shared.claims import Hypothesis
from foreseal.evaluators.shared.family import Difference, Standard, cause_of, if_finite
from foreseal.stats.answers import Answers, Sample
from foreseal.stats.inference import ROUNDING, Floats
from foreseal.stats.items import Estimate, Question, Size, estimate
from foreseal.stats.least_sample import Lack, shortfall
from foreseal.stats.measures import Measure, Metric
from foreseal.stats.panels import Means, Units
from foreseal.study.findings import Cause
from foreseal.study.verdict import Claim

Key = tuple[str, str | None, str | None]
"""A metric, a horizon and a stratum."""


def too_small(spec: ForecastSpec, size: Size) -> Cause | None:
    """Say how some series fall short of the least sample, which can be told without a value."""
    if size.items < spec.least_series:
        return Cause(Why.FEW_SERIES, count=size.items, limit=spec.least_series)
    if size.units < spec.least_units:
        lacking = Lack.CLUSTERS.value if size.clustered else Why.FEW_SERIES
        return Cause(lacking, count=size.units, limit=spec.least_units)
    return cause_of(lack) if (lack := shortfall(size)) else None


def too_uneven(spec: ForecastSpec, effective: float) -> Cause | None:
    """Say if weights leave the worth of fewer series, or clusters, than a test needs."""
    if effective >= spec.least_units:
        return None
    return Cause(Why.UNEVEN_WEIGHTS, count=int(effective), limit=spec.least_units)


def compare(
    window: Window, standard: Standard, pair: tuple[str, str], metrics: Sequence[str]
) -> Iterator[tuple[Key, Difference]]:
    """Yield the differences between two models, pooled and by horizon and stratum."""
    spec, units = window.spec, window.units
    candidate, comparator = (window.attempts[name] for name in pair)
    for name in metrics:
        ours, our_cells = candidate.losses(spec.metrics[name])
        theirs, their_cells = comparator.losses(spec.metrics[name])
        for stratum, members in zip(window.strata.names, window.strata.members, strict=True):
            shared = our_cells & their_cells & members[:, : window.truth.units]
            pooling = spec.metrics[name].pooling
            one, other = (window.series_means(own, shared, pooling) for own in (ours, theirs))
            tests = differences(spec, standard, spec.hypothesis(name), one, other, units)
            # The next means would otherwise be made beside these.
            del one, other
            keys = ((name, horizon, stratum) for horizon in (None, *spec.horizon_names))
            yield from zip(keys, tests, strict=True)


def differences(
    spec: ForecastSpec,
    standard: Standard,
    hypothesis: Hypothesis,
    ours: Means,
    theirs: Means,
    units: Units,
) -> Iterator[Difference]:
    """Test each figure of two models' means over the same attempts."""
    gap = ours.minus(theirs, units)
    added, periods_df = gap.variance_of_periods(units)
    # A margin is a share of the comparator's mean, so it varies with the sample too.
    margins = [gap.plus(theirs, share).errors(units)[0] for share in _margins(hypothesis)]
    effective, freedom = units.effective(ours.sizes > 0), units.freedom(ours.sizes > 0)
    for at, pairs in enumerate(ours.sizes.sum(axis=1).tolist()):
        sample, models, question = as_items(ours.of_series[at], theirs.of_series[at], units)
        (found,) = estimate(sample, models, [question], replicates=0, seed=0)
        variance = 0.0 if added[at] <= (ROUNDING * found.against_value) ** 2 else added[at]
        df = min(found.df, periods_df[at], freedom[at])
        found = replace(found, se=math.sqrt(found.se**2 + variance), df=df)
        test = Difference(
            cause=too_small(spec, found.size)
            or too_uneven(spec, effective[at])
            or _unsafe(found, hypothesis, standard),
            estimate=if_finite(found.estimate),
            comparator_mean=if_finite(found.against_value),
            se=if_finite(found.se),
            pairs=int(pairs),
            blocks=found.size.units,
            hypothesis=hypothesis,
            df=float(found.df),
        )
        yield family.analytic(test, [float(errors[at]) for errors in margins])


def as_items(
    ours: Floats, theirs: Floats, units: Units
) -> tuple[Sample, dict[str, Answers], Question]:
    """Pose the difference of two models' values by series as one of scores on items."""
    series = np.arange(len(ours))
    models = {"ours": Answers(series, ours), "theirs": Answers(series, theirs)}
    question = Question(Measure(Metric.MEAN), *models)
    return Sample(len(series), cluster=units.cluster), models, question


def _margins(hypothesis: Hypothesis) -> list[float]:
    """Return the multiple of the comparator's loss in each of a claim's contrasts."""
    if hypothesis.margin is None:
        return []
    both = [-hypothesis.margin, hypothesis.margin]
    return both if hypothesis.claim is Claim.EQUIVALENT else both[:1]


def _unsafe(found: Estimate, hypothesis: Hypothesis, standard: Standard) -> Cause | None:
    """Say if the differences are too skewed for a rejection to be trusted."""
    nulls = [-share * abs(found.against_value) for share in _margins(hypothesis)] or [0.0]
    lack = shortfall(found, nulls, standard.alpha, standard.first_share)
    return cause_of(lack) if lack else None
