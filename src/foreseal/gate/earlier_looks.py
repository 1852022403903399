"""Openings of a plan's outcomes that the log does not show as such, to be logged as looks."""

from collections.abc import Iterator
from dataclasses import replace

from foreseal.gate.likeness import RowLibrary
from foreseal.gate.session import Draft
from foreseal.store.state import State
from foreseal.study.footprint import Footprint
from foreseal.study.history import History, released_by


def looks_to_import(
    state: State, history: History, outcomes: Footprint, rows: RowLibrary
) -> list[Draft]:
    """This user's rehearsals and openings elsewhere, and any under other names for the series."""
    content = replace(outcomes, source=None)
    imported = {e.fields.get("imported") or e.digest for e, _ in history.releases_of(content)}
    elsewhere, looks = state.remembered_elsewhere(history.log), []
    for entry in (*elsewhere, *(history.releasing if outcomes.span.series else ())):
        if entry.digest in imported or entry.fields.get("imported"):
            continue
        released = [replace(data, source=None) for data in released_by(entry)]
        seen = list(_renamed(content, released, rows))
        if entry.digest not in history.log.by_digest and any(map(content.overlaps, released)):
            seen += released
        if seen:
            at = entry["time"] if entry.kind in ("opening", "unsealing") else entry.fields.get("at")
            looks.append(look_at(seen, at, entry.digest))
    return looks


def _renamed(
    outcomes: Footprint, released: list[Footprint], rows: RowLibrary
) -> Iterator[Footprint]:
    """Series count as disjoint by name, which a code in place of a name must not exploit."""
    for data in released:
        times = outcomes.span.intersect(replace(data.span, series=None))
        if times and not outcomes.span.intersect(data.span) and rows.same_values(outcomes, data):
            yield outcomes.over(times)


def look_at(seen: list[Footprint], at: str | None, imported: str | None) -> Draft:
    # It belongs to no study, so it counts against all whose results did not come first.
    releases = [data.to_json() | {"role": "outcomes"} for data in seen]
    return Draft("look", None, {"at": at, "releases": releases, "note": None, "imported": imported})
