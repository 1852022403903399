"""The planned items with their outcomes: read from a vintage's files, or from their extract.

Items are sorted by their ids, so no number depends on the order of a file's rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl
from msgspec import convert, to_builtins

from foreseal.errors import InvalidInput
from foreseal.evaluators.items.facts import Fate, Overlap, PartialRun
from foreseal.evaluators.items.labels import read_labels, with_features
from foreseal.evaluators.items.layouts import (
    ITEM,
    KEY,
    PLACE,
    Table,
    groups,
    places,
    require_declared,
    require_distinct_attempts,
    require_few_seeds,
)
from foreseal.evaluators.items.logs import Remarks, require_same_inputs
from foreseal.evaluators.items.scores import read_scores
from foreseal.evaluators.items.settings import Task
from foreseal.evaluators.items.spec import MOST_STRATA, SCORE, ItemsSpec
from foreseal.evaluators.items.wording import partial_sentences
from foreseal.evaluators.shared.extracts import Extract
from foreseal.evaluators.shared.intake import is_among, refuse_rows
from foreseal.evaluators.shared.near_misses import of_names
from foreseal.limits import require_within
from foreseal.study.names import within
from foreseal.study.opened import Data
from foreseal.tables.batch import FILE, ROW
from foreseal.tables.sources import table_files
from foreseal.words import count, listed

_TEXT = pl.col(pl.Categorical).cast(pl.String)


@dataclass(frozen=True)
class Holdout:
    """All that an analysis reads."""

    spec: ItemsSpec
    planned: pl.DataFrame
    """Each item's key, cluster, subgroups, label and features. Those without a label come last."""
    scores: pl.DataFrame = field(default_factory=pl.DataFrame)
    """By `model`, `place` and `seed`, each repeat's `status` and score columns."""
    training: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The training items that are not test items too, with their labels and features."""
    overlap: Overlap = field(default_factory=Overlap)
    partial: Sequence[PartialRun] = ()
    unread: tuple[str, ...] = ()
    """Sentences on the rows of the files that the plan leaves out. An extract has none."""
    repeats: pl.Series | None = None
    """What the files call each row of `scores`. No figure depends on it, so no extract has it."""

    @classmethod
    def read(cls, spec: ItemsSpec, data: Data) -> "Holdout":
        if data.extract:
            tables = dict(Extract(Extract.read(data.extract).outcomes).frames)
            overlap = convert(tables.pop("overlap").row(0, named=True), Overlap)
            partial = convert(tables.pop("partial", pl.DataFrame()).to_dicts(), list[PartialRun])
            return cls(spec, **tables, overlap=overlap, partial=partial, unread=(), repeats=None)
        listed_items = read_items(spec, data)
        if spec.task is Task.SCORES:
            return _of_scores(spec, data, listed_items)
        return _of_labels(spec, data, listed_items)

    @classmethod
    def of_labelled(cls, spec: ItemsSpec, rows: pl.DataFrame) -> "Holdout":
        """Return the holdout of just those rows that have a label."""
        return cls(spec, rows.drop_nulls("label").with_columns(_TEXT).sort(KEY))

    @cached_property
    def items(self) -> pl.DataFrame:
        """The planned items that have an outcome, each of which is an attempt for every model."""
        if self.spec.task is Task.SCORES:
            return self.planned
        return self.planned.head(self.planned["label"].count())

    @property
    def masked(self) -> int:
        return len(self.planned) - len(self.items)

    def extract(self) -> Extract:
        tables = {"planned": self.planned, "overlap": pl.DataFrame([to_builtins(self.overlap)])}
        if self.spec.task is Task.SCORES:
            tables["scores"] = self.scores
        if self.partial:
            runs = pl.DataFrame(to_builtins(self.partial), schema_overrides={"whole": pl.Int64})
            tables["partial"] = runs
        if any(function.fit for function in self.spec.functions.values()):
            tables["training"] = self.training
        return Extract(tables)


def read_items(spec: ItemsSpec, data: Data) -> pl.DataFrame | None:
    """Return the items that the plan lists in advance, with their groups, or None."""
    # A pilot comes without the plan's inputs, and has items of its own.
    if not (spec.vintage.items and data.inputs):
        return None
    layout = [*ITEM, *groups(spec.subgroups)]
    files = table_files(within(data.inputs, spec.vintage.items))
    rows = pl.concat(
        Table(name, path, spec.reading_outcomes).read(layout) for name, path in files.items()
    )
    if rows.is_empty():
        raise InvalidInput("vintage.items lists no item.")
    items = _one_row_each(spec, rows)
    if spec.prospective:
        _require_subgroups(spec, items, "vintage.items, which fixes them in advance,")
    return items


def read_known(spec: ItemsSpec, data: Data, remarks: Remarks | None = None) -> pl.DataFrame | None:
    """Return the known comparators' scores that are pinned with the plan, or None."""
    files = within(data.inputs, spec.vintage.inputs)
    if not files:
        return None
    rows = read_scores(spec, files, remarks)
    unknown = [model for model in spec.models if model not in spec.known]
    refuse_rows(
        rows.filter(is_among(rows["model"], unknown)).unique("model", maintain_order=True),
        "vintage.inputs has scores of a model that is not in candidates.known.",
        lambda row: repr(row["model"]),
        hint="list a candidate's scores under vintage.outcomes alone",
    )
    if spec.prospective:
        _require_models(rows, spec.known, "vintage.inputs has")
    rows = rows.filter(is_among(rows["model"], spec.known))
    require_distinct_attempts(rows, spec.reading_outcomes)
    return rows


