"""The door: the only way to readable pinned data, which records all that it hands over.

A step describes what it needs as a `Parcel`, and `release` stages it, puts it on record, and only
then yields it. What was opened before is not subtracted here, but when the record is read.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from foreseal.errors import Failed, Mismatch
from foreseal.gate.identity import Match, Recogniser, Sighting
from foreseal.gate.pinning import Pinned, identify_files, pin_vintage
from foreseal.gate.preview import preview
from foreseal.gate.push import refuse_unpushed
from foreseal.gate.resemblance import undeclared
from foreseal.gate.session import Draft, Session
from foreseal.gate.unsealing import decrypt, require_key, staged_path
from foreseal.records import plain
from foreseal.registered.files import as_paths
from foreseal.registered.pinned_bytes import NotHeld, PinnedBytes
from foreseal.registered.plans import Plan, logged_span, outcomes_of, side_of
from foreseal.registered.study_file import Spec
from foreseal.store.canonical import canonical_bytes, digest_of
from foreseal.store.log import Entry
from foreseal.study.aliases import written_paths
from foreseal.study.artifacts import Digests, Vintage
from foreseal.study.contract import Analysis, Span
from foreseal.study.entries import Look, Opening, PlanEntry, Purpose, UnderPlan, Verb
from foreseal.study.footprint import Doubt, Footprint, Release, Role, Side, hull
from foreseal.study.history import History
from foreseal.study.opened import Data
from foreseal.study.settings import Right
from foreseal.study.unopened import unopened
from foreseal.times import MICROSECOND
from foreseal.words import listed

Decide = Callable[[History], Sequence[Draft]]


@dataclass(frozen=True)
class Parcel:
    """Pinned data that a step is about to hand over, with the record of it."""

    verb: Verb
    releases: tuple[Release, ...]
    recogniser: Recogniser
    held: PinnedBytes
    vintages: Sequence[Vintage] = ()
    """For an evaluator or users' code."""
    files: Sequence[Digests] = ()
    """Further groups of files, such as the family's."""
    in_place: bool = False
    """Whether the step only reads or copies the files, so that they need no private copy."""
    checked_later: bool = False
    """Whether it hashes them as it copies them, so that they need not be hashed twice."""


@dataclass
class Handed:
    """Readable data. It lasts as long as the release's context."""

    data: list[Data]
    """One for each of the parcel's vintages."""
    files: list[dict[str, Path]]
    """One for each of its groups of files."""
    scratch: Path
    noted_as: str | None = None
    """The name of the state folder's record, if this release made it."""
    entry: Entry | None = None
    """The log's record, if this release made it."""

    def unsealed(self, session: Session, vintages: Sequence[Vintage]) -> list[Data]:
        """Return the data with any sealed outcomes decrypted."""
        pairs = zip(vintages, self.data, strict=True)
        return [
            decrypt(v, data, require_key(session, data)) if v.seal else data for v, data in pairs
        ]


@contextmanager
def release(session: Session, parcel: Parcel, decide: Decide | None = None) -> Iterator[Handed]:
    """Put a parcel on record, and yield its data.

    The record is the entries that `decide` drafts. Without it, the record is a look in the state
    folder, which the gate brings up if that data ever turns out to be some plan's outcomes.
    """
    with session.state.scratch() as scratch, _staged(parcel, scratch) as handed:
        # A sketch holds some of its data, so that of sealed outcomes waits for their opening.
        if not any(vintage.seal for vintage in parcel.vintages):
            parcel.recogniser.keep()
        if decide is None:
            handed.noted_as = _remember(session, parcel)
        else:
            handed.entry = session.append(decide)
            if not all(is_logged(session.history(), data) for data in parcel.releases):
                raise Failed("The log does not record all that was about to be handed over.")
            session.remember_own_openings(session.history())
        parcel.recogniser.keep()
        yield handed


def for_reviewer(
    held: PinnedBytes, vintages: Sequence[Vintage], files: Sequence[Digests], scratch: Path
) -> Handed:
    """Stage data that a reviewer holds already, for a replay. They have no log to record it in."""
    return _copied(held, vintages, files, scratch)


