"""What a folder of data holds besides rows: columns in its names, side files and pointers."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import unquote

from foreseal.errors import InvalidInput
from foreseal.tables.declared import fold

_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SIDE_FILE = re.compile(
    r"_SUCCESS(\..*)?|_(common_)?metadata|_(committed|started)_\w+|_temporary|.*_\$folder\$"
    r"|.*\.(crc|dvc)|~\$.*|.*~|#.*#|.*:Zone\.Identifier|(?i:(eh)?thumbs\.db|desktop\.ini)"
    r"|Icon\r|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN"
)
_LFS = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n")
_ANNEX = re.compile(rb"(/|([^\n,]*/)?\.git/([^\n,]*/)?)annex/objects/")
_POINTER_BYTES = 256


def is_partition(folder: str) -> bool:
    return _PARTITION.fullmatch(folder) is not None


def partitions(name: str) -> tuple[tuple[str, str | None], ...]:
    """Return the key and the value of each `key=value` folder above a file. Values stay text."""
    return _partitions(name.rpartition("/")[0]) if "=" in name else ()


@lru_cache(maxsize=4096)
def _partitions(folder: str) -> tuple[tuple[str, str | None], ...]:
    found = filter(None, map(_PARTITION.fullmatch, folder.split("/")))
    return tuple((unquote(m[1]), None if m[2] == _NULL_PARTITION else unquote(m[2])) for m in found)


def partition_value(name: str, key: str) -> str | None:
    """Return the value that a file's folders give to the column `key`."""
    values = {value for other, value in partitions(name) if fold(other) == fold(key)}
    if len(values) > 1:
        raise InvalidInput(
            f"The folders of {name} give {key!r} more than one value.", hint="rename one of them"
        )
    return values.pop()


def is_side_file(name: str) -> bool:
    """Tell whether a file or folder is one that programs leave behind, and that holds no data."""
    return _SIDE_FILE.fullmatch(name) is not None


def pointer_at(path: str) -> str | None:
    """Say what the file is, if it only points to content that was never fetched."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            start = os.read(descriptor, _POINTER_BYTES)
        finally:
            os.close(descriptor)
    except OSError:
        # git-annex leaves a broken link. Whoever needs the file reports any other fault.
        start = os.fsencode(os.readlink(path)) if os.path.islink(path) else b""  # noqa: PTH114, PTH115
    if _LFS.match(start):
        return "is a Git LFS pointer, whose content `git lfs pull` fetches"
    if b"annex/objects/" in start and _ANNEX.match(start):
        return "is a git-annex pointer, whose content `git annex get` fetches"
    return None


def refuse_pointers(files: Mapping[str, str]) -> None:
    """Refuse these paths, given by name, if any is a pointer."""
    if found := [f"{name} {what}" for name, path in files.items() if (what := pointer_at(path))]:
        raise InvalidInput(
            f"{found[0]}.", found[1:], hint="fetch the content, and give the command again"
        )
