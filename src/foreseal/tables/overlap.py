"""Recognising a table that was seen before, however it was saved since.

A row's hash mixes the sum of its cells' hashes, so it ignores the order and names of columns.
"""

import hashlib
import io
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.errors import InvalidInput
from foreseal.tables.cell_hashes import Hashes, hash_cells, mix
from foreseal.tables.sources import is_named_as_table, opened
from foreseal.tables.structured import BATCH_ROWS
from foreseal.tables.undeclared import INDEX, frames_of

SUBSTANTIAL = 0.2
SAMPLE_ROWS = 1 << 19
_ALL = np.iinfo(np.uint64).max
_FEWEST_SHARED = 3
_MOST_LABEL_COLUMNS = 8
_LABEL_AGREEMENT = 0.03
"""A column is label-like if two of its cells agree at least this often."""
_EVIDENCE = 7.0
"""The log likelihood ratio that chance reaches about once in 10,000 times."""
_BUCKETS = np.arange(64, dtype=np.uint64) << np.uint64(58)


@dataclass(frozen=True, eq=False)
class RowSet:
    fingerprint: str
    """Of every row, repeats included."""
    sums: Hashes
    """The distinct rows whose hash is at most `ceiling`, in that order: all, or a sample."""
    ceiling: int
    counts: NDArray[np.uint32]
    labels: Hashes
    """For each label-like column, the hash of each row's cell."""

    @cached_property
    def rows(self) -> Hashes:
        return mix(self.sums)

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        heading = np.array([self.fingerprint, str(self.ceiling)])
        for array in (heading, self.sums, self.counts, self.labels):
            np.save(stream, array)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "RowSet":
        stream = io.BytesIO(content)
        (fingerprint, ceiling), sums, counts, labels = (np.load(stream) for _ in range(4))
        return cls(str(fingerprint), sums, int(ceiling), counts, labels)

    def up_to(self, ceiling: int) -> "RowSet":
        end = self.rows.searchsorted(np.uint64(ceiling), side="right")
        parts = self.sums[:end], ceiling, self.counts[:end], self.labels[:, :end]
        return RowSet(self.fingerprint, *parts)


