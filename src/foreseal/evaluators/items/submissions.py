"""Submitted predictions: checked without touching a label, and encoded for storage.

The stored Parquet file has `model`, `benchmark`, `item`, `seed`, `repeat`, a `Fate` as `status`,
and `value`: a number, a class's name, or a probability for each of the plan's classes.
"""

import io
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.interface import Accepted, Predictions
from foreseal.evaluators.items.facts import Fate
from foreseal.evaluators.items.labels import as_positive
from foreseal.evaluators.items.layouts import (
    ATTEMPT,
    ATTEMPT_KEY,
    ITEM,
    MODEL,
    Table,
    as_class,
    require_distinct_attempts,
    require_few_seeds,
    require_once,
    with_fates,
)
from foreseal.evaluators.items.settings import Task
from foreseal.evaluators.items.spec import ItemsSpec
from foreseal.evaluators.shared.intake import (
    is_among,
    model_of_file,
    refuse_other_models,
    refuse_rows,
    rows_by_file,
)
from foreseal.limits import require_within
from foreseal.stats.answers import Sample, predicted_classes
from foreseal.study.contract import Span
from foreseal.tables import Column
from foreseal.tables.batch import FILE, ROW
from foreseal.tables.sources import table_files
from foreseal.words import listed

VALUE = "value"
_ABOUT = (*ITEM, *ATTEMPT)
_PREFIXES = ("", "p_", "prob_", "proba_", "probability_", "score_")
_OF_SCORES = ("score", "probability")
_OF_CLASSES = ("prediction", "label")
_HEADERS: dict[Task, tuple[str, ...]] = {
    Task.BINARY: (*_OF_SCORES, *_OF_CLASSES, VALUE),
    Task.MULTICLASS: (*_OF_CLASSES, "class"),
    Task.REGRESSION: ("prediction", VALUE, "score", "label"),
}
"""By task, the headers that a column of predictions may have, in order of preference."""
# Probabilities are often saved to a few digits.
_SUM_TOLERANCE = 0.02
_ROW_GROUP_CELLS = 1 << 21
# An audit reads a submission whole.
_MOST_PROBABILITIES = 120_000_000
_IN_PARTS = "submit the models, or parts of the items, in separate commands"


def accept(spec: ItemsSpec, predictions: Predictions, models: Sequence[str]) -> Accepted:
    """Validate the predictions of some `models`, and encode them."""
    if spec.task is Task.SCORES:
        raise InvalidInput(
            "This study's outcomes are the models' scores, so it takes no predictions.",
            hint="list the files of scores under vintage.outcomes",
        )
    keys: list[pl.DataFrame] = []
    unread: list[str] = []

    def parts() -> Iterator[pl.DataFrame]:
        for name, source in table_files(predictions).items():
            table = Table(name, source, spec.reading_predictions)
            for part in _prediction_parts(spec, table, models):
                keys.append(part.drop(VALUE))
                cells = sum(map(len, keys)) * len(spec.classes) if spec.reads_every_class else 0
                require_within("The number of probabilities", cells, _MOST_PROBABILITIES, _IN_PARTS)
                yield part
            unread.extend(table.unread)

    content = _encode_in_turn(parts()) if spec.reads_every_class else encode(pl.concat(parts()))
    rows = pl.concat(keys)
    if rows.is_empty():
        raise InvalidInput("The submission has no rows.")
    require_distinct_attempts(rows, spec.reading_predictions)
    require_few_seeds(rows, spec.reading_predictions)
    named = tuple(sorted(rows["model"].unique()))
    headers = tuple(dict.fromkeys(unread))
    return Accepted(content, named, Span(), len(rows), unread=headers, by_file=rows_by_file(rows))


