"""Finding pinned files by their digests: on this machine, or shared in the registry."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

from foreseal.errors import Mismatch
from foreseal.registered.files import Located, digests_of, locate, on_disk
from foreseal.registered.listings import Listings, keep_listing, kept_listing, remade_listing
from foreseal.registered.workspace import Workspace
from foreseal.registered.worktree import find_study_file
from foreseal.store.hashing import hash_file, hash_stream, read_small, write_small
from foreseal.store.registry import Registry, data_key, file_key
from foreseal.store.state import State
from foreseal.study.aliases import alias, listed_paths, members, revealed
from foreseal.study.artifacts import Digests, PlanArtifact
from foreseal.study.history import History

Opener = Callable[[], BinaryIO]


class NotHeld(Mismatch):
    """Pinned data is in none of the places where it may be."""


@dataclass(frozen=True)
class PinnedBytes:
    """The places where the files that a plan pins may be."""

    registry: Registry
    state: State | None = None
    study_file: Path | None = None
    known: Located = field(default_factory=dict)
    """Further paths, by digest."""
    listings: Listings = field(default_factory=dict)
    """Further listings."""

    def named(self, files: Digests) -> Digests:
        """Return pinned files under their real names, by which they are found and read."""
        if not listed_paths(files):
            return files
        return dict(sorted(revealed(files, partial(self._listing, files)).items()))

    def to_copy(self, files: Digests) -> Digests:
        """Return all that someone else needs in order to read pinned files: their listings too."""
        listings = {f"the listing of {path}": files[alias(path)] for path in listed_paths(files)}
        return self.named(files) | listings

    def _listing(self, files: Digests, path: str) -> bytes:
        digest = files[alias(path)]
        listing = self.listings.get(digest) or kept_listing(self.registry, self.state, digest)
        if listing is None and self.study_file and self.state:
            here = locate(self.study_file, [path])
            if len(here) >= len(members(files, path)):
                listing = remade_listing(files, path, here, digests_of(here))
            if listing:
                keep_listing(self.state, listing)
        if listing is None:
            raise NotHeld(f"Files of {path} ({digest[:12]}) are missing, changed or renamed.")
        return listing

    def openers(self, name: str, digest: str) -> Iterator[Opener]:
        """Yield each place where the file may be. Whoever reads one checks the digest."""
        if digest in self.listings:
            yield partial(io.BytesIO, self.listings[digest])
        for path in self._paths(name, digest):
            yield partial(_open, path)
        for key in (data_key(digest), file_key(digest)):
            if self.registry.backend.exists(key):
                yield partial(self.registry.backend.open, key)

    def copy(self, name: str, digest: str, target: Path) -> bool:
        """Whether the scratch file `target` now holds the pinned bytes, hashed as written."""
        if self._copy_small(name, digest, target):
            return True
        for opener in self.openers(name, digest):
            with opener() as source, target.open("wb") as stream:
                if hash_stream(source, stream.write) == digest:
                    return True
        target.unlink(missing_ok=True)
        return False

    def _copy_small(self, name: str, digest: str, target: Path) -> bool:
        """Copy a small file from its usual place, with the least work, since there may be many."""
        usual = self.known.get(digest) or (self._folder and f"{self._folder}/{name}")
        # A pipe or a device must not be opened.
        if not (usual and os.path.isfile(usual)):  # noqa: PTH113
            return False
        content = read_small(usual, only_small=True)
        if content is None or hashlib.sha256(content).hexdigest() != digest:
            return False
        write_small(target, content)
        return True

    @cached_property
    def _folder(self) -> str | None:
        return str(self.study_file.parent) if self.study_file else None

    def path(self, name: str, digest: str) -> Path | None:
        return next((p for p in self._paths(name, digest) if hash_file(p) == digest), None)

    @contextmanager
    def at_hand(self, files: Digests, unchecked: bool = False) -> Iterator[Located]:
        """Give each file its real name and a path: a temporary copy, if only a bucket holds it.

        With `unchecked`, a file that can be in only one place is not hashed.
        """
        with ExitStack() as stack:
            found, scratch = {}, None
            for name, digest in self.named(files).items():
                places = list(self._paths(name, digest)) if unchecked else []
                path = places[0] if len(places) == 1 else self.path(name, digest)
                if path is None and self.state and self.registry.backend.exists(data_key(digest)):
                    scratch = scratch or stack.enter_context(self.state.scratch())
                    path = scratch / digest if self.copy(name, digest, scratch / digest) else None
                if path is None:
                    raise NotHeld(f"{name} ({digest[:12]}) is missing or changed.")
                found[name] = str(path)
            yield found

    def _paths(self, name: str, digest: str) -> Iterator[Path]:
        places = [Path(self.known[digest])] if digest in self.known else []
        places += [on_disk(self.study_file.parent, name)] if self.study_file else []
        places += [self.state.data_path(digest)] if self.state else []
        return (path for path in places if path.is_file())


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


def pinned_bytes(workspace: Workspace, history: History, plan: PlanArtifact) -> PinnedBytes:
    study_file = find_study_file(workspace, history, plan)
    return PinnedBytes(workspace.registry, workspace.state, study_file)
