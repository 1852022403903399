"""Which of a forecast result's figures may be public: the samples under them, in order of need.

What earlier results published comes first. Then come the primary comparisons, each model's own
scores, the strata, the other cutoffs of this run, and last the loss over time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, groupby, product

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from foreseal.evaluators.forecast.archive import Flags, Times
from foreseal.evaluators.forecast.facts import SKILL, ForecastDetails, LossOverTime
from foreseal.evaluators.forecast.forecasts import Forecasts, Reason
from foreseal.evaluators.forecast.scores import loss_over_time, run_length
from foreseal.evaluators.forecast.settings import Scale
from foreseal.evaluators.forecast.spec import PATH_LOSSES, MetricKind
from foreseal.evaluators.forecast.window import Field, Window
from foreseal.evaluators.shared.disclosure import too_few, without_figures
from foreseal.limits import FEWEST_OUTCOMES
from foreseal.stats.leverage import Ledger
from foreseal.stats.means import effective_count
from foreseal.study.findings import ROUNDED, Disclosure, Findings, Sample, ScoreRow
from foreseal.study.score_table import blocks_of, pooled

_LEADING = (MetricKind.ABSOLUTE_ERROR, MetricKind.BIAS)
_RELATIVE_DECIMALS = 2


def disclose(field: Field, window: Window, found: Findings, earlier: Findings | None) -> Disclosure:
    """Judge one stage's findings, beside the public scores of its `earlier` cutoffs."""
    return _Judge(field, window, found).disclosure(pooled(earlier.scores) if earlier else [])


