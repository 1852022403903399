"""Data that takes the outcomes' place in a rehearsal or a check, which must not be the outcomes."""

import dataclasses
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from foreseal.errors import InvalidInput, Refused
from foreseal.gate.identity import Match, Sighting
from foreseal.gate.pinning import Pinned, pin_vintage
from foreseal.gate.proposal import Proposal
from foreseal.gate.push import refuse_unpushed
from foreseal.gate.release import Exposed, Parcel, of_stand_in, with_exposed
from foreseal.gate.resemblance import (
    Answer,
    as_look,
    declare_early,
    settle,
    stop,
    undeclared,
    was_declared_early,
)
from foreseal.gate.session import Draft, Session
from foreseal.registered.arrivals import remember_made_up, remember_made_up_content
from foreseal.registered.files import SEAL_SUFFIX, Located, as_paths
from foreseal.registered.pinned_bytes import PinnedBytes
from foreseal.registered.study_file import Part, StudyFile
from foreseal.store.folder import copy_file
from foreseal.study.aliases import listed_paths, unaliased
from foreseal.study.artifacts import Seal
from foreseal.study.contract import Span
from foreseal.study.entries import Look, PlanEntry, Verb, VintageEntry
from foreseal.study.footprint import Footprint
from foreseal.study.grounds import Ground
from foreseal.study.history import History
from foreseal.study.opened import Data
from foreseal.study.unopened import unopened, unopened_of
from foreseal.tables.kinds import last_suffix

_USUAL_ROWS, _MOST_ROWS = 100, 100_000


def stand_in_parcel(session: Session, proposal: Proposal, pinned: Pinned, verb: Verb) -> Parcel:
    own = proposal.pinned
    held = PinnedBytes(
        session.registry, known=own.paths | pinned.paths, listings=own.listings | pinned.listings
    )
    releases = tuple(of_stand_in(proposal.study, pinned.vintage))
    return Parcel(verb, releases, proposal.recogniser, held, [pinned.vintage], [proposal.family])


