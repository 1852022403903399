"""Receipts: one line that names a head of the log, and so everything before it."""

import re

from foreseal.errors import InvalidInput
from foreseal.store.log import Entry, Log, entry_key

_EMPTY = "0" * 64
_RECEIPT = re.compile(r"foreseal-receipt:([0-9]{1,15}):([0-9a-f]{64})")


def receipt_for(head: Entry | None) -> str:
    return f"foreseal-receipt:{head.sequence if head else 0}:{head.digest if head else _EMPTY}"


def is_head(content: bytes | None) -> bool:
    return bool(content and _RECEIPT.match(content.decode("latin-1")))


def digest_named(head: bytes | None) -> str:
    """Return the digest in a HEAD file; nothing, unless it holds just a receipt."""
    match = _RECEIPT.fullmatch((head or b"").decode("latin-1").strip())
    return match[2] if match else ""


def shortfall(receipt: str, log: Log) -> str | None:
    """Say why the log does not hold the entry that a receipt names, if it does not."""
    match = _RECEIPT.fullmatch(receipt.strip())
    if match is None:
        raise InvalidInput(f"{receipt[:100]!r} is not a receipt (foreseal-receipt:NUMBER:DIGEST).")
    sequence, digest = int(match[1]), match[2]
    named = log.by_digest.get(digest)
    if (named.sequence == sequence) if named else (sequence, digest) == (0, _EMPTY):
        return None
    if sequence > log.length:
        return (
            f"the log is cut short: it ends before {entry_key(log.length + 1)}, not at {sequence}"
        )
    return f"{entry_key(sequence)} is not the entry {digest[:12]}"
