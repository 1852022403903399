"""`run`: verify, stage, log the opening, and only then hand over outcomes.

Up to the append of the opening, a refusal spends nothing. After it, every end is logged.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from itertools import groupby, takewhile
from pathlib import Path

from msgspec.structs import replace

from foreseal.errors import Refused, is_error
from foreseal.gate.arrivals import require_planned_size
from foreseal.gate.counting import (
    confirm_counts,
    confirm_exploring,
    keep_keys,
    keys_for,
    say_if_nothing_new,
)
from foreseal.gate.endings import fail_if_blind, record_failure, record_result, watch_leftovers
from foreseal.gate.full_disk import log_postponed, reserve_room
from foreseal.gate.handover import (
    add_to_folder,
    holdouts_here,
    installed_for,
    opened_plan,
    private_folders,
    sandbox_for,
    stage_code,
    stored_code,
    warning,
    watched,
)
from foreseal.gate.headers import unrehearsed_headers
from foreseal.gate.identity import Match, Recogniser
from foreseal.gate.notes import add_note
from foreseal.gate.pinning import Pinned, learn, recognisable
from foreseal.gate.preview import preview
from foreseal.gate.proposal import inputs_among_outcomes
from foreseal.gate.push import Push
from foreseal.gate.release import (
    Exposed,
    Parcel,
    exposed_by,
    of_analyses,
    opening_of,
    pin_sealed,
    release,
    spending,
    with_exposed,
)
from foreseal.gate.resemblance import Answer, as_look, settle, split_by_grade
from foreseal.gate.session import Draft, Session
from foreseal.gate.steps.vintage import arrival_entry, pin_arrival
from foreseal.registered.artifacts import load
from foreseal.registered.choice import require_current
from foreseal.registered.counts import kept_counts
from foreseal.registered.integrity import require_intact
from foreseal.registered.pinned_bytes import PinnedBytes
from foreseal.registered.plans import Plan, by_vintage, logged_vintages, outcomes_of
from foreseal.registered.results import Results
from foreseal.registered.rounds import contract_at
from foreseal.registered.submissions import load_submissions, yet_to_submit
from foreseal.registered.worktree import follow_up_hint, require_study_file, require_unchanged
from foreseal.report.declared import installed_changes
from foreseal.report.result import Result, load_result
from foreseal.sandbox.entry_points import require_importable
from foreseal.store.log import Entry
from foreseal.store.registry import Content, content_keys
from foreseal.study.artifacts import Topic, Vintage
from foreseal.study.contract import Analysis
from foreseal.study.counts import Count
from foreseal.study.entries import (
    Confinement,
    NoteEntry,
    Opening,
    PlanEntry,
    Purpose,
    ResultEntry,
    RoundEntry,
    Scheduled,
    SubmissionEntry,
    Unsealing,
    Verb,
    VintageEntry,
)
from foreseal.study.footprint import CONTENT, Footprint, Release, Role, hash_series, hull
from foreseal.study.history import History
from foreseal.study.names import within
from foreseal.study.opened import Decoded
from foreseal.study.settings import Right
from foreseal.study.standing import opening_reasons
from foreseal.times import format_instant
from foreseal.words import count, listed


class NothingDue(Refused):
    """The next analysis is yet to come, or the last has been run."""


def run(
    session: Session,
    study: str,
    answer: Answer,
    *,
    retry: bool,
    push: bool,
    allow_blocked: bool,
    unattended: bool,
) -> Result:
    """Run what is due, and return the last result."""
    plan = session.current_plan(study)
    if plan.follows:
        answer = Answer(exploratory=True, distinct=answer.distinct)
    with _alone(session, plan):
        if isinstance(postponed := log_postponed(session, plan.entry), ResultEntry):
            session.notify("The last run's result, for which there was no room, is now logged.")
            return load_result(session.registry, session.history(), postponed, session.state)
        history = session.history()
        require_intact(session.registry, history, plan.study)
        session.remember_own_openings(history)
        study_file = require_study_file(session, history, plan, study)
        require_unchanged(session, history, plan, study_file)
        session.require_right(plan.entry, Right.OPEN)

        def run_next() -> ResultEntry:
            pushes = Push(session, plan.study, wanted=push)
            intent = _prepare(session, plan, study_file, answer, retry, allow_blocked, unattended)
            return _run_once(intent, pushes)

        entry = run_next()
        while not answer.exploratory and _more_is_due(session, plan):
            try:
                entry = run_next()
            except Refused as refusal:
                session.notify(f"A later analysis is due, and was not run. {refusal}")
                break
    return load_result(session.registry, session.history(), entry, session.state)


@contextmanager
def _alone(session: Session, plan: Plan) -> Iterator[None]:
    name = f"{session.history().log.roots[0][:16]}-{plan.digest[:16]}"
    with ExitStack() as stack:
        try:
            stack.enter_context(session.state.lock(name))
        except TimeoutError:
            raise Refused(f"Another process is running {plan.label}.") from None
        yield


def _prepare(
    session: Session,
    plan: Plan,
    study_file: Path,
    answer: Answer,
    retry: bool,
    allow_blocked: bool,
    unattended: bool,
) -> "_Intent":
    """Choose the analyses, and find out what their data is without opening it."""
    history, recogniser = session.history(), Recogniser(session)
    choose = _exploratory_analyses if answer.exploratory else _scheduled_analyses
    analyses = choose(history, plan, session.now())
    logged = logged_vintages(history, plan)
    arriving = any(analysis.id not in logged for analysis in analyses)
    arrival = pin_arrival(session, plan, study_file, recogniser) if arriving else None
    paths, listings = (arrival.paths, arrival.listings) if arrival else ({}, {})
    held = PinnedBytes(session.registry, session.state, study_file, paths, listings)

    sources = []
    for digest, sharing in by_vintage(analyses, logged).items():
        pinned = (
            arrival.vintage
            if arrival and not digest
            else load(session.registry, digest or "", Vintage)
        )
        fresh = arrival if digest is None else None
        if pinned.seal:
            fresh = pin_sealed(session, plan, recogniser, pinned, held)
        plain = fresh.vintage if fresh and pinned.seal else None
        known = _unsealed(pinned, plain) if plain else recognisable(plan, recogniser, pinned, held)
        sources.append(
            _Source(sharing, digest, pinned, plain, known, fresh.keys if fresh else None)
        )
    if session.identity and not any(source.plain for source in sources):
        session.notify("The outcomes are not sealed, so the identity was not used.")
    learn(session, history, recogniser)

    releases = [data for one in sources for data in of_analyses(plan, one.analyses, one.known)]
    if plan.family.files:
        read = frozenset([CONTENT + plan.family.extract] if plan.family.extract else [])
        releases.append(Release(fingerprints=read, role=Role.MEMBERSHIP))
    vintages = [source.pinned for source in sources]
    parcel = Parcel(Verb.RUN, tuple(releases), recogniser, held, vintages, [plan.family.files])
    code = stored_code(session.registry, plan)
    installed = installed_for(plan, code, private_folders(session, plan, study_file))
    return _Intent(
        session,
        plan,
        study_file,
        sources,
        arrival,
        parcel,
        code,
        installed,
        answer,
        retry,
        allow_blocked,
        unattended,
    )


def _run_once(intent: "_Intent", pushes: Push) -> ResultEntry:
    session, plan, code = intent.session, intent.plan, intent.code
    history = session.history()
    # It is decided before the costly staging, and again only if the log has grown by the append.
    drafts_for = cache(intent.drafts)
    drafts_for(history)

    with session.state.scratch() as scratch, ExitStack() as stack:
        folder = stage_code(scratch, code, plan.family.files)
        sandbox = sandbox_for(
            plan, folder, private_folders(session, plan, intent.study_file), warning(session)
        )
        own = {digest for source in intent.sources for digest in source.pinned.files.values()}
        others = cache(lambda: holdouts_here(session, history, own))
        with watched(sandbox, others, code):
            if sandbox and plan.design.functions:
                trial = stage_code(scratch / "trial", code)
                require_importable(sandbox, plan.design.functions, trial)
        _keep_study(session, history, plan)
        reserve_room(scratch)

        def decide(history: History) -> list[Draft]:
            *before, last = drafts_for(history)
            if intent.arrival:
                intent.arrival.keep_copies(session.state)
            confinement = Confinement(sandbox.confinement) if sandbox else None
            return [*before, Draft(replace(last.entry, confinement=confinement), last.content)]

        handed = stack.enter_context(release(session, intent.parcel, decide))
        opening = handed.entry
        assert isinstance(opening, Opening)
        stack.callback(pushes.ending)
        leftovers = watch_leftovers(session, sandbox, intent.study_file, scratch)
        on_raised = partial(fail_if_blind, session, plan, opening, leftovers)
        try:
            pushes.opening()
            _log_unsealings(session, opening, intent.sources)
            for source in intent.sources:
                keep_keys(session, plan, source.pinned, source.keys)
            weights = within(handed.data[0].inputs, plan.design.weights)
            add_to_folder(scratch, folder, handed.files[0] | weights)
            pairs = zip(
                intent.sources, handed.unsealed(session, intent.parcel.vintages), strict=True
            )
            data = {analysis.id: one for source, one in pairs for analysis in source.analyses}
            history = session.history()
            results = Results(session.registry, history, session.state)
            given = (session.registry, history, plan, opening, data, folder, sandbox)
            opened = opened_plan(
                *given,
                results=results,
                rescore=results.cutoffs_elsewhere(opening),
                on_raised=on_raised,
                decoded=intent.decoded,
            )
            with watched(sandbox, others, code):
                findings = plan.evaluator.evaluate(opened)
            intent.decoded.clear()
        except BaseException as error:
            if not is_error(error):
                raise
            # The cause may quote the data, which a blind failure must not show.
            raise record_failure(session, plan, opening, error, scratch, leftovers) from None
        return record_result(session, plan, opening, findings, results, scratch)


def _unsealed(sealed: Vintage, plain: Vintage) -> Vintage:
    """Return a sealed vintage as it is known once decrypted: by both its sets of files."""
    both = sealed.identity.outcomes | plain.identity.outcomes
    return replace(
        sealed,
        identity=replace(plain.identity, outcomes=both),
        through=plain.through,
        reaches=plain.reaches,
        stretches=plain.stretches,
    )


def _log_unsealings(session: Session, opening: Opening, sources: Sequence["_Source"]) -> None:
    """Log the plain files' digests, against which a reviewer can check a copy."""
    for plain in filter(None, (source.plain for source in sources)):
        content = Content()
        entry = Unsealing(
            study=opening.study,
            plan=opening.plan,
            opening=opening.digest,
            vintage=content.add_object(plain),
            releases=(),
        )
        session.record(Draft(entry, content))


