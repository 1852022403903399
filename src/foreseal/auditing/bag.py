"""A BagIt 1.0 bag (RFC 8493) in a reproducible zip: writing one, and reading one strictly.

A bag is also read from the folder that it was unpacked into, with the same checks.
"""

import os
import re
import stat
import struct
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO, cast

from foreseal import limits, progress
from foreseal.errors import InvalidInput, Mismatch
from foreseal.store.canonical import digest_of
from foreseal.store.folder import writing
from foreseal.store.hashing import hash_copy, hash_stream

PAYLOAD = "data/"
MANIFEST, TAG_MANIFEST, INFO = "manifest-sha256.txt", "tagmanifest-sha256.txt", "bag-info.txt"
DECLARATION = {"bagit.txt": b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"}
# No name in a bundle comes from a user, so anything beyond these characters is foreign.
_SAFE_NAME = re.compile(r"([A-Za-z0-9][A-Za-z0-9._-]*/)*[A-Za-z0-9][A-Za-z0-9._-]*")
_MANIFEST_LINE = re.compile(r"([0-9a-fA-F]{64})[ \t]+\*?([^ \t].*)")
# Entries and signatures are about this small, and opening one again costs more than keeping it.
_KEPT_BYTES = 1024
_LONGEST_RECORD = 200
# The records that end a zip (APPNOTE 4.3.14 to 4.3.16), with only the fields that are read here.
_END = struct.Struct("<4s6xHI6x")  # signature, entries, the directory's bytes
_END_64 = struct.Struct("<4s28xQQ8x")  # the same, in zip64
_LOCATOR_64 = struct.Struct("<4s4xQ4x")  # signature, where the zip64 record starts
_LONGEST_COMMENT = 1 << 16
# What macOS adds to a folder. No name in a bundle is like these, and they are never read.
_LITTER = re.compile(r"\.DS_Store|\._.*|__MACOSX", re.DOTALL)
_JUNCTION = 0xA0000003
_NAME_THE_ZIP = "name the zip that `foreseal bundle` wrote"
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


class BagWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._zip = archive
        self._digests: dict[str, str] = {}
        self._size = 0

    def add(self, name: str, content: bytes) -> None:
        limits.require_within(f"The size of {name}", len(content), limits.READ_BYTES)
        self._zip.writestr(_member(PAYLOAD + name), content)
        self._digests[PAYLOAD + name] = digest_of(content)
        self._size += len(content)

    def add_stream(self, name: str, source: IO[bytes]) -> str:
        member = _member(PAYLOAD + name)
        with self._zip.open(member, "w", force_zip64=True) as target:
            digest = self._digests[member.filename] = hash_copy(source, target.write)
        self._size += member.file_size
        return digest

    def add_tags(self, lines: int) -> None:
        entries = len(self._digests) + lines
        limits.require_within("The bundle's entries", entries, limits.BUNDLE_ENTRIES - 4)
        limits.require_within("The bundle's size in bytes", self._size, limits.BUNDLE_BYTES)
        info = f"Payload-Oxum: {self._size}.{len(self._digests)}\n".encode()
        tags = DECLARATION | {INFO: info, MANIFEST: _manifest(self._digests)}
        tags[TAG_MANIFEST] = _manifest({name: digest_of(text) for name, text in tags.items()})
        for name, text in tags.items():
            self._zip.writestr(_member(name), text)


@contextmanager
def writing_bag(path: Path, lines: int = 0) -> Iterator[BagWriter]:
    """Write a bag. `lines` of its members count towards the limit on entries, as members do."""
    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        yield (bag := BagWriter(archive))
        bag.add_tags(lines)


def _member(name: str) -> zipfile.ZipInfo:
    """Return a member that is stored and undated, since compressors and clocks differ."""
    member = zipfile.ZipInfo(name)
    member.create_system, member.external_attr = 3, (stat.S_IFREG | 0o644) << 16
    return member


def _manifest(digests: dict[str, str]) -> bytes:
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode()


def parse_manifest(content: bytes, name: str) -> dict[str, str]:
    listed: dict[str, str] = {}
    for number, line in enumerate(content.splitlines(), 1):
        match = _MANIFEST_LINE.fullmatch(line.decode("latin-1"))
        if match is None or match[2] in listed:
            raise Mismatch(f"{name}, line {number}, is not a digest and a new path.")
        listed[match[2]] = match[1].lower()
    return listed


class Bag(ABC):
    """A bag's files, of which only those that were found in it can be opened."""

    _container: str

    def __init__(self, listed: Sequence[tuple[str, int]]) -> None:
        size = sum(size for _, size in listed)
        limits.require_within("The bundle's unpacked size in bytes", size, limits.BUNDLE_BYTES)
        self.members = dict(listed)
        """The size of each file, by name."""
        self._spellings = Counter(name.lower() for name, _ in listed)
        self._small: dict[str, bytes] = {}
        self.digests: dict[str, str] = {}
        """The digests of the members that have been hashed."""

    @abstractmethod
    def _paths(self) -> Iterable[tuple[str, str | None]]:
        """Yield every path, with what it is if it is neither a file nor a folder."""

    @abstractmethod
    def _open(self, name: str) -> BinaryIO: ...

    def unsafe(self) -> Iterator[str]:
        for path, oddity in self._paths():
            if not _SAFE_NAME.fullmatch(path.removesuffix("/")):
                yield f"{path!r} is an unsafe path"
            elif oddity:
                yield f"{path} is {oddity}"
        twice = (name for name, count in self._spellings.items() if count > 1)
        yield from (f"{name} is in the {self._container} twice" for name in twice)

    @contextmanager
    def reading(self, name: str) -> Iterator[BinaryIO]:
        try:
            with self.open(name) as stream:
                yield stream
        except (*_DAMAGED, OSError):
            raise Mismatch(
                f"{name} is {'damaged' if name in self.members else 'missing'}."
            ) from None

    def open(self, name: str) -> BinaryIO:
        if name not in self.members:
            raise FileNotFoundError(name)
        return self._open(name)

    def read(self, name: str) -> bytes:
        if name in self._small:
            return self._small[name]
        if name in self.members:
            limits.require_within(f"The size of {name}", self.members[name], limits.READ_BYTES)
        with self.reading(name) as stream:
            return stream.read()

    def _hash(self, name: str, advance: progress.Advance) -> None:
        with self.reading(name) as stream:
            if self.members[name] <= _KEPT_BYTES:
                self._small[name] = stream.read()
                self.digests[name] = digest_of(self._small[name])
            else:
                self.digests[name] = hash_stream(stream, lambda chunk: advance(len(chunk)))

    def manifest_problems(self) -> Iterator[str]:
        tags = parse_manifest(self.read(TAG_MANIFEST), TAG_MANIFEST)
        payload = parse_manifest(self.read(MANIFEST), MANIFEST)
        if tags.keys() != {*DECLARATION, INFO, MANIFEST}:
            yield f"{TAG_MANIFEST} does not list exactly the bag's three tag files"
        yield from (f"{name} is outside data/" for name in payload if not name.startswith(PAYLOAD))
        listed = payload | tags
        for name in sorted(self.members.keys() - listed.keys() - {TAG_MANIFEST}):
            yield f"{name} is not listed in a manifest"
        total = sum(self.members.values())
        with progress.task("Hashing", total) as advance:
            for name, digest in listed.items():
                try:
                    self._hash(name, advance)
                    if self.digests[name] != digest:
                        yield f"{name} does not match {TAG_MANIFEST if name in tags else MANIFEST}"
                except Mismatch as error:
                    yield error.message
        yield from (f"{n} was changed" for n, text in DECLARATION.items() if self.read(n) != text)
        size = sum(self.members[name] for name in payload.keys() & self.members.keys())
        if f"Payload-Oxum: {size}.{len(payload)}".encode() not in self.read(INFO).splitlines():
            yield f"{INFO} does not state the payload's size"


class _Zipped(Bag):
    """A bag that is read in its zip. Nothing is unpacked, so no name is ever used as a path."""

    _container = "zip"

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._zip = archive
        every = archive.infolist()
        limits.require_within("The bundle's entries", len(every), limits.BUNDLE_ENTRIES)
        super().__init__([(m.filename, m.file_size) for m in every if not m.filename.endswith("/")])

    def _paths(self) -> Iterator[tuple[str, str | None]]:
        for member in self._zip.infolist():
            is_link = stat.S_ISLNK(member.external_attr >> 16)
            yield member.orig_filename, "a link" if is_link else None

    def _open(self, name: str) -> BinaryIO:
        return cast(BinaryIO, self._zip.open(name))


class _Unpacked(Bag):
    """A bag in a folder. Only plain files are members, so no link is ever followed."""

    _container = "folder"

    def __init__(self, root: Path) -> None:
        self._root = root
        self._found: dict[str, str | None] = {}
        files, pending = [], [""]
        while pending:
            prefix = pending.pop()
            for item in _contents(root / prefix):
                name, status = prefix + item.name, item.stat(follow_symlinks=False)
                self._found[name] = oddity = _oddity(status)
                if stat.S_ISREG(status.st_mode):
                    files.append((name, status.st_size))
                elif not oddity:
                    pending.append(f"{name}/")
            limits.require_within("The bundle's entries", len(files), limits.BUNDLE_ENTRIES)
        super().__init__(files)

    def _paths(self) -> Iterable[tuple[str, str | None]]:
        return self._found.items()

    def _open(self, name: str) -> BinaryIO:
        flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
        return os.fdopen(os.open(self._root / name, os.O_RDONLY | flags), "rb")


def _contents(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        items = [item for item in listing if not _LITTER.fullmatch(item.name)]
    return sorted(items, key=lambda item: item.name)


def _oddity(status: os.stat_result) -> str | None:
    # A junction on Windows has the mode of a folder.
    is_junction = stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) == _JUNCTION
    if stat.S_ISLNK(status.st_mode) or is_junction:
        return "a link"
    return None if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) else "not a file"


