"""What a study's record declares beside its results: distinctions, looks, failures, follow-ups."""

from collections.abc import Iterator
from datetime import datetime

import msgspec

from foreseal.errors import Mismatch
from foreseal.records import Keyed
from foreseal.registered.artifacts import load_unless_lost
from foreseal.registered.dropped import (
    DroppedByAmendment,
    DroppedByResult,
    dropped_by_amendments,
    dropped_by_results,
)
from foreseal.registered.promotions import Promotion, promotions
from foreseal.registered.team_keys import objections
from foreseal.report.held_outcomes import HeldOutcomes, held_outcomes
from foreseal.report.looks import looks_at
from foreseal.report.rounds import RoundChange, round_changes
from foreseal.report.samples import PinnedSample, PlanAfterData, pinned_samples, plans_after_data
from foreseal.store.registry import Registry, object_key
from foreseal.study.artifacts import FailureArtifact, Note, SubmissionArtifact, Topic
from foreseal.study.entries import (
    ClockCorrection,
    Distinction,
    Ending,
    FailureEntry,
    Look,
    NoteEntry,
    PlanEntry,
    Resemblance,
    SubmissionEntry,
    Verb,
)
from foreseal.study.footprint import Role
from foreseal.study.history import History
from foreseal.times import format_instant
from foreseal.words import LOST, listed, when

_WHAT = {
    Role.OUTCOMES: "outcomes",
    Role.INPUTS: "inputs",
    Role.TRAINING: "training data",
    Role.FEATURES: "features",
    Role.MEMBERSHIP: "a membership table",
    Role.STAND_IN: "a stand-in",
    Role.CODE: "a table among the code",
}


class DeclaredDistinction(Keyed, kw_only=True):
    """An author's reason why the outcomes are not the data that they resemble."""

    entry: int
    resembles: list[str]
    reason: str

    def __str__(self) -> str:
        return (
            f"The study's data resembles {'; and '.join(self.resembles)}. "
            f"The authors declared them distinct: “{self.reason}”."
        )


class DeclaredLook(Keyed, kw_only=True):
    """A look at the outcomes that someone declared."""

    entry: int
    at: str | None
    text: str | None
    """None if the registry or bundle does not hold it."""

    def __str__(self) -> str:
        dated = f"dated {when(self.at)}" if self.at else "undated"
        return f"A look was declared (entry {self.entry}, {dated})" + (
            f": “{self.text}”." if self.text else "."
        )


class DeclaredDeviation(Keyed, kw_only=True):
    """A departure from the plan that the authors logged."""

    entry: int
    text: str
    planned: str | None
    why: str | None

    def __str__(self) -> str:
        said = {"Planned": self.planned, "Why": self.why}
        more = "".join(f" {label}: “{text}”." for label, text in said.items() if text)
        return f"A deviation was declared (entry {self.entry}): “{self.text}”.{more}"


class BlindFailure(Keyed, kw_only=True):
    """A try that failed and showed next to nothing, so that it spent no outcomes."""

    entry: int
    version: str
    shown: str

    def __str__(self) -> str:
        return f"A run of version {self.version} failed blind, and spent nothing. {self.shown}"


class DeclaredCorrection(Keyed, kw_only=True):
    """Someone's reason for setting the log's time back."""

    entry: int
    was: str
    became: str
    reason: str

    def __str__(self) -> str:
        return (
            f"The log's time was set back from {when(self.was)} to {when(self.became)} "
            f"(entry {self.entry}): “{self.reason}”."
        )


class TakeOver(Keyed, kw_only=True):
    """A maintainer's reason for freeing a model from its team's key."""

    entry: int
    models: list[str]
    reason: str

    def __str__(self) -> str:
        names = ", ".join(self.models)
        return f"A maintainer took over {names} (entry {self.entry}): “{self.reason}”."


class WrongKey(Keyed, kw_only=True):
    """Predictions that lack their model's key, and so are not read, or yield to signed ones."""

    model: str
    entries: list[int]
    only_yield: bool = False

    def __str__(self) -> str:
        effect = "count only where it signed none" if self.only_yield else "do not count"
        return (
            f"Predictions of {self.model} lack its key, and {effect} "
            f"(entry {listed(map(str, self.entries), 5)})."
        )


class Declared(Keyed, kw_only=True):
    """All of these, for one study in every version."""

    distinctions: list[DeclaredDistinction] = []
    looks: list[DeclaredLook] = []
    deviations: list[DeclaredDeviation] = []
    blind_failures: list[BlindFailure] = []
    clock_corrections: list[DeclaredCorrection] = []
    follow_ups: list[str] = []
    samples: list[PinnedSample] = []
    plans_after_data: list[PlanAfterData] = []
    dropped_by_amendments: list[DroppedByAmendment] = []
    dropped_by_results: list[DroppedByResult] = []
    round_changes: list[RoundChange] = []
    held_outcomes: HeldOutcomes | None = None
    promotions: list[Promotion] = []
    take_overs: list[TakeOver] = []
    wrong_keys: list[WrongKey] = []

    def about_predictions(self) -> Iterator[str]:
        """Say what amendments did with predictions that were logged already."""
        yield from map(
            str, (*self.dropped_by_amendments, *self.dropped_by_results, *self.promotions)
        )

    def sentences(self) -> Iterator[str]:
        yield from self.about_predictions()
        yield from map(str, self.round_changes)
        # A sample's sentence quotes the deviation that let it in.
        quoted = {sample.deviation for sample in self.samples}
        yield from (str(one) for one in self.deviations if one.entry not in quoted)
        yield from map(str, (*self.distinctions, *self.looks, *self.blind_failures))
        yield from map(str, (*self.clock_corrections, *self.plans_after_data, *self.samples))
        if self.held_outcomes:
            yield str(self.held_outcomes)
        yield from map(str, (*self.take_overs, *self.wrong_keys))
        if self.follow_ups:
            yield f"It has exploratory follow-ups: {', '.join(self.follow_ups)}."


