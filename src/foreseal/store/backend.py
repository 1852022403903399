"""Where a registry's bytes live: the few operations that a folder and a bucket share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, Protocol


class Backend(Protocol):
    """Keys are relative paths with forward slashes. A write is durable once it returns."""

    @property
    def location(self) -> str: ...

    def keys(self, folder: str) -> list[str]:
        """Every key below a folder, in any order."""

    def exists(self, key: str) -> bool: ...

    def read(self, key: str) -> bytes:
        """Raises FileNotFoundError if the key is absent."""

    def read_many(self, keys: Sequence[str]) -> Iterable[bytes | None]:
        """Small files in the order asked for, with None for an absent one."""

    def open(self, key: str) -> BinaryIO:
        """Stream a large file. Raises FileNotFoundError if the key is absent."""

    def create(self, key: str, content: bytes) -> bool:
        """Write the whole key if it is absent; False if someone else holds it already."""

    def replace(self, key: str, content: bytes | Path) -> None: ...


class Remote(Protocol):
    """The shortcuts of a backend for which every request is slow."""

    def recall(self, key: str) -> bytes | None:
        """Read a file that is named by its digest, from a local copy if one has that digest."""

    def read_as_of(self, key: str, head: str) -> bytes | None:
        """Read a file that changes only when the log does, once for each head of the log."""

    def upload(self, files: Mapping[str, Path]) -> None:
        """Store files under keys that name their digests, unless they are there and whole."""
