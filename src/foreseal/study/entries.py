"""The kinds of log entry. Each digest in one names an artifact, a file or another entry."""

from collections.abc import Iterable
from datetime import datetime
from typing import Self

from msgspec import Struct

from foreseal.codebook import Sample
from foreseal.records import Word
from foreseal.store.log import Entry, Merge
from foreseal.study.contract import Span
from foreseal.study.footprint import Footprint, Release, Role
from foreseal.study.grounds import Ground
from foreseal.study.settings import Access
from foreseal.study.verdict import Verdict


class Purpose(Word):
    """Why data was opened."""

    SCHEDULED = "scheduled"
    EXPLORATORY = "exploratory"
    EXPORT = "export"


class Verb(Word):
    """The command by which data was released."""

    CHECK = "check"
    REGISTER = "register"
    REHEARSE = "rehearse"
    TRAINING = "training"
    RUN = "run"
    EXPORT = "export"
    REVISIONS = "revisions"
    SHARE = "share"
    BUNDLE = "bundle"
    LOOK = "look"


class Ending(Word):
    """How much a failed try showed."""

    SEEN = "seen"
    BLIND = "blind"
    """Only an exit status, an error's type and a line of the pinned code."""
    UNOPENED = "unopened"
    """Nothing, since it ended before any data was handed over."""


class Confinement(Word):
    """What kept users' code from the rest of the machine."""

    BUBBLEWRAP = "bubblewrap"
    NONE = "none"


class Scheduled(Struct, frozen=True, kw_only=True, gc=False):
    """One of a plan's analyses, as its entry states it."""

    id: str
    due: datetime | None
    arrives: bool
    first: datetime | None
    last: datetime | None
    series: frozenset[str] | None

    @property
    def scored(self) -> Span:
        return Span(self.first, self.last, self.series)


class UnderPlan(Entry, kw_only=True):
    """An entry that belongs to one plan of one study."""

    study: str
    plan: str


class PlanEntry(UnderPlan, kw_only=True, tag="plan"):
    """A version of a study. It repeats enough of its artifacts for the log to decide standing."""

    version: str
    note: str | None
    """The reason for an amendment."""
    outcomes: Footprint
    analyses: tuple[Scheduled, ...]
    max_attempts: int | None
    """How many tries each analysis gets; None, for any number, if no user's code runs."""
    terms: str
    """The digest of the settings under which submitted files are read."""
    access: Access
    code: tuple[str, ...]
    """In format 1, the fingerprints of tables among its code. Later formats log a look."""
    takes_submissions: bool
    needs_stamp: bool
    follows: str | None = None
    """The study of which it is a follow-up."""
    exploratory: bool = False
    """Whether its author gave up standing for it."""
    environment: str | None = None
    """The stored file that lists the installed packages which its code uses."""
    on_disk: bool = False
    """Whether outcomes that it awaits existed already, on the disk or pinned in the log."""

    @property
    def awaits_sample(self) -> bool:
        """Whether its outcomes are collected later and once, rather than published over time."""
        return all(one.arrives and one.due is None for one in self.analyses)


class SubmissionEntry(UnderPlan, kw_only=True, tag="submission"):
    """Predictions."""

    submission: str
    terms: str
    targets: Span
    exploratory: bool
    untested: bool = False
    """Whether it holds only participants, which its plan does not name."""

    def is_untested_in(self, plan: UnderPlan) -> bool:
        # Another version may test the same models.
        return self.untested and self.plan == plan.plan and not self.exploratory


class RoundEntry(UnderPlan, kw_only=True, tag="round"):
    """A change to one coming round. `study.rounds` says whether it counts."""

    origin: datetime
    deadline: datetime | None
    """The new deadline, or None if the round is cancelled."""
    note: str


class VintageEntry(UnderPlan, kw_only=True, tag="vintage"):
    """Outcomes that arrived for some analyses."""

    vintage: str
    analyses: tuple[str, ...]
    outcomes: Footprint
    on_disk: bool = False
    """Whether its writer's state folder knew this awaited sample from before the plan."""


