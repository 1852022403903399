"""Models' metrics on test items, and paired differences, each with its standard error.

A mean over units gets Student's t. Any other metric, and any model with several seeds, is
resampled, with one set of draws for everything that `estimate` is asked.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreseal.stats.answers import Answers, Sample, item_values, kind, weighable
from foreseal.stats.draws import UnitDraws
from foreseal.stats.inference import INTERVAL, ROUNDING, Floats
from foreseal.stats.means import (
    effective_count,
    mean_and_error,
    members,
    resampled_error,
    unit_sums,
)
from foreseal.stats.measures import AREAS, MEANS, OF_CONFUSION, OF_RESIDUALS, Measure, Metric
from foreseal.stats.ranking import Flags, Ints
from foreseal.stats.reach import Pair, Reach, reach

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# Drawing the same counts again for each batch bounds the memory that many models need.
_ITEMS_AT_ONCE = 6_000_000
_NO_REACH = Reach()


@dataclass(frozen=True)
class Question:
    """A model's metric, or with `against` its difference from another's on their shared items."""

    measure: Measure
    model: str
    against: str | None = None
    stratum: str | None = None

    @property
    def models(self) -> list[str]:
        """The one or two models that are asked about."""
        return [self.model] if self.against is None else [self.model, self.against]


@dataclass(frozen=True)
class Size:
    """How much a figure rests on."""

    items: int
    units: int
    effective_units: float
    """The number of equal units that would weigh as evenly as these do."""
    clustered: bool = False
    seeds: int = 1
    """The fewest seeds of a model that has several, or 1."""
    rarer_class: int | None = None
    """The units that hold the rarer of two classes, if the metric hangs on them."""
    leverage: float = 0.0
    """The share of the weight that a dominant unit has, above that of equal units."""


@dataclass(frozen=True)
class Estimate:
    """The answer to a `Question`. A number that is undefined is NaN."""

    size: Size
    estimate: float = math.nan
    """The model's metric, minus the other's if there is one."""
    se: float = math.nan
    """Final: `estimate / se` is read against Student's t with `df` degrees of freedom."""
    df: float = 0.0
    low: float = math.nan
    high: float = math.nan
    """The ends of that t's 95% interval."""
    model_value: float = math.nan
    against_value: float = math.nan
    identical: bool = False
    """The two models did the same on every shared item."""
    replicates: int = 0
    """0 unless the figure was resampled."""
    undefined: int = 0
    higher: int | None = None
    lower: int | None = None
    tied: int | None = None
    """For a mean, the items on which the model's value is above, below and at the other's."""
    reach: Reach = _NO_REACH
    df_of_units: float = 0.0
    """The degrees of freedom if the seeds were fixed."""
    seed_variance: float = 0.0
    """The variance from resampling only the seeds."""
    crossed_variance: float = 0.0
    """The part of that which more units would remove too."""


def size_of(sample: Sample, items: Ints, seeds: int = 1, measure: Measure | None = None) -> Size:
    """Return the size of some items. Without a `measure`, no outcome is read."""
    if not len(items):
        return Size(0, 0, 0.0, sample.cluster is not None, seeds)
    cluster = None if sample.cluster is None else sample.cluster[items]
    shares = unit_sums(sample.weights(items), cluster)
    effective = float(effective_count(shares))
    rarer = None
    if measure and measure.metric in AREAS | OF_CONFUSION and sample.classes == 2:
        unit, truth = sample.unit_of(items), sample.truth(items)
        rarer = min(int(np.count_nonzero(np.bincount(unit[truth == label]))) for label in (0, 1))
    leverage = float(np.average(shares, weights=np.square(shares)) / shares.sum()) - 1 / len(shares)
    return Size(len(items), len(shares), effective, cluster is not None, seeds, rarer, leverage)


def estimate(
    sample: Sample,
    models: Mapping[str, Answers],
    questions: Sequence[Question],
    replicates: int,
    seed: int,
    mapper: Mapper = map,
) -> list[Estimate]:
    """Answer each question.

    `mapper(work, chunks)` may use threads. That changes no number, if matrix products are kept to
    one core, as `evaluators.shared.threads.computing` keeps them.
    """
    work = _Work(sample, models, UnitDraws(sample.units, replicates, seed))
    pending = [work.prepare(question) for question in questions]
    work.resample(mapper)
    found = (one if isinstance(one, Estimate) else work.finish(one) for one in pending)
    return list(map(_with_interval, questions, found))


