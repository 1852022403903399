"""`recover`: put back what the state folder kept, and record what is lost for good."""

from collections.abc import Collection
from contextlib import suppress

from foreseal.errors import Mismatch
from foreseal.gate.notes import add_note
from foreseal.gate.session import Draft, Session
from foreseal.records import Keyed
from foreseal.registered.integrity import bad_signatures
from foreseal.repair.merge import Kept, absorb
from foreseal.repair.whitespace import mend_entries, mend_pinned_files, original_of
from foreseal.store.canonical import digest_of
from foreseal.store.log import Entry, Log, entry_key, fork_key
from foreseal.store.names import name_files
from foreseal.store.receipts import digest_named
from foreseal.store.registry import (
    HEAD,
    Content,
    Registry,
    content_keys,
    head_problem,
    hidden_names,
    name_keys,
    signature_key,
)
from foreseal.study.artifacts import Topic
from foreseal.study.entries import Loss, PlanEntry, Releasing
from foreseal.study.footprint import Role
from foreseal.study.formats import read_entry
from foreseal.study.history import History

_MOST_DAMAGED = 2


class Recovered(Keyed):
    put_back: list[str]
    lost: list[str]


def recover(session: Session, accept_loss: str | None) -> Recovered:
    registry, state = session.registry, session.state
    put_back = mend_entries(registry)
    head = registry.find(HEAD)
    keys = registry.entry_keys()
    on_disk = dict(zip(keys, (raw or b"" for raw in registry.backend.read_many(keys)), strict=True))
    present = set(map(digest_of, on_disk.values()))
    kept = state.kept_log(state.roots_holding({_named_by(head, ()), *present}))
    named = _named_by(head, present | kept.keys())
    put_back += _mend_chain(registry, kept, on_disk, named)
    log = registry.read_log(read_entry, check_head=False)
    kept |= state.kept_log(log.roots)
    for tip in _tips(kept, state.kept_here(log), log):
        # An entry whose ancestors were not kept is reported below, as lost.
        with suppress(Mismatch):
            added = absorb(session, log, kept, tip, state.mirror)
            put_back += [log.by_digest[entry.digest].key for entry in added]
    history = History(log)
    damaged = _mend_content(session, history, kept, put_back)
    gone = [entry for entry in state.vanished(log) if entry.digest not in history.lost]
    lost = [*damaged, *(entry.digest for entry in gone)]
    cut_short = named.strip("0") and named not in log.by_digest
    if cut_short and not gone:
        lost.append(named)
    if lost and not accept_loss:
        raise Mismatch(
            f"{len(put_back)} file(s) were put back, but no copy of these is held here:",
            lost,
            hint="`foreseal reconcile` with a teammate's copy; or record the loss, which makes "
            'the studies that it touches exploratory: foreseal recover --accept-loss "REASON"',
        )
    if lost and accept_loss:
        session.sign_as_usual(history)
        draft = _loss(history, lost, damaged, gone, accept_loss)
        while session.write(log, draft) is None:
            registry.catch_up(log)
    elif log.head and head_problem(registry.find(HEAD), log):
        registry.mark_head(log.head)
        put_back.append(HEAD)
    registry.outrank_ignore_lines()
    return Recovered([*put_back, *mend_pinned_files(session, history)], lost)


def _named_by(head: bytes | None, known: Collection[str]) -> str:
    """Return the digest in HEAD. One that all but equals a known entry's is that one, damaged."""
    named = digest_named(head)
    if not named or named in known:
        return named
    return next((d for d in known if sum(map(str.__ne__, d, named)) <= _MOST_DAMAGED), named)


