"""How public records spell the files that were found in a folder of data, or by a pattern.

Such a file's name can be a label or a person's id. So `labels//1`, `labels//2` and so on stand for
the files under the written path `labels`, and `labels//` for the listing that has their names. No
portable path has two slashes in a row.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import count, takewhile
from typing import TypeVar

import msgspec

from foreseal.errors import InvalidInput, Mismatch

File = TypeVar("File")
_MARK = "//"


class _Listing(msgspec.Struct):
    names: list[str]
    """In the order of the aliases."""
    salt: str


def alias(path: str, number: int | None = None) -> str:
    """Return the alias of one of the files under a written path or, by default, of its listing."""
    return f"{path}{_MARK}{number or ''}"


def listed_paths(files: Iterable[str]) -> list[str]:
    """Return the folders and patterns that have a listing among these names."""
    return [name.removesuffix(_MARK) for name in files if name.endswith(_MARK)]


def members(files: Mapping[str, File], path: str) -> list[File]:
    """Return the files under one of the `listed_paths`, in the order of their aliases."""
    key = alias(path)
    aliases = (f"{key}{number}" for number in count(1))
    return [files[name] for name in takewhile(files.__contains__, aliases)]


def unaliased(files: Mapping[str, File]) -> dict[str, File]:
    """Pick the files that are under their own names."""
    return {name: file for name, file in files.items() if _MARK not in name}


def without_listings(files: Mapping[str, File]) -> dict[str, File]:
    return {name: file for name, file in files.items() if not name.endswith(_MARK)}


def written_path(name: str) -> str:
    """Return the folder or pattern of an alias, and any other name as it is."""
    return name.partition(_MARK)[0]


def written_paths(files: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(written_path, files)))


def listing_bytes(names: list[str], salt: str) -> bytes:
    try:
        return msgspec.json.encode(_Listing(names, salt))
    except UnicodeEncodeError as error:
        raise InvalidInput(f"The name {error.object!r} is not valid Unicode.") from None


def revealed(files: Mapping[str, File], listing_of: Callable[[str], bytes]) -> dict[str, File]:
    """Return files under their real names, given the listing of each of their `listed_paths`."""
    named = unaliased(files)
    for path in listed_paths(files):
        listing = listing_of(path)
        try:
            names = msgspec.json.decode(listing, type=_Listing).names
            named.update(zip(names, members(files, path), strict=True))
        except ValueError:
            raise Mismatch(f"The listing of {path} does not fit its pinned files.") from None
    return named
