"""`audit`: check a bundle with no registry and no network, trusting nothing that it derives.

Only a `Mismatch` fails a check. Any other error is the reviewer's input, a newer format or a bug
of ours, and none of those is a verdict on the authors.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from foreseal.auditing import consistency
from foreseal.auditing.bag import PAYLOAD, Bag
from foreseal.auditing.bundle import (
    CRATE,
    DESCRIPTION,
    REGISTRY,
    REPORT,
    SCHEMAS,
    Description,
    derived_files,
    evidence_keys,
    schema_files,
)
from foreseal.auditing.bundled_registry import BundledRegistry
from foreseal.auditing.evidence import Trust, evidence_checks
from foreseal.auditing.replay import NotConfirmed, NotReplayable, Replayer
from foreseal.auditing.supplied import compare_supplied
from foreseal.build import build_digest
from foreseal.errors import InvalidInput, Mismatch, Refused
from foreseal.evaluators.interface import Correction
from foreseal.gate.steps.bundle import extract_name
from foreseal.records import Json, Keyed, Word
from foreseal.registered.artifacts import read_history
from foreseal.registered.integrity import Check, Status, chain_check, not_checked, outcome
from foreseal.registered.pinned_bytes import PinnedBytes
from foreseal.report.declared import Declared, declared
from foreseal.report.result import SiblingStudy, same_outcomes
from foreseal.report.result_summary import ResultSummary, summarize
from foreseal.store import schemas
from foreseal.store.canonical import digest_in, digest_of, parse_json
from foreseal.store.folder import writing
from foreseal.store.names import NAMES
from foreseal.store.receipts import receipt_for
from foreseal.store.registry import HEAD, Registry, data_key, name_keys
from foreseal.store.volumes import in_volumes
from foreseal.study.artifacts import Digests
from foreseal.study.entries import Opening, PlanEntry, ResultEntry
from foreseal.study.facts import TOLERANCE
from foreseal.study.formats import read_entry, read_record
from foreseal.study.history import History
from foreseal.study.opened import RunFailed
from foreseal.study.standing import CONFIRMATORY
from foreseal.version import VERSION
from foreseal.words import count


class Step(Word):
    """The checks, in the order of their numbers on the format page."""

    PATHS = "Paths"
    MANIFESTS = "Manifests"
    LOG = "Log"
    ARTIFACTS = "Artifacts"
    CONTENTS = "Contents"
    FORMAT = "Format"
    LINKS = "Links"
    SIGNATURES = "Signatures"
    SIGNERS = "Signers"
    ACCESS = "Access"
    TIME = "Trusted time"
    RECEIPTS = "Receipts"
    STANDING = "Standing"
    DERIVED = "Derived files"
    REPLAY = "Replay"


_STEPS = list(Step)
_FOUNDATIONS = _STEPS[: _STEPS.index(Step.LINKS) + 1]
_NEVER_PROVED = (
    "That nobody read the outcomes outside foreseal, or ran the study in another registry; "
    "nor that the data is genuine and the plan a good one."
)
_UNPROVED: dict[str, str] = {
    Step.SIGNERS: "Who wrote the log.",
    Step.TIME: "When anything happened: the whole log could have been written afterwards.",
    Step.RECEIPTS: "That no later entries were left off the end of the log.",
    Step.DERIVED: "That the bundle's own report.html says what the evidence does.",
    Step.REPLAY: "That the numbers follow from the data.",
}


class Audit(Keyed):
    """What an audit found."""

    checks: list[Check] = []
    study: str | None = None
    receipt: str | None = None
    results: list[ResultSummary] = []
    """Every result of the study, with its standing derived afresh."""
    same_outcomes: list[SiblingStudy] = []
    declared: Declared = msgspec.field(default_factory=Declared)

    @property
    def passed(self) -> bool:
        return all(check.status is not Status.FAILED for check in self.checks)

    @property
    def not_proved(self) -> list[str]:
        unchecked = [check.name for check in self.checks if check.status is Status.NOT_CHECKED]
        return [_NEVER_PROVED, *(_UNPROVED[name] for name in unchecked if name in _UNPROVED)]

    def to_json(self) -> Json:
        checks = [{"number": number, **c.to_json()} for number, c in enumerate(self.checks, 1)]
        derived = {"checks": checks, "passed": self.passed, "not_proved": self.not_proved}
        return Keyed.to_json(self) | derived


@dataclass(frozen=True)
class Auditor:
    bag: Bag
    trust: Trust
    data: Sequence[Path]
    run_code: bool
    identity: Path | None
    fresh_report: Path | None
    confirm: Callable[[str], bool]

    def audit(self) -> Audit:
        """Make each check in turn, on only what the ones before it have shown to be sound."""
        audit = Audit()
        try:
            for check in self._checks(audit):
                audit.checks.append(check)
                if check.status is Status.FAILED and check.name in _FOUNDATIONS:
                    break
        except Mismatch as error:
            step = _STEPS[len(audit.checks)]
            audit.checks.append(outcome(step, [error.message, *error.problems], ""))
        skipped = _STEPS[len(audit.checks) :]
        audit.checks += [not_checked(step, "an earlier check failed") for step in skipped]
        if not audit.passed:
            audit.results = []
        return audit

    def _checks(self, audit: Audit) -> Iterator[Check]:
        bag = self.bag
        yield outcome(Step.PATHS, bag.unsafe(), "every path is safe and appears once")
        registry = Registry(bundled := BundledRegistry(bag, PAYLOAD + REGISTRY))
        problems: Iterable[str] = list(bag.manifest_problems())
        if problems and bundled.volumes:
            problems = [*problems, *_broken_link(registry)]
        yield outcome(Step.MANIFESTS, problems, f"{len(bag.members):,} files are listed and match")

        # A later format may lay the registry out in another way, so this is read first.
        described = _description(bag)
        history, study = read_history(registry), described.study
        if described.receipt != receipt_for(history.log.head) or study not in history.studies:
            raise Mismatch(f"{PAYLOAD}{DESCRIPTION} does not describe this log.")
        audit.study, audit.receipt = study, described.receipt
        yield chain_check(history)

        studies = [study, *history.follow_ups(study)]
        first_format = described.format == 1 and all(e.format == 1 for e in history.log.entries)
        content, signatures = evidence_keys(history, study, with_looks=not first_format)
        # A bundle must name its own study, and may name any other that its log has.
        held = set(registry.backend.keys(NAMES)).intersection(name_keys(history.log.entries))
        content = [*content, *sorted(held.union(name_keys(history.of(study, PlanEntry))))]
        data = registry.backend.keys("data")
        extracts = _extracts(history, studies)
        summary = _matching(len(content), len(data), len(extracts.intersection(self._payload())))
        yield outcome(Step.ARTIFACTS, self._misnamed([*content, *data]), summary)

        log = (e.key for e in history.log.entries) if first_format else in_volumes(history.log)
        expected = {HEAD, *content, *signatures, *log}
        pins = _pins(registry, content)
        groups = (files for one in pins for files in msgspec.structs.astuple(one))
        expected |= {data_key(digest) for files in groups for digest in files.values()}
        foreign = self._foreign({REGISTRY + key for key in expected} | extracts)
        summary = "the bundle holds nothing that its log does not account for"
        yield outcome(Step.CONTENTS, foreign, summary)

        problems = consistency.malformed(registry, history, studies, content)
        summary = "entries and artifacts are canonical and fit their schemas"
        yield outcome(Step.FORMAT, problems, summary)

        problems = consistency.disagreements(registry, history, studies)
        summary = "plans, predictions, openings and results name each other"
        yield outcome(Step.LINKS, problems, summary)

        yield from evidence_checks(registry, history, self.trust, study)

        results = history.of(study, ResultEntry)
        audit.results = [summarize(registry, history, entry) for entry in results]
        audit.same_outcomes = same_outcomes(history, history.find(study))
        audit.declared = declared(registry, history, study)
        confirmatory = sum(result.standing is CONFIRMATORY for result in audit.results)
        summary = f"derived afresh: {confirmatory} of {len(results)} result(s) confirmatory"
        yield outcome(Step.STANDING, [], summary)

        yield self._derived_check(registry, history, described)
        yield self._replay_check(registry, history, studies, pins)

    def _misnamed(self, keys: list[str]) -> Iterator[str]:
        # The manifests' pass has hashed every member.
        for key in keys:
            digest = self.bag.digests.get(name := PAYLOAD + REGISTRY + key)
            if digest != digest_in(key):
                yield f"{name} {'was changed' if digest else 'is missing'}"

    def _payload(self) -> list[str]:
        return [name.removeprefix(PAYLOAD) for name in self.bag.members if name.startswith(PAYLOAD)]

    def _foreign(self, names: set[str]) -> Iterator[str]:
        known = {DESCRIPTION, REPORT, CRATE, *names}
        for name in self._payload():
            # Schemas are derived files, and another build has others.
            if name not in known and not _is_schema(name):
                yield f"{PAYLOAD}{name} does not belong"

    def _derived_check(self, registry: Registry, history: History, described: Description) -> Check:
        names = [name for name in self._payload() if name not in (REPORT, CRATE)]
        fresh = derived_files(registry, history, described.study, names) | schema_files()
        if self.fresh_report:
            with writing(self.fresh_report) as stream:
                stream.write(fresh[REPORT])
        digests = {name: digest_of(content) for name, content in fresh.items()}
        problems = [
            f"{PAYLOAD}{name} is not what foreseal {VERSION} derives from the evidence"
            for name in dict.fromkeys([*fresh, *filter(_is_schema, names)])
            if self.bag.digests.get(PAYLOAD + name) != digests.get(name)
        ]
        if problems and described.build != build_digest():
            writer = "another build of foreseal" if described.software == VERSION else "foreseal"
            why = f"{writer} {described.software} wrote the page, so do not trust it"
            return not_checked(Step.DERIVED, f"{why}: write one with --report")
        summary = "the report, metadata and schemas are as derived afresh"
        return outcome(Step.DERIVED, problems, summary)

    def _replay_check(
        self, registry: Registry, history: History, studies: list[str], pins: list["_Pins"]
    ) -> Check:
        given = [files for one in pins for files in (one.outcomes, one.inputs, one.files)]
        supplied = compare_supplied(self.data, given, [one.outputs for one in pins])
        if supplied.problems:
            return outcome(Step.REPLAY, supplied.problems, "")
        held = PinnedBytes(registry, known=supplied.paths, listings=supplied.listings)
        replayer = Replayer(
            held, history, self.run_code, self.identity, self._unpack_extract, cache(self.confirm)
        )
        results = [result for study in studies for result in history.of(study, ResultEntry)]
        if any(map(history.losses, studies)):
            return not_checked(Step.REPLAY, "part of the study is recorded as lost")
        if not results:
            return not_checked(Step.REPLAY, "there is no result yet")
        problems: list[str] = []
        skipped = []
        for result in results:
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    replayed = replayer.replay(result, Path(scratch))
            except NotReplayable as why:
                skipped.append(str(why))
                if result is history.leading_result(history.plan_of(result)):
                    problems += replayer.left_out(result)
            except NotConfirmed:
                raise
            except RunFailed as error:
                # The reviewer's machine may lack what the code needs.
                skipped.append(f"its code failed here: {error.message}")
            except (InvalidInput, Mismatch, Refused) as error:
                problems.append(f"{result.key}: {error.message}")
            else:
                problems += [f"{result.key}: {difference}" for difference in replayed.differences]
                if replayed.corrections:
                    skipped.insert(0, _corrected(replayed.corrections))
                elif not replayed.from_data:
                    skipped.append(_CODE_NOT_RUN)
        if skipped and not problems:
            share = f"{len(skipped)} of {len(results)} result(s)"
            return not_checked(Step.REPLAY, f"{share} not recomputed: {skipped[0]}")
        summary = f"{len(results)} result(s) recomputed, every declared fact to {TOLERANCE:g}"
        remarks = sorted(replayer.caveats)
        if supplied.unused:
            remarks.append(
                f"{supplied.unused:,} of the files given are not pinned, and were not used"
            )
        return outcome(Step.REPLAY, problems, "; ".join([summary, *remarks]))

    def _unpack_extract(self, name: str, folder: Path) -> Path | None:
        if (member := PAYLOAD + name) not in self.bag.members:
            return None
        folder.mkdir(parents=True)
        with self.bag.reading(member) as source, (path := folder / "extract").open("wb") as copy:
            shutil.copyfileobj(source, copy)
        return path


_CODE_NOT_RUN = "the verdict follows from its result.json, but code runs only with --run-code"


def _corrected(corrections: list[Correction]) -> str:
    named = "; ".join(f"in {one.since}, {one.description}" for one in corrections)
    return f"its numbers differ only where a fault was corrected since ({named})"


def _matching(stored: int, data: int, extracts: int) -> str:
    if not extracts:
        return f"{stored:,} stored and {data:,} data files match their digests"
    # An extract is pinned by its values, and not by its bytes.
    return (
        f"{stored + data:,} files match their digests; the replay checks the extracts, "
        f"which are {extracts:,} of {count(data + extracts, 'data file')}"
    )


def _broken_link(registry: Registry) -> Iterator[str]:
    """Name the entry at which the chain breaks, since a manifest can only name its volume."""
    try:
        registry.read_log(read_entry)
    except Mismatch as error:
        yield error.message


def _is_schema(name: str) -> bool:
    return name.startswith(SCHEMAS) and name.endswith(".json")


def _description(bag: Bag) -> Description:
    name = PAYLOAD + DESCRIPTION
    raw = bag.read(name)
    described = read_record(raw, Description, name)
    try:
        schemas.validate(parse_json(raw, name), "bundle", name)
    except InvalidInput as error:
        raise Mismatch(error.message, error.problems) from None
    return described


class _Pins(msgspec.Struct):
    """The keys under which any artifact names files."""

    outcomes: Digests = {}
    inputs: Digests = {}
    files: Digests = {}
    outputs: Digests = {}


def _pins(registry: Registry, content: list[str]) -> list[_Pins]:
    objects = (key for key in content if key.startswith("objects/"))
    return [read_record(registry.read_checked(key), _Pins, key) for key in objects]


def _extracts(history: History, studies: list[str]) -> set[str]:
    openings = (opening for study in studies for opening in history.of(study, Opening))
    return {extract_name(o.plan, digest) for o in openings for digest in o.vintages.values()}
