"""A bundle's registry, as a backend that cannot be written."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from foreseal import limits
from foreseal.auditing.bag import Bag
from foreseal.errors import InvalidInput
from foreseal.store.log import entry_key
from foreseal.store.volumes import lines_in, sequences_in, split_volume

_READ_ONLY = "A bundle cannot be written to."


class BundledRegistry:
    """A folder of a bag. The entries in its volumes are read by their own keys."""

    def __init__(self, bag: Bag, prefix: str) -> None:
        self._bag, self.location = bag, prefix
        self._files = [name[len(prefix) :] for name in bag.members if name.startswith(prefix)]
        self.volumes = [key for key in self._files if sequences_in(key)]
        entries = len(bag.members) + lines_in(self.volumes)
        limits.require_within("The bundle's entries", entries, limits.BUNDLE_ENTRIES)
        self._volume_of = {entry_key(n): key for key in self.volumes for n in sequences_in(key)}
        self._lines: dict[str, bytes] = {}
        """The entries of the volume that was read last."""

    def keys(self, folder: str) -> list[str]:
        files = [key for key in self._files if key.startswith(f"{folder}/")]
        return list(self._volume_of | dict.fromkeys(files)) if folder == "log" else files

    def exists(self, key: str) -> bool:
        return self._find(key) is not None

    def read(self, key: str) -> bytes:
        if (raw := self._find(key)) is None:
            raise FileNotFoundError(self.location + key)
        return raw

    def read_many(self, keys: Sequence[str]) -> Iterable[bytes | None]:
        return map(self._find, keys)

    def open(self, key: str) -> BinaryIO:
        return self._bag.open(self.location + key)

    def create(self, key: str, content: bytes) -> bool:
        raise InvalidInput(_READ_ONLY)

    def replace(self, key: str, content: bytes | Path) -> None:
        raise InvalidInput(_READ_ONLY)

    def _find(self, key: str) -> bytes | None:
        if volume := self._volume_of.get(key):
            if key not in self._lines:
                self._lines = split_volume(volume, self._bag.read(self.location + volume))
            return self._lines.get(key)
        name = self.location + key
        return self._bag.read(name) if name in self._bag.members else None
