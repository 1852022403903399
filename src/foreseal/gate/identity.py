"""Grading whether some outcomes are data that was seen before: the same, resembling, or not.

Names are compared here and content in `tables`. The log's own rule knows only names and
fingerprints, so whatever else is found to be the same must be written to the log.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import TYPE_CHECKING

from msgspec.structs import replace

from foreseal.gate.session import Session
from foreseal.study.contract import Span
from foreseal.study.entries import (
    Ending,
    FailureEntry,
    Look,
    Loss,
    Opening,
    PlanEntry,
    Releasing,
    UnderPlan,
    Verb,
    VintageEntry,
)
from foreseal.study.footprint import (
    FILE,
    ROWS,
    Footprint,
    Release,
    Role,
    file_fingerprints,
    files_fingerprint,
    remainder,
)
from foreseal.study.grounds import Ground
from foreseal.study.history import History
from foreseal.tables.memory import Memory
from foreseal.times import format_instant, parse_instant

if TYPE_CHECKING:
    from foreseal.tables.agreement import Agreement
    from foreseal.tables.sketches import Sketch

_GLIMPSES = (Verb.CHECK, Verb.REGISTER, Verb.REHEARSE, Verb.LOOK)
_PINNED = "first pinned "


class Place(Enum):
    """Where a release is on record."""

    HERE = auto()
    COPY = auto()
    """Another copy of this registry."""
    ELSEWHERE = auto()
    """Another registry, or the state folder alone."""


@dataclass(frozen=True)
class Sighting:
    """One release of data, with what is known of the occasion."""

    data: Release
    verb: Verb | None
    at: datetime | None = None
    place: Place = Place.HERE
    entry: Releasing | PlanEntry | None = None
    """None for a release that is only being prepared."""


@dataclass(frozen=True)
class Match:
    """The finding that a sighting is, or resembles, some outcomes."""

    sighting: Sighting
    ground: Ground
    shared: Span
    """The part of the outcomes that it concerns."""
    covers: bool = False
    """Whether the sighting holds all of them."""
    detail: str = ""
    """The column or file that matched. It is only for the user's own terminal."""

    @property
    def is_of_them(self) -> bool:
        """Whether the sighting certainly holds some of the outcomes, even if only as a glimpse."""
        return self.ground.is_certain or self.ground is Ground.TOUCHED


Own = Callable[[Sighting], bool]


