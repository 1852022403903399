"""A study file on disk, read into the specification that every step works from."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from foreseal import limits
from foreseal.errors import InvalidInput
from foreseal.evaluators import evaluator_of
from foreseal.records import Json, Word
from foreseal.registered.files import (
    SEAL_SUFFIX,
    Located,
    Notify,
    files_as,
    files_at,
    list_files,
    locate,
)
from foreseal.study.aliases import unaliased, written_paths
from foreseal.study.artifacts import Seal
from foreseal.study.contract import Contract, Design, Span
from foreseal.study.footprint import hull
from foreseal.study.names import fixed_part, is_glob, portable_name, within
from foreseal.study.parsing import parse_study_file
from foreseal.study.settings import Settings, Timing

if TYPE_CHECKING:
    from foreseal.evaluators.interface import Evaluator


class Part(Word):
    """The groups of files that a study pins."""

    PROTOCOL = "protocol"
    CANDIDATES = "candidates"
    FAMILY = "family"
    OUTCOMES = "outcomes"
    INPUTS = "inputs"


STORED_PARTS = (Part.PROTOCOL, Part.CANDIDATES)
"""The parts whose files the registry holds. The others count as data."""


@dataclass(frozen=True)
class Spec:
    """A contract with its evaluator, whether it comes from a study file or a registry."""

    contract: Contract
    evaluator: "Evaluator"
    method: str
    follows: str | None
    """The study of which it is a follow-up."""

    @cached_property
    def design(self) -> Design:
        design = self.evaluator.design(self.contract)
        if self.settings.protocol.timing is Timing.RETROSPECTIVE:
            return design
        arriving = tuple(replace(analysis, arrives=True) for analysis in design.analyses)
        return replace(design, analyses=arriving)

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(self.contract)

    @property
    def study(self) -> str:
        return self.contract.study

    @property
    def label(self) -> str:
        return f"{self.study} {self.contract.version}"

    @property
    def encoding(self) -> str:
        return str(self.contract.vintage.get("read", {}).get("encoding", "utf-8"))

    @property
    def pins_outcomes(self) -> bool:
        return not all(analysis.arrives for analysis in self.design.analyses)

    @property
    def counts_rows(self) -> bool:
        """Whether it has a codebook or a planned size to hold its outcomes to."""
        return bool(self.settings.vintage.codebook or self.settings.vintage.rows)

    @property
    def scored(self) -> Span:
        """All the targets that its analyses may score."""
        return hull(analysis.scored for analysis in self.design.analyses)

    def declared(self, part: Part) -> list[str]:
        """Return the files, folders and globs that the study file lists for a part."""
        protocol, vintage = self.settings.protocol, self.settings.vintage
        paths = {
            Part.PROTOCOL: [*protocol.code, *filter(None, [protocol.document])],
            Part.CANDIDATES: self.design.candidate_code,
            Part.FAMILY: self.design.family_files,
            Part.OUTCOMES: vintage.outcomes,
            Part.INPUTS: [*vintage.inputs, *self.design.extra_inputs, *self.design.weights],
        }[part]
        return [portable_name(path) for path in paths]

    def earlier_outcomes_among(self, inputs: Mapping[str, str]) -> dict[str, str]:
        """Pick the inputs that the evaluator reads as outcomes, unlike a table of features."""
        return within(inputs, self.design.earlier_outcomes)


@dataclass(frozen=True)
class StudyFile(Spec):
    path: Path

    def files(self, part: Part, notify: Notify | None = None) -> Located:
        listing = list_files(self.path, self.declared(part))
        found = listing.checked(notify)
        if listing.absent:
            hint = "put them there or correct the paths, which are relative to the study file"
            if part is Part.OUTCOMES and self.settings.protocol.timing is Timing.RETROSPECTIVE:
                hint += '; if the outcomes come later, set timing = "prospective" under [protocol]'
            raise InvalidInput(
                f"{self.path.name} names files that do not exist, or folders without files.",
                listing.absent,
                hint=hint,
            )
        return found


def in_place_of_outcomes(
    spec: Spec, study_file: Path, seal: Seal | None, paths: Sequence[Path], notify: Notify
) -> Located:
    """Give each of these the name of an outcome file, if users' code opens those by name."""
    if not spec.design.opened_by_code:
        return files_at(paths, notify)
    names = written_paths(seal.files) if seal else spec.declared(Part.OUTCOMES)
    if len(names) != len(paths):
        raise InvalidInput("Give one stand-in for each of the outcomes, in this order:", names)
    renamed: Located = {}
    literal = unaliased(seal.files) if seal else {}
    for name, path in zip(names, paths, strict=True):
        place = name
        if name.endswith(SEAL_SUFFIX):
            # Only the seal, which is yet to come, could say what the plain file is called.
            place = path.name
        elif name not in literal and is_glob(name) and not (study_file.parent / name).exists():
            own = portable_name(f"{fixed_part(name)}/{path.name}")
            found = min(locate(study_file, [name]), default=own)
            place = fixed_part(name) if path.is_dir() else found
        renamed |= files_as(path, place, notify)
    return renamed


