"""Finding pinned data by its digest: on this machine, or shared in the registry."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from foreseal.errors import Mismatch
from foreseal.gate.likeness import RowLibrary, is_rows
from foreseal.gate.session import Session
from foreseal.gate.studyfile import DATA_PARTS, Located, on_disk
from foreseal.gate.worktree import find_study_file
from foreseal.store.hashing import hash_file, hash_stream
from foreseal.store.registry import Registry, data_key, file_key
from foreseal.store.state import State
from foreseal.study.history import History

Opener = Callable[[], BinaryIO]


@dataclass(frozen=True)
class Holdings:
    registry: Registry
    state: State | None = None
    study_file: Path | None = None
    known: Located = field(default_factory=dict)
    """Further paths, by digest."""

    def openers(self, name: str, digest: str) -> Iterator[Opener]:
        """Each place where the file may be. Whoever reads one checks the digest."""
        for path in self._paths(name, digest):
            yield partial(_open, path)
        for key in (data_key(digest), file_key(digest)):
            if self.registry.backend.exists(key):
                yield partial(self.registry.backend.open, key)

    def copy(self, name: str, digest: str, target: Path) -> bool:
        """Whether the scratch file `target` now holds the pinned bytes, hashed as written."""
        for opener in self.openers(name, digest):
            with opener() as source, target.open("wb") as stream:
                if hash_stream(source, stream.write) == digest:
                    return True
        target.unlink(missing_ok=True)
        return False

    def path(self, name: str, digest: str) -> Path | None:
        return next((p for p in self._paths(name, digest) if hash_file(p) == digest), None)

    def _paths(self, name: str, digest: str) -> Iterator[Path]:
        places = [Path(self.known[digest])] if digest in self.known else []
        places += [on_disk(self.study_file.parent, name)] if self.study_file else []
        places += [self.state.data_path(digest)] if self.state else []
        return (path for path in places if path.is_file())


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


def learn_rows(session: Session, history: History, rows: RowLibrary) -> None:
    """Read the tables that others pinned and that lie here too, so that they can be compared."""
    for entry in history.all("plan"):
        tables = list(filter(is_rows, entry["outcomes"]["fingerprints"]))
        if not tables or any(map(rows.holds, tables)):
            continue
        # Another study's damaged artifacts are for `verify` to report.
        with suppress(Mismatch):
            plan = session.registry.read_object(entry["plan"])
            study_file = find_study_file(session, history, plan)
            held = Holdings(session.registry, session.state, study_file)
            vintage = session.registry.read_object(plan["vintage"])
            pinned = {name: digest for part in DATA_PARTS for name, digest in vintage[part].items()}
            paths = {name: held.path(name, digest) for name, digest in pinned.items()}
            rows.add_files({name: path for name, path in paths.items() if path})
