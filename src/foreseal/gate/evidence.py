"""Checking the evidence for third parties: signatures, access, trusted time and receipts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from foreseal.errors import InvalidInput, Mismatch
from foreseal.gate.access import breaches
from foreseal.gate.checks import Check, not_checked, outcome
from foreseal.gate.trusted_time import time_check
from foreseal.store.log import Entry
from foreseal.store.receipts import shortfall
from foreseal.store.registry import REPAIR, Registry, digest_in, signature_key
from foreseal.study.history import History


@dataclass(frozen=True)
class Trust:
    """What the reviewer brings from outside the registry."""

    signers: Path | None = None
    revoked: Path | None = None
    roots: Path | None = None
    receipts: Sequence[str] = ()

    def __post_init__(self) -> None:
        for path in filter(None, (self.signers, self.revoked, self.roots)):
            if not path.is_file():
                raise InvalidInput(f"{path} is not a file.")
        if self.revoked and not self.signers:
            raise InvalidInput("Revoked keys are checked together with --signers.")


def evidence_checks(
    registry: Registry, history: History, trust: Trust, study: str | None
) -> list[Check]:
    return [
        signature_check(registry, history, history.log.entries),
        _signer_check(history, trust),
        _access_check(history),
        time_check(registry, history, trust.roots, [study] if study else history.studies),
        _receipt_check(history, trust.receipts),
    ]


def signature_check(registry: Registry, history: History, entries: Sequence[Entry]) -> Check:
    excused = _excused(history)
    signed = sum(1 for entry in entries if entry.fields["signer"] and entry.digest not in excused)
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
    excused = _excused(history)
    signed = [e for e in entries if e.fields["signer"] and e.digest not in excused]
    if not signed:
        return []
    from foreseal.trust.signing import invalid_signatures

    found = list(registry.backend.read_many([signature_key(entry.digest) for entry in signed]))
    items = [(e.raw, sig or b"", e["signer"]) for e, sig in zip(signed, found, strict=True)]
    return [
        (signed[index], "does not match" if found[index] else "is missing")
        for index in invalid_signatures(items)
    ]


def _excused(history: History) -> set[str]:
    """Entries whose signature is recorded as lost, at the price of their study's standing."""
    excused = set()
    for loss in history.all("loss"):
        for key in loss["missing"]:
            entry = history.log.by_digest.get(digest_in(key))
            paid = entry and entry["study"] in (None, *loss["studies"])
            if paid and key == signature_key(digest_in(key)):
                excused.add(digest_in(key))
    return excused


def _signer_check(history: History, trust: Trust) -> Check:
    entries = history.log.entries
    if trust.signers is None:
        if any(entry.fields["signer"] for entry in entries):
            why = "keys found only in the log are not verified, and prove nobody's identity"
            return not_checked("Signers", f"{why}; give --signers")
        return not_checked("Signers", "nothing shows who wrote the entries")
    from foreseal.trust.signers import AllowedSigners

    allowed = AllowedSigners.load(trust.signers, trust.revoked)
    principals, problems, excused = set(), [], _excused(history)
    for entry in entries:
        try:
            if entry["signer"] is None or entry.digest in excused:
                raise Mismatch("it is unsigned")
            principals.add(allowed.principal(entry["signer"], entry.time))
        except Mismatch as error:
            problems.append(f"{entry.key}: {error.message}")
    return outcome("Signers", problems, f"every entry is by {', '.join(sorted(principals))}")


def _access_check(history: History) -> Check:
    if not any(any(plan["access"].values()) for plan in history.all("plan")):
        return not_checked("Access", "no plan names who may amend, submit or open")
    return outcome("Access", breaches(history), "only the keys that a plan names acted on it")


def _receipt_check(history: History, receipts: Sequence[str]) -> Check:
    if not receipts:
        return not_checked("Receipts", "without one, a log that was cut short looks whole")
    problems = filter(None, (shortfall(receipt, history.log) for receipt in receipts))
    return outcome("Receipts", problems, f"the log holds all that {len(receipts)} receipt(s) name")
