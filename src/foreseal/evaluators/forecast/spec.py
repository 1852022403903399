"""A forecast study's settings read as origins, stages, models and metrics.

Times are positions on the study's calendar (see `foreseal.calendars`), so that a horizon is a sum.
Nothing here loads an array library.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import TypeVar

from foreseal.calendars import EARLIEST, FIXED, LATEST, Calendar, Days, calendar_of
from foreseal.evaluators.forecast.facts import MEDIAN_ERROR, MEDIAN_PINBALL, Why
from foreseal.evaluators.forecast.settings import (
    ForecastSettings,
    Form,
    Output,
    Over,
    Participants,
    Protocol,
    Scale,
    Unit,
    Weighed,
)
from foreseal.evaluators.shared.claims import Hypothesis
from foreseal.evaluators.shared.family import Standard
from foreseal.evaluators.shared.ranking import RELATIVE, Ranking
from foreseal.records import Json, Word
from foreseal.stats.least_sample import LEAST_CLUSTERS, LEAST_ITEMS
from foreseal.study.contract import Contract, Span
from foreseal.study.findings import Cause
from foreseal.study.rounds import Rescheduled
from foreseal.study.settings import Timing
from foreseal.tables import Declared
from foreseal.times import to_micros

SHADOW = "shadow"
SEASON = "season"
"""The name of the one horizon of a plan whose target has none."""
ANY_DATE = "2000-01-01"
"""Stands for the first origin where each series has its own, so that days stand at midnight."""

_BASELINE = re.compile(
    r"(persistence|ar1|best_simple)|(seasonal_naive|drift|ema_return)"
    r"_([0-9]{1,9}(?:([smhdw])|mo|bd|q|y|))"
)


_Position = TypeVar("_Position")
Cell = tuple[str, str | None]
"""A metric at a horizon, or pooled."""


class MetricKind(Word):
    ABSOLUTE_ERROR = "absolute_error"
    PERCENT_ERROR = "percent_error"
    BIAS = "bias"
    PERCENT_BIAS = "percent_bias"
    DIRECTION_ERROR = "direction_error"
    PINBALL = "pinball"
    WINKLER = "winkler"
    COVERAGE = "coverage"
    WIDTH = "width"
    WIDTH_PERCENT = "width_percent"
    WIS = "wis"
    MASE = "mase"
    RMSSE = "rmsse"
    SMAPE = "smape"
    RMSE = "rmse"
    WAPE = "wape"
    SCALED_PINBALL = "scaled_pinball"
    WQL = "wql"
    LOG_SCORE = "log_score"
    BRIER = "brier"
    RPS = "rps"
    CRPS = "crps"


class Pooling(Word):
    """How a metric's values at several horizons make its pooled value."""

    HORIZONS = "horizons"
    """The mean of the horizons' means."""
    ATTEMPTS = "attempts"
    """The mean over all attempts."""
    PATHS = "paths"
    """The mean, over series and origins, of the mean over their horizons."""
    ROOTS = "roots"
    """The same, of the root of the mean square over their horizons."""


POINT_METRICS = (
    MetricKind.ABSOLUTE_ERROR,
    MetricKind.PERCENT_ERROR,
    MetricKind.BIAS,
    MetricKind.PERCENT_BIAS,
    MetricKind.DIRECTION_ERROR,
)
POINT_PATH_LOSSES = (
    MetricKind.MASE,
    MetricKind.RMSSE,
    MetricKind.SMAPE,
    MetricKind.RMSE,
    MetricKind.WAPE,
)
PATH_LOSSES = (*POINT_PATH_LOSSES, MetricKind.SCALED_PINBALL, MetricKind.WQL)
"""The losses that are taken over the horizons of one series and origin, and then averaged."""
SEASONAL_LOSSES = (MetricKind.MASE, MetricKind.RMSSE, MetricKind.SCALED_PINBALL)
"""The losses whose scale comes from a series' whole past."""
DISTRIBUTION_LOSSES = (MetricKind.LOG_SCORE, MetricKind.BRIER, MetricKind.RPS, MetricKind.CRPS)
LOSSES = (
    MetricKind.ABSOLUTE_ERROR,
    MetricKind.PERCENT_ERROR,
    MetricKind.PINBALL,
    MetricKind.WINKLER,
    MetricKind.WIS,
    *PATH_LOSSES,
    *DISTRIBUTION_LOSSES,
)
"""The kinds of metric that can be primary: never negative, and lower is better."""