def shared_items(sample: Sample, models: Mapping[str, Answers], question: Question) -> Ints:
    """Return the items of a question's stratum that its models all scored."""
    asked = {name: models[name] for name in question.models}
    return _Work(sample, asked, UnitDraws(sample.units, 0, 0)).shared_items(question)


@dataclass(frozen=True)
class _Resampled:
    """A question that waits for its replicates."""

    question: Question
    known: Estimate
    sides: list[tuple[tuple[int, ...], list[list[int]]]]
    """For each model, its seeds and the number of its `_Job` by seed and by benchmark."""
    units: list[int]
    """The units of each benchmark."""


class _Job(NamedTuple):
    """Metrics of one kind that are wanted of one seed's answers on some items."""

    answers: Answers
    measure: Measure
    items: Ints
    figures: dict[Metric, Floats]
    """The observed value, and then the replicates."""


def _resample(sample: Sample, jobs: Sequence[_Job], draws: UnitDraws, mapper: Mapper) -> None:
    prepared = [weighable(sample, job.answers, job.measure, job.items) for job in jobs]

    def fill(columns: slice, counts: NDArray[np.uint8]) -> None:
        for job, arithmetic in zip(jobs, prepared, strict=True):
            found = arithmetic.at(counts)
            for metric, figures in job.figures.items():
                figures[columns] = found[metric]

    def draw(chosen: slice) -> None:
        fill(slice(chosen.start + 1, chosen.stop + 1), draws.counts(chosen))

    fill(slice(1), np.ones((sample.units, 1), np.uint8))
    list(mapper(draw, draws.chunks()))