def declared(registry: Registry, history: History, study: str) -> Declared:
    def text(digest: str | None) -> str | None:
        # A bundle of format 1 holds only its own study's notes.
        key = digest and object_key(digest)
        held = key and (registry.can_read(key) or registry.backend.exists(key))
        note = load_unless_lost(registry, history, digest, Note) if held else None
        return note.text if note else None

    def blind(failure: FailureEntry) -> BlindFailure:
        artifact = load_unless_lost(registry, history, failure.failure, FailureArtifact)
        shown = str(artifact.account) if artifact and artifact.account else LOST
        return BlindFailure(
            entry=failure.sequence, version=history.plan_of(failure).version, shown=shown
        )

    wrong: dict[tuple[str, bool], list[int]] = {}
    for objection in objections(history, registry, study):
        kind = objection.model, objection.only_yields(history)
        wrong.setdefault(kind, []).append(objection.entry.sequence)
    return Declared(
        distinctions=[
            DeclaredDistinction(
                entry=entry.sequence,
                resembles=[resemblance_in_words(history, one) for one in entry.resemblances],
                reason=text(entry.note) or LOST,
            )
            for entry in history.of(study, Distinction)
        ],
        looks=[
            DeclaredLook(
                entry=look.sequence,
                at=format_instant(look.at) if look.at else None,
                text=text(look.note),
            )
            for look in declared_looks(history, study)
        ],
        deviations=list(_deviations(registry, history, study)),
        blind_failures=[
            blind(one) for one in history.of(study, FailureEntry) if one.ending is Ending.BLIND
        ],
        clock_corrections=[
            DeclaredCorrection(
                entry=one.sequence,
                was=format_instant(history.log.by_digest.get(one.previous or "", one).time),
                became=format_instant(one.time),
                reason=text(one.note) or LOST,
            )
            for one in history.all(ClockCorrection)
        ],
        round_changes=round_changes(history, registry, study),
        held_outcomes=held_outcomes(registry, history, study),
        follow_ups=history.follow_ups(study),
        samples=pinned_samples(registry, history, study),
        plans_after_data=plans_after_data(history, study),
        dropped_by_amendments=dropped_by_amendments(history, registry, study),
        promotions=list(promotions(registry, history, study)),
        take_overs=list(_take_overs(registry, history, study)),
        wrong_keys=[
            WrongKey(model=model, entries=own, only_yield=yields)
            for (model, yields), own in wrong.items()
        ],
        dropped_by_results=list(dropped_by_results(registry, history, study)),
    )


def _deviations(registry: Registry, history: History, study: str) -> Iterator[DeclaredDeviation]:
    for entry in history.of(study, NoteEntry):
        note = load_unless_lost(registry, history, entry.note, Note)
        if note and note.topic is Topic.DEVIATION:
            planned, why = note.planned or None, note.why or None
            yield DeclaredDeviation(entry=entry.sequence, text=note.text, planned=planned, why=why)


def _take_overs(registry: Registry, history: History, study: str) -> Iterator[TakeOver]:
    for entry in (one for one in history.of(study, SubmissionEntry) if one.signer):
        found = load_unless_lost(registry, history, entry.submission, SubmissionArtifact)
        if found and found.take_over:
            yield TakeOver(entry=entry.sequence, models=list(found.models), reason=found.take_over)


def declared_looks(history: History, study: str) -> list[Look]:
    """Return the declared looks that name a study, or were at data like its outcomes."""
    plans = history.of(study, PlanEntry)
    found = {*looks_at(history, plans), *history.of(study, Look)}

    def resembles(look: Look) -> bool:
        doubts = (doubt.outcomes for data in look.releases for doubt in data.resembles)
        return any(doubt.overlaps(plan.outcomes) for doubt in doubts for plan in plans)

    return [look for look in history.all(Look) if look.note and (look in found or resembles(look))]


def seen_in_words(role: Role, verb: Verb | None, at: datetime | None) -> str:
    """Say what some data was, and when and by what it was released."""
    if verb is None:
        return f"{_WHAT[role]} of this study" if role in (Role.INPUTS, Role.CODE) else _WHAT[role]
    if verb is Verb.LOOK:
        return f"data of a declared look, {f'dated {when(at)}' if at else 'undated'}"
    if at is None:
        return f"{_WHAT[role]} of this `{verb}`"
    return f"{_WHAT[role]} that `{verb}` handed over at {when(at)}"


def resemblance_in_words(history: History, one: Resemblance) -> str:
    entry = history.log.by_digest.get(one.entry or "")
    where = f" (entry {entry.sequence})" if entry else ""
    return f"{seen_in_words(one.role, one.verb, one.at)}{where}: {one.ground.in_words}"


def installed_changes(before: bytes, after: bytes) -> Iterator[str]:
    """Describe how two records of installed packages differ."""
    try:
        old, new = (msgspec.json.decode(raw, type=dict[str, str]) for raw in (before, after))
    except (ValueError, msgspec.DecodeError):
        raise Mismatch("A record of installed packages is malformed.") from None
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield f"{name} went from {old.get(name, 'unused')} to {new.get(name, 'unused')}"