def _of_scores(spec: ItemsSpec, data: Data, listed_items: pl.DataFrame | None) -> Holdout:
    remarks, of_known = Remarks(), Remarks()
    given, known = read_scores(spec, data.outcomes, remarks), read_known(spec, data, of_known)
    pinned = set() if known is None else set(known["model"].unique())
    partial = [*(run for run in remarks.partial if run.model not in pinned), *of_known.partial]
    partial.sort(key=lambda run: (run.model, run.task))
    unread = [*remarks.left_out, *partial_sentences(partial)]
    awaited = [model for model in spec.models if model not in pinned]
    _require_models(given, awaited, "The outcomes have")
    rows = given.filter(is_among(given["model"], awaited))
    unread += _left_out(len(given) - len(rows), "other models, or ones pinned already")
    if known is not None:
        rows = pl.concat([rows, known])

    planned, found = _planned(spec, rows, listed_items)
    unread += _unplanned(rows.filter(found.is_null()), planned)
    rows = rows.with_columns(found).drop_nulls(PLACE)
    # An item may be named with its benchmark in one file, and without it in another.
    rows = rows.with_columns(planned["benchmark"].gather(rows[PLACE]))
    require_distinct_attempts(rows, spec.reading_outcomes)
    require_few_seeds(rows, spec.reading_outcomes)
    require_same_inputs(spec, rows)
    if spec.largest_k:
        refuse_rows(
            rows.filter(~pl.col(SCORE).is_in([0.0, 1.0])),
            "pass@k needs scores that are 0 or 1.",
            "it is neither",
        )
    blank = pl.any_horizontal(pl.col(name).is_null() for name in spec.score_columns)
    status = pl.when(blank & (pl.col("status") == Fate.SCORED)).then(int(Fate.NO_VALUE))
    rows = rows.select(
        pl.col("model").cast(pl.String),
        pl.col(PLACE).cast(pl.Int64),
        pl.col("seed").cast(pl.String),
        status.otherwise("status").cast(pl.Int8).alias("status"),
        *spec.score_columns,
        "repeat",
    )
    scores = rows.sort(rows.columns[:-1])
    return Holdout(
        spec,
        planned.with_columns(_TEXT),
        scores.drop("repeat"),
        partial=partial,
        unread=tuple(unread),
        repeats=scores["repeat"],
    )


