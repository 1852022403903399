"""Choosing the rows that belong to a study, and naming those at fault."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.tables.batch import FILE, ROW, Batch
from foreseal.tables.cells import by_distinct
from foreseal.tables.repeats import counted

Row = dict[str, Any]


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
    if planned:
        meant = {_loosely(name): name for name in planned}
        others = set(rows["series"].unique()) - set(planned)
        mangled = [name for name in others if _loosely(name) in meant]
        refuse_rows(
            rows.filter(is_among(rows["series"], mangled)) if mangled else rows.clear(),
            "A series is spelled differently from the plan.",
            lambda row: f"{row['series']!r}, where the plan has {meant[_loosely(row['series'])]!r}",
            hint="spell it as the plan does; spreadsheets drop leading zeros except from text",
        )
    return rows


def _loosely(name: str) -> str:
    return re.sub(r"^0+(?=[0-9])|(?<=[0-9])\.0$", "", name.casefold())