class _Judge:
    def __init__(self, field: Field, window: Window, found: Findings) -> None:
        self._field, self._window, self._found = field, window, found
        self._spec = spec = window.spec
        self._known = window.basis.scorable
        self._usable = {m: field.forecasts[m].reasons == Reason.SCORED for m in spec.models}
        self._targets = np.broadcast_to(field.archive.targets(field.origins), self._known.shape)
        self._ledger = Ledger(len(self._known), self._under(self._known)[0].size)
        self._twins = {pair for pair in combinations(spec.models, 2) if self._are_twins(*pair)}
        # Of two twins, the comparator or else the first keeps its scores.
        self._repeating = {a if b in spec.comparators[:1] else b for a, b in self._twins}

    def disclosure(self, earlier: Sequence[ScoreRow]) -> Disclosure:
        spec, found = self._spec, self._found
        sums = (row for row in earlier if row.metric not in spec.relative)
        public = (row for row in sums if row.cutoff and row.value is not None)
        for cutoff, rows in groupby(public, lambda row: row.cutoff):
            known = self._known_at(cutoff)
            for row in rows:
                self._ledger.record(self._under(self._attempts(self._sample(row), known)))

        contests = [Sample(*pair) for pair in product(spec.candidates, spec.comparators)]
        # Participants come last, so that they crowd out none of the plan's own figures.
        wanted = [*self._skills(), *contests, *self._own()]
        wanted.sort(key=lambda sample: sample.model not in spec.registered)
        samples = self._admitted(wanted, self._known)
        decisive = set()
        if not found.interim:
            for contest in contests:
                if parts := list(self._decisive(contest)):
                    decisive.update(parts)
                    self._ledger.record(self._under(self._attempts(contest, self._known)))
            strata = product(self._window.strata.names[1:], contests)
            samples |= self._admitted([c._replace(stratum=s) for s, c in strata], self._known)
        by_cutoff = list(self._by_cutoff(samples))

        details = found.details_as(ForecastDetails)
        curves = self._loss_over_time([m for m in spec.models if Sample(m) in samples])
        thin = self._window.strata.thin
        return Disclosure(
            scores=self._offered(samples, by_cutoff),
            samples=frozenset(samples),
            decisive=frozenset(decisive),
            primary=spec.primary,
            # A fold's losses are one series', and differ from the last fold's by a few outcomes.
            details=replace(details, loss_over_time=curves, folds=[]),
            cutpoints={
                rule: {name: cuts for name, cuts in own.items() if (rule, name) not in thin}
                for rule, own in found.cutpoints.items()
            },
            relative=list(self._relative({None, *(row.cutoff for row in by_cutoff)})),
            baseline=spec.comparators[0],
            untestable=frozenset([MetricKind.BIAS] if self._has_few_ends else []),
        )

    def _relative(self, cutoffs: set[str | None]) -> Iterator[ScoreRow]:
        """Yield the relative scores at these cutoffs, as they may be public.

        Where all models scored the same attempts, each is a ratio of sums over the baseline's
        sample. Otherwise it mixes samples that may differ by one outcome, which its later digits
        would give away.
        """
        spec, rows = self._spec, defaultdict(list)
        for row in pooled(self._found.scores):
            if row.metric in spec.relative and row.cutoff in cutoffs:
                rows[row.cutoff].append(row)
        for cutoff, own in rows.items():
            known = self._known_at(cutoff) if cutoff else self._known
            whole = self._attempts(Sample(spec.comparators[0]), known)
            scored = {row.model: self._attempts(Sample(row.model), known) for row in own if row.n}
            are_alike = all(np.array_equal(attempts, whole) for attempts in scored.values())
            for row in own:
                if row.value is None:
                    yield row
                elif (
                    row.model in self._repeating
                    or self._outcomes(scored[row.model] & whole) < FEWEST_OUTCOMES
                ):
                    yield without_figures(row)
                elif are_alike:
                    yield row
                else:
                    yield replace(row, value=round(row.value, _RELATIVE_DECIMALS), cause=ROUNDED)

    @property
    def _has_few_ends(self) -> bool:
        """Whether a sum of changes, of which only each series' two ends are left, is data."""
        return too_few(2 * len(self._window.series))

    def _skills(self) -> list[Sample]:
        baseline = self._spec.comparators[0]
        return [Sample(model, baseline) for model in dict.fromkeys([baseline, *self._spec.models])]

    def _own(self) -> list[Sample]:
        return [Sample(model) for model in self._spec.models]

    def _sample(self, row: ScoreRow) -> Sample:
        return Sample(row.model, self._spec.comparators[0] if row.metric == SKILL else None)

    def _known_at(self, cutoff: str | None) -> Flags:
        assert cutoff is not None
        field = self._field
        truth = field.archive.truth(field.origins, self._spec.calendar.read(cutoff))
        return field.basis(truth).scorable

    def _attempts(self, sample: Sample, known: Flags) -> Flags:
        flags: Flags = self._usable[sample.model] & known
        if sample.comparator:
            flags &= self._usable[sample.comparator]
        if sample.stratum:
            strata = self._window.strata
            flags &= strata.members[strata.names.index(sample.stratum)]
        return flags

    def _under(self, attempts: Flags) -> Flags:
        """Flag the outcomes under some attempts. With no horizon, a series has only one."""
        if self._spec.season_end is None:
            return attempts
        return np.asarray(attempts.any(axis=-1, keepdims=True))

    def _admitted(self, samples: Sequence[Sample], known: Flags) -> set[Sample]:
        if self._found.interim and known.any() and not self._leaves_enough(known):
            return set()
        return {
            sample
            for sample in samples
            if self._repeating.isdisjoint((sample.model, sample.comparator))
            and not self._is_uneven(sample, known)
            and self._ledger.admit(self._under(self._attempts(sample, known)))
        }

    def _is_uneven(self, sample: Sample, known: Flags) -> bool:
        """Whether its means weigh outcomes so unequally that a few of them show."""
        spec, weights = self._spec, self._field.weights
        tested = (spec.metrics[name] for name in (spec.primary, *spec.family.metrics))
        if not self._found.interim and any(one.kind in PATH_LOSSES for one in tested):
            # A pooled value differs from its horizons' mean only by the paths that have gaps.
            lengths = self._attempts(sample, known).sum(axis=0)
            if too_few(int(lengths[lengths < lengths.max()].sum())):
                return True
        if weights is None:
            return False
        by_horizon = (self._under(self._attempts(sample, known)) * weights[:, None]).reshape(
            len(known), -1
        )
        return any(too_few(int(worth)) for worth in effective_count(by_horizon))

    def _leaves_enough(self, known: Flags) -> bool:
        """Whether the final result, whose primary test is public, can still add enough outcomes."""
        awaited = (self._targets > self._targets[known].max()).sum(axis=(1, 2))
        return bool(awaited.any()) and not any(map(too_few, awaited))

    def _decisive(self, contest: Sample) -> Iterator[Sample]:
        """Yield a contest if it rests on enough outcomes, and its horizons if all of them do."""
        pair = contest.model, contest.comparator
        attempts = self._attempts(contest, self._known)
        if self._twins.isdisjoint([pair, pair[::-1]]) and not too_few(self._outcomes(attempts)):
            yield contest
            is_thin = any(map(too_few, attempts.sum(axis=(1, 2))))
            if not (is_thin or self._is_uneven(contest, self._known)):
                yield from (contest._replace(horizon=name) for name in self._spec.horizon_names)

    def _outcomes(self, attempts: Flags) -> int:
        """Count the distinct outcomes under some attempts, as far as it takes to reach enough."""
        if np.count_nonzero(self._under(attempts)) >= FEWEST_OUTCOMES * len(attempts):
            return FEWEST_OUTCOMES
        return len(set(zip(np.nonzero(attempts)[1], self._targets[attempts], strict=True)))

    def _are_twins(self, one: str, other: str) -> bool:
        """Whether two models forecast alike but for a few outcomes, which their scores expose."""
        ours, theirs = self._field.forecasts[one], self._field.forecasts[other]
        shared = self._attempts(Sample(one, other), self._known)
        cells = np.flatnonzero(shared)
        enough = FEWEST_OUTCOMES * len(shared) * shared.shape[-1] // self._under(shared).shape[-1]
        # Nearly every two models differ enough in their first attempts, and need no further look.
        if np.count_nonzero(_differ(ours, theirs, cells[: 2 * enough])) >= enough:
            return False
        # Models that hardly overlap are not alike.
        if too_few(self._outcomes(shared)):
            return False
        shared.put(cells, _differ(ours, theirs, cells))
        return too_few(self._outcomes(shared))

    def _by_cutoff(self, latest: set[Sample]) -> Iterator[ScoreRow]:
        """Yield the pooled rows of this run's cutoffs that may be public, the latest's first."""
        rows = defaultdict(list)
        for row in pooled(self._found.scores):
            if row.metric not in self._spec.relative:
                rows[row.cutoff].append(row)
        names = [cutoff.cutoff for cutoff in self._found.cutoffs]
        for name in names[-1:]:
            yield from (row for row in rows[name] if self._sample(row) in latest)
        for name in names[:-1]:
            known = self._known_at(name)
            # A cutoff that was scored on another vintage may have had other outcomes.
            sizes = {self._sample(row): row.n for row in rows[name]}
            admitted = self._admitted(
                [
                    sample
                    for sample in (*self._skills(), *self._own())
                    if np.count_nonzero(self._attempts(sample, known)) == sizes.get(sample, -1)
                ],
                known,
            )
            yield from (row for row in rows[name] if self._sample(row) in admitted)

    def _offered(self, samples: set[Sample], by_cutoff: list[ScoreRow]) -> list[list[ScoreRow]]:
        """Group the public scores by how much a reader needs them. An interim result has few."""
        spec, main = self._spec, (self._spec.primary, SKILL)
        groups: list[list[ScoreRow]] = [[] for _ in range(5)]
        first, leading, coverage, by_horizon, rest = groups
        for block in blocks_of(self._found.scores):
            row = block.head
            if row.cutoff or self._sample(row) not in samples or self._telescopes(row):
                continue
            if row.metric in spec.relative:
                continue
            if row.metric in main:
                first.append(row)
                if row.prequential_cutoff_count is UNSET:
                    by_horizon += block.rows(1, 1 + len(spec.horizons))
            elif row.nominal is not UNSET:
                coverage.append(row)
            else:
                (leading if row.metric in _LEADING else rest).append(row)
        first += by_cutoff
        return [first, coverage] if self._found.interim else groups

    def _telescopes(self, row: ScoreRow) -> bool:
        """Whether it may be a mean of changes, as the bias of a forecast of no change is."""
        of_changes = self._spec.scale is Scale.LOG_RETURN or row.model not in self._spec.submitted
        return row.metric == MetricKind.BIAS and of_changes and self._has_few_ends

    def _loss_over_time(self, models: Sequence[str]) -> LossOverTime:
        """Draw the shortest runs of origins that the first comparator's losses allow."""
        window, units = self._window, self._window.truth.units
        length = run_length(window)
        leader = next((m for m in (*self._spec.comparators, *models) if m in models), None)
        if self._spec.season_end is not None:
            # Every run would be one more sum over the same outcomes.
            leader = None
        while leader and not self._found.interim and (count := units // length) > 1:
            runs = 1 + np.minimum(np.arange(len(window.origins)) // length, count - 1)
            if self._allowing(runs, [leader]):
                starts = np.arange(count) * length
                return loss_over_time(window, starts, self._allowing(runs, models))
            length += 1 + length // 10
        return LossOverTime(metric=self._spec.primary, origins=[], models={})

    def _allowing(self, runs: Times, models: Sequence[str]) -> list[str]:
        """Return the models whose mean losses over these runs of origins would expose nothing."""
        verdicts: dict[bytes, bool] = {}
        allowing = []
        for model in models:
            attempts = self._attempts(Sample(model), self._known)
            if (key := np.packbits(attempts).tobytes()) not in verdicts:
                verdicts[key] = self._ledger.allows(runs * attempts)
            if verdicts[key]:
                allowing.append(model)
        return allowing


def _differ(ours: Forecasts, theirs: Forecasts, cells: Times) -> Flags:
    """Flag the cells at which two models' points or quantiles differ, where both give them."""
    differ = np.zeros(len(cells), dtype=bool)
    quantiles = zip(ours.quantiles, theirs.quantiles, strict=False)
    for one, other in [(ours.point, theirs.point), *quantiles]:
        differ |= np.abs(one.take(cells) - other.take(cells)) > 0
        if differ.all():
            break
    return differ
