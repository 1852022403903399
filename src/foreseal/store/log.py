"""The hash-chained log in memory: entries, their links, and which came before which."""

import hashlib
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import orjson

from foreseal.errors import Mismatch

FORMAT = 1


def entry_key(sequence: int) -> str:
    return f"log/{sequence // 1000:05d}/{sequence:08d}.json"


def fork_key(digest: str) -> str:
    return f"forks/{digest}.json"


class Entry:
    """One entry's exact bytes. Its digest is their SHA-256, and its signature covers them."""

    __slots__ = ("branch", "digest", "fields", "kind", "previous", "raw", "seen", "sequence")

    branch: int
    """0 for the numbered chain; each merged run of entries has a number of its own."""
    seen: dict[int, int]
    """For each other branch, the sequence of this entry's last ancestor on it."""

    def __init__(self, raw: bytes, key: str) -> None:
        self.raw = raw
        self.digest = hashlib.sha256(raw).hexdigest()
        try:
            self.fields: dict[str, Any] = orjson.loads(raw)
            self.kind: str = self.fields["kind"]
            self.sequence: int = self.fields["sequence"]
            self.previous: str | None = self.fields["previous"]
            known_format = self.fields["format"] == FORMAT
        except (ValueError, KeyError, TypeError):
            raise Mismatch(
                f"{key} is not a log entry.",
                hint="after a git conflict run `foreseal reconcile`; else `foreseal recover`",
            ) from None
        if not known_format:
            raise Mismatch(f"{key} was changed, or has a format that needs a newer foreseal.")

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    @property
    def key(self) -> str:
        return fork_key(self.digest) if self.branch else entry_key(self.sequence)

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.fields["time"])

    def before(self, other: "Entry") -> bool:
        """Whether this is an ancestor of `other`. Concurrent entries are before neither."""
        if self.branch == other.branch:
            return self.sequence < other.sequence
        return self.sequence <= other.seen.get(self.branch, 0)

    def within(self, other: "Entry") -> bool:
        return self is other or self.before(other)


class Log:
    """Every entry, each after its ancestors. Adding one checks its links."""

    def __init__(self, read_fork: Callable[[str], bytes]) -> None:
        self.entries: list[Entry] = []
        self.by_digest: dict[str, Entry] = {}
        self.roots: list[str] = []
        """First entries, which identify the registry through any copy or rewind."""
        self._read_fork = read_fork
        self._branches = 0

    @property
    def head(self) -> Entry | None:
        return self.entries[-1] if self.entries else None

    @property
    def length(self) -> int:
        """The head's sequence."""
        return self.entries[-1].sequence if self.entries else 0

    def copy(self) -> "Log":
        twin = Log(self._read_fork)
        twin.entries, twin.by_digest = list(self.entries), dict(self.by_digest)
        twin.roots, twin._branches = list(self.roots), self._branches
        return twin

    def add(self, entry: Entry) -> None:
        self._link(entry, self.head, 0)

    def beyond(self, tips: Iterable[Entry]) -> list[Entry]:
        """The entries that are neither one of `tips` nor an ancestor of one."""
        reached: dict[int, int] = {}
        for tip in {tip.branch: tip for tip in sorted(tips, key=lambda e: e.sequence)}.values():
            reached = _latest(reached, _reach(tip))
        return [entry for entry in self.entries if entry.sequence > reached.get(entry.branch, 0)]

    def _link(self, entry: Entry, parent: Entry | None, branch: int) -> None:
        entry.branch = branch
        sequence = parent.sequence + 1 if parent else 1
        if entry.sequence != sequence or entry.previous != (parent.digest if parent else None):
            key = fork_key(entry.digest) if branch else entry_key(sequence)
            raise Mismatch(
                f"The log's chain is broken: {key} does not follow "
                f"{parent.key if parent else 'the start'}, so an entry was changed or moved.",
                hint="after a git merge run `foreseal reconcile`; else `foreseal recover`",
            )
        if parent is None:
            entry.seen = {}
            self.roots.append(entry.digest)
        else:
            entry.seen = parent.seen if parent.branch == branch else _reach(parent)
        if entry.kind == "merge":
            entry.seen = _latest(entry.seen, _reach(self._adopt(entry["other"])))
        self.entries.append(entry)
        self.by_digest[entry.digest] = entry

    def _adopt(self, head: str) -> Entry:
        """Take in the other side of a merge, back to the entry where it forked."""
        run: list[Entry] = []
        digest: str | None = head
        while digest is not None and digest not in self.by_digest:
            run.append(Entry(self._read_fork(digest), fork_key(digest)))
            digest = run[-1].previous
        self._branches += 1
        branch = self._branches
        for entry in reversed(run):
            self._link(entry, self.by_digest.get(entry.previous or ""), branch)
        return self.by_digest[head]


def _reach(entry: Entry) -> dict[int, int]:
    return entry.seen | {entry.branch: entry.sequence}


def _latest(one: dict[int, int], other: dict[int, int]) -> dict[int, int]:
    return {branch: max(one.get(branch, 0), other.get(branch, 0)) for branch in one | other}