def put_back(held: PinnedBytes, name: str, digest: str, target: Path) -> bool:
    """Copy a file for `restore`. Its user pinned it themselves, or a logged step shared it."""
    return held.copy(name, digest, target)


def pin_sealed(
    session: Session, plan: Plan, recogniser: Recogniser, vintage: Vintage, held: PinnedBytes
) -> Pinned:
    """Pin what sealed outcomes turn out to be. Their plain bytes are gone again on return."""
    with session.state.scratch() as scratch:
        (staged,) = _copied(held, [vintage], [], scratch).data
        data = decrypt(vintage, staged, require_key(session, staged))
        outcomes, inputs = (
            {n: str(p) for n, p in part.items()} for part in (data.outcomes, data.inputs)
        )
        given = written_paths(vintage.seal.files if vintage.seal else ())
        pinned = pin_vintage(plan, recogniser, outcomes, inputs, vintage.exclude, given=given)
        if plan.counts_rows and vintage.row_count not in (None, pinned.vintage.row_count):
            raise Mismatch("The sealed outcomes do not have as many rows as their seal says.")
        return dataclasses.replace(pinned, paths={}, listings={}, read=None)


# What each step hands over


def of_analyses(spec: Spec, analyses: Sequence[Analysis], vintage: Vintage) -> list[Release]:
    """Return what running these analyses on a vintage hands over."""
    span = logged_span(spec, vintage, hull(_reach(spec, one, vintage) for one in analyses))
    outcomes = replace(outcomes_of(spec, vintage), items=None).over(span)
    outcomes = outcomes.along(vintage.stretches.released if vintage.stretches else None)
    return [outcomes.released_as(Role.OUTCOMES), *_beside_outcomes(spec, vintage, outcomes.span)]


def of_stand_in(spec: Spec, vintage: Vintage) -> list[Release]:
    """Return what analysing a stand-in hands over. It is not the plan's source."""
    span = logged_span(spec, vintage, hull(one.released for one in spec.design.analyses))
    data = replace(outcomes_of(spec, vintage), source=None, items=None).over(span)
    data = data.along(vintage.stretches.released if vintage.stretches else None)
    others = _beside_outcomes(spec, vintage, data.span)
    as_stand_in = (replace(d, role=Role.STAND_IN) if d.role is Role.TRAINING else d for d in others)
    return [data.released_as(Role.STAND_IN), *as_stand_in]


def of_training(spec: Spec, vintage: Vintage) -> list[Release]:
    """Return what reading a plan's training data hands over."""
    known, is_divided = vintage.identity, spec.design.split or vintage.stretches
    features = _as_features(known.training_features)
    if spec.design.training == Span() and not (is_divided and readable(vintage).outcomes):
        # They are the inputs alone. The source's name would also cover outcomes pinned later.
        earlier = Footprint(None, known.earlier, sketch=known.unscored)
        return [earlier.released_as(Role.TRAINING), *features]
    data = replace(
        outcomes_of(spec, vintage),
        fingerprints=known.earlier if vintage.seal else known.earlier | known.outcomes,
        sketch=known.unscored,
        items=side_of(spec, vintage, Side.TRAINING),
    )
    data = data.over(logged_span(spec, vintage, spec.design.training or Span()))
    data = data.along(vintage.stretches.training if vintage.stretches else None)
    return [data.released_as(Role.TRAINING), *features]


def readable(vintage: Vintage) -> Vintage:
    """Return a vintage without its outcomes if they are sealed."""
    return replace(vintage, outcomes={}) if vintage.seal else vintage


def of_files(
    plan: Plan,
    recogniser: Recogniser,
    held: PinnedBytes,
    role: Role,
    pinned: Digests,
    vintage: Vintage,
) -> Release:
    """Return what a copy of whole files hands over: every row and column of them."""
    with held.at_hand(pinned) as files:
        data = identify_files(plan, recogniser, files, held.named(pinned))
    if role is Role.OUTCOMES:
        # A list of series is left open, since the vintage names only those of the plan.
        data = replace(data, source=outcomes_of(plan, vintage).source)
        data = data.joined([outcomes_of(plan, vintage)]).over(replace(vintage.holds, series=None))
    return data.released_as(role)


