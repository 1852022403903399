"""Every departure from a study's plan that its log records, as a table for the paper."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from msgspec import Struct

from foreseal.records import Word
from foreseal.registered.rounds import judged_changes
from foreseal.report.amendments import amendments
from foreseal.report.declared import installed_changes
from foreseal.report.dossier import Dossier
from foreseal.report.looks import looks_at, looks_before
from foreseal.store.log import Entry
from foreseal.study.artifacts import FailureArtifact, Note, Topic, Vintage
from foreseal.study.entries import (
    Ending,
    FailureEntry,
    Look,
    NoteEntry,
    Opening,
    PlanEntry,
    Purpose,
    Unsealing,
    VintageEntry,
)
from foreseal.study.samples import came_after_data
from foreseal.study.standing import name_of, precedes
from foreseal.words import count, listed, sentence, spaced, when

LEGEND = (
    "The last two columns say what the log shows of the outcomes at the time of the entry. "
    "There, “none on record” means that foreseal had neither pinned any nor found any on the disk."
)
_NOT_STATED = "not stated"
_A_RESULT = "The analysis gives a result."


class Kind(Word):
    AMENDMENT = "amendment"
    ROUND = "round"
    UNREAD = "unread"
    DECLARED = "declared"
    SAMPLE = "sample"
    REPLACED = "replaced"
    EXCLUSION = "exclusion"
    LOOK = "look"
    SOFTWARE = "software"
    BLIND_FAILURE = "blind_failure"
    FAILURE = "failure"
    EXPLORATORY_RUN = "exploratory_run"


class Existed(Word):
    YES = "yes"
    NO = "no"
    NONE_ON_RECORD = "none_on_record"


class Deviation(Struct, frozen=True, kw_only=True):
    """A row of the table. A text is None where the record does not state it."""

    kind: Kind
    what: str
    planned: str | None
    actual: str | None
    why: str | None
    when: datetime
    """When it was logged."""
    dated: datetime | None
    """When it happened, if the authors said."""
    entry: int
    data_existed: Existed
    data_opened: bool

    def cells(self) -> list[str]:
        """Return the row as documents show it."""
        texts = (text or _NOT_STATED for text in (self.planned, self.actual, self.why))
        logged = f"{when(self.when)} (entry {self.entry})"
        timing = f"{when(self.dated)}; logged {logged}" if self.dated else logged
        opened = "yes" if self.data_opened else "no"
        return [self.what, *texts, timing, spaced(self.data_existed), opened]


def deviations(dossier: Dossier) -> list[Deviation]:
    """Return the deviations of every version of a study, in the log's order."""
    sources = (
        _amended,
        _rounds,
        _unread,
        _declared,
        _replaced,
        _excluded,
        _looks,
        _software,
        _runs,
    )
    return sorted((row for rows in sources for row in rows(dossier)), key=lambda row: row.entry)


def _row(
    dossier: Dossier,
    entry: Entry,
    kind: Kind,
    what: str,
    planned: str | None,
    actual: str | None,
    why: str | None = None,
    dated: datetime | None = None,
) -> Deviation:
    versions = [version for version in dossier.versions if version.sequence <= entry.sequence]
    # A look may be older than the study.
    versions = versions or dossier.versions
    opened = kind is Kind.LOOK or bool(looks_before(dossier.history, versions, entry))
    return Deviation(
        kind=kind,
        what=what,
        planned=planned,
        actual=actual,
        why=why,
        when=entry.time,
        dated=dated,
        entry=entry.sequence,
        data_existed=Existed.YES if opened else _existed(dossier, versions, entry),
        data_opened=opened,
    )


def _existed(dossier: Dossier, versions: list[PlanEntry], entry: Entry) -> Existed:
    arrivals = dossier.history.of(dossier.study, VintageEntry)
    if any(not analysis.arrives for version in versions for analysis in version.analyses):
        return Existed.YES
    if any(not entry.before(arrival) for arrival in arrivals):
        return Existed.YES
    history = dossier.history
    witnesses: list[Entry] = [
        *(one for one in history.of(dossier.study, PlanEntry) if came_after_data(history, one)),
        *(one for one in history.of(dossier.study, NoteEntry) if one.on_disk),
    ]
    if any(not entry.before(one) for one in witnesses):
        return Existed.YES
    starts = (version.outcomes.first for version in versions)
    if all(start and entry.time < start for start in starts):
        return Existed.NO
    return Existed.NONE_ON_RECORD


def _amended(dossier: Dossier) -> Iterator[Deviation]:
    for amendment in amendments(dossier):
        row = partial(_row, dossier, amendment.entry, Kind.AMENDMENT, why=amendment.reason)
        name = f"Amendment {amendment.entry.version}"
        for change in amendment.changes:
            weaker = " (weaker)" if change.weaker else ""
            yield row(f"{name}: {change.field}{weaker}", change.old, change.new)
        if amendment.superseded is None:
            yield row(name, None, "The versions cannot be compared, because artifacts are lost.")
        elif not amendment.changes:
            yield row(f"{name}: version", amendment.superseded, amendment.entry.version)


