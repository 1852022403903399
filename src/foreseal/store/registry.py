"""A registry's layout over any backend, and the order in which it is written."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from foreseal import limits
from foreseal.errors import InvalidInput, Mismatch
from foreseal.records import plain
from foreseal.store import schemas
from foreseal.store.backend import Backend, Remote
from foreseal.store.canonical import canonical_bytes, digest_in, digest_of, require_storable
from foreseal.store.hashing import hash_stream
from foreseal.store.log import Entry, Log, Parser, entry_key, fork_key
from foreseal.store.names import NAMES, Names, name_file, name_key, names_among, names_in
from foreseal.store.receipts import receipt_for, shortfall
from foreseal.store.whitespace import CAUSE, untidied

HEAD = "HEAD"
WHEREABOUTS = "whereabouts"
REPAIR = "`foreseal recover` puts back what this user's state folder still holds"
TIDIED = (
    "`foreseal recover` undoes that; then exclude the registry in .pre-commit-config.yaml, "
    "as `foreseal hook` shows"
)
EVIDENCE = ("log", "forks", "objects", "files", "names", "signatures")
"""The folders of a registry that only grow."""
IGNORE_FILE = ".gitignore"
# The nearest ignore file wins, so these outrank a project's or a user's `log/` or `*.json`.
_NEVER_IGNORED = "".join(
    [
        "# No ignore line elsewhere may keep part of the registry out of a commit.\n",
        *(f"!/{folder}/\n!/{folder}/**\n" for folder in (*EVIDENCE, WHEREABOUTS)),
        f".*\n!/.gitattributes\n!/{IGNORE_FILE}\n!/{HEAD}\n",
    ]
).encode()
_IGNORED = b".tmp/\n.replaced/\n/data/\n"
_GIT_FILES = {
    ".gitattributes": b"* -text\nlog/** -merge\nHEAD -merge\n",
    IGNORE_FILE: _NEVER_IGNORED + _IGNORED,
}
_DIGEST = re.compile(r"[0-9a-f]{64}")


def object_key(digest: str) -> str:
    return f"objects/{digest[:2]}/{digest}.json"


def file_key(digest: str) -> str:
    return f"files/{digest[:2]}/{digest}"


def data_key(digest: str) -> str:
    """Return where data goes if, and only if, a user shares or bundles it."""
    return f"data/{digest[:2]}/{digest}"


def signature_key(digest: str) -> str:
    return f"signatures/{digest[:2]}/{digest}.sig"


def whereabouts_key(study: str) -> str:
    """Return where a study file's path in its project is noted. No bundle carries that."""
    return f"{WHEREABOUTS}/{digest_in(name_key(study))}"


def content_keys(entries: Iterable[Entry]) -> list[str]:
    """Return the keys of the objects and files that these entries rest on."""
    keys: dict[str, None] = {}
    for entry in entries:
        for digest in entry.objects:
            keys[object_key(digest)] = None
        for digest in entry.files:
            keys[file_key(digest)] = None
    return list(keys)


def hidden_names(entries: Iterable[Entry]) -> set[str]:
    """Return the names that these entries store as pseudonyms, which format 1 never does."""
    return names_in(*(entry for entry in entries if entry.format > 1))


def name_keys(entries: Iterable[Entry]) -> list[str]:
    return sorted(map(name_key, hidden_names(entries)))


@dataclass
class Content:
    """Objects and files to be written just before the entry that names them."""

    objects: dict[str, bytes] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    def add_object(self, artifact: Struct) -> str:
        """Check an artifact against the schema of its kind, and return its digest."""
        kind = str(artifact.__struct_config__.tag)
        try:
            document = plain(artifact)
        except UnicodeEncodeError:
            raise InvalidInput(f"The {kind} holds text that is not valid Unicode.") from None
        require_storable(document, f"The {kind}")
        schemas.validate(document, kind, f"The {kind}")
        content = canonical_bytes(document)
        self.objects[digest := digest_of(content)] = content
        return digest

    def add_file(self, content: bytes) -> str:
        self.files[digest := digest_of(content)] = content
        return digest

    def by_key(self) -> dict[str, bytes]:
        objects = {object_key(digest): content for digest, content in self.objects.items()}
        return objects | {file_key(digest): content for digest, content in self.files.items()}


