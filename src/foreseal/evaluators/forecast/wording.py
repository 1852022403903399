"""A forecast study's plan and result in sentences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

from msgspec import UNSET, to_builtins

from foreseal.calendars import FIXED, BusinessDays, Months
from foreseal.evaluators.forecast.board import board
from foreseal.evaluators.forecast.facts import SKILL, ForecastDetails, Why
from foreseal.evaluators.forecast.outputs import described
from foreseal.evaluators.forecast.settings import Judged, Output, Provenance, Revisions, Scale
from foreseal.evaluators.forecast.spec import BaselineKind, ForecastSpec, MetricKind, Pooling, Stage
from foreseal.evaluators.shared.board import Board
from foreseal.evaluators.shared.family import TOO_SMALL
from foreseal.evaluators.shared.ranking import RELATIVE, least_share
from foreseal.evaluators.shared.verdicts import ADVERSE_SHARE
from foreseal.evaluators.shared.wording import (
    OTHER_VERDICTS,
    SHADOW_AWAITED,
    Aim,
    Quantity,
    Topics,
    Wording,
    asserted,
    contenders,
    margin_test,
    p_values,
    units_of,
)
from foreseal.records import Json, plain
from foreseal.stats.least_sample import Lack
from foreseal.study.contract import Contract
from foreseal.study.findings import CutoffStatus, Findings, RuleRow, ScoreRow
from foreseal.study.score_table import ScoreTable, pooled
from foreseal.study.verdict import Rule
from foreseal.words import count, excluded, listed, percent, points, when

ONE_PERIOD = "such series in this one period"
FEWEST_PERIODS = 5
"""Fewer may all favour one model by chance, more often than any test of them can allow for."""
_STRATA_NAMED = 12
_SCALES = {
    Scale.LEVEL: "Values are scored as they are.",
    Scale.LOG1P: "Values are scored as ln(1 + value).",
    Scale.LOG_RETURN: "Values are scored as log returns from the value at the origin.",
}
_SCALE_NAMES = {
    Scale.LOG1P: "on the scale ln(1 + value)",
    Scale.LOG_RETURN: "in log returns, ln(value / value when the forecast was made)",
}
_LOSS_NAMES = {
    MetricKind.ABSOLUTE_ERROR: "mean absolute error",
    MetricKind.PERCENT_ERROR: "mean absolute percentage error",
    MetricKind.WIS: "forecast error (weighted interval score)",
    MetricKind.MASE: "mean absolute scaled error",
    MetricKind.RMSSE: "root mean squared scaled error",
    MetricKind.RMSE: "root mean squared error",
}
_IN_VALUES = {
    MetricKind.ABSOLUTE_ERROR,
    MetricKind.BIAS,
    MetricKind.PINBALL,
    MetricKind.WINKLER,
    MetricKind.WIDTH,
    MetricKind.WIS,
    MetricKind.RMSE,
    MetricKind.CRPS,
}
"""The kinds of metric that have the unit of the scored values."""
_OUTPUTS = {
    Output.POINT: "a point",
    Output.QUANTILES: "quantiles",
    Output.BOTH: "a point and quantiles",
    Output.DISTRIBUTION: "the plan's distribution",
}


class ForecastWording(Wording):
    # An attempt's reasons have no phrase, since users get their codes.
    reasons: ClassVar[Mapping[str, str]] = {
        Why.NO_QUANTILES: "{models} gives no quantiles",
        Why.UNEVEN_WEIGHTS: "the weights leave the worth of {count} units, and {limit} are needed",
        Why.NO_POINT: "{models} gives neither a point nor a median",
        Why.NO_DIRECTION: "{models} has no direction",
        Why.FEW_SERIES: "{count} paired series, under the minimum of {limit}",
        Why.NOTHING_MATURED: "no prediction had an outcome available by this cutoff",
        Why.FIRST_VALUES_LOST: (
            "its vintage lacks or changes first releases that an earlier cutoff scored"
        ),
    }

    unproved: ClassVar[str] = "that the same holds for other series or periods"

    def aim(self, contract: Contract) -> Aim:
        spec = ForecastSpec(contract)
        return Aim(
            spec.primary,
            higher_is_better=False,
            leading=(spec.primary, SKILL, MetricKind.ABSOLUTE_ERROR, MetricKind.BIAS),
            by_horizon=(spec.primary, SKILL),
            # Scores for each level of a hub's quantiles would bury the rest.
            minor=frozenset(name for name, metric in spec.metrics.items() if metric.quantiles),
            units=_units(spec),
        )

    def quantity(self, contract: Contract, metric: str) -> Quantity:
        return _quantity(ForecastSpec(contract), metric)

    def board(self, contract: Contract, findings: Findings) -> Board | None:
        return board(ForecastSpec(contract), findings)

    def topics(self, contract: Contract) -> Topics:
        spec = ForecastSpec(contract)
        decision, bootstrap = spec.decision, spec.protocol.bootstrap
        subject, comparators = contenders(spec.settings)
        floor = decision.min_improvement
        lower = f"at least {percent(floor)} lower" if floor else "lower"
        loss = _quantity(spec, spec.primary).name
        claim = f"forecasts better than {comparators}: its {loss} is {lower}"
        margin_tests = []
        if decision.margin is not None:
            lower = asserted(decision.claim, decision.margin, relative=True)
            within = asserted(decision.claim, decision.margin, True, comparators)
            claim = f"is {within} of the other's {loss}"
            margin_tests = [margin_test(decision.claim)]
        resampling = (
            f"Moving blocks of {count(spec.block, 'origin')} are resampled "
            f"{bootstrap.replicates:,} times, with the seed {bootstrap.seed}."
        )
        minimum = (
            f"A test needs {decision.min_pairs:,} paired origins and "
            f"{decision.min_blocks:,} effective blocks, or it is blocked."
        )
        method = [p_values(decision.p_value)]
        if spec.over_series:
            minimum = _least_series(spec)
            resampling, *method = _across_series(spec)
            if (periods := spec.holdout_blocks) < 2:
                claim += f", for {ONE_PERIOD}"
            elif periods < FEWEST_PERIODS:
                claim += f", for such series in these {periods} periods"
        exclusions = [excluded(plain(exclusion)) for exclusion in spec.vintage.exclude]
        topics = Topics(
            claim=f"The claim is that {subject} {claim}.",
            design=list(_design(spec)),
            models=list(_models(spec)),
            blinding=list(_blinding(spec)) if spec.takes_submissions else [],
            data=list(_data(spec)),
            sample=list(_sample(spec)),
            minimum=[minimum],
            stopping=list(_stopping(spec)),
            measures=list(_measures(spec)),
            transformations=[_SCALES[spec.scale]],
            tests=[
                "Each test is candidate minus comparator, on the attempts that both scored.",
                resampling,
                *method,
                *margin_tests,
            ],
            criteria=list(_criteria(spec, lower)),
            exclusions=exclusions or ["The plan names no release of the outcomes to exclude."],
            missing=list(_missing(spec)),
        )
        if spec.candidates:
            return topics
        return replace(
            topics,
            claim=f"This leaderboard ranks models by {loss}, and tests none.",
            minimum=[],
            tests=["Nothing is tested.", resampling],
            criteria=["No model gets a verdict."],
        )

    def notes(self, contract: Contract, findings: Findings) -> Iterator[str]:
        spec = ForecastSpec(contract)
        if findings.verdicts and (scope := _scope(findings)):
            yield scope
        yield from self._cutoff_notes(spec, findings)
        yield from _roster_note(spec, findings)
        if spec.prospective:
            yield from _deadline_note(spec, spec.holdout)
        else:
            yield "The holdout is retrospective: its outcomes existed when predictions were logged."
        yield from _small_strata_note(spec, findings)
        yield from _unscaled_notes(spec, findings)
        if findings.interim or not spec.candidates:
            return
        if spec.season_end is not None:
            yield (
                "Each series has one outcome, from one season. The test takes series to be "
                "independent, and says nothing of other seasons."
            )
        if spec.shadow is None:
            yield "The result is holdout only: no second test on later data is registered."
        elif findings.shadow is None:
            yield SHADOW_AWAITED
        else:
            yield from _deadline_note(spec, spec.shadow)

    def sentence(self, rule: RuleRow, findings: Findings) -> str:
        if not (scope := _scope(findings)):
            return super().sentence(rule, findings)
        sentence = _AcrossSeries().sentence(rule, findings)
        return f"{sentence} {scope}" if rule.rule == Rule.SIGNIFICANCE else sentence

    def details(self, findings: Findings) -> Json:
        details = super().details(findings) | {
            "calibration": [
                {key: row[key] for key in ("model", "nominal", "n", "ci")}
                | {"gap": row.get("gap"), "observed": row.value}
                for row in coverage_rows(findings)
            ],
            "cutpoints": findings.cutpoints,
            "published_before_logging": to_builtins(findings.published_before_logging),
        }
        if findings.cutoffs:
            details["cutoffs"] = [
                {
                    "cutoff": cutoff.cutoff,
                    "status": cutoff.status.value,
                    "reason": self.optional_reason(cutoff.cause),
                    "origins": cutoff.origins,
                    "ranks": cutoff.ranks,
                    "apart": cutoff.apart,
                }
                for cutoff in findings.cutoffs
            ]
            details["prequential_cutoff_count"] = scored_cutoffs(findings)
        if findings.first_releases:
            details["first_releases"] = to_builtins(findings.first_releases)
        if findings.holdout_verdicts is not None:
            details["holdout_verdicts"] = to_builtins(findings.holdout_verdicts)
        if shadow := findings.shadow:
            tables = vars(self.tables(shadow)) | {"verdicts": shadow.verdicts}
            scores = tables.pop("scores")
            if not isinstance(scores, ScoreTable):
                scores = to_builtins(scores)
            details["shadow"] = self.details(shadow) | to_builtins(tables) | {"scores": scores}
        return details

    def _cutoff_notes(self, spec: ForecastSpec, findings: Findings) -> Iterator[str]:
        cutoffs = findings.cutoffs
        if findings.interim:
            yield (
                f"This is an interim result, after {len(cutoffs)} of {len(spec.holdout.cutoffs)} "
                f"cutoffs.{' Tests and verdicts wait for the last.' if spec.candidates else ''}"
            )
        if blocked := [one.cutoff for one in cutoffs if one.status is CutoffStatus.BLOCKED]:
            yield f"Nothing could be scored at {', '.join(blocked)}."
        if stale := _with_nothing_new(spec, findings):
            yield (
                f"The vintage had nothing new at {', '.join(stale)}: no more attempts were scored "
                "than at the cutoff before, though values may have been revised."
            )
        for one in cutoffs:
            if one.cause and one.cause.code == Why.FIRST_VALUES_LOST:
                yield (
                    f"The cutoff {one.cutoff} is blocked because {self.reason(one.cause)}. Each "
                    "vintage must hold every first release so far, with revisions dated by "
                    "available_at."
                )


class _AcrossSeries(Wording):
    blocks: ClassVar[str] = "independent units"
    reasons = ForecastWording.reasons


def _quantity(spec: ForecastSpec, metric: str) -> Quantity:
    kind = spec.metrics[metric].kind
    name = _LOSS_NAMES.get(kind, f"forecast error ({metric})")
    if kind is MetricKind.DIRECTION_ERROR:
        return Quantity("share of wrong directions", False, is_share=True)
    if kind is MetricKind.PERCENT_ERROR:
        return Quantity(name, False, "percentage points")
    if kind not in _IN_VALUES:
        scale = "" if spec.scale is Scale.LEVEL else f" Values are scored {_scale(spec)}."
        return Quantity(name, False, remark=f"The {name} has no unit.{scale}")
    if spec.scale is Scale.LEVEL and (unit := spec.protocol.unit_label):
        return Quantity(name, False, unit)
    return Quantity(name, False, remark=f"Errors are {_scale(spec)}.")


def _scale(spec: ForecastSpec) -> str:
    """Name the scale of the scored values, in words that follow "are"."""
    column = spec.reading_outcomes.columns.get("value")
    unit = spec.protocol.unit_label or units_of(column)
    if spec.scale is Scale.LEVEL:
        return f"in {unit}"
    name = _SCALE_NAMES[spec.scale]
    is_named = column or spec.protocol.unit_label
    return f"{name}, with values in {unit}" if spec.scale is Scale.LOG1P and is_named else name


def _units(spec: ForecastSpec) -> str:
    kinds = dict.fromkeys(one.kind for one in spec.metrics.values() if one.kind in _IN_VALUES)
    return f"Figures of {listed(kinds)} are {_scale(spec)}." if kinds else ""


def _scope(findings: Findings) -> str | None:
    """Say how far a claim across series reaches."""
    details = findings.details
    if not isinstance(details, ForecastDetails) or details.periods is UNSET:
        return None
    if details.periods == 1:
        return f"The claim is about {ONE_PERIOD}, since series that share dates share shocks."
    if details.periods < FEWEST_PERIODS:
        return (
            f"The claim is about such series in these {details.periods} periods, which are too "
            "few to speak for others."
        )
    return f"The claim is about such series in periods like these {details.periods:,}."


def _least_series(spec: ForecastSpec) -> str:
    clusters = f" in {spec.least_units:,} clusters" if spec.protocol.bootstrap.cluster else ""
    return (
        f"A test needs {spec.least_series:,} paired series{clusters}, and more if their "
        "differences are very skewed, or it is blocked."
    )


def _across_series(spec: ForecastSpec) -> Iterator[str]:
    if cluster := spec.protocol.bootstrap.cluster:
        yield (
            f"Each series is averaged first. The unit is its {cluster}, and the test is the "
            "cluster-robust t-test, with one degree of freedom fewer than there are clusters."
        )
    else:
        yield "Each series is averaged first, and is the unit of a paired t-test."
    if (periods := spec.holdout_blocks) > 1:
        yield (
            f"The origins make {periods:,} periods of {count(spec.block, 'origin')}, which are "
            "resampled too. Their variance is added, and t has the fewer degrees of freedom."
        )
        if spec.from_end:
            yield f"If the series' ends differ, they are not, and the claim is about {ONE_PERIOD}."


def _with_nothing_new(spec: ForecastSpec, findings: Findings) -> list[str]:
    """Return the cutoffs at which no model had more attempts scored than at the one before."""
    scored: dict[str | None, dict[str, int]] = defaultdict(dict)
    for row in pooled(findings.scores):
        if row.metric == spec.primary:
            scored[row.cutoff][row.model] = row.n
    names = [one.cutoff for one in findings.cutoffs if one.status is CutoffStatus.SCORED]
    return [
        name
        for before, name in pairwise(names)
        if scored[before] and all(scored[name].get(m, 0) <= n for m, n in scored[before].items())
    ]


def coverage_rows(findings: Findings) -> list[ScoreRow]:
    """Return each model's pooled coverage of each interval."""
    return [
        row for row in pooled(findings.scores) if row.nominal is not UNSET and row.cutoff is None
    ]


