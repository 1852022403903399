"""What pinning learns of a vintage: values that are only hashed, and keys that hold no value."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Self
from zlib import crc32

import msgspec
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.interface import Survey
from foreseal.evaluators.items.design import measured
from foreseal.evaluators.items.facts import Overlap
from foreseal.evaluators.items.holdout import Holdout, read_items
from foreseal.evaluators.items.labels import glimpse_labels, read_labels
from foreseal.evaluators.items.layouts import KEY, PLACE
from foreseal.evaluators.items.marks import marks_of
from foreseal.evaluators.items.scores import read_scores
from foreseal.evaluators.items.settings import Task
from foreseal.evaluators.items.spec import ItemsSpec, column_of
from foreseal.evaluators.shared.extracts import Extract
from foreseal.evaluators.shared.intake import is_among
from foreseal.evaluators.shared.stand_ins import header_of
from foreseal.evaluators.shared.values import SketchedValues
from foreseal.study.artifacts import ItemSet
from foreseal.study.contract import Contract, Span
from foreseal.study.names import within
from foreseal.study.opened import Data
from foreseal.tables.cells import by_distinct, rows_by


@dataclass(frozen=True)
class Keys:
    """A holdout without its labels, scores and features."""

    planned: pl.DataFrame
    items: int
    """How many of the first planned items have an outcome."""
    scores: pl.DataFrame
    overlap: Overlap
    unread: tuple[str, ...]

    @classmethod
    def of(cls, holdout: Holdout) -> Self:
        spec = holdout.spec
        planned = holdout.planned.select(*KEY, "cluster", *spec.subgroups)
        scores = holdout.scores.drop(spec.score_columns)
        return cls(planned, len(holdout.items), scores, holdout.overlap, holdout.unread)

    def encode(self) -> bytes:
        tables = []
        for frame in (self.planned, self.scores):
            frame.write_ipc(content := io.BytesIO(), compression="lz4")
            tables.append(content.getvalue())
        return msgspec.msgpack.encode([*tables, self.items, self.overlap, self.unread])

    @classmethod
    def decode(cls, content: bytes) -> Self:
        planned, scores, items, overlap, unread = msgspec.msgpack.decode(
            content, type=tuple[bytes, bytes, int, Overlap, tuple[str, ...]]
        )
        return cls(pl.read_ipc(planned), items, pl.read_ipc(scores), overlap, unread)


def survey(spec: ItemsSpec, data: Data) -> Survey:
    holdout = Holdout.read(spec, data)
    if spec.task is Task.SCORES:
        names = holdout.planned.select(_item()).to_series()
        values = _of_scores(spec, holdout.scores.with_columns(holdout.repeats), pl.col(PLACE))
        values = values.with_columns(item=names.gather(values["item"]))
    else:
        values = _of_labels(holdout.items, holdout.training)
    return Survey(
        values=values,
        features=_of_features(spec, holdout.items, holdout.training),
        measured=measured(spec),
        extract=holdout.extract().digest,
        keys=Keys.of(holdout).encode(),
        marks=marks_of(holdout.planned),
        items=_item_set(holdout.items),
    )


def _item_set(items: pl.DataFrame) -> ItemSet:
    ids = items.select(pl.col(KEY).cast(pl.String))
    return ItemSet(count=len(ids), ids=Extract({"items": ids}).digest)


def glance(spec: ItemsSpec, data: Data) -> Survey:
    if data.outcomes:
        with suppress(InvalidInput):
            return survey(spec, data)
    listed = read_items(spec, data)
    found = _glimpse(spec, data, listed)
    return found if listed is None else replace(found, items=_item_set(listed))


def _glimpse(spec: ItemsSpec, data: Data, listed: pl.DataFrame | None) -> Survey:
    """Describe whatever can be read of files that do not serve the plan."""
    marks = None if listed is None else marks_of(listed)
    if spec.task is not Task.SCORES:
        if data.outcomes:
            test = glimpse_labels(spec, data)
            training, marks = test.clear(), marks or marks_of(test)
        else:
            test, training, _ = read_labels(spec, data)
        return Survey(
            values=_of_labels(test, training),
            features=None if data.outcomes else _of_features(spec, test, training),
            measured=measured(spec),
            marks=marks,
        )
    files: Mapping[str, Path] = {**data.outcomes, **within(data.inputs, spec.vintage.inputs)}
    if not files or (rows := read_scores(spec, files)).is_empty():
        return Survey(marks=marks)
    marks = marks or marks_of(rows)
    planned = is_among(rows["model"], spec.models)
    if not planned.any():
        return Survey(values=_of_scores(spec, rows, _item()), marks=marks)
    values = _of_scores(spec, rows.filter(planned), _item())
    return Survey(values=values, measured=measured(spec), marks=marks)


def stand_in_columns(contract: Contract, data: Data) -> dict[str, list[str]]:
    """Return the listed items with their groups, once for each model if rows name their model."""
    spec = ItemsSpec(contract)
    items = read_items(spec, data)
    if items is None:
        return {}
    model = header_of(contract, "model") if spec.task is Task.SCORES else None
    columns = {model: [name for name in spec.models for _ in range(len(items))]} if model else {}
    for name in (*KEY, "cluster", *spec.subgroups):
        cells = items[name].cast(pl.String).fill_null("").to_list()
        if any(cells):
            repeats = len(spec.models) if model else 1
            columns[header_of(contract, name) or name] = cells * repeats
    return columns


def _item() -> pl.Expr:
    benchmark, item = (pl.col(name).cast(pl.String) for name in KEY)
    return pl.when(benchmark == "").then(item).otherwise(benchmark + "/" + item).alias("item")


def _of_scores(spec: ItemsSpec, rows: pl.DataFrame, item: pl.Expr) -> pl.DataFrame:
    """Return every score that the plan reads. A known comparator's are no longer a holdout.

    Another table may hold an item's repeats or their mean, so each is a series of its own.
    """
    parts: list[pl.DataFrame] = []
    for (model, own), column in product(rows_by(rows, "model").items(), spec.score_columns):
        name = model if column == column_of(spec.primary) else f"{model} {column}"
        values = own.select("seed", "repeat", item=item, value=column).drop_nulls("value")
        means = values.group_by("item", maintain_order=True).agg(pl.mean("value"))
        found = [means.with_columns(series=pl.lit(name))]
        if len(means) < len(values):
            attempt = pl.col("seed", "repeat").cast(pl.String).fill_null("")
            series = pl.concat_str(pl.lit(name), attempt, separator=" ")
            each = values.select("item", "value", series=series)
            found.append(each.sort("series", maintain_order=True))
        parts += (part.with_columns(training=model in spec.known) for part in found)
    return pl.concat(parts)


def _of_features(
    spec: ItemsSpec, test: pl.DataFrame, training: pl.DataFrame
) -> SketchedValues | None:
    """Sketch the features that lie beside the labels, since no file of inputs stands for those."""
    if spec.features.files or not spec.feature_headers:
        return None
    found = SketchedValues(Span())
    for name, header in spec.feature_headers.items():
        sides = (side.with_columns(label=name) for side in (test, training))
        found.add(found.hashed(_of_labels(*sides).with_columns(series=pl.lit(header))))
    return found


def _of_labels(test: pl.DataFrame, training: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(
        side.select(_item(), value=_as_number(side["label"]), training=side is training)
        for side in (test, training)
    ).drop_nulls()


def _as_number(labels: pl.Series) -> pl.Series:
    """Give each class the same number in every file: its own, if it is one."""
    if labels.dtype == pl.Float64:
        return labels

    def numbers(names: pl.Series) -> pl.Series:
        hashes = pl.Series([float(crc32(name.encode())) for name in names], dtype=pl.Float64)
        return names.cast(pl.Float64, strict=False).fill_nan(None).fill_null(hashes)

    return by_distinct(labels.cast(pl.Categorical), numbers)
