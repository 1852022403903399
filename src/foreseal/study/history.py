"""The log, indexed by study and by the data that each entry released."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from foreseal.errors import InvalidInput, Mismatch
from foreseal.store.log import Entry, Log, Merge
from foreseal.store.registry import content_keys
from foreseal.study.entries import (
    BenchmarkEntry,
    ClockCorrection,
    Ending,
    FailureEntry,
    Look,
    Loss,
    Opening,
    PlanEntry,
    Purpose,
    Releasing,
    ResultEntry,
    RoundEntry,
    Scheduled,
    Stamp,
    SubmissionEntry,
    UnderPlan,
    Unknown,
    Unsealing,
    VintageEntry,
)
from foreseal.study.footprint import Footprint, Release, Role
from foreseal.study.formats import require_known

BLIND_FAILURES = 3
"""How many blind failures on its outcomes cost a study nothing."""

Released = tuple[Releasing, Release]
_Kind = TypeVar("_Kind", bound=Entry)
_Step = TypeVar("_Step", bound=UnderPlan)
_Sequel = TypeVar("_Sequel", bound=ResultEntry | FailureEntry | Unsealing)
_Query = TypeVar("_Query", bound=Callable[..., Any])


def version_order(version: str) -> tuple[int, ...]:
    """Return a key by which versions sort. 1, 1.0 and 1.0.0 are one version."""
    parts = [int(part) for part in version.split(".")]
    return (*parts, *[0] * (4 - len(parts)))


def outcomes_released(entry: Releasing) -> list[Release]:
    return [release for release in entry.releases if release.role is Role.OUTCOMES]


def per_history(query: _Query) -> _Query:
    """Answer once for each history, which never changes. Callers must not alter the answer."""

    @wraps(query)
    def remembered(history: "History", *arguments: Any) -> Any:
        key = (query, history.until, *arguments)
        if key not in history.answers:
            history.answers[key] = query(history, *arguments)
        return history.answers[key]

    return cast(_Query, remembered)


class History:
    """The answers that a log holds. With `until`, those that it held when that entry was logged."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.size = len(log.entries)
        self.until: Entry | None = None
        self.whole = self
        self.answers: dict[tuple[Any, ...], Any] = {}
        self._by_kind: dict[type[Entry], list[Any]] = defaultdict(list)
        self._by_study: dict[tuple[str | None, type[Entry]], list[Any]] = defaultdict(list)
        for entry in log.entries:
            self._by_kind[type(entry)].append(entry)
            self._by_study[entry.study, type(entry)].append(entry)
        for entry in self.all(Unknown):
            require_known(entry, entry.key)

    def as_of(self, entry: Entry) -> "History":
        past = object.__new__(History)
        past.__dict__ = self.__dict__ | {"until": entry}
        return past

    # Entries

    def all(self, kind: type[_Kind]) -> list[_Kind]:
        return self._visible(self._by_kind.get(kind, ()))

    def of(self, study: str | None, kind: type[_Kind]) -> list[_Kind]:
        return self._visible(self._by_study.get((study, kind), ()))

    def about(self, study: str | None) -> list[Entry]:
        """Return a study's entries with those that belong to no study; for None, all."""
        entries = self.log.entries
        return [entry for entry in entries if entry.study in (None, study)] if study else entries

    @per_history
    def under(self, plan: UnderPlan, kind: type[_Step]) -> list[_Step]:
        return [entry for entry in self.of(plan.study, kind) if entry.plan == plan.plan]

    def entry(self, digest: str, kind: type[_Kind]) -> _Kind:
        entry = self.log.by_digest.get(digest)
        if entry is None:
            raise Mismatch(f"An entry refers to {digest[:12]}, which is not in the log.")
        if not isinstance(entry, kind):
            raise Mismatch(f"An entry refers to {entry.key}, which is of another kind.")
        return entry

    @property
    def has_merges(self) -> bool:
        return bool(self._by_kind.get(Merge))

    def manifests(self, benchmark: str) -> list[BenchmarkEntry]:
        return [entry for entry in self.all(BenchmarkEntry) if entry.name == benchmark]

    # Times

    @per_history
    def misdated(self, correction: ClockCorrection) -> list[Entry]:
        """Return the entries whose times a correction disowns. They keep those times."""
        return [e for e in self.log.entries if e.time > correction.time and e.before(correction)]

    def misdated_before(self, step: Entry) -> Iterator[Entry]:
        """Yield the entries of a step's study whose times were disowned before that step."""
        for correction in self.all(ClockCorrection):
            if correction.before(step):
                yield from (one for one in self.misdated(correction) if one.study == step.study)

    def counted_at(self, submission: SubmissionEntry) -> datetime:
        """Return the time by which predictions are judged, which no correction can bring forward.

        They are no earlier than their study's outcomes, or than the same predictions, in the log.
        """
        times = [submission.time]
        for entry in self.misdated_before(submission):
            repeated = isinstance(entry, SubmissionEntry) and entry.targets.intersect(
                submission.targets
            )
            if repeated or isinstance(entry, VintageEntry | Opening):
                times.append(entry.time)
        return max(times)

    # Losses

    @cached_property
    def lost(self) -> set[str]:
        """Paths, and digests of entries, whose loss is on record."""
        return {key for loss in self.whole.all(Loss) for key in loss.missing}

    def is_whole(self, entry: Entry) -> bool:
        """Whether nothing that the entry rests on is recorded as lost."""
        return self.lost.isdisjoint(content_keys([entry]))

    def losses(self, study: str) -> list[Loss]:
        return [loss for loss in self.all(Loss) if study in loss.studies]

    # Plans

    @cached_property
    def studies(self) -> list[str]:
        return list(dict.fromkeys(plan.study for plan in self.whole.all(PlanEntry)))

    def current(self, study: str) -> PlanEntry | None:
        plans = self.of(study, PlanEntry)[::-1]
        return max(plans, key=lambda plan: version_order(plan.version), default=None)

    def find(self, reference: str) -> PlanEntry:
        """Return the plan that `STUDY` or `STUDY@VERSION` names."""
        study, at, version = reference.partition("@")
        plan = self.current(study)
        if plan is None:
            nearest = difflib.get_close_matches(study, self.studies, n=1)
            if not nearest and len(self.studies) == 1:
                nearest = list(self.studies)
            raise InvalidInput(
                f"No study named {study!r} is registered here.",
                hint=f"did you mean {nearest[0]!r}?" if nearest else "`foreseal status` lists them",
            )
        versions = {plan.version: plan for plan in self.of(study, PlanEntry)}
        if at and version not in versions:
            raise InvalidInput(f"{study} has no version {version!r}, only {', '.join(versions)}.")
        return versions[version] if version else plan

    def plan_of(self, entry: UnderPlan) -> PlanEntry:
        plans = self.under(entry, PlanEntry)
        if not plans:
            raise Mismatch(f"{entry.key} refers to a plan that is not in the log.")
        return plans[0]

    def submissions(self, plan: PlanEntry, *, exploratory: bool = False) -> list[SubmissionEntry]:
        """Return the submissions, to any version of the study, since they carry over."""
        return [
            entry
            for entry in self.of(plan.study, SubmissionEntry)
            if exploratory or not entry.exploratory
        ]

    def follow_ups(self, study: str) -> list[str]:
        """Return the studies that follow this one in any version, directly or through another."""
        found = [study]
        for plan in self.all(PlanEntry):
            if plan.follows in found and plan.study not in found:
                found.append(plan.study)
        return found[1:]

    def owes_stamp(self, plan: PlanEntry) -> bool:
        """Whether the plan requires trusted time, and no token covers it, or a timed step, yet."""
        if not plan.needs_stamp:
            return False
        heads = [self.entry(stamp.head, Entry) for stamp in reversed(self.all(Stamp))]
        timed = (plan, *self.submissions(plan), *self.of(plan.study, RoundEntry))
        return not all(any(map(entry.within, heads)) for entry in timed)

    # Runs

    def opening_of(self, result: ResultEntry | FailureEntry | Unsealing) -> Opening:
        return self.entry(result.opening, Opening)

    def sequels(self, opening: Opening, kind: type[_Sequel]) -> list[_Sequel]:
        """Return the results, the failures or the unsealings that name an opening as theirs."""
        return [one for one in self.under(opening, kind) if one.opening == opening.digest]

    def end_of(self, opening: Opening) -> ResultEntry | FailureEntry | None:
        """Return the result or the failure that ended an opening, if one is logged."""
        ends: list[ResultEntry | FailureEntry] = [
            *self.sequels(opening, ResultEntry),
            *self.sequels(opening, FailureEntry),
        ]
        return ends[0] if ends else None

    def is_scheduled(self, result: ResultEntry) -> bool:
        return self.opening_of(result).purpose is Purpose.SCHEDULED

    def is_interim(self, result: ResultEntry) -> bool:
        """Whether more analyses were to follow. A leaderboard's last has no verdict either."""
        return self.plan_of(result).analyses[-1].id not in self.opening_of(result).analyses

    def runs(self, plan: PlanEntry) -> list[Opening]:
        """Return the openings that were made to analyse the plan's outcomes, and spent them."""
        openings, void = self.under(plan, Opening), self.spent_nothing()
        return [one for one in openings if one.purpose is not Purpose.EXPORT and one not in void]

    @per_history
    def spent_nothing(self) -> set[Entry]:
        """Return the openings whose tries ended without showing anything of the outcomes."""
        void: set[Entry] = set()
        for failure in self.all(FailureEntry):
            if failure.ending is Ending.SEEN:
                continue
            opening = self.opening_of(failure)
            if isinstance(self.end_of(opening), ResultEntry) or self.sequels(opening, Unsealing):
                continue
            before = [one for one in self.blind_failures(opening) if one is not failure]
            spared = sum(not failure.before(one) for one in before) < BLIND_FAILURES
            if failure.ending is Ending.UNOPENED or (
                spared and opening.purpose is Purpose.SCHEDULED
            ):
                void.add(opening)
        return void

    def blind_failures(self, step: UnderPlan) -> list[FailureEntry]:
        """Return the study's blind failures, in any version, on this step's outcomes."""
        outcomes = self.outcomes(self.plan_of(step))
        return [
            failure
            for failure in self.of(step.study, FailureEntry)
            if failure.ending is Ending.BLIND
            and self.outcomes(self.plan_of(failure)).overlaps(outcomes)
        ]

    def recorded_under(self, environment: str) -> Iterator[PlanEntry | Opening]:
        """Return the entries that show installed code to have been in this state."""
        entries = self.whole._by_environment.get(environment, ())
        return (entry for entry in entries if self.until is None or entry.within(self.until))

    @cached_property
    def _by_environment(self) -> dict[str | None, list[PlanEntry | Opening]]:
        found: dict[str | None, list[PlanEntry | Opening]] = defaultdict(list)
        entries: list[PlanEntry | Opening] = [*self.all(PlanEntry), *self.all(Opening)]
        for entry in entries:
            found[entry.environment].append(entry)
        return found

    @per_history
    def scored_by(self, opening: Opening) -> list[SubmissionEntry]:
        """Return the submissions that an opening handed to its evaluator."""
        basis = self.entry(opening.basis, Entry)
        exploratory = opening.purpose is not Purpose.SCHEDULED
        plan = self.plan_of(opening)
        logged = self.submissions(plan, exploratory=exploratory)
        if opening.format == 1:
            logged = [entry for entry in logged if entry.terms == plan.terms]
        return [entry for entry in logged if entry.within(basis)]

    def known_late(
        self, opening: Opening | None, release: Releasing, submission: SubmissionEntry
    ) -> bool:
        """Whether an opening's evaluator is told that a submission came after a release."""
        if opening is None or release.before(submission):
            return release.before(submission)
        # From format 2, that holds too for one on another branch, once the two are merged.
        merged = opening.format > 1 and release.within(self.entry(opening.basis, Entry))
        return merged and not submission.before(release)

    def tries(self, plan: PlanEntry, analysis: str) -> list[Opening]:
        """Return the scheduled openings of one analysis."""
        return [
            opening
            for opening in self.runs(plan)
            if opening.purpose is Purpose.SCHEDULED and analysis in opening.analyses
        ]

    def unended_try(self, plan: PlanEntry, analysis: str) -> Opening | None:
        """Return the last try of a pending analysis, unless its end is logged."""
        tries = self.tries(plan, analysis)
        return tries[-1] if tries and self.end_of(tries[-1]) is None else None

    @per_history
    def finished(self, plan: PlanEntry) -> dict[str, list[ResultEntry]]:
        """Return the results of scheduled openings, by analysis."""
        results = defaultdict(list)
        for result in filter(self.is_scheduled, self.under(plan, ResultEntry)):
            for analysis in self.opening_of(result).analyses:
                results[analysis].append(result)
        return dict(results)

    @per_history
    def registered_result(self, plan: PlanEntry) -> ResultEntry | None:
        """Return the result of the plan's latest scheduled analysis. A repeat never replaces it."""
        firsts = (results[0] for results in self.finished(plan).values())
        return max(firsts, key=self.under(plan, ResultEntry).index, default=None)

    def leading_result(self, plan: PlanEntry) -> ResultEntry | None:
        """Return the result that stands for a plan: the registered one, or else the latest."""
        return self.registered_result(plan) or next(reversed(self.under(plan, ResultEntry)), None)

    def pending(self, plan: PlanEntry) -> list[Scheduled]:
        finished = self.finished(plan)
        return [analysis for analysis in plan.analyses if analysis.id not in finished]

    # Data

    @per_history
    def outcomes(self, plan: PlanEntry) -> Footprint:
        """Return a plan's outcomes, by every fingerprint that they have turned out to have."""
        arrived = [entry.outcomes for entry in self.under(plan, VintageEntry)]
        openings: list[Releasing] = [*self.under(plan, Opening), *self.under(plan, Unsealing)]
        opened = [release for entry in openings for release in outcomes_released(entry)]
        # Outcomes that were sealed or yet to come have a sketch only from then on.
        sketches = (data.sketch for data in (plan.outcomes, *opened[::-1], *arrived[::-1]))
        known = replace(plan.outcomes, sketch=next(filter(None, sketches), None))
        return known.joined([*arrived, *opened])

    @cached_property
    def releasing(self) -> list[Releasing]:
        return [entry for entry in self.log.entries if isinstance(entry, Releasing)]

    @per_history
    def releases_of(self, data: Footprint) -> list[Released]:
        """Return every release that overlaps `data`, by any study."""
        releases, places = self.whole._release_index
        keys = (data.source or "", *data.fingerprints, *data.akin)
        found = (releases[n] for n in sorted(set().union(*(places.get(key, ()) for key in keys))))
        overlapping = (
            (self._origin(entry), release)
            for entry, release in found
            if self._visible([entry]) and release.overlaps(data)
        )
        void = self.spent_nothing()
        return [(entry, release) for entry, release in overlapping if entry not in void]

    def _origin(self, entry: Releasing) -> Releasing:
        """Take a look that only repeats an opening of this very log as that opening."""
        if isinstance(entry, Look) and entry.imported:
            origin = self.log.by_digest.get(entry.imported)
            if isinstance(origin, Releasing) and self._visible([origin]):
                return origin
        return entry

    @cached_property
    def _release_index(self) -> tuple[list[Released], dict[str, list[int]]]:
        releases = [(entry, release) for entry in self.releasing for release in entry.releases]
        places = defaultdict(list)
        for number, (_, data) in enumerate(releases):
            for key in filter(None, (data.source, *data.fingerprints, *data.akin)):
                places[key].append(number)
        return releases, places

    def _visible(self, entries: Iterable[_Kind]) -> list[_Kind]:
        until = self.until
        return list(entries) if until is None else [e for e in entries if e.within(until)]