def scored_cutoffs(findings: Findings) -> int:
    return sum(cutoff.status is CutoffStatus.SCORED for cutoff in findings.cutoffs)


def _roster_note(spec: ForecastSpec, findings: Findings) -> Iterator[str]:
    if not spec.candidates:
        yield "The plan has no candidate, so models are scored and ranked, and none is tested."
    elif others := {row.model for row in findings.attempts}.difference(spec.registered):
        yield f"The roster is open, and {count(len(others), 'participant')} got scores but no test."


def _missing(spec: ForecastSpec) -> Iterator[str]:
    yield "Every planned attempt is counted as scored, failed, abstained, missing or ineligible."
    if (share := spec.decision.min_participation) is not None:
        blocked = ", and a candidate is blocked" if spec.candidates else ""
        yield (
            f"With under {percent(share)} of the attempts that have an outcome scored, a model is "
            f"not ranked{blocked}."
        )
    elif spec.candidates:
        yield "A candidate that leaves more unscored than a comparator is blocked."


def _deadline_note(spec: ForecastSpec, stage: Stage) -> Iterator[str]:
    if spec.takes_submissions and spec.protocol.deadline is None:
        yield (
            f"No deadline is registered, so a prediction for the {stage.name} counted if it was "
            "logged at any time before its outcome was available."
        )
        if isinstance(spec.calendar, Months):
            yield f"So predictions of {spec.calendar.name} that had already begun counted too."


