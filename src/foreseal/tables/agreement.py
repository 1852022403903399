"""Deciding whether new data is the same as old, resembles it, or could be independent of it."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import islice

import msgspec
import numpy as np
from msgspec.structs import replace

from foreseal.records import Word
from foreseal.tables.columns import (
    FIRST_LOOK,
    Cells,
    Match,
    first_look,
    is_among,
    matches,
    series_within,
    shared_marks,
)
from foreseal.tables.fingerprints import HIGHEST_HASH, Hashes, mix
from foreseal.tables.information import (
    CONCLUSIVE,
    FINE,
    NEARLY_ALL,
    SUBSTANTIAL,
    SUSPICIOUS,
    Mask,
    Places,
    beyond_chance,
    distinct_share,
    unkeyed_bits,
)
from foreseal.tables.keyed import NO_KEY, Table
from foreseal.tables.sketches import Sketch
from foreseal.times import EPOCH

_MATCHES = 32
"""Further matches could only widen the times that are reported."""


class Likeness(Word):
    """How new data agrees with old."""

    IDENTICAL = "identical"
    ROWS = "rows"
    MOST_ROWS = "most_rows"
    COLUMN = "column"
    SOME_FILES = "some_files"


class Agreement(msgspec.Struct, frozen=True, kw_only=True):
    """What new data has in common with old."""

    likeness: Likeness
    certain: bool
    """Whether it is the same data, and does not merely resemble it."""
    covers: bool = False
    """Whether all of the new data lies in the old."""
    file: str | None = None
    column: str | None = None
    """What matched, as the new data names it."""
    ours: tuple[datetime, datetime] | None = None
    theirs: tuple[datetime, datetime] | None = None
    """The first and last times that agree, on a side that is a sketch of values with times."""


class _Rows(msgspec.Struct, frozen=True):
    """Whole rows that two tables share beyond chance."""

    ours: Cells
    theirs: Cells
    exact: bool
    """Whether no shared key has different rows."""
    bits: float


def compare(new: Sketch, old: Sketch) -> Agreement | None:
    """Return how two sketches agree, or None if independent data could agree as well."""
    if new.digest == old.digest:
        return Agreement(
            likeness=Likeness.IDENTICAL,
            certain=new.informative,
            covers=True,
            ours=times_of(new),
            theirs=times_of(old),
        )
    found = cache(lambda: list(islice(matches(new, old), _MATCHES)))
    rows = list(_shared_rows(new, old)) if _may_share_rows(new, old) or found() else []
    by_rows = _of_rows(new, old, rows) if rows else None
    if by_rows and by_rows.certain:
        return by_rows
    by_columns = _of_columns(new, old, found()) if found() else None
    if by_columns and by_columns.certain:
        return by_columns
    if by_rows and by_rows.likeness is Likeness.MOST_ROWS:
        # A column that agrees throughout says more than rows that agree where the rest happens to.
        agreed = max(len(each.ours.rows) for each in rows)
        if any(each.exact and NEARLY_ALL * len(each.ours.rows) > agreed for each in found()):
            return by_columns
    return by_rows or _of_files(new, old) or by_columns


def agree_on_shared_keys(new: Sketch, old: Sketch) -> bool:
    """Tell whether two sketches of values share some keys, and have equal values under all."""
    if not (new.of_values and old.of_values):
        return False
    [ours], [theirs] = new.tables, old.tables
    shared = np.intersect1d(ours.sums, theirs.sums)
    return bool(len(shared)) and not _in_conflict(ours, theirs, shared).any()


def times_of(sketch: Sketch, cells: Sequence[Cells] = ()) -> tuple[datetime, datetime] | None:
    """Return the first and last time of these cells, or of all, in a sketch of values."""
    if sketch.span is None:
        return None
    first, last = sketch.span
    if cells:
        [table] = sketch.tables
        keys = table.keys[np.concatenate([each.rows for each in cells])]
        # The ends of a sample stand for the ends of the whole.
        first = first if keys.min() == table.keys.min() else keys.min()
        last = last if keys.max() == table.keys.max() else keys.max()
    return EPOCH + timedelta(seconds=first), EPOCH + timedelta(seconds=last)


def _agreement(
    new: Sketch, old: Sketch, likeness: Likeness, found: Sequence[_Rows | Match]
) -> Agreement:
    first = found[0].ours
    is_named = first.column is not None and not new.of_values
    return Agreement(
        likeness=likeness,
        certain=False,
        file=new.file_name(first.table.files[first.rows[0]]),
        column=first.table.columns[first.column or 0] if is_named else None,
        ours=times_of(new, [each.ours for each in found]),
        theirs=times_of(old, [each.theirs for each in found]),
    )


# Whole rows


def _may_share_rows(new: Sketch, old: Sketch) -> bool:
    """Take a first look, which spares two large and unrelated sketches a full comparison."""
    fewer, more = sorted((new.rows, old.rows), key=len)
    if len(fewer) <= FIRST_LOOK:
        return True
    # Large tables of labels always share rows, and a copy among them shows as a column too.
    if all(
        table.measured and table.keyed and distinct_share(table.bodies[table.probes]) < 0.5
        for table in (*new.tables, *old.tables)
    ):
        return False
    looks = (first_look(fewer), more), (new.first_rows, old.rows), (old.first_rows, new.rows)
    return any(is_among(*look).any() for look in looks)


def _shared_rows(new: Sketch, old: Sketch) -> Iterator[_Rows]:
    fewer, more = sorted((new.rows, old.rows), key=len)
    shared = fewer[is_among(fewer, more)]
    if not len(shared):
        return
    theirs = _tables_holding(old, shared)
    for table, hashes in _tables_holding(new, shared):
        for other, other_hashes in theirs:
            if _is_list(table, new) and _is_list(other, old):
                continue
            if table.sampled or other.sampled or is_among(hashes, other_hashes).any():
                rows = _contained(table, other, new, old) or _rows_of(table, other)
                if rows:
                    yield rows


def _tables_holding(sketch: Sketch, shared: Hashes) -> list[tuple[Table, Hashes]]:
    """Return the tables that may have some of these rows, each with those in its sample."""
    held = []
    for table in sketch.tables:
        hashes = np.sort(mix(table.sums))
        hashes = hashes[is_among(hashes, shared)]
        if len(hashes) or table.sampled:
            held.append((table, hashes))
    return held


def _is_list(table: Table, sketch: Sketch) -> bool:
    """Tell whether a table only describes the data beside it, as a list of classes does."""
    beside = [other for other in sketch.tables if other is not table]
    if table.measured:
        return False
    is_smaller = len(table) < len(sketch.others) + sum(map(len, beside))
    return is_smaller or any(other.measured for other in beside)


def _contained(ours: Table, theirs: Table, new: Sketch, old: Sketch) -> _Rows | None:
    """Find all of one table among the other's rows, whichever columns each took for its key."""
    for part, whole, holder in ((ours, theirs, old), (theirs, ours, new)):
        hashes = mix(part.sums)
        rows = np.flatnonzero(hashes <= np.uint64(holder.ceiling))
        held = holder.rows if whole.sampled else np.sort(mix(whole.sums))
        if not len(rows) or not is_among(np.sort(hashes[rows]), held).all():
            continue
        bits = part.bits(rows)
        if not whole.keyed:
            distinct = len(np.unique(hashes[rows]))
            if bits < 2 * FINE * len(rows):
                bits = min(bits, unkeyed_bits(distinct, distinct, whole.sums))
        elif whole.repeats_keys and bits < FINE * len(rows):
            continue
        if bits >= SUSPICIOUS:
            within = np.flatnonzero(np.isin(whole.sums, part.sums))
            one = Cells(part, None, np.arange(len(part)))
            two = Cells(whole, None, within if len(within) else np.arange(len(whole)))
            return _Rows(one, two, True, bits) if part is ours else _Rows(two, one, True, bits)
    return None