@dataclass(frozen=True)
class Metric:
    name: str
    kind: MetricKind
    quantiles: tuple[int, ...] = ()
    """Positions among the protocol's levels: one for pinball, two for an interval."""
    weighed: Weighed = Weighed.HORIZONS

    @property
    def needs_point(self) -> bool:
        return self.kind in POINT_METRICS or self.kind in POINT_PATH_LOSSES

    @property
    def pooling(self) -> Pooling:
        if self.kind in (MetricKind.RMSE, MetricKind.RMSSE):
            return Pooling.ROOTS
        return Pooling.PATHS if self.kind in PATH_LOSSES else Pooling(self.weighed.value)


def metrics_for(levels: Sequence[float], scale: Scale) -> dict[str, Metric]:
    """Return every metric that a protocol with these ascending quantile levels defines."""
    metrics = [Metric(kind.value, kind) for kind in POINT_METRICS]
    for at, level in enumerate(levels):
        metrics.append(Metric(f"pinball_{level:.10g}", MetricKind.PINBALL, (at,)))
    position = {round(level, 12): at for at, level in enumerate(levels)}
    kinds = [MetricKind.WINKLER, MetricKind.COVERAGE, MetricKind.WIDTH]
    if scale is Scale.LOG_RETURN:
        kinds.append(MetricKind.WIDTH_PERCENT)
    for lower, level in enumerate(levels):
        upper = position.get(round(1 - level, 12), lower)
        if upper > lower:
            nominal = f"{100 * (1 - 2 * level):.10g}"
            metrics += [Metric(f"{kind}_{nominal}", kind, (lower, upper)) for kind in kinds]
    if levels:
        metrics.append(Metric("wis", MetricKind.WIS))
    metrics += [Metric(kind.value, kind) for kind in (PATH_LOSSES if levels else POINT_PATH_LOSSES)]
    for at, level in enumerate(levels):
        metrics.append(Metric(f"scaled_pinball_{level:.10g}", MetricKind.SCALED_PINBALL, (at,)))
    return {metric.name: metric for metric in metrics}


def defined_metrics(protocol: Protocol) -> dict[str, Metric]:
    """Return every metric that a protocol's outputs and target allow."""
    metrics, given = metrics_for(protocol.quantiles, protocol.scale), protocol.distribution
    if given and given.form is Form.SAMPLE:
        metrics[MetricKind.CRPS.value] = Metric(MetricKind.CRPS.value, MetricKind.CRPS)
    elif given:
        kinds = [MetricKind.LOG_SCORE, MetricKind.BRIER]
        if given.ordered:
            kinds.append(MetricKind.RPS)
        metrics = {kind.value: Metric(kind.value, kind) for kind in kinds}
    if protocol.season_end is None:
        return metrics
    from_the_past = (MetricKind.DIRECTION_ERROR, *SEASONAL_LOSSES)
    return {name: one for name, one in metrics.items() if one.kind not in from_the_past}


def _reported(protocol: Protocol, tested: Iterable[str]) -> dict[str, Metric]:
    """Return the metrics that a plan scores. It has path losses if it names one or a season."""
    defined = defined_metrics(protocol)
    named = [defined[name] for name in (protocol.primary, *tested) if name in defined]
    unwanted = set(PATH_LOSSES)
    if protocol.season or any(metric.kind in PATH_LOSSES for metric in named):
        unwanted = set(SEASONAL_LOSSES)
    is_seasonal = protocol.season or any(metric.kind in SEASONAL_LOSSES for metric in named)
    if is_seasonal and protocol.units.outcomes is Unit.VALUE:
        unwanted = set()
    return {
        name: replace(metric, weighed=protocol.pooling)
        for name, metric in defined.items()
        if metric in named
        or not (metric.kind in unwanted or (metric.kind in PATH_LOSSES and metric.quantiles))
    }


