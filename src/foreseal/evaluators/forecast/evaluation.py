"""From an opened plan to findings: each due analysis in turn, on its own vintage."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import UNSET, convert, structs

from foreseal.calendars import EARLIEST
from foreseal.evaluators.forecast import accounting, strata
from foreseal.evaluators.forecast.baselines import Baselines
from foreseal.evaluators.forecast.blind import BlindModels
from foreseal.evaluators.forecast.clusters import cluster_numbers, read_clusters
from foreseal.evaluators.forecast.contests import decide
from foreseal.evaluators.forecast.design import schedule
from foreseal.evaluators.forecast.disclosure import disclose
from foreseal.evaluators.forecast.earlier_cutoffs import FirstValues, Publications
from foreseal.evaluators.forecast.extract import Outcomes, abridged_for
from foreseal.evaluators.forecast.facts import Fold, ForecastDetails, LossOverTime
from foreseal.evaluators.forecast.forecasts import Logged, forecasts_from
from foreseal.evaluators.forecast.outcomes import OutcomeFiles
from foreseal.evaluators.forecast.scores import (
    awaiting_mean,
    loss_over_time,
    rank_cutoff,
    run_length,
    score_blocks,
)
from foreseal.evaluators.forecast.settings import Revisions
from foreseal.evaluators.forecast.spec import SHADOW, ForecastSpec, Stage
from foreseal.evaluators.forecast.submissions import load_logged
from foreseal.evaluators.forecast.weights import extracted_weights, read_weights, weights_of
from foreseal.evaluators.forecast.window import Field, Window
from foreseal.evaluators.shared.extracts import Extract
from foreseal.evaluators.shared.threads import computing
from foreseal.evaluators.shared.verdicts import verdicts
from foreseal.records import Json
from foreseal.study.contract import Analysis
from foreseal.study.facts import agree
from foreseal.study.findings import Cause, Cutoff, CutoffStatus, Cutpoints, Findings, RuleRow
from foreseal.study.opened import Data, OpenedPlan, models_in
from foreseal.study.score_table import Block, ScoreTable, blocks_of, pooled
from foreseal.study.verdict import Rule, Verdict


def evaluate(opened: OpenedPlan) -> Findings:
    with computing():
        return _Evaluation(opened).findings()


def describe(window: Window, folds: list[Json]) -> Findings:
    """Return a window's attempts, scores and details, with nothing tested."""
    starts = np.arange(0, window.truth.units, run_length(window))
    return Findings(
        verdicts={},
        attempts=accounting.attempt_rows(window),
        scores=ScoreTable(score_blocks(window, list(window.spec.metrics.values()), None)),
        details=ForecastDetails(
            origins=window.truth.units,
            loss_over_time=loss_over_time(window, starts, window.spec.models),
            unscaled=accounting.unscaled(window) or UNSET,
            with_outcome=int(np.count_nonzero(window.basis.scorable)),
            folds=convert(folds, list[Fold]),
            periods=window.units.count_of_periods if window.spec.over_series else UNSET,
        ),
        cutpoints=window.strata.cutpoints,
    )