class Opening(UnderPlan, kw_only=True, tag="opening"):
    """Data that is about to be handed over."""

    purpose: Purpose
    analyses: tuple[str, ...]
    cutoff: datetime | None
    basis: str
    """The entry up to which submissions count."""
    vintages: dict[str, str]
    """By analysis."""
    earlier: str | None
    """The entry of the result that it carries forward."""
    releases: tuple[Release, ...]
    runner: str
    """Tells this state folder's runs of the plan from another's."""
    confinement: Confinement | None
    verb: Verb | None = None
    environment: str | None = None


class Unsealing(UnderPlan, kw_only=True, tag="unsealing"):
    """What an opening's sealed outcomes turned out to be."""

    opening: str
    vintage: str
    releases: tuple[Release, ...]


class ResultEntry(UnderPlan, kw_only=True, tag="result"):
    """The end of an opening that gave a result."""

    opening: str
    result: str
    verdicts: dict[Verdict, int]


class FailureEntry(UnderPlan, kw_only=True, tag="failure"):
    """The end of an opening that gave none."""

    opening: str
    failure: str
    ending: Ending = Ending.SEEN


class Look(Entry, kw_only=True, tag="look"):
    """Data that was seen other than through an opening of it in this log."""

    at: datetime | None
    """Without a date, it counts as earlier than every entry."""
    releases: tuple[Release, ...]
    note: str | None
    imported: str | None
    """The entry whose release was found to be of this data."""
    verb: Verb | None = None
    """The command that released it."""
    ground: Ground | None = None
    """Why an imported release is taken to be of this data."""

    @classmethod
    def by_step(cls, verb: Verb | None, at: datetime | None, releases: Iterable[Release]) -> Self:
        """Return the record of data that a command handled, outside any study's opening."""
        return cls(study=None, at=at, releases=tuple(releases), note=None, imported=None, verb=verb)


class Resemblance(Struct, frozen=True, kw_only=True, gc=False):
    """Data that was seen, and that may or may not be a plan's outcomes."""

    seen: str
    """A digest that stands for that data."""
    ground: Ground
    role: Role
    verb: Verb | None
    at: datetime | None
    entry: str | None
    """The entry that released it, in this log or another."""


class Distinction(Entry, kw_only=True, tag="distinction"):
    """An author's word that a study's outcomes are not the data that they resemble."""

    study: str
    outcomes: str
    """A digest that stands for those outcomes."""
    resemblances: tuple[Resemblance, ...]
    note: str


class NoteEntry(Entry, kw_only=True, tag="note"):
    """A note or a deviation."""

    study: str
    note: str
    on_disk: bool = False
    """Whether the sample that its study awaits was on the disk. Only a deviation looks."""
    sample: Sample | None = None
    """The sample of unplanned size that was there, and that this deviation therefore covers."""


class Stamp(Entry, kw_only=True, tag="stamp"):
    """An RFC 3161 token over an entry, and so over all before it."""

    head: str
    token: str


class ClockCorrection(Entry, kw_only=True, tag="correction"):
    """Someone's word that the entries dated after this one, though before it, had a fast clock."""

    note: str


class Loss(Entry, kw_only=True, tag="loss"):
    """Evidence that is gone for good."""

    missing: tuple[str, ...]
    studies: tuple[str, ...]
    releases: tuple[Release, ...]
    """Whatever the lost entries could have opened."""
    note: str | None


class BenchmarkEntry(Entry, kw_only=True, tag="benchmark"):
    """A manifest of several studies."""

    name: str
    benchmark: str


class Unknown(Entry, kw_only=True):
    """An entry of a later format, of which only the links can be read."""


Releasing = Opening | Unsealing | Look | Loss
Known = (
    Releasing
    | PlanEntry
    | SubmissionEntry
    | RoundEntry
    | VintageEntry
    | ResultEntry
    | FailureEntry
    | NoteEntry
    | Distinction
    | Stamp
    | ClockCorrection
    | Merge
    | BenchmarkEntry
)
