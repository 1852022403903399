"""From a forecast study's settings to its analyses and tests, and completing those settings."""

from collections.abc import Collection, Iterator
from copy import deepcopy
from datetime import UTC, datetime
from itertools import pairwise, product

from foreseal import limits
from foreseal.calendars import EARLIEST, FIXED, LATEST, Days
from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.layouts import (
    hub_layout,
    is_derived,
    measured_name,
    outcome_layouts,
    wide_layout,
)
from foreseal.evaluators.forecast.outputs import misfits, write_distribution
from foreseal.evaluators.forecast.settings import (
    Measure,
    Revisions,
    Scale,
    Unit,
)
from foreseal.evaluators.forecast.spec import (
    ANY_DATE,
    LOSSES,
    SEASONAL_LOSSES,
    SHADOW,
    BaselineKind,
    ForecastSpec,
    Stage,
    baseline_named,
    defined_metrics,
    usual_output,
)
from foreseal.evaluators.forecast.timeline import write_timeline
from foreseal.evaluators.shared.claims import require_coherent
from foreseal.evaluators.shared.family import planned_test, require_small_family
from foreseal.evaluators.shared.settings import PValue
from foreseal.records import Json
from foreseal.sandbox.entry_points import require_pinned
from foreseal.study.contract import FINAL, Analysis, Contract, Design, Span
from foreseal.study.findings import PlannedTest
from foreseal.study.footprint import hull
from foreseal.times import DAY, to_micros

MOST_ORIGINS = 5_000_000
MOST_PREDICTED_VALUES = 500_000_000
MOST_WINDOW_STEPS = 100_000
_YEARS = tuple(to_micros(datetime(year, 1, 1, tzinfo=UTC)) for year in (500, 9500))


def design(spec: ForecastSpec) -> Design:
    membership, header = spec.family.membership, spec.reading_outcomes.columns.get("value")
    cluster = spec.protocol.bootstrap.cluster
    return Design(
        analyses=tuple(_analysis(spec, name, *when) for name, when in schedule(spec).items()),
        tests=tuple(_planned_tests(spec)),
        candidate_code=spec.settings.candidates.code,
        weights=spec.settings.candidates.weights,
        family_files=tuple(filter(None, (membership, spec.family.series_weights))),
        earlier_outcomes=spec.vintage.inputs,
        program=() if spec.functions else None,
        functions=tuple(spec.functions.values()),
        outcome_terms={
            **_step_terms(spec),
            "scale": spec.scale.value,
            "units.outcomes": spec.protocol.units.outcomes.value,
            "hub": spec.contract.protocol["hub"],
            **_target_terms(spec),
            **({"bootstrap.cluster": cluster} if cluster else {}),
        },
        measured=frozenset([measured_name(header, spec.protocol)])
        if header and not is_derived(spec.protocol)
        else None,
        submitted_models=tuple(spec.submitted),
        open_roster=spec.is_open,
        public_outcomes=spec.has_public_outcomes,
        deadline=spec.protocol.deadline,
        grace=spec.grace,
        model_terms=_model_terms(spec),
        submission_terms=_submission_terms(spec),
        training=training_span(spec),
    )


def _step_terms(spec: ForecastSpec) -> Json:
    if spec.from_end:
        return _calendar_terms(spec) | {"step": spec.protocol.step, "origins": _given_origins(spec)}
    offset = spec.holdout.first % spec.step
    if spec.calendar == FIXED:
        return {"step in microseconds": spec.step, "origins' offset from a whole step": offset}
    return _calendar_terms(spec) | {
        "step": spec.calendar.duration(spec.step),
        "origins' offset from a whole step": offset // spec.calendar.width,
    }


def _given_origins(spec: ForecastSpec) -> Json:
    return {key: one for key, one in spec.contract.protocol["origins"].items() if one is not None}