def _unscaled_notes(spec: ForecastSpec, findings: Findings) -> Iterator[str]:
    alike = defaultdict(list)
    for one in findings.details_as(ForecastDetails).unscaled or ():
        alike[one.metric == spec.primary, one.reason, one.attempts].append(one.metric)
    for (is_primary, reason, attempts), metrics in alike.items():
        yield (
            f"For every model, {count(attempts, 'attempt')} had no usable scale for "
            f"{listed(metrics)} ({reason}), and "
            + ("counted as ineligible." if is_primary else "stayed out of those scores only.")
        )


def _small_strata_note(spec: ForecastSpec, findings: Findings) -> Iterator[str]:
    pooled = (test for test in findings.tests if test.horizon is None)
    codes = (*TOO_SMALL, Why.FEW_SERIES, Lack.CLUSTERS)
    too_small = (test.stratum for test in pooled if test.cause and test.cause.code in codes)
    if strata := list(dict.fromkeys(filter(None, too_small))):
        standard, names = spec.standard(spec.holdout), ", ".join(strata[:_STRATA_NAMED])
        if len(strata) > _STRATA_NAMED:
            names += f" and {len(strata) - _STRATA_NAMED} more"
        few = f"under {standard.min_pairs} paired origins or {standard.least_blocks} blocks"
        if spec.over_series:
            few = "too few series"
        yield f"These strata have {few}, and do not decide the verdict: {names}."


