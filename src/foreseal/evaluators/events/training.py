"""The train and validation periods, which can be exported and scored without spending the test."""

import numpy as np
import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.events.axis import joined, keyed
from foreseal.evaluators.events.facts import EventsDetails
from foreseal.evaluators.events.labels import MASKED, Labels, read_labels
from foreseal.evaluators.events.periods import split
from foreseal.evaluators.events.scoreboard import Scoreboard
from foreseal.evaluators.events.spec import TEST, TRAIN, VALIDATION, EventsSpec
from foreseal.evaluators.events.submissions import Scores, accept, apply_scores
from foreseal.evaluators.events.thresholds import choose_thresholds
from foreseal.evaluators.interface import Predictions
from foreseal.study.findings import Findings
from foreseal.study.opened import Data
from foreseal.study.score_table import table_of


def training_labels(spec: EventsSpec, data: Data) -> Labels:
    """Return the labels before each test period, and none of its own."""
    labels = read_labels(spec, data)
    values = labels.values.copy()
    for track in labels.axis.tracks:
        values[track.places(TEST)] = MASKED
    return Labels(labels.axis, values)


def training_data(spec: EventsSpec, data: Data) -> pl.DataFrame:
    """Return any `series`, `time`, `label` (null if masked) and `period`, without the gaps."""
    labels = _require_some(training_labels(spec, data))
    times, values, is_train = {}, [], []
    for track in labels.axis.tracks:
        train, validation = track.periods[TRAIN], track.periods[VALIDATION]
        steps = np.r_[train.start : train.stop, validation.start : validation.stop]
        times[track.name] = track.times(steps)
        values.append(labels.values[track.offset + steps])
        is_train.append(steps < train.stop)
    return keyed(times).with_columns(
        label=pl.Series(joined(values)).replace(MASKED, None),
        period=pl.Series([VALIDATION, TRAIN]).gather(joined(is_train).astype(np.uint32)),
    )


def score_training(spec: EventsSpec, data: Data, predictions: Predictions) -> Findings:
    labels = _require_some(training_labels(spec, data))
    accepted = accept(spec, predictions, spec.models)
    scores = {model: Scores.for_periods(labels.axis, TRAIN) for model in accepted.models}
    apply_scores(labels.axis, accepted.content, scores)
    periods = split(labels, TRAIN, VALIDATION)
    thresholds = choose_thresholds(spec, periods, scores)
    attempts, blocks = [], []
    for name, period in periods.items():
        board = Scoreboard(spec, period, scores, thresholds)
        for model in scores:
            attempts.append(board.attempt_row(model, f"period={name}"))
            blocks += board.score_blocks(model, f"period={name}")
    summaries = {name: period.summary() for name, period in periods.items()}
    details = EventsDetails(periods=summaries)
    return Findings({}, attempts, table_of(blocks), details=details, training=True)


def _require_some(labels: Labels) -> Labels:
    if (labels.values == MASKED).all():
        raise InvalidInput(
            "There are no open labels before the test period.",
            hint="list the training history under vintage.inputs",
        )
    return labels
