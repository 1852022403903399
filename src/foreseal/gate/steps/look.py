"""`look`: declare that outcomes were seen outside foreseal."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from foreseal.errors import InvalidInput
from foreseal.evaluators.shared.near_misses import misspelled
from foreseal.gate.identity import Match, Recogniser, Sighting
from foreseal.gate.notes import add_note, require_past
from foreseal.gate.pinning import identify_files, learn
from foreseal.gate.preview import preview
from foreseal.gate.release import with_exposed
from foreseal.gate.resemblance import settle_late
from foreseal.gate.session import Draft, Logged, Session
from foreseal.registered.files import files_at
from foreseal.registered.plans import load_plan, load_plan_unless_lost
from foreseal.registered.study_file import study_named
from foreseal.store.registry import Content
from foreseal.study.artifacts import Topic
from foreseal.study.contract import Span
from foreseal.study.entries import Look, PlanEntry, Verb
from foreseal.study.footprint import Footprint, Release, Role, hash_series, hash_source
from foreseal.study.grounds import Ground
from foreseal.study.history import History
from foreseal.study.unopened import unopened
from foreseal.words import listed

_UNDATED = "if it came after a result, say when with --at"
_UNKNOWN = "No registered study has that source or data. It counts against later ones."
_OUTSIDE = (
    "No registered study scores those times and series, so the look costs none its standing. "
    "If they are mistyped, declare it again."
)


def look(
    session: Session,
    text: str,
    *,
    study: str | None,
    source: str | None,
    files: Sequence[Path],
    at: datetime | None,
    span: Span,
) -> Logged:
    if span.intersect(Span()) is None:
        raise InvalidInput("The look's time range ends before it starts.")
    require_past(session, at)
    history, recogniser = session.history(), Recogniser(session)
    seen = []
    if study:
        plan = history.find(study_named(study))
        study = plan.study
        session.sign_as_registered(history, study)
        _require_spelling(session, plan, span)
        seen.append(history.outcomes(plan))
    if source:
        seen.append(named := Footprint(hash_source(source)))
        # The files that went by that name were seen too, whatever they are called later.
        pinned = map(history.outcomes, history.all(PlanEntry))
        seen += dict.fromkeys(data for data in pinned if data.same_source(named))
    if files:
        seen.append(identify_files(None, recogniser, files_at(files)))
        learn(session, history, recogniser)
    if not seen:
        raise InvalidInput("Say what was looked at.", hint="name a study, a --source or a --file")
    releases = [data.over(hash_series(span)).released_as(Role.OUTCOMES) for data in seen]
    session.sign_as_usual(history)

    def decide(history: History) -> list[Draft]:
        plans = [(plan, history.outcomes(plan)) for plan in history.all(PlanEntry)]
        sightings = (Sighting(data, Verb.LOOK, at) for data in releases)
        touched = [found for one in sightings for found in recogniser.touched(history, one, plans)]
        if not touched:
            known = any(outcomes.same_data(data) for _, outcomes in plans for data in seen)
            session.notify(_OUTSIDE if known else _UNKNOWN)
        waiting = [plan for plan, m in touched if not m.ground.is_certain and history.pending(plan)]
        if names := listed(dict.fromkeys(plan.study for plan in waiting), 5):
            session.notify(f"It resembles the outcomes of {names}, so `run` will ask about it.")
        sealed = list(_sealed(session, history, releases, at)) if files else []
        if names := listed(dict.fromkeys(plan.study for plan, _ in sealed), 5):
            session.notify(
                f"The sealed outcomes of {names} cannot be compared with it yet, so a `run` on "
                "another machine will ask about it."
            )
        content = Content()
        entry = Look(
            study=study,
            at=at,
            releases=with_exposed(history, releases, touched + sealed),
            note=add_note(content, Topic.LOOK, text, at),
            imported=None,
            verb=Verb.LOOK,
        )
        declared = Draft(entry, content)
        trial = session.trial(history, [declared])
        looks = settle_late(session, trial, touched)
        drafts, hint = [*looks, declared], "" if at else _UNDATED
        preview(session, history, drafts, hint=hint, trial=None if looks else trial)
        recogniser.keep()
        return drafts

    entry = session.append(decide)
    assert entry is not None
    return Logged.at(entry)


def _sealed(
    session: Session, history: History, releases: Sequence[Release], at: datetime | None
) -> Iterator[tuple[PlanEntry, Match]]:
    """Yield the unopened sealed outcomes, of which the files of a look may be a part."""
    for plan, outcomes in unopened(history):
        loaded = None if outcomes.sketch else load_plan_unless_lost(session.registry, history, plan)
        for data in releases if loaded and loaded.vintage.seal else ():
            if data.sketch and (shared := outcomes.span.intersect(data.span)):
                yield plan, Match(Sighting(data, Verb.LOOK, at), Ground.SEALED_UNCOMPARED, shared)


def _require_spelling(session: Session, plan: PlanEntry, span: Span) -> None:
    """Refuse a series that is one of the plan's but for its spelling."""
    if not span.series:
        return
    loaded = load_plan(session.registry, plan)
    planned = loaded.scored.series or loaded.vintage.holds.series or frozenset()
    if near := misspelled(planned, span.series):
        name, meant = min(near.items())
        raise InvalidInput(f"{plan.study} has no series {name!r}.", hint=f"did you mean {meant!r}?")