def _design(spec: ForecastSpec) -> Iterator[str]:
    yield "Every model is to forecast the same targets from the same origins."
    if selection := spec.protocol.selection:
        yield (
            f"Models may be scored freely on the origins from {_when(spec, selection.first)} to "
            f"{_when(spec, selection.last)}."
        )
    if walk := spec.protocol.walk_forward:
        yield (
            f"Trained baselines are fitted before each fold of {walk.fold}, on data from "
            f"{_when(spec, walk.train_from)}, with a purge of {walk.purge} and an embargo of "
            f"{walk.embargo}."
        )
    if shadow := spec.protocol.shadow:
        yield (
            f"A shadow stage of {count(shadow.days, 'day')} starts at {_when(spec, shadow.first)}, "
            "and a candidate must pass it too."
        )


def _models(spec: ForecastSpec) -> Iterator[str]:
    if spec.is_open:
        yield (
            f"The roster is open: any other model may submit {_OUTPUTS[spec.usual_output]}, and is "
            "scored and ranked but not tested."
        )
        if not spec.has_public_outcomes:
            yield "The outcomes are secret, so participants' scores and the ranks are not public."
    if spec.baselines:
        yield f"foreseal itself computes {listed(spec.baselines)}."
    if BaselineKind.SEASONAL_NAIVE in spec.baselines:
        yield f"seasonal_naive repeats the last {count(spec.protocol.season or 1, 'step')}."
    if spec.choices and (walk := spec.protocol.walk_forward):
        yield f"Before each fold, best_simple is chosen from {listed(walk.choices)}."
    for model, function in spec.functions.items():
        yield f"{model} is the pinned function {function}, which gets no data past an origin."
    outputs = spec.settings.candidates.outputs
    for kind, gives in _OUTPUTS.items():
        if models := [model for model in spec.submitted if outputs[model] is kind]:
            everyone = len(models) == len(spec.submitted) > 3
            yield f"{'Every submitted model' if everyone else listed(models)} must submit {gives}."


