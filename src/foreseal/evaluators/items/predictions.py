"""Stored predictions read back: placed by their ids, with later rows in place of earlier ones."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foreseal.evaluators.interface import LateRows
from foreseal.evaluators.items.facts import Fate
from foreseal.evaluators.items.layouts import ATTEMPT_KEY, PLACE, places
from foreseal.evaluators.items.spec import ItemsSpec
from foreseal.evaluators.items.submissions import VALUE, group_rows
from foreseal.stats.answers import Answers, Sample, item_values, predicted_classes
from foreseal.study.opened import Submission
from foreseal.tables.cells import rows_by

CONFIDENCE = "confidence"
"""Of class probabilities, the greatest."""


def late_rows(spec: ItemsSpec, submission: Submission) -> dict[LateRows, int]:
    if not _is_late(spec, submission):
        return {}
    return {LateRows.LOGGED_AFTER_OPENING: len(pl.read_parquet(submission.read(), columns=[0]))}


def _is_late(spec: ItemsSpec, submission: Submission) -> bool:
    # Where labels were pinned with the plan, such a submission is refused or exploratory.
    return spec.prospective and bool(submission.opened_before)


def in_force(
    spec: ItemsSpec, submissions: Sequence[Submission], items: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    """Return what `placed` does, for each submitted model over all the submissions."""
    parts: dict[str, list[pl.DataFrame]] = {}
    for submission in submissions:
        for model, rows in placed(spec, submission.read(), items).items():
            if model not in submission.models:
                continue
            own = parts.setdefault(model, [])
            if _is_late(spec, submission):
                own.insert(0, rows.with_columns(status=pl.lit(Fate.LATE, pl.Int8)))
            else:
                # Rows with seeds or repeats cannot be merged with rows that have none.
                own[:] = [*(part for part in own if _kind(part) == _kind(rows)), rows]
    return {model: _latest(own) for model, own in parts.items() if model in spec.submitted}


def _kind(rows: pl.DataFrame) -> tuple[bool, bool]:
    return bool(rows["seed"].count()), bool(rows["repeat"].count())


def _latest(parts: list[pl.DataFrame]) -> pl.DataFrame:
    if len(parts) == 1:
        return parts[0]
    same = pl.struct(PLACE, "seed", "repeat", pl.when(pl.col(PLACE).is_null()).then("item"))
    return pl.concat(parts).filter(same.is_last_distinct())


def placed(spec: ItemsSpec, content: bytes, items: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return stored rows by model, with each `place` among the items.

    Values are read only for items that come with their labels. Class probabilities become the
    likeliest class, its `confidence`, and a column for each metric that reads them.
    """
    stored = pl.scan_parquet(content)
    rows = stored.select(*ATTEMPT_KEY, "status").collect()
    rows = rows.with_columns(places(rows, items))
    if "label" in items.columns:
        values = stored.select(VALUE)
        if spec.reads_every_class:
            rows = rows.hstack(_condensed(spec, values, rows, items["label"]))
        else:
            rows = rows.hstack(values.collect())
    return rows_by(rows, "model")


def _condensed(
    spec: ItemsSpec, values: pl.LazyFrame, rows: pl.DataFrame, labels: pl.Series
) -> pl.DataFrame:
    """Keep a few numbers of each row, since several models' probabilities may not fit in memory."""
    # A row without a label never counts, so any class will do for it.
    truth = labels.cast(pl.Enum(spec.classes)).to_physical().gather(rows[PLACE]).fill_null(0)
    failed, classes = (rows["status"] != Fate.SCORED).to_numpy(), pl.Series(spec.classes)
    parts, step = [], group_rows(len(classes))
    for start in range(0, len(rows), step):
        matrix = values.slice(start, step).collect().to_series().to_numpy()
        matrix = np.where(failed[start : start + step, None], 0.0, matrix)
        sample = Sample(len(matrix), truth.slice(start, step).to_numpy(), len(classes))
        answers = Answers(np.arange(len(matrix)), matrix)
        means = {n: item_values(sample, answers, m) for n, m in spec.of_probabilities.items()}
        likeliest = classes.gather(predicted_classes(sample, matrix))
        parts.append(pl.DataFrame({VALUE: likeliest, CONFIDENCE: matrix.max(axis=1), **means}))
    return pl.concat(parts)
