"""Small synthetic forecast studies, evaluated without a registry."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from foreseal.evaluators.forecast import EVALUATOR
from foreseal.study.opened import _GATE_KEY, Data, OpenedPlan, Submission
from foreseal.times import format_instant
from support.findings import shown

HOUR = timedelta(hours=1)
FIRST = datetime(2024, 3, 1, tzinfo=UTC)
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
LEVELS = (0.1, 0.5, 0.9)


def at(hours):
    """Hours after the first origin, as a study file spells them."""
    return format_instant(FIRST + hours * HOUR)


def merged(base, changes):
    both = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | both


def document(origins=120, **changes):
    base = {
        "study": "synthetic",
        "version": "1",
        "protocol": {
            "title": "A synthetic study",
            "evaluator": "forecast",
            "origins": {"first": at(0), "last": at(origins - 1), "every": "1h"},
            "horizons": ["1h", "3h"],
            "quantiles": list(LEVELS),
            "provenance": "none",
            "bootstrap": {"block": 4, "replicates": 200, "seed": 7},
        },
        "candidates": {"models": ["new"], "comparators": ["old"]},
        "vintage": {"source": "synthetic", "outcomes": ["outcomes.parquet"]},
    }
    return merged(base, changes)


def contract(origins=120, **changes):
    return EVALUATOR.read(document(origins, **changes), "forecast/1", "study")


def walk(first=-10, last=130, series=None, seed=0):
    """A positive random walk, with a row for each hour."""
    frames = []
    for number, name in enumerate(series or [None]):
        steps = np.random.default_rng([seed, number]).normal(0, 0.01, last - first + 1)
        frame = pl.DataFrame(
            {
                "time": [FIRST + hour * HOUR for hour in range(first, last + 1)],
                # Results hold digests of these, and the last bit of `exp` varies by processor.
                "value": (100 * np.exp(steps.cumsum())).round(10),
            }
        )
        frames.append(frame if name is None else frame.with_columns(series=pl.lit(name)))
    return pl.concat(frames)


def noisy(outcomes, model, noise, origins=range(120), horizons=(1, 3), seed=0):
    """Predictions that miss each outcome by a relative error of about `noise`."""
    grid = pl.DataFrame(
        [(FIRST + o * HOUR, FIRST + (o + h) * HOUR) for o in origins for h in horizons],
        ["origin_at", "target_at"],
        orient="row",
    )
    rows = grid.join(outcomes, left_on="target_at", right_on="time", maintain_order="left_right")
    errors = np.random.default_rng([seed, *model.encode()]).normal(0, 1, (2, len(rows))) * noise
    point = rows["value"].to_numpy() * np.exp(errors[0])
    median = point * np.exp(errors[1] / 10)
    return rows.drop("value", "available_at", strict=False).with_columns(
        model=pl.lit(model),
        point=point,
        q10=median * np.exp(-1.28 * noise),
        q50=median,
        q90=median * np.exp(1.28 * noise),
    )


def vintage(folder, outcomes, name="outcomes.parquet"):
    outcomes.write_parquet(folder / name)
    return Data({name: folder / name})


def submission(terms, predictions, logged_at=LONG_AGO, opened_before=()):
    named = predictions if isinstance(predictions, dict) else {"predictions": predictions}
    accepted = EVALUATOR.read_submission(terms, named, [])
    return Submission(
        logged_at, accepted.models, accepted.targets, lambda: accepted.content, opened_before
    )


def evaluate(folder, terms, outcomes, *submissions, analyses=slice(None), **fields):
    """`outcomes` is a frame or a vintage; each submission is a frame or is logged already."""
    design = EVALUATOR.design(terms)
    data = outcomes if isinstance(outcomes, Data) else vintage(folder, outcomes)
    due = design.analyses[analyses]
    logged = [one if isinstance(one, Submission) else submission(terms, one) for one in submissions]
    by_analysis = {analysis.id: data for analysis in due}
    runs = fields["earlier"].runs if fields.get("earlier") else []
    if runs:
        fields["earlier"] = fields["earlier"].facts
    opened = OpenedPlan(_GATE_KEY, terms, design.tests, due, by_analysis, folder, logged, **fields)
    return shown(terms, EVALUATOR.evaluate(opened), runs)


def one(rows, **wanted):
    """The only row with these fields, pooled in every other respect."""
    wanted = dict.fromkeys(("horizon", "series", "stratum", "cutoff")) | wanted
    (row,) = [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]
    return row


def contest_of(losses, method=EVALUATOR.method, **decision):
    """Return what `evaluate` takes, for these absolute errors against a comparator's of 1."""
    origins, outcomes = len(losses), walk().with_columns(value=100.0)
    protocol = {"horizons": ["1h"], "bootstrap": {"block": 1}, "decision": decision}
    terms = EVALUATOR.read(document(origins, protocol=protocol), method, "study")
    models = (
        noisy(outcomes, model, 0.01, range(origins), [1]).with_columns(point=pl.Series(100 + own))
        for model, own in (("new", np.array(losses)), ("old", np.ones(origins)))
    )
    return terms, outcomes, *models
