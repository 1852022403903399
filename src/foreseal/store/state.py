"""The user's state folder: what must outlive a rewound, copied or abandoned registry."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import msgspec

from foreseal.errors import Mismatch
from foreseal.store.canonical import digest_in, digest_of
from foreseal.store.folder import Folder, move_file, writing
from foreseal.store.hashing import hash_file
from foreseal.store.log import Entry, Log
from foreseal.store.names import Names
from foreseal.store.places import OPENINGS, PACKS, Place
from foreseal.store.registry import Registry, data_key, signature_key

_MARK = "foreseal-state.txt"
_WARNING = b"This is foreseal's state folder. It holds copies of data: never commit or share it.\n"
# Release 0.1.0 left no mark, so its folders are known by the entries that they keep.
_TELLTALE = re.compile(
    rf"(|.*/)(?:{re.escape(_MARK)}|(?:logs/[0-9a-f]{{64}}|openings/rehearsals)/[0-9a-f]{{64}})"
)


def state_folders_among(files: Iterable[str]) -> set[str]:
    """Find the state folders in a listing, each as the prefix of its files' paths."""
    likely = (file for file in files if _MARK in file or "logs/" in file or "openings/" in file)
    return {found[1] for found in map(_TELLTALE.fullmatch, likely) if found}


def default_state_folder() -> Path:
    if named := os.environ.get("FORESEAL_STATE"):
        return Path(named)
    import platformdirs

    return platformdirs.user_state_path("foreseal", appauthor=False)


class Preferences(msgspec.Struct, frozen=True, kw_only=True):
    """What a user last did with a study. No standing depends on it."""

    key: str | None = None
    """The path of the key that they last registered it with, in any copy."""
    keys: dict[str, str] = {}
    """The same, by the registry's location."""
    study_file: dict[str, str] = {}
    """Where they had the study file, by the registry's location."""
    text: dict[str, str] = {}
    """The digest of the study file's bytes, by plan."""


