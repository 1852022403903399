"""An items study's settings read as models, metrics and claims. Nothing here loads an array."""

import re
from functools import cached_property

from foreseal.evaluators.items.settings import Failures, ItemsSettings, Task
from foreseal.evaluators.shared.settings import Better
from foreseal.stats.measures import AREAS, LOSSES, OF_CONFUSION, OF_RESIDUALS, Measure, Metric
from foreseal.study.contract import Contract
from foreseal.study.settings import Timing
from foreseal.tables import Declared

SCORE = "score"
"""The score column that pass@k reads."""
MOST_STRATA = 2_000
MOST_SEEDS = 100

_OF_CLASSES = OF_CONFUSION | {Metric.ACCURACY, Metric.LOG_LOSS, Metric.BRIER}
METRICS = {
    Task.BINARY: _OF_CLASSES | AREAS,
    Task.MULTICLASS: _OF_CLASSES,
    Task.REGRESSION: OF_RESIDUALS | {Metric.ABSOLUTE_ERROR},
}
"""By task, the metrics that a study file names as they are."""
_OF_PROBABILITIES = {Metric.LOG_LOSS, Metric.BRIER, Metric.TOP_K_ACCURACY}
_TWINS = {Task.SCORES: (SCORE, "pass@1"), Task.MULTICLASS: ("f1", "macro_f1")}
_PASS_AT_K = re.compile(r"pass@([1-9][0-9]{0,5})")
_TOP_K = re.compile(r"top_([1-9][0-9]{0,3})_accuracy")


class ItemsSpec:
    """An items study's settings, with what follows from them."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.settings = settings = ItemsSettings.of(contract)
        self.protocol, self.decision = settings.protocol, settings.protocol.decision
        self.family, self.vintage = settings.family, settings.vintage
        self.task, self.primary = self.protocol.task, self.protocol.primary
        self.positive, self.subgroups = self.protocol.positive, self.family.subgroups
        self.prospective = self.protocol.timing is Timing.PROSPECTIVE
        self.failures_are_wrong = self.protocol.failures is Failures.WRONG
        self.candidates = list(settings.candidates.models)
        self.comparators = list(settings.candidates.comparators)
        self.models = [*self.candidates, *self.comparators]
        self.known = settings.candidates.known
        self.functions, self.features = settings.candidates.functions, settings.candidates.features
        self.reading_outcomes = Declared.of(contract.vintage, "vintage", private=True)
        self.reading_predictions = Declared.of(contract.candidates, "candidates")
        self.reading_features = Declared.of(
            contract.candidates["features"], "candidates.features", private=True
        )

    @property
    def submitted(self) -> list[str]:
        """The models whose predictions `submit` takes."""
        if self.task is Task.SCORES:
            return []
        return [name for name in self.models if name not in self.functions]

    @property
    def has_training(self) -> bool:
        split = self.vintage.split
        return self.task is not Task.SCORES and bool(self.vintage.inputs or (split and split.train))

    @cached_property
    def classes(self) -> list[str]:
        """The classes of a multiclass task, if the plan declares them."""
        declared = self.protocol.classes or ()
        return list(map(str, range(declared) if isinstance(declared, int) else declared))

    @cached_property
    def feature_headers(self) -> dict[str, str]:
        """The features' headers, by column names that cannot clash with a table's others."""
        return {f"feature {name}": name for name in (*self.features.numbers, *self.features.text)}

    @cached_property
    def score_columns(self) -> list[str]:
        """The columns of scores that the metrics read, in the order of `Measure.column`."""
        if self.task is not Task.SCORES:
            return []
        return list(dict.fromkeys(map(column_of, self.family.metrics)))

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """The family's metrics that suit the task, by name. In a valid plan, all do."""
        found = {name: self._measure(name) for name in self.family.metrics}
        return {name: measure for name, measure in found.items() if measure}

    @property
    def of_probabilities(self) -> dict[str, Measure]:
        """The measures that read probabilities."""
        return {name: m for name, m in self.measures.items() if m.metric in _OF_PROBABILITIES}

    @property
    def needs_both_classes(self) -> bool:
        """Whether the primary test is blocked if one of two classes has too few units."""
        of_two = self.task is Task.BINARY or len(self.classes) == 2
        return of_two and self.measures[self.primary].metric in AREAS | OF_CONFUSION

    @property
    def needs_probabilities(self) -> bool:
        return bool(self.of_probabilities)

    @property
    def reads_every_class(self) -> bool:
        """Whether a prediction is a probability for each class."""
        return self.task is Task.MULTICLASS and self.needs_probabilities

    @property
    def largest_k(self) -> int:
        """The k of the plan's largest pass@k, or 0 if it has none."""
        measures = self.measures.values()
        return max((one.k for one in measures if one.metric is Metric.PASS_AT_K), default=0)

    def same_as(self, name: str) -> str | None:
        """Return the metric whose tests are also this one's, if any. The primary one leads."""
        twins = _TWINS.get(self.task, ())
        own = [one for one in (self.primary, *self.family.metrics) if one in twins]
        if name not in own or name == own[0]:
            return None
        # A margin applies to the primary metric alone.
        has_margin = own[0] == self.primary and self.decision.margin is not None
        alike = self.higher_is_better(name) == self.higher_is_better(own[0])
        return own[0] if alike and not has_margin else None

    def higher_is_better(self, name: str) -> bool:
        metric = self.measures[name].metric
        if metric is Metric.MEAN:
            return self.family.better.get(name, self.protocol.better) is not Better.LOWER
        return metric not in LOSSES

    def _measure(self, name: str) -> Measure | None:
        if self.task is Task.SCORES:
            column = self.score_columns.index(column_of(name))
            if match := _PASS_AT_K.fullmatch(name):
                return Measure(Metric.PASS_AT_K, int(match[1]), column)
            return Measure(Metric.MEAN, column=column)
        if self.task is Task.MULTICLASS and (match := _TOP_K.fullmatch(name)):
            return Measure(Metric.TOP_K_ACCURACY, int(match[1]))
        return Measure(Metric(name)) if name in METRICS[self.task] else None


def column_of(metric: str) -> str:
    """Return the score column that a metric reads."""
    return SCORE if _PASS_AT_K.fullmatch(metric) else metric
