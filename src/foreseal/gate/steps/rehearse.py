"""`rehearse`: run the study's code as it is now on stand-in data, and spend nothing."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from foreseal import limits
from foreseal.errors import Failed, InvalidInput
from foreseal.gate.destinations import pinned_places, require_folder, require_outside
from foreseal.gate.handover import (
    add_to_folder,
    holdouts_here,
    private_folders,
    sandbox_for,
    stage_code,
    warning,
    watched,
)
from foreseal.gate.headers import remember_headers
from foreseal.gate.pinning import pin_vintage
from foreseal.gate.proposal import Proposal, propose
from foreseal.gate.release import Parcel, release
from foreseal.gate.resemblance import Answer
from foreseal.gate.session import Session
from foreseal.gate.stand_ins import (
    hand_out,
    make_up,
    stand_in_parcel,
    vet,
    with_only_inputs_recorded,
)
from foreseal.registered.choice import current_version
from foreseal.registered.dropped import dropping
from foreseal.registered.files import files_as, locate
from foreseal.registered.plans import load_plan
from foreseal.registered.rounds import contract_in_force
from foreseal.registered.study_file import Part, StudyFile, in_place_of_outcomes, load_study_file
from foreseal.registered.submissions import load_submissions
from foreseal.registered.worktree import require_study_file
from foreseal.report.result import Result, unlogged_result
from foreseal.sandbox.failures import last_words
from foreseal.store.folder import copy_file
from foreseal.study.entries import Verb
from foreseal.study.findings import Findings, as_exploratory
from foreseal.study.names import within
from foreseal.study.opened import _GATE_KEY, OpenedPlan, Raised, RunFailed, Submission

_PYTHONS_HEADING = "Traceback (most recent call last):"


def rehearse(
    session: Session, named: Path, stand_in: Sequence[Path], output: Path | None, answer: Answer
) -> Result:
    """Rehearse a study that is `named` by its file or, once registered, by its name."""
    history = session.history()
    if not named.is_file():
        registered = load_plan(session.registry, current_version(history, str(named)))
        named = require_study_file(session, history, registered)
    study = load_study_file(named)
    if output:
        require_folder(output)
        require_outside(session, output, pinned_places(study, study.path))
    proposal = propose(session, history, study)
    seal, inputs = proposal.pinned.vintage.seal, study.files(Part.INPUTS)
    with ExitStack() as stack:
        if stand_in:
            files = in_place_of_outcomes(study, study.path, seal, stand_in, session.notify)
        else:
            files = make_up(session, study, seal, stack.enter_context(session.state.scratch()))
        pinned = pin_vintage(study, proposal.recogniser, files, inputs)
        parcel = stand_in_parcel(session, proposal, pinned, Verb.REHEARSE)
        if not stand_in:
            parcel = with_only_inputs_recorded(proposal, parcel, inputs)
        vet(session, proposal, parcel, answer, "The stand-in, or an input,")
        if output and not stand_in:
            hand_out(session, files, pinned, output)
        findings, advice = _evaluate(session, proposal, parcel, output)
        if study.design.opened_by_code:
            remember_headers(session, study.path, files)
    reason = "It is a rehearsal on stand-in data."
    result = unlogged_result(study.contract, as_exploratory(findings), reason)
    result.notes[:0] = advice
    return result


def run_on_pilot(
    session: Session, proposal: Proposal, pilot: Sequence[Path], answer: Answer
) -> tuple[bytes, int | None]:
    """Return a pilot's result file and, if its data was given as one table, how many rows it has.

    One JSON file is that result itself, unless the outcomes are JSON too and it has another name.
    """
    study, name = proposal.study, proposal.study.design.result_file or ""
    json_outcomes = any(one.lower().endswith(".json") for one in study.declared(Part.OUTCOMES))
    is_result = len(pilot) == 1 and pilot[0].suffix.lower() == ".json"
    if is_result := is_result and (pilot[0].name == name or not json_outcomes):
        files, inputs = files_as(pilot[0], f"pilot-{name}", session.notify), {}
    else:
        seal = proposal.pinned.vintage.seal
        files = in_place_of_outcomes(study, study.path, seal, pilot, session.notify)
        inputs = study.files(Part.INPUTS)
    pinned = pin_vintage(study, proposal.recogniser, files, inputs, must_serve=False)
    parcel = stand_in_parcel(session, proposal, pinned, Verb.CHECK)
    vet(session, proposal, parcel, answer, "The pilot data")
    with release(session, parcel) as handed:
        (first, path), *others = handed.data[0].outcomes.items()
        if is_result:
            limits.require_within(f"{pilot[0]}'s size", path.stat().st_size, limits.DOCUMENT_BYTES)
            return path.read_bytes(), None
        rows = None if others else _rows_of(path, first, study.encoding)
    with session.state.scratch() as scratch:
        _evaluate(session, proposal, parcel, scratch)
        return (scratch / name).read_bytes(), rows


def _rows_of(path: Path, name: str, encoding: str) -> int | None:
    from foreseal.tables.codebook import fit
    from foreseal.tables.declared import Declared
    from foreseal.tables.sources import is_named_as_table

    with suppress(InvalidInput):
        if is_named_as_table(name):
            return fit({name: path}, (), Declared("vintage", encoding=encoding)).rows
    return None


def _evaluate(
    session: Session, proposal: Proposal, parcel: Parcel, output: Path | None
) -> tuple[Findings, list[str]]:
    """Return what the study finds in a stand-in, and its evaluator's advice on that."""
    study, code = proposal.study, proposal.code

    raised: list[Raised] = []

    def real_outcomes() -> list[Path]:
        own = locate(study.path, study.declared(Part.OUTCOMES)).values()
        return [*map(Path, own), *holdouts_here(session, session.history(), ())]

    with release(session, parcel) as handed:
        (data,), (members,) = handed.data, handed.files
        folder = stage_code(handed.scratch, code, members)
        add_to_folder(handed.scratch, folder, members | within(data.inputs, study.design.weights))
        sandbox = sandbox_for(
            study, folder, private_folders(session, study, study.path), warning(session)
        )
        opened = OpenedPlan(
            _GATE_KEY,
            contract_in_force(session.registry, session.history(), study),
            study.design.tests,
            study.design.analyses,
            {analysis.id: data for analysis in study.design.analyses},
            folder,
            _submissions(session, study),
            sandbox=sandbox,
            on_raised=raised.append,
        )
        try:
            with watched(sandbox, real_outcomes, code):
                findings = study.evaluator.evaluate(opened)
        except RunFailed as error:
            _copy_out(error.outputs, output)
            raise Failed(error.message, [*error.problems, *last_words(error.outputs)]) from None
        _copy_out(findings.outputs, output)
        advice = study.evaluator.advice(study.contract, findings)
    _show_raised(session, raised)
    return findings, advice


def _show_raised(session: Session, raised: Sequence[Raised]) -> None:
    """Show each function's first traceback, and fail if one raised on every attempt."""
    for one in raised:
        lines = (line for line in one.traceback if line != _PYTHONS_HEADING)
        session.notify("\n  ".join([f"The first exception of {one.function}:", *lines]))
    if failures := [one.failure.message for one in raised if one.failure]:
        raise Failed(" ".join(failures), hint="mend the code, and rehearse again")


def _submissions(session: Session, study: StudyFile) -> list[Submission]:
    history = session.history()
    plan = history.current(study.study)
    if plan is None or not (entries := history.submissions(plan, exploratory=True)):
        return []
    for loss in dropping(session.registry, history, study):
        session.notify(loss)
    return load_submissions(session.registry, history, plan, entries, proposed=study)


def _copy_out(outputs: Mapping[str, Path], folder: Path | None) -> None:
    if folder:
        for name, path in outputs.items():
            copy_file(path, folder / name)