def read_document(path: Path) -> Json:
    try:
        with path.open("rb") as stream:
            return parse_study_file(stream.read(limits.STUDY_FILE_BYTES + 1), path.name)
    except (FileNotFoundError, IsADirectoryError):
        nearby = sorted(one.name for one in path.parent.glob("*.toml") if one.is_file())
        nearest = difflib.get_close_matches(path.name, nearby, n=1, cutoff=0)
        hint = "give the path of a study file; `foreseal init` writes one"
        if nearest:
            hint = f"give the path of a study file, such as {path.parent / nearest[0]}"
        raise InvalidInput(f"{path} is not a file.", hint=hint) from None


def load_study_file(path: Path) -> StudyFile:
    document, follows = without_follows(read_document(path), path.name)
    evaluator = evaluator_of(document, path.name)
    contract = evaluator.read(document, evaluator.method, path.name)
    study = StudyFile(contract, evaluator, evaluator.method, follows, path.absolute())
    _require_stageable(study)
    rows = study.settings.vintage.rows
    if rows and rows.min and not rows.admits(rows.min):
        raise InvalidInput(f"{path.name} is not valid.", ["vintage.rows: min is above max"])
    return study


def without_follows(document: Json, name: str) -> tuple[Json, str | None]:
    """Take `follows` out of a study file. It is the gate's setting, and no evaluator's."""
    document = dict(document)
    follows = document.pop("follows", None)
    # In TOML, a key that is added below the first heading lands in that table.
    if follows is None and isinstance(protocol := document.get("protocol"), dict):
        document["protocol"] = {key: value for key, value in protocol.items() if key != "follows"}
        follows = protocol.get("follows")
    is_a_name = isinstance(follows, str) and "@" not in follows
    if follows is not None and (not is_a_name or follows == document.get("study")):
        problem = "follows: must be the name of another study, without a version"
        raise InvalidInput(f"{name} is not valid.", [problem])
    return document, follows


def study_named(reference: str) -> str:
    """Return the study that a reference means. People pass its file as often as its name."""
    path = Path(reference)
    if path.suffix.lower() in (".toml", ".json") and path.is_file():
        return str(read_document(path).get("study"))
    return reference


def _require_stageable(study: StudyFile) -> None:
    """Refuse paths outside the study's folder, since users' code runs in a copy of it."""
    design = study.design
    paths = [*study.settings.protocol.code, *design.candidate_code, *design.opened_by_code]
    paths += design.weights
    if outside := [path for path in paths if portable_name(path).split("/")[0] == ".."]:
        raise InvalidInput(
            f"{study.path.name} names paths outside its folder, where staged code cannot look.",
            outside,
            hint="move or link them into the study file's folder",
        )