class _Evaluation:
    def __init__(self, opened: OpenedPlan) -> None:
        self._opened = opened
        self._spec = ForecastSpec(opened.contract, models_in(opened.submissions))
        self._schedule = schedule(self._spec)
        self._blind = BlindModels(opened)
        earlier = opened.earlier or Findings({})
        self._published = list(earlier.published_before_logging)
        self._first_values = earlier.first_releases
        self._logged = load_logged(self._spec, opened.submissions)

    def findings(self) -> Findings:
        spec, findings, windows = self._spec, self._opened.earlier, {}
        for stage in spec.stages:
            due = [one for one in self._opened.analyses if self._schedule[one.id][0] is stage]
            if not due:
                continue
            found, windows[stage.name] = self._stage(stage, due, findings)
            if stage is spec.holdout:
                findings = _after_holdout(spec, found)
            else:
                assert findings is not None
                carried = findings is self._opened.earlier
                findings = _after_shadow(spec, findings, found)
                if carried:
                    findings = _shadow_alone(findings)
        assert findings is not None
        self._blind.report_raised()
        folder = Path(tempfile.mkdtemp(dir=self._opened.folder))
        outputs = self._blind.outputs(folder)
        for name, window in windows.items():
            path = outputs[f"unscored-{name}.parquet"] = folder / f"unscored-{name}.parquet"
            accounting.write_unscored(window, path)
        unreplayed = {"functions": self._blind.records} if self._blind.records else {}
        return replace(findings, outputs=outputs, unreplayed=unreplayed)

    def _stage(
        self, stage: Stage, due: Sequence[Analysis], earlier: Findings | None
    ) -> tuple[Findings, Window]:
        spec = self._spec
        scheduled = stage is spec.holdout and spec.protocol.cutoff_schedule is not None
        by_cutoff: list[Block] = []
        cutoffs: list[Cutoff] = []
        frozen = earlier.cutpoints if earlier else {}
        for analysis, field, folds in self._fields(stage, due, frozen):  # noqa: B007
            lost = scheduled and self._loses_first_values(analysis, field)
            window = Window(field, EARLIEST if lost else self._schedule[analysis.id][1])
            if scheduled:
                cutoff = analysis.id if len(stage.cutoffs) > 1 else stage.cutoffs[0]
                blocks = score_blocks(window, [spec.metrics[spec.primary]], cutoff)
                cutoffs.append(rank_cutoff(cutoff, blocks, window, lost))
                by_cutoff += blocks

        found = replace(describe(window, folds), published_before_logging=list(self._published))
        if scheduled:
            found = replace(
                found,
                scores=ScoreTable([*map(awaiting_mean, blocks_of(found.scores)), *by_cutoff]),
                interim=cutoff != stage.cutoffs[-1],
                cutoffs=cutoffs,
                first_releases=self._first_values,
                rescored=self._rescored(field, earlier) if earlier else None,
            )
        if not found.interim:
            tests, rules = decide(window, self._opened.tests, spec.standard(stage))
            for rule in rules:
                rule.stage = stage.name
            decided = verdicts(spec.candidates, rules)
            found = replace(found, verdicts=decided, tests=tests, rules=rules)
        disclosure = disclose(field, window, found, earlier if scheduled else None)
        return replace(found, disclosure=disclosure), window

    def _rescored(self, field: Field, earlier: Findings) -> Findings | None:
        """Score again the cutoffs whose rows are elsewhere, unless this vintage tells otherwise."""
        spec, blocks, cutoffs = self._spec, [], []
        for cutoff in earlier.cutoffs:
            if cutoff.cutoff in self._opened.rescore:
                blocked = cutoff.status is CutoffStatus.BLOCKED
                window = Window(field, EARLIEST if blocked else spec.calendar.read(cutoff.cutoff))
                own = score_blocks(window, [spec.metrics[spec.primary]], cutoff.cutoff)
                again = rank_cutoff(cutoff.cutoff, own, window, lost=False)
                if (again.status, again.origins) != (cutoff.status, cutoff.origins):
                    return None
                cutoffs.append(structs.replace(again, cause=cutoff.cause))
                blocks += own
        rows = {(row.model, row.metric, row.cutoff): row for row, *_ in blocks}
        for public in pooled(earlier.scores):
            row = rows.get((public.model, public.metric, public.cutoff), public)
            # A relative score may be rounded, and follows from the others' losses anyway.
            is_compared = public.value is not None and public.metric not in spec.relative
            if row.n != public.n or (is_compared and not agree(row.value, public.value)):
                return None
        if not cutoffs:
            return None
        return Findings({}, scores=ScoreTable(blocks), cutoffs=cutoffs)

    def _loses_first_values(self, analysis: Analysis, field: Field) -> bool:
        """Whether the vintage lost any. If not, the next one is held to this one's."""
        if not analysis.arrives or self._spec.protocol.revisions is not Revisions.FIRST:
            return False
        cutoff, data = self._schedule[analysis.id][1], self._opened.data[analysis.id]
        held = FirstValues(field.archive, field.origins, cutoff, data)
        if self._first_values and not held.keeps(self._first_values):
            return True
        self._first_values = held.record()
        return False

    def _fields(
        self, stage: Stage, due: Sequence[Analysis], cutpoints: Cutpoints
    ) -> Iterator[tuple[Analysis, Field, list[Json]]]:
        """Yield each analysis with its forecasts and folds. A shared vintage is read once."""
        for _, sharing in groupby(due, lambda one: id(self._opened.data[one.id])):
            analyses = list(sharing)
            outcomes, membership = self._read(stage, self._opened.data[analyses[0].id])
            series = {one: outcomes.series(one.id, self._schedule[one.id][1]) for one in analyses}
            for names, alike in groupby(analyses, series.__getitem__):
                group = list(alike)
                field, folds = self._field(stage, group[-1], outcomes, names, membership, cutpoints)
                # A large panel's files would take as much memory again as its scoring.
                if group[-1] is analyses[-1]:
                    del outcomes
                if group[-1] is self._opened.analyses[-1]:
                    self._logged = []
                yield from ((analysis, field, folds) for analysis in group)

    def _read(self, stage: Stage, data: Data) -> tuple[Outcomes, pl.DataFrame | None]:
        """Return the outcomes and the membership table, from their files or from an extract."""
        spec = self._spec
        if data.extract:
            extract = Extract.read(data.extract)
            outcomes = replace(
                Outcomes.of(spec, stage, extract), weights=extracted_weights(spec, extract)
            )
            return outcomes, strata.extracted_membership(spec, extract)
        outcomes = Outcomes(
            abridged_for(spec, stage, OutcomeFiles(spec, data)),
            clusters=read_clusters(spec, data.outcomes),
            weights=read_weights(spec, self._opened.folder),
        )
        return outcomes, strata.read_membership(spec, self._opened.folder)

    def _field(
        self,
        stage: Stage,
        last: Analysis,
        vintage: Outcomes,
        series: Sequence[str],
        membership: pl.DataFrame | None,
        cutpoints: Cutpoints,
    ) -> tuple[Field, list[Json]]:
        spec, cutoff = self._spec, self._schedule[last.id][1]
        # Nothing published after the cutoff can reach a fold, a stratum or a blind model.
        archive, origins = vintage.abridged.archive(series, cutoff), vintage.abridged.origins
        logged = self._logged
        if spec.functions:
            called = origins[origins + min(spec.horizons) <= cutoff]
            data, run = self._opened.data[last.id], list(self._schedule).index(last.id) + 1
            logged = [*logged, Logged.of(self._blind.predictions(archive, called, data, run))]
        baselines = Baselines(archive, origins)
        published = Publications(archive, origins, self._published) if last.arrives else None
        forecasts = forecasts_from(archive, origins, logged, published)
        forecasts |= {name: baselines.forecasts(one) for name, one in spec.baselines.items()}
        assigned = strata.assign(archive, origins, membership, cutpoints)
        clusters = cluster_numbers(vintage.clusters, series)
        weights = weights_of(vintage.weights, series)
        return Field(archive, origins, forecasts, assigned, clusters, weights), baselines.folds()


