"""Each model's own means and its skill against the first comparator, at a cutoff and overall."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import groupby, islice, product, starmap
from math import isfinite
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from foreseal.evaluators.forecast.archive import Flags, Times
from foreseal.evaluators.forecast.facts import SKILL, LossOverTime, Why
from foreseal.evaluators.forecast.means import (
    Tallier,
    Tally,
    of_series,
    replicated_means,
    with_total,
)
from foreseal.evaluators.forecast.relative import Pairwise
from foreseal.evaluators.forecast.spec import Metric, MetricKind, Pooling
from foreseal.evaluators.forecast.window import Window
from foreseal.evaluators.shared.family import if_finite
from foreseal.evaluators.shared.ranking import RELATIVE, Showing, ranked_by_completeness
from foreseal.evaluators.shared.threads import in_threads
from foreseal.stats.inference import Floats, interval_ends
from foreseal.stats.panels import Means
from foreseal.stats.ratios import MOST_UNITS, Ratios
from foreseal.study.findings import Cause, Cutoff, CutoffStatus, ScoreRow
from foreseal.study.score_table import Block, Cells, Place

_MOST_POINTS = 200
# A point on fewer attempts would show little but noise.
_LEAST_ATTEMPTS = 3
# Small arrays are scored in stacks, since threads would otherwise queue for the interpreter.
_STACKED_CELLS = 1 << 20


class _Losses(NamedTuple):
    values: Floats
    counted: Flags
    pooling: Pooling
    has_gaps: bool = False
    """The metric is undefined for some attempts that were scored."""


class _Scores(NamedTuple):
    """Values and sizes by cell: each stratum's horizons, and then each series."""

    values: Floats
    sizes: Floats
    replicates: Floats
    """Of the unstratified cells, which alone have intervals, but for the deferred ones."""
    deferred: Ratios | None = None
    """The unstratified horizons' totals, if their intervals wait until they are read."""


def score_blocks(window: Window, metrics: Sequence[Metric], cutoff: str | None) -> list[Block]:
    scorer = (_SeriesScorer if window.spec.over_series else _Scorer)(window, metrics, cutoff)
    by_group = in_threads("Scoring", scorer.blocks, scorer.groups(), window.truth.actual.size)
    own = (block for blocks in by_group for block in blocks)
    return [*own, *map(Block, scorer.pairwise.rows())]


def rank_cutoff(cutoff: str, blocks: Sequence[Block], window: Window, lost: bool) -> Cutoff:
    """Write `rank` into a cutoff's pooled rows, and describe the cutoff.

    `lost` says that its vintage lost first values, and so that nothing was scored.
    """
    pooled = [block.head for block in blocks]
    apart = {}
    if window.spec.relative:
        deciding = [row for row in pooled if row.metric == RELATIVE + window.spec.primary]
        ranks = {row.model: row.rank for row in deciding if row.rank}
        others = (row.model for row in deciding if row.n and not row.rank)
        apart = {model: float(window.attempts[model].participation) for model in others}
    else:
        skills = (row for row in pooled if row.metric == SKILL)
        field = {r.model: Showing(Fraction(r.n, r.baseline_n or 1), r.value) for r in skills}
        ranks = ranked_by_completeness(field)
    for row in pooled:
        row.rank = ranks.get(row.model)
    status, cause = CutoffStatus.SCORED, None
    if not any(row.n for row in pooled):
        status = CutoffStatus.BLOCKED
        cause = Cause(Why.FIRST_VALUES_LOST if lost else Why.NOTHING_MATURED)
    origins = window.truth.units
    return Cutoff(
        cutoff=cutoff, status=status, cause=cause, origins=origins, ranks=ranks, apart=apart
    )


def awaiting_mean(block: Block) -> Block:
    """Mark a skill without a cutoff as the place of its mean over the cutoffs."""
    if block.head.metric != SKILL:
        return block
    return block._replace(head=replace(block.head, value=None, ci=None, prequential_cutoff_count=0))


