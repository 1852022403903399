"""The names of studies and benchmarks, for which stored entries have pseudonyms.

Every bundle carries the whole log, but only the names that its study needs. A pseudonym is the
digest of a name's file. It has no salt, so a study has just one, and anyone can compute it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from foreseal.store.canonical import digest_of

NAMES = "names"
_NAMING_FIELDS = ("study", "studies", "name", "follows")
_PSEUDONYM = "sha256:"
_FILE = re.compile(rb"study:([A-Za-z0-9][A-Za-z0-9._-]{0,99})")


def name_file(name: str) -> bytes:
    return f"study:{name}".encode()


def is_pseudonym(name: str) -> bool:
    """Whether this stands for a name. No name has a colon."""
    return name.startswith(_PSEUDONYM)


def pseudonym(name: str) -> str:
    return name if is_pseudonym(name) else _PSEUDONYM + digest_of(name_file(name))


def name_key(name: str) -> str:
    """Return where a name's file is, given the name or its pseudonym."""
    return f"{NAMES}/{pseudonym(name).removeprefix(_PSEUDONYM)}"


def name_files(names: Iterable[str]) -> dict[str, bytes]:
    """Return the files of those names that are known, by key."""
    return {name_key(name): name_file(name) for name in names if not is_pseudonym(name)}


@cache
def _naming_fields(kind: type[msgspec.Struct]) -> tuple[str, ...]:
    return tuple(field for field in _NAMING_FIELDS if field in kind.__struct_fields__)


def names_in(*entries: msgspec.Struct) -> set[str]:
    values = {getattr(entry, field) for entry in entries for field in _naming_fields(type(entry))}
    names: set[str] = set()
    for value in filter(None, values):
        names.update([value] if isinstance(value, str) else value)
    return names


def renamed(entry: msgspec.Struct, rename: Callable[[str], str] = str) -> dict[str, Any]:
    """Return an entry's fields that hold names, with each name passed through `rename`."""
    return {
        field: rename(value) if isinstance(value, str) else tuple(map(rename, value))
        for field in _naming_fields(type(entry))
        if (value := getattr(entry, field))
    }


def names_among(objects: Iterable[bytes | None]) -> Iterator[str]:
    """Yield the names that artifacts state. A plan has its study's, and a manifest its own."""
    for raw in filter(None, objects):
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            stated = msgspec.json.decode(raw, type=_Named)
            yield from filter(None, (stated.study, stated.benchmark))


class _Named(msgspec.Struct):
    study: str | None = None
    benchmark: str | None = None


Search = Callable[[str, Sequence[str]], Iterable[bytes | None]]
"""Given a pseudonym and the objects of an entry that has it, yields what may be its name's file."""


class Names:
    """Puts names back into entries as they are read. One that is not held stays a pseudonym."""

    def __init__(self, search: Search = lambda pseudonym, objects: ()) -> None:
        self._search = search
        self._known: dict[str, str] = {}
        """Each name, by its pseudonym and by itself."""
        self._waiting: dict[str, list[msgspec.Struct]] = {}
        """The entries that still have a pseudonym, by that."""

    def learn(self, files: Iterable[bytes | None]) -> None:
        """Take in names' files. Each is filed under its own digest, so none can mislead."""
        for found in filter(None, map(_FILE.fullmatch, filter(None, files))):
            name, alias = found[1].decode(), _PSEUDONYM + digest_of(found[0])
            self._known[name] = self._known[alias] = name
            for entry in self._waiting.pop(alias, ()):
                self._rename(entry)

    def resolve(self, entry: msgspec.Struct, objects: Sequence[str]) -> None:
        for field in _naming_fields(type(entry)):
            value = getattr(entry, field)
            if name := self._known.get(value):
                setattr(entry, field, name)
            elif value in self._waiting:
                self._waiting[value].append(entry)
            elif value:
                self._resolve_new(entry, objects)
                return

    def _resolve_new(self, entry: msgspec.Struct, objects: Sequence[str]) -> None:
        for name in names_in(entry):
            if not is_pseudonym(name):
                # Format 1 has plain names, and its entries are of the same study as later ones.
                self.learn([name_file(name)])
            elif name not in self._known and name not in self._waiting:
                self.learn(self._search(name, objects))
            if is_pseudonym(name) and name not in self._known:
                self._waiting.setdefault(name, []).append(entry)
        self._rename(entry)

    def _rename(self, entry: msgspec.Struct) -> None:
        for field, value in renamed(entry, lambda name: self._known.get(name, name)).items():
            setattr(entry, field, value)