class Recogniser:
    """One step's means of comparing data. New sketches are stored only by `keep`."""

    def __init__(self, session: Session) -> None:
        self._session, self._memory = session, Memory(session.state.root)
        self._new: dict[str, Sketch] = {}
        self._kept: set[str] = set()
        self._paths: dict[str, frozenset[str]] = {}
        self._of_format_1: dict[str, str] = {}
        self._files: dict[str, frozenset[str]] = {}
        self._pinned: set[str] = set()

    # Sketches

    def add(self, sketch: "Sketch | None") -> str | None:
        if sketch is None:
            return None
        self._new[sketch.digest] = sketch
        return sketch.digest

    def added(self, name: str | None) -> "Sketch | None":
        return self._new.get(name or "")

    def name_files(self, digests: Iterable[str]) -> str:
        """Return the fingerprint of some files, noting each for comparison with format 1."""
        digests = list(digests)
        self._files[name := files_fingerprint(digests)] = file_fingerprints(digests)
        return name

    def name_paths(self, sketch: str | None, names: Iterable[str]) -> None:
        """Note under which names the outcomes that have this sketch were pinned."""
        if sketch:
            self._paths[sketch] = self._paths.get(sketch, frozenset()).union(names)

    def note_pinned(self, fingerprints: Iterable[str]) -> None:
        """Note data that exists now, so that no later plan can pass for having come before it."""
        self._pinned.update(fingerprints)

    def stand_for(self, opening: Opening, sketch: str) -> None:
        """Note the sketch of the outcomes of an opening of format 1, which names none."""
        self._of_format_1[opening.digest] = sketch

    def lacks(self, sketches: Iterable[str | None]) -> set[str]:
        wanted = set(filter(None, sketches)) - self._new.keys()
        return wanted - self._memory.held(wanted)

    def keep(self) -> None:
        self._session.state.create()
        for name in self._new.keys() - self._kept:
            self._memory.keep(self._new[name])
            self._kept.add(name)
        for name in self._pinned:
            if self._first_pinned(name) is None:
                self._session.state.keep_note(_PINNED + name, format_instant(self._session.now()))

    def _first_pinned(self, fingerprint: str) -> datetime | None:
        noted = self._session.state.recall_note(_PINNED + fingerprint)
        return parse_instant(noted) if noted else None

    # Questions

    def existed_before(self, fingerprints: Iterable[str], time: datetime) -> bool:
        """Whether this user had pinned the same data by then, for any study in any registry."""
        return any(at < time for at in filter(None, map(self._first_pinned, fingerprints)))

    def seen(self, history: History, study: str, outcomes: Footprint) -> list[Match]:
        """Find the releases of these outcomes that the log's own rule does not show yet."""
        known = history.releases_of(outcomes)
        shown = {entry.digest for entry, _ in known}
        shown |= {entry.imported or "" for entry, _ in known if isinstance(entry, Look)}
        sightings = [s for s in self._sightings(history) if s.entry and s.entry.digest not in shown]
        agreements = self._recall(outcomes, (one.data for one in sightings))
        own = _own(history, study)
        found = (self._grade(own, outcomes, one, agreements) for one in sightings)
        return [
            match for match in found if match and not _adds_nothing(study, outcomes, match, known)
        ]

    def touched(
        self, history: History, sighting: Sighting, plans: Iterable[tuple[PlanEntry, Footprint]]
    ) -> list[tuple[PlanEntry, Match]]:
        """Find the plans whose outcomes, as given with each, a release is of or resembles."""
        targets = [
            (plan, replace(part, sketch=name))
            for plan, part in plans
            for name in {
                part.sketch,
                *(e.outcomes.sketch for e in history.under(plan, VintageEntry)),
            }
        ]
        reverse = self._recall(sighting.data, (part for _, part in targets))
        found: dict[PlanEntry, Match] = {}
        for plan, part in targets:
            agreements = {
                name: _mirrored(reverse[name]) for name in _names(part) if name in reverse
            }
            # Only from the outcomes' side can one tell whether all of them were released.
            match = self.compare(part, sighting) if agreements.get(part.sketch or "") else None
            match = match or self._grade(_never, part, sighting, agreements, _names(part))
            if match and (plan not in found or match.ground.is_certain):
                found[plan] = match
        return list(found.items())

    def compare(self, outcomes: Footprint, sighting: Sighting) -> Match | None:
        """Grade one release against some outcomes."""
        return self._grade(_never, outcomes, sighting, self._recall(outcomes, [sighting.data]))

    def _sightings(self, history: History) -> Iterator[Sighting]:
        void = history.spent_nothing()
        for entry in history.releasing:
            if entry not in void and not (isinstance(entry, Look) and entry.imported):
                yield from _sightings_in(entry, Place.HERE, self._of_format_1.get(entry.digest))
        for plan in history.all(PlanEntry):
            if plan.code:
                stored = Release(fingerprints=frozenset(plan.code), role=Role.CODE)
                yield Sighting(stored, Verb.REGISTER, plan.time, Place.HERE, plan)
        in_copies = {
            entry.digest for entry in self._session.state.remembered_in_copies(history.log)
        }
        remembered = self._session.remembered_elsewhere(history)
        void_elsewhere = _spent_nothing(e for e in remembered if isinstance(e, FailureEntry))
        for other in remembered:
            if isinstance(other, Releasing) and other.digest not in void_elsewhere:
                place = Place.COPY if other.digest in in_copies else Place.ELSEWHERE
                yield from _sightings_in(other, place)

    def _recall(self, data: Footprint, others: Iterable[Footprint]) -> dict[str, "Agreement"]:
        """Return, by the name of their sketches, how the others' content agrees with `data`."""
        among = {name for other in others for name in _names(other)}
        # With nothing to compare, a command's run need not import numpy.
        if not (data.sketch and among):
            return {}
        sketch = self._new.get(data.sketch) or self._memory.load(data.sketch)
        if sketch is None:
            return {}
        from foreseal.tables.agreement import compare

        fresh = {name: compare(sketch, self._new[name]) for name in among & self._new.keys()}
        kept = self._memory.recall(sketch, among - self._new.keys())
        return kept | {name: agreement for name, agreement in fresh.items() if agreement}

    # The table of grades

    def _grade(
        self,
        own: Own,
        outcomes: Footprint,
        sighting: Sighting,
        agreements: Mapping[str, "Agreement"],
        names: Iterable[str] | None = None,
    ) -> Match | None:
        """Return the strongest evidence that a sighting is of these outcomes."""
        data = sighting.data
        if outcomes.apart_by_split(data):
            return None
        agreeing = (agreements.get(name) for name in (_names(data) if names is None else names))
        found = [
            *self._by_name(own, outcomes, sighting),
            *(_by_content(outcomes, sighting, one) for one in agreeing if one),
        ]
        matches = [_weighed(match) for match in found if match]
        return max(matches, key=_strength, default=None)

    def _by_name(self, own: Own, outcomes: Footprint, sighting: Sighting) -> Iterator[Match]:
        data, shared = sighting.data, outcomes.span.intersect(sighting.data.span)
        for doubt in data.resembles:
            comparable = doubt.ground is Ground.SEALED_UNCOMPARED and not self.lacks([data.sketch])
            if doubt.outcomes.overlaps(outcomes) and not comparable:
                yield Match(
                    sighting, doubt.ground, outcomes.span.intersect(doubt.outcomes.span) or Span()
                )
        if shared is None:
            return
        near, whole = sighting.place is not Place.ELSEWHERE, shared == outcomes.span
        if _scored_before(outcomes, sighting):
            yield Match(sighting, Ground.ITEMS, shared)
        if data.role is Role.TRAINING and own(sighting) and self._repeats_items(outcomes, data):
            yield Match(sighting, Ground.TRAINING_ITEMS, shared)
        if not outcomes.meets(data):
            # A column may only have been renamed, which its content would show.
            uncompared = self.lacks([data.sketch]) and not outcomes.same_content(data)
            if near and outcomes.same_source(data) and uncompared:
                yield Match(sighting, Ground.SOURCE_UNCOMPARED, shared)
            return
        ours, theirs = self._each_file(outcomes), self._each_file(data)
        if outcomes.same_content(data) or (ours and ours <= theirs):
            yield Match(sighting, Ground.IDENTICAL, shared, whole)
        elif not ours.isdisjoint(theirs) and not (outcomes.sketch and data.sketch):
            yield Match(sighting, Ground.SOME_FILES, shared)
        if outcomes.same_source(data):
            yield Match(sighting, Ground.SOURCE if near else Ground.SOURCE_ELSEWHERE, shared, whole)
        elif near and data.role is Role.OUTCOMES and own(sighting):
            yield Match(sighting, Ground.SOURCE_CHANGED, shared)
        elif near and (names := self._same_names(outcomes, data)):
            yield Match(sighting, Ground.NAME_UNCOMPARED, shared, detail=min(names))

    def _repeats_items(self, outcomes: Footprint, data: Footprint) -> bool:
        """Whether any test item is in the data with its label. In one study, an id is enough."""
        if outcomes.lineup is None or outcomes.lineup.of_scores:
            return False
        if not (outcomes.sketch and data.sketch):
            return False
        from foreseal.tables.agreement import agree_on_shared_keys

        names = (outcomes.sketch, data.sketch)
        ours, theirs = (self._new.get(name) or self._memory.load(name) for name in names)
        return bool(ours and theirs and agree_on_shared_keys(ours, theirs))

    def _same_names(self, outcomes: Footprint, data: Footprint) -> frozenset[str]:
        """Return the names that our files share with opened ones which cannot be compared."""
        ours, theirs = (self._paths.get(one.sketch or "", frozenset()) for one in (outcomes, data))
        return ours & theirs if ours & theirs and self.lacks([data.sketch]) else frozenset()

    def _each_file(self, data: Footprint) -> frozenset[str]:
        named = (self._files.get(name, ()) for name in data.fingerprints)
        return frozenset(name for name in data.fingerprints if name.startswith(FILE)).union(*named)