def _rows_of(ours: Table, theirs: Table) -> _Rows | None:
    """Judge the rows that two tables share beside those in which they differ."""
    shared, here, there = np.intersect1d(ours.sums, theirs.sums, return_indices=True)
    if len(shared) < 2:
        return None
    agrees = np.isin(ours.sums, shared)
    rows = np.flatnonzero(agrees)
    one, two = Cells(ours, None, rows), Cells(theirs, None, np.sort(there))

    def bits_in(places: Places) -> float:
        others = np.sort(there[np.unique(shared.searchsorted(ours.sums[places]))])
        return max(ours.bits(places), theirs.bits(others))

    if ours.keyed and theirs.keyed and (ours.bodies[here] == theirs.bodies[there]).all():
        differs = _in_conflict(ours, theirs, shared)
        if not (ours.repeats_keys or theirs.repeats_keys):
            # Under a key that is blank or given twice, rows agree or differ by luck.
            is_clear = ~np.isin(
                ours.sums - ours.bodies, np.append(_unclear(ours), _unclear(theirs))
            )
            agrees, differs = agrees & is_clear, differs & is_clear
        compared = ours.in_time_order(np.flatnonzero(agrees | differs))
        bits = bits_in(np.flatnonzero(agrees))
        if (ours.repeats_keys or theirs.repeats_keys) and bits < FINE * len(rows):
            return None
        agreed = beyond_chance(
            agrees[compared], ours.bodies[compared], lambda places: bits_in(compared[places])
        )
        return None if agreed is None else _Rows(one, two, not differs.any(), bits)

    # Without a common key, it is what the rows hold beside their keys that must be rare.
    smaller, larger = sorted((ours, theirs), key=len)
    tried = len(np.unique(smaller.sums))
    bits = bits_in(np.sort(here))
    is_fine = bits >= 2 * FINE * len(shared)
    if not is_fine:
        bits = min(bits, unkeyed_bits(len(shared), tried, larger.bodies))
    if bits < SUSPICIOUS or (len(shared) < SUBSTANTIAL * tried and not is_fine):
        return None
    return _Rows(one, two, is_fine and not ours.keyed and not theirs.keyed, bits)