class _PrivateFolder(Folder):
    """A folder that only its owner may read, and that git and pinning pass over."""

    def prepare(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (ignored,) = self.read_many([".gitignore"])
        if (ignored or b"").splitlines()[-1:] != [b"*"]:
            lines = [*(ignored or b"").splitlines(), b"*\n"]
            super()._write(".gitignore", b"\n".join(lines), os.replace)
        if not self.exists(_MARK):
            super()._write(_MARK, _WARNING, os.replace)

    def _write(
        self, key: str, content: bytes | Path, publish: Callable[[Path, Path], None]
    ) -> None:
        self.prepare()
        super()._write(key, content, publish)


class State:
    """One user's state folder."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.files = _PrivateFolder(self.root)
        self.mirror = Registry(self.files)
        """Copies of the objects and files that this user wrote to any registry."""

    def create(self) -> None:
        """Make the folder. Call this before writing to it other than through `files`."""
        self.files.prepare()

    # Entries

    def keep_log(self, log: Log, registry: Registry) -> None:
        """Pack the head, and all entries not kept yet for any copy, with their signatures."""
        packs = (log.by_digest.get(digest_in(key)) for key in self._keys(PACKS, log.roots))
        fresh = log.beyond(filter(None, packs)) or log.entries[-1:]
        signed = [entry.digest for entry in fresh if entry.signer]
        found = registry.backend.read_many([signature_key(digest) for digest in signed])
        signatures = dict(zip(signed, found, strict=True))
        lines = [e.raw + b"\t" + (signatures.get(e.digest) or b"").hex().encode() for e in fresh]
        # A pack is never replaced, since later ones rest on all that it holds.
        self.files.create(
            Place(self.files, log).new_key(PACKS, fresh[-1].digest), b"\n".join(lines)
        )

    def kept_log(self, roots: list[str]) -> dict[str, tuple[bytes, bytes]]:
        """Return the bytes and signature of each entry that is kept for any copy, by digest."""
        return self._unpack(self._keys(PACKS, roots))

    def kept_here(self, log: Log) -> set[str]:
        """Return the digests of the kept entries that this very copy once held."""
        return set(self._unpack(Place(self.files, log).own(PACKS)))

    def roots_holding(self, digests: set[str]) -> list[str]:
        """Find the kept logs that hold these entries, for when the first cannot be read."""
        packs = self.files.keys(PACKS)
        return sorted({key.split("/")[1] for key in packs if digest_in(key) in digests})

    def remember(self, log: Log, entry: Entry) -> None:
        """Note an opening or a result, whose absence from this copy is then a mismatch."""
        self.files.replace(Place(self.files, log).new_key(OPENINGS, entry.digest), entry.raw)

    def remembered(self, log: Log) -> set[str]:
        """Return the digests of the entries that were noted for any copy of this registry."""
        return {digest_in(key) for key in self._keys(OPENINGS, log.roots)}

    def remember_unlogged(self, name: str, look: Entry) -> bool:
        """Note a release that no log holds. Returns False if one of that name is noted already."""
        return self.files.create(f"{OPENINGS}/rehearsals/{name}", look.raw)

    def forget_unlogged(self, name: str) -> None:
        (self.root / OPENINGS / "rehearsals" / name).unlink()

    def vanished(self, log: Log) -> list[Entry]:
        """Return the remembered entries that this copy once held, and now lacks."""
        return self._absent(Place(self.files, log).own(OPENINGS), log)

    def remembered_in_copies(self, log: Log) -> list[Entry]:
        """Return what was remembered in other copies of this registry, and this one lacks."""
        own = set(Place(self.files, log).own(OPENINGS))
        return self._absent([key for key in self._keys(OPENINGS, log.roots) if key not in own], log)

    def remembered_elsewhere(self, log: Log) -> list[Entry]:
        """Return what was remembered in other registries, in rehearsals and in other copies."""
        keys = [key for key in self.files.keys(OPENINGS) if key.split("/")[1] not in log.roots]
        return [*self._absent(keys, log), *self.remembered_in_copies(log)]

    def _absent(self, keys: list[str], log: Log) -> list[Entry]:
        absent = (key for key in keys if digest_in(key) not in log.by_digest)
        entries = [log.parse(self.files.read(key), str(self.root / key)) for key in absent]
        names = Names(self.mirror.find_name)
        for entry in entries:
            names.resolve(entry, ())
        return entries

    def _unpack(self, keys: list[str]) -> dict[str, tuple[bytes, bytes]]:
        kept = {}
        for line in (line for key in keys for line in self.files.read(key).splitlines()):
            raw, _, signature = line.partition(b"\t")
            with suppress(ValueError):
                kept[digest_of(raw)] = (raw, bytes.fromhex(signature.decode()))
        return kept

    def _keys(self, folder: str, roots: list[str]) -> list[str]:
        return [key for root in roots for key in self.files.keys(f"{folder}/{root}")]

    # Data

    def data_path(self, digest: str) -> Path:
        return self.root / data_key(digest)

    def keep_data(self, source: Path, digest: str) -> None:
        target = self.data_path(digest)
        if not target.is_file() or hash_file(target) != digest:
            self.create()
            with writing(target, self.root / ".tmp") as stream:
                if hash_file(source, stream.write) != digest:
                    raise Mismatch(f"{source} changed while it was being read.")

    def take_data(self, source: Path, digest: str) -> bool:
        """Move a file here from a scratch folder. Returns False if an equal one is here already."""
        target = self.data_path(digest)
        if target.is_file() and hash_file(target) == digest:
            return False
        move_file(source, target)
        return True

    # Conveniences that no standing depends on

    def preferences(self, log: Log, study: str) -> Preferences:
        keys = [self._preferences_key(root, study) for root in log.roots]
        found = next(filter(None, self.files.read_many(keys)), b"{}")
        return msgspec.json.decode(found, type=Preferences)

    def prefer(self, log: Log, study: str, preferences: Preferences) -> None:
        key = self._preferences_key(log.roots[0], study)
        self.files.replace(key, msgspec.json.encode(preferences))

    @staticmethod
    def _preferences_key(root: str, study: str) -> str:
        # Hashed, since two study names may differ only in case.
        return f"preferences/{root}/{digest_of(study.encode())}"

    def keep_note(self, subject: str, text: str) -> None:
        """Keep what one step learnt for a later one."""
        self.keep_bytes(subject, text.encode())

    def recall_note(self, subject: str) -> str | None:
        content = self.recall_bytes(subject)
        return None if content is None else content.decode()

    def keep_bytes(self, subject: str, content: bytes) -> None:
        """Keep a note that is not text."""
        self.files.replace(self._note_key(subject), content)

    def recall_bytes(self, subject: str) -> bytes | None:
        (content,) = self.files.read_many([self._note_key(subject)])
        return content

    @staticmethod
    def _note_key(subject: str) -> str:
        return f"notes/{digest_of(subject.encode(errors='replace'))}"

    def runner(self, plan: str) -> str:
        """Return the mark by which this user knows their own openings of a plan."""
        return digest_of(self.secret() + plan.encode())

    def is_runner(self, plan: str, runner: str | None) -> bool:
        """Whether that mark is this user's. Asking writes nothing."""
        return self.files.exists("secret") and runner == self.runner(plan)

    def secret(self) -> bytes:
        """Return random bytes that tell this state folder's runs from another's."""
        if not self.files.exists("secret"):
            self.files.create("secret", os.urandom(16))
        return self.files.read("secret")

    # Running

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Take a lock that dies with the process. Raises TimeoutError if it is taken."""
        from filelock import FileLock

        self.create()
        return FileLock(self.root / "locks" / name, blocking=False)

    def sweep(self) -> None:
        """Remove what killed processes staged, which may be a decrypted holdout."""
        for stale in (self.root / "work").glob("*"):
            with suppress(OSError), self.lock(stale.name):
                self._discard(stale)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Make a private folder, which `sweep` leaves alone while this process lives."""
        folder = self.root / "work" / os.urandom(8).hex()
        with self.lock(folder.name):
            try:
                folder.mkdir(parents=True)
                yield folder
            finally:
                self._discard(folder)

    def _discard(self, folder: Path) -> None:
        # Users' code may have left a folder that its owner cannot list or write.
        for parent, inside, _ in os.walk(folder):
            for path in (Path(parent, name) for name in inside):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            (self.root / "locks" / folder.name).unlink()
