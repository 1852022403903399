"""Finding which of a table's columns name its rows, and which were measured."""

import re
import zlib
from collections.abc import Sequence

import msgspec
import numpy as np

from foreseal.tables.fingerprints import TEXT, Floats, Hashes, hash_numbers, in_seconds, mix
from foreseal.tables.information import (
    CONCLUSIVE,
    NEARLY_ALL,
    SUSPICIOUS,
    Places,
    distinct_share,
    information,
    run_starts,
    unkeyed_bits,
)
from foreseal.tables.samples import Sample, row_sums

_ID_HEADER = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|item)$|^$|^id[\W_]|^(subject|patient|participant|case)$)"
    r"|[a-z]I[dD]$"
)
_TIME_HEADER = re.compile(r"time|date|year|month|week|day|step|period", re.IGNORECASE)
_PUBLISHED = re.compile(r"as.?of|available|issue|publish|release|vintage", re.IGNORECASE)
_EPOCH_SECONDS = 3e8, 4e9
"""Whole numbers that all lie between these, in 1979 and 2096, are taken for times."""
NO_KEY = -TEXT
"""Stands for a key that is blank, or for text that reads as infinity or 0: 12e4567, 0e12."""
_KEY_COLUMNS = 32
"""A key is sought among this many columns at each end of a wider table."""
_PROBES = 256


class Table(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """Sampled rows, series by series, and within a series in the order of a numeric key."""

    columns: list[str]
    cells: Floats
    """By column: the measured ones or, in a table without any, whatever is not its key."""
    measured: bool
    keyed: bool
    keys: Floats
    """Each row's time or id. In a table without a key, its place."""
    by_key: Places
    """The rows in the order of their keys."""
    series: Places
    """The number of each row's series."""
    names: Hashes
    """By series, a hash of the cells that tell it from the others."""
    repeats_keys: bool
    """Whether rows can be equal in every cell of the key, as with a file for each model."""
    sums: Hashes
    """The sum of the hashes of each row's cells."""
    bodies: Hashes
    """The part of that sum which is neither the key nor constant."""
    files: Places
    probes: Places
    """A few rows for a first look: some at random, and some with rare values."""
    sampled: bool

    def __len__(self) -> int:
        return len(self.keys)

    def rows_of(self, series: int) -> Places:
        return np.arange(*self.series.searchsorted([series, series + 1]))

    def in_time_order(self, rows: Places) -> Places:
        """Return these rows with those of one time together, whatever their series."""
        if len(self.names) == 1 or self.keys.max() >= TEXT:
            return rows
        return rows[self.keys[rows].argsort(kind="stable")]

    def bits(self, rows: Places) -> float:
        """Estimate the information in these rows, though not far beyond what is ever needed."""
        rows = np.sort(rows)
        # Where whole rows repeat, the columns may well repeat each other.
        are_independent = distinct_share(self.bodies[rows]) > 0.5
        bits, enough = 0.0, 4 * CONCLUSIVE + 32 * len(rows)
        for column in self.cells[:256]:
            own = information(column[rows])
            bits = bits + own if are_independent else max(bits, own)
            if bits > enough:
                break
        return bits

    def evidence(self, rows: Places) -> float:
        """Return the bits that another table shows by holding these rows, in any order."""
        bits = self.bits(rows)
        if self.keyed or not len(rows):
            return bits
        distinct = len(np.unique(self.sums[rows]))
        # Few rows cannot show how seldom rows repeat, but their digits can.
        if distinct == len(self) and bits >= 12 * distinct:
            return bits
        return min(bits, unkeyed_bits(distinct, distinct, self.sums))


def arrange(
    sample: Sample, file_names: Sequence[str], key: tuple[str, list[str]] | None = None
) -> Table:
    """Arrange a sample by its key: a column of times or ids, and the columns that name series."""
    cells, sums, files = sample.rows()
    highest, lowest = np.fmax.reduce(cells, axis=1), np.fmin.reduce(cells, axis=1)
    varying = np.flatnonzero(highest > lowest).tolist()
    ends = varying[:_KEY_COLUMNS] + varying[_KEY_COLUMNS:][-_KEY_COLUMNS:]
    for place in ends:
        if _EPOCH_SECONDS[0] < lowest[place] and highest[place] < TEXT:
            first, last = in_seconds(np.array([lowest[place], highest[place]]))
            is_whole = not (cells[place, :4096] % 1 > 0).any()
            if is_whole and _EPOCH_SECONDS[0] < first <= last < _EPOCH_SECONDS[1]:
                sample.times.add(sample.columns[place])
    naming = [place for place in ends if _names_rows(sample, place, cells[place], varying[0])]
    # A first column of whole numbers in no order may be ids or outcomes, so it serves as both.
    doubtful = [
        place
        for place in varying[:1]
        if not key and place not in naming and not (cells[place, :4096].clip(0, TEXT) % 1 > 0).any()
    ]
    if key:
        axis: int | None = sample.columns.index(key[0])
        groups, by_file = [sample.columns.index(name) for name in key[1]], False
    elif len(cells) > 1 and varying:
        axis, groups, by_file = _find_key(sample, cells, sums, files, naming + doubtful, ends)
    else:
        axis, groups, by_file = None, [], False

    names = hash_numbers(cells[groups]).sum(axis=0)
    keys = np.arange(len(sums), dtype=float)
    if axis is not None:
        keys = np.nan_to_num(cells[axis], nan=NO_KEY, posinf=NO_KEY, neginf=NO_KEY)
        keys = np.where(keys == 0, NO_KEY, keys) if highest[axis] >= TEXT else in_seconds(keys)
    repeats_keys = by_file or bool(key and distinct_share(hash_numbers(keys) + names) < NEARLY_ALL)
    if by_file:
        names += mix(np.array([zlib.crc32(name.encode()) for name in file_names], np.uint64))[files]
    order = by_key = np.argsort(keys, kind="stable")
    if keys.max() >= TEXT:
        order = np.arange(len(keys))
    if groups or by_file:
        order = order[np.argsort(names[order], kind="stable")]
    starts = run_starts(names[order])
    series = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))

    rest = [place for place in varying if place != axis and place not in groups]
    hashed = len(rest)
    if axis in doubtful:
        rest += doubtful
    body = (cells if rest == list(range(len(cells))) else cells[rest]).take(order, axis=1)
    bodies = row_sums(body[:hashed])
    body[np.abs(body) > TEXT * 2**32] = np.nan
    measured = [
        number
        for number, place in enumerate(rest)
        if key or place not in ends or _is_measured(sample, place, body[number], series)
    ]
    kept = body[measured] if 0 < len(measured) < len(rest) else body
    return Table(
        columns=[sample.columns[rest[number]] for number in measured or range(len(rest))],
        cells=kept,
        measured=bool(measured),
        keyed=axis is not None,
        keys=keys[order],
        by_key=places[by_key],
        series=series,
        names=names[order[starts]],
        repeats_keys=repeats_keys,
        sums=sums[order],
        bodies=bodies,
        files=files[order],
        probes=_probes(kept),
        sampled=sample.kept < sample.seen,
    )