def row_set_of_file(path: Path, name: str) -> RowSet | None:
    """None if the file is no table, or has no rows."""
    if not is_named_as_table(name):
        return None
    try:
        with opened(path, name) as stream:
            return _row_set(frames_of(stream, name))
    except (InvalidInput, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None


def row_set_of_frame(frame: pl.DataFrame) -> RowSet | None:
    return _row_set(frame.iter_slices(BATCH_ROWS))


def shares_rows(one: RowSet, other: RowSet, share: float = SUBSTANTIAL) -> bool:
    """Whether this share of the smaller table's distinct rows are in the other, beyond chance."""
    ceiling = min(one.ceiling, other.ceiling)
    small, large = sorted((one.up_to(ceiling), other.up_to(ceiling)), key=lambda s: len(s.rows))
    _, in_small, in_large = np.intersect1d(small.rows, large.rows, True, return_indices=True)
    size, shared = len(small.rows), len(in_small)
    if shared < max(_FEWEST_SHARED, share * size):
        return False
    chance = _chance_of_any_row(large.counts)
    noise = 3 * np.sqrt(size * chance * (1 - chance))
    if shared - chance * size <= max(noise, share * size * (1 - chance) - 1e-9):
        return False
    for labels in small.labels if len(large.labels) else ():
        agreement = (large.labels[:, in_large] == labels[in_small]).mean(axis=1)
        if agreement.max() > 0.9:
            pair = (small.sums, labels), (large.sums, large.labels[agreement.argmax()])
            if shared - _lucky_labels(*pair, sampled=ceiling / _ALL) < share * size:
                return False
    return True


def _chance_of_any_row(counts: NDArray[np.uint32]) -> float:
    """Where rows repeat by nature, fresh data repeats them too (Good and Turing's estimate)."""
    tally = np.bincount(np.minimum(counts, 1000))[:1000]
    if len(counts) >= 20 and tally.max(initial=0) > 0.9 * len(counts):
        return 1 - float(tally.max() / len(counts))  # The table was merely written out again.
    return 1 - float((counts == 1).sum() / counts.sum())


def _lucky_labels(
    one: tuple[Hashes, Hashes], other: tuple[Hashes, Hashes], sampled: float
) -> float:
    """Of the rows that match, how many only drew the same label again for the same key.

    The key is the rest of the row. Cohen's kappa estimates the share of labels that were copied.
    """
    keyed = []
    for sums, labels in (one, other):
        keys, places, counts = np.unique(sums - labels, return_index=True, return_counts=True)
        keyed.append((keys[counts == 1], labels[places[counts == 1]]))
    _, first, second = np.intersect1d(keyed[0][0], keyed[1][0], True, return_indices=True)
    values, codes = np.unique([keyed[0][1][first], keyed[1][1][second]], return_inverse=True)
    ours, theirs = codes.reshape(2, -1)
    agrees = ours == theirs
    if agrees.all():
        return 0.0
    # Rows that differ have two hashes, and a sample holds both less often than one.
    weights = np.where(agrees, 1, 1 / sampled)
    total, agreed = weights.sum(), float(agrees.sum())
    tallies = [np.bincount(side, weights, len(values)) for side in (ours, theirs)]
    expected = tallies[0] @ tallies[1] / total
    kappa = (agreed - expected) / (total - expected)
    if kappa <= 0:
        return agreed
    others_like_it = ((tallies[0] + tallies[1])[ours[agrees]] / 2 - 0.9) / total
    evidence = np.log(kappa / others_like_it + 1 - kappa).sum()
    evidence += (total - agreed) * np.log1p(-kappa)
    return float(agreed - kappa * total) if evidence >= _EVIDENCE else agreed


def _row_set(frames: Iterable[pl.DataFrame]) -> RowSet | None:
    runs: list[NDArray[np.int64]] = []
    sample: list[Hashes] = []
    ceiling = int(_ALL)
    with tempfile.SpooledTemporaryFile(64 << 20) as spool:
        for table in _hashed(frames):
            rows = np.sort(table[0])
            runs.append(spool.tell() + 8 * np.append(rows.searchsorted(_BUCKETS), len(rows)))
            spool.write(rows.astype("<u8").tobytes())
            sample.append(table[:, table[0] <= np.uint64(ceiling)])
            if sum(part.shape[1] for part in sample) > 2 * SAMPLE_ROWS:
                kept, ceiling = _thinned(sample, ceiling)
                sample = [kept]
        if not spool.tell():
            return None
        kept, ceiling = _thinned(sample, ceiling)
        digest, counts = hashlib.sha256(), []
        for rows in _in_order(spool, runs):
            digest.update(rows.tobytes())
            counts.append(np.unique(rows[rows <= np.uint64(ceiling)], return_counts=True)[1])
    tally = np.concatenate(counts).astype(np.uint32)
    return RowSet(f"rows1:{digest.hexdigest()}", kept[1], ceiling, tally, kept[2:])


def _thinned(parts: list[Hashes], ceiling: int) -> tuple[Hashes, int]:
    """The distinct rows with the lowest hashes, which two tables choose alike."""
    table = np.concatenate(parts, axis=1)
    table = table[:, table[0].argsort()]
    table = table[:, np.append(True, table[0, 1:] != table[0, :-1])]
    if table.shape[1] > SAMPLE_ROWS:
        table, ceiling = table[:, :SAMPLE_ROWS], int(table[0, SAMPLE_ROWS - 1])
    return table, ceiling


def _in_order(spool: IO[bytes], runs: list[NDArray[np.int64]]) -> Iterator[Hashes]:
    """Merge the sorted runs a bucket at a time, so that a huge table is never held whole."""
    step = 1 if len(runs) > 1 else len(_BUCKETS)
    for bucket in range(0, len(_BUCKETS), step):
        parts = []
        for offsets in runs:
            spool.seek(offsets[bucket])
            parts.append(spool.read(offsets[bucket + step] - offsets[bucket]))
        yield np.sort(np.frombuffer(b"".join(parts), "<u8"))


def _hashed(frames: Iterable[pl.DataFrame]) -> Iterator[Hashes]:
    """For each frame, its rows' hashes, their sums, and the hashes of its label-like columns."""
    labels: list[str] | None = None
    keeps_index = True
    for frame in frames:
        if frame.is_empty() or not frame.width:
            continue
        rows, index = np.zeros((2, len(frame)), np.uint64)
        found: dict[str, Hashes] = {}
        is_measured = False
        for column in frame:
            hashes, has_fractions = hash_cells(column)
            if column.name == INDEX:
                index = hashes
                continue
            rows += hashes
            is_label = _is_label_like(hashes) if labels is None else column.name in labels
            is_measured |= has_fractions and not is_label
            if is_label and len(found) < _MOST_LABEL_COLUMNS:
                found[column.name] = hashes
        if labels is None:
            # Rows that share a measurement did not match by luck, whatever their labels.
            labels = [] if is_measured else list(found)
            keeps_index = not index.any() or 2 * len(np.unique(rows)) < len(rows)
        is_filled = rows != 0
        if is_filled.any():
            columns = [found.get(name, np.zeros_like(rows)) for name in labels]
            sums = rows + index if keeps_index else rows
            table = np.stack([mix(sums), sums, *columns])
            yield table if is_filled.all() else table[:, is_filled]


def _is_label_like(hashes: Hashes) -> bool:
    spread = hashes[:: max(1, len(hashes) // 2000)]
    counts = np.unique(spread, return_counts=True)[1]
    return bool(counts @ (counts - 1) >= _LABEL_AGREEMENT * len(spread) * (len(spread) - 1))
