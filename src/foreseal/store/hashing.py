"""SHA-256 of files, as fast as the disk and the cores allow."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from foreseal import progress

_CHUNK = 1 << 20
_SMALL = 1 << 16
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def read_small(path: str, *, most: int | None = None) -> bytes | None:
    """A file's bytes in three system calls; None if it is absent or longer than `most`."""
    try:
        descriptor = os.open(path, _READ)
    except FileNotFoundError:
        return None
    try:
        content = os.read(descriptor, _SMALL)
    finally:
        os.close(descriptor)
    if len(content) < _SMALL:
        return content
    return None if most else Path(path).read_bytes()


def hash_stream(source: IO[bytes], sink: Callable[[bytes], object] | None = None) -> str:
    """Hash a stream, giving `sink` the very bytes that were hashed."""
    hasher = hashlib.sha256()
    while chunk := source.read(_CHUNK):
        hasher.update(chunk)
        if sink:
            sink(chunk)
    return hasher.hexdigest()


def hash_file(path: str | Path, sink: Callable[[bytes], object] | None = None) -> str:
    with Path(path).open("rb", buffering=0) as source:
        return hash_stream(source, sink)


def hash_files(paths: Sequence[str]) -> list[str]:
    """Small files are hashed here, since threads would only queue for the interpreter."""
    digests, large = [], []
    for index, path in enumerate(paths):
        content = read_small(path, most=_SMALL)
        if content is None:
            large.append(index)
        digests.append(hashlib.sha256(content or b"").hexdigest())
    if large:
        for index, digest in zip(large, _hash_large([paths[i] for i in large]), strict=True):
            digests[index] = digest
    return digests


def _hash_large(paths: list[str]) -> list[str]:
    from concurrent.futures import ThreadPoolExecutor

    total = sum(Path(path).stat().st_size for path in paths)
    with (
        progress.task("Hashing", total) as advance,
        ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool,
    ):
        return list(pool.map(lambda path: hash_file(path, lambda part: advance(len(part))), paths))
