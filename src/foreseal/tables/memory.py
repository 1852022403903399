"""The sketches that a user's state folder keeps, one write-once file for each.

A file holds its hashes in order and is mapped, not read, so comparing with it touches only the
pages that the new data leads to.
"""

import mmap
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from foreseal.errors import Failed
from foreseal.store.folder import TEMPORARY, writing

if TYPE_CHECKING:
    from foreseal.tables.agreement import Agreement
    from foreseal.tables.fingerprints import RowSet
    from foreseal.tables.sketches import Sketch

_FORMAT_1 = "rows1:"


class Memory:
    """Kept sketches. Nothing is created until one is kept."""

    def __init__(self, state_root: Path) -> None:
        self._root = state_root

    def keep(self, sketch: "Sketch") -> None:
        """Store a sketch durably, unless a whole one of the same content is there."""
        with suppress(Failed):
            if self.load(sketch.digest):
                return
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with writing(self._path(sketch.digest), self._root / TEMPORARY) as stream:

            def store(array: Any) -> tuple[str, tuple[int, ...], int]:
                start = stream.tell()
                stream.write(array.ravel().data)
                return array.dtype.str, array.shape, start

            # The arrays come first, since their items of eight bytes must stay aligned.
            heading = msgspec.msgpack.encode(sketch, enc_hook=store)
            stream.write(heading + len(heading).to_bytes(8, "little"))

    def held(self, digests: Iterable[str]) -> set[str]:
        """Return those of these digests, or fingerprints of format 1, whose data is kept."""
        return {digest for digest in digests if self._path(digest).is_file()}

    def load(self, digest: str) -> "Sketch | None":
        import numpy as np

        from foreseal.tables.sketches import Sketch

        path = self._path(digest)
        if digest.startswith(_FORMAT_1) or not path.is_file():
            return None

        def restore(_: type, stored: Any) -> Any:
            dtype, shape, start = stored
            return np.ndarray(shape, dtype, content, start)

        try:
            with path.open("rb") as file:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            heading = content[-8 - int.from_bytes(content[-8:], "little") : -8]
            return msgspec.msgpack.decode(heading, type=Sketch, dec_hook=restore)
        except (ValueError, TypeError, OSError, msgspec.DecodeError):
            raise _damaged(path) from None

    def recall(self, new: "Sketch", among: Collection[str]) -> dict[str, "Agreement"]:
        """Return, by digest, how the kept sketches among these agree with a new one."""
        from foreseal.tables.agreement import compare
        from foreseal.tables.format_1 import Format1

        as_format_1, found = Format1(new), {}
        for name in among:
            if name.startswith(_FORMAT_1):
                agreement = as_format_1.compare(name, self._row_set(name))
            else:
                old = self.load(name)
                agreement = compare(new, old) if old else None
            if agreement:
                found[name] = agreement
        return found

    def _row_set(self, fingerprint: str) -> "RowSet | None":
        from foreseal.tables.fingerprints import RowSet

        path = self._path(fingerprint)
        try:
            return RowSet.from_bytes(path.read_bytes()) if path.is_file() else None
        except (ValueError, EOFError, OSError):
            raise _damaged(path) from None

    def _path(self, name: str) -> Path:
        if name.startswith(_FORMAT_1):
            return self._root / "rows" / name.removeprefix(_FORMAT_1)
        return self._root / "sketches" / name


def _damaged(path: Path) -> Failed:
    return Failed(
        f"{path}, by which earlier data is recognised, cannot be read.",
        hint="restore it from a backup, or delete it to go on without recognising that data",
    )
