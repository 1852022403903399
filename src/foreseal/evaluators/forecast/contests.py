"""Each candidate against each comparator: the family's tests, then the decision rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from foreseal.evaluators.forecast import across_series
from foreseal.evaluators.forecast.adverse_origin import adverse_origin, with_perfect_win
from foreseal.evaluators.forecast.means import Tally, replicated_means, with_total
from foreseal.evaluators.forecast.settings import Judged
from foreseal.evaluators.forecast.spec import ForecastSpec, MetricKind
from foreseal.evaluators.forecast.window import Window
from foreseal.evaluators.shared import family
from foreseal.evaluators.shared.claims import Hypothesis
from foreseal.evaluators.shared.family import Cell, Difference, Standard
from foreseal.evaluators.shared.threads import in_threads
from foreseal.evaluators.shared.verdicts import Contest, Guardrail, judge
from foreseal.stats.inference import Floats
from foreseal.study.findings import PlannedTest, RuleRow, TestRow

Pair = tuple[str, str]
Differences = Mapping[tuple[str, str | None, str | None], Difference]
"""By metric, horizon and stratum."""

_DIRECTION = MetricKind.DIRECTION_ERROR.value


def decide(
    window: Window, planned: Sequence[PlannedTest], standard: Standard
) -> tuple[list[TestRow], list[RuleRow]]:
    """Run the family's tests, and judge each contest."""
    spec = window.spec
    pairs = list(product(spec.candidates, spec.comparators))
    compared = in_threads(
        "Resampling", partial(_compare, window, standard), pairs, window.truth.actual.size
    )
    found = dict(zip(pairs, compared, strict=True))
    tests = family.decided(
        [
            Difference(test.never)
            if test.never
            else found[_pair(test)][test.metric, test.horizon, test.stratum]
            for test in planned
        ],
        standard,
        family.chains_of(planned, spec.primary),
        planned,
    )
    rules = [
        rule
        for test, primary in zip(planned, tests, strict=True)
        if test.is_pooled
        for rule in judge(_contest(window, standard, _pair(test), primary, found), standard)
    ]
    return family.rows(planned, tests), rules


def _pair(test: PlannedTest) -> Pair:
    assert test.candidate is not None and test.comparator is not None
    return test.candidate, test.comparator


def _compare(window: Window, standard: Standard, pair: Pair) -> Differences:
    spec = window.spec
    guarded = [_DIRECTION] if spec.decision.max_direction_regression is not None else []
    metrics = dict.fromkeys([spec.primary, *spec.family.metrics, *guarded])
    names = [name for name in metrics if not spec.never(*pair, name)]
    if spec.over_series:
        return dict(across_series.compare(window, standard, pair, names))
    observed: list[list[Cell]] = []
    replicates = replicated_means(window.resampler, _paired(window, pair, names, observed))
    found = {}
    for at, name in enumerate(names):
        drawn = next(replicates)
        keys = list(product([name], window.strata.names, [None, *spec.horizon_names]))
        wanted = [i for i, key in enumerate(keys) if key[2] is not None or name == spec.primary]
        columns = drawn.reshape(len(keys), -1)[wanted].T
        base = None
        if spec.hypothesis(name).margin is not None:
            base = next(replicates).reshape(len(keys), -1)[wanted].T
        results = family.differences([observed[at][i] for i in wanted], columns, standard, base)
        for index, result in zip(wanted, results, strict=True):
            _, stratum, horizon = keys[index]
            found[name, horizon, stratum] = (
                with_perfect_win(spec, result) if name == spec.primary else result
            )
    return found


def _paired(
    window: Window, pair: Pair, metrics: Sequence[str], observed: list[list[Cell]]
) -> Iterator[Tally]:
    """Yield one metric's differences at a time, to bound memory, and fill `observed`.

    Where there is a margin, the comparator's losses follow, since the margin is a share of them.
    """
    spec, tallier = window.spec, window.tallier()
    candidate, comparator = (window.attempts[name] for name in pair)
    both = candidate.scored & comparator.scored
    for name in metrics:
        ours, our_cells = candidate.losses(spec.metrics[name])
        theirs, their_cells = comparator.losses(spec.metrics[name])
        shared = our_cells & their_cells
        shared = both if np.array_equal(shared, both) else shared
        pooling = spec.metrics[name].pooling
        difference = tallier.difference(ours, theirs, shared, pooling)
        differing = tallier.add(shared & (ours != theirs)).sum(axis=-1)
        reference = tallier.tally(theirs, shared, pooling)
        hypothesis = spec.hypothesis(name)
        observed.append(_cells(difference, reference.means, differing, spec.block, hypothesis))
        yield difference
        if hypothesis.margin is not None:
            yield reference


def _cells(
    difference: Tally, reference: Floats, differing: Floats, block: int, hypothesis: Hypothesis
) -> list[Cell]:
    origins = np.count_nonzero(difference.counts, axis=-1)
    origins = np.concatenate([origins.min(axis=1, keepdims=True), origins], axis=1)
    columns = difference.means, reference, with_total(difference.sizes), with_total(differing)
    cells = [
        Cell(estimate, mean, int(pairs), paired // block, not unequal, paired, hypothesis)
        for estimate, mean, pairs, unequal, paired in zip(
            *(column.ravel().tolist() for column in (*columns, origins)), strict=True
        )
    ]
    # The first cell is the pooled and unstratified one, which is held to the adverse origin.
    by_origin = difference.pooled_by_unit
    extremes = float(by_origin.min(initial=0)), float(by_origin.max(initial=0))
    return [replace(cells[0], extremes=extremes), *cells[1:]]


def _contest(
    window: Window,
    standard: Standard,
    pair: Pair,
    primary: Difference,
    found: Mapping[Pair, Differences],
) -> Contest:
    spec = window.spec
    candidate, comparator = (window.attempts[name] for name in pair)
    return Contest(
        *pair,
        metric=spec.primary,
        primary=primary,
        floor=spec.decision.min_improvement,
        unscored=(candidate.unscored, comparator.unscored),
        guardrails=list(guardrails(spec, standard, pair, found[pair])),
        absent=[name for name in pair if window.attempts[name].absent],
        adverse=adverse_origin(spec, primary),
        participation=candidate.participation,
        min_participation=spec.decision.min_participation,
    )


def guardrails(
    spec: ForecastSpec, standard: Standard, pair: Pair, found: Differences
) -> Iterator[Guardrail]:
    """Yield the plan's guardrails that can run between two models."""
    decision = spec.decision
    tail = standard.guardrail_tail(len(spec.horizons))
    direction_tail = tail if decision.direction_guardrail is Judged.BOUND else None
    for metric, margin, relative, bound in (
        (spec.primary, decision.max_horizon_regression, True, tail),
        (_DIRECTION, decision.max_direction_regression, False, direction_tail),
    ):
        if margin is not None and not spec.never(*pair, metric):
            for horizon in spec.horizon_names:
                cell = found[metric, horizon, None]
                yield Guardrail(metric, cell, margin, relative, bound, horizon)