def _target_terms(spec: ForecastSpec) -> Json:
    """Return what outcomes and predictions are read by, unless they are numbers at horizons."""
    protocol = spec.contract.protocol
    terms = {} if spec.season_end is None else {"season_end": protocol["season_end"]}
    if given := protocol["distribution"]:
        terms["distribution"] = {key: given[key] for key in given.keys() - {"floor", "ordered"}}
    return terms


def _calendar_terms(spec: ForecastSpec) -> Json:
    if spec.calendar == FIXED:
        return {}
    # The time of step zero tells the time of day at which days stand.
    zero = spec.calendar.time_of(0) if isinstance(spec.calendar, Days) else None
    return {
        "calendar": [spec.calendar.name, spec.protocol.time_zone, zero],
        "holidays": list(spec.protocol.holidays),
    }


def _model_terms(spec: ForecastSpec) -> Json:
    terms: Json = {"outputs": {model: spec.output(model).value for model in spec.submitted}}
    if spec.is_open:
        terms["closed to"] = sorted(spec.functions)
    return terms


def _submission_terms(spec: ForecastSpec) -> Json:
    """Return all that decides which rows of a submission are stored, and what they mean."""
    protocol, candidates = spec.contract.protocol, spec.contract.candidates
    shadow = spec.protocol.shadow
    stored = ("horizons", "series", "quantiles", "provenance", "hub", "units")
    return (
        {name: protocol[name] for name in stored}
        | {"origins": _given_origins(spec)}
        | _calendar_terms(spec)
        | _target_terms(spec)
        | {
            "shadow": {"first": shadow.first, "days": shadow.days} if shadow else None,
            "columns": candidates["columns"],
            "read": candidates["read"],
        }
    )


def schedule(spec: ForecastSpec) -> dict[str, tuple[Stage, int]]:
    """Return each analysis with its stage and the time by which its outcomes must be available."""
    analyses: dict[str, tuple[Stage, int]] = {}
    for stage in spec.stages:
        if len(stage.cutoffs) > 1:
            analyses |= {cutoff: (stage, spec.calendar.read(cutoff)) for cutoff in stage.cutoffs}
        else:
            cutoff = spec.calendar.read(stage.cutoffs[0]) if stage.cutoffs else LATEST
            analyses[SHADOW if stage is spec.shadow else FINAL] = (stage, cutoff)
    return analyses


def training_span(spec: ForecastSpec) -> Span | None:
    if spec.from_end:
        return spec.span(EARLIEST, spec.holdout.first)
    if spec.training is None:
        return None
    first = spec.reads_from if spec.has_scales else earliest_read(spec, spec.training.start)
    return spec.span(first, spec.holdout.grid.start - 1)


def scored_span(spec: ForecastSpec) -> Span:
    """Return all the targets that the plan's analyses may score."""
    return hull(_analysis(spec, name, *when).scored for name, when in schedule(spec).items())


def _analysis(spec: ForecastSpec, name: str, stage: Stage, cutoff: int) -> Analysis:
    last = spec.last_target(stage, cutoff)
    # Until a target has passed, a span is one instant that holds none.
    scored = (cutoff, cutoff) if last is None else (stage.first + min(spec.horizons), last)
    if last is not None and spec.season_end is not None:
        # Such an outcome sums up the whole season.
        scored = stage.first, last
    released = released_times(spec, stage, cutoff) or scored
    due = None
    if not spec.from_end:
        due = spec.calendar.moment(spec.maturity(stage) if cutoff == LATEST else cutoff)
    return Analysis(
        id=name,
        due=due,
        scored=spec.span(*scored),
        released=spec.span(released[0], max(released[1], scored[1])),
        arrives=stage is spec.shadow or spec.prospective,
        reads_ahead=bool(spec.family.rules or spec.choices) or _holds_unfinished_returns(spec),
    )


