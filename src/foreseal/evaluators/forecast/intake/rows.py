"""Choosing the rows that belong to a study, and naming those at fault."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import polars as pl

from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.tables.batch import FILE, ROW, Batch
from foreseal.tables.cells import by_distinct
from foreseal.tables.repeats import counted

Row = dict[str, Any]
_OUTPUT_TYPES = ("quantile", "median", "mean", "sample", "pmf", "cdf")


def refuse_rows(
    rows: pl.DataFrame, message: str, cause: Callable[[Row], str], hint: str = ""
) -> None:
    if len(rows):
        shown = rows.head(PROBLEMS_SHOWN - 1).iter_rows(named=True)
        problems = [f"{row[FILE]}, row {row[ROW]}: {cause(row)}" for row in shown]
        raise InvalidInput(message, counted(problems, len(rows)), hint=hint)


def is_among(cells: pl.Series, names: Sequence[str]) -> pl.Series:
    return by_distinct(cells, lambda text: text.is_in(names)).fill_null(False)


def is_selected(batch: Batch, selection: Mapping[str, str]) -> pl.Series:
    """A hub leaves out a task column that has only one value, so an absent one selects all."""
    keep = pl.repeat(True, len(batch.cells), eager=True)
    tasks = batch.typed(selection)
    for name, value in selection.items():
        if name in tasks.columns:
            refuse_near_misses(tasks, name, [value])
            keep &= is_among(tasks[name], [value])
    return keep


def with_series(rows: pl.DataFrame, planned: Sequence[str] | None, batch: Batch) -> pl.DataFrame:
    """Name the series of a file that has only one, and refuse names that a program mangled."""
    if "series" not in rows.columns:
        if len(planned or ()) > 1 and len(rows):
            raise InvalidInput(
                f"{rows[FILE][0]} has no column 'series', and the study has several.",
                hint=f"add one, or {batch.declared.column_advice({'series': 'its header'})}",
            )
        return rows.with_columns(series=pl.lit(planned[0] if planned else "").cast(pl.Categorical))
    refuse_near_misses(rows, "series", planned or ())
    return rows


def refuse_near_misses(rows: pl.DataFrame, column: str, names: Sequence[str]) -> None:
    """Such rows would otherwise be left out as belonging to something else."""
    meant = {loosely(name): name for name in names}
    others = set(rows[column].unique().drop_nulls()) - set(names) if names else set()
    if near := [name for name in others if loosely(name) in meant]:
        refuse_rows(
            rows.filter(is_among(rows[column], near)),
            f"The column {column!r} spells a name differently from the plan.",
            lambda row: f"{row[column]!a}, where the plan has {meant[loosely(row[column])]!a}",
            hint="spell it as the plan does; spreadsheets drop leading zeros except from text",
        )


def loosely(name: str) -> str:
    """Without what spreadsheets and typists change: case, spacing, zeros and a full stop."""
    plain = " ".join(normalize("NFKC", name).casefold().split())
    return re.sub(r"^0+(?=[0-9])|(?<=[0-9])\.0$|\.$", "", plain)


def output_types(batch: Batch) -> pl.Series:
    given = batch.typed(["output_type"])
    types = by_distinct(given["output_type"], lambda text: text.str.to_lowercase())
    refuse_rows(
        given.filter(~types.is_in(_OUTPUT_TYPES)),
        "An output_type is not one of hubverse's.",
        lambda row: f"output_type {row['output_type'][:60]!r}",
        hint=f"write one of {', '.join(_OUTPUT_TYPES)}",
    )
    return types
