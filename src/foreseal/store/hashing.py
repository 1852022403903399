"""SHA-256 of files, as fast as the disk and the cores allow."""

import hashlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from foreseal import progress

_CHUNK = 1 << 20
_CHUNKS_AHEAD = 16
_SMALL = 1 << 16
_CORES = min(os.cpu_count() or 1, 8)
_FILES_WORTH_A_PROCESS = 10_000
_BYTES_WORTH_A_TASK = 1 << 23
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_WRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


def read_small(path: str, *, only_small: bool = False) -> bytes | None:
    """Read a file in three system calls. Return None if it is absent, or not small as asked."""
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
    return None if only_small else Path(path).read_bytes()


def write_small(path: Path, content: bytes) -> None:
    """Write a scratch file in three system calls."""
    descriptor = os.open(path, _WRITE, 0o666)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def hash_stream(source: IO[bytes], sink: Callable[[bytes], object] | None = None) -> str:
    """Hash a stream, giving `sink` the very bytes that were hashed."""
    hasher = hashlib.sha256()
    while chunk := source.read(_CHUNK):
        hasher.update(chunk)
        if sink:
            sink(chunk)
    return hasher.hexdigest()


def hash_copy(source: IO[bytes], write: Callable[[bytes], object]) -> str:
    """Hash a stream as `hash_stream` does, but on another core while each piece is written."""
    chunk = source.read(_CHUNK)
    hasher = hashlib.sha256(chunk)
    write(chunk)
    if chunk := source.read(_CHUNK):
        from concurrent.futures import ThreadPoolExecutor

        # One worker keeps the pieces in order. Waiting for each would stall a busy machine.
        with ThreadPoolExecutor(1) as pool:
            pending = []
            while chunk:
                pending.append(pool.submit(hasher.update, chunk))
                write(chunk)
                chunk = source.read(_CHUNK)
                while len(pending) > (_CHUNKS_AHEAD if chunk else 0):
                    pending.pop(0).result()
    return hasher.hexdigest()


def hash_file(path: str | Path, sink: Callable[[bytes], object] | None = None) -> str:
    with Path(path).open("rb", buffering=0) as source:
        return hash_stream(source, sink)


def hash_files(paths: Sequence[str]) -> list[str]:
    """Return the files' digests, in order.

    Many small files are shared among processes, since threads would queue for the interpreter.
    """
    workers = min(_CORES, len(paths) // _FILES_WORTH_A_PROCESS)
    digests = _in_processes(paths, workers) if workers > 1 else _hash_small(paths)
    if large := [index for index, digest in enumerate(digests) if not digest]:
        for index, digest in zip(large, _hash_large([paths[i] for i in large]), strict=True):
            digests[index] = digest
    return digests


def _hash_small(paths: Sequence[str]) -> list[str]:
    """Return the digests of small files, and an empty text for each other file."""
    contents = (read_small(path, only_small=True) for path in paths)
    return ["" if raw is None else hashlib.sha256(raw).hexdigest() for raw in contents]


def _in_processes(paths: Sequence[str], workers: int) -> list[str]:
    """Hash small files in child processes.

    multiprocessing is not used, since its children would run the caller's script again.
    """
    import subprocess
    from concurrent.futures import ThreadPoolExecutor

    def elsewhere(share: Sequence[str]) -> list[str]:
        line, names = [sys.executable, "-P", "-m", __name__], os.fsencode("\0".join(share))
        done = subprocess.run(line, input=names, capture_output=True)
        # Repeated here, a failure raises its own error.
        return _hash_small(share) if done.returncode else done.stdout.decode().split(",")

    size = -(-len(paths) // workers)
    first, *others = (paths[start : start + size] for start in range(0, len(paths), size))
    with ThreadPoolExecutor(workers) as pool:
        shares = pool.map(elsewhere, others)
        return [*_hash_small(first), *(digest for share in shares for digest in share)]


def _hash_large(paths: list[str]) -> list[str]:
    from concurrent.futures import ThreadPoolExecutor

    total = sum(Path(path).stat().st_size for path in paths)
    with (
        progress.task("Hashing", total) as advance,
        ThreadPoolExecutor(_CORES) as pool,
    ):

        def hash_share(share: list[str]) -> dict[str, str]:
            return {path: hash_file(path, lambda part: advance(len(part))) for path in share}

        # Neighbours are often of a size, so they are dealt to different tasks.
        tasks = min(len(paths), total // _BYTES_WORTH_A_TASK + 1)
        shares = pool.map(hash_share, (paths[first::tasks] for first in range(tasks)))
        digests = {path: digest for share in shares for path, digest in share.items()}
    return [digests[path] for path in paths]


if __name__ == "__main__":
    sys.stdout.write(",".join(_hash_small(os.fsdecode(sys.stdin.buffer.read()).split("\0"))))