def _mend_chain(registry: Registry, kept: Kept, on_disk: dict[str, bytes], named: str) -> list[str]:
    """Replace entries that a later link, or HEAD, shows to be missing or damaged."""
    try:
        log = registry.read_log(read_entry, check_head=False)
        # A whole chain is someone's history: it is merged with, unless its head is a bad copy.
        if named not in kept or named in log.by_digest or not _is_copy(log.head, kept[named][0]):
            return []
    except Mismatch:
        pass
    known = {digest_of(raw): raw for raw in on_disk.values()} | {d: k[0] for d, k in kept.items()}
    last = [digest for digest in map(digest_of, on_disk.values()) if digest in kept]
    digest = (
        named if named in known else max(last, key=lambda d: _entry(known[d]).sequence, default="")
    )
    mended = []
    while digest in known:
        entry = _entry(known[digest])
        key = entry_key(entry.sequence)
        if on_disk.get(key) != entry.raw:
            if key in on_disk:
                registry.backend.replace(f".replaced/{digest_of(on_disk[key])}", on_disk[key])
            registry.backend.replace(key, entry.raw)
            mended.append(key)
        digest = entry.previous or ""
    for digest in _ancestors(known, [named, *last]) & kept.keys():
        # Whatever is off the numbered chain belongs under forks/, where a merge finds it.
        raw = kept[digest][0]
        numbered = entry_key(_entry(raw).sequence)
        if numbered not in mended and on_disk.get(numbered) != raw:
            registry.store({fork_key(digest): raw})
    return mended


def _ancestors(known: dict[str, bytes], heads: list[str]) -> set[str]:
    """Return these entries and all before them, as far as they can be read."""
    found, waiting = set(), list(heads)
    while waiting:
        if (digest := waiting.pop()) in known and digest not in found:
            found.add(digest)
            with suppress(Mismatch):
                waiting += _entry(known[digest]).parents
    return found


def _entry(raw: bytes) -> Entry:
    return read_entry(raw, "A kept entry")


def _is_copy(head: Entry | None, raw: bytes) -> bool:
    return head is not None and head.nonce == _entry(raw).nonce


def _tips(kept: Kept, own: set[str], log: Log) -> list[str]:
    """Return the last entries that this copy has lost. Another copy's work is not put back."""
    absent = [_entry(kept[d][0]) for d in kept if d in own and d not in log.by_digest]
    parents = {link for entry in absent for link in entry.parents}
    return [
        entry.digest
        for entry in sorted(absent, key=lambda e: e.time)
        if entry.digest not in parents
    ]


def _mend_content(session: Session, history: History, kept: Kept, put_back: list[str]) -> list[str]:
    """Put back objects, files, names and signatures, and return those of which no copy is held."""
    registry, mirror, entries = session.registry, session.state.mirror, history.log.entries
    damaged = []
    # A name that reading found elsewhere, as in its plan, needs no copy.
    names = name_files(hidden_names(entries))
    for key in registry.faults({*content_keys(entries), *name_keys(entries)} - history.lost):
        if key in names or mirror.holds(key):
            registry.backend.replace(key, names.get(key) or mirror.read_checked(key))
            put_back.append(key)
        elif (original := original_of(session, key)) is not None:
            registry.backend.replace(key, original)
            put_back.append(key)
        else:
            damaged.append(key)
    for entry, _ in bad_signatures(registry, history, entries):
        key = signature_key(entry.digest)
        if signature := kept.get(entry.digest, (b"", b""))[1]:
            registry.backend.replace(key, signature)
        (damaged if bad_signatures(registry, history, [entry]) else put_back).append(key)
    return sorted(damaged)


def _loss(
    history: History, lost: list[str], damaged: list[str], gone: list[Entry], why: str
) -> Draft:
    keys = set(damaged)
    touched = {
        entry.study
        for entry in history.log.entries
        if not keys.isdisjoint([signature_key(entry.digest), *content_keys([entry])])
    }
    releases = [one for entry in gone if isinstance(entry, Releasing) for one in entry.releases]
    if len(lost) > len(damaged):
        # A lost entry could have opened anything that was registered.
        touched = set(history.studies)
        releases += [plan.outcomes.released_as(Role.OUTCOMES) for plan in history.all(PlanEntry)]
    content = Content()
    entry = Loss(
        study=None,
        missing=tuple(lost),
        studies=tuple(sorted(filter(None, touched))),
        releases=tuple(releases),
        note=add_note(content, Topic.LOSS, why),
    )
    return Draft(entry, content)
