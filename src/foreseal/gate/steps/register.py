"""`register`: split a study file into artifacts, and log the plan that binds them."""

from collections.abc import Iterator

from msgspec.structs import replace

from foreseal import words
from foreseal.errors import Refused
from foreseal.gate.arrivals import has_arrived
from foreseal.gate.counting import recount
from foreseal.gate.handover import installed_for, private_folders
from foreseal.gate.notes import add_note
from foreseal.gate.preview import preview
from foreseal.gate.proposal import Proposal, propose
from foreseal.gate.release import exposed_by, is_logged
from foreseal.gate.resemblance import Answer, settle, split_by_grade
from foreseal.gate.resemblance import describe as describe_match
from foreseal.gate.session import Draft, Logged, Session
from foreseal.gate.sizing import size_plan, training_parcel, unless_exposing
from foreseal.gate.steps.stamp import stamp_if_required
from foreseal.records import plain
from foreseal.registered.arrivals import refuse_made_up
from foreseal.registered.artifacts import load
from foreseal.registered.diff import changing_items
from foreseal.registered.dropped import dropping
from foreseal.registered.integrity import require_intact
from foreseal.registered.plans import load_plan, plan_entry
from foreseal.registered.rounds import instead_of_amending, require_enough_rounds
from foreseal.registered.study_file import STORED_PARTS, Part, StudyFile
from foreseal.registered.worktree import differences, follow_up_hint, remedy, remember_study_file
from foreseal.report.manifests import amendment_effects
from foreseal.report.samples import plans_after_data
from foreseal.store.canonical import digest_of
from foreseal.store.registry import Content, file_key
from foreseal.study.artifacts import (
    CandidatesArtifact,
    Digests,
    FamilyArtifact,
    PlanArtifact,
    ProtocolArtifact,
    Topic,
)
from foreseal.study.counts import Count
from foreseal.study.entries import BenchmarkEntry, Look, PlanEntry, Verb
from foreseal.study.history import History, version_order
from foreseal.study.samples import was_pinned
from foreseal.study.settings import Right
from foreseal.study.standing import describe, plan_reasons, prospects


class Registered(Logged):
    """A plan in the log, with the digests of its artifacts."""

    version: str
    new: bool
    plan: str
    reasons: list[str]
    """Why its results can only be exploratory."""
    protocol: str
    candidates: str
    family: str
    vintage: str
    counts: list[Count] | None


def register(session: Session, study: StudyFile, reason: str | None, answer: Answer) -> Registered:
    history = session.history()
    session.sign_as_registered(history, study.study)
    proposal = (
        propose(session, history, study) if _is_new(session, history, study, reason) else None
    )
    new = proposal is not None and _log_plan(session, proposal, reason, answer)
    if not new and (reason or answer != Answer()):
        session.notify("The study is registered and unchanged, so its options logged nothing.")
    history = session.history()
    entry = history.find(f"{study.study}@{study.contract.version}" if new else study.study)
    if new and proposal and entry.on_disk:
        _say_data_exists(session, history, proposal)
    remember_study_file(session, history, entry, study.path)
    session.remember_key(history, study.study)
    stamp_if_required(session, study, entry)
    binding = load(session.registry, entry.plan, PlanArtifact)
    return Registered(
        **Logged.at(entry),
        version=entry.version,
        new=new,
        plan=entry.plan,
        reasons=plan_reasons(session.history(), entry),
        protocol=binding.protocol,
        candidates=binding.candidates,
        family=binding.family,
        vintage=binding.vintage,
        counts=recount(
            session, load_plan(session.registry, entry), proposal.pinned if proposal else None
        ),
    )


def _say_data_exists(session: Session, history: History, proposal: Proposal) -> None:
    """Give the plan's label, and warn if that data was opened. Other data may yet replace it."""
    study = proposal.study.study
    session.notify(str(plans_after_data(history, study)[-1]))
    for data in proposal.outcomes[1:] if not proposal.study.follows else ():
        unnamed = replace(data, source=None)
        seen = [describe(entry) for entry, _ in history.releases_of(unnamed)]
        matches = proposal.recogniser.seen(history, study, unnamed)
        seen += [describe_match(match) for match in matches if match.ground.is_certain]
        if seen:
            session.notify(
                f"That data was seen before, so a run on it can only be exploratory: {seen[0]}."
            )