class BaselineKind(Word):
    PERSISTENCE = "persistence"
    SEASONAL_NAIVE = "seasonal_naive"
    DRIFT = "drift"
    EMA_RETURN = "ema_return"
    AR1 = "ar1"
    BEST_SIMPLE = "best_simple"


@dataclass(frozen=True)
class Baseline:
    name: str
    kind: BaselineKind
    window: int = 0
    """How far back it reads; zero if the calendar cannot count that."""

    @property
    def trained(self) -> bool:
        return self.kind in (BaselineKind.AR1, BaselineKind.BEST_SIMPLE)


def baseline_named(name: str, calendar: Calendar, season: int = 0) -> Baseline | None:
    """Return the baseline that the evaluator computes under this name, if there is one.

    `season` is the length of the plan's season on the calendar, or zero if it has none.
    """
    if season and name == BaselineKind.SEASONAL_NAIVE:
        return Baseline(name, BaselineKind.SEASONAL_NAIVE, season)
    match = _BASELINE.fullmatch(name)
    if match is None:
        return None
    if match[1]:
        return Baseline(name, BaselineKind(match[1]))
    if calendar == FIXED and not match[4]:
        return None
    return Baseline(name, BaselineKind(match[2]), calendar.measure(match[3]) or 0)


def usual_output(protocol: Json) -> Output:
    if protocol["distribution"]:
        return Output.DISTRIBUTION
    if not protocol["quantiles"]:
        return Output.POINT
    return Output.QUANTILES if protocol["hub"] else Output.BOTH


@dataclass(frozen=True)
class Stage:
    """The selection period, the holdout or the shadow."""

    name: str
    grid: range
    skipped: frozenset[int] = frozenset()
    min_pairs: int = 0
    cutoffs: tuple[str, ...] = ()
    """Distinct and in order; empty if the whole vintage counts."""

    @cached_property
    def origins(self) -> list[int]:
        return [origin for origin in self.grid if origin not in self.skipped]

    def last_origin_by(self, time: int) -> int | None:
        earlier = self.grid[: bisect_right(self.grid, time)]
        return next((origin for origin in reversed(earlier) if origin not in self.skipped), None)

    @property
    def first(self) -> int:
        return next(origin for origin in self.grid if origin not in self.skipped)

    @property
    def last(self) -> int:
        return next(origin for origin in reversed(self.grid) if origin not in self.skipped)