class _Work:
    """What the questions of one call share."""

    def __init__(self, sample: Sample, models: Mapping[str, Answers], draws: UnitDraws) -> None:
        self.sample, self.draws = sample, draws
        self.models = {name: answers.by_seed() for name, answers in models.items()}
        self._values: dict[tuple[str, Measure], Floats] = {}
        self._scored: dict[str, Flags] = {}
        self._scopes: dict[bytes, tuple[int, Ints]] = {}
        self._numbers: dict[tuple[str, int, Measure, int], int] = {}
        self._jobs: list[_Job] = []

    def values(self, model: str, measure: Measure) -> Floats:
        """Return each item's value of a mean, averaged over repeats and then over seeds."""
        if (model, measure) not in self._values:
            seeds = [item_values(self.sample, own, measure) for own in self.models[model].values()]
            self._values[model, measure] = np.mean(seeds, axis=0)
        return self._values[model, measure]

    def shared_items(self, question: Question) -> Ints:
        """Return the items of the question's stratum that every named model scored."""
        sample = self.sample
        items: Ints = np.arange(sample.items)
        if question.stratum is not None:
            items = sample.strata[question.stratum]
        for name in question.models:
            if question.measure.metric in MEANS:
                items = items[~np.isnan(self.values(name, question.measure)[items])]
                continue
            if name not in self._scored:
                rows = (
                    np.bincount(own.item, None, sample.items) for own in self.models[name].values()
                )
                self._scored[name] = np.logical_and.reduce([count > 0 for count in rows])
            items = items[self._scored[name][items]]
        return items

    def prepare(self, question: Question) -> Estimate | _Resampled:
        """Answer a question that needs no replicates, or note which it needs."""
        sample, measure = self.sample, question.measure
        names = question.models
        items = self.shared_items(question)
        seeds = min((n for name in names if (n := len(self.models[name])) > 1), default=1)
        known = Estimate(size_of(sample, items, seeds, measure))
        if not len(items):
            return known
        if measure.metric in MEANS:
            known = self._mean(known, items, *(self.values(name, measure)[items] for name in names))
            if seeds == 1:
                return self._with_reach(question, known)
        parts = [items]
        if sample.benchmark is not None:
            parts = [items[chosen] for chosen in members(sample.benchmark[items])]
        sides = []
        for name in names:
            own = tuple(self.models[name])
            numbers = [[self._number(name, seed, measure, part) for part in parts] for seed in own]
            sides.append((own, numbers))
        units = [size_of(sample, part).units for part in parts]
        return _Resampled(question, known, sides, units)

    def _mean(
        self, known: Estimate, items: Ints, own: Floats, other: Floats | None = None
    ) -> Estimate:
        cluster = None if self.sample.cluster is None else self.sample.cluster[items]
        part = None if self.sample.benchmark is None else self.sample.benchmark[items]
        if other is None:
            mean, se, df = mean_and_error(own, cluster, part)
            return replace(known, estimate=mean, se=se, df=df, df_of_units=df, model_value=mean)
        differences = own - other
        # The same repeats, added in another order, are a tie.
        differences[np.abs(differences) <= ROUNDING * np.abs(other)] = 0
        against = float(other.mean()) if part is None else mean_and_error(other, None, part)[0]
        mean, se, df = mean_and_error(differences, cluster, part, against)
        higher, lower = int((differences > 0).sum()), int((differences < 0).sum())
        return replace(
            known,
            estimate=mean,
            se=se,
            df=df,
            df_of_units=df,
            model_value=against + mean,
            against_value=against,
            identical=not higher + lower,
            higher=higher,
            lower=lower,
            tied=len(items) - higher - lower,
        )

    def _number(self, model: str, seed: int, measure: Measure, items: Ints) -> int:
        scope, items = self._scopes.setdefault(items.tobytes(), (len(self._scopes), items))
        number = self._numbers.setdefault((model, seed, kind(measure), scope), len(self._jobs))
        if number == len(self._jobs):
            self._jobs.append(_Job(self.models[model][seed], measure, items, {}))
        self._jobs[number].figures[measure.metric] = np.empty(1 + self.draws.replicates)
        return number

    def resample(self, mapper: Mapper) -> None:
        """Compute every figure that `prepare` noted, as observed and in each replicate."""
        held = np.cumsum([len(job.items) for job in self._jobs], dtype=np.int64)
        for batch in members((held - 1) // _ITEMS_AT_ONCE) if self._jobs else ():
            _resample(self.sample, [self._jobs[number] for number in batch], self.draws, mapper)

    def finish(self, pending: _Resampled) -> Estimate:
        """Answer a question from its replicates."""
        metric, draws = pending.question.measure.metric, self.draws
        observed: list[float] = []
        by_seeds: dict[tuple[int, ...], Floats] = {}
        for sign, (seeds, numbers) in zip((1, -1), pending.sides, strict=False):
            figures = np.array([[self._jobs[n].figures[metric] for n in row] for row in numbers])
            observed.append(float(figures[:, :, 0].mean()))
            by_seeds[seeds] = by_seeds.get(seeds, 0) + sign * figures
        difference, scale = observed[0] - sum(observed[1:]), max(map(abs, observed))
        error = resampled_error(by_seeds, draws, pending.units, pending.known.size.units, scale)
        identical = len(observed) > 1 and error.se == 0 and abs(difference) <= ROUNDING * scale
        found = replace(
            pending.known,
            estimate=0.0 if identical else difference,
            model_value=observed[0],
            against_value=observed[1] if len(observed) > 1 else math.nan,
            identical=identical,
            replicates=draws.replicates,
            undefined=error.undefined,
            se=error.se,
            df=error.df,
            df_of_units=error.df_of_units,
            seed_variance=error.seed_variance,
            crossed_variance=error.crossed_variance,
        )
        return self._with_reach(pending.question, found, error.skew)

    def _with_reach(self, question: Question, found: Estimate, skew: float = 0.0) -> Estimate:
        if question.against is None or not math.isfinite(found.estimate + found.se):
            return found
        measure, items = question.measure, self.shared_items(question)
        values = []
        if measure.metric in MEANS:
            values = [self.values(name, measure)[items] for name in question.models]
        elif measure.metric in OF_RESIDUALS:
            errors = Measure(Metric.ABSOLUTE_ERROR)
            values = [np.square(self.values(name, errors)[items]) for name in question.models]
        pair = Pair(self.sample, measure, items, (found.model_value, found.against_value), values)
        return replace(found, reach=reach(pair, found.se, skew))


def _with_interval(question: Question, found: Estimate) -> Estimate:
    from scipy.special import stdtrit

    if not math.isfinite(found.estimate + found.se):
        return found
    half = float(stdtrit(found.df, INTERVAL[1])) * found.se
    least, most = question.measure.limits if question.against is None else (-math.inf, math.inf)
    return replace(
        found, low=max(found.estimate - half, least), high=min(found.estimate + half, most)
    )
