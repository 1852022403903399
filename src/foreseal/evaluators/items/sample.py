"""The holdout and the models' rows as the arrays that the statistics take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs
from numpy.typing import NDArray

from foreseal.evaluators.items.accounting import Account, account
from foreseal.evaluators.items.facts import Fate
from foreseal.evaluators.items.holdout import Holdout
from foreseal.evaluators.items.layouts import PLACE
from foreseal.evaluators.items.predictions import CONFIDENCE
from foreseal.evaluators.items.settings import Pooling, Task
from foreseal.evaluators.items.spec import ItemsSpec
from foreseal.evaluators.items.submissions import VALUE
from foreseal.stats.answers import NO_CLASS, Answers, Sample
from foreseal.stats.inference import Floats
from foreseal.stats.means import members
from foreseal.stats.ranking import Flags, Ints
from foreseal.tables.cells import rows_by


@dataclass(frozen=True)
class Answered:
    """The items, with each model's account and its answers to the items that count."""

    holdout: Holdout
    sample: Sample
    accounts: dict[str, Account]
    answers: dict[str, Answers]
    confidence: dict[str, Floats]
    """Where the plan reads class probabilities, the greatest in each row of a model's answers."""


def structure(spec: ItemsSpec, items: pl.DataFrame) -> Sample:
    """Return the items' clusters, benchmarks and strata, without their outcomes."""
    several = items["benchmark"].n_unique() > 1
    strata = {}
    for column in (*(["benchmark"] if several else []), *spec.subgroups):
        for chosen in members(_numbered(items[column])):
            if len(chosen) and (name := items[column][int(chosen[0])]):
                strata[f"{column}={name}"] = chosen
    equally = several and spec.protocol.pooling is Pooling.EQUALLY
    return Sample(
        len(items),
        cluster=_numbered(items["cluster"]) if items["cluster"].count() else None,
        benchmark=_numbered(items["benchmark"]) if equally else None,
        strata=strata,
    )


def _numbered(names: pl.Series) -> Ints:
    """Number names from 0, in their order. Those that are null share a number."""
    return names.cast(pl.String).fill_null("").rank("dense").to_numpy().astype(np.int64) - 1


def answered(holdout: Holdout, predictions: Mapping[str, pl.DataFrame] | None = None) -> Answered:
    """Account for every model's rows: its scores, or its `predictions` with their places."""
    spec, items = holdout.spec, holdout.items
    given = rows_by(holdout.scores, "model") if predictions is None else predictions
    sample, classes = structure(spec, items), _classes(holdout, given)
    if spec.task is Task.MULTICLASS:
        labels = items["label"].cast(pl.Enum(classes)).to_physical().to_numpy()
        sample = replace(sample, outcomes=labels.astype(np.int64), classes=len(classes))
    elif spec.task is Task.BINARY:
        labels = items["label"].to_numpy().astype(np.int64)
        sample = replace(sample, outcomes=labels, classes=2, threshold=spec.protocol.threshold)
    elif spec.task is Task.REGRESSION:
        sample = replace(sample, outcomes=items["label"].to_numpy())

    seeds = sorted({seed or "" for rows in given.values() for seed in rows["seed"].unique()})
    condensed = spec.of_probabilities if spec.reads_every_class else {}
    accounts, answers, confidence = {}, {}, {}
    for model in spec.models:
        rows = given.get(model)
        accounts[model] = own = account(spec, model, rows, len(items))
        if rows is None:
            nothing = np.zeros(0)
            means = dict.fromkeys(condensed.values(), nothing)
            answers[model] = Answers(np.zeros(0, np.int64), nothing, means=means)
            continue
        rows = _counted(rows, own.counted)
        place = rows[PLACE].to_numpy().astype(np.int64)
        seed = rows["seed"].fill_null("").cast(pl.Enum(seeds)).to_physical().to_numpy()
        answers[model] = Answers(
            place,
            _values(spec, sample, rows, classes),
            seed.astype(np.int64) if own.rows.seeds > 1 else None,
            {measure: rows[name].to_numpy() for name, measure in condensed.items()},
        )
        if condensed:
            confidence[model] = rows[CONFIDENCE].to_numpy()
        if spec.task is Task.MULTICLASS and not spec.classes:
            unknown = int((~rows[VALUE].is_in(items["label"].unique().implode())).sum())
            accounts[model] = replace(own, rows=structs.replace(own.rows, unknown_class=unknown))
    return Answered(holdout, sample, accounts, answers, confidence)


def _classes(holdout: Holdout, given: Mapping[str, pl.DataFrame]) -> list[str]:
    spec = holdout.spec
    if spec.task is not Task.MULTICLASS or spec.classes:
        return spec.classes
    named = pl.concat([holdout.items["label"], *(rows[VALUE] for rows in given.values())])
    return named.drop_nulls().unique().sort().to_list()


def _counted(rows: pl.DataFrame, counted: Flags) -> pl.DataFrame:
    """Return the rows of the items that count."""
    place = rows[PLACE].fill_null(len(counted)).clip(upper_bound=len(counted)).to_numpy()
    keep = np.append(counted, False)[place]
    return rows if keep.all() else rows.filter(keep)


def _values(
    spec: ItemsSpec, sample: Sample, rows: pl.DataFrame, classes: list[str]
) -> NDArray[Any]:
    """Return each row's value, with the worst answer in place of a failure."""
    failed = (rows["status"] != Fate.SCORED).to_numpy()
    if spec.task is Task.SCORES:
        scores = rows.select(spec.score_columns).to_numpy()
        wrong = [spec.protocol.wrong_score.get(name, 0.0) for name in spec.score_columns]
        # An empty cell fails its own column, and a status the whole row.
        whole = failed & (rows["status"] != Fate.NO_VALUE).to_numpy()
        return np.where(np.isnan(scores) | whole[:, None], wrong, scores)
    if rows[VALUE].dtype == pl.String:
        named = rows[VALUE].cast(pl.Enum(classes)).to_physical().cast(pl.Int64)
        return np.where(failed, NO_CLASS, named.fill_null(NO_CLASS).to_numpy())
    values: NDArray[Any] = rows[VALUE].to_numpy()
    if not failed.any():
        return values
    lowest, highest = 0.0, 1.0
    if not spec.needs_probabilities:
        lowest, highest = beyond(spec, values[~failed])
    positive = sample.truth(rows[PLACE].to_numpy().astype(np.int64)) == 1
    return np.where(failed, np.where(positive, lowest, highest), values)


def beyond(spec: ItemsSpec, scores: NDArray[Any]) -> NDArray[Any]:
    """Return a score just below all of these and the threshold, and one just above."""
    scores = np.append(scores, spec.protocol.threshold or 0.0)
    return np.asarray(np.nextafter([scores.min(), scores.max()], [-np.inf, np.inf]))
