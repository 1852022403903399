"""Completing and checking an items study's settings, and deriving its design from them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from foreseal.errors import InvalidInput
from foreseal.evaluators.items.settings import Logs, Task
from foreseal.evaluators.items.spec import METRICS, SCORE, ItemsSpec, column_of
from foreseal.evaluators.shared.claims import require_coherent
from foreseal.evaluators.shared.family import pooled_tests, require_small_family
from foreseal.evaluators.shared.settings import Better
from foreseal.records import Json
from foreseal.sandbox.entry_points import require_pinned
from foreseal.stats.measures import Metric
from foreseal.study.contract import FINAL, Analysis, Contract, Design, Span
from foreseal.study.names import meets
from foreseal.tables.declared import fold

_THRESHOLD = 0.5
_OF_ROWS = ("model", "item", "benchmark", "seed", "repeat", "status")
RESERVED = (*_OF_ROWS, "cluster", "split", "label", "file", "row", "place")


def design(spec: ItemsSpec) -> Design:
    split, pairs = spec.vintage.split, product(spec.candidates, spec.comparators)
    labels: Json = {"task": spec.task.value, "positive": spec.positive}
    return Design(
        analyses=(Analysis(FINAL, arrives=spec.prospective),),
        tests=tuple(pooled_tests(pairs, spec.family.metrics, spec.same_as)),
        candidate_code=spec.settings.candidates.code,
        weights=spec.settings.candidates.weights,
        earlier_outcomes=spec.vintage.inputs,
        extra_inputs=(*spec.vintage.items, *spec.features.files),
        program=() if spec.functions else None,
        functions=tuple(one.function for one in spec.functions.values()),
        outcome_terms={"task": spec.task.value, "positive": spec.positive or ""},
        measured=measured(spec),
        lineup=tuple(spec.models),
        of_scores=spec.task is Task.SCORES,
        submitted_models=tuple(spec.submitted),
        submission_terms=labels
        | {"classes": spec.classes, "probabilities": spec.needs_probabilities},
        training=Span() if spec.has_training else None,
        split=f"split in {sorted(split.train)}" if split and split.train else None,
        sized_on_training=False,
    )


def measured(spec: ItemsSpec) -> frozenset[str]:
    """Name what the plan opens: the labels' column, or the models whose scores are not known."""
    if spec.task is Task.SCORES:
        return frozenset(fold(model) for model in spec.models if model not in spec.known)
    return frozenset([fold(spec.reading_outcomes.columns.get("label", "label"))])


def complete(contract: Contract) -> Contract:
    spec = ItemsSpec(contract)
    decision, pairs = spec.decision, len(spec.candidates) * len(spec.comparators)
    require_small_family(pairs * len(spec.family.metrics), spec.protocol.bootstrap.replicates)
    require_coherent(decision.claim, decision.margin, decision.min_improvement)
    checks = (_unused, _metric_problems, _model_problems, _data_problems, _feature_problems)
    if problems := [problem for check in checks for problem in check(spec)]:
        raise InvalidInput("The study's fields do not fit together.", problems)
    own = [*_OF_ROWS, *spec.score_columns]
    if spec.task is not Task.SCORES:
        own = ["item", "benchmark", "label", "split"]
    spec.reading_outcomes.check({*own, "cluster", *spec.subgroups})
    spec.reading_predictions.check({*_OF_ROWS, "prediction", "score", "class"})
    spec.reading_features.check({"item", "benchmark"})
    for one in spec.functions.values():
        require_pinned(one.function, spec.settings.candidates.code)
    if spec.task is Task.BINARY and spec.protocol.threshold is None:
        return replace(contract, protocol=contract.protocol | {"threshold": _THRESHOLD})
    return contract


def _unused(spec: ItemsSpec) -> Iterator[str]:
    """Yield the settings that this task would ignore."""
    protocol, labels = spec.protocol, set(METRICS)
    for field, given, tasks in (
        ("protocol.threshold", protocol.threshold is not None, {Task.BINARY}),
        ("protocol.positive", protocol.positive, {Task.BINARY}),
        ("protocol.classes", protocol.classes, {Task.MULTICLASS}),
        ("protocol.failures", spec.failures_are_wrong, set(Task) - {Task.REGRESSION}),
        ("protocol.wrong_score", protocol.wrong_score, {Task.SCORES}),
        ("family.better", spec.family.better, {Task.SCORES}),
        ("vintage.logs", spec.vintage.logs != Logs(), {Task.SCORES}),
        ("candidates.known", spec.known, {Task.SCORES}),
        ("candidates.functions", spec.functions, labels),
        ("candidates.features", spec.feature_headers, labels),
        ("candidates.columns", spec.reading_predictions.columns, labels),
        ("vintage.split", spec.vintage.split, labels),
    ):
        if given and spec.task not in tasks:
            yield f'{field}: has no use with task = "{spec.task}"'
    if protocol.wrong_score and not spec.failures_are_wrong:
        yield 'protocol.wrong_score: applies only with failures = "wrong"'
    for field, declared in (
        ("vintage", spec.reading_outcomes),
        ("candidates", spec.reading_predictions),
        ("candidates.features", spec.reading_features),
    ):
        if declared.repeated_times:
            yield f"{field}.read.repeated_times: no item is chosen by the order of its rows"


