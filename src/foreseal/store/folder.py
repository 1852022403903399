"""A backend on a disk: every file appears whole or not at all, and is synced first."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from foreseal.store.hashing import read_small

TEMPORARY = ".tmp"


class Folder:
    """A folder of files, addressed by key."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    def location(self) -> str:
        return str(self.root)

    def keys(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in files_below(self.root / folder)]

    def exists(self, key: str) -> bool:
        return (self.root / key).is_file()

    def read(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def read_many(self, keys: Sequence[str]) -> Iterable[bytes | None]:
        root = f"{self.root}/"
        return (read_small(root + key) for key in keys)

    def open(self, key: str) -> BinaryIO:
        return (self.root / key).open("rb")

    def create(self, key: str, content: bytes) -> bool:
        try:
            # Both calls fail if the target exists, which is the registry's only lock.
            self._write(key, content, os.rename if os.name == "nt" else os.link)
        except FileExistsError:
            if self.exists(key):
                return False
            raise
        return True

    def replace(self, key: str, content: bytes | Path) -> None:
        self._write(key, content, os.replace)

    def _write(
        self, key: str, content: bytes | Path, publish: Callable[[Path, Path], None]
    ) -> None:
        with writing(self.root / key, self.root / TEMPORARY, publish) as stream:
            if isinstance(content, bytes):
                stream.write(content)
            else:
                with content.open("rb") as source:
                    shutil.copyfileobj(source, stream)


@contextmanager
def writing(
    target: Path,
    workroom: Path | None = None,
    publish: Callable[[Path, Path], object] = Path.replace,
) -> Iterator[BinaryIO]:
    """Open a stream whose bytes become `target`, durably, only if the block ends without error."""
    workroom = workroom or target.parent
    _make_folder(target.parent)
    _make_folder(workroom)
    temporary = workroom / f".{os.urandom(8).hex()}.part"
    try:
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        publish(temporary, target)
        _sync_folder(target.parent)
    finally:
        with suppress(OSError):
            temporary.unlink()


def copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as original, writing(target) as stream:
        shutil.copyfileobj(original, stream)


def move_file(source: Path, target: Path) -> None:
    """Move a file durably, within one disk. One with links, which could change it, is copied."""
    status = source.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        copy_file(source, target)
        return
    source.chmod(0o600)
    with source.open("r+b") as stream:
        os.fsync(stream.fileno())
    _make_folder(target.parent)
    source.replace(target)
    _sync_folder(target.parent)


def files_below(
    folder: Path | str,
    skip: Callable[[str], bool] | None = None,
    enter: Callable[[str], bool] | None = None,
    left_out: list[str] | None = None,
) -> list[str]:
    """List relative paths with forward slashes, in the folders that `enter` accepts.

    Hidden names, those skipped, and broken links go to `left_out` instead.
    """
    left_out = [] if left_out is None else left_out
    found = []
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(FileNotFoundError), os.scandir(f"{folder}/{prefix}") as listing:
            for item in listing:
                name = item.name
                if name[0] == "." or (skip and skip(name)):
                    left_out.append(prefix + name)
                elif item.is_file():
                    found.append(prefix + name)
                elif not item.is_dir():
                    left_out.append(prefix + name)
                elif enter is None or enter(prefix + name):
                    pending.append(f"{prefix}{name}/")
    return found


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    # Windows cannot open a folder, and journals its renames anyway.
    if os.name != "nt":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
