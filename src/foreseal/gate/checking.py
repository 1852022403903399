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
from foreseal.gate.plans import load_plan, summary_of
from foreseal.gate.session import Draft, Session
from foreseal.gate.studyfile import STORED_PARTS, Located, StudyFile, files_in, locate
from foreseal.gate.vintages import (
    Pinned,
    as_paths,
    digests_of,
    inputs_of,
    outcomes_of,
    pin_vintage,
    rows_within,
)
from foreseal.gate.worktree import differences
from foreseal.study.footprint import Footprint, hash_series
from foreseal.study.history import History, version_order
from foreseal.study.opened import Data
from foreseal.study.standing import plan_reasons
from foreseal.study.unopened import unopened, unopened_of

_HIGHEST = "1000000000"


@dataclass(frozen=True)
class Proposal:
    """A study file with everything that it names read and found fit to register."""

    study: StudyFile
    stored: dict[str, dict[str, bytes]]
    """By artifact, then by name."""
    code_rows: list[str]
    family: dict[str, str]
    """Its files' digests, by name."""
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
    leaks.refuse_outcomes_stored_as_code(history, outcomes, rows)
    leaks.refuse_inputs_as_code(every_file, vintage.fields["inputs"])
    if not study.built_in:
        from foreseal.trust.scripts import require_pinned_script

        require_pinned_script(study.design.program or (), every_file)
    family = digests_of(members := study.files("family"))
    vintage.paths.update({digest: members[name] for name, digest in family.items()})
    stored = {
        part: {name: _read_storable(name, path) for name, path in files.items()}
        for part, files in code.items()
    }
    return Proposal(study, stored, rows.add_files(every_file), family, vintage, rows)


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
    """This study's outcomes, and any study's unopened ones, may not stand in."""
    study, rows = proposal.study, proposal.rows
    name, own = study.contract.study, proposal.outcomes
    if not study.pins_outcomes:
        own = own.joined(
            [leaks.footprint_of(locate(study.path, study.declared("outcomes"))[0], rows)]
        )
    earlier = [(plan, unopened_of(history, plan)) for plan in history.of(name, "plan")]
    waiting = [(plan["study"], data) for plan, data in (*earlier, *unopened(history)) if data]
    whole = leaks.footprint_of(files, rows)
    read = study.evaluator.glance(study.contract, Data(as_paths(files))).rows
    for owner, outcomes in ((name, own), *waiting):
        data = whole
        if read is not None and outcomes.span.first:
            # Its times are known, so real history beside made-up outcomes is a fair stand-in.
            data = Footprint(None, frozenset(rows.add_values(rows_within(read, outcomes.span))))
        if rows.alike(data, outcomes):
            whose = "real" if owner == name else "unopened"
            raise Refused(
                f"{what} holds the {whose} outcomes of {owner}, and this step logs nothing.",
                hint="use other data",
            )


def _prospects(session: Session, history: History, proposal: Proposal) -> list[str]:
    name, version = proposal.study.contract.study, proposal.study.contract.version
    outcomes = proposal.rows.related(proposal.outcomes, known_data(session.state, history))
    drafts = looks_to_import(session.state, history, outcomes, proposal.rows)
    current = history.current(name)
    if current and version_order(version) <= version_order(current["version"]):
        if not differences(
            session, history, load_plan(session.registry, current), proposal.study.path
        ):
            return plan_reasons(session.trial(history, drafts), current)
        session.notify(
            f"This differs from {name} {current['version']}, so it needs a higher version."
        )
    fields = {"version": _HIGHEST, "plan": "", "outcomes": outcomes.to_json()}
    drafts.append(Draft("plan", name, summary_of(proposal.study) | fields))
    trial = session.trial(history, drafts)
    return plan_reasons(trial, trial.find(name))


def _read_storable(name: str, path: str) -> bytes:
    from foreseal.trust.signing import holds_private_key

    content = Path(path).read_bytes()
    if holds_private_key(content):
        raise Refused(f"{name} holds a private key, which must never enter a registry.")
    return content