def _of_labels(spec: ItemsSpec, data: Data, listed_items: pl.DataFrame | None) -> Holdout:
    test, training, others = read_labels(spec, data)
    test, training = with_features(spec, data, test, training)
    unread = list(_left_out(others, "neither split"))
    planned, found = _planned(spec, test, listed_items)
    unread += _unplanned(test.filter(found.is_null()), planned)

    own = ["label", *spec.feature_headers]
    labelled = test.select(found, *own).drop_nulls(PLACE)
    if labelled[PLACE].n_unique() < len(labelled):
        raise InvalidInput("The labels name benchmarks, and vintage.items does not.")
    planned = planned.with_row_index(PLACE).join(labelled, PLACE, "left", maintain_order="left")
    planned = planned.drop(PLACE).sort(pl.col("label").is_null(), maintain_order=True)
    if data.outcomes and not planned["label"].count():
        raise InvalidInput("No test item has a label.", unread)

    training = training.drop_nulls("label")
    twice, overlap = places(training, planned), Overlap()
    if len(training):
        features = list(spec.feature_headers)
        copies = 0
        if features:
            filled = planned.filter(pl.any_horizontal(pl.col(features).is_not_null()))
            copies = len(filled.join(training, features, "semi", nulls_equal=True))
        overlap = Overlap(ids=twice.drop_nulls().n_unique(), features=copies)
    # A function that is fitted on them would be handed test labels.
    training = (
        training.filter(twice.is_null()).select(planned.columns).with_columns(_TEXT).sort(KEY)
    )
    return Holdout(
        spec, planned.with_columns(_TEXT), training=training, overlap=overlap, unread=tuple(unread)
    )


def _planned(
    spec: ItemsSpec, rows: pl.DataFrame, listed_items: pl.DataFrame | None
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the planned items, and each row's place among them."""
    named = _one_row_each(spec, rows)
    planned = named
    if listed_items is not None:
        at = places(listed_items, named)
        # What the list says of its items stands over what the outcomes say.
        unsaid = [name for name in ("cluster", *spec.subgroups) if not listed_items[name].count()]
        planned = listed_items.with_columns(named[name].gather(at) for name in unsaid)
    if len(rows):
        _require_subgroups(spec, planned, "The data")
        require_declared(planned, ["benchmark", "cluster"], spec.reading_outcomes)
    found = places(rows, planned)
    if len(rows) and not found.count():
        raise InvalidInput(
            "The outcomes have none of the items in vintage.items.", _unplanned(rows, planned)
        )
    return planned, found


def _one_row_each(spec: ItemsSpec, rows: pl.DataFrame) -> pl.DataFrame:
    """Return each item once, in order, with the cluster and subgroups that its rows agree on."""
    items = rows.select(KEY).unique()
    for name in ("cluster", *spec.subgroups):
        said = rows.select(FILE, ROW, *KEY, name).drop_nulls(name)
        said = said.unique([*KEY, name], keep="first", maintain_order=True)
        refuse_rows(
            said.filter(~pl.struct(KEY).is_first_distinct()),
            f"An item has more than one {name!r}.",
            lambda row: f"item {row['item']!r} had another in an earlier row",
            hint="give each item one; where ids repeat across benchmarks, name the benchmark",
        )
        items = items.join(said.drop(FILE, ROW), KEY, "left")
    return items.sort(pl.col(KEY).cast(pl.String))


def _require_subgroups(spec: ItemsSpec, items: pl.DataFrame, where: str) -> None:
    if absent := [name for name in spec.subgroups if not items[name].count()]:
        raise InvalidInput(
            f"{where} has no column for the subgroups {listed(map(repr, absent))}.",
            hint="add it, or take it out of family.subgroups",
        )
    strata = sum(items[name].n_unique() for name in ("benchmark", *spec.subgroups))
    require_within("The number of benchmarks and subgroups", strata, MOST_STRATA)


def _require_models(rows: pl.DataFrame, models: Sequence[str], where: str) -> None:
    given = set(rows["model"].unique())
    if absent := [model for model in models if model not in given]:
        others = f"the models there are {listed(map(repr, sorted(given)), 8) or 'none'}"
        raise InvalidInput(
            f"{where} no scores of {listed(absent, 8)}.",
            [of_names(absent, given) or others],
            hint="add them, or name the models in [candidates] as the files do",
        )


def _left_out(rows: int, whose: str) -> Iterator[str]:
    if rows:
        yield f"The plan leaves out {count(rows, 'row')} of {whose}."


def _unplanned(rows: pl.DataFrame, planned: pl.DataFrame) -> Iterator[str]:
    yield from _left_out(len(rows), "items that vintage.items does not list")
    if len(rows) and (cause := of_names(planned["item"], rows["item"].head(1000))):
        yield cause