def run_length(window: Window) -> int:
    """Return how many origins a point of the loss over time covers at least."""
    return max(window.spec.block, _LEAST_ATTEMPTS, -(-window.truth.units // _MOST_POINTS))


def loss_over_time(window: Window, starts: Times, models: Sequence[str]) -> LossOverTime:
    """Return the models' pooled primary loss over the runs of origins that begin at `starts`."""
    spec, curves = window.spec, {}
    if spec.from_end:
        # Its origins share no dates.
        return LossOverTime(metric=spec.primary, origins=[], models={})
    primary = spec.metrics[spec.primary]

    def by_run(values: Floats | Flags) -> Floats:
        return np.asarray(np.add.reduceat(values.sum(axis=1), starts, axis=1).T[..., None])

    for model in models:
        losses = window.attempts[model].losses(primary)
        tally = Tallier(by_run, window.weights).tally(*losses, primary.pooling)
        means = tally.means[:, 0]
        means[tally.sizes.sum(axis=1) < _LEAST_ATTEMPTS] = np.nan
        curves[model] = [if_finite(mean) for mean in means]
    origins = [spec.calendar.spell(origin) for origin in window.origins[starts]]
    return LossOverTime(metric=spec.primary, origins=origins, models=curves)


class _Scorer:
    def __init__(self, window: Window, metrics: Sequence[Metric], cutoff: str | None) -> None:
        self._window, self._metrics = window, metrics
        self._spec = spec = window.spec
        self._named = [row for row, name in enumerate(window.series) if name]
        self._cutoff = cutoff
        self.pairwise = Pairwise(window, metrics, cutoff)
        self._parts: list[Place] = [
            (horizon, None, stratum)
            for stratum, horizon in product(window.strata.names, [None, *spec.horizon_names])
            if horizon or stratum
        ]
        self._parts += [(None, window.series[row], None) for row in self._named]
        self._primary = spec.metrics[spec.primary]
        self._reference = window.attempts[spec.comparators[0]].losses(self._primary)
        replicated = len(spec.horizons) * window.resampler.draws.replicates
        self._stacked = max(1, _STACKED_CELLS // max(self._reference[0].size, replicated))
        (self._reference_scores,) = self._scores([_Losses(*self._reference, self._primary.pooling)])

    def groups(self) -> list[Sequence[str]]:
        """Split the models into groups whose losses fill about one stack."""
        models, size = self._spec.models, max(1, self._stacked // len(self._metrics))
        return [models[start : start + size] for start in range(0, len(models), size)]

    def blocks(self, models: Sequence[str]) -> list[Block]:
        """Return each model's block for each metric, and then that of its skill."""
        blocks: dict[str, list[Block]] = {model: [] for model in models}
        named = self._named_scores(models)
        while batch := list(islice(named, self._stacked)):
            every_end = self._ends([scores for *_, scores in batch])
            for (model, name, scores), ends in zip(batch, every_end, strict=True):
                blocks[model].append(self._block(model, name, scores, ends))
        return [block for own in blocks.values() for block in own]

    def _named_scores(self, models: Sequence[str]) -> Iterator[tuple[str, str, _Scores]]:
        attempts, primary = self._window.attempts, self._primary
        wanted = [pair for pair in product(models, self._metrics) if not self._spec.lacks(*pair)]
        primaries = {model: attempts[model].losses(primary) for model in models}

        def losses(model: str, metric: Metric) -> _Losses:
            own = primaries[model] if metric is primary else attempts[model].losses(metric)
            self.pairwise.add(model, metric, *own)
            return _Losses(*own, metric.pooling, own[1] is not attempts[model].scored)

        own = []
        for (model, metric), scores in zip(
            wanted, self._scores(starmap(losses, wanted)), strict=True
        ):
            yield model, metric.name, scores
            if metric is primary:
                own.append(scores)
        for model, scores in zip(models, own, strict=True):
            yield model, SKILL, self._skill(*primaries[model], scores)

    def _skill(self, losses: Floats, counted: Flags, own: _Scores) -> _Scores:
        reference_losses, reference_counted = self._reference
        reference = self._reference_scores
        if not np.array_equal(counted, reference_counted):
            shared, pooling = counted & reference_counted, self._primary.pooling
            own, reference = self._scores(
                _Losses(values, shared, pooling) for values in (losses, reference_losses)
            )
        values, replicates = own.values / reference.values, own.replicates / reference.replicates
        deferred = None
        if own.deferred and reference.deferred:
            # Both means have the same weights, which cancel.
            theirs = reference.deferred.tops
            deferred = Ratios(theirs - own.deferred.tops, theirs, own.deferred.draws)
        return _Scores(1 - values, own.sizes, 1 - replicates, deferred)

    def _scores(self, losses: Iterable[_Losses]) -> Iterator[_Scores]:
        tallier, resampler = self._window.tallier(), self._window.resampler
        draws, horizons = resampler.draws, len(self._spec.horizons)
        defers = draws.block <= draws.units <= MOST_UNITS
        by_series = Tallier(of_series(self._named))
        observed: deque[tuple[Floats, Floats, Tally]] = deque()
        shared_weights: dict[int, Floats] = {}

        def unstratified(stack: _Losses) -> Tally:
            terms = stack.values, stack.counted, stack.pooling
            tally, count = tallier.tally(*terms), stack.values.shape[1]
            means = tally.means.reshape(-1, count)
            sizes = with_total(tally.sizes).reshape(len(means), -1)
            if self._named:
                own = by_series.tally(*terms)
                means = np.concatenate([means, own.means[:, 0]])
                sizes = np.concatenate([sizes, own.sizes.sum(axis=1)])
            weights = shared_weights.setdefault(id(tally.weights), tally.weights[:1])
            first = Tally(tally.sums[:1].copy(), weights, tally.counts[:1])
            observed.append((means, np.broadcast_to(sizes, means.shape), first))
            return first.for_pooled() if defers else first

        tallies = map(unstratified, _stacks(losses, self._stacked))
        for (replicates,) in replicated_means(resampler, tallies, only_pooled=defers):
            means, sizes, tally = observed.popleft()
            tops = tally.sums[0, -horizons:]
            bottoms = np.broadcast_to(tally.weights[0, -horizons:], tops.shape)
            for at in range(means.shape[1]):
                deferred = Ratios(tops[:, at], bottoms[:, at], draws) if defers else None
                yield _Scores(means[:, at], sizes[:, at], replicates[:, at], deferred)

    def _ends(self, batch: Sequence[_Scores]) -> Sequence[Floats]:
        """Return the intervals of each score's cells that have replicates."""
        values = np.concatenate([scores.values[: len(scores.replicates)] for scores in batch])
        replicates = np.concatenate([scores.replicates for scores in batch])
        return list(interval_ends(values, replicates).reshape(len(batch), -1, 2))

    def _block(self, model: str, name: str, scores: _Scores, ends: Floats) -> Block:
        values = np.where(np.isfinite(scores.values), scores.values, np.nan)
        sizes, pooled = scores.sizes.astype(np.int64), ends[0].tolist()
        head = ScoreRow(
            model, name, cutoff=self._cutoff, value=if_finite(values[0]), n=int(sizes[0])
        )
        head.ci = pooled if isfinite(pooled[0]) else None
        if name == SKILL:
            head.baseline_n = int(np.count_nonzero(self._reference[1]))
        elif (metric := self._spec.metrics[name]).kind is MetricKind.COVERAGE:
            nominal = round(1 - 2 * self._spec.levels[metric.quantiles[0]], 12)
            head.nominal, head.gap = nominal, None if head.value is None else head.value - nominal
        cells = Cells(self._parts, values[1:], sizes[1:], scores.deferred or ends[1:])
        return Block(head, len(self._parts), lambda: cells)


def _stacks(losses: Iterable[_Losses], most: int) -> Iterator[_Losses]:
    """Join neighbours that pool alike, on a new axis after the horizons."""
    # A tallier knows flags that it has seen by their identity.
    shared: dict[int, Flags] = {}
    # One metric with gaps would make its whole stack resample weights for each of its rows.
    for (pooling, _), alike in groupby(losses, lambda one: (one.pooling, one.has_gaps)):
        while batch := list(islice(alike, most)):
            values, flags, *_ = zip(*batch, strict=True)
            if all(own is flags[0] or np.array_equal(own, flags[0]) for own in flags):
                counted = shared.setdefault(id(flags[0]), flags[0][:, None])
            else:
                counted = np.stack(flags, axis=1)
            stack = np.stack(values, axis=1) if len(values) > 1 else values[0][:, None]
            yield _Losses(stack, counted, pooling)


class _SeriesScorer(_Scorer):
    """Averages each series first. In place of replicates, it has the half width of t's interval."""

    def _scores(self, losses: Iterable[_Losses]) -> Iterator[_Scores]:
        for values, counted, pooling, _ in losses:
            means = self._means(values, counted, pooling)
            yield _Scores(*self._cells(means), means[0].half_widths(self._window.units))

    def _skill(self, losses: Floats, counted: Flags, own: _Scores) -> _Scores:
        reference_losses, reference_counted = self._reference
        ours, theirs = (
            self._means(values, counted & reference_counted, self._primary.pooling)
            for values in (losses, reference_losses)
        )
        values, sizes = self._cells(ours)
        # To the first order, a ratio errs as its top does, less that multiple of its bottom.
        bottom = theirs[0].values
        residual = ours[0].plus(theirs[0], -ours[0].values / bottom)
        widths = residual.half_widths(self._window.units) / bottom
        return _Scores(1 - values / self._cells(theirs)[0], sizes, widths)

    def _means(self, values: Floats, counted: Flags, pooling: Pooling) -> list[Means]:
        window = self._window
        strata = window.strata.members[..., : window.truth.units]
        return [window.series_means(values, counted & members, pooling) for members in strata]

    def _cells(self, by_stratum: Sequence[Means]) -> tuple[Floats, Floats]:
        whole = by_stratum[0]
        values = [*(one.values for one in by_stratum), whole.own[self._named]]
        sizes = [*(one.sizes.sum(axis=1) for one in by_stratum), whole.sizes[0, self._named]]
        return np.concatenate(values), np.concatenate(sizes)

    def _ends(self, batch: Sequence[_Scores]) -> Sequence[Floats]:
        every_end = []
        for values, _, widths, _ in batch:
            ends = values[: len(widths), None] + widths[:, None] * [-1, 1]
            every_end.append(np.where(np.isfinite(ends).all(axis=1, keepdims=True), ends, np.nan))
        return every_end
