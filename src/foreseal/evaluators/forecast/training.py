"""The data before the holdout, and scores on the selection period."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from foreseal.calendars import LATEST
from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.baselines import Baselines
from foreseal.evaluators.forecast.clusters import cluster_numbers, read_clusters
from foreseal.evaluators.forecast.design import training_span
from foreseal.evaluators.forecast.evaluation import describe
from foreseal.evaluators.forecast.extract import is_training, within
from foreseal.evaluators.forecast.forecasts import Logged, forecasts_from
from foreseal.evaluators.forecast.oracle import in_words
from foreseal.evaluators.forecast.outcomes import OutcomeFiles
from foreseal.evaluators.forecast.pieces import Abridged, Piece, Reach
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.forecast.strata import Strata
from foreseal.evaluators.forecast.submissions import read_predictions
from foreseal.evaluators.forecast.window import Field, Window
from foreseal.evaluators.interface import Predictions
from foreseal.evaluators.shared.threads import computing
from foreseal.study.findings import Findings
from foreseal.study.opened import Data
from foreseal.tables.positions import as_given


class TrainingOutcomes:
    """The training span as it was known at the holdout's first origin, in pieces."""

    def __init__(self, spec: ForecastSpec, data: Data) -> None:
        self._spec, self._span = spec, training_span(spec)
        if spec.from_end and not data.outcomes:
            raise InvalidInput(
                "Each series' training data is counted from its end, which only the outcomes tell.",
                hint="ask whoever holds the outcomes for the training data",
            )
        if self._span is None:
            raise InvalidInput(
                "The study has no training period.",
                hint="register protocol.walk_forward or protocol.selection",
            )
        self._files = data.read if isinstance(data.read, OutcomeFiles) else OutcomeFiles(spec, data)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self._files.each(self._known)

    def _known(self, rows: pl.DataFrame) -> pl.DataFrame:
        spec = self._spec
        if spec.from_end:
            return rows.filter(is_training(Piece(spec, rows)))
        assert self._span is not None
        known = pl.col("available_at") <= spec.calendar.moment(spec.holdout.grid.start)
        return rows.filter(within(self._span), known)


def training_pieces(spec: ForecastSpec, data: Data) -> Iterator[pl.DataFrame]:
    return (_as_exported(spec, rows) for rows in TrainingOutcomes(spec, data))


def _as_exported(spec: ForecastSpec, rows: pl.DataFrame) -> pl.DataFrame:
    # A later column could tell when a value would be revised.
    columns = ["series", "time", "value", "available_at"]
    if spec.is_categorical:
        rows, columns = in_words(spec, rows), [*columns, "horizon"]
    rows = rows.select(columns).cast({"series": pl.String})
    return rows.with_columns(as_given(spec.calendar, pl.col("time", "available_at")))


def score_training(spec: ForecastSpec, data: Data, predictions: Predictions) -> Findings:
    """Score the selection period or, without one, every training origin that matures in time."""
    outcomes = TrainingOutcomes(spec, data)
    if spec.from_end:
        # The same origins, counted from the end of each series' training data.
        origins = np.array(spec.holdout.origins)
    else:
        assert spec.training is not None
        origins = np.array(spec.selection.grid if spec.selection else spec.training)
        origins = origins[origins + max(spec.horizons) < spec.holdout.grid.start]
    if not len(origins):
        raise InvalidInput("No training origin has all its targets before the holdout.")
    reach = Reach(int(origins[0]), int(origins[-1]), spec.longest_window)
    archive = Abridged.of(spec, outcomes, origins, [reach]).archive()
    logged = [Logged.of(read_predictions(spec, predictions))] if predictions else []
    with computing():
        baselines = Baselines(archive, origins)
        forecasts = forecasts_from(archive, origins, logged, None)
        forecasts |= {name: baselines.forecasts(one) for name, one in spec.baselines.items()}
        strata = Strata.none(len(archive.series), len(origins))
        clusters = read_clusters(spec, data.outcomes) if data.outcomes else None
        field = Field(
            archive, origins, forecasts, strata, cluster_numbers(clusters, archive.series)
        )
        window = Window(field, LATEST)
        return replace(describe(window, baselines.folds()), training=True)
