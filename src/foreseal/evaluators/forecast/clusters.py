"""The cluster of each series, from the column of the outcomes that the plan names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.shared.intake import is_among
from foreseal.stats.ranking import Ints
from foreseal.tables import Column
from foreseal.tables.reader import read_batches
from foreseal.tables.sources import table_files

CLUSTERS = pl.Schema({"series": pl.String(), "cluster": pl.String()})
_LAYOUT = (
    Column("series", "text", aliases=("unique_id", "location")),
    Column("cluster", "text"),
)
_NAMED = 20


def read_clusters(spec: ForecastSpec, files: Mapping[str, Path]) -> pl.DataFrame | None:
    """Return a row for each series, or None if the plan has no clusters."""
    header, declared = spec.protocol.bootstrap.cluster, spec.reading_outcomes
    if header is None:
        return None
    columns = {name: given for name, given in declared.columns.items() if name == "series"}
    declared = replace(declared, columns=columns | {"cluster": header})
    parts = [
        batch.typed().select(CLUSTERS.names()).unique().cast(pl.String)
        for batch in read_batches(table_files(files), declared, _LAYOUT)
    ]
    found = pl.concat([pl.DataFrame(schema=CLUSTERS), *parts]).unique().sort("series", "cluster")
    if spec.protocol.series:
        found = found.filter(is_among(found["series"], spec.protocol.series))
    split = found.filter(pl.col("series").is_duplicated())["series"].unique(maintain_order=True)
    if len(split):
        raise InvalidInput(
            f"The column {header!r} puts {len(split):,} series in more than one cluster.",
            [f"the series {name!r}" for name in split.head(_NAMED)],
            hint="give all the rows of a series the same cluster",
        )
    return found


def cluster_numbers(clusters: pl.DataFrame | None, series: Sequence[str]) -> Ints | None:
    """Number each series' cluster from 0. One that only the inputs hold is never scored."""
    if clusters is None:
        return None
    numbers = clusters["cluster"].rank("dense").cast(pl.Int64) - 1
    found = pl.Series(series).replace_strict(clusters["series"], numbers, default=0)
    return found.cast(pl.Int64).to_numpy()
