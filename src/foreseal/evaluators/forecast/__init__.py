"""The forecast evaluator: point and quantile forecasts, scored at one cutoff or several."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from foreseal.evaluators.forecast.design import complete, design
from foreseal.evaluators.forecast.facts import ForecastDetails
from foreseal.evaluators.forecast.rounds import (
    changes_rounds,
    hint_for,
    refuse_deadlines_by_round,
    round_at,
)
from foreseal.evaluators.forecast.slips import without_slips
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.forecast.stand_ins import stand_in_columns
from foreseal.evaluators.interface import (
    Accepted,
    Evaluator,
    Gap,
    LateRows,
    Predictions,
    Sizing,
    Survey,
    Usable,
)
from foreseal.evaluators.shared.extracts import Extract, Frames
from foreseal.records import Json
from foreseal.study.contract import Analysis, Contract, Design, Span
from foreseal.study.counts import Count
from foreseal.study.findings import Findings
from foreseal.study.opened import Data, OpenedPlan, Submission, models_in
from foreseal.study.rounds import Round
from foreseal.times import to_micros

if TYPE_CHECKING:
    import polars as pl

    from foreseal.evaluators.shared.figures import Figures
    from foreseal.evaluators.shared.wording import Wording


class ForecastEvaluator(Evaluator):
    method = "forecast/2"
    implied: ClassVar = {
        "forecast/1": {
            "protocol": {"time_zone": "UTC", "ranking": "completeness"},
            "protocol.decision": {"adverse_origin": 0},
            "family": {"count_duplicates": True},
        }
    }
    details = ForecastDetails
    has_roster = True

    def read(self, document: Json, method: str, name: str) -> Contract:
        refuse_deadlines_by_round(document, name)
        return super().read(document, method, name)

    def as_meant(self, document: Json) -> Json:
        return without_slips(document)

    def complete(self, contract: Contract) -> Contract:
        return complete(contract)

    def design(self, contract: Contract) -> Design:
        return design(ForecastSpec(contract))

    def evaluate(self, opened: OpenedPlan) -> Findings:
        from foreseal.evaluators.forecast.evaluation import evaluate

        return evaluate(opened)

    def wording(self) -> "Wording":
        from foreseal.evaluators.forecast.wording import ForecastWording

        return ForecastWording()

    def figures(self, contract: Contract, findings: Findings) -> "Figures":
        from foreseal.evaluators.forecast.figures import figures

        return figures(ForecastSpec(contract), findings)

    def survey(self, contract: Contract, data: Data) -> Survey:
        from foreseal.evaluators.forecast.survey import survey

        return survey(ForecastSpec(contract), data)

    def glance(self, contract: Contract, data: Data) -> Survey:
        from foreseal.evaluators.forecast.survey import glance

        return glance(ForecastSpec(contract), data)

    def stand_in_columns(self, contract: Contract, data: Data) -> dict[str, list[str]]:
        return stand_in_columns(ForecastSpec(contract))

    def extract(self, contract: Contract, data: Data, folder: Path) -> Extract | None:
        from foreseal.evaluators.forecast.survey import extracted

        if not data.outcomes:
            return None
        spec = ForecastSpec(contract)
        return Extract(extracted(spec, data), _family_frames(spec, folder))

    def family_digest(self, contract: Contract, folder: Path, data: Data) -> str | None:
        return Extract({}, _family_frames(ForecastSpec(contract), folder)).family_digest

    def check_family(self, contract: Contract, folder: Path, series: frozenset[str] | None) -> None:
        from foreseal.evaluators.forecast.weights import require_weights

        require_weights(ForecastSpec(contract), folder, series)

    def size(self, contract: Contract, folder: Path, data: Data, *, pilot: bool) -> Sizing:
        from foreseal.evaluators.forecast.sizing import size

        return size(ForecastSpec(contract), folder, data, pilot=pilot)

    def size_blind(self, contract: Contract, keys: bytes | None, inputs: Data) -> Sizing:
        from foreseal.evaluators.forecast.series_sizing import size_blind

        return size_blind(ForecastSpec(contract), keys)

    def read_submission(
        self, contract: Contract, predictions: Predictions, earlier: Sequence[Submission]
    ) -> Accepted:
        from foreseal.evaluators.forecast.submissions import read_submission

        return read_submission(ForecastSpec(contract, models_in(earlier)), predictions, earlier)

    def gaps(self, contract: Contract, new: Submission, earlier: Sequence[Submission]) -> list[Gap]:
        from foreseal.evaluators.forecast.gaps import gaps

        spec = ForecastSpec(contract, models_in([*earlier, new]))
        if spec.from_end:
            return super().gaps(contract, new, earlier)
        return list(gaps(spec, new, earlier))

    def is_out_of_season(self, contract: Contract, day: datetime) -> bool:
        spec = ForecastSpec(contract)
        first, last = spec.stages[0].origins[0], spec.stages[-1].origins[-1]
        # Files may be named for their deadline, which is up to a round away from their origin.
        margin = spec.every + (spec.calendar.measure("1w") or 0)
        is_near = first - margin <= spec.calendar.position(to_micros(day)) <= last + margin
        return not (is_near or spec.from_end)

    def carry(self, submission: Submission, own: Contract, contract: Contract) -> Submission | None:
        from foreseal.evaluators.forecast.amended import carry

        return carry(
            submission,
            ForecastSpec(own, submission.models),
            ForecastSpec(contract, submission.models),
        )

    def usable(self, contract: Contract, submission: Submission) -> Mapping[str, Usable]:
        from foreseal.evaluators.forecast.amended import usable

        return usable(ForecastSpec(contract), submission)

    def late_rows(self, contract: Contract, submission: Submission) -> dict[LateRows, int]:
        from foreseal.evaluators.forecast.submissions import late_rows

        return late_rows(ForecastSpec(contract), submission)

    def round(self, contract: Contract, origin: str | datetime, delay: str | None = None) -> Round:
        return round_at(ForecastSpec(contract), origin, delay)

    def instead_of_amending(self, old: Contract, new: Contract) -> str | None:
        return hint_for(new.study) if changes_rounds(ForecastSpec(old), ForecastSpec(new)) else None

    def forecasters(self, submission: Submission, origin: datetime) -> set[str]:
        from foreseal.evaluators.forecast.submissions import load_predictions

        rows = load_predictions(submission, ["model", "origin_at"])
        return set(rows["model"].filter(rows["origin_at"] == origin).unique())

    def count(
        self,
        contract: Contract,
        analyses: Sequence[Analysis],
        keys: bytes | None,
        submissions: Sequence[Submission],
    ) -> list[Count]:
        from foreseal.evaluators.forecast.counting import count

        return count(ForecastSpec(contract), analyses, keys, submissions)

    def count_dropped(self, before: bytes, keys: bytes, span: Span) -> int:
        from foreseal.evaluators.forecast.counting import count_dropped

        return count_dropped(before, keys, span)

    def training_data(self, contract: Contract, data: Data) -> "pl.DataFrame":
        import polars as pl

        return pl.concat(self.training_pieces(contract, data))

    def training_pieces(self, contract: Contract, data: Data) -> Iterator["pl.DataFrame"]:
        from foreseal.evaluators.forecast.training import training_pieces

        return training_pieces(ForecastSpec(contract), data)

    def score_training(self, contract: Contract, data: Data, predictions: Predictions) -> Findings:
        from foreseal.evaluators.forecast.training import score_training

        return score_training(ForecastSpec(contract), data, predictions)

    def compare_vintages(self, contract: Contract, old: Data, new: Data) -> "pl.DataFrame":
        from foreseal.evaluators.forecast.outcomes import compare_vintages

        return compare_vintages(ForecastSpec(contract), old, new)


def _family_frames(spec: ForecastSpec, folder: Path) -> Frames:
    from foreseal.evaluators.forecast.strata import family_frames
    from foreseal.evaluators.forecast.weights import weights_frames

    return {**family_frames(spec, folder), **weights_frames(spec, folder)}


EVALUATOR = ForecastEvaluator()
