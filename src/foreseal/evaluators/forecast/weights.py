"""Each series' weight in the means, from the table that the plan pins."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.shared.extracts import Extract, Frames
from foreseal.evaluators.shared.intake import is_among, refuse_rows
from foreseal.evaluators.shared.near_misses import of_names
from foreseal.evaluators.shared.verdicts import UNWINNABLE
from foreseal.stats.inference import Floats
from foreseal.stats.means import effective_count
from foreseal.tables import Column
from foreseal.tables.batch import FILE
from foreseal.tables.reader import read_table
from foreseal.words import listed

_TABLE = "weights"
_SCHEMA = pl.Schema({"series": pl.String(), "weight": pl.Float64()})
_LAYOUT = (Column("series", "text", aliases=("unique_id", "location")), Column("weight", "number"))
_NAMED = 8


def read_weights(spec: ForecastSpec, folder: Path) -> pl.DataFrame | None:
    """Return a row for each series in the table, or None if the plan has no weights."""
    path, declared = spec.family.series_weights, spec.reading_membership
    if path is None:
        return None
    if not (folder / path).is_file():
        raise InvalidInput(f"family.series_weights must name one file, and {path} is none.")
    columns = {name: given for name, given in declared.columns.items() if name in _SCHEMA}
    table = read_table(folder / path, path, replace(declared, columns=columns), _LAYOUT)
    table = table.with_columns(pl.lit(path).alias(FILE), pl.col("series").cast(pl.String))
    weight = pl.col("weight")
    refuse_rows(
        table.filter(~weight.is_finite() | (weight < 0)),
        "A weight must be a finite number, and not negative.",
        lambda row: f"the series {row['series']!r}",
    )
    refuse_rows(
        table.filter(pl.col("series").is_duplicated()),
        "A series has more than one weight.",
        lambda row: f"the series {row['series']!r}",
    )
    if spec.protocol.series:
        table = table.filter(is_among(table["series"], spec.protocol.series))
    return table.select(_SCHEMA.names()).sort("series")


def weights_frames(spec: ForecastSpec, folder: Path) -> Frames:
    """Return the weights' part of an extract."""
    table = read_weights(spec, folder)
    return {} if table is None else {_TABLE: table}


def extracted_weights(spec: ForecastSpec, extract: Extract) -> pl.DataFrame | None:
    return extract.table(_TABLE, _SCHEMA) if spec.family.series_weights else None


def weights_of(table: pl.DataFrame | None, series: Sequence[str]) -> Floats | None:
    """Return each series' weight as a share of the largest. One without a row has none."""
    if table is None:
        return None
    weights = pl.Series(series).replace_strict(*table, default=0.0).cast(pl.Float64).to_numpy()
    return np.asarray(weights / (weights.max() or 1))


def require_weights(spec: ForecastSpec, folder: Path, held: Collection[str] | None) -> None:
    """Refuse weights that miss a series of the plan or its outcomes, or that allow no test."""
    table, path = read_weights(spec, folder), spec.family.series_weights
    if table is None:
        return
    series = sorted(spec.protocol.series or held or ())
    if not series:
        raise InvalidInput(
            f"{path} weights series, but neither the plan nor its outcomes name any.",
            hint="list them in protocol.series",
        )
    given = set(table["series"])
    if absent := [name for name in series if name not in given]:
        likely = of_names(absent, given.difference(series))
        raise InvalidInput(
            f"{path} has no weight for {listed(map(repr, absent), _NAMED)}.",
            [likely] if likely else [],
            hint="give every series a weight; 0 leaves one out",
        )
    weights = weights_of(table, series)
    assert weights is not None
    if not weights.any():
        raise InvalidInput(f"Every series has a weight of zero in {path}.")
    worth, least = int(effective_count(weights)), spec.least_units
    if spec.over_series and spec.candidates and worth < least:
        raise InvalidInput(
            UNWINNABLE,
            [f"{path}: its weights are worth {worth:,} equal series, and a test needs {least:,}"],
            hint="use more even weights, or more series",
        )
