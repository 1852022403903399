"""The objects that entries name. Files are given as digests, by path relative to the study file."""

from datetime import datetime

from msgspec import UNSET, Struct, UnsetType

from foreseal.records import Json, Word
from foreseal.store.log import FORMAT
from foreseal.study.blind import Blind
from foreseal.study.contract import Span
from foreseal.study.entries import Ending
from foreseal.study.footprint import Marks, Stretches
from foreseal.study.settings import Exclusion
from foreseal.study.verdict import Verdict

Digests = dict[str, str]


class Artifact(Struct, frozen=True, kw_only=True, tag_field="kind"):
    format: int = FORMAT


class Table(Artifact, frozen=True, kw_only=True):
    """One of the study file's four tables."""

    method: str
    settings: Json


class ProtocolArtifact(Table, frozen=True, kw_only=True, tag="protocol"):
    study: str
    version: str
    files: Digests


class CandidatesArtifact(Table, frozen=True, kw_only=True, tag="candidates"):
    files: Digests


class FamilyArtifact(Table, frozen=True, kw_only=True, tag="family"):
    files: Digests
    """A membership table is made from data, so it is pinned but not stored."""
    tests: list[Json]
    extract: str | None = None
    """The digest of just the rows and columns of its files that the plan reads."""


class SealedFile(Struct, frozen=True, kw_only=True):
    sealed: str
    """The encrypted file's path, relative to the statement."""
    sha256: str
    commitment: str


class Seal(Artifact, frozen=True, kw_only=True, tag="seal"):
    """A custodian's public statement about encrypted outcomes."""

    source: str
    reading: Json
    """The vintage's settings under which the custodian read the files."""
    terms: Json
    columns: tuple[str, ...]
    holds: Span
    files: dict[str, SealedFile]
    row_count: int | None = None


class Identity(Struct, frozen=True, kw_only=True):
    """How a vintage's data is recognised. Sketches are named by their digests."""

    outcomes: frozenset[str] = frozenset()
    """The fingerprints of the outcomes."""
    columns: frozenset[str] | None = None
    """The hashes of the columns that the plan reads in them."""
    scored: str | None = None
    """The sketch of what the plan scores."""
    earlier: frozenset[str] = frozenset()
    """The fingerprints of the inputs that are read as outcomes."""
    unscored: str | None = None
    """The sketch of the other outcomes that the plan reads, such as those for training."""
    inputs: frozenset[str] = frozenset()
    """The fingerprints of the other inputs."""
    of_inputs: str | None = None
    """Their sketch."""
    until: datetime | None = None
    """The last time of which the plan reads a value."""
    extract: str | None = None
    """The digest of just the rows and columns that the plan reads."""
    marks: Marks | None = None
    """Of the test items' ids."""
    features: str | None = None
    """The sketch of the test items' features, where those lie beside the labels."""
    training_features: str | None = None
    """That of the training items'."""

    @property
    def sketches(self) -> list[str | None]:
        return [self.scored, self.unscored, self.of_inputs, self.features, self.training_features]


class ItemSet(Struct, frozen=True, kw_only=True):
    """Which items a plan tests."""

    count: int
    ids: str
    """The digest of their ids."""

    def __str__(self) -> str:
        return f"{self.count:,} (ids {self.ids[:8]})"


class Vintage(Table, frozen=True, kw_only=True, tag="vintage"):
    """A study's data as it was at one time."""

    outcomes: Digests
    """Empty in a plan whose outcomes arrive later."""
    inputs: Digests
    seal: Seal | None
    exclude: list[Exclusion]
    """Published values that were excluded when it arrived."""
    holds: Span
    through: dict[str, datetime | None]
    """By analysis, the last outcome time that was available at its cutoff."""
    reaches: dict[str, datetime] = {}
    """By analysis, the earliest time that it reads, if gaps take it back further than planned."""
    stretches: Stretches | None = None
    """The real times of a plan that counts from each series' end."""
    items: ItemSet | None = None
    """The test items that have an outcome or, while that is unknown, those that are listed."""
    identity: Identity
    row_count: int | None = None
    """The rows of its outcome tables, if its plan has a codebook or a planned size."""

    @property
    def source(self) -> str:
        return str(self.settings["source"])

    @property
    def files(self) -> Digests:
        return self.outcomes | self.inputs