def _blinding(spec: ForecastSpec) -> Iterator[str]:
    if deadline := spec.protocol.deadline:
        side = "before" if deadline.startswith("-") else "after"
        yield f"Predictions are due {deadline.lstrip('-')} {side} their origin."
    for length in sorted(set(spec.grace.values())):
        models = listed(sorted(name for name, own in spec.grace.items() if own == length), 12)
        yield f"{models} may submit up to {length} later, but before the round's first outcome."
    if most := spec.protocol.max_cancelled_rounds:
        yield f"Up to {count(most, 'round')} may be cancelled, each before its deadline."
    if spec.prospective:
        yield "A prediction logged after its deadline or its outcome's release is ineligible."
    if spec.protocol.provenance is Provenance.REQUIRED:
        yield "Each submitted row must say when its inputs were available."


def _data(spec: ForecastSpec) -> Iterator[str]:
    first = spec.protocol.revisions is Revisions.FIRST
    which = "first release" if first else "latest release by the cutoff"
    yield f"If an outcome is revised, its {which} is scored."
    if lag := spec.vintage.release_lag:
        yield f"A release counts as available {lag} after its date."
    if (hub := spec.protocol.hub) and hub.target:
        yield f"The hub's target is {hub.target}."


def _sample(spec: ForecastSpec) -> Iterator[str]:
    origins, series, grid = spec.protocol.origins, spec.protocol.series, spec.holdout.grid
    planned = len(grid) - sum(origin in grid for origin in spec.holdout.skipped)
    left_out = [_when(spec, origin) for origin in origins.skipped]
    skipped = f", except {listed(left_out, 8)}" if left_out else ""
    if origins.first and origins.last:
        yield (
            f"There are {count(planned, 'origin')}, one every {origins.every} from "
            f"{_when(spec, origins.first)} to {_when(spec, origins.last)}{skipped}."
        )
    else:
        spacing = f", one every {origins.every}, the last" if planned > 1 else ","
        yield (
            f"Each series has {count(planned, 'origin')}{spacing} "
            f"{count(spec.from_end or 0, 'step')} of {spec.protocol.step} before its own end."
        )
    if end := spec.protocol.season_end:
        yield f"From each, models forecast a series' one outcome, settled at {_when(spec, end)}."
    else:
        yield f"From each, models forecast {listed(spec.horizon_names)} ahead."
    yield from _calendar(spec)
    yield f"The series: {listed(series)}." if series else "Every series in the outcomes is scored."