def make_up(session: Session, study: StudyFile, seal: Seal | None, folder: Path) -> Located:
    """Write a stand-in of the planned size from the codebook."""
    codebook, planned = study.settings.vintage.codebook, study.settings.vintage.rows
    if not codebook:
        raise InvalidInput(
            f"{study.path.name} has no codebook to make a stand-in from.",
            hint="give a stand-in for each of the outcomes, or add [[vintage.codebook]]",
        )
    from foreseal.tables.made_up import made_up, write

    inputs = Data({}, as_paths(study.files(Part.INPUTS)))
    given = study.evaluator.stand_in_columns(study.contract, inputs)
    rows = (planned.min or min(planned.max or _USUAL_ROWS, _USUAL_ROWS)) if planned else _USUAL_ROWS
    rows = max(map(len, given.values()), default=min(rows, _MOST_ROWS))
    cells, names = made_up(codebook, rows, given), ["stand-in.csv"]
    if study.design.opened_by_code:
        paths = listed_paths(seal.files) if seal else study.declared(Part.OUTCOMES)
        names = [*unaliased(seal.files if seal else {}), *map(_a_file_of, paths)]
    files = {}
    for number, name in enumerate(names):
        path = folder / f"stand-in-{number}"
        start, end = (rows * place // len(names) for place in (number, number + 1))
        write(cells[start:end], codebook, name, path)
        files[name] = str(path)
    session.notify(f"The stand-in has {rows:,} rows, made up from the codebook.")
    return files


def hand_out(session: Session, made_up: Located, pinned: Pinned, folder: Path) -> None:
    """Copy a made-up stand-in for its user to work with."""
    remember_made_up_content(pinned.vintage.identity.scored, session.state)
    for name, path in as_paths(made_up).items():
        remember_made_up(path, session.state)
        copy_file(path, folder / "stand-in" / name.replace("../", ""))


def _a_file_of(name: str) -> str:
    """Return a file's name that a declared file, folder, glob or awaited seal stands for."""
    if name.endswith(SEAL_SUFFIX):
        return f"{name.removesuffix(SEAL_SUFFIX)}.csv"
    name = re.sub(r"\[(.).*?\]", r"\1", re.sub(r"\*+|\?", "x", name))
    return name if last_suffix(name) else f"{name}/stand-in.csv"


def with_only_inputs_recorded(proposal: Proposal, parcel: Parcel, inputs: Located) -> Parcel:
    """Leave a made-up stand-in out of the record. It is nobody's data, so nothing was seen."""
    vintage = pin_vintage(proposal.study, proposal.recogniser, {}, inputs).vintage
    _, *of_inputs = of_stand_in(proposal.study, vintage)
    return dataclasses.replace(parcel, releases=tuple(of_inputs))


def vet(session: Session, proposal: Proposal, parcel: Parcel, answer: Answer, what: str) -> None:
    """Refuse this study's outcomes and any unopened ones, and ask about what resembles them."""
    history, study = session.history(), proposal.study.study
    own, others = _matches(history, proposal, parcel)
    named = [("real", study, match) for match in own]
    named += [("real" if p.study == study else "unopened", p.study, match) for p, match in others]
    for whose, owner, match in named:
        if match.is_of_them:
            raise Refused(
                f"{what} holds the {whose} outcomes of {owner}, and this step logs nothing.",
                hint="use other data",
            )

    draft = proposal.outcomes[0]
    asked: list[tuple[str, Footprint, Match]] = [(study, draft, match) for match in own]
    asked += [(plan.study, plan.outcomes, match) for plan, match in others]
    asked = [
        (owner, outcomes, match)
        for owner, outcomes, match in asked
        if undeclared(history, owner, outcomes, [match])
        and not was_declared_early(session, outcomes, match)
    ]
    if not asked:
        answer.say_if_unused(session)
    elif answer.distinct:
        for _, outcomes, match in asked:
            declare_early(session, outcomes, match, answer.distinct)
        _log_distinctions(session, others)
    elif answer.exploratory:
        _log_look(session, study, parcel, others)
    else:
        owners = ", ".join(dict.fromkeys(owner for owner, _, _ in asked))
        matches = [match for _, _, match in asked]
        otherwise = "add --exploratory" if parcel.verb is Verb.REHEARSE else "use other data"
        raise stop(f"{what} resembles the outcomes of {owners}:", matches, otherwise)


def _matches(
    history: History, proposal: Proposal, parcel: Parcel
) -> tuple[list[Match], list[tuple[PlanEntry, Match]]]:
    study, recogniser = proposal.study, proposal.recogniser
    sightings = [Sighting(data, parcel.verb) for data in parcel.releases]
    # A follow-up has no standing to lose.
    outcomes = [] if study.follows else proposal.outcomes
    own = [m for one in sightings for data in outcomes if (m := recogniser.compare(data, one))]
    versions = history.of(study.study, PlanEntry)[:-1]
    waiting = unopened(history) + [(p, part) for p in versions if (part := unopened_of(history, p))]
    others = [found for one in sightings for found in recogniser.touched(history, one, waiting)]
    for stand_in in sightings[:1]:
        others += _continuations(history, parcel, stand_in, waiting)
    return own, others


def _continuations(
    history: History, parcel: Parcel, sighting: Sighting, waiting: list[tuple[PlanEntry, Footprint]]
) -> Iterator[tuple[PlanEntry, Match]]:
    """Find the plans whose last vintage a stand-in repeats and carries on into unopened times."""
    holds = parcel.vintages[0].holds
    for plan, part in waiting:
        ahead = part.span.intersect(Span(holds.first, holds.last))
        for entry in history.under(plan, VintageEntry)[-1:]:
            if ahead and parcel.recogniser.compare(entry.outcomes, sighting):
                yield plan, Match(sighting, Ground.COLUMN, ahead, detail="it continues a vintage")


def _log_look(session: Session, study: str, parcel: Parcel, exposed: Exposed) -> None:
    """Log that a stand-in is the study's own outcomes, and which others' it resembles.

    Someone else may run those plans. One that is not registered yet meets the state's record.
    """
    if not exposed:
        return

    def decide(history: History) -> list[Draft]:
        now = session.now()
        own = [
            as_look(history.outcomes(plan), _dated(match, now))
            for plan, match in exposed
            if plan.study == study
        ]
        others = [(plan, match) for plan, match in exposed if plan.study != study]
        releases = with_exposed(history, parcel.releases, others)
        look = Look.by_step(parcel.verb, now, releases)
        return [*own, Draft(look)] if others else own

    refuse_unpushed(session, "rehearse on other data, or outside CI")
    session.sign_as_registered(session.history(), exposed[0][0].study)
    session.append(decide)
    if any(plan.study == study for plan, _ in exposed):
        session.notify(f"A look was logged, so the results of {study} can only be exploratory.")


def _dated(match: Match, at: datetime) -> Match:
    return dataclasses.replace(match, sighting=dataclasses.replace(match.sighting, at=at))


def _log_distinctions(session: Session, matches: list[tuple[PlanEntry, Match]]) -> None:
    """Log the reason at once for registered plans, since someone else may run them."""
    for plan, match in matches:

        def decide(history: History, plan: PlanEntry = plan, match: Match = match) -> list[Draft]:
            return settle(session, history, plan.study, plan.outcomes, [match], None)

        session.sign_as_registered(session.history(), plan.study)
        session.append(decide)