def _keep_study(session: Session, history: History, plan: Plan) -> None:
    """Copy what teammates wrote, which is needed if this opening ever has to be put back."""
    mirror = session.state.mirror
    kinds: list[type[Entry]] = [PlanEntry, SubmissionEntry, RoundEntry, VintageEntry]
    for key in content_keys(entry for kind in kinds for entry in history.of(plan.study, kind)):
        if not mirror.backend.exists(key) and session.registry.holds(key):
            mirror.store({key: session.registry.read_checked(key)})


# Which analyses are run


def _is_due(analysis: Analysis | Scheduled, now: datetime) -> bool:
    return analysis.due is None or analysis.due <= now


def _more_is_due(session: Session, plan: Plan) -> bool:
    return any(_is_due(a, session.now()) for a in session.history().pending(plan.entry)[:1])


def _scheduled_analyses(history: History, plan: Plan, now: datetime) -> list[Analysis]:
    finished = history.finished(plan.entry)
    pending = [analysis for analysis in plan.design.analyses if analysis.id not in finished]
    if not pending:
        raise NothingDue(
            f"{plan.label} has had its scheduled analysis, so another would be exploratory.",
            hint=f"`foreseal show {plan.study}` has the result; --exploratory runs it again; "
            f"or, {follow_up_hint(plan.entry)}",
        )
    first = pending[0]
    if tries := history.tries(plan.entry, first.id):
        return [analysis for analysis in pending if analysis.id in tries[0].analyses]
    if first.due and not _is_due(first, now):
        due = format_instant(first.due)
        raise NothingDue(f"The next analysis of {plan.label} is due at {due}.")
    # A holdout and its shadow have different vintages, so each gets an opening of its own.
    return list(takewhile(lambda a: _is_due(a, now) and a.arrives == first.arrives, pending))