def _own(history: History, study: str) -> Own:
    """Return the test of whether a sighting is of some version of a study's outcomes."""
    sources = {plan.outcomes.source for plan in history.of(study, PlanEntry)} - {None}
    return lambda sighting: (
        sighting.data.source in sources
        or (isinstance(sighting.entry, Opening) and sighting.entry.study == study)
    )


def _scored_before(outcomes: Footprint, sighting: Sighting) -> bool:
    """Whether a run or a pilot scored these test items, though it may have had other models."""
    data = sighting.data
    if not (outcomes.lineup and data.lineup and outcomes.same_items(data)):
        return False
    if data.role is Role.STAND_IN:
        # A rehearsal's stand-in may be made up, and must then have the real ids.
        return sighting.verb is Verb.CHECK
    # Labels are known by their content, and other labels of the same items are other outcomes.
    return data.role is Role.OUTCOMES and (outcomes.lineup.of_scores or data.lineup.of_scores)


def _strength(match: Match) -> tuple[bool, bool, bool]:
    return match.ground.is_certain, match.ground is not Ground.ITEMS, bool(match.detail)


def _never(sighting: Sighting) -> bool:
    return False


def _by_content(outcomes: Footprint, sighting: Sighting, agreement: "Agreement") -> Match | None:
    """Take an agreement of content as far as it lies within both scopes."""
    data = sighting.data
    times = Span(data.first, data.last)
    if agreement.theirs and not times.intersect(Span(*agreement.theirs)):
        return None
    shared = outcomes.span.intersect(Span(*agreement.ours) if agreement.ours else Span())
    if shared is None:
        return None
    # One series at other times cannot be these outcomes, however regular it is.
    same_times = data.sketch is None or outcomes.same_data(data) or agreement.certain
    # Rows, though, may only have been numbered anew.
    if same_times and not times.is_numbered:
        if agreement.ours is None and not shared.intersect(times):
            # Values without times of their own may be an earlier season's, read again.
            return Match(sighting, Ground.COLUMN, shared)
        if (shared := shared.intersect(times)) is None:
            return None
    if sighting.verb is Verb.LOOK and not outcomes.span.intersect(data.span):
        return None
    named = f"column {agreement.column!r}" if agreement.column else ""
    detail = " of ".join(filter(None, [named, agreement.file]))
    return Match(sighting, _ground_of(agreement), shared, agreement.covers, detail)


