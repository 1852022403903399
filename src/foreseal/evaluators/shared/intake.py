"""Taking in users' tables: whose rows they are, and naming the rows that are at fault."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.evaluators.shared.near_misses import misspelled
from foreseal.tables.batch import FILE, ROW, Batch
from foreseal.tables.cells import by_distinct
from foreseal.tables.folders import is_partition
from foreseal.tables.repeats import counted

Row = dict[str, Any]
REPEATED = "repeated keys"
"""The reason for rows that the plan's `repeated_times` leaves out."""

_ROUND_AND_MODEL = re.compile(r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}-)?(.+?)(?:\.[A-Za-z]+){0,2}")


def refuse_rows(
    rows: pl.DataFrame, message: str, cause: str | Callable[[Row], str], hint: str = ""
) -> None:
    """Refuse the input if there are any `rows`, naming the first few by their file and number."""
    if rows.is_empty():
        return
    problems = []
    for row in rows.head(PROBLEMS_SHOWN - 1).iter_rows(named=True):
        place = f"{row[FILE]}, row {row[ROW]}" if FILE in row else f"row {row[ROW]}"
        problems.append(f"{place}: {cause if isinstance(cause, str) else cause(row)}")
    raise InvalidInput(message, counted(problems, len(rows)), hint=hint)


def rows_by_file(rows: pl.DataFrame) -> dict[tuple[str, str], int]:
    """Count the rows of each file and model."""
    counts = rows.lazy().group_by(FILE, "model").len().collect(engine="streaming")
    return {(file, model): n for file, model, n in counts.rows()}


def with_cause(cause: str | None, hint: str) -> str:
    """Return a hint that starts with the likely cause, if one was found."""
    return f"{cause[0].lower()}{cause[1:-1]}; {hint}" if cause else hint


def model_of_file(file: str, models: Collection[str], *, suffixed: bool = False) -> str:
    """Return the model that a file is named for, which may turn out not to be among `models`.

    The model is the file's name or its folder, as in `model/2025-01-04-model.csv`. With
    `suffixed`, `model_june.csv` counts too. Hubs cannot allow that, since there `team-v2` is
    another model than `team`.
    """
    path = PurePosixPath(file.replace("\\", "/"))
    if suffixed:
        leading = [name for name in models if re.match(re.escape(name) + "($|[._-])", path.name)]
        if leading:
            return max(leading, key=len)
    match = _ROUND_AND_MODEL.fullmatch(path.name)
    folders = [part.removeprefix("model_id=") for part in path.parent.parts]
    named = match[1] if match else file
    folder = next((part for part in reversed(folders) if not is_partition(part)), "")
    registered = [name for name in dict.fromkeys((file, named, folder)) if name in models]
    if len(registered) > 1:
        raise InvalidInput(f"{file} is named for one model, in the folder of another.")
    return registered[0] if registered else named


def refuse_other_models(rows: pl.DataFrame, taken: Sequence[str], models: Collection[str]) -> None:
    """Refuse rows whose `model` is not `taken`. The plan's other `models` are computed."""

    def cause(row: Row) -> str:
        why = "computed by foreseal" if row["model"] in models else "not in the plan"
        return f"{row['model']!r} is {why}"

    if others := set(rows["model"].unique()) - set(taken):
        theirs = rows.filter(is_among(rows["model"], list(others)))
        refuse_rows(
            theirs.unique("model", keep="first", maintain_order=True),
            "The submission has predictions of an unregistered model.",
            cause,
            hint=f"the plan takes predictions for {', '.join(taken) or 'no model'};"
            " name the model in a 'model' column, or by the file's name or folder",
        )


def is_among(cells: pl.Series, names: Sequence[str]) -> pl.Series:
    return by_distinct(cells, lambda text: text.is_in(names)).fill_null(False)


def is_selected(batch: Batch, selection: Mapping[str, str]) -> pl.Series:
    """Mark the rows that have the selected value in each of these columns.

    A hub leaves out a task column that has only one value, so an absent one selects all.
    """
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
    """Refuse misspelled `names`, whose rows would be left out as belonging to something else."""
    if names and (meant := misspelled(names, rows[column].unique().drop_nulls())):
        refuse_rows(
            rows.filter(is_among(rows[column], list(meant))),
            f"The column {column!r} spells a name differently from the plan.",
            lambda row: f"{row[column]!a}, where the plan has {meant[row[column]]!a}",
            hint="spell it as the plan does; spreadsheets drop leading zeros except from text",
        )
