"""Taking another copy's entries into the log, verbatim: after its head, or by a merge."""

import dataclasses
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from foreseal.errors import Mismatch, Refused
from foreseal.gate.identity import Match, Recogniser
from foreseal.gate.pinning import learn
from foreseal.gate.resemblance import settle_late
from foreseal.gate.session import Draft, Session
from foreseal.records import Keyed
from foreseal.registered.artifacts import read_history
from foreseal.registered.integrity import content_check, require_passed, signature_check
from foreseal.registered.rounds import contract_in_force
from foreseal.registered.submissions import as_logged, version_of
from foreseal.store.log import Entry, Log, Merge, fork_key
from foreseal.store.registry import (
    Registry,
    content_keys,
    name_keys,
    signature_key,
    whereabouts_key,
)
from foreseal.study.branches import outrun_until
from foreseal.study.entries import PlanEntry, ResultEntry, SubmissionEntry, VintageEntry
from foreseal.study.formats import read_entry
from foreseal.study.history import History
from foreseal.words import listed, when

# Each write mostly waits, for a disk or a bucket.
_WRITERS = 8

Kept = Mapping[str, tuple[bytes, bytes]]
"""An entry's bytes and its signature, by digest."""


class Merged(Keyed):
    added: int
    """The number of entries that were taken in."""
    receipt: str


def absorb(session: Session, log: Log, kept: Kept, head: str, content: Registry) -> list[Entry]:
    """Make `head` an ancestor of the log's head. Returns the entries that this added."""
    registry = session.registry
    unknown = _ancestry(kept, head, log)
    session.state.create()

    def take_content(key: str) -> None:
        # What the other side has recorded as lost is absent.
        with suppress(Mismatch):
            found = {key: content.read_checked(key)}
            session.state.mirror.store(found)
            registry.store(found)

    def take_signature(digest: str) -> None:
        if signature := kept[digest][1]:
            registry.backend.replace(signature_key(digest), signature)

    def take_whereabouts(study: str) -> None:
        if note := content.find(key := whereabouts_key(study)):
            registry.backend.replace(key, note)

    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(take_content, content_keys(unknown.values())))
        list(pool.map(take_content, name_keys(unknown.values())))
        list(pool.map(take_signature, unknown))
        planned = {entry.study for entry in unknown.values() if isinstance(entry, PlanEntry)}
        list(pool.map(take_whereabouts, planned))
    while head not in log.by_digest:
        line = _line(unknown, head, log)
        continues = line[0].previous == (log.head.digest if log.head else None)
        aside = unknown.keys() - log.by_digest.keys() - {e.digest for e in line if continues}
        registry.store({fork_key(digest): unknown[digest].raw for digest in aside})
        if continues:
            all(registry.append(log, entry, None) for entry in line)
        else:
            session.sign_as_usual(History(log))
            latest = unknown[head].time
            session.write(log, Draft(Merge(study=None, other=head), not_before=latest))
        registry.catch_up(log)
    session.state.keep_log(log, registry)
    return list(unknown.values())


def reconcile(session: Session, other: Registry, *, merge: bool = True) -> list[Entry]:
    theirs, ours = read_history(other), read_history(session.registry).log
    fresh = [entry for entry in theirs.log.entries if entry.digest not in ours.by_digest]
    require_passed(
        [content_check(other, theirs, content_keys(fresh)), signature_check(other, theirs, fresh)]
    )
    if not fresh:
        return []
    diverged = ours.head and ours.head.digest not in theirs.log.by_digest
    if diverged and not merge:
        raise Refused(
            f"{session.registry.backend.location} has entries that the source lacks.",
            hint="`foreseal reconcile` keeps the entries of both",
        )
    signatures = other.backend.read_many([signature_key(entry.digest) for entry in fresh])
    kept = {e.digest: (e.raw, sig or b"") for e, sig in zip(fresh, signatures, strict=True)}
    added = absorb(session, ours, kept, fresh[-1].digest, other)
    if diverged:
        _compare_sides(session)
        _say_what_yields(session)
    return added


def _say_what_yields(session: Session) -> None:
    """Name the submissions, of either side, that the other side left behind a deadline."""
    registry, history = session.registry, read_history(session.registry)
    head = history.all(Merge)[-1]
    for entry in history.all(SubmissionEntry):
        is_shared = all(entry.within(history.entry(side, Entry)) for side in head.parents)
        until = None if is_shared or not history.is_whole(entry) else outrun_until(history, entry)
        if until and (plan := version_of(history, registry, history.plan_of(entry))):
            contract = contract_in_force(registry, history, plan)
            own = as_logged(registry, history, entry)
            late = plan.evaluator.late_rows(contract, dataclasses.replace(own, logged_at=until))
            if late != plan.evaluator.late_rows(contract, own):
                session.notify(
                    f"{entry.study} went on without entry {entry.sequence} until {when(until)}. "
                    f"Its predictions of {listed(own.models, 5)} that were due by then count only "
                    "where the other branch has none."
                )


def _compare_sides(session: Session) -> None:
    """Compare each result's outcomes with what the other side released, which its run never saw."""
    history, recogniser = read_history(session.registry), Recogniser(session)
    found: list[tuple[PlanEntry, Match]] = []
    for plan in filter(None, map(history.current, history.studies)):
        results = history.under(plan, ResultEntry)
        unseen = {
            entry.digest
            for opening in map(history.opening_of, results)
            for entry in history.releasing
            if not (entry.within(opening) or opening.before(entry))
        }
        if unseen:
            learn(session, history, recogniser)
            # A prospective plan's outcomes are known only by the vintages that arrived.
            pins: list[PlanEntry | VintageEntry] = [plan, *history.under(plan, VintageEntry)]
            for sketch in dict.fromkeys(pin.outcomes.sketch for pin in pins):
                outcomes = replace(history.outcomes(plan), sketch=sketch)
                for match in recogniser.seen(history, plan.study, outcomes):
                    if match.sighting.entry and match.sighting.entry.digest in unseen:
                        found.append((plan, match))
    if looks := settle_late(session, history, found):
        session.sign_as_usual(history)
        session.append(lambda _: looks)


def _ancestry(kept: Kept, head: str, log: Log) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    waiting = [head]
    while waiting:
        digest = waiting.pop()
        if digest in found or digest in log.by_digest:
            continue
        if digest not in kept:
            raise Mismatch(f"No copy of the entry {digest[:12]} is held.")
        entry = found[digest] = read_entry(kept[digest][0], fork_key(digest))
        waiting += entry.parents
    return found


def _line(entries: Mapping[str, Entry], head: str, log: Log) -> list[Entry]:
    """Return the entries from just after the last one that the log has, up to `head`."""
    line = [entries[head]]
    while (previous := line[-1].previous) and previous not in log.by_digest:
        line.append(entries[previous])
    return line[::-1]
