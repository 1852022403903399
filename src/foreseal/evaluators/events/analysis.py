"""The one analysis of an events study."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from msgspec import UNSET

from foreseal.evaluators.events.axis import Axis
from foreseal.evaluators.events.detectors import detect
from foreseal.evaluators.events.disclosure import disclose
from foreseal.evaluators.events.facts import (
    GUARDED,
    NOT_ALWAYS_ALARMING,
    EventsDetails,
)
from foreseal.evaluators.events.falsification import decision_rule, falsify
from foreseal.evaluators.events.labels import read_labels
from foreseal.evaluators.events.periods import split
from foreseal.evaluators.events.scoreboard import Scoreboard
from foreseal.evaluators.events.spec import PERIODS, PRIMARY, TEST, TRAIN, VALIDATION, EventsSpec
from foreseal.evaluators.events.submissions import Scores, apply_scores
from foreseal.evaluators.events.thresholds import choose_thresholds
from foreseal.evaluators.shared import family
from foreseal.evaluators.shared.curves import Curves
from foreseal.evaluators.shared.recorded import Computed
from foreseal.evaluators.shared.threads import computing, in_threads
from foreseal.evaluators.shared.verdicts import Contest, Guardrail, judge, verdicts
from foreseal.records import Json
from foreseal.study.contract import FINAL
from foreseal.study.findings import Findings, RuleRow, TestRow
from foreseal.study.opened import OpenedPlan
from foreseal.study.score_table import Block, table_of
from foreseal.study.verdict import Verdict


def evaluate(opened: OpenedPlan) -> Findings:
    spec = EventsSpec(opened.contract)
    periods = split(read_labels(spec, opened.data[FINAL]), *PERIODS)
    detected = detect(spec, opened, periods[TRAIN]) if spec.detectors else None
    scores = _gather(periods[TEST].axis, opened, detected)
    before_test = {name: periods[name] for name in (TRAIN, VALIDATION)}
    thresholds = choose_thresholds(spec, before_test, scores)
    test = Scoreboard(spec, periods[TEST], scores, thresholds)
    validation = Scoreboard(spec, periods[VALIDATION], scores, thresholds)

    blocks, curves = _score_all(test)
    tests, rules = _contests(opened, test)
    falsified = list(falsify(test, validation))
    rules += [decision_rule(found) for found in falsified if found.decides]
    summaries = {name: period.summary() for name, period in periods.items()}
    found = Findings(
        verdicts=verdicts(spec.candidates, rules),
        attempts=[test.attempt_row(model) for model in spec.models],
        scores=table_of(blocks),
        tests=tests,
        rules=rules,
        details=EventsDetails(
            periods=summaries,
            curves=curves,
            confusion=test.confusion(),
            timeline=test.timeline(),
            falsification=falsified,
            over=spec.unit if test.period.axis.is_named else UNSET,
        ),
        unreplayed=_unreplayed(scores, detected),
        outputs=detected.outputs if detected else {},
    )
    return replace(found, disclosure=disclose(test, found))


def _gather(axis: Axis, opened: OpenedPlan, detected: Computed | None) -> dict[str, Scores]:
    spec = axis.spec
    scores = {model: Scores.for_model(axis, model) for model in spec.models}
    submitted = {model: scores[model] for model in spec.submitted}
    for submission in opened.submissions:
        own = {model: submitted[model] for model in submission.models if model in submitted}
        apply_scores(axis, submission.read(), own, submission)
    if detected:
        pinned = {model: scores[model] for model in spec.detectors}
        apply_scores(axis, detected.content, pinned)
    return scores


def _score_all(test: Scoreboard) -> tuple[list[Block], dict[str, Curves]]:
    """Score every model, and draw its curves. Models are independent, so threads change nothing."""

    def score(model: str) -> tuple[str, list[Block], Curves | None]:
        return model, test.score_blocks(model), test.curves(model)

    rows: list[Block] = []
    curves: dict[str, Curves] = {}
    with computing():
        for model, own, curve in in_threads(
            f"Resampling {test.spec.unit}", score, list(test.scores)
        ):
            rows += own
            curves |= {model: curve} if curve else {}
    return rows, curves


def _contests(opened: OpenedPlan, test: Scoreboard) -> tuple[list[TestRow], list[RuleRow]]:
    """Run the family's tests, and judge every candidate against every comparator."""
    spec, decision = test.spec, test.spec.decision
    pairs = list(product(spec.candidates, spec.comparators))
    metrics = dict.fromkeys([*spec.family.metrics, GUARDED])
    found = {(*pair, m): test.difference(*pair, m) for pair in pairs for m in metrics}
    keys = [(str(row.candidate), str(row.comparator), row.metric) for row in opened.tests]
    chains = family.chains_of(opened.tests, PRIMARY)
    adjusted = family.decided([found[key] for key in keys], spec.standard, chains, opened.tests)
    found |= zip(keys, adjusted, strict=True)

    rules = []
    for pair in pairs:
        ours, theirs = (len(test.period.steps) - test.own(m).total("rows") for m in pair)
        guarded = found[*pair, GUARDED]
        contest = Contest(
            *pair,
            metric=PRIMARY,
            primary=found[*pair, PRIMARY],
            floor=decision.min_improvement,
            unscored=(ours, theirs),
            guardrails=[Guardrail(GUARDED, guarded, decision.max_false_alarm_regression)],
            absent=[model for model in pair if test.scores[model].about is None],
        )
        rules += judge(contest, spec.standard)
    for model in spec.candidates:
        rules += _not_always_alarming(test, model)
    return family.rows(opened.tests, adjusted), rules


def _not_always_alarming(test: Scoreboard, model: str) -> Iterator[RuleRow]:
    """Keep a constant alarm from winning on recall, whatever the margin or the comparator."""
    if (rate := test.own(model).observed(GUARDED)) is not None:
        yield RuleRow(
            candidate=model,
            rule=NOT_ALWAYS_ALARMING,
            metric=GUARDED,
            threshold=1.0,
            observed=rate,
            held=rate < 1,
            otherwise=Verdict.INCONCLUSIVE,
        )


def _unreplayed(scores: Mapping[str, Scores], detected: Computed | None) -> Json:
    runs = detected.runs if detected else {}
    latency = {}
    for model, own in scores.items():
        declared = own.about.latency_us if own.about else None
        if (value := runs[model]["latency_us"] if model in runs else declared) is not None:
            latency[model] = {"microseconds_per_row": value, "measured": model in runs}
    return {"latency": latency, "detectors": runs}
