"""Labels and features, and which of their items are for training."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.items.layouts import (
    ITEM,
    KEY,
    Table,
    as_class,
    groups,
    places,
    require_once,
)
from foreseal.evaluators.items.settings import Task
from foreseal.evaluators.items.spec import ItemsSpec
from foreseal.evaluators.shared.intake import is_among, refuse_rows
from foreseal.study.names import within
from foreseal.study.opened import Data
from foreseal.tables import Column
from foreseal.tables.batch import FILE, ROW
from foreseal.tables.cells import BadCells, blanked, by_distinct
from foreseal.tables.numbers import to_flags
from foreseal.tables.sources import table_files

_SPLIT = Column("split", "text", optional=True)


def read_labels(spec: ItemsSpec, data: Data) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """Return the test rows, the training rows, and how many rows are of neither split.

    A label is a number, or the name of a class. A row without one has null.
    """
    earlier = within(data.inputs, spec.vintage.inputs)
    test, training = _read(spec, data.outcomes), _read(spec, earlier)
    rows = len(test) + len(training)
    if split := spec.vintage.split:
        if test["split"].has_nulls():
            advice = spec.reading_outcomes.column_advice({"split": "its header"})
            raise InvalidInput("The outcomes have no column 'split'.", hint=advice)
        training = pl.concat([training, test.filter(is_among(test["split"], split.train))])
        test = test.filter(is_among(test["split"], split.test))
    elif test["split"].drop_nulls().n_unique() > 1:
        raise InvalidInput(
            "The outcomes have a column 'split', and the plan does not say which rows to test.",
            hint='add split = { train = ["train"], test = ["test"] } under [vintage]',
        )
    hint = "keep one row for each item, or tell them apart by a column 'benchmark'"
    require_once(test, KEY, "The test labels have an item", hint)
    require_once(training, KEY, "The training labels have an item", hint)
    others = rows - len(test) - len(training)
    return _converted(spec, test), _converted(spec, training), others


def glimpse_labels(spec: ItemsSpec, data: Data) -> pl.DataFrame:
    """Return each item's label once, from files that may hold predictions too, as a pilot's do.

    If the plan's split finds test items among them, only those are returned.
    """
    files = {
        name: path
        for name, path in table_files(data.outcomes).items()
        if Table(name, path, spec.reading_outcomes).header("label")
    }
    if not files:
        advice = spec.reading_outcomes.column_advice({"label": "its header"})
        raise InvalidInput("No file has a column 'label'.", hint=advice)
    rows = _read(spec, files, features=False)
    if spec.vintage.split and (tested := is_among(rows["split"], spec.vintage.split.test)).any():
        rows = rows.filter(tested)
    rows = rows.unique([*KEY, "label"], keep="first", maintain_order=True)
    require_once(rows, KEY, "The labels have an item", "give each item one label")
    return _converted(spec, rows)


def _read(spec: ItemsSpec, files: Mapping[str, Path], *, features: bool = True) -> pl.DataFrame:
    label = Column("label", "text", blank=True)
    if spec.task is Task.REGRESSION:
        label = replace(label, kind="number")
    layout = [*ITEM, _SPLIT, *groups(spec.subgroups), label]
    headers = {}
    if features and not spec.features.files:
        layout += _feature_columns(spec)
        headers = spec.feature_headers
    kinds = {"text": pl.Categorical(), "number": pl.Float64()}
    schema = {FILE: pl.Categorical(), ROW: pl.UInt32()} | {c.name: kinds[c.kind] for c in layout}
    declared = spec.reading_outcomes
    tables = (Table(name, path, declared, label) for name, path in table_files(files).items())
    return pl.concat([pl.DataFrame(schema=schema), *(t.read(layout, headers) for t in tables)])


def _converted(spec: ItemsSpec, rows: pl.DataFrame) -> pl.DataFrame:
    labels, where = rows["label"], rows.select(FILE, ROW)
    if labels.dtype != pl.Categorical:
        refuse_rows(where.filter(labels.is_infinite()), "A label is not finite.", "it is infinite")
        return rows.with_columns(label=labels).drop("split")
    if spec.task is Task.BINARY and spec.positive is None:
        return rows.with_columns(label=_as_flags(spec, labels)).drop("split")
    labels = as_class(labels)
    # R and pandas write a missing label as a word, which only a declared class may be.
    named = [*spec.classes, spec.positive]
    words = [w for w in ("NA", "NaN", "nan", "<NA>", "NULL", "null") if w not in named]
    labels = blanked(labels, is_among(labels, words))
    if spec.positive is not None:
        labels = as_positive(labels, spec.positive, "labels")
    elif spec.classes:
        refuse_rows(
            where.filter(labels.is_not_null() & ~is_among(labels, spec.classes)),
            "The labels have a class that the plan does not.",
            "it is not among protocol.classes",
        )
    else:
        _require_one_spelling(labels)
    return rows.with_columns(label=labels).drop("split")


def _require_one_spelling(labels: pl.Series) -> None:
    """Refuse `cat` beside `Cat`, which would add a class to every mean over classes."""
    classes = labels.drop_nulls().unique().cast(pl.String)
    plain = classes.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    if plain.n_unique() < len(classes):
        raise InvalidInput(
            "The labels have classes that differ only in case, width or a final full stop.",
            hint="spell each class one way; or, if they do differ, list them in protocol.classes",
        )


def _as_flags(spec: ItemsSpec, labels: pl.Series) -> pl.Series:
    try:
        flags = by_distinct(labels, lambda text: to_flags(text, spec.reading_outcomes))
    except BadCells as fault:
        raise InvalidInput(
            "Some labels are not 0 or 1 (or true or false).",
            hint=f"name the positive class as protocol.positive; {fault.advice}",
        ) from None
    return flags.cast(pl.Float64)


def as_positive(classes: pl.Series, positive: str, what: str) -> pl.Series:
    """Return 1 for the positive class and 0 for the other one."""
    if classes.filter(classes != positive).n_unique() > 1:
        raise InvalidInput(
            f"The {what} have more than one class beside protocol.positive, {positive!r}.",
            hint='spell it as the file does, or use task = "multiclass"',
        )
    return (classes == positive).cast(pl.Float64)


def _feature_columns(spec: ItemsSpec) -> list[Column]:
    return [
        Column(name, "text" if header in spec.features.text else "number", blank=True)
        for name, header in spec.feature_headers.items()
    ]


def with_features(spec: ItemsSpec, data: Data, *sides: pl.DataFrame) -> list[pl.DataFrame]:
    """Join each table of items with the files of features, unless the labels' files had them."""
    if not spec.features.files:
        return list(sides)
    if not data.inputs:
        raise InvalidInput("The files of features are not among these.")
    files = table_files(within(data.inputs, spec.features.files))
    layout = [*ITEM, *_feature_columns(spec)]
    features = pl.concat(
        Table(name, path, spec.reading_features).read(layout, spec.feature_headers)
        for name, path in files.items()
    )
    require_once(features, KEY, "The features have an item", "keep one row for each item")
    joined = []
    for side in sides:
        found = places(side, features)
        refuse_rows(
            side.select(FILE, ROW, "item").filter(found.is_null() & side["label"].is_not_null()),
            "Some items have a label and no row of features.",
            lambda row: f"item {row['item']!r}",
            hint="add them to candidates.features.files; a cell may be empty",
        )
        joined.append(
            side.with_columns(features[name].gather(found) for name in spec.feature_headers)
        )
    return joined
