"""Counting attempts before the opening.

Every outcome is replaced by 1, and then laid on the grid by the code that scores. So the counts
agree with the run's, and cannot depend on a value.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.archive import Archive, Flags, planned_series
from foreseal.evaluators.forecast.baselines import Baselines
from foreseal.evaluators.forecast.design import require_few_enough_attempts, schedule
from foreseal.evaluators.forecast.earlier_cutoffs import Publications
from foreseal.evaluators.forecast.extract import PUBLICATIONS, within
from foreseal.evaluators.forecast.forecasts import (
    STATUSES,
    Logged,
    Reason,
    Reasons,
    count_unplaced,
    reasons_from,
)
from foreseal.evaluators.forecast.spec import Baseline, BaselineKind, ForecastSpec
from foreseal.evaluators.forecast.submissions import load_logged
from foreseal.evaluators.shared import near_misses
from foreseal.evaluators.shared.counting import (
    certainly_blocked,
    decode_keys,
    ending_early,
    fewer_than,
    flagged,
    not_submitted,
    shares_too_few,
    unread_files,
)
from foreseal.evaluators.shared.verdicts import takes_part
from foreseal.study.contract import Analysis, Span
from foreseal.study.counts import Count, ModelCount
from foreseal.study.opened import Submission
from foreseal.tables.positions import instants_at, positions
from foreseal.words import listed, percent

_NAMED = 5
_LATE = (Reason.LOGGED_AFTER_DEADLINE, Reason.LOGGED_AFTER_OUTCOME, Reason.LOGGED_AFTER_OPENING)


def count(
    spec: ForecastSpec,
    analyses: Sequence[Analysis],
    keys: bytes | None,
    submissions: Sequence[Submission],
) -> list[Count]:
    timetable = schedule(spec)
    logged = load_logged(spec, [one for one in submissions if not one.untested])
    outcomes = decode_keys(keys) if keys else pl.DataFrame(schema=PUBLICATIONS)
    available, counts = positions(spec.calendar, pl.col("available_at")), []
    for analysis in {timetable[one.id][0].name: one for one in analyses}.values():
        cutoff = timetable[analysis.id][1]
        if spec.from_end and not keys:
            continue
        series = planned_series(spec, outcomes, cutoff)
        if not (keys or spec.protocol.series):
            series = tuple(sorted(_series_in(logged))) or series
        try:
            require_few_enough_attempts(spec, len(series))
        except InvalidInput:
            # Only predictions name that many series, and the outcomes will tell which count.
            continue
        archive = Archive(spec, outcomes.filter(available <= cutoff), series)
        with np.errstate(all="ignore"):
            counts.append(_Grid(archive, analysis, logged, keys).count())
        if spec.is_open and not (spec.candidates or submissions):
            counts[-1].doubts.append("No model has submitted anything yet.")
    return counts


def count_dropped(before: bytes, keys: bytes, span: Span) -> int:
    old, new = (
        pl.read_parquet(one)
        .filter(within(span), pl.col("value").is_not_null())
        .select(pl.col("series").cast(pl.String), "time")
        for one in (before, keys)
    )
    return old.join(new, ["series", "time"], how="anti").n_unique()


def _series_in(logged: Sequence[Logged]) -> set[str]:
    return {name for batch in logged for name in batch.series}


class _Grid:
    """One analysis's attempts, by horizon, series and origin."""

    def __init__(
        self,
        archive: Archive,
        analysis: Analysis,
        logged: Sequence[Logged],
        keys: bytes | None,
    ) -> None:
        self._archive, self._analysis, self._keys = archive, analysis, keys
        self._spec = spec = archive.spec
        self._logged = logged
        self._stage, self._cutoff = schedule(spec)[analysis.id]
        self._origins = origins = np.array(self._stage.origins)
        truth = archive.truth(origins, self._cutoff)
        self._known, self._too_short = truth.known, truth.too_short
        self._targets = np.broadcast_to(archive.targets(origins), self._known.shape)
        self._baselines = Baselines(archive, origins)
        self._reasons: dict[str, Reasons] = {}
        if logged:
            published = Publications(archive, origins, []) if analysis.arrives else None
            reasons = reasons_from(archive, origins, logged, published)
            self._reasons = {name: reasons[name] for name in spec.submitted}
        else:
            nothing = np.broadcast_to(np.int8(Reason.NO_ROW), self._known.shape)
            self._reasons = dict.fromkeys(spec.submitted, nothing)

    def count(self) -> Count:
        spec, due = self._spec, self._due
        models = {
            name: ModelCount(
                predicted=flagged(self._predicted[name] & due) if self._is_known(name) else None,
                scorable=flagged(self._scorable[name]) if self._keys else None,
                late=flagged(np.isin(self._reasons.get(name, Reason.SCORED), _LATE) & self._known),
            )
            for name in spec.models
        }
        if self._keys and (least := spec.decision.min_participation) is not None:
            for name, own in models.items():
                share = Fraction(flagged(self._scorable[name]), self._most_scorable or 1)
                own.takes_part = takes_part(share, least)
        blocked = {}
        if self._keys and not self._is_interim:
            blocked = certainly_blocked(spec.candidates, spec.comparators, self._why_blocked)
        return Count(
            analysis=self._analysis.id,
            planned=due.size,
            due=flagged(due),
            with_outcome=flagged(self._known) if self._keys else None,
            models=models,
            blocked=blocked,
            hopeless=bool(blocked) and len(blocked) == len(spec.candidates),
            doubts=list(self._doubts()),
            causes=[*self._why_no_outcome(), *self._why_no_scale(), *self._why_no_prediction()],
        )

    @property
    def _is_interim(self) -> bool:
        cutoffs = self._stage.cutoffs
        return len(cutoffs) > 1 and self._analysis.id != cutoffs[-1]

    @cached_property
    def _due(self) -> Flags:
        if self._too_short is not None:
            return np.broadcast_to(~self._too_short, self._known.shape)
        frame, last = self._archive.frame, self._spec.last_published_by(self._cutoff)
        if self._is_interim and len(frame):
            # An outcome that is no later than most is still on its way, and a later cutoff gets it.
            firsts = frame.unique(["position", "time"], keep="first")
            lag = int(np.median((firsts["available_at"] - firsts["time"]).to_numpy()))
            last = min(last, self._cutoff - lag)
        return self._known | (self._targets <= last)

    def _is_known(self, model: str) -> bool:
        """Whether it can be told now which attempts a model predicts."""
        baseline = self._spec.baselines.get(model)
        if baseline is None:
            return model in self._reasons
        return bool(self._keys) and baseline.kind is not BaselineKind.BEST_SIMPLE

    @cached_property
    def _predicted(self) -> dict[str, Flags]:
        """The attempts that each model predicts or, if that is unknown, all."""
        predicted = dict.fromkeys(self._spec.models, np.ones_like(self._known))
        predicted |= {name: own == Reason.SCORED for name, own in self._reasons.items()}
        for name, baseline in self._spec.baselines.items():
            if self._is_known(name):
                predicted[name] = self._has_past(baseline)
        return predicted

    @cached_property
    def _scorable(self) -> dict[str, Flags]:
        known = self._known & ~self._lacks_scale
        return {name: own & known for name, own in self._predicted.items()}

    @cached_property
    def _lacks_scale(self) -> Flags:
        """Whether the past is too short to scale the primary loss, by series and origin."""
        scales = self._archive.scales(self._origins) if self._spec.primary_is_scaled else None
        return np.isnan(scales.absolute) if scales else np.zeros_like(self._known[0])

    @cached_property
    def _most_scorable(self) -> int:
        return flagged(self._known & ~self._lacks_scale)

    def _has_past(self, baseline: Baseline) -> Flags:
        return np.asarray(self._baselines.forecasts(baseline).reasons == Reason.SCORED)

    def _fewest_scored(self, model: str) -> int:
        if self._is_known(model):
            return flagged(self._scorable[model])
        return self._whatever_is_chosen if model in self._spec.baselines else 0

    @cached_property
    def _whatever_is_chosen(self) -> int:
        """How many attempts `best_simple` surely scores, since values decide what it chooses."""
        spec = self._spec
        every = [spec.baselines[BaselineKind.BEST_SIMPLE], *spec.choices]
        return flagged(np.logical_and.reduce([self._known, *map(self._has_past, every)]))

    @cached_property
    def _absent(self) -> list[str]:
        return [name for name, own in self._reasons.items() if (own == Reason.NO_ROW).all()]

    def _why_blocked(self, candidate: str, comparator: str) -> str | None:
        if not self._known.any():
            return f"The outcome files hold nothing for the analysis {self._analysis.id}."
        if absent := [name for name in (candidate, comparator) if name in self._absent]:
            return not_submitted(absent)
        ours, theirs = self._scorable[candidate], self._scorable[comparator]
        standard = self._spec.standard(self._stage)
        needed = max(standard.min_pairs, standard.least_blocks * self._spec.block)
        paired = int((ours & theirs).any(axis=1).sum(axis=1).min())
        units = "origins"
        if self._spec.over_series:
            units = "series"
            paired, needed = int((ours & theirs).any(axis=(0, 2)).sum()), self._spec.least_series
        if paired < needed:
            return shares_too_few(comparator, paired, units, needed)
        most, known = flagged(ours), self._most_scorable
        if (least := self._spec.decision.min_participation) is not None:
            if takes_part(Fraction(most, known), least):
                return None
            return f"It can score {most:,} of {known:,} attempts, and needs {percent(least)}."
        if most < flagged(theirs) and most < (fewest := self._fewest_scored(comparator)):
            return fewer_than(comparator, most, fewest)
        return None

    def _doubts(self) -> Iterator[str]:
        if self._known.any() and not (self._is_interim or self._spec.from_end):
            reached = self._targets.max(where=self._known, initial=self._origins[0])
            if (self._due & (self._targets > reached)).any():
                yield ending_early(self._spec.calendar.spell(reached))

    def _why_no_outcome(self) -> Iterator[str]:
        if self._too_short is not None and (short := self._too_short.any(axis=1)).any():
            named = listed(np.array(self._archive.series)[short], _NAMED)
            yield f"{short.sum():,} series are too short for an origin: {named}."
        lacking = self._due & ~self._known
        if not (self._keys and lacking.any()):
            return
        yield from unread_files(self._keys)
        frame, names = self._archive.frame, np.array(self._archive.series)
        if len(names) > 1 and len(empty := names[~self._known.any(axis=(0, 2))]):
            yield f"These series have no outcome at a planned target: {listed(empty, _NAMED)}."
        # Other series may have these times exactly, so the one that lacks most speaks for all.
        worst = int(lacking.sum(axis=(0, 2)).argmax())
        # The targets that are met show whether the others are off, or merely absent.
        wanted = np.unique(self._targets[:, worst][self._due[:, worst]])
        held = frame.filter(pl.col("position") == worst, pl.col("value").is_not_null())["time"]
        # Any file has values at the origins, so those are no targets that slipped.
        given = np.setdiff1d(held.to_numpy(), np.setdiff1d(self._origins, wanted))
        times = (
            instants_at(self._spec.calendar, each + self._archive.ends[worst])
            for each in (wanted, given)
        )
        if near := near_misses.of_times(*times):
            yield f"Likely cause, in the outcomes: {near}"

    def _why_no_scale(self) -> Iterator[str]:
        lacking = (self._known & self._lacks_scale).any(axis=(0, 2))
        if lacking.any():
            names = listed(np.array(self._archive.series)[lacking], _NAMED) or "the series"
            yield f"Too few values precede some origins to scale {self._spec.primary}, in {names}."

    def _why_no_prediction(self) -> Iterator[str]:
        given = {name: own for name, own in self._reasons.items() if name not in self._absent}
        rows = np.zeros_like(self._known)
        for name, own in given.items():
            rows |= own != Reason.NO_ROW
            counts = np.bincount(own[self._due], minlength=len(Reason))
            unusable = [
                f"{counts[reason]:,} {reason.name.lower().replace('_', ' ')}"
                for reason in Reason
                if counts[reason] and reason not in (*STATUSES["scored"], Reason.NO_ROW)
            ]
            if unusable:
                yield f"Some rows of {name} cannot be scored: {', '.join(unusable)}."
        series = self._archive.series
        unmet = [series[int(at)] for at in np.flatnonzero(~rows.any(axis=(0, 2)))]
        if unmet and (strays := sorted(_series_in(self._logged).difference(series))):
            yield (
                f"The outcomes lack the predictions' series {listed(map(repr, strays), _NAMED)}, "
                f"and nothing predicts {listed(map(repr, unmet), _NAMED)}."
            )
            if near := near_misses.of_names(unmet, strays):
                yield f"Likely cause, in the predictions: {near}"
        if self._spec.from_end:
            yield from self._off_the_ends(rows)
            return
        rounds = self._origins[self._known.any(axis=(0, 1)) & ~rows.any(axis=(0, 1))]
        if given and len(rounds):
            more = " and later" if len(rounds) > _NAMED else ""
            yield (
                f"No submitted model has a row for {len(rounds):,} origin(s): "
                f"{', '.join(map(self._spec.calendar.spell, rounds[:_NAMED]))}{more}. "
                "Rounds that never took place belong in protocol.origins.except."
            )

    def _off_the_ends(self, rows: Flags) -> Iterator[str]:
        """Say which rows miss the holdout, since no submission could tell without the vintage."""
        archive = self._archive
        if strays := sum(count_unplaced(archive, self._origins, one) for one in self._logged):
            yield f"{strays:,} predictions are for no planned origin and target of their series."
        missed = np.flatnonzero((self._due & ~rows).any(axis=(0, 2))).tolist()
        given = _series_in(self._logged) if missed else set()
        if named := [at for at in missed if archive.series[at] in given]:
            targets = self._targets[:, named[0]] + archive.ends[named[0]]
            first, last = map(self._spec.calendar.spell, (targets.min(), targets.max()))
            yield (
                f"The predictions of {len(named):,} series miss targets counted from their "
                f"ends. Those of {archive.series[named[0]]!r} run from {first} to {last}."
            )
