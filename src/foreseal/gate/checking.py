"""`check`: all that registering a study would refuse, and whether it could be won."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from foreseal import limits
from foreseal.errors import InvalidInput, Refused
from foreseal.evaluators.interface import Sizing
from foreseal.gate import leaks
from foreseal.gate.earlier_looks import looks_to_import
from foreseal.gate.holdings import learn_rows
from foreseal.gate.likeness import RowLibrary, known_data
from foreseal.gate.plans import summary_of
from foreseal.gate.session import Draft, Session
from foreseal.gate.studyfile import STORED_PARTS, Located, StudyFile, files_in, locate
from foreseal.gate.vintages import Pinned, as_paths, inputs_of, outcomes_of, pin_vintage
from foreseal.study.footprint import Footprint, file_fingerprints, hash_series, span_from_json
from foreseal.study.history import History
from foreseal.study.opened import Data
from foreseal.study.standing import plan_reasons


@dataclass(frozen=True)
class Proposal:
    """A study file with everything that it names read and found fit to register."""

    study: StudyFile
    stored: dict[str, dict[str, bytes]]
    """By artifact, then by name."""
    vintage: Pinned
    rows: RowLibrary

    @property
    def outcomes(self) -> Footprint:
        return outcomes_of(self.study, self.vintage.fields)

    @property
    def training(self) -> Footprint | None:
        """The data that sizing reads."""
        span, readable = self.study.design.training, self.vintage.readable
        if span is None or not (readable.outcomes or readable.inputs):
            return None
        return self.outcomes.joined([inputs_of(self.vintage.fields, span)]).over(hash_series(span))


def propose(session: Session, history: History, study: StudyFile) -> Proposal:
    rows = RowLibrary(session.state)
    code = {part: study.files(part) for part in STORED_PARTS}
    every_file = {name: path for files in code.values() for name, path in files.items()}
    size = sum(Path(path).stat().st_size for path in every_file.values())
    limits.require_within("The size of code and documents in bytes", size, limits.CODE_BYTES)
    inputs = study.files("inputs")
    vintage = pin_vintage(
        study, rows, study.files("outcomes") if study.pins_outcomes else {}, inputs
    )
    outcomes = outcomes_of(study, vintage.fields)
    if not study.pins_outcomes:
        # What exists of them already must stay out of the code all the same.
        early = locate(study.path, study.declared("outcomes"))[0]
        outcomes = outcomes.joined([leaks.footprint_of(early, rows)])
    learn_rows(session, history, rows)
    leaks.refuse_outcomes_as_code(history, every_file, outcomes, rows)
    leaks.refuse_outcomes_as_inputs(study, inputs, outcomes, rows)
    _refuse_outcomes_already_stored(history, vintage)
    stored = {
        part: {name: _read_storable(name, path) for name, path in files.items()}
        for part, files in code.items()
    }
    return Proposal(study, stored, vintage, rows)


def size_plan(session: Session, proposal: Proposal, pilot: Located | None = None) -> Sizing:
    study = proposal.study
    data = Data(as_paths(pilot)) if pilot else proposal.vintage.readable
    sizing = study.evaluator.size(study.contract, study.path.parent, data, pilot=bool(pilot))
    late = [
        f"The analysis {analysis.id} is prospective, but its outcomes began in the past: "
        "predictions logged after their outcomes are ineligible."
        for analysis in study.design.analyses
        if analysis.arrives and analysis.scored.first and analysis.scored.first <= session.now()
    ]
    return replace(sizing, warnings=(*sizing.warnings, *late[:1]))


def check(session: Session, study: StudyFile, pilot: Sequence[Path]) -> tuple[Sizing, list[str]]:
    """The sizing, and why the plan's results would be exploratory if it were registered now."""
    history = session.history()
    proposal = propose(session, history, study)
    stand_in = stand_in_files(pilot)
    if stand_in:
        refuse_real_outcomes(history, proposal, stand_in, "The pilot data")
    elif proposal.training:
        leaks.refuse_unopened(history, proposal.training, proposal.rows, "The training period")
    return size_plan(session, proposal, stand_in), _prospects(session, history, proposal)


def stand_in_files(paths: Sequence[Path]) -> Located:
    files: Located = {}
    for path in paths:
        found = files_in(path, path.name) if path.is_dir() else {path.name: str(path)}
        if not path.exists() or not found:
            raise InvalidInput(f"{path} does not exist, or holds no files.")
        files |= found
    return files


def refuse_real_outcomes(history: History, proposal: Proposal, files: Located, what: str) -> None:
    study, rows = proposal.study, proposal.rows
    data = leaks.footprint_of(files, rows)
    own = proposal.outcomes.joined(
        history.outcomes(p) for p in history.of(study.contract.study, "plan")
    )
    if not study.pins_outcomes:
        own = own.joined(
            [leaks.footprint_of(locate(study.path, study.declared("outcomes"))[0], rows)]
        )
    if study.built_in:
        # Read as outcomes, it has times: an earlier part of the same series is a fair stand-in.
        pinned = pin_vintage(study, rows, files, {}).fields
        data = data.joined([outcomes_of(study, pinned)]).over(
            hash_series(span_from_json(pinned["holds"]))
        )
    if rows.alike(data, own):
        raise Refused(
            f"{what} holds the real outcomes of {study.contract.study}.",
            hint="use other data, or `foreseal run --exploratory` to spend them",
        )
    leaks.refuse_unopened(history, data, rows, what)


def _prospects(session: Session, history: History, proposal: Proposal) -> list[str]:
    name, version = proposal.study.contract.study, proposal.study.contract.version
    outcomes = proposal.rows.related(proposal.outcomes, known_data(session.state, history))
    drafts = looks_to_import(session.state, history, outcomes, proposal.rows)
    current = history.current(name)
    if current is None or current["version"] != version:
        fields = summary_of(proposal.study) | {"plan": "", "outcomes": outcomes.to_json()}
        drafts.append(Draft("plan", name, fields))
    trial = session.trial(history, drafts)
    return plan_reasons(trial, trial.find(name))


def _refuse_outcomes_already_stored(history: History, vintage: Pinned) -> None:
    stored = file_fingerprints(digest for plan in history.all("plan") for digest in plan["files"])
    outcomes = vintage.fields["outcomes"].items()
    if names := [name for name, digest in outcomes if f"sha256:{digest}" in stored]:
        raise Refused("These outcome files are stored in the registry as a study's code:", names)


def _read_storable(name: str, path: str) -> bytes:
    from foreseal.trust.signing import holds_private_key

    content = Path(path).read_bytes()
    if holds_private_key(content):
        raise Refused(f"{name} holds a private key, which must never enter a registry.")
    return content
