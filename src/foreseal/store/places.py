"""Which of the entries in a state folder belong to which copy of a registry.

Copies share their first entry, their root, so what is kept is filed by root and then by place:
the location at which it was written.

    logs/ROOT/PLACE/HEAD        a pack of entries, up to HEAD
    openings/ROOT/PLACE/ENTRY   an entry that must not vanish
    places/ROOT/PLACE           the location, and what it inherited

Release 0.1.0 left PLACE out, so what it kept belongs to every copy.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from foreseal.store.canonical import digest_in, digest_of
from foreseal.store.folder import Folder
from foreseal.store.hashing import hash_file
from foreseal.store.log import Log, entry_key

PACKS, OPENINGS = "logs", "openings"


class _Record(msgspec.Struct):
    location: bytes
    inherited: list[str]
    """Keys, and not places, since another copy may later be made at one of those."""


class _UnderPlan(msgspec.Struct):
    plan: str | None = None


class Place:
    """The copy of a registry from which a log was read, as one state folder knows it."""

    def __init__(self, files: Folder, log: Log) -> None:
        self._files, self._log = files, log
        self._name = digest_of(os.fsencode(log.location))[:16]

    def own(self, folder: str) -> list[str]:
        """Return the keys of what was written here, was inherited, or names no place."""
        found = [key for root in self._log.roots for key in self._files.keys(f"{folder}/{root}")]
        owned = {key for key in found if key.split("/")[2:-1] in ([], [self._name])}
        if len(owned) < len(found):
            owned.update(self._inherited())
        return [key for key in found if key in owned]

    def new_key(self, folder: str, digest: str) -> str:
        """Return where to keep something. A place's first write settles what it inherits."""
        home = f"{self._log.roots[0]}/{self._name}"
        if not self._files.exists(key := f"places/{home}"):
            record = _Record(os.fsencode(self._log.location), self._inherited())
            self._files.create(key, msgspec.json.encode(record))
        return f"{folder}/{home}/{digest}"

    def _inherited(self) -> list[str]:
        keys = [f"places/{root}/{self._name}" for root in self._log.roots]
        if records := [_read(raw) for raw in self._files.read_many(keys) if raw]:
            return [key for record in records for key in record.inherited]
        return sorted({key for left in self._left_behind() if self._concerns(left) for key in left})

    def _left_behind(self) -> Iterator[list[str]]:
        """Yield the keys of each place from which this registry was moved or deleted."""
        for root in self._log.roots:
            for key in self._files.keys(f"places/{root}"):
                record, home = _read(self._files.read(key)), key.removeprefix("places/")
                if not _still_holds(os.fsdecode(record.location), root):
                    packs, openings = (self._files.keys(f"{f}/{home}") for f in (PACKS, OPENINGS))
                    yield [*packs, *openings, *record.inherited]

    def _concerns(self, keys: list[str]) -> bool:
        """Whether this log holds an entry that was written there, or a plan that was opened there.

        If not, that was a copy put to other work, which a new copy must not be given.
        """
        if any(digest_in(key) in self._log.by_digest for key in keys):
            return True
        opened = self._files.read_many([key for key in keys if key.startswith(OPENINGS)])
        plans = {msgspec.json.decode(raw, type=_UnderPlan).plan for raw in opened if raw}
        return any(not plans.isdisjoint(entry.objects) for entry in self._log.entries)


def _read(raw: bytes) -> _Record:
    return msgspec.json.decode(raw, type=_Record)


def _still_holds(location: str, root: str) -> bool:
    """Whether the registry with this root is still there. A bucket is never asked."""
    if "://" in location:
        return True
    try:
        return hash_file(Path(location, entry_key(1))) == root
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
