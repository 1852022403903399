"""`vintage`: pin outcomes that arrive after the plan, and log them for a cutoff."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import ValidationError, convert

from foreseal.errors import InvalidInput, Mismatch, Refused
from foreseal.gate.arrivals import arriving_files, require_planned_size
from foreseal.gate.counting import recount, say_if_nothing_new
from foreseal.gate.identity import Recogniser
from foreseal.gate.pinning import Pinned, learn, pin_vintage
from foreseal.gate.preview import preview
from foreseal.gate.resemblance import for_others, split_by_grade, undeclared
from foreseal.gate.session import Draft, Logged, Session
from foreseal.records import Json
from foreseal.registered.arrivals import refuse_made_up
from foreseal.registered.artifacts import load
from foreseal.registered.choice import require_current
from foreseal.registered.files import locate, names_at
from foreseal.registered.plans import Plan, logged_vintages, outcomes_of
from foreseal.registered.study_file import Part
from foreseal.registered.worktree import require_study_file
from foreseal.store import schemas
from foreseal.store.registry import Content
from foreseal.study.aliases import unaliased
from foreseal.study.artifacts import Vintage
from foreseal.study.counts import Count
from foreseal.study.entries import VintageEntry
from foreseal.study.history import History
from foreseal.study.settings import Exclusion, Right
from foreseal.times import format_instant, parse_instant


class Arrived(Logged):
    analyses: list[str]
    vintage: str | None
    counts: list[Count] | None = None


def vintage(
    session: Session, study: str, paths: Sequence[Path], cutoff: str | None, exclude: Sequence[Json]
) -> Arrived:
    plan, history = session.current_plan(study), session.history()
    session.require_right(plan.entry, Right.OPEN)
    _analysis_awaiting(history, plan, cutoff)
    recogniser, study_file = Recogniser(session), require_study_file(session, history, plan, study)
    pinned = pin_arrival(session, plan, study_file, recogniser, paths, exclude)
    learn(session, history, recogniser)

    def decide(history: History) -> list[Draft]:
        require_current(history, plan.entry)
        name = _analysis_awaiting(history, plan, cutoff)
        if cutoff is None and _repeats_the_last(session, history, plan, name, pinned):
            return []
        require_planned_size(history, plan, pinned.vintage, [name])
        if logged := logged_vintages(history, plan).get(name):
            if _same_files(load(session.registry, logged, Vintage), pinned):
                return []
            session.ask(f"The analysis {name} has a vintage already. This one would replace it.")
        content = Content()
        entry = arrival_entry(plan, recogniser, pinned.vintage, [name], content)
        # Whoever runs it may not be the one who saw this data before.
        matches = recogniser.seen(history, plan.study, entry.outcomes)
        looks, doubts = split_by_grade(entry.outcomes, matches)
        doubts = undeclared(history, plan.study, plan.entry.outcomes, doubts)
        drafts = [*looks, *for_others(history, plan.entry.outcomes, doubts), Draft(entry, content)]
        preview(session, history, drafts)
        pinned.keep_copies(session.state)
        recogniser.keep()
        return drafts

    entry = session.append(decide)
    if not isinstance(entry, VintageEntry):
        return Arrived(plan.study, None, None, [], None)
    counts = recount(session, plan, pinned)
    own = [count for count in counts or () if count.analysis in entry.analyses]
    say_if_nothing_new(session, session.history(), plan, own)
    return Arrived(
        **Logged.at(entry), analyses=list(entry.analyses), vintage=entry.vintage, counts=counts
    )


def pin_arrival(
    session: Session,
    plan: Plan,
    study_file: Path,
    recogniser: Recogniser,
    paths: Sequence[Path] = (),
    exclude: Sequence[Json] = (),
) -> Pinned:
    outcomes = arriving_files(session, plan, study_file, paths)
    inputs = locate(study_file, plan.declared(Part.INPUTS), unaliased(plan.vintage.inputs))
    given = names_at(paths)
    pinned = pin_vintage(plan, recogniser, outcomes, inputs, _exclusions(exclude), given=given)
    refuse_made_up(pinned.vintage, session.state)
    if not pinned.are_alike(pinned.vintage.inputs, plan.vintage.inputs):
        raise Mismatch(f"The inputs of {plan.study} changed.", hint=f"foreseal verify {plan.study}")
    pinned.say_unlisted(session.notify)
    return pinned


def _exclusions(exclude: Sequence[Json]) -> list[Exclusion]:
    schema = {"$ref": "reading.schema.json#/$defs/exclude"}
    try:
        return convert(schemas.with_defaults(list(exclude), "vintage", schema), list[Exclusion])
    except ValidationError as error:
        raise InvalidInput(f"An exclusion is not valid: {error}.") from None


def arrival_entry(
    plan: Plan, recogniser: Recogniser, vintage: Vintage, analyses: Sequence[str], content: Content
) -> VintageEntry:
    existed = recogniser.existed_before(vintage.identity.outcomes, plan.entry.time)
    return VintageEntry(
        study=plan.study,
        plan=plan.digest,
        vintage=content.add_object(vintage),
        analyses=tuple(analyses),
        outcomes=outcomes_of(plan, vintage),
        on_disk=existed and plan.entry.awaits_sample,
    )


def _same_files(logged: Vintage, pinned: Pinned) -> bool:
    own = pinned.vintage
    return logged.exclude == own.exclude and pinned.are_alike(own.outcomes, logged.outcomes)


def _repeats_the_last(
    session: Session, history: History, plan: Plan, name: str, pinned: Pinned
) -> bool:
    """Whether a job that ran twice would give a cutoff that is not due the last one's files."""
    due = next(analysis.due for analysis in plan.design.analyses if analysis.id == name)
    last = history.under(plan.entry, VintageEntry)[-1:]
    early = due is not None and session.now() < due
    return early and any(
        _same_files(load(session.registry, e.vintage, Vintage), pinned) for e in last
    )


def _analysis_awaiting(history: History, plan: Plan, cutoff: str | None) -> str:
    arriving = [analysis for analysis in plan.design.analyses if analysis.arrives]
    if not arriving:
        raise Refused(
            f"The outcomes of {plan.label} were pinned when it was registered.",
            hint="other data needs a new version",
        )
    unopened = [a.id for a in arriving if not history.tries(plan.entry, a.id)]
    if cutoff is None:
        logged = logged_vintages(history, plan)
        waiting = [name for name in unopened if name not in logged] or unopened
        if not waiting:
            raise Refused(f"Every vintage of {plan.label} was opened, so none can be swapped.")
        return waiting[0]
    names = {analysis.id: analysis.id for analysis in arriving}
    names |= {format_instant(a.due): a.id for a in reversed(arriving) if a.due}
    name = names.get(cutoff) or names.get(format_instant(parse_instant(cutoff)))
    if name is None:
        raise InvalidInput(f"{cutoff} is not one of the plan's cutoffs:", (a.id for a in arriving))
    if name not in unopened:
        raise Refused(f"The analysis {name} was opened, so its vintage cannot be swapped.")
    return name