def _when(spec: ForecastSpec, time: str) -> str:
    return spec.calendar.show(spec.calendar.read(time))


def _calendar(spec: ForecastSpec) -> Iterator[str]:
    calendar, holidays = spec.calendar, spec.protocol.holidays
    if isinstance(calendar, Months):
        yield (
            f"Time is counted in {calendar.name}. Each stands at its last day: its value is known "
            "no sooner, and an origin sees what was available by then."
        )
    elif isinstance(calendar, BusinessDays):
        closed = f", except {listed(holidays, 30)}" if holidays else ""
        yield f"Time is counted in business days: Monday to Friday in {calendar.zone}{closed}."
    elif calendar != FIXED:
        yield f"Time is counted in {calendar.name}."


def _stopping(spec: ForecastSpec) -> Iterator[str]:
    if schedule := spec.protocol.cutoff_schedule:
        yield (
            f"Scores are taken at {count(len(set(schedule)), 'cutoff')}, each on the outcomes "
            f"available by then: {listed(map(when, dict.fromkeys(schedule)), 8)}."
        )
        last = "Tests and verdicts wait for the last," if spec.candidates else "The last is"
        yield f"{last} at {when(schedule[-1])}."
    elif cutoff := spec.protocol.cutoff:
        yield f"The holdout is analysed once, on outcomes available by {when(cutoff)}."
    else:
        yield "The holdout is analysed once, after its last target has passed."