def _unclear(table: Table) -> Hashes:
    """Return the hashes of the keys that are blank, or that different rows have."""
    distinct = np.unique(table.sums, return_index=True)[1]
    keys, counts = np.unique((table.sums - table.bodies)[distinct], return_counts=True)
    return np.append(keys[counts > 1], (table.sums - table.bodies)[table.keys == NO_KEY])


def _in_conflict(ours: Table, theirs: Table, shared: Hashes) -> Mask:
    """Return which of our unshared rows have the key of one of their unshared rows."""
    their_keys = (theirs.sums - theirs.bodies)[~np.isin(theirs.sums, shared)]
    return ~np.isin(ours.sums, shared) & np.isin(ours.sums - ours.bodies, their_keys)


def _of_rows(new: Sketch, old: Sketch, found: list[_Rows]) -> Agreement:
    exact = [rows for rows in found if rows.exact]
    if not exact:
        return _agreement(new, old, Likeness.MOST_ROWS, found)
    # A table that both have beside tables that differ may be a mere reference.
    if not (
        _is_all(new, old, [rows.ours.table for rows in exact])
        or _is_all(old, new, [rows.theirs.table for rows in exact])
    ):
        return _agreement(new, old, Likeness.SOME_FILES, exact)
    return replace(
        _agreement(new, old, Likeness.ROWS, exact),
        certain=sum(rows.bits for rows in exact) >= CONCLUSIVE,
        covers=_holds_all(old, new),
    )


def _is_all(sketch: Sketch, other: Sketch, tables: list[Table]) -> bool:
    """Tell whether all else in a sketch is in the other too, or is a mere list."""
    rest = (table for table in sketch.tables if table not in tables and not _is_list(table, sketch))
    is_held = all(is_among(mix(table.sums), other.rows).all() for table in rest)
    return is_held and bool(is_among(sketch.others, other.others).all())


def _holds_all(old: Sketch, new: Sketch) -> bool:
    has_rows = new.ceiling == HIGHEST_HASH and is_among(new.rows, old.rows).all()
    return bool(has_rows and is_among(new.others, old.others).all())


# Columns and files


def _of_columns(new: Sketch, old: Sketch, found: list[Match]) -> Agreement:
    exact = [match for match in found if match.exact]
    for values, raw in ((new, old), (old, new)):
        if not (exact and values.of_values and not raw.of_values):
            continue
        # A match holds the values' table with its months spelled as the raw file's are.
        matched = exact[0].ours if values is new else exact[0].theirs
        if series_within(matched.table, [table for table in raw.tables if table.keyed]):
            agreement = _agreement(new, old, Likeness.ROWS, exact)
            return replace(
                agreement,
                certain=values.informative,
                covers=values is new,
                ours=times_of(new),
                theirs=times_of(old),
            )
    # Where each file is a series, only a pair of series shows that whole rows agree.
    for match in exact:
        ours, theirs = match.ours, match.theirs
        is_whole = (ours.table.sums[ours.rows] == theirs.table.sums[theirs.rows]).all()
        if is_whole and (ours.table.repeats_keys or theirs.table.repeats_keys):
            shared = np.intersect1d(ours.table.sums, theirs.table.sums)
            is_part = len(ours.rows) == len(ours.table) or len(theirs.rows) == len(theirs.table)
            if is_part and not _in_conflict(ours.table, theirs.table, shared).any():
                rows = _Rows(Cells(ours.table, None, ours.rows), theirs, True, _bits(match))
                agreement = _of_rows(new, old, [rows])
                return replace(
                    agreement, covers=agreement.covers and len(ours.rows) == len(ours.table)
                )
    return _agreement(new, old, Likeness.COLUMN, found)


def _bits(match: Match) -> float:
    return match.ours.table.bits(match.ours.rows)


def _of_files(new: Sketch, old: Sketch) -> Agreement | None:
    ours, _ = shared_marks(new.files, old.files)
    if not len(ours):
        return None
    return Agreement(
        likeness=Likeness.SOME_FILES,
        certain=False,
        covers=len(np.unique(ours)) == len(new.files.places) and _holds_all(old, new),
        file=new.file_name(ours.min()),
    )
