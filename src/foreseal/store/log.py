"""The hash-chained log in memory: entries, their links, and which came before which."""

from collections.abc import Callable, Iterable
from datetime import datetime

from msgspec import Struct

from foreseal.errors import Mismatch
from foreseal.records import Word
from foreseal.store.names import Names
from foreseal.times import EPOCH

FORMAT = 2
FOLDER_ENTRIES = 1000


def entry_key(sequence: int) -> str:
    return f"log/{sequence // FOLDER_ENTRIES:05d}/{sequence:08d}.json"


def fork_key(digest: str) -> str:
    return f"forks/{digest}.json"


class Clock(Word):
    """Where an entry's time came from."""

    SYSTEM = "system"
    INJECTED = "injected"


class Entry(Struct, kw_only=True, eq=False, gc=False, tag_field="kind"):
    """What every entry has. Its digest is its bytes' SHA-256, and its signature covers them.

    A draft keeps the defaults until the session gives it a place in the log.
    """

    study: str | None
    """A name in memory, where it is known; a pseudonym as stored. See `store.names`."""
    format: int = FORMAT
    sequence: int = 0
    previous: str | None = None
    time: datetime = EPOCH
    clock: Clock = Clock.SYSTEM
    nonce: str = ""
    signer: str | None = None
    objects: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    # These four are not stored, but found on reading.
    raw: bytes = b""
    digest: str = ""
    branch: int = 0
    """0 for the numbered chain; each merged run of entries has a number of its own."""
    seen: dict[int, int] = {}
    """For each other branch, the sequence of this entry's last ancestor on it."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def key(self) -> str:
        return fork_key(self.digest) if self.branch else entry_key(self.sequence)

    @property
    def parents(self) -> list[str]:
        """The digests of the entries that it links to."""
        return [self.previous] if self.previous else []

    def before(self, other: "Entry") -> bool:
        """Whether this is an ancestor of `other`. Concurrent entries are before neither."""
        if self.branch == other.branch:
            return self.sequence < other.sequence
        return self.sequence <= other.seen.get(self.branch, 0)

    def within(self, other: "Entry") -> bool:
        """Whether this is `other` or one of its ancestors."""
        return self is other or self.before(other)


class Merge(Entry, kw_only=True, tag="merge"):
    """The meeting of two branches."""

    other: str
    """The other branch's head."""

    @property
    def parents(self) -> list[str]:
        return [*filter(None, [self.previous]), self.other]


Parser = Callable[[bytes, str], Entry]
"""Turns an entry's bytes, and the name to give them in an error, into a typed entry."""


class Log:
    """Every entry, each after its ancestors. Adding one checks its links."""

    def __init__(
        self,
        parse: Parser,
        read_fork: Callable[[str], bytes],
        location: str = "",
        names: Names | None = None,
    ) -> None:
        self.parse = parse
        self.location = location
        """Where it was read. Copies of a registry share their roots, but not this."""
        self.names = names or Names()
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
        twin = Log(self.parse, self._read_fork, self.location, self.names)
        twin.entries, twin.by_digest = list(self.entries), dict(self.by_digest)
        twin.roots, twin._branches = list(self.roots), self._branches
        return twin

    def add(self, entry: Entry) -> None:
        self._link(entry, self.head, 0)

    def beyond(self, tips: Iterable[Entry]) -> list[Entry]:
        """Return the entries that are neither one of `tips` nor an ancestor of one."""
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
        if isinstance(entry, Merge):
            entry.seen = _latest(entry.seen, _reach(self._adopt(entry.other)))
        self.names.resolve(entry, entry.objects)
        self.entries.append(entry)
        self.by_digest[entry.digest] = entry

    def _adopt(self, head: str) -> Entry:
        """Take in the other side of a merge, back to the entry where it forked."""
        run: list[Entry] = []
        digest: str | None = head
        while digest is not None and digest not in self.by_digest:
            run.append(self.parse(self._read_fork(digest), fork_key(digest)))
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
