"""Recognising data that was seen before, under any name, order or registry."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from foreseal import limits
from foreseal.gate.session import Draft
from foreseal.store.log import Entry
from foreseal.store.state import State
from foreseal.study.footprint import Footprint
from foreseal.study.history import RELEASING, History, released_by

if TYPE_CHECKING:
    from foreseal.tables.overlap import RowSet


class RowLibrary:
    """Hashes of tables' rows. They could be guessed, so they stay in the state folder."""

    def __init__(self, state: State) -> None:
        self._files = state.files
        self._new: dict[str, RowSet] = {}
        self._share_rows = cache(self._compare)

    def add(self, row_sets: Iterable["RowSet | None"]) -> list[str]:
        found = {rows.fingerprint: rows for rows in row_sets if rows is not None}
        self._new |= found
        return sorted(found)

    def add_files(self, files: Mapping[str, str | Path]) -> list[str]:
        if not files:
            return []
        from foreseal.tables.overlap import row_set_of_file

        tables = (row_set_of_file(Path(path), name) for name, path in files.items())
        found = (rows for rows in tables if rows is not None)
        return self.add(islice(found, limits.ROW_COMPARED_FILES))

    def holds(self, fingerprint: str) -> bool:
        return fingerprint in self._new or self._files.exists(_key(fingerprint))

    def keep(self) -> None:
        for fingerprint, rows in self._new.items():
            if not self._files.exists(_key(fingerprint)):
                self._files.create(_key(fingerprint), rows.to_bytes())

    def related(self, data: Footprint, others: Iterable[Footprint]) -> Footprint:
        """`data`, with the tables among `others` whose rows it shares."""
        own = self._tables(data)
        candidates = {
            fingerprint
            for other in (others if own else ())
            if not other.same_content(data) and other.span.intersect(data.span)
            for fingerprint in self._tables(other)
        }
        akin = {other for other in candidates if any(self._share_rows(one, other) for one in own)}
        return replace(data, akin=data.akin | akin)

    def alike(self, one: Footprint, other: Footprint) -> bool:
        """Whether they overlap by content, whatever their sources are called."""
        shared = one.span.intersect(other.span)
        return shared is not None and self.related(one, [other]).same_content(other)

    def _tables(self, data: Footprint) -> list[str]:
        return [name for name in data.fingerprints if is_rows(name) and self.holds(name)]

    def _compare(self, one: str, other: str) -> bool:
        from foreseal.tables.overlap import RowSet, shares_rows

        first, second = (
            self._new[name]
            if name in self._new
            else RowSet.from_bytes(self._files.read(_key(name)))
            for name in (one, other)
        )
        return shares_rows(first, second)


def is_rows(fingerprint: str) -> bool:
    return fingerprint.startswith("rows1:")


def _key(fingerprint: str) -> str:
    return f"rows/{fingerprint.partition(':')[2]}"


def known_data(state: State, history: History) -> Iterator[Footprint]:
    """All that was pinned or released here, or released by this user anywhere."""
    for entry in history.all("plan") + history.all("vintage"):
        yield Footprint.from_json(entry["outcomes"])
    releasing = [entry for kind in RELEASING for entry in history.all(kind)]
    for entry in releasing + state.remembered_elsewhere(history.log):
        yield from released_by(entry)


def looks_to_import(state: State, history: History, outcomes: Footprint) -> list[Draft]:
    """This user's openings of the same content in other registries, as looks not logged yet."""
    imported = {look["imported"] for look in history.all("look")}
    return [
        _as_look(entry)
        for entry in state.remembered_elsewhere(history.log)
        if entry.digest not in imported
        and any(replace(data, source=None).overlaps(outcomes) for data in released_by(entry))
    ]


def _as_look(entry: Entry) -> Draft:
    # It belongs to no study here, so it counts against all whose results did not come first.
    fields = {
        "at": entry["at" if entry.kind == "look" else "time"],
        "releases": [release | {"source": None} for release in entry["releases"]],
        "note": None,
        "imported": entry.digest,
    }
    return Draft("look", None, fields)