def _beside_outcomes(spec: Spec, vintage: Vintage, span: Span) -> Iterator[Release]:
    known = vintage.identity
    if known.earlier or known.unscored:
        earlier = Footprint(None, known.earlier, columns=known.columns, sketch=known.unscored)
        yield earlier.over(span).released_as(Role.TRAINING)
    if known.inputs or known.of_inputs:
        yield (
            Footprint(None, known.inputs, sketch=known.of_inputs)
            .over(span)
            .released_as(Role.INPUTS)
        )
    yield from _as_features(known.features, known.training_features)


def _as_features(*sketches: str | None) -> list[Release]:
    return [Release(sketch=name, role=Role.FEATURES) for name in sketches if name]


def _reach(spec: Spec, analysis: Analysis, vintage: Vintage) -> Span:
    """Return what an analysis reads. An interim cutoff stops at what was published by then."""
    first, through = analysis.scored.first, vintage.through
    span = replace(
        analysis.released, first=vintage.reaches.get(analysis.id, analysis.released.first)
    )
    if analysis is spec.design.analyses[-1] or first is None or analysis.id not in through:
        return span
    last = through[analysis.id] or first - MICROSECOND
    if analysis.reads_ahead and vintage.identity.until:
        last = max(last, vintage.identity.until)
    return replace(span, last=min(last, span.last or last))


# Whose outcomes that is


Exposed = list[tuple[PlanEntry, Match]]


def exposed_by(history: History, parcel: Parcel) -> Exposed:
    """Find the plans whose unopened outcomes a parcel holds or resembles."""
    waiting = unopened(history)
    return [
        found
        for data in parcel.releases
        for found in parcel.recogniser.touched(history, Sighting(data, parcel.verb), waiting)
    ]


def with_exposed(
    history: History, releases: Iterable[Release], exposed: Exposed
) -> tuple[Release, ...]:
    """Complete releases, so that the log alone shows whose outcomes they are or resemble."""
    doubts: dict[Release, dict[Doubt, None]] = {data: {} for data in releases}
    for plan, match in exposed:
        data, outcomes = match.sighting.data, history.outcomes(plan).over(match.shared)
        outcomes = replace(outcomes, sketch=None, akin=frozenset())
        if not match.ground.is_certain:
            doubts.setdefault(data, {})[Doubt(outcomes, match.ground)] = None
        elif not outcomes.overlaps(data):
            named = outcomes if match.covers else replace(outcomes, fingerprints=frozenset())
            # As inputs, they do not become a name of the releasing plan's own outcomes.
            doubts.setdefault(named.released_as(Role.INPUTS), {})
    return tuple(replace(data, resembles=tuple(found)) for data, found in doubts.items())


def spending(exposed: Exposed) -> list[str]:
    """Say which unopened outcomes a step would release outside their scheduled analysis."""
    studies = ", ".join(dict.fromkeys(plan.study for plan, match in exposed if match.is_of_them))
    if studies:
        return [f"This releases unopened outcomes of {studies} outside their scheduled analysis."]
    return []


def _resembling(history: History, exposed: Exposed) -> list[str]:
    """Say whose unopened outcomes a step would release if what resembles them is them."""
    spent = {plan.study for plan, match in exposed if match.is_of_them}
    doubts = {
        plan.study: match.ground
        for plan, match in exposed
        if plan.study not in spent and undeclared(history, plan.study, plan.outcomes, [match])
    }
    return [
        f"This releases data that resembles the unopened outcomes of {study} ({ground.in_words}), "
        "so its `run` will ask whether they were seen."
        for study, ground in doubts.items()
    ]


def beyond_what_was_opened(history: History, copies: Mapping[Release, list[str]]) -> list[str]:
    """Say which whole files of outcomes, given by name with their records, were never released."""
    names = [
        name
        for data, files in copies.items()
        if data.role is not Role.INPUTS and not is_logged(history, data)
        for name in files
    ]
    if not names:
        return []
    return [
        f"This hands over every row and column of {listed(dict.fromkeys(names), 5)}, so no later "
        "plan on any of that data can be confirmatory."
    ]


# Records


def is_logged(history: History, data: Release) -> bool:
    """Whether the log holds a release of this very data, over at least this span."""
    return any(
        data == other or (_names(data) == _names(other) and other.span.covers(data.span))
        for entry in reversed(history.releasing)
        if entry not in history.spent_nothing()
        for other in entry.releases
    )