def _metric_problems(spec: ItemsSpec) -> Iterator[str]:
    protocol, primary = spec.protocol, spec.measures.get(spec.primary)
    if spec.primary not in spec.family.metrics:
        yield f"family.metrics: must hold {spec.primary!r}, the primary metric"
    for name in (name for name in spec.family.metrics if name not in spec.measures):
        top_k = ["top_5_accuracy and the like"] if spec.task is Task.MULTICLASS else []
        known = ", ".join([*sorted(METRICS[spec.task]), *top_k])
        yield f"family.metrics: {name!r} is not a metric of a {spec.task} task; those are {known}"
    if protocol.better is None:
        if any(
            measure.metric is Metric.MEAN and name not in spec.family.better
            for name, measure in spec.measures.items()
        ):
            yield 'protocol.better: must say whether a score is better "higher" or "lower"'
    elif primary and spec.higher_is_better(spec.primary) != (protocol.better is Better.HIGHER):
        yield f"protocol.better: {spec.primary} is not better {protocol.better}"
    if spec.reads_every_class and not spec.classes:
        yield "protocol.classes: must be given, since a metric reads class probabilities"
    if len(set(spec.classes)) < len(spec.classes):
        yield "protocol.classes: has a class twice"
    for name, measure in spec.measures.items():
        if measure.metric is Metric.TOP_K_ACCURACY and 0 < len(spec.classes) <= measure.k:
            yield f"family.metrics: {name} is always 1 with {len(spec.classes)} classes"
        lacks_wrong = spec.failures_are_wrong and column_of(name) not in protocol.wrong_score
        if measure.metric is Metric.MEAN and lacks_wrong and not spec.higher_is_better(name):
            yield f"protocol.wrong_score: must say what a failure scores in {name!r}"
    for field, names in (
        ("family.better", spec.family.better),
        ("protocol.wrong_score", protocol.wrong_score),
    ):
        for name in (name for name in names if name not in spec.score_columns):
            yield f"{field}: {name!r} is not a score column of family.metrics"
    if protocol.repeats and protocol.repeats < spec.largest_k:
        yield f"protocol.repeats: pass@{spec.largest_k} needs at least {spec.largest_k}"


def _model_problems(spec: ItemsSpec) -> Iterator[str]:
    for name, times in Counter(spec.models).items():
        if times > 1:
            yield f"candidates: {name!r} is in both models and comparators"
    for name in (name for name in spec.known if name not in spec.comparators):
        yield f"candidates.known: {name!r} is not a comparator"
    for name, one in spec.functions.items():
        if name not in spec.models:
            yield f"candidates.functions: {name!r} is not among the models or comparators"
        if one.fit and not spec.has_training:
            yield f"candidates.functions: fitting {name!r} needs vintage.inputs or vintage.split"
    if spec.functions and ((spec.protocol.repeats or 1) > 1):
        yield "protocol.repeats: a pinned function predicts each item once"


def _data_problems(spec: ItemsSpec) -> Iterator[str]:
    vintage, columns = spec.vintage, [*spec.score_columns, *spec.subgroups]
    for name in columns:
        if fold(name) in RESERVED or [*map(fold, columns)].count(fold(name)) > 1:
            yield (
                f"family: the name {name!r} is taken; choose another, and give the file's header "
                "for it in vintage.columns"
            )
    headers = spec.reading_outcomes.columns
    values = {fold(headers.get(name, name)) for name in spec.score_columns or ["label"]}
    for name in ("item", "benchmark", "cluster", "split", *spec.subgroups):
        # What these columns hold is shown before the opening.
        if fold(headers.get(name, name)) in values:
            yield f"vintage.columns: {name!r} cannot be read from a column of outcomes"
    if vintage.split and set(vintage.split.train) & set(vintage.split.test):
        yield "vintage.split: a value is in both train and test"
    if spec.task is not Task.SCORES:
        return
    if vintage.logs.score and SCORE not in spec.score_columns:
        yield 'vintage.logs.score: has no use unless family.metrics has "score" or a pass@k'
    if spec.prospective and not vintage.items:
        yield "vintage.items: must list the items in advance, since their scores come later"
    if vintage.inputs and not spec.known:
        yield "candidates.known: must name the comparators whose scores are in vintage.inputs"
    if spec.prospective and spec.known and not vintage.inputs:
        yield "vintage.inputs: must pin the scores of the known comparators"


def _feature_problems(spec: ItemsSpec) -> Iterator[str]:
    features, labels = spec.features, [*spec.vintage.outcomes, *spec.vintage.inputs]
    if (spec.functions or features.files) and not spec.feature_headers:
        yield "candidates.features: must name the columns, under numbers or text"
    for name in sorted(set(features.numbers) & set(features.text)):
        yield f"candidates.features: {name!r} is in both numbers and text"
    for name in spec.feature_headers.values():
        if fold(name) in {"item", "label", *measured(spec)}:
            yield f"candidates.features: {name!r} names the items or their labels"
    for path, other in product(features.files, labels):
        if meets(path, [other]):
            yield f"candidates.features.files: {path!r} holds labels; leave `files` out to read it"