def _rounds(dossier: Dossier) -> Iterator[Deviation]:
    judged = judged_changes(dossier.history, dossier.registry, dossier.study)
    for one, change in zip(judged, dossier.declared.round_changes, strict=True):
        planned = f"It is due at {when(change.was)}." if change.was else "It is scored."
        done = f"It is due at {when(change.deadline)}." if change.deadline else "It is cancelled."
        what, actual = f"The round of {when(change.origin)}", " ".join([done, *change.remarks])
        yield _row(dossier, one.entry, Kind.ROUND, what, planned, actual, change.reason)


def _unread(dossier: Dossier) -> Iterator[Deviation]:
    entries = {entry.sequence: entry for entry in dossier.own}
    for one in dossier.declared.dropped_by_results:
        what, planned = "Logged predictions", "The analysis reads them all."
        yield _row(dossier, entries[one.entry], Kind.UNREAD, what, planned, str(one))


def _declared(dossier: Dossier) -> Iterator[Deviation]:
    for entry in dossier.history.of(dossier.study, NoteEntry):
        note = dossier.artifact(entry.note, Note)
        row = partial(_row, dossier, entry, Kind.DECLARED, "Declared by the authors")
        if note is None:
            yield row(None, "The text is lost. It was a note or a deviation.")
        elif sample := entry.sample:
            planned, actual = f"{sample.planned} rows", count(sample.actual, "row")
            why = "; ".join(filter(None, [note.text, note.why or None]))
            yield _row(dossier, entry, Kind.SAMPLE, "Sample size", planned, actual, why, note.date)
        elif note.topic is Topic.DEVIATION:
            yield row(note.planned or None, note.text, note.why or None, note.date)


def _replaced(dossier: Dossier) -> Iterator[Deviation]:
    entries = {entry.sequence: entry for entry in dossier.own}
    for sample in dossier.declared.samples:
        if sample.replaces:
            planned = f"The data that entry {sample.replaces} pinned."
            entry, what = entries[sample.entry], "The data"
            yield _row(dossier, entry, Kind.REPLACED, what, planned, "Other data was pinned.")


def _excluded(dossier: Dossier) -> Iterator[Deviation]:
    """Yield each exclusion that came with a vintage, the first time that it did."""
    seen = set()
    for entry in dossier.history.of(dossier.study, VintageEntry):
        vintage = dossier.artifact(entry.vintage, Vintage)
        for one in vintage.exclude if vintage else ():
            if one not in seen:
                seen.add(one)
                name = one.available_at or one.source_release_id or one.file
                planned, actual = "The plan does not exclude it.", f"{name} is excluded."
                what = "A release of the outcomes"
                yield _row(dossier, entry, Kind.EXCLUSION, what, planned, actual, one.reason)


def _looks(dossier: Dossier) -> Iterator[Deviation]:
    """Yield the looks that came before the last scheduled run, apart from the study's own runs."""
    history = dossier.history
    openings = history.of(dossier.study, Opening)
    runs = [opening for opening in openings if opening.purpose is Purpose.SCHEDULED]
    texts = {look.entry: look.text for look in dossier.declared.looks}
    for look in looks_at(history, dossier.versions):
        if isinstance(look, Opening | Unsealing) and look.study == dossier.study:
            continue
        if runs and precedes(runs[-1], look):
            continue
        seen = sentence(name_of(look)).rstrip(",")
        text = texts.get(look.sequence)
        yield _row(
            dossier,
            look,
            Kind.LOOK,
            "A look at the outcomes",
            "Only the scheduled analysis opens them.",
            f"{seen}: {text}" if text else f"{seen}.",
            dated=look.at if isinstance(look, Look) else None,
        )


def _software(dossier: Dossier) -> Iterator[Deviation]:
    """Yield the installed packages that a run had in another state than its plan recorded."""
    history, seen = dossier.history, set()
    for opening in history.of(dossier.study, Opening):
        plan = history.plan_of(opening)
        old, new = plan.environment, opening.environment
        whole = history.is_whole(plan) and history.is_whole(opening)
        if old and new and whole and (old, new) not in seen:
            seen.add((old, new))
            if changed := [*installed_changes(*map(dossier.registry.read_file, (old, new)))]:
                planned = f"As they were when version {plan.version} was registered."
                actual = f"{listed(changed, 20)}."
                yield _row(dossier, opening, Kind.SOFTWARE, "Installed packages", planned, actual)


def _runs(dossier: Dossier) -> Iterator[Deviation]:
    """Yield the runs that were not planned, and the planned ones that gave no result."""
    history = dossier.history
    for opening in history.of(dossier.study, Opening):
        version, end = history.plan_of(opening).version, history.end_of(opening)
        what = f"A run of version {version}"
        if opening.purpose is Purpose.EXPLORATORY:
            planned, actual = "Only the scheduled analysis runs.", "An exploratory run was made."
            yield _row(dossier, opening, Kind.EXPLORATORY_RUN, what, planned, actual)
        elif opening.purpose is Purpose.EXPORT:
            continue
        elif end is None:
            yield _row(dossier, opening, Kind.FAILURE, what, _A_RESULT, "It has no recorded end.")
        elif isinstance(end, FailureEntry) and end.ending is not Ending.UNOPENED:
            failure = dossier.artifact(end.failure, FailureArtifact)
            why = str(failure.account or failure.error) if failure else None
            kind, actual = Kind.FAILURE, "It failed after the outcomes were opened."
            if opening in history.spent_nothing():
                kind, actual = Kind.BLIND_FAILURE, "It failed blind, and showed no outcome."
            yield _row(dossier, end, kind, what, _A_RESULT, actual, why)