def _names(data: Release) -> Footprint:
    return Footprint(
        data.source,
        data.fingerprints,
        items=data.items,
        columns=data.columns,
        sketch=data.sketch,
        aligned=data.aligned,
    )


def opening_of(
    session: Session,
    history: History,
    plan: UnderPlan,
    purpose: Purpose,
    verb: Verb,
    releases: tuple[Release, ...],
) -> Opening:
    """Return an opening with the fields that every purpose has, and no analysis."""
    session.state.create()
    return Opening(
        study=plan.study,
        plan=plan.plan,
        purpose=purpose,
        verb=verb,
        analyses=(),
        cutoff=None,
        basis=history.log.entries[-1].digest,
        vintages={},
        earlier=None,
        releases=releases,
        runner=session.state.runner(plan.plan),
        confinement=None,
    )


def as_export(
    session: Session,
    plan: UnderPlan,
    parcel: Parcel,
    effects: Sequence[str] = (),
    *,
    hint: str = "",
) -> Decide:
    """Return the decision to log a parcel that leaves outside an analysis, after a preview."""

    def decide(history: History) -> list[Draft]:
        fresh = tuple(data for data in parcel.releases if not is_logged(history, data))
        if not fresh:
            return []
        session.require_right(history.plan_of(plan), Right.OPEN)
        refuse_unpushed(session)
        exposed = exposed_by(history, dataclasses.replace(parcel, releases=fresh))
        releases = with_exposed(history, fresh, exposed)
        drafts = [Draft(opening_of(session, history, plan, Purpose.EXPORT, parcel.verb, releases))]
        found = [*(spending(exposed) or effects), *_resembling(history, exposed)]
        preview(session, history, drafts, found, hint=hint)
        return drafts

    return decide


def forget(session: Session, handed: Handed) -> None:
    """Drop the state folder's record of a release from which nothing was shown."""
    if handed.noted_as:
        session.state.forget_unlogged(handed.noted_as)


def _remember(session: Session, parcel: Parcel) -> str | None:
    if not parcel.releases:
        return None
    look = Look.by_step(parcel.verb, session.now(), parcel.releases)
    # Of many equal releases, the first is the one that counts.
    name = digest_of(canonical_bytes(plain([parcel.verb, parcel.releases])))
    return name if session.state.remember_unlogged(name, session.unlogged(Draft(look))) else None


# Staging


@contextmanager
def _staged(parcel: Parcel, scratch: Path) -> Iterator[Handed]:
    if not parcel.in_place:
        yield _copied(parcel.held, parcel.vintages, parcel.files, scratch)
        return
    with ExitStack() as stack:

        def found(files: Digests) -> dict[str, Path]:
            return as_paths(stack.enter_context(parcel.held.at_hand(files, parcel.checked_later)))

        data = [
            Data(found(one.outcomes), found(one.inputs), one.exclude) for one in parcel.vintages
        ]
        yield Handed(data, [found(group) for group in parcel.files], scratch)


def _copied(
    held: PinnedBytes, vintages: Sequence[Vintage], files: Sequence[Digests], scratch: Path
) -> Handed:
    """Copy pinned files into a private folder, hashing them as they are copied."""
    data = [
        Data(
            _copy(held, vintage.outcomes, scratch / f"outcomes-{number}"),
            _copy(held, vintage.inputs, scratch / f"inputs-{number}"),
            vintage.exclude,
        )
        for number, vintage in enumerate(vintages)
    ]
    groups = [_copy(held, group, scratch / f"files-{number}") for number, group in enumerate(files)]
    return Handed(data, groups, scratch)


def _copy(held: PinnedBytes, files: Digests, folder: Path) -> dict[str, Path]:
    folder.mkdir(parents=True)
    staged, absent = {}, []
    for number, (name, digest) in enumerate(held.named(files).items()):
        staged[name] = target = staged_path(folder, number, name)
        if not held.copy(name, digest, target):
            absent.append(f"{name}: no file with the digest {digest[:12]} was found")
    if absent:
        raise NotHeld("Pinned data is missing or changed.", absent)
    return staged