def _log_plan(session: Session, proposal: Proposal, reason: str | None, answer: Answer) -> bool:
    """Log the plan, unless another process has just logged the same one."""
    study, history = proposal.study, session.history()
    seen = history.current(study.study)
    refuse_made_up(proposal.pinned.vintage, session.state)
    if study.follows:
        history.find(study.follows)
    parcel = training_parcel(session, proposal, Verb.REGISTER)
    parcel = unless_exposing(session, parcel, exposed_by(history, parcel) if parcel else [])
    for warning in size_plan(session, proposal, parcel).warnings:
        session.notify(warning)
    installed = installed_for(study, proposal.code, private_folders(session, study, study.path))
    # An amendment may name other files than those at which the data has arrived.
    on_disk = proposal.on_disk or bool(
        seen and not study.pins_outcomes and has_arrived(session, history, seen)
    )

    def decide(history: History) -> list[Draft]:
        current = history.current(study.study)
        if current is not seen and not _is_new(session, history, study, reason):
            return []
        content, outcomes = Content(), proposal.outcomes[0]
        entry = replace(
            plan_entry(study, _add_artifacts(content, proposal, current), outcomes),
            note=add_note(content, Topic.REASON, reason) if reason else None,
            exploratory=answer.exploratory,
            environment=content.add_file(installed) if installed else None,
        )
        entry = replace(entry, on_disk=on_disk or was_pinned(history, entry))
        drafts = [
            *_about_outcomes(session, history, proposal, entry, answer),
            Draft(entry, content),
        ]
        drafts[:0] = _publication(session, history, proposal)
        effects = [
            *_superseding(history, current),
            *dropping(session.registry, history, study),
            *changing_items(session.registry, history, study.study, proposal.pinned.vintage),
            *_data_in_code(session, proposal),
        ]
        trial = None
        if current:
            trial = session.trial(history, drafts)
            asks = not answer.exploratory and (effects or not prospects(history, current))
            if asks and plan_reasons(trial, trial.find(study.study)):
                effects.append("The new version's results can only be exploratory.")
            if history.all(BenchmarkEntry):
                effects += amendment_effects(
                    session.registry, history, trial, study.study, content.objects
                )
        hint = follow_up_hint(current) if current and history.finished(current) else ""
        instead = instead_of_amending(session.registry, history, study)
        preview(session, history, drafts, effects, hint=instead or hint, trial=trial)
        if instead:
            session.notify(f"This amendment changes the season's rounds. Next time, {instead}.")
        if uncopied := proposal.pinned.keep_copies(session.state):
            session.notify(
                f"{len(uncopied)} data file(s) are past the size that is kept a copy of."
            )
        proposal.recogniser.keep()
        return drafts

    return session.append(decide) is not None


def _about_outcomes(
    session: Session, history: History, proposal: Proposal, entry: PlanEntry, answer: Answer
) -> list[Draft]:
    """Draft what the log must say about these outcomes before the plan: looks and distinctions."""
    matches = proposal.recogniser.seen(history, entry.study, entry.outcomes)
    looks, doubts = split_by_grade(entry.outcomes, matches)
    doubts += proposal.doubts
    distinctions = []
    if doubts:
        # A plan that is exploratory anyway has no question to answer.
        trial = session.trial(history, [*looks, Draft(entry)])
        if not plan_reasons(trial, trial.find(entry.study)):
            distinctions = settle(
                session, history, entry.study, entry.outcomes, doubts, answer.distinct
            )
    if not distinctions:
        answer.say_if_unused(session)
    return looks + distinctions


def _publication(session: Session, history: History, proposal: Proposal) -> list[Draft]:
    """Draft the record that the tables among the code are no longer unseen."""
    data = proposal.stored_data
    if data is None or is_logged(history, data):
        return []
    return [Draft(Look.by_step(Verb.REGISTER, session.now(), [data]))]


def _superseding(history: History, current: PlanEntry | None) -> Iterator[str]:
    if current is None or current.follows:
        return
    if history.runs(current):
        yield f"{current.study} {current.version} was opened, and this supersedes it."


def _data_in_code(session: Session, proposal: Proposal) -> Iterator[str]:
    """Name what may be data, only lies in a pinned folder, and is not in the registry yet."""
    listed = {name for part in STORED_PARTS for name in proposal.study.declared(part)}
    code = proposal.code
    names = [
        name
        for name in proposal.may_be_data
        if name not in listed
        and not session.registry.backend.exists(file_key(digest_of(code[name])))
    ]
    if names:
        yield (
            "These files among the code may hold data, and would be stored in the registry, "
            f"which git and every bundle carry: {words.listed(names, 10)}."
        )


def _is_new(session: Session, history: History, study: StudyFile, reason: str | None) -> bool:
    """Whether there is anything to log. Refuses a change that is not a proper amendment."""
    current = history.current(study.study)
    if current is None:
        return True
    require_intact(session.registry, history, current.study)
    instead = instead_of_amending(session.registry, history, study)
    other_way = f"{instead}; or " if instead else ""
    if version_order(study.contract.version) <= version_order(current.version):
        plan = load_plan(session.registry, current)
        found = differences(session, history, plan, study.path)
        if not found:
            return False
        restore = f"`foreseal restore {plan.study}`"
        raise Refused(
            f"{plan.label} is registered, and this differs from it:",
            map(str, found),
            hint=f"{other_way}set a version above {current.version} and give --reason; "
            f"or {remedy(history, current) if history.finished(current) else restore}",
        )
    if not (reason and reason.strip()):
        raise Refused(
            f"A new version of {current.study} needs a reason.",
            hint=f'{other_way}add --reason "..."',
        )
    session.require_right(current, Right.AMEND)
    require_enough_rounds(session.registry, history, study)
    return True


def _add_artifacts(content: Content, proposal: Proposal, current: PlanEntry | None) -> str:
    study, contract, method = proposal.study, proposal.study.contract, proposal.study.method

    def stored(part: Part) -> Digests:
        return {name: content.add_file(raw) for name, raw in proposal.stored[part].items()}

    protocol = ProtocolArtifact(
        method=method,
        study=contract.study,
        version=contract.version,
        settings=contract.protocol,
        files=stored(Part.PROTOCOL),
    )
    candidates = CandidatesArtifact(
        method=method, settings=contract.candidates, files=stored(Part.CANDIDATES)
    )
    family = FamilyArtifact(
        method=method,
        settings=contract.family,
        files=proposal.family,
        tests=plain(study.design.tests),
        extract=proposal.family_extract,
    )
    binding = PlanArtifact(
        study=contract.study,
        version=contract.version,
        protocol=content.add_object(protocol),
        candidates=content.add_object(candidates),
        family=content.add_object(family),
        vintage=content.add_object(proposal.pinned.vintage),
        follows=study.follows,
        supersedes=current.plan if current else None,
        study_file=study.path.name,
    )
    return content.add_object(binding)