def _measures(spec: ForecastSpec) -> Iterator[str]:
    family = spec.family
    pooling = "pooled with equal weight on each horizon"
    if spec.metrics[spec.primary].pooling is Pooling.ATTEMPTS:
        pooling = "pooled with equal weight on each attempt"
    elif spec.metrics[spec.primary].pooling is not Pooling.HORIZONS:
        pooling = "taken over the horizons of each series and origin, and then averaged"
    yield (
        f"The primary loss is {spec.primary}, {pooling}. Skill is one minus its ratio to that of "
        f"{spec.comparators[0]}."
    )
    if spec.relative:
        share = percent(least_share(spec.decision.min_participation))
        yield (
            f"Models that score {share} of the attempts with an outcome are ranked by "
            f"{RELATIVE}{spec.primary}, which compares every two on the attempts that they share."
        )
    if spec.has_scales:
        season = count(spec.protocol.season or 1, "step")
        yield (
            f"Scaled losses divide by a series' changes over {season}, "
            "in all that was known of it at the origin."
        )
    if family.series_weights:
        yield f"Series are weighted by the pinned table {family.series_weights}."
    if spec.distribution:
        yield from described(spec.distribution)
    if spec.levels:
        yield f"The quantile levels are {listed(spec.levels, 30)}."
    if family.metrics:
        yield f"Tested at each horizon: {listed(family.metrics)}."
    for name, labels in family.strata.items():
        how = f"the pinned table {family.membership}"
        if rule := family.rules.get(name):
            how = f"the {rule.rule} over the last {rule.window}, divided on training data"
        yield f"Every test is repeated for each {name} ({listed(labels, 12)}), assigned by {how}."


def _criteria(spec: ForecastSpec, lower: str) -> Iterator[str]:
    decision = spec.decision
    yield (
        "A candidate is eligible for human review if, against every comparator, its pooled "
        f"{spec.primary} is {lower}, that survives the adjustment, and every guardrail holds."
    )
    if (excess := decision.adverse_origin) != 0 and not spec.over_series:
        by = "at least 100%" if excess is None else percent(excess)
        yield (
            f"The claim must also hold, one-sided at {ADVERSE_SHARE * decision.alpha:g}, with one "
            "adverse origin added. There the candidate is worse by "
            f"{by} of the comparator's mean loss, or as at its worst "
            "origin if that is more."
        )
    loss, direction = decision.max_horizon_regression, decision.max_direction_regression
    if loss is not None:
        yield (
            f"Guardrail: at no horizon may {spec.primary} be more than {percent(loss)} higher, "
            "by its upper bound."
        )
    if direction is not None:
        judged = "upper bound" if decision.direction_guardrail is Judged.BOUND else "estimate"
        yield (
            f"Guardrail: at no horizon may the direction error be more than {points(direction)} "
            f"higher, by its {judged}."
        )
    bounded = loss is not None or (
        direction is not None and decision.direction_guardrail is Judged.BOUND
    )
    level = spec.standard(spec.holdout).claim_level(decision.claim, bounded=bounded)
    if level < decision.alpha:
        yield f"Guardrails take half of alpha, so a claim's adjusted p must be at most {level:g}."
    if loss is None and direction is None:
        yield "The plan sets no guardrail."
    yield OTHER_VERDICTS