def encode(rows: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    _stored(rows).write_parquet(content, statistics=False, row_group_size=_group_rows_of(rows))
    return content.getvalue()


def _encode_in_turn(parts: Iterable[pl.DataFrame]) -> bytes:
    """Encode class probabilities by way of the disk, so that one part is in memory at a time."""
    with tempfile.TemporaryDirectory() as folder:
        paths: list[Path] = []
        for part in parts:
            step = _group_rows_of(part)
            for start in range(0, len(part) or 1, step):
                paths.append(Path(folder, str(len(paths))))
                _stored(part.slice(start, step)).write_ipc(paths[-1])
        whole = Path(folder, "whole")
        pl.scan_ipc(paths, glob=False).sink_parquet(whole, statistics=False, row_group_size=step)
        return whole.read_bytes()


def _stored(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.col(ATTEMPT_KEY).cast(pl.String), "status", VALUE)


def _group_rows_of(rows: pl.DataFrame) -> int:
    kind = rows[VALUE].dtype
    return group_rows(kind.size if isinstance(kind, pl.Array) else 1)


def group_rows(width: int) -> int:
    """Return how many rows, of so many values each, are stored and handled together."""
    return _ROW_GROUP_CELLS // (width + len(ATTEMPT_KEY))


def read_predictions(spec: ItemsSpec, table: Table, models: Sequence[str]) -> pl.DataFrame:
    """Return one table's rows with the stored columns, and each `file` and `row`."""
    return pl.concat(_prediction_parts(spec, table, models))


def _prediction_parts(
    spec: ItemsSpec, table: Table, models: Sequence[str]
) -> Iterator[pl.DataFrame]:
    return (_validated(spec, table, rows, models) for rows in _rows(spec, table, models))


def _validated(
    spec: ItemsSpec, table: Table, rows: pl.DataFrame, models: Sequence[str]
) -> pl.DataFrame:
    rows = with_fates(rows)
    if not rows["model"].count():
        named = model_of_file(table.name, spec.models, suffixed=True)
        lone = named not in spec.models and len(models) == 1
        rows = rows.with_columns(model=pl.lit(models[0] if lone else named, pl.Categorical))
    refuse_other_models(rows, models, spec.models)
    values = _checked(spec, rows)
    blank = values.is_null() & (rows["status"] == Fate.SCORED)
    status = pl.when(blank).then(int(Fate.NO_VALUE)).otherwise("status").cast(pl.Int8)
    return rows.select(FILE, ROW, *ATTEMPT_KEY, status.alias("status"), values.alias(VALUE))


def _rows(spec: ItemsSpec, table: Table, models: Collection[str]) -> Iterable[pl.DataFrame]:
    """Read a table in whichever layout its headers show, in parts if its rows are long."""
    if spec.classes and table.header("class") and table.header(*_OF_SCORES):
        return [_with_a_row_for_each_class(spec, table)]
    by_class = table.headed(spec.classes, _PREFIXES)
    if len(by_class) > 1 or spec.reads_every_class:
        return _with_a_column_for_each_class(spec, table, by_class)

    multiclass = spec.task is Task.MULTICLASS
    names = _HEADERS[spec.task]
    declared = [name for name in names if name in spec.reading_predictions.columns]
    name = next((name for name in (*declared, *names) if table.header(name)), None)
    is_class = multiclass or (spec.positive is not None and name in _OF_CLASSES)
    value = Column(name or names[0], "text" if is_class else "number", blank=True)
    if not table.header("model") and (wide := table.headed(models)):
        return [table.read_wide(_ABOUT, wide, replace(value, name=VALUE))]
    return [table.read([MODEL, *_ABOUT, value]).rename({value.name: VALUE})]


def _with_a_column_for_each_class(
    spec: ItemsSpec, table: Table, headers: dict[str, str]
) -> Iterator[pl.DataFrame]:
    if absent := [name for name in spec.classes if name not in headers]:
        raise InvalidInput(
            f"{table.name} lacks the probabilities of {listed(map(repr, absent), 5)}.",
            hint=f"give each class a column such as 'p_{absent[0]}', or a row with the columns "
            "'class' and 'score'",
        )
    columns = {f"class {name}": headers[name] for name in spec.classes}
    layout = [MODEL, *_ABOUT, *(Column(name, "number", blank=True) for name in columns)]
    about = [FILE, ROW, "model", *(column.name for column in _ABOUT)]
    return (
        part.select(about).with_columns(pl.Series(VALUE, part.select(list(columns)).to_numpy()))
        for part in table.batches(layout, columns)
    )


def _with_a_row_for_each_class(spec: ItemsSpec, table: Table) -> pl.DataFrame:
    """Gather each attempt's rows. A class that has none gets the probability 0."""
    score = Column("score", "number", blank=True, aliases=_OF_SCORES[1:])
    rows = table.read([MODEL, *_ABOUT, Column("class", "text"), score])
    rows = rows.with_columns(_declared_classes(spec, rows, "class"))
    require_once(rows, [*ATTEMPT_KEY, "class"], "An item has a class", "keep one row for each")
    # A row whose status differs from the others' stays apart, and is refused as a repeat.
    keys = [*ATTEMPT_KEY, "status"]
    attempts = rows.unique(keys, keep="first", maintain_order=True)
    numbered = attempts.select(keys).with_row_index()
    at = rows.select(keys).join(numbered, keys, "left", nulls_equal=True, maintain_order="left")
    classes = rows["class"].cast(pl.String).cast(pl.Enum(spec.classes)).to_physical()
    probabilities = np.zeros((len(attempts), len(spec.classes)))
    probabilities[at["index"].to_numpy(), classes.to_numpy()] = rows["score"].to_numpy()
    return attempts.with_columns(pl.Series(VALUE, probabilities))


def _declared_classes(spec: ItemsSpec, rows: pl.DataFrame, column: str) -> pl.Series:
    classes = as_class(rows[column])
    if spec.classes:
        refuse_rows(
            rows.filter(classes.is_not_null() & ~is_among(classes, spec.classes)),
            "A prediction names a class that is not among protocol.classes.",
            lambda row: repr(row[column][:60]),
            hint="spell it as the plan does, or leave the cell empty to mark a failure",
        )
    return classes


def _checked(spec: ItemsSpec, rows: pl.DataFrame) -> pl.Series:
    """Return the values as they are stored. One that is not finite becomes null."""
    values, where = rows[VALUE], rows.select(FILE, ROW)
    if isinstance(values.dtype, pl.Array):
        return _checked_probabilities(spec, values, where)
    if spec.task is Task.MULTICLASS:
        return _declared_classes(spec, rows, VALUE).cast(pl.String)
    if spec.positive is not None and values.dtype == pl.Categorical:
        return as_positive(as_class(values), spec.positive, "predictions")
    values = pl.select(pl.when(values.is_finite()).then(values)).to_series()
    if spec.needs_probabilities:
        refuse_rows(
            where.filter(~values.is_between(0, 1)),
            "The plan's metrics need probabilities.",
            "the score is not between 0 and 1",
            hint="submit the probability of the positive class",
        )
    return values


def _checked_probabilities(spec: ItemsSpec, values: pl.Series, where: pl.DataFrame) -> pl.Series:
    totals, least, likeliest = [], [], []
    for part in values.to_frame().iter_slices(group_rows(len(spec.classes))):
        matrix = part.to_series().to_numpy()
        totals.append(matrix.sum(axis=1))
        least.append(matrix.min(axis=1))
        likeliest.append(predicted_classes(Sample(0), matrix))
    total, lowest, best = (np.concatenate(one or [[]]) for one in (totals, least, likeliest))
    usable = np.isfinite(total)
    if not spec.needs_probabilities:
        names = pl.Series(spec.classes).gather(best.astype(np.int64))
        return pl.select(pl.when(pl.Series(usable & (best >= 0))).then(names)).to_series()
    refuse_rows(
        where.filter(usable & ((np.abs(total - 1) > _SUM_TOLERANCE) | (lowest < 0))),
        "The plan's metrics need probabilities.",
        "the classes' scores are negative, or do not add up to 1",
        hint="apply softmax to logits",
    )
    if usable.all():
        return values
    return pl.select(pl.when(pl.Series(usable)).then(values)).to_series()