def _exploratory_analyses(history: History, plan: Plan, now: datetime) -> list[Analysis]:
    """Choose all that have data by now, and at least the first."""
    logged, analyses = logged_vintages(history, plan), plan.design.analyses
    whole_plan_arrives = not plan.pins_outcomes
    ready = takewhile(
        lambda a: a.id in logged or (whole_plan_arrives and _is_due(a, now)), analyses
    )
    return list(ready) or [analyses[0]]


# Whether they may be


@dataclass(frozen=True)
class _Source:
    """A vintage, with the analyses that are to be run on it."""

    analyses: list[Analysis]
    digest: str | None
    """None if it has only just arrived."""
    pinned: Vintage
    plain: Vintage | None
    """What it decrypts to, if it is sealed."""
    known: Vintage
    """The same, with all by which its data can be recognised."""
    keys: bytes | None
    """Which outcomes it has, if its files were just read."""


@dataclass(frozen=True)
class _Intent:
    """An opening that is being prepared."""

    session: Session
    plan: Plan
    study_file: Path
    sources: Sequence[_Source]
    arrival: Pinned | None
    parcel: Parcel
    code: dict[str, bytes]
    installed: bytes | None
    answer: Answer
    retry: bool
    allow_blocked: bool
    unattended: bool
    decoded: Decoded = field(default_factory=dict)
    """The predictions that counting read, kept for the evaluation."""

    @property
    def analyses(self) -> list[Analysis]:
        chosen = {analysis.id for source in self.sources for analysis in source.analyses}
        return [analysis for analysis in self.plan.design.analyses if analysis.id in chosen]

    def _source_of(self, analysis: Analysis) -> _Source:
        return next(source for source in self.sources if analysis in source.analyses)

    @property
    def _is_interim(self) -> bool:
        """Whether a later cutoff scores the same attempts again, on a vintage of its own."""
        planned, last = self.plan.design.analyses, self.analyses[-1]
        later = planned[planned.index(last) + 1 :]
        return any(one.arrives and one.scored.first == last.scored.first for one in later)

    def drafts(self, history: History) -> list[Draft]:
        """Return the entries to log, the opening last. Refuses what would not be confirmatory."""
        session, plan, scheduled = self.session, self.plan, not self.answer.exploratory
        require_current(history, plan.entry)
        for source in self.sources if scheduled else ():
            ids = [analysis.id for analysis in source.analyses]
            require_planned_size(history, plan, source.pinned, ids)
        looks, doubts = self._sightings(history)
        exposed = exposed_by(history, self.parcel)
        steps = self._opening(history, with_exposed(history, self.parcel.releases, exposed))
        trial = session.trial(history, looks + steps)
        opening = trial.all(Opening)[-1]
        distinctions = []
        if scheduled:
            self._require_confirmatory(trial, opening)
            _require_stamp(history, plan.entry)
            self._refuse_live_try(history, opening.runner)
            doubts = [doubt for doubt in doubts if self._matters(history, doubt, looks + steps)]
            matches = [match for _, match in doubts]
            reason = self.answer.distinct
            distinctions = settle(
                session, history, plan.study, plan.entry.outcomes, matches, reason
            )
        if not distinctions:
            self.answer.say_if_unused(session)

        deviations = []
        if scheduled:
            deviations = list(self._confirm_dropped(history))
            self._confirm_headers()
        self._confirm_counts(history, trial, opening)
        effects = spending(self._unscheduled(exposed) if scheduled else exposed)
        effects += self._forestalled(history, exposed) if scheduled else ()
        preview(session, history, looks + steps, effects, trial=trial)
        return looks + distinctions + deviations + steps

    def _sightings(self, history: History) -> tuple[list[Draft], list[tuple[Footprint, Match]]]:
        """Return looks for what was certainly of these outcomes, and what only resembles them."""
        plan, recogniser = self.plan, self.parcel.recogniser
        looks, doubts = [], []
        for source in self.sources:
            outcomes = outcomes_of(plan, source.known).joined([history.outcomes(plan.entry)])
            found, unsure = split_by_grade(outcomes, recogniser.seen(history, plan.study, outcomes))
            # Registering could not compare inputs with outcomes that were sealed or yet to come.
            if (
                source.plain or source.digest != plan.binding.vintage
            ) and not self.answer.exploratory:
                unsure += inputs_among_outcomes(plan, recogniser, source.known, [outcomes])
            looks += found
            doubts += [(outcomes, match) for match in unsure]
        return looks, doubts

    def _matters(
        self, history: History, doubt: tuple[Footprint, Match], drafts: list[Draft]
    ) -> bool:
        """Whether the result would be exploratory if what resembles the outcomes were them."""
        trial = self.session.trial(history, [as_look(*doubt), *drafts])
        return bool(opening_reasons(trial, trial.all(Opening)[-1]))

    def _opening(self, history: History, releases: tuple[Release, ...]) -> list[Draft]:
        """Draft the opening, after the entry of a vintage that has just arrived for it."""
        plan, scheduled = self.plan, not self.answer.exploratory
        drafts, content, logged = [], Content(), logged_vintages(history, plan)
        vintages: dict[str, str] = {}
        for source in self.sources:
            ids, digest = [analysis.id for analysis in source.analyses], source.digest
            if digest is None:
                # An exploratory run logs no vintage, so its opening carries the artifact.
                carrier = Content() if scheduled else content
                arrival = arrival_entry(plan, self.parcel.recogniser, source.pinned, ids, carrier)
                digest = arrival.vintage
                if scheduled and not set(ids) <= logged.keys():
                    drafts.append(Draft(arrival, carrier))
            vintages |= dict.fromkeys(ids, digest)
        if any(logged.get(name, digest) != digest for name, digest in vintages.items()):
            raise Refused(
                f"Another vintage of {plan.study} was logged meanwhile.", hint="run again"
            )
        purpose = Purpose.SCHEDULED if scheduled else Purpose.EXPLORATORY
        opening = replace(
            opening_of(self.session, history, plan.entry, purpose, Verb.RUN, releases),
            analyses=tuple(analysis.id for analysis in self.analyses),
            cutoff=self.analyses[-1].due,
            vintages=vintages,
            environment=content.add_file(self.installed) if self.installed else None,
        )
        return [*drafts, Draft(self._placed(history, opening) if scheduled else opening, content)]

    def _placed(self, history: History, opening: Opening) -> Opening:
        """Link it to the last result. A retry repeats its first try, whatever came since."""
        results = [*history.finished(self.plan.entry).values()]
        tries = history.tries(self.plan.entry, self.analyses[0].id)
        return replace(
            opening,
            earlier=results[-1][0].digest if results else None,
            basis=tries[0].basis if tries else opening.basis,
        )

    def _refuse_live_try(self, history: History, runner: str) -> None:
        """Refuse while another user may be running. Ours are over, since we hold their lock."""
        last = history.unended_try(self.plan.entry, self.analyses[0].id)
        if last and last.runner != runner and not self.retry:
            raise Refused(
                f"Someone else opened this analysis at {format_instant(last.time)} "
                f"(entry {last.sequence}) and may still be running it.",
                hint="if that run is dead, add --retry",
            )

    def _require_confirmatory(self, trial: History, opening: Opening) -> None:
        if reasons := opening_reasons(trial, opening):
            registered = self.plan.entry.environment
            if registered and self.installed and registered != opening.environment:
                before = self.session.registry.read_file(registered)
                changed = installed_changes(before, self.installed)
                reasons += [f"Since it was registered, {change}." for change in changed]
            raise Refused(
                f"A result of {opening.study} would not be confirmatory now:",
                reasons,
                hint=f"`foreseal run {opening.study} --exploratory` goes ahead and says so",
            )

    def _unscheduled(self, exposed: Exposed) -> Exposed:
        """Leave out the plans whose outcomes are those that this scheduled analysis scores."""
        scored = hash_series(hull(analysis.scored for analysis in self.analyses))
        rivals = {
            plan
            for plan, match in exposed
            if match.sighting.data.role is Role.OUTCOMES and match.shared.intersect(scored)
        }
        return [(plan, match) for plan, match in exposed if plan not in rivals]

    def _forestalled(self, history: History, exposed: Exposed) -> Iterator[str]:
        """Name the other plans on these outcomes whose predictions would then come too late."""
        others = (plan for plan, match in exposed if match.is_of_them)
        for entry in dict.fromkeys(plan for plan in others if plan.study != self.plan.study):
            if lacking := yet_to_submit(self.session.registry, history, entry):
                yield (
                    f"{entry.study} has the same outcomes, and no predictions of "
                    f"{listed(lacking, 5)} yet. With later ones it can only be exploratory."
                )

    def _confirm_counts(self, history: History, trial: History, opening: Opening) -> None:
        session, plan = self.session, self.plan
        counts = list(self._count(history, trial, opening))
        if self.answer.exploratory:
            confirm_exploring(session, counts)
        # A retry repeats its first try, so nothing that is lacking can be supplied any more.
        elif not history.tries(plan.entry, self.analyses[0].id):
            say_if_nothing_new(session, history, plan, counts)
            asks = not (self.unattended and self._is_interim)
            confirm_counts(session, plan, counts, allow_blocked=self.allow_blocked, asks=asks)

    def _count(self, history: History, trial: History, opening: Opening) -> Iterator[Count]:
        session, plan, entries = self.session, self.plan, trial.scored_by(opening)
        kept = []
        if entries == history.submissions(plan.entry):
            kept = kept_counts(session.state, history, plan.entry) or []
        known = {one.analysis: one for one in kept if one.with_outcome is not None}
        for source in self.sources:
            first, last = source.analyses[0], source.analyses[-1]
            if not (first.arrives or last.arrives or source.keys) and last.id in known:
                yield known[last.id]
                continue
            keys = source.keys or keys_for(session, history, plan, source.pinned)
            logged = load_submissions(
                session.registry, trial, plan.entry, entries, opening, decoded=self.decoded
            )
            contract = contract_at(session.registry, trial, plan, opening)
            yield from plan.evaluator.count(contract, source.analyses, keys, logged)

    def _confirm_headers(self) -> None:
        source = self._source_of(self.analyses[-1])
        if self.plan.design.opened_by_code:
            surprises = list(
                unrehearsed_headers(
                    self.session, self.study_file, source.pinned, self.code.values()
                )
            )
            if surprises:
                hint = (
                    "mend the code, rehearse it on the real headers, and register a higher version"
                )
                self.session.ask(" ".join(surprises[:5]), hint)

    def _confirm_dropped(self, history: History) -> Iterator[Draft]:
        """Ask before each vintage that lacks earlier outcomes, and draft a deviation for it.

        Each cutoff scores its own vintage alone, so a week that went badly could be left out.
        """
        session, plan = self.session, self.plan
        before, old = None, None
        if finished := list(history.finished(plan.entry)):
            before = load(session.registry, logged_vintages(history, plan)[finished[-1]], Vintage)
        for source, (*_, last) in groupby(self.analyses, self._source_of):
            new = source.keys
            if before and last.arrives and last.scored.first:
                old = old or keys_for(session, history, plan, before)
                new = new or keys_for(session, history, plan, source.pinned)
                dropped = plan.evaluator.count_dropped(old, new, last.scored) if old and new else 0
                then, now = before.holds.first, source.pinned.holds.first
                if then and now and now > max(then, last.scored.first):
                    lacking = f"the outcomes before {format_instant(now)}"
                    yield from self._deviation(history, last, lacking, asks=True)
                elif dropped:
                    lacking = count(dropped, "outcome")
                    yield from self._deviation(history, last, lacking, asks=not self.unattended)
            before, old = source.pinned, new

    def _deviation(
        self, history: History, analysis: Analysis, lacking: str, *, asks: bool
    ) -> Iterator[Draft]:
        text = f"The vintage for {analysis.id} lacks {lacking} that the cutoff before it had"
        said = f"{text}, which would no longer be scored."
        if asks:
            self.session.ask(f"{said} That would be logged as a deviation.")
        else:
            self.session.notify(said)
        if not history.tries(self.plan.entry, analysis.id):
            content = Content()
            note = add_note(content, Topic.DEVIATION, f"{text}.")
            yield Draft(NoteEntry(study=self.plan.study, note=note), content)


def _require_stamp(history: History, plan: PlanEntry) -> None:
    if history.owes_stamp(plan):
        raise Refused(
            f"The plan of {plan.study} requires trusted time, and a timestamp is owed.",
            hint=f"foreseal stamp {plan.study}",
        )