def _ground_of(agreement: "Agreement") -> Ground:
    from foreseal.tables.agreement import Likeness

    match agreement.likeness:
        case Likeness.IDENTICAL:
            return Ground.IDENTICAL if agreement.certain else Ground.TOO_SMALL
        case Likeness.ROWS:
            return Ground.ROWS if agreement.certain else Ground.TOO_SMALL
        case Likeness.MOST_ROWS:
            return Ground.MOST_ROWS
        case Likeness.COLUMN:
            return Ground.ROWS if agreement.certain else Ground.COLUMN
        case Likeness.SOME_FILES:
            return Ground.SOME_FILES


def _weighed(match: Match) -> Match:
    """Make a glimpse only a resemblance, unless the outcomes were handed over whole."""
    sighting = match.sighting
    if match.ground.is_certain and sighting.data.role is Role.FEATURES and not match.covers:
        # A table may have these features beside outcomes that nobody has seen.
        return Match(sighting, Ground.COLUMN, match.shared, detail=match.detail)
    if (
        not match.ground.is_certain
        or sighting.verb not in _GLIMPSES
        or sighting.data.role is Role.CODE
    ):
        return match
    if match.covers and sighting.data.role is not Role.TRAINING:
        return match
    return Match(sighting, Ground.TOUCHED, match.shared, match.covers, match.detail)


def _adds_nothing(
    study: str, outcomes: Footprint, match: Match, known: list[tuple[Releasing, Release]]
) -> bool:
    """Whether a step that logs nothing only handled what this log had opened by then."""
    at = match.sighting.at
    if at is None or match.sighting.verb not in (Verb.CHECK, Verb.REGISTER, Verb.REHEARSE):
        return False
    opened = (
        data.span
        for entry, data in known
        if isinstance(entry, UnderPlan)
        and entry.time <= at
        and (entry.study == study or data.holds_all_of(outcomes))
    )
    return not remainder(match.shared, opened)


def _sightings_in(entry: Releasing, place: Place, sketch: str | None = None) -> Iterator[Sighting]:
    verb: Verb | None = Verb.RUN
    at: datetime | None = entry.time
    match entry:
        case Loss():
            verb, at = None, None
        case Look(verb=None):
            # Format 1 told a rehearsal from a declared look only by its lack of a note.
            verb, at = Verb.LOOK if entry.note else Verb.REHEARSE, entry.at
        case Look():
            verb, at = entry.verb, entry.at
        case Opening():
            verb = entry.verb or (Verb.RUN if entry.analyses else Verb.EXPORT)
    for data in entry.releases:
        known = replace(data, sketch=sketch) if sketch and data.role is Role.OUTCOMES else data
        yield Sighting(known, verb, at, place, entry)


def _spent_nothing(failures: Iterable[FailureEntry]) -> set[str]:
    """Return the openings that these failures in other registries made void."""
    return {failure.opening for failure in failures if failure.ending is not Ending.SEEN}


def _names(data: Footprint) -> list[str]:
    """Return the names under which the content of some data may be remembered."""
    rows = [name for name in data.fingerprints if name.startswith(ROWS)]
    return [data.sketch, *rows] if data.sketch else rows


def _mirrored(agreement: "Agreement") -> "Agreement":
    return replace(agreement, ours=agreement.theirs, theirs=agreement.ours, covers=False)