class ForecastSpec:
    """A forecast study's settings, with what follows from them."""

    def __init__(self, contract: Contract, joined: Iterable[str] = ()) -> None:
        """`joined` names the models that have submitted, which an open roster takes in."""
        self.contract = contract
        self.settings = settings = ForecastSettings.of(contract)
        self.protocol = protocol = settings.protocol
        self.decision = protocol.decision
        self.family, self.vintage = settings.family, settings.vintage
        self.prospective = protocol.timing is Timing.PROSPECTIVE
        self.scale = protocol.scale
        self.levels = list(protocol.quantiles)
        self.distribution = protocol.distribution
        self.is_categorical = bool(self.distribution and self.distribution.form is not Form.SAMPLE)
        """Whether models give probabilities. An outcome may then differ by horizon."""
        self.primary = protocol.primary
        self.block = protocol.bootstrap.block
        self.over_series = protocol.bootstrap.over is Over.SERIES
        self.from_end = protocol.origins.from_end
        """If set, the holdout's positions count from each series' end. See `ends.py`."""
        self.calendar = calendar = calendar_of(
            protocol.step, protocol.origins.first or ANY_DATE, protocol.time_zone, protocol.holidays
        )
        rounds = contract.rounds if isinstance(contract, Rescheduled) else {}
        self.moved = {to_micros(at): to_micros(due) for at, due in rounds.items() if due}
        """By the time of its origin, the deadline of each round that was moved."""
        self.cancelled = frozenset(
            calendar.position(to_micros(at)) for at, due in rounds.items() if due is None
        )
        self.every = calendar.length(protocol.origins.every)
        self.step = calendar.length(protocol.step)
        self.horizon_names = list(protocol.horizons)
        self.horizons = [calendar.length(name) for name in self.horizon_names]
        self.season_end = (
            None if protocol.season_end is None else calendar.read(protocol.season_end)
        )
        """If set, the one target of every origin. The one horizon is then the last origin's."""
        if self.season_end is not None:
            last = max(self.holdout.origins, default=self.season_end)
            self.horizon_names, self.horizons = [SEASON], [self.season_end - last]
        self.release_lag = self.vintage.release_lag or "0s"
        self.metrics = _reported(protocol, self.family.metrics)
        self.has_scales = any(one.kind in SEASONAL_LOSSES for one in self.metrics.values())
        self.candidates = list(settings.candidates.models)
        self.comparators = list(settings.candidates.comparators)
        self.registered = self.candidates + self.comparators
        self.is_open = settings.candidates.participants is Participants.OPEN
        stated = protocol.public_outcomes
        self.has_public_outcomes = protocol.hub is not None if stated is None else stated
        others = set(joined).difference(self.registered) if self.is_open else ()
        self.participants = sorted(name for name in others if not self.baseline(name))
        """The models that are scored and ranked, though the plan does not name them."""
        self.models = self.registered + self.participants
        self.grace = settings.candidates.grace
        self.functions = settings.candidates.functions
        self.baselines = {name: found for name in self.models if (found := self.baseline(name))}
        computed = {*self.baselines, *self.functions}
        self.submitted = [name for name in self.models if name not in computed]
        self.strata = [
            f"{name}={label}"
            for name, labels in sorted(self.family.strata.items())
            for label in labels
        ]
        self.reading_outcomes = self._reading(contract.vintage, "vintage", private=True)
        self.reading_predictions = self._reading(contract.candidates, "candidates", private=False)
        self.reading_membership = self._reading(contract.family, "family", private=True)

    @cached_property
    def holdout(self) -> Stage:
        origins, cutoff = self.protocol.origins, self.protocol.cutoff
        cutoffs = self.protocol.cutoff_schedule or ([cutoff] if cutoff else [])
        if origins.first and origins.last:
            grid = self._grid(origins.first, origins.last)
        else:
            last = -(self.from_end or 0) * self.step
            grid = range(last - ((origins.count or 1) - 1) * self.every, last + 1, self.every)
        return Stage(
            "holdout",
            grid,
            self.cancelled.union(map(self.calendar.read, origins.skipped)),
            self.decision.min_pairs,
            tuple(dict.fromkeys(cutoffs)),
        )

    @cached_property
    def shadow(self) -> Stage | None:
        shadow = self.protocol.shadow
        if shadow is None:
            return None
        first = self.calendar.read(shadow.first)
        grid = range(first, self.calendar.after(first, f"{shadow.days}d"), self.every)
        cutoffs = (shadow.cutoff,) if shadow.cutoff else ()
        return Stage(SHADOW, grid, self.cancelled, shadow.min_pairs, cutoffs)

    @cached_property
    def selection(self) -> Stage | None:
        selection = self.protocol.selection
        return (
            Stage("selection", self._grid(selection.first, selection.last)) if selection else None
        )

    @property
    def stages(self) -> list[Stage]:
        """The stages that are tested."""
        return [self.holdout, self.shadow] if self.shadow else [self.holdout]

    @cached_property
    def training(self) -> range | None:
        """Origins on the holdout's grid, from the start of the training data up to the holdout."""
        starts = [self.reads_from] if self.protocol.walk_forward else []
        if self.selection:
            starts.append(self.selection.first)
        if not starts:
            return None
        end = self.holdout.grid.start
        return range(end - (end - min(starts)) // self.every * self.every, end, self.every)

    @property
    def reads_from(self) -> int:
        """The time before which no outcome is read."""
        folds = self.protocol.walk_forward
        return self.calendar.read(folds.train_from) if folds else EARLIEST

    @cached_property
    def choices(self) -> list[Baseline]:
        """What `best_simple` chooses from, in the order that breaks ties."""
        folds = self.protocol.walk_forward
        if folds is None or BaselineKind.BEST_SIMPLE not in self.baselines:
            return []
        return [found for name in sorted(folds.choices) if (found := self.baseline(name))]

    @cached_property
    def relative(self) -> dict[str, str]:
        """The loss that each pairwise relative score compares. The first decides the ranks."""
        if self.protocol.ranking is not Ranking.RELATIVE:
            return {}
        losses = {self.primary: self.primary, "wis": "wis", MEDIAN_ERROR: MEDIAN_PINBALL}
        return {RELATIVE + name: loss for name, loss in losses.items() if loss in self.metrics}

    def baseline(self, name: str) -> Baseline | None:
        return baseline_named(name, self.calendar, (self.protocol.season or 0) * self.step)

    def counted_from(self, origin: _Position) -> _Position | int:
        """Return the time that an origin's targets lie their horizons after."""
        return origin if self.season_end is None else self.season_end - self.horizons[0]

    @property
    def holdout_blocks(self) -> int:
        """How many whole blocks the holdout's origins make."""
        return len(self.holdout.origins) // self.block

    @property
    def primary_is_scaled(self) -> bool:
        """Whether the primary loss takes its scale from a series' whole past."""
        return self.metrics[self.primary].kind in SEASONAL_LOSSES

    @property
    def spanned(self) -> int:
        """Over how many origins the targets of one reach, if origins are ever resampled."""
        if self.season_end is not None:
            return 0
        return -(-max(self.horizons) // self.every)

    @cached_property
    def shares_targets(self) -> bool:
        """Whether a target may be forecast from two origins."""
        if self.season_end is not None:
            return True
        longest = max(stage.last - stage.first for stage in self.stages)
        gaps = (abs(one - other) for one, other in combinations(self.horizons, 2))
        return any(gap % self.every == 0 and gap <= longest for gap in gaps)

    @property
    def longest_window(self) -> int:
        """How far a baseline or a stratum's rule reads back from the latest known value."""
        windows = [baseline.window for baseline in self.baselines.values()]
        windows += [self.calendar.length(rule.window) for rule in self.family.rules.values()]
        return max(windows, default=0)

    @property
    def value_columns(self) -> list[str]:
        """The columns of stored predictions that hold values. `q0` is the lowest level."""
        if self.distribution:
            return ["point", *(f"d{number}" for number in range(self.distribution.width))]
        return ["point", *(f"q{number}" for number in range(len(self.levels)))]

    @property
    def takes_submissions(self) -> bool:
        return self.is_open or bool(self.submitted)

    @property
    def usual_output(self) -> Output:
        """What a model gives unless the plan says otherwise, and so what participants give."""
        return usual_output(self.contract.protocol)

    def output(self, model: str) -> Output:
        return self.settings.candidates.outputs.get(model) or self.usual_output

    def gives_point(self, model: str) -> bool:
        return self.output(model) in (Output.POINT, Output.BOTH)

    def gives_quantiles(self, model: str) -> bool:
        return self.output(model) in (Output.QUANTILES, Output.BOTH)

    def lacks(self, model: str, metric: Metric) -> Cause | None:
        """Return why a metric never applies to a model, or None if it does apply."""
        if self.distribution:
            return None
        if not metric.needs_point:
            return None if self.gives_quantiles(model) else Cause(Why.NO_QUANTILES, (model,))
        if not self.gives_point(model) and 0.5 not in self.levels:
            return Cause(Why.NO_POINT, (model,))
        if metric.kind is MetricKind.DIRECTION_ERROR and model == BaselineKind.PERSISTENCE:
            return Cause(Why.NO_DIRECTION, (model,))
        return None

    def never(self, candidate: str, comparator: str, metric: str) -> Cause | None:
        found = self.metrics[metric]
        return self.lacks(candidate, found) or self.lacks(comparator, found)

    @property
    def planned_tests(self) -> int:
        cells = 1 + len(self.horizons) * len(self.family.metrics)
        return len(self.candidates) * len(self.comparators) * cells * (1 + len(self.strata))

    @cached_property
    def family_size(self) -> int:
        """How many tests the adjustment covers, with those that are the same counted once."""
        pairs = product(self.candidates, self.comparators)
        distinct = sum(len(set(self.cells(*pair).values())) for pair in pairs)
        return distinct * (1 + len(self.strata))

    def cells(self, candidate: str, comparator: str) -> dict[Cell, Cell]:
        """Map each test of two models to the first that is the same as it, often itself."""
        cells: list[Cell] = [(self.primary, None)]
        cells += [(m, h) for h in self.horizon_names for m in self.family.metrics]
        if self.family.count_duplicates:
            return {cell: cell for cell in cells}
        # These losses are multiples of one another.
        alike = {}
        if self.levels and not (self.gives_point(candidate) or self.gives_point(comparator)):
            alike[MetricKind.ABSOLUTE_ERROR.value] = "pinball_0.5"
        if len(self.levels) == 1:
            alike[MetricKind.WIS.value] = f"pinball_{self.levels[0]:.10g}"
        first: dict[object, Cell] = {}
        found = {}
        for metric, horizon in cells:
            where = horizon if len(self.horizons) > 1 else None
            key = alike.get(metric, metric), where, self.hypothesis(metric).claim
            found[metric, horizon] = first.setdefault(key, (metric, horizon))
        return found

    @property
    def least_series(self) -> int:
        """The fewest paired series that a test across them needs."""
        return max(LEAST_ITEMS, self.decision.min_pairs)

    @property
    def least_units(self) -> int:
        """The fewest clusters that it needs, or series if there are none."""
        least = LEAST_CLUSTERS if self.protocol.bootstrap.cluster else self.least_series
        return max(least, self.decision.min_blocks)

    def standard(self, stage: Stage) -> Standard:
        rules = self.decision
        margins = (rules.max_horizon_regression, rules.max_direction_regression)
        guardrails = len(self.horizons) * sum(margin is not None for margin in margins)
        return Standard(
            alpha=rules.alpha,
            family_size=self.family_size,
            min_blocks=self.least_units if self.over_series else rules.min_blocks,
            min_pairs=0 if self.over_series else stage.min_pairs,
            p_value=rules.p_value,
            multiplicity=rules.multiplicity,
            candidates=len(self.candidates),
            deciding=len(self.candidates) * len(self.comparators) * (1 + guardrails),
        )

    def hypothesis(self, metric: str) -> Hypothesis:
        """Return what a metric's tests claim. The plan's claim is about the primary metric."""
        if metric == self.primary:
            return Hypothesis(self.decision.claim, self.decision.margin, relative=True)
        has_better_side = self.metrics[metric].kind in (*LOSSES, MetricKind.DIRECTION_ERROR)
        return Hypothesis(higher_is_better=False if has_better_side else None)

    def last_target(self, stage: Stage, by: int = LATEST) -> int | None:
        if self.season_end is not None:
            return self.season_end if self.season_end <= by else None
        origins = ((stage.last_origin_by(by - horizon), horizon) for horizon in self.horizons)
        return max((at + horizon for at, horizon in origins if at is not None), default=None)

    def maturity(self, stage: Stage) -> int:
        """Return when the stage's last outcome can first be available."""
        return self.calendar.after(stage.last + max(self.horizons), self.release_lag)

    def last_published_by(self, position: int) -> int:
        """Return the latest time whose outcome the release lag lets out by then."""
        return self.calendar.after(position, f"-{self.release_lag}")

    def span(self, first: int, last: int) -> Span:
        """Return the planned series' outcomes between two positions. A month counts whole."""
        if self.from_end:
            # Only a vintage tells the real times.
            return Span(series=frozenset(self.protocol.series or ()) or None)
        begins = None if first == EARLIEST else self.calendar.begins(first)
        ends, series = self.calendar.ends(last), self.protocol.series
        if begins and first <= last:
            ends = max(begins, ends)
        return Span(begins, ends, frozenset(series) if series else None)

    def _reading(self, table: Json, section: str, *, private: bool) -> Declared:
        declared = Declared.of(table, section, private=private)
        zone = declared.time_zone
        if zone is None and isinstance(self.calendar, Days) and self.calendar.zone != "UTC":
            zone = self.calendar.zone
        return replace(declared, calendar=self.calendar, time_zone=zone)

    def _grid(self, first: str, last: str) -> range:
        return range(self.calendar.read(first), self.calendar.read(last) + 1, self.every)
