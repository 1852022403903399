"""Asking the evaluator whether a proposed plan could be won, which may read its training data."""

from collections.abc import Iterator
from dataclasses import replace

from foreseal.errors import InvalidInput
from foreseal.evaluators.interface import Sizing
from foreseal.gate.pinning import size_blind
from foreseal.gate.proposal import Proposal
from foreseal.gate.release import Exposed, Parcel, forget, of_training, readable, release
from foreseal.gate.session import Session
from foreseal.registered.pinned_bytes import PinnedBytes
from foreseal.study.entries import Verb
from foreseal.study.opened import Data
from foreseal.words import listed


def training_parcel(session: Session, proposal: Proposal, verb: Verb) -> Parcel | None:
    """Return the data that sizing reads, if the plan has any that is not sealed."""
    vintage = readable(proposal.pinned.vintage)
    design = proposal.study.design
    if design.training is None or not (design.sized_on_training and vintage.files):
        return None
    releases = tuple(of_training(proposal.study, proposal.pinned.vintage))
    held = PinnedBytes(
        session.registry, known=proposal.pinned.paths, listings=proposal.pinned.listings
    )
    # The files were hashed a moment ago.
    return Parcel(
        verb, releases, proposal.recogniser, held, [vintage], in_place=True, checked_later=True
    )


def unless_exposing(session: Session, parcel: Parcel | None, exposed: Exposed) -> Parcel | None:
    """Do without training data that may be someone's unopened outcomes, and say so."""
    if studies := dict.fromkeys(plan.study for plan, _ in exposed):
        session.notify(
            "The plan was sized without its training data, which may hold unopened outcomes of "
            f"{', '.join(studies)}."
        )
        return None
    return parcel


def size_plan(
    session: Session, proposal: Proposal, parcel: Parcel | None, *, pilot: bool = False
) -> Sizing:
    """Size a plan on a parcel's data or, without one, from its study file alone."""
    study = proposal.study

    blind = size_blind(study, proposal.pinned)

    def size(data: Data) -> Sizing:
        if pilot:
            return study.evaluator.size_pilot(study.contract, study.path.parent, data, blind)
        return study.evaluator.size(study.contract, study.path.parent, data, pilot=False)

    if parcel is None:
        sizing = size(Data({}))
    else:
        with release(session, parcel) as handed:
            try:
                read = None if pilot else proposal.pinned.read
                sizing = size(replace(handed.data[0], read=read))
            except InvalidInput:
                # A refusal shows no value, so naming the wrong file costs nothing.
                forget(session, handed)
                raise
        # Of a sizing, `register` shows only the warnings.
        if parcel.verb is Verb.REGISTER and not sizing.from_data:
            forget(session, handed)
    late = [
        f"The analysis {analysis.id} is prospective, but its outcomes began in the past: "
        "predictions logged after their outcomes are ineligible."
        for analysis in study.design.analyses
        if analysis.arrives and analysis.scored.first and analysis.scored.first <= session.now()
    ]
    return replace(
        sizing,
        facts=blind.facts | sizing.facts,
        warnings=(*blind.warnings, *sizing.warnings, *late[:1], *_roster_warnings(proposal)),
    )


def _roster_warnings(proposal: Proposal) -> Iterator[str]:
    """Say what an open roster means for outcomes that are secret."""
    design, settings = proposal.study.design, proposal.study.settings
    is_sealed = proposal.pinned.vintage.seal is not None
    if not design.open_roster or (design.public_outcomes and not is_sealed):
        return
    remedy = "" if is_sealed else " If anyone may know them, set protocol.public_outcomes = true."
    yield (
        "The outcomes count as secret, and chosen forecasts could expose some. So participants' "
        f"scores and the ranks will be shown only on the machine that runs the study.{remedy}"
    )
    unguarded = [name for name in design.submitted_models if name not in settings.candidates.keys]
    if unguarded and settings.protocol.access.submit is None:
        yield (
            f"Anyone may submit as {listed(unguarded, 5)}, whose scores will be public. "
            "List their keys in candidates.keys."
        )