def released_times(spec: ForecastSpec, stage: Stage, cutoff: int) -> tuple[int, int] | None:
    """Return the first and last time whose outcomes an analysis reads, or None if it reads none."""
    last = spec.last_target(stage, cutoff)
    # Before a stage is complete, some facts rest on outcomes later than its last scored target.
    if spec.family.rules or spec.choices:
        # Every origin gets its stratum and its fold, from what is known by the cutoff.
        last = max(EARLIEST if last is None else last, min(cutoff, stage.last))
    if _holds_unfinished_returns(spec) and cutoff >= stage.first:
        # The first values to which the next vintage is held include those of unfinished returns.
        last = min(cutoff, stage.last + max(spec.horizons))
    if last is None:
        return None
    return min(_earliest_released(spec, stage), last), last


def _holds_unfinished_returns(spec: ForecastSpec) -> bool:
    holds_first = spec.prospective and spec.protocol.revisions is Revisions.FIRST
    return holds_first and spec.scale is Scale.LOG_RETURN


def _earliest_released(spec: ForecastSpec, stage: Stage) -> int:
    if spec.functions or spec.has_scales:
        return spec.reads_from
    trained = any(baseline.trained for baseline in spec.baselines.values())
    if spec.training is not None and (trained or spec.family.rules):
        return earliest_read(spec, spec.training.start)
    return max(stage.first - _lookback(spec), spec.reads_from)


def earliest_read(spec: ForecastSpec, first_training_origin: int) -> int:
    """Return the earliest time that is read for the training origins."""
    if spec.reads_from != EARLIEST:
        return spec.reads_from
    return first_training_origin - _lookback(spec)


