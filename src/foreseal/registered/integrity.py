"""The checks that a registry's files are whole, which every step that relies on them makes."""

from collections.abc import Iterable, Sequence

from foreseal.errors import Mismatch
from foreseal.records import Keyed, Word
from foreseal.store.canonical import digest_in
from foreseal.store.log import Entry
from foreseal.store.registry import REPAIR, Registry, content_keys, signature_key
from foreseal.study.entries import Loss
from foreseal.study.history import History


class Status(Word):
    PASSED = "passed"
    FAILED = "failed"
    NOT_CHECKED = "not checked"


class Check(Keyed):
    """A check as `verify` and `audit` list it."""

    name: str
    status: Status
    summary: str
    problems: tuple[str, ...] = ()
    hint: str = ""


def outcome(name: str, problems: Iterable[str], summary: str, hint: str = "") -> Check:
    """Return a check that passed with `summary`, unless there are problems."""
    if found := tuple(dict.fromkeys(problems)):
        return Check(name, Status.FAILED, f"{len(found)} problem(s)", found, hint)
    return Check(name, Status.PASSED, summary)


def not_checked(name: str, why: str) -> Check:
    return Check(name, Status.NOT_CHECKED, why)


def require_passed(checks: Iterable[Check]) -> None:
    if failed := [check for check in checks if check.status is Status.FAILED]:
        raise Mismatch(
            f"Verification failed: {', '.join(check.name.lower() for check in failed)}.",
            (problem for check in failed for problem in check.problems),
            hint=failed[0].hint,
        )


def chain_check(history: History) -> Check:
    """Report on the chain, which reading the log has checked."""
    return outcome("Log", [], f"{len(history.log.entries):,} entries form one unbroken chain")


def content_check(registry: Registry, history: History, keys: Iterable[str]) -> Check:
    lost = history.lost
    wanted = [key for key in keys if key not in lost]
    summary = f"{len(wanted):,} objects and stored files match their digests"
    if lost:
        summary += f"; {len(lost)} are recorded as lost"
    return outcome("Artifacts", list(registry.faults(wanted).values()), summary, REPAIR)


def require_intact(registry: Registry, history: History, study: str) -> None:
    entries = history.about(study)
    content = content_check(registry, history, content_keys(entries))
    require_passed([content, signature_check(registry, history, entries)])


def signature_check(registry: Registry, history: History, entries: Sequence[Entry]) -> Check:
    excused = lost_signatures(history)
    signed = sum(1 for entry in entries if entry.signer and entry.digest not in excused)
    if not signed:
        return not_checked("Signatures", "no entry is signed")
    problems = [
        f"{signature_key(entry.digest)}, the signature of {entry.key}, {fault}"
        for entry, fault in bad_signatures(registry, history, entries)
    ]
    summary = f"{signed:,} of {len(entries):,} entries are signed by the key that they name"
    return outcome("Signatures", problems, summary, REPAIR)


def bad_signatures(
    registry: Registry, history: History, entries: Sequence[Entry]
) -> list[tuple[Entry, str]]:
    excused = lost_signatures(history)
    signed = [e for e in entries if e.signer and e.digest not in excused]
    if not signed:
        return []
    from foreseal.trust.signing import invalid_signatures

    found = list(registry.backend.read_many([signature_key(entry.digest) for entry in signed]))
    items = [(e.raw, sig or b"", e.signer or "") for e, sig in zip(signed, found, strict=True)]
    return [
        (signed[index], "does not match" if found[index] else "is missing")
        for index in invalid_signatures(items)
    ]


def lost_signatures(history: History) -> set[str]:
    """Find the entries whose signature is recorded as lost, at the price of their standing."""
    excused = set()
    for loss in history.all(Loss):
        for key in loss.missing:
            entry = history.log.by_digest.get(digest_in(key))
            paid = entry and entry.study in (None, *loss.studies)
            if paid and key == signature_key(digest_in(key)):
                excused.add(digest_in(key))
    return excused