class Registry:
    """The log, objects, files and signatures in one backend."""

    def __init__(self, backend: Backend, remote: Remote | None = None) -> None:
        self.backend = backend
        self._remote = remote
        self._early_head: bytes | None = None
        self._log: Log | None = None
        self._has_appended = False

    def exists(self) -> bool:
        """Whether anything was ever logged here. The next `read_log` reuses the HEAD it reads."""
        self._early_head = self.find(HEAD)
        return self._early_head is not None or bool(self.backend.keys("log"))

    @property
    def worth_polling(self) -> bool:
        """Whether to look for new entries again during a command.

        A command that appends nothing may as well have run when it read the log, and an append
        on a stale head fails. So a remote store is not asked until one has been tried.
        """
        return self._remote is None or self._has_appended

    def read_log(self, parse: Parser, *, check_head: bool = True) -> Log:
        try:
            return self._read_log(parse, check_head)
        except Mismatch as error:
            # No entry is written with a line end.
            keys = sorted(self.entry_keys())
            stored = zip(keys, self.backend.read_many(keys), strict=True)
            if ended := [key for key, raw in stored if raw and raw.endswith(b"}\n")]:
                raise Mismatch(
                    f"{error.message} A line end was added to these entries, {CAUSE}:",
                    [*ended, *error.problems],
                    hint=TIDIED,
                ) from None
            raise

    def _read_log(self, parse: Parser, check_head: bool) -> Log:
        # Read first, HEAD can lag behind a concurrent writer but never lead it.
        head, self._early_head = self._early_head or self.find(HEAD), None
        keys = self.entry_keys()
        if keys and head is None:
            # The first writer may have begun in between.
            head = self.find(HEAD)
        log = Log(
            parse,
            lambda digest: self.read_checked(fork_key(digest)),
            self.backend.location,
            Names(self.find_name),
        )
        if self._remote is None:
            log.names.learn(self.backend.read_many(self.backend.keys(NAMES)))
        wanted = [entry_key(sequence) for sequence in range(1, len(keys) + 1)]
        beyond = set(keys) - set(wanted)
        for key, raw in zip(wanted, self.backend.read_many(wanted), strict=True):
            if raw is None:
                raise self._gap(key, beyond)
            log.add(parse(raw, key))
        # A listing made during other appends can skip an entry, so look past its end.
        if self.worth_polling or beyond or head_problem(head, log):
            self.catch_up(log)
        if unread := beyond - {entry.key for entry in log.entries[len(keys) :]}:
            raise self._gap(entry_key(log.length + 1), unread)
        if check_head and (head or keys) and (problem := head_problem(head, log)):
            raise Mismatch(f"{HEAD} and the log disagree: {problem}.", hint=REPAIR)
        self._log = log
        return log

    def entry_keys(self) -> list[str]:
        return [key for key in self.backend.keys("log") if key.endswith(".json")]

    def find(self, key: str) -> bytes | None:
        """Return a small file as it is stored, unchecked; None if it is absent."""
        if _leads_out(key):
            return None
        (raw,) = self.backend.read_many([key])
        return raw

    def find_name(self, pseudonym: str, objects: Sequence[str]) -> Iterator[bytes | None]:
        """Yield a name's file, and in case that is lost or damaged, those that objects imply."""
        key, others = name_key(pseudonym), list(map(object_key, objects))
        if all(map(_names_a_digest, [key, *others])):
            yield (stored := self._recall(key))
            if stored is None or digest_of(stored) != digest_in(key):
                yield from map(name_file, names_among(map(self._recall, others)))

    def whereabouts(self, study: str) -> bytes | None:
        """Return the note of where a study's file is, if there is one."""
        key = whereabouts_key(study)
        if self._remote and self._log and self._log.head:
            return self._remote.read_as_of(key, self._log.head.digest)
        return self.find(key)

    def catch_up(self, log: Log) -> None:
        while self.backend.exists(key := entry_key(log.length + 1)):
            log.add(log.parse(self.backend.read(key), key))

    def append(self, log: Log, entry: Entry, signature: bytes | None) -> bool:
        """Write the entry if `log`'s head is still the head. Its content must be stored first."""
        if log.head is None:
            for key, text in (_GIT_FILES | {HEAD: _head_line(None)}).items():
                self.backend.create(key, text)
        elif not self._has_appended:
            self.outrank_ignore_lines()
        self._has_appended = True
        if signature:
            self.backend.replace(signature_key(entry.digest), signature)
        if not self.backend.create(entry_key(entry.sequence), entry.raw):
            return False
        log.add(entry)
        # Windows cannot replace a file that a reader has open, and HEAD may lag.
        with suppress(PermissionError):
            self.mark_head(entry)
        return True

    def outrank_ignore_lines(self) -> bool:
        """Complete an ignore file from release 0.1.0, keeping its lines. True if it needed that."""
        if "://" in self.backend.location:
            return False
        text = self.find(IGNORE_FILE)
        if _NEVER_IGNORED in (text or b""):
            return False
        self.backend.replace(IGNORE_FILE, _NEVER_IGNORED + (text or _IGNORED))
        return True

    def mark_head(self, head: Entry | None) -> None:
        """Write HEAD. Nothing links to the last entry, so HEAD shows if it is changed or lost."""
        self.backend.replace(HEAD, _head_line(head))

    def store(self, content: Mapping[str, bytes]) -> None:
        for key, raw in content.items():
            if not self.holds(key):
                self.backend.replace(key, raw)

    def share(self, files: Mapping[str, Path]) -> None:
        """Store data files, given by digest, unless they are here already and whole."""
        keyed = {data_key(digest): path for digest, path in files.items()}
        if self._remote:
            self._remote.upload(keyed)
            return
        for key, path in keyed.items():
            if not self.holds(key):
                self.backend.replace(key, path)

    def can_read(self, key: str) -> bool:
        """Whether `read_checked` would succeed, which a local copy of a remote file may ensure."""
        raw = self._recall(key)
        return raw is not None and digest_of(raw) == digest_in(key)

    def _recall(self, key: str) -> bytes | None:
        if not _names_a_digest(key):
            return None
        return self._remote.recall(key) if self._remote else self.find(key)

    def holds(self, key: str) -> bool:
        """Whether a file that is named by its digest is there, and whole."""
        return self._hash(key) == digest_in(key)

    def _hash(self, key: str) -> str | None:
        if _leads_out(key):
            return None
        try:
            with self.backend.open(key) as stream:
                return hash_stream(stream)
        except FileNotFoundError:
            return None

    def faults(self, keys: Iterable[str]) -> dict[str, str]:
        """Say what is wrong with each of these files that does not have the digest in its name."""
        digests, small = {}, []
        for key in keys:
            if key.startswith(("objects/", NAMES)) and not _leads_out(key):
                small.append(key)
            else:
                digests[key] = self._hash(key)
        for key, raw in zip(small, self.backend.read_many(small), strict=True):
            digests[key] = None if raw is None else digest_of(raw)
        wrong = {key: digest for key, digest in digests.items() if digest != digest_in(key)}
        return {key: self._fault(key, digest) for key, digest in wrong.items()}

    def _fault(self, key: str, digest: str | None) -> str:
        """Describe a file that is absent, or has this wrong digest."""
        if digest is None:
            return f"{key} is missing"
        fault = f"{key} was changed: its digest is {digest[:12]}"
        with suppress(FileNotFoundError), self.backend.open(key) as stream:
            if untidied(stream.read(limits.DOCUMENT_BYTES), digest_in(key)) is not None:
                return f"{fault}; only its last line end differs, {CAUSE}"
        return fault

    def read_checked(self, key: str) -> bytes:
        raw = self._recall(key)
        digest = None if raw is None else digest_of(raw)
        if raw is None or digest != digest_in(key):
            raise Mismatch(f"{self._fault(key, digest)}.", hint=REPAIR)
        return raw

    def read_object(self, digest: str) -> bytes:
        return self.read_checked(object_key(digest))

    def read_file(self, digest: str) -> bytes:
        return self.read_checked(file_key(digest))

    @staticmethod
    def _gap(missing: str, others: set[str]) -> Mismatch:
        return Mismatch(
            f"The log's chain is broken: {missing} is missing.",
            (f"{key} does not link to the chain" for key in sorted(others)),
            hint=REPAIR,
        )


def head_problem(head: bytes | None, log: Log) -> str | None:
    if head is None:
        return f"{HEAD} is missing"
    try:
        return shortfall(head.decode("latin-1"), log)
    except InvalidInput:
        return f"{HEAD} does not hold a receipt"


def _names_a_digest(key: str) -> bool:
    return bool(_DIGEST.fullmatch(digest_in(key))) and not _leads_out(key)


def _leads_out(key: str) -> bool:
    """Whether the key is unsafe to read. A forged entry could name a path instead of a digest."""
    return ".." in key or "\0" in key


def _head_line(head: Entry | None) -> bytes:
    return f"{receipt_for(head)}\n".encode()