def _bag_root(folder: Path) -> Path:
    """Return the folder that has a bag's tag files: this one, or the only thing in it."""
    places = [folder]
    match _contents(folder):
        case [only] if only.is_dir() and not _oddity(only.stat(follow_symlinks=False)):
            places.append(folder / only.name)
    for place in places:
        if any(os.path.lexists(place / tag) for tag in (*DECLARATION, MANIFEST, TAG_MANIFEST)):
            return place
    raise InvalidInput(
        f"{folder} is not an unpacked bundle.", hint="name the zip, or the folder with bagit.txt"
    )


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a bundle's zip, or the folder that it was unpacked into."""
    if path.is_dir():
        yield _Unpacked(_bag_root(path))
        return
    if not path.is_file():
        raise InvalidInput(f"{path} is not a file or a folder.", hint=_NAME_THE_ZIP)
    try:
        # zipfile reads the directory whole, so its size is bounded before it is parsed.
        with path.open("rb") as stream:
            entries = _claimed_entries(stream)
        limits.require_within("The bundle's entries", entries, limits.BUNDLE_ENTRIES)
        archive = zipfile.ZipFile(path)
    except (*_DAMAGED, OSError):
        with path.open("rb") as stream:
            is_zip = stream.read(2) == b"PK"
        message = f"{path} is not a whole zip file."
        if is_zip:
            raise Mismatch(message, hint="download or copy it again") from None
        raise InvalidInput(message, hint=_NAME_THE_ZIP) from None
    with archive:
        yield _Zipped(archive)


def _claimed_entries(stream: BinaryIO) -> int:
    """Return how many entries a zip's end claims, by their count or by its directory's size."""
    size = stream.seek(0, os.SEEK_END)

    def record(form: struct.Struct, signature: bytes, position: int) -> list[int]:
        if not 0 <= position <= size - form.size:
            return []
        stream.seek(position)
        found, *fields = form.unpack(stream.read(form.size))
        return fields if found == signature else []

    start = stream.seek(max(size - _END.size - _LONGEST_COMMENT, 0))
    end = start + stream.read().rfind(b"PK\x05\x06", 0, size - start - _END.size + 4)
    claims = [record(_END, b"PK\x05\x06", end)]
    if located := record(_LOCATOR_64, b"PK\x06\x07", end - _LOCATOR_64.size):
        # Some releases of zipfile follow the locator, and others read what stands before it.
        places = (*located, end - _LOCATOR_64.size - _END_64.size)
        wide = [record(_END_64, b"PK\x06\x06", place) for place in places]
        claims = wide if any(wide) else claims
    sizes = (max(count, length // _LONGEST_RECORD) for count, length in filter(None, claims))
    return max(sizes, default=0)