def _lookback(spec: ForecastSpec) -> int:
    """Return how far before an origin the baselines and rules read, if no value is missing."""
    if not (spec.baselines or spec.family.rules):
        return 0
    # They count from the latest step that is published, and a horizon of zero hides the origin's.
    first = spec.holdout.first
    if spec.from_end and spec.calendar.has_clock:
        first = spec.calendar.read(ANY_DATE)
    hidden = max(first - spec.last_published_by(first), int(0 in spec.horizons))
    return spec.longest_window + -(-hidden // spec.step) * spec.step


def _planned_tests(spec: ForecastSpec) -> Iterator[PlannedTest]:
    for pair in product(spec.candidates, spec.comparators):
        cells = spec.cells(*pair)
        for stratum, (cell, first) in product([None, *spec.strata], cells.items()):
            same_as = None if first == cell else planned_test(*pair, *first, stratum).id
            yield planned_test(*pair, *cell, stratum, spec.never(*pair, cell[0]), same_as)


def complete(contract: Contract) -> Contract:
    contract = deepcopy(contract)
    _write_defaults(contract)
    spec = ForecastSpec(contract)
    _refuse_misfits([*_panel(spec), *misfits(spec)])
    _refuse_misfits([*_origins(spec), *_scale(spec), *_models(spec), *_metrics(spec)])
    require_coherent(spec.decision.claim, spec.decision.margin, spec.decision.min_improvement)
    _require_within_limits(spec)
    _refuse_misfits([*_periods(spec), *_windows(spec), *_strata(spec)])
    _check_declarations(spec)
    for function in spec.functions.values():
        require_pinned(function, spec.settings.candidates.code)
    return contract


def _refuse_misfits(problems: list[str]) -> None:
    if problems:
        raise InvalidInput("The study's fields do not fit together.", dict.fromkeys(problems))


def _write_defaults(contract: Contract) -> None:
    """Fill in the stored JSON, which fits the typed settings only afterwards."""
    calendar = write_timeline(contract)
    protocol, candidates = contract.protocol, contract.candidates
    protocol["quantiles"].sort()
    write_distribution(protocol)
    if shadow := protocol["shadow"]:
        shadow["min_pairs"] = shadow["min_pairs"] or protocol["decision"]["min_pairs"]
    contract.family["metrics"] = contract.family["metrics"] or [protocol["primary"]]
    usual = usual_output(protocol).value
    for name in candidates["models"] + candidates["comparators"]:
        is_built_in = baseline_named(name, calendar, protocol["season"] or 0)
        candidates["outputs"].setdefault(name, "point" if is_built_in else usual)


def _panel(spec: ForecastSpec) -> Iterator[str]:
    protocol = spec.protocol
    if protocol.bootstrap.cluster and not spec.over_series:
        yield 'protocol.bootstrap.cluster: it needs over = "series"'
    if spec.over_series and spec.decision.p_value is PValue.PERCENTILE:
        yield "protocol.decision.p_value: series are tested by Student's t, and not by percentiles"
    if not spec.from_end:
        return
    if max(spec.horizons) > spec.from_end * spec.step:
        yield (
            "protocol.origins.from_end: the longest horizon reaches past each series' end; "
            "raise from_end, or shorten the horizons"
        )
    dated = {
        "protocol.timing": spec.prospective,
        "protocol.origins.except": protocol.origins.skipped,
        "protocol.deadline": protocol.deadline,
        "protocol.cutoff": protocol.cutoff,
        "protocol.cutoff_schedule": protocol.cutoff_schedule,
        "protocol.shadow": protocol.shadow,
        "protocol.selection": protocol.selection,
        "protocol.walk_forward": protocol.walk_forward,
        "family.rules": spec.family.rules,
    }
    for name in (name for name, given in dated.items() if given):
        yield f"{name}: it needs origins that all series share, so give origins.first and last"


def _origins(spec: ForecastSpec) -> Iterator[str]:
    protocol = spec.protocol
    for field, interval in (("origins", protocol.origins), ("selection", protocol.selection)):
        if interval and interval.first and interval.last:
            length = spec.calendar.read(interval.last) - spec.calendar.read(interval.first)
            if length < 0:
                yield f"protocol.{field}: last is before first"
            elif length % spec.every:
                yield f"protocol.{field}: last is not a whole number of `every` after first"
                if spec.calendar == FIXED and spec.every % DAY == 0 and length % DAY:
                    yield "protocol.time_zone: set it to count local days across a change of clocks"
    holdout = spec.holdout
    for text in spec.protocol.origins.skipped:
        if spec.calendar.read(text) not in holdout.grid:
            yield f"protocol.origins.except: {text} is not one of the origins"
    if holdout.grid and len(holdout.skipped) >= len(holdout.grid):
        yield "protocol.origins.except: no origin is left"
    times = range(*map(spec.calendar.position, _YEARS))
    ends = [end for stage in spec.stages for end in (stage.grid.start, stage.grid.stop)]
    if spec.calendar.has_clock and not spec.from_end and any(end not in times for end in ends):
        yield "protocol.origins: origins must lie between the years 500 and 9500"
    if len(set(spec.horizons)) < len(spec.horizons):
        yield "protocol.horizons: two of them are the same length"
    if spec.step == 0 or any(length % spec.step for length in [spec.every, *spec.horizons]):
        yield "protocol.step: it must divide origins.every and every horizon"
    schedule = spec.protocol.cutoff_schedule or ()
    if schedule and spec.protocol.cutoff:
        yield "protocol: give cutoff or cutoff_schedule, not both"
    for earlier, later in pairwise(schedule):
        if spec.calendar.read(later) < spec.calendar.read(earlier):
            yield f"protocol.cutoff_schedule: it must be non-decreasing; {later} follows {earlier}"


def _scale(spec: ForecastSpec) -> Iterator[str]:
    units = spec.protocol.units
    if spec.scale is not Scale.LOG_RETURN and Unit.LOG_RETURN in (
        units.outcomes,
        units.predictions,
    ):
        yield 'protocol.units: log returns need scale = "log_return"'
    lacks_prices = units.outcomes is Unit.LOG_RETURN and units.predictions is Unit.VALUE
    if lacks_prices and (spec.takes_submissions or spec.functions):
        yield "protocol.units: without prices in the outcomes, predictions must be log returns too"
    if spec.scale is Scale.LOG_RETURN and 0 in spec.horizons:
        yield "protocol.horizons: a log return over a horizon of zero is always zero"
    if any(higher - lower < 1e-6 for lower, higher in pairwise(spec.levels)):
        yield "protocol.quantiles: levels must differ by at least 0.000001"


def _models(spec: ForecastSpec) -> Iterator[str]:
    candidates = spec.settings.candidates
    for name in sorted(set(spec.candidates) & set(spec.comparators)):
        yield f"candidates: {name!r} is both a model and a comparator"
    for field, named in (("outputs", candidates.outputs), ("functions", candidates.functions)):
        for name in sorted(named.keys() - set(spec.models)):
            yield f"candidates.{field}: {name!r} is not among the models or comparators"
    if spec.grace and not spec.protocol.deadline:
        yield "candidates.grace: it counts from protocol.deadline, and the plan has none"
    for name in sorted(spec.grace.keys() - set(spec.submitted)):
        if name in spec.models or not spec.is_open:
            yield f"candidates.grace: {name!r} is not a model that submits"
    for name in spec.models:
        if name in spec.baselines and (spec.gives_quantiles(name) or name in spec.functions):
            yield f"candidates: {name!r} is a built-in point baseline; give your model another name"
        elif spec.gives_quantiles(name) and not spec.levels:
            yield f"candidates.outputs: {name!r} gives quantiles, but protocol.quantiles is empty"
    if not (spec.candidates or spec.is_open or spec.comparators[1:]):
        yield 'candidates.models: name a model to test, or set participants = "open"'
    if spec.shadow and not spec.candidates:
        yield "protocol.shadow: it retests candidates, and the plan has none"
    if bool(spec.functions) != bool(candidates.code):
        yield "candidates: functions and code go together; code lists the functions' files"


def _metrics(spec: ForecastSpec) -> Iterator[str]:
    family, defined = spec.family.metrics, defined_metrics(spec.protocol)
    if spec.has_scales and spec.protocol.units.outcomes is Unit.LOG_RETURN:
        scaled = ", ".join(SEASONAL_LOSSES)
        yield f"protocol.units.outcomes: the scales of {scaled} need values, not log returns"
    losses = [name for name, metric in defined.items() if metric.kind in LOSSES]
    if spec.primary not in losses:
        known = ", ".join(losses)
        yield f"protocol.primary: {spec.primary!r} is not one of this protocol's losses: {known}"
    for name in family:
        if name not in spec.metrics and name != spec.primary:
            known = ", ".join(defined)
            yield f"family.metrics: {name!r} is not one of this protocol's metrics: {known}"


def require_few_enough_attempts(
    spec: ForecastSpec, series: int, models: Collection[str] = ()
) -> None:
    """Hold some models to the limit; by default the plan's own, whoever else has joined."""
    origins = sum(len(stage.grid) for stage in spec.stages)
    attempts = origins * len(spec.horizons) * series * len(models or spec.registered)
    values = attempts * len(spec.value_columns)
    limits.require_within(
        "The number of planned points and quantiles", values, MOST_PREDICTED_VALUES
    )


def _require_within_limits(spec: ForecastSpec) -> None:
    # Training origins run up to the last stage, through any gap before it.
    first = spec.training.start if spec.training else spec.holdout.grid.start
    last = spec.stages[-1].grid.stop
    limits.require_within("The number of origins", (last - first) // spec.every, MOST_ORIGINS)
    require_few_enough_attempts(spec, len(spec.protocol.series or [""]))
    require_small_family(spec.planned_tests, spec.protocol.bootstrap.replicates)


def _periods(spec: ForecastSpec) -> Iterator[str]:
    holdout, longest = spec.holdout, max(spec.horizons)
    if spec.selection and spec.selection.last + longest >= holdout.grid.start:
        yield "protocol.selection: its last target must come before the holdout's first origin"
    if spec.selection and spec.selection.first < spec.reads_from:
        yield "protocol.selection: it starts before walk_forward.train_from"
    if spec.shadow and spec.shadow.first <= holdout.last + longest:
        yield "protocol.shadow: its first origin must come after the holdout's last target"
    walk = spec.protocol.walk_forward
    trained = [name for name, baseline in spec.baselines.items() if baseline.trained]
    if walk is None:
        for name in trained:
            yield f"protocol.walk_forward: {name} needs this table, with train_from and fold"
        return
    fold, purge, embargo = map(spec.calendar.length, (walk.fold, walk.purge, walk.embargo))
    if fold < spec.every:
        yield "protocol.walk_forward.fold: it is shorter than the time between origins"
    if purge < longest:
        yield "protocol.walk_forward.purge: it is shorter than the longest horizon"
    nested = any(choice.trained for choice in spec.choices)
    if spec.reads_from >= holdout.grid.start - purge - embargo - (fold if nested else 0):
        needs = "one fold, the purge and the embargo" if nested else "the purge and the embargo"
        yield f"protocol.walk_forward.train_from: it must precede the origins by more than {needs}"
    for name in walk.choices:
        if name == BaselineKind.BEST_SIMPLE or not spec.baseline(name):
            yield f"protocol.walk_forward.choices: {name!r} is not a baseline that can be chosen"


def _windows(spec: ForecastSpec) -> Iterator[str]:
    step = spec.protocol.step
    windows = [
        (f"the baseline {baseline.name}{place}", baseline.window, 1)
        for baselines, place in (
            (spec.baselines.values(), ""),
            (spec.choices, " in protocol.walk_forward.choices"),
        )
        for baseline in baselines
        if baseline.kind is not BaselineKind.PERSISTENCE and not baseline.trained
    ]
    windows += [
        (
            f"family.rules.{name}",
            spec.calendar.length(rule.window),
            2 if rule.rule is Measure.VOLATILITY else 1,
        )
        for name, rule in spec.family.rules.items()
    ]
    for what, window, least in windows:
        if window % spec.step or not least <= window // spec.step <= MOST_WINDOW_STEPS:
            yield (
                f"{what}: its window must be a whole number of steps of {step}, from {least} to "
                f"{MOST_WINDOW_STEPS:,}; change it, or set protocol.step to the outcomes' spacing"
            )


def _strata(spec: ForecastSpec) -> Iterator[str]:
    family = spec.family
    for name in sorted(family.rules.keys() - family.strata.keys()):
        yield f"family.rules.{name}: family.strata gives no labels for it"
    if family.rules and not spec.training:
        yield "family.rules: cutpoints need training data; add protocol.walk_forward or selection"
    listed = sorted(family.strata.keys() - family.rules.keys())
    if listed and not family.membership:
        yield f"family.strata: {', '.join(listed)} must have a rule or a membership file"
    if family.membership and not listed:
        yield "family.membership: none of family.strata is left for this file to assign"
    for name in sorted({"origin_at", "series", "row"}.intersection(listed)):
        yield f"family.strata: the name {name!r} is reserved in a membership file"


def _check_declarations(spec: ForecastSpec) -> None:
    predicted = [*wide_layout(spec.protocol), *hub_layout(spec.protocol)]
    observed = outcome_layouts(spec.protocol)[0]
    spec.reading_predictions.check({column.name for column in predicted})
    spec.reading_outcomes.check({column.name for column in observed})
    for number, one in enumerate(spec.vintage.exclude):
        if [one.available_at, one.source_release_id, one.file].count(None) != 2:
            raise InvalidInput(
                f"vintage.exclude[{number}] must name its release by exactly one of"
                " available_at, source_release_id, file."
            )
    weight = ["weight"] if spec.family.series_weights else []
    spec.reading_membership.check({"origin_at", "series", *spec.family.strata, *weight})