class PlanArtifact(Artifact, frozen=True, kw_only=True, tag="plan"):
    """The binding of a version's four tables."""

    study: str
    version: str
    protocol: str
    candidates: str
    family: str
    vintage: str
    supersedes: str | None
    study_file: str
    """Its name. Format 1 may have a path, relative to the registry's parent folder."""
    follows: str | None = None

    @property
    def tables(self) -> Digests:
        return {
            "protocol": self.protocol,
            "candidates": self.candidates,
            "family": self.family,
            "vintage": self.vintage,
        }


class Holding(Struct, frozen=True, array_like=True, gc=False):
    """Whose predictions one submitted file has, and from which first and last origin."""

    models: tuple[str, ...] = ()
    first: datetime | None = None
    last: datetime | None = None

    def overlaps(self, other: "Holding") -> bool:
        """Whether the rows of one may replace those of the other."""
        if set(self.models).isdisjoint(other.models):
            return False
        return Span(self.first, self.last).intersect(Span(other.first, other.last)) is not None


class SubmissionArtifact(Artifact, frozen=True, kw_only=True, tag="submission"):
    plan: str
    models: tuple[str, ...]
    rows: int
    left_out: dict[str, int]
    targets: Span
    sources: Digests
    """The files as they were submitted."""
    content: str
    """The stored file of validated rows."""
    with_outcomes: dict[str, int] = {}
    """By model, the rows that came with their outcome beside them, which is not stored."""
    held: tuple[Holding, ...] = ()
    """What each of the `sources` has, in the order of their names, and then each frame."""
    take_over: str | None = None
    """A maintainer's reason for freeing its model from a team's key."""

    def holdings(self) -> dict[str, Holding]:
        """Return `held` by name. Where it is not given in full, every file may hold anything."""
        names = sorted(self.sources)
        models = {model for one in self.held for model in one.models}
        if len(self.held) < len(names) or models != set(self.models):
            return dict.fromkeys(names or [""], Holding(self.models, None, self.targets.last))
        frames = (f"/{number}" for number in range(len(self.held) - len(names)))
        return dict(zip([*names, *frames], self.held, strict=True))


class ResultArtifact(Artifact, frozen=True, kw_only=True, tag="result"):
    plan: str
    opening: str
    verdicts: dict[str, Verdict]
    interim: bool
    findings: str
    outputs: Digests
    """Files that the evaluator left. They count as data, unless the result's entry stores them."""
    software: dict[str, str]
    """The versions of foreseal, Python and the numerical libraries, and foreseal's build."""


class FailureArtifact(Artifact, frozen=True, kw_only=True, tag="failure"):
    opening: str
    error: str
    """The error's class. Its text may quote data, so it is among the outputs."""
    record: Json
    outputs: Digests
    account: Blind | None = None
    """All that was shown of a blind failure."""

    @property
    def ending(self) -> Ending:
        if self.error == "PushRejected":
            return Ending.UNOPENED
        return Ending.SEEN if self.account is None else Ending.BLIND


class Topic(Word):
    NOTE = "note"
    DEVIATION = "deviation"
    REASON = "reason"
    LOOK = "look"
    LOSS = "loss"
    DISTINCTION = "distinction"
    CLOCK = "clock"


class Note(Artifact, frozen=True, kw_only=True, tag="note"):
    """A user's text, salted so that it cannot be guessed from the log."""

    topic: Topic
    text: str
    date: datetime | None
    salt: str
    planned: str | UnsetType = UNSET
    """Of a deviation, what the plan had said."""
    why: str | UnsetType = UNSET


class Task(Struct, frozen=True, kw_only=True):
    study: str
    plan: str
    tier: str
    track: str


class Benchmark(Artifact, frozen=True, kw_only=True, tag="benchmark"):
    benchmark: str
    tasks: tuple[Task, ...]


AnyArtifact = (
    ProtocolArtifact
    | CandidatesArtifact
    | FamilyArtifact
    | Vintage
    | PlanArtifact
    | SubmissionArtifact
    | ResultArtifact
    | FailureArtifact
    | Note
    | Benchmark
)