def _names_rows(sample: Sample, place: int, cells: Floats, first: int) -> bool:
    """Tell whether a column could be part of a key: times, text, or numbers that look like ids."""
    name = sample.columns[place]
    cells = cells[np.abs(cells) <= TEXT * 2**32][:4096]
    if name in sample.blobs or not len(cells):
        return False
    if name in sample.times or _ID_HEADER.search(name) or cells.max() >= TEXT or _counts(cells):
        return True
    if (cells != np.rint(cells)).any():
        return False
    if place == first and (np.diff(cells) >= 0).all():
        return True
    if _TIME_HEADER.fullmatch(name):
        return _counts(np.sort(cells))
    return _counts(np.sort(cells)) and distinct_share(cells) > NEARLY_ALL


def _counts(cells: Floats) -> bool:
    """Tell whether a column mostly moves by one step, as ids, hours and weekdays do."""
    cells = cells[np.abs(cells) < TEXT]
    values = cells[run_starts(cells)]
    steps = np.diff(values)
    if len(steps) < 2 or len(np.unique(values)) < 3:
        return False
    usual = np.sort(steps)[len(steps) // 2]
    return bool((np.abs(steps - usual) <= 0.02 * abs(usual)).mean() > 2 / 3)


def _find_key(
    sample: Sample, cells: Floats, sums: Hashes, files: Places, naming: list[int], ends: list[int]
) -> tuple[int | None, list[int], bool]:
    """Return the column of times or ids, those that name series, and whether files do so too."""
    if not naming:
        return None, [], False
    levels = {place: _count(cells[place]) for place in naming}
    rows = _count(sums)

    def fitness(place: int) -> tuple[int, ...]:
        name = sample.columns[place]
        is_time = name in sample.times
        is_unique, is_id = levels[place] >= rows, bool(_ID_HEADER.search(name))
        # Beside the times of publication, those that were measured lie on a grid.
        is_grid = is_time and _counts(np.unique(cells[place])) and not _PUBLISHED.search(name)
        return is_unique and (is_time or is_id), is_grid, is_time, is_unique, is_id, levels[place]

    axis = max(naming, key=fitness)
    if 2 * rows < len(sums):
        repeats = np.unique(sums + files.astype(np.uint64), return_counts=True)[1]
        if repeats.mean() > 2 and repeats.std() > 0.5:
            return None, [], False  # Rows repeat as chance has it, so nothing names them.
    if levels[axis] >= rows and (len(ends) > 1 or rows == len(sums)):
        return axis, [], False

    # Keys are told apart within a draw of whole times or ids, which shows every repeat.
    keys = hash_numbers(cells[axis])
    share = max(16 / levels[axis], 20_000 / len(keys))
    drawn = np.flatnonzero(keys / 2.0**64 <= share)
    keys, rows, distinct = keys[drawn], _count(sums[drawn]), _count(keys[drawn])
    options = {place: hash_numbers(cells[place, drawn]) for place in ends if place != axis}
    options[-1] = files[drawn].astype(np.uint64)
    widths = {place: _count(hashes) for place, hashes in options.items()}
    groups: list[int] = []
    while distinct < rows:
        gains = []
        for place in options.keys() - groups:
            # A key that took every column would say only that the rows differ.
            if 2 * widths[place] > rows or set(ends) <= {axis, place, *groups}:
                continue
            gained = _count(mix(keys) + options[place])
            # Labels and counts also tell rows apart, but only a series does so as a full grid.
            is_name = place in naming or place == -1
            is_grid = gained >= 0.75 * distinct * widths[place] and gained > distinct
            # Or it parts every one of so many rows that chance would leave dozens together.
            together = (rows - distinct) * rows / distinct / 2 / max(1, widths[place])
            is_grid = is_grid or (gained == len(drawn) and together >= SUSPICIOUS)
            if is_grid or (is_name and gained >= distinct / NEARLY_ALL):
                gains.append((min(gained, rows), place != -1, is_name, -widths[place], place))
        if not gains:
            break
        distinct, *_, place = max(gains)
        keys = mix(keys) + options[place]
        groups.append(place)
    if distinct < NEARLY_ALL * rows or (len(ends) == 1 and rows < len(drawn)):
        return None, [], False
    return axis, [place for place in groups if place != -1], -1 in groups


def _count(cells: Floats | Hashes) -> int:
    return len(run_starts(np.sort(cells[cells == cells])))


def _is_measured(sample: Sample, place: int, cells: Floats, series: Places) -> bool:
    """Tell a measurement from a second id, a calendar, a design or a property of the series."""
    name = sample.columns[place]
    if name in sample.blobs:
        return True
    if name in sample.times or _ID_HEADER.search(name):
        return False
    known = np.flatnonzero(~np.isnan(cells))
    changes = known[run_starts(cells[known])[1:]]
    if not (series[changes] == series[changes - 1]).any() and 2 * series[-1] < len(series):
        return False
    cells = cells[known[:4096]]
    if cells.max() >= TEXT:
        return distinct_share(cells) <= 0.5
    return not _counts(cells)


def _probes(cells: Floats) -> Places:
    rows = cells.shape[1]
    if rows <= 2 * _PROBES:
        return np.arange(rows)
    drawn = (mix(np.arange(_PROBES, dtype=np.uint64)) % np.uint64(rows)).astype(np.int64)
    parts = [drawn]
    for column in cells[:_KEY_COLUMNS]:
        usual = np.sort(column[drawn])[_PROBES // 2]
        if (column[drawn] == usual).mean() > NEARLY_ALL:
            rare = np.flatnonzero(column != usual)
            parts.append(rare[:: len(rare) // _PROBES + 1])
    return np.unique(np.concatenate(parts))
