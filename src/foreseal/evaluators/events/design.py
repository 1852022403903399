"""Completing and checking an events study's settings, and deriving its design from them."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product

from foreseal import limits
from foreseal.errors import InvalidInput
from foreseal.evaluators.events.settings import OwnSplit, SeriesFrom, Unit
from foreseal.evaluators.events.spec import (
    IRREGULAR,
    MEASURED,
    PRIMARY,
    TRAIN,
    VALIDATION,
    Dates,
    EventsSpec,
)
from foreseal.evaluators.shared.claims import require_coherent
from foreseal.evaluators.shared.family import pooled_tests, require_small_family
from foreseal.records import Json
from foreseal.sandbox.entry_points import require_pinned
from foreseal.study.contract import FINAL, Analysis, Contract, Design, Span
from foreseal.study.names import meets
from foreseal.study.verdict import Claim
from foreseal.tables.declared import fold
from foreseal.times import micros, parse_instant
from foreseal.words import listed

MOST_MODELS_TIMES_REPLICATES = 10_000_000
_VALIDATION_FRACTION = 0.2
# A step of any allowed length beyond these is still a date.
_YEARS = range(200, 9801)


def design(spec: EventsSpec) -> Design:
    split = spec.protocol.split
    ends = [own.test_until for own in (split, *split.series.values())]
    final = Analysis(
        FINAL,
        due=max(map(parse_instant, filter(None, ends)), default=None),
        scored=spec.scored,
        released=spec.released,
        arrives=spec.prospective,
    )
    origin, rule = spec.dates("").test_from, _rule(spec)
    own_terms = {"periods": rule} if rule else {}
    declared = spec.reading_labels.columns
    beside = (*spec.feature_files, *spec.settings.candidates.weights)
    pairs = product(spec.candidates, spec.comparators)
    return Design(
        analyses=(final,),
        tests=tuple(pooled_tests(pairs, spec.family.metrics, spec.same_as, spec.never)),
        candidate_code=spec.settings.candidates.code,
        weights=spec.settings.candidates.weights,
        earlier_outcomes=spec.vintage.inputs,
        extra_inputs=tuple(dict.fromkeys((*spec.feature_files, *spec.vintage.times))),
        program=() if spec.detectors else None,
        functions=tuple(detector.function for detector in spec.detectors.values()),
        outcome_terms={
            "step in microseconds": spec.step,
            "test_from's offset from a whole step": origin % spec.step
            if origin and spec.step
            else 0,
        }
        | own_terms,
        measured=frozenset(fold(declared[name]) for name in MEASURED if name in declared) or None,
        submitted_models=tuple(spec.submitted),
        deadline=spec.protocol.deadline,
        submission_terms={
            "step": spec.step,
            "train_from": split.train_from,
            "test_from": split.test_from,
            "test_until": split.test_until,
        }
        | _series_terms(spec),
        training=_training(spec),
        split=rule,
        undivided=tuple(name for name in beside if not meets(name, spec.vintage.times)),
        # Outcomes that are yet to arrive may be of any series.
        series_as_pinned=not spec.prospective,
    )


def _rule(spec: EventsSpec) -> str | None:
    """Return the digest of what divides each series, where dates alone do not tell the sides."""
    if not spec.has_own_periods:
        return None
    split = spec.protocol.split
    starts = {name: own.test_from for name, own in split.series.items()}
    terms = [spec.protocol.step, spec.protocol.series_from.value, split.leading_share]
    rule = json.dumps([*terms, split.test_from, starts, spec.vintage.times], sort_keys=True)
    return hashlib.sha256(rule.encode()).hexdigest()


def _series_terms(spec: EventsSpec) -> Json:
    """Return the settings of series that decide which submitted rows are kept, if any is used."""
    own = spec.protocol.split.series
    terms = {
        "series": spec.series,
        "by_file": spec.protocol.series_from is SeriesFrom.FILE,
        "dates": {
            name: [one.train_from, one.test_from, one.test_until] for name, one in own.items()
        },
    }
    return {name: value for name, value in terms.items() if value}


def _training(spec: EventsSpec) -> Span | None:
    def before_test(dates: Dates) -> tuple[int | None, int | None]:
        return dates.first, None if dates.test_from is None else dates.test_from - max(spec.step, 1)

    span = spec.span(before_test)
    return None if span.first and span.last and span.first > span.last else span


def complete(contract: Contract) -> Contract:
    spec = EventsSpec(contract)
    _require_within_limits(spec)
    checks = (_time_problems, _series_problems, _model_problems, _rule_problems, _detector_problems)
    if problems := [problem for check in checks for problem in check(spec)]:
        raise InvalidInput("The study's fields do not fit together.", problems)
    require_coherent(spec.decision.claim, spec.decision.margin, spec.decision.min_improvement)
    spec.reading_labels.check({"series", "time", "label", "start", "end", "masked"})
    spec.reading_scores.check({"model", "series", "time", "score", "latency_us"})
    spec.reading_features.check({"series", "time", *spec.feature_names})
    for detector in spec.detectors.values():
        require_pinned(detector.function, spec.settings.candidates.code)
    for dates in map(spec.dates, ["", *spec.protocol.split.series]):
        spec.require_few_steps(dates, dates.test_from if dates.first is None else dates.first)
    return _with_defaults(spec)


def _with_defaults(spec: EventsSpec) -> Contract:
    """Return the contract with the defaults that depend on other fields written out."""
    contract, split = spec.contract, spec.protocol.split
    protocol = contract.protocol
    if split.validation_fraction is None and (split.validation_from is None or split.series):
        fraction = {"validation_fraction": _VALIDATION_FRACTION}
        protocol = protocol | {"split": protocol["split"] | fraction}
    candidates = spec.settings.candidates
    threshold_on = {
        name: TRAIN if name in spec.comparators else VALIDATION
        for name in spec.models
        if name not in candidates.fixed_threshold
    }
    threshold_on |= {name: period.value for name, period in candidates.threshold_on.items()}
    return replace(
        contract, protocol=protocol, candidates=contract.candidates | {"threshold_on": threshold_on}
    )


def _require_within_limits(spec: EventsSpec) -> None:
    replicates = spec.protocol.bootstrap.replicates
    # A falsification rule is resampled like a test.
    rules = sum(len(spec.rule_pairs(rule)) for rule in spec.protocol.falsification)
    require_small_family(spec.standard.family_size + rules, replicates)
    limits.require_within(
        "Replicates times models", replicates * len(spec.models), MOST_MODELS_TIMES_REPLICATES
    )


def _time_problems(spec: EventsSpec) -> Iterator[str]:
    protocol, split = spec.protocol, spec.protocol.split
    if not spec.step and protocol.step != IRREGULAR:
        yield "protocol.step: must be longer than zero"
    if protocol.step == IRREGULAR and spec.max_gap == 0:
        yield "protocol.max_gap: 0s would make each irregular row an event of its own"
    if micros(protocol.deadline) and not spec.prospective:
        yield 'protocol.deadline: applies only with timing = "prospective"'
    if split.validation_from and split.validation_fraction is not None and not split.series:
        yield "protocol.split: give validation_from or validation_fraction, not both"
    if split.leading_share is not None:
        if split.train_from or split.validation_from or split.test_from or split.test_until:
            yield "protocol.split: give leading_share or dates, not both"
    elif not (split.test_from and split.test_until):
        is_partial = (
            split.test_from or split.test_until or split.train_from or split.validation_from
        )
        if is_partial or not split.series:
            yield "protocol.split: needs test_from and test_until, or leading_share"
        elif undated := sorted(set(protocol.series or ()) - set(split.series)):
            yield f"protocol.split.series: has no dates for {listed(undated, 5)}"
    yield from _order_problems("protocol.split", split)
    for name, own in split.series.items():
        yield from _order_problems(f"protocol.split.series.{name}", own)


def _order_problems(where: str, split: OwnSplit) -> Iterator[str]:
    bounds = {
        "train_from": split.train_from,
        "validation_from": split.validation_from,
        "test_from": split.test_from,
        "test_until": split.test_until,
    }
    given = {name: parse_instant(text) for name, text in bounds.items() if text}
    for name, moment in given.items():
        if moment.year not in _YEARS:
            yield f"{where}.{name}: must be between the years {_YEARS[0]} and {_YEARS[-1]}"
    for earlier, later in pairwise(given):
        if given[earlier] >= given[later]:
            yield f"{where}.{later}: must be later than {earlier}"


def _series_problems(spec: EventsSpec) -> Iterator[str]:
    protocol, split, candidates = spec.protocol, spec.protocol.split, spec.settings.candidates
    if spec.has_own_periods and spec.prospective:
        yield "protocol.split: in a prospective study, all series have the same dates"
    if split.leading_share is not None and spec.vintage.inputs and not spec.vintage.times:
        yield "vintage.inputs: beside leading_share they need vintage.times, to give each length"
    if others := [name for name in split.series if not spec.takes(name)]:
        yield f"protocol.split.series: {listed(others, 5)} must be in protocol.series too"
    tables = any(isinstance(fixed, dict) for fixed in candidates.fixed_threshold.values())
    is_used = spec.series or split.series or tables or candidates.threshold_by_series
    if protocol.series_from is SeriesFrom.NONE and (is_used or spec.unit is Unit.SERIES):
        yield 'protocol.series_from: is "none", but other settings are about series'
    if spec.unit is Unit.SERIES and protocol.bootstrap.short_block_reason:
        yield "protocol.bootstrap.short_block_reason: applies only where days are resampled"
    for name in sorted(candidates.fixed_threshold.keys() & set(candidates.threshold_by_series)):
        yield f"candidates: {name!r} is in both threshold_by_series and fixed_threshold"
    for path in filter(lambda path: _holds_labels(spec, path), spec.vintage.times):
        yield f"vintage.times: {path!r} holds labels; keep the times apart"


def _holds_labels(spec: EventsSpec, path: str) -> bool:
    return meets(path, [*spec.vintage.outcomes, *spec.vintage.inputs])


def _model_problems(spec: EventsSpec) -> Iterator[str]:
    candidates, counts = spec.settings.candidates, Counter(spec.models)
    for name, count in counts.items():
        if count > 1:
            yield f"candidates: {name!r} is in more than one of models, comparators and variants"
    for field, names in (
        ("threshold_on", candidates.threshold_on),
        ("threshold_by_series", candidates.threshold_by_series),
        ("fixed_threshold", candidates.fixed_threshold),
        ("raw_scores", candidates.raw_scores),
        ("detectors", candidates.detectors),
    ):
        for name in (name for name in names if name not in counts):
            yield f"candidates.{field}: {name!r} is not among the models, comparators or variants"
    for name in sorted(candidates.threshold_on.keys() & candidates.fixed_threshold.keys()):
        yield f"candidates: {name!r} is in both threshold_on and fixed_threshold"
    if PRIMARY not in spec.family.metrics:
        yield f"family.metrics: must hold {PRIMARY!r}, the primary metric"


def _rule_problems(spec: EventsSpec) -> Iterator[str]:
    for index, rule in enumerate(spec.protocol.falsification):
        where, pairs = f"protocol.falsification[{index}]", spec.rule_pairs(rule)
        for field, name in (("model", rule.model), ("against", rule.against)):
            if name and name not in spec.models:
                yield f"{where}.{field}: {name!r} is not a model, comparator or variant"
        if not pairs:
            yield f"{where}: sets a model against itself"
        if rule.rule.reads_validation and not rule.against:
            yield f"{where}: needs `against`, the model without the features under study"
        if rule.model in spec.comparators and rule.against in spec.candidates:
            yield f"{where}: name the candidate as `model` and the comparator as `against`"
        needs_difference = rule.metric == PRIMARY and not rule.rule.reads_validation
        if spec.can_bar(rule) and needs_difference and spec.decision.claim is not Claim.BETTER:
            yield (
                f"{where}: fires unless {PRIMARY} differs, which the claim "
                f'"{spec.decision.claim}" does not need; remove the rule'
            )
        if any(spec.never(rule.metric, *pair) for pair in pairs):
            yield f"{where}: brier does not apply to a model in candidates.raw_scores"


def _detector_problems(spec: EventsSpec) -> Iterator[str]:
    if bool(spec.detectors) != bool(spec.feature_files):
        yield "candidates: detectors and features.files go together"
    if spec.detectors and spec.prospective:
        yield "candidates.detectors: features are pinned now, so a prospective study cannot use any"
    for path in filter(lambda path: _holds_labels(spec, path), spec.feature_files):
        yield f"candidates.features.files: {path!r} holds labels; keep the features apart"
    reserved = {"time", "label", "row", "file"}
    if spec.protocol.series_from is not SeriesFrom.NONE:
        reserved.add("series")
    for name in spec.feature_names:
        if name.casefold() in reserved:
            yield f"candidates.detectors: a feature cannot be called {name!r}"
