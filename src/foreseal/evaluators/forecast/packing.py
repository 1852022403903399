"""Predictions as a stored Parquet file, which is small even for one round of a few teams.

A forecast's quantiles become whole numbers of its last decimal place, and each is stored as its
step from the one before. That loses nothing, and compresses far better than the floats do.
"""

import io
import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreseal.evaluators.forecast.layouts import PROVENANCE, PROVENANCE_TIMES
from foreseal.evaluators.shared.threads import in_threads
from foreseal.stats.inference import Floats
from foreseal.tables.instants import INSTANT

Part = tuple[int, int | None]
"""A first row, and a number of rows."""
WHOLE: Part = (0, None)

_STEPS, _DECIMALS = "steps", "decimals"
_QUANTILE = re.compile(r"q[0-9]+")
_SCALES = np.array([float(10**places) for places in range(13)])
_BITS = -1
"""In place of the decimals, where a forecast's numbers are the bits of its floats."""
_BLOCK_CELLS = 1 << 17
_PART_ROWS, _PART_CELLS = 250_000, 1_000_000
_UNLESS_EMPTY = {
    **{name: INSTANT if name in PROVENANCE_TIMES else pl.Categorical() for name in PROVENANCE},
    "point": pl.Float64(),
}


def pack(rows: pl.DataFrame) -> bytes:
    empty = [name for name in _UNLESS_EMPTY if name in rows and not rows[name].count()]
    stored, content = rows.drop(empty), io.BytesIO()
    if quantiles := list(filter(_QUANTILE.fullmatch, rows.columns)):
        given = rows.select(quantiles)
        parts = in_threads("Packing", _as_steps, [given[rows] for rows in _blocks(*given.shape)])
        packed = pl.concat(parts, how="vertical_relaxed", rechunk=True)
        stored = stored.drop(quantiles).hstack(packed)
    size = _part_rows(rows.columns)
    stored.write_parquet(content, compression_level=1, statistics=False, row_group_size=size)
    return content.getvalue()


def parts_of(rows: int, columns: Sequence[str]) -> list[Part]:
    """Split so many rows into the parts that are stored together and scored at once."""
    size = _part_rows(columns)
    return [(start, size) for start in range(0, rows or 1, size)]


def _part_rows(columns: Sequence[str]) -> int:
    quantiles = sum(bool(_QUANTILE.fullmatch(name)) for name in columns)
    return min(_PART_ROWS, _PART_CELLS // (quantiles or 1) + 1)


def count_rows(content: bytes) -> int:
    return int(pl.scan_parquet(content).select(pl.len()).collect().item())


def unpack(
    content: bytes, columns: Sequence[str] | None = None, part: Part = WHOLE
) -> pl.DataFrame:
    """Return these columns, or all. Format 1 stored each of them as it is."""
    scan = pl.scan_parquet(content)
    stored = scan.collect_schema().names()
    if columns is not None:
        has_quantiles = any(map(_QUANTILE.fullmatch, columns))
        needed = {*columns, *((_STEPS, _DECIMALS) if has_quantiles else ())}
        stored = [name for name in stored if name in needed]
    rows = scan.select(stored).slice(*part).collect()
    if _STEPS in rows:
        values = _as_floats(rows[_STEPS].to_numpy(), rows[_DECIMALS].to_numpy())
        quantiles = [pl.Series(f"q{n}", own, nan_to_null=True) for n, own in enumerate(values)]
        rows = rows.drop(_STEPS, _DECIMALS).hstack(quantiles)
    absent = [name for name in _UNLESS_EMPTY if name not in rows and name in (columns or [name])]
    rows = rows.with_columns(pl.lit(None, _UNLESS_EMPTY[name]).alias(name) for name in absent)
    if columns is None:
        last = [*_UNLESS_EMPTY, *filter(_QUANTILE.fullmatch, rows.columns)]
        return rows.select(pl.exclude(last), *last)
    return rows.select(columns)


def _blocks(rows: int, columns: int) -> list[slice]:
    """Split a table's rows, so that each part's arithmetic stays in the processor's cache."""
    size = max(1, _BLOCK_CELLS // columns)
    return [slice(start, start + size) for start in range(0, rows or 1, size)]


def _as_steps(quantiles: pl.DataFrame) -> pl.DataFrame:
    """Pack a row for each forecast. Steps that fit in 32 bits are written and read faster so."""
    whole, decimals = _as_whole(quantiles.to_numpy(order="c"))
    steps = np.diff(whole, axis=1, prepend=0)
    narrow = steps.astype(np.int32)
    return pl.DataFrame({_DECIMALS: decimals, _STEPS: narrow if (narrow == steps).all() else steps})


def _as_whole(values: Floats) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """Return each row as whole numbers, with the fewest decimals that give its floats back."""
    whole, decimals = values.view(np.int64).copy(), np.full(len(values), _BITS, np.int8)
    pending = np.arange(len(values))
    for places, scale in enumerate(_SCALES):
        # One quantile rules out most rows, at a fraction of the cost.
        likely = pending[_scaled(values[pending, -1], scale)[1]]
        scaled, is_exact = _scaled(values[likely], scale)
        fits = is_exact.all(axis=1)
        whole[likely[fits]], decimals[likely[fits]] = scaled[fits], places
        if not len(pending := pending[decimals[pending] == _BITS]):
            break
    return whole, decimals


def _scaled(values: Floats, scale: float) -> tuple[Floats, NDArray[np.bool_]]:
    with np.errstate(over="ignore"):
        scaled = np.rint(values * scale)
    return scaled, (scaled / scale == values) & (np.abs(scaled) < 2**53)


def _as_floats(steps: NDArray[np.signedinteger], decimals: NDArray[np.int8]) -> Floats:
    """Return a row for each level."""
    values = np.empty(steps.shape[::-1])
    for block in _blocks(*steps.shape):
        whole, places = steps[block].T.astype(np.int64, order="C"), decimals[block]
        for level, below in zip(whole[1:], whole, strict=False):
            level += below
        np.divide(whole, _SCALES[places], out=values[:, block])
        if (are_bits := places == _BITS).any():
            np.copyto(values[:, block], whole.view(np.float64), where=are_bits)
    return values
