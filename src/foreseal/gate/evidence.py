"""Checking the evidence for third parties: signatures, access, trusted time and receipts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from foreseal.errors import InvalidInput, Mismatch
from foreseal.gate.access import breaches
from foreseal.gate.checks import Check, not_checked, outcome
from foreseal.gate.stamps import first_stamp, owes_stamp
from foreseal.store.log import Entry
from foreseal.store.receipts import shortfall
from foreseal.store.registry import REPAIR, Registry, file_key, signature_key
from foreseal.study.footprint import optional_time
from foreseal.study.history import History
from foreseal.times import CLOCK_TOLERANCE, format_instant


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
        _time_check(registry, history, trust, [study] if study else history.studies),
        _receipt_check(history, trust.receipts),
    ]


def signature_check(registry: Registry, history: History, entries: Sequence[Entry]) -> Check:
    signed = sum(1 for entry in entries if entry.fields["signer"])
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
    lost = history.lost
    signed = [e for e in entries if e.fields["signer"] and signature_key(e.digest) not in lost]
    if not signed:
        return []
    from foreseal.trust.signing import invalid_signatures

    found = list(registry.backend.read_many([signature_key(entry.digest) for entry in signed]))
    items = [(e.raw, sig or b"", e["signer"]) for e, sig in zip(signed, found, strict=True)]
    return [
        (signed[index], "does not match" if found[index] else "is missing")
        for index in invalid_signatures(items)
    ]


def _signer_check(history: History, trust: Trust) -> Check:
    entries = history.log.entries
    if trust.signers is None:
        if any(entry.fields["signer"] for entry in entries):
            why = "keys found only in the log are not verified, and prove nobody's identity"
            return not_checked("Signers", f"{why}; give --signers")
        return not_checked("Signers", "nothing shows who wrote the entries")
    from foreseal.trust.signers import AllowedSigners

    allowed = AllowedSigners.load(trust.signers, trust.revoked)
    principals, problems = set(), []
    for entry in entries:
        try:
            if entry["signer"] is None or signature_key(entry.digest) in history.lost:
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


def _time_check(registry: Registry, history: History, trust: Trust, studies: list[str]) -> Check:
    name = "Trusted time"
    stamps = [s for s in history.all("stamp") if file_key(s["token"]) not in history.lost]
    problems = [*_backward_times(history), *_unstamped_openings(history)]
    try:
        times = dict(_token_times(registry, stamps, trust.roots, problems))
    except InvalidInput as error:
        if trust.roots:
            raise
        return outcome(name, problems, "") if problems else not_checked(name, error.message)
    problems += _contradictions(history, times)
    if problems or (times and trust.roots):
        claims = [_claim(history, history.find(study), times) for study in studies]
        return outcome(name, problems, "; ".join(claims))
    why = "the times are only self-declared"
    if stamps:
        why += f": {len(stamps)} token(s) agree with them, but are not verified; give --roots"
    if any(entry.fields["clock"] == "injected" for entry in history.log.entries):
        why += "; some come from a clock that a program supplied"
    if owing := [study for study in studies if owes_stamp(history, history.find(study))]:
        why += f"; a stamp is owed for {', '.join(owing)}"
    return not_checked(name, why)


def _token_times(
    registry: Registry, stamps: list[Entry], roots: Path | None, problems: list[str]
) -> Iterator[tuple[Entry, datetime]]:
    for stamp in stamps:
        from foreseal.trust.timestamps import token_time, verify_token

        try:
            token, head = registry.read_file(stamp["token"]), stamp["head"]
            yield stamp, verify_token(token, head, roots) if roots else token_time(token, head)
        except Mismatch as error:
            problems.append(f"{stamp.key}: {error.message}")


def _backward_times(history: History) -> Iterator[str]:
    by_digest = history.log.by_digest
    for entry in history.log.entries:
        parent = by_digest.get(entry.previous or "")
        # Text order differs from time order only within one second.
        if parent and entry.fields["time"][:19] < parent.fields["time"][:19]:
            yield f"{entry.key} is dated before the entry that it follows"


def _unstamped_openings(history: History) -> Iterator[str]:
    for plan in (plan for plan in history.all("plan") if plan["needs_stamp"]):
        for opening in history.under(plan, "opening"):
            if opening["purpose"] == "scheduled" and owes_stamp(history.as_of(opening), plan):
                yield f"{opening.key} opened a plan that was owed the stamp which it requires"


def _contradictions(history: History, times: dict[Entry, datetime]) -> Iterator[str]:
    """Times never run backward, so the stamped head and the stamp's entry bound all others."""
    for stamp, time in times.items():
        head = history.entry(stamp["head"])
        if head.time > time + CLOCK_TOLERANCE:
            yield f"{head.key} is dated after the token over it ({format_instant(time)})"
        if stamp.time < time - CLOCK_TOLERANCE:
            yield f"{stamp.key} is dated before the token that it holds ({format_instant(time)})"


def _claim(history: History, plan: Entry, times: dict[Entry, datetime]) -> str:
    """What the verified tokens prove of one study."""
    submissions = history.submissions(plan)
    starts = [(plan, plan["outcomes"]["first"]), *((s, s["targets"]["first"]) for s in submissions)]
    proved, in_advance = [], True
    for entry, start in starts:
        stamp, first_outcome = first_stamp(history, entry), optional_time(start)
        if stamp is None or stamp not in times:
            return (
                f"{plan['study']}: no token covers {entry.key}, so its time is only self-declared"
            )
        proved.append(times[stamp])
        in_advance = in_advance and first_outcome is not None and times[stamp] < first_outcome
    what = "the plan and these predictions" if submissions else "the plan"
    claim = f"{plan['study']}: {what} existed by {format_instant(max(proved))}"
    if in_advance:
        return f"{claim}, before their outcomes did"
    return f"{claim}, which does not show that the outcomes did not exist yet"
