"""`check`: what the periods before the test say about a plan, and whether it can be won."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import to_builtins

from foreseal.errors import InvalidInput
from foreseal.evaluators.events.adverse_unit import with_adverse_unit
from foreseal.evaluators.events.axis import NO_TIMES, Axis, distinct, joined
from foreseal.evaluators.events.facts import GUARDED
from foreseal.evaluators.events.labels import (
    MASKED,
    Labels,
    label_files,
    labels_as_given,
    observed_times,
)
from foreseal.evaluators.events.periods import Period, split
from foreseal.evaluators.events.settings import Unit
from foreseal.evaluators.events.spec import PILOT, PRIMARY, TEST, TRAIN, VALIDATION, EventsSpec
from foreseal.evaluators.events.training import training_labels
from foreseal.evaluators.interface import Sizing
from foreseal.evaluators.shared.family import Difference, Standard, if_finite
from foreseal.evaluators.shared.power import eligibility, thin_sample_warnings
from foreseal.evaluators.shared.verdicts import Contest, Guardrail
from foreseal.records import Json
from foreseal.stats.detection import correlation
from foreseal.study.opened import Data
from foreseal.times import DAY, micros

# Labels that are still this correlated a day apart make neighbouring days far from independent.
MOST_CORRELATION = 0.2

# No detector has scored yet, so the chance of eligibility assumes this recall and these gains.
_RECALL, _GAINS = 0.6, (0.25, 0.5)
# Fewer events than this, over many series, say nothing of their rate.
_FEWEST_EVENTS = 5

_LAGS = ("1m", "10m", "1h", "2h", "4h", "8h", "12h", "18h", "1d", "2d", "7d")


def size(spec: EventsSpec, data: Data, *, pilot: bool) -> Sizing:
    standard = spec.standard
    standard.require_enough_replicates(spec.protocol.bootstrap.replicates)
    if pilot:
        observed = observed_times(spec, data)
        labels = labels_as_given(spec, label_files(spec, Data(data.outcomes)), observed)
        periods = split(labels, PILOT)
        axis = Axis.planned(spec, observed or dict.fromkeys(labels.axis.names, NO_TIMES))
    else:
        labels = training_labels(spec, data)
        periods, axis = split(labels, TRAIN, VALIDATION), labels.axis
    # Sealed labels, and a pilot's, do not say which series and irregular steps there will be.
    is_whole = bool(data.outcomes and not pilot) or bool(spec.vintage.times and data.inputs)
    facts, units = _test_facts(axis, is_whole)
    problems = list(_contract_problems(spec, units))

    # A sealed file may hold the training labels too, and then nothing is known of them yet.
    hidden = not data.outcomes
    if spec.prospective:
        hidden = bool(spec.vintage.inputs) and not data.inputs
    unlabelled = bool((labels.values == MASKED).all())
    if not pilot and not (hidden and unlabelled):
        problems += _period_problems(spec, periods)
    lagged = _correlation(labels)
    problems += _block_problems(spec, lagged)
    if problems:
        raise InvalidInput("This plan cannot reach a sound verdict.", problems)
    is_daily = spec.unit is Unit.DAYS
    thin = tuple(thin_sample_warnings(standard, units or 0, "day" if is_daily else "unit"))
    if unlabelled:
        unchecked = "No training labels are open, so neither block nor thresholds were checked."
        return Sizing(facts, warnings=(unchecked, *thin))

    estimates: Json = {
        "periods": {name: to_builtins(period.summary()) for name, period in periods.items()},
        "autocorrelation": {lag: value for lag, (_, value) in lagged.items()},
    }
    warnings = tuple(_mask_warnings(periods))
    expected = _expected_event_units(axis, periods, units)
    if expected is None or not units:
        unknown = (
            f"The labels so far cannot say how many test {spec.unit} will have an event. With "
            f"fewer than {standard.least_blocks:,}, the verdict is blocked."
        )
        return Sizing(facts, estimates, (*warnings, unknown, *thin), from_data=(*warnings, unknown))
    noise = _false_alarm_se(periods, units)
    estimates[f"expected_test_event_{spec.unit}"] = round(expected, 1)
    estimates["chance_of_eligibility"] = [
        {"true_improvement": gain} | chance_of_eligibility(spec, round(expected), noise, gain)
        for gain in ((0.0,) if spec.decision.margin else _GAINS)
    ]
    if expected < standard.least_blocks:
        few = (
            f"At the rate seen so far the test period will have about {expected:.0f} {spec.unit} "
            f"with an event. With fewer than {standard.least_blocks:,}, the verdict is blocked."
        )
        warnings = (few, *warnings)
    if not thin:
        unit = "event day" if is_daily else "unit"
        warnings += tuple(thin_sample_warnings(standard, round(expected), unit))
    return Sizing(facts, estimates, (*warnings, *thin), from_data=warnings)


def _test_facts(axis: Axis, is_whole: bool) -> tuple[Json, int | None]:
    """Return the size of the test period as far as it is known, and its number of units."""
    spec, facts = axis.spec, {}
    has_series = is_whole or spec.series is not None
    tested = [track for track in axis.tracks if track.periods[TEST]]
    if is_whole or spec.plans_its_steps:
        days = joined([track.days(TEST) for track in tested])
        facts = {"test_steps": axis.steps_in(TEST), "test_days": len(distinct(days))}
    if has_series and (axis.is_named or spec.unit is Unit.SERIES):
        facts["test_series"] = len(tested) if facts else len(axis.tracks)
    return facts, facts.get(f"test_{spec.unit}")


def _expected_event_units(
    axis: Axis, periods: Mapping[str, Period], units: int | None
) -> float | None:
    """Guess how many test units will have an event, if events go on as they have."""
    events = sum(len(period.onset) for period in periods.values())
    if not units or (axis.is_named and events < _FEWEST_EVENTS):
        # Benchmarks often start each series with a stretch that is chosen for having no event.
        return None
    if axis.spec.unit is Unit.DAYS:
        days = sum(len(period.days.keys) for period in periods.values())
        event_days = sum(period.with_an_event(period.days) for period in periods.values())
        return units * event_days / max(days, 1)
    rate = events / max(sum(len(period.steps) for period in periods.values()), 1)
    steps = np.array([len(track.periods[TEST]) for track in axis.tracks])
    return float(-np.expm1(-rate * steps).sum()) if steps.any() else None


def chance_of_eligibility(
    spec: EventsSpec, event_units: int, false_alarm_se: float, gain: float
) -> Json:
    """Simulate a candidate whose recall is higher by the share `gain`, with equal false alarms.

    Each detector catches all of a unit's events or none, independently of the other.
    """
    decision, blocks = spec.decision, max(event_units, 1)
    ours = _RECALL * (1 + gain)
    recall_se = math.sqrt((ours * (1 - ours) + _RECALL * (1 - _RECALL)) / blocks)
    truth = [
        Difference(None, change, mean, se, blocks=blocks, hypothesis=spec.hypothesis(metric))
        for metric, change, mean, se in (
            (PRIMARY, ours - _RECALL, _RECALL, recall_se),
            (GUARDED, 0.0, 0.0, false_alarm_se),
        )
    ]

    def contest(standard: Standard, comparator: str, drawn: Sequence[Difference]) -> Contest:
        primary, guarded = drawn
        if shortfall := standard.shortfall(primary):
            primary = Difference(shortfall, blocks=blocks)
        return Contest(
            spec.candidates[0],
            comparator,
            metric=PRIMARY,
            primary=with_adverse_unit(primary, PRIMARY) if spec.adverse_day else primary,
            floor=decision.min_improvement,
            unscored=(0, 0),
            guardrails=[Guardrail(GUARDED, guarded, decision.max_false_alarm_regression)],
        )

    return eligibility(truth, np.eye(2), contest, spec.comparators, spec.standard)


def _false_alarm_se(periods: Mapping[str, Period], units: int) -> float:
    """Guess the noise of a difference in false-alarm rates, if false alarms cluster as events do.

    Each detector is taken to raise as many false alarms as it misses events.
    """
    parts = periods.values()
    positives = np.concatenate([one.units.sums(one.by_cell(one.positive_rows)) for one in parts])
    rows = np.concatenate([one.units.sums(one.by_cell(slice(None))) for one in parts])
    if not len(rows):
        return 0.0
    variance = np.var(positives - rows * positives.sum() / rows.sum()) / rows.mean() ** 2
    return math.sqrt(2 * (1 - _RECALL) * variance / units)


def _contract_problems(spec: EventsSpec, units: int | None) -> Iterator[str]:
    least = spec.standard.least_blocks
    if units is not None and units < least:
        remedy = "lengthen it" if spec.unit is Unit.DAYS else "add series, or resample days"
        yield (
            f"The test period has {units:,} {spec.unit}, and min_blocks asks for {least:,} with "
            f"an event: {remedy}."
        )


def _period_problems(spec: EventsSpec, periods: Mapping[str, Period]) -> Iterator[str]:
    for name, period in periods.items():
        models = [m for m in spec.models if name in spec.periods_needed(m)]
        if models and not period.positive.any():
            where = " in vintage.inputs" if spec.prospective else ""
            yield (
                f"The {name} period, on which the threshold or a rule of {', '.join(models)} "
                f"rests, has no positive label{where}: move the split, or register a "
                "candidates.fixed_threshold."
            )


def _correlation(labels: Labels) -> dict[str, tuple[int, float | None]]:
    """Return each named lag's length, and the labels' autocorrelation at it within series."""
    spec = labels.axis.spec
    step, block = spec.step, _block(spec)
    lags = {step: "1 step"} if step else {}
    lags |= {micros(name): name for name in _LAGS if micros(name) % (step or 1) == 0}
    for lag in (block, 2 * block) if step else ():
        lags.setdefault(lag, f"{lag // step} steps")

    def at(lag: int) -> float | None:
        own = ((labels.values[track.places()], track.pairs(lag)) for track in labels.axis.tracks)
        pairs = [(values[earlier], values[later]) for values, (earlier, later) in own]
        return if_finite(correlation(*(joined(side) for side in zip(*pairs, strict=True))))

    return {name: (lag, at(lag)) for lag, name in sorted(lags.items())}


def _block(spec: EventsSpec) -> int:
    """Return the length of the fewest steps that last a day."""
    return DAY + -DAY % (spec.step or 1)


def _block_problems(
    spec: EventsSpec, lagged: Mapping[str, tuple[int, float | None]]
) -> Iterator[str]:
    if spec.unit is Unit.SERIES:
        return
    # Every lag up to the block must be high: a daily rhythm alone does not tie days together.
    within = [r for lag, r in lagged.values() if lag <= _block(spec)]
    persists = within[-1] is not None and all(r is None or r > MOST_CORRELATION for r in within)
    if persists and not spec.protocol.bootstrap.short_block_reason:
        yield (
            f"The labels' autocorrelation is still {within[-1]:.2f} after a day, above "
            f"{MOST_CORRELATION}, so resampling days gives intervals that are too narrow. To go "
            'ahead, add short_block_reason = "..." under [protocol.bootstrap], or with many '
            'series, over = "series".'
        )


def _mask_warnings(periods: Mapping[str, Period]) -> Iterator[str]:
    for name, period in periods.items():
        if (period.masked_share or 0) > 0.5:
            yield (
                f"{period.masked_share:.0%} of the {name} period's steps have no label: "
                "check that protocol.step is the time between rows."
            )