def _after_holdout(spec: ForecastSpec, found: Findings) -> Findings:
    """Keep every candidate from being eligible while a registered shadow has not run."""
    if found.interim or spec.shadow is None:
        return found
    rules = found.rules + [_shadow_rule(name, None) for name in found.verdicts]
    decided = verdicts(spec.candidates, rules)
    return replace(found, verdicts=decided, rules=rules, holdout_verdicts=found.verdicts)


def _after_shadow(spec: ForecastSpec, holdout: Findings, shadow: Findings) -> Findings:
    """Add the shadow stage to the holdout's findings, whose rows stay as they were."""
    assert holdout.holdout_verdicts is not None
    rules = [rule for rule in holdout.rules if rule.stage != SHADOW]
    for name, verdict in shadow.verdicts.items():
        rule = _shadow_rule(name, held=verdict is Verdict.ELIGIBLE)
        if not rule.held:
            rule.cause = Cause(verdict)
            # Leaving the shadow unfinished must not turn a negative holdout into a blocked one.
            if holdout.holdout_verdicts[name] is not Verdict.NEGATIVE:
                rule.otherwise = verdict
        rules.append(rule)
    decided = verdicts(spec.candidates, rules)
    return replace(holdout, verdicts=decided, rules=rules, shadow=shadow, demoted=[])


def _shadow_alone(both: Findings) -> Findings:
    """Leave out the holdout's tables, which an earlier result holds."""
    nothing = LossOverTime(metric="", origins=[], models={})
    return Findings(
        both.verdicts,
        rules=[rule for rule in both.rules if rule.stage == SHADOW],
        details=ForecastDetails(origins=0, loss_over_time=nothing, folds=[]),
        shadow=both.shadow,
        carried=True,
    )


def _shadow_rule(candidate: str, held: bool | None) -> RuleRow:
    otherwise = Verdict.INCONCLUSIVE
    return RuleRow(
        candidate=candidate, rule=Rule.SHADOW, stage=SHADOW, held=held, otherwise=otherwise
    )
