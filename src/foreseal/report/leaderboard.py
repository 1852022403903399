"""A benchmark's leaderboard: mean skill by tier and track, ranks at each cutoff, and drift."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction
from itertools import pairwise
from typing import TypedDict

from foreseal.errors import InvalidInput
from foreseal.evaluators.shared.ranking import (
    Field,
    Ranking,
    Showing,
    averaged,
    least_share,
    ranked,
    ranked_by_completeness,
)
from foreseal.evaluators.shared.verdicts import takes_part
from foreseal.records import Keyed, Word
from foreseal.registered.artifacts import load
from foreseal.registered.plans import load_plan
from foreseal.registered.results import Results
from foreseal.report.manifests import (
    as_counted,
    late_changes,
    left_out_of_others,
    load_manifests,
    pinned_before_opening,
    pinned_plan,
)
from foreseal.report.skills import derived_skills, with_stand_ins
from foreseal.store.log import Entry
from foreseal.store.registry import Registry
from foreseal.study.artifacts import Benchmark, Task
from foreseal.study.entries import BenchmarkEntry, ResultEntry
from foreseal.study.findings import ROUNDED, WITHHELD, ScoreRow
from foreseal.study.history import History
from foreseal.study.standing import CONFIRMATORY, EXPLORATORY, Standing, result_reasons, standing
from foreseal.times import EPOCH, format_instant, parse_instant


class State(Word):
    """How far a task has come."""

    FINAL = "final"
    INTERIM = "interim"
    NO_RESULT = "no result"
    NO_SKILL = "no skill"
    LOST = "lost"


class TaskRow(Keyed, kw_only=True):
    study: str
    version: str
    tier: str
    track: str
    state: State
    standing: Standing | None
    cutoffs: int
    pinned_before_opening: bool


class Grouped(Keyed, kw_only=True):
    """A row for the whole benchmark, a tier or a track. None means all."""

    tier: str | None
    track: str | None


class Placing(Grouped, kw_only=True):
    """A model's place over all the cutoffs."""

    rank: int
    model: str
    mean_skill: float | None
    coverage: float
    partial_skill: float | None
    tasks: int
    standing: Standing | State
    """Its group's standing, or `interim` while a task is not final."""


class CutoffRank(Grouped, kw_only=True):
    """A model's place at one cutoff."""

    cutoff: str
    rank: int
    model: str
    mean_skill: float | None
    coverage: float
    partial_skill: float | None


class Apart(Grouped, kw_only=True):
    """A model that cannot be ranked, at a cutoff or overall."""

    cutoff: str | None
    model: str
    coverage: float
    partial_skill: float | None
    withheld: bool
    """Whether a skill of it counts as data. Otherwise it scored too little of some task."""


class Drift(Grouped, kw_only=True):
    """How a model's rank moved over the cutoffs. A positive drift is a climb."""

    model: str
    first_rank: int
    last_rank: int
    drift: int
    movement: int
    ranks: list[int | None]


class Leaderboard(Keyed, kw_only=True):
    benchmark: str
    digest: str
    earlier_digests: list[str]
    pinned_before_opening: bool
    changed_after_opening: bool
    """Whether a task was dropped, swapped or moved once any task had been opened."""
    notes: list[str]
    tasks: list[TaskRow]
    standings: list[Placing]
    ranks: list[CutoffRank]
    drift: list[Drift]
    apart: list[Apart]


class _Group(TypedDict):
    tier: str | None
    track: str | None


_Ranker = Callable[[Field], dict[str, int]]


class _Figures(TypedDict):
    mean_skill: float | None
    coverage: float
    partial_skill: float | None


@dataclass(frozen=True)
class _Task:
    row: TaskRow
    cutoffs: dict[datetime, Field]
    """In order, without those that had nothing to score."""
    notes: list[str]
    ranking: Ranking | None
    """Its plan's, if it has a result and its evaluator has that setting."""

    def at(self, moment: datetime) -> Field | None:
        """Return its latest cutoff by then."""
        return next((field for at, field in reversed(self.cutoffs.items()) if at <= moment), None)

    def mean(self, models: Sequence[str]) -> Field:
        """Average its cutoffs. The latest, which covers them all, says who took part."""
        fields = [*self.cutoffs.values()]
        return {
            model: replace(mean, takes_part=model in fields[-1] and fields[-1][model].takes_part)
            for model, mean in averaged(fields, models).items()
        }


def leaderboard(registry: Registry, history: History, benchmark: str) -> Leaderboard:
    pinned = _manifests(history, benchmark)
    digest = pinned[-1].benchmark
    manifest = load(registry, digest, Benchmark)
    tasks = [_task(registry, history, pinned[-1], task) for task in manifest.tasks]
    manifests = load_manifests(registry, history, pinned)
    changes = list(late_changes(history, manifests))
    left_out = left_out_of_others(registry, history, manifests[-1])
    # An upgrade must not reorder a leaderboard that was published.
    is_of_old_plans = {task.ranking for task in tasks} - {None} == {Ranking.COMPLETENESS}
    ranker = ranked_by_completeness if is_of_old_plans else ranked
    placings: list[Placing] = []
    ranks: list[CutoffRank] = []
    drift: list[Drift] = []
    apart: list[Apart] = []
    for group, members in _groups(tasks):
        scored = [task for task in members if task.cutoffs]
        models = sorted({m for task in scored for field in task.cutoffs.values() for m in field})
        fields = dict(_at_each_cutoff(scored, models))
        means = [task.mean(models) for task in scored]
        overall = averaged(means, models)
        own = list(_ranks(group, fields, ranker))
        label = EXPLORATORY if changes else _standing([task.row for task in members])
        placings += _placings(group, overall, means, label, ranker)
        apart += _apart(group, [(None, overall), *fields.items()], ranker)
        ranks += own
        drift += _drift(group, own)
    return Leaderboard(
        benchmark=benchmark,
        digest=digest,
        earlier_digests=[entry.benchmark for entry in pinned[:-1]],
        pinned_before_opening=all(task.row.pinned_before_opening for task in tasks),
        changed_after_opening=bool(changes),
        notes=[*_notes(pinned, changes, tasks, placings, apart, is_of_old_plans), *left_out],
        tasks=[task.row for task in tasks],
        standings=placings,
        ranks=ranks,
        drift=drift,
        apart=apart,
    )


def _manifests(history: History, name: str) -> list[BenchmarkEntry]:
    if found := history.manifests(name):
        return found
    if name in history.studies:
        raise InvalidInput(
            f"{name} is a study, not a benchmark.",
            hint=f"`foreseal show {name}` has its result; `foreseal benchmark FILE` pins a set",
        )
    nearest = difflib.get_close_matches(name, [e.name for e in history.all(BenchmarkEntry)], n=1)
    raise InvalidInput(
        f"No benchmark named {name!r} is pinned here.",
        hint=f"did you mean {nearest[0]!r}?" if nearest else "`foreseal benchmark FILE` pins one",
    )


def _task(registry: Registry, history: History, pin: Entry, task: Task) -> _Task:
    study, task = task.study, as_counted(registry, history, task)
    plan = pinned_plan(history, task)
    result = history.leading_result(plan)
    reasons = result_reasons(history, result) if result else []
    notes = [f"{study} is exploratory. {reason}" for reason in reasons[:1]]
    state, cutoffs, ranking = State.NO_RESULT, {}, None
    if result and not history.is_whole(result):
        state = State.LOST
    elif result:
        findings = Results(registry, history).public(result)
        loaded = load_plan(registry, plan)
        derived = derived_skills(loaded, findings)
        skills = derived.rows or with_stand_ins(loaded, findings.scores)
        if any(row.cause == ROUNDED and row.baseline_n for row in skills):
            notes.append(
                f"Where a skill in {study} counts as data, one minus the model's relative score "
                "stands in for it, to two decimals."
            )
        protocol = loaded.contract.protocol
        ranking = Ranking(protocol["ranking"]) if "ranking" in protocol else None
        least = least_share(protocol["decision"].get("min_participation"))
        notes += derived.notes
        cutoffs = _cutoffs(skills, plan.analyses[0].due, least)
        if any(map(_withheld, skills)):
            notes.append(f"Some skills of {study} count as data, and are left out of its means.")
        state = State.NO_SKILL
        if cutoffs:
            state = State.INTERIM if findings.interim else State.FINAL
        reruns = sum(not history.is_scheduled(one) for one in history.under(plan, ResultEntry))
        if reruns and history.is_scheduled(result):
            notes.append(f"{study} has {reruns} exploratory run(s), which do not count.")
    if not cutoffs:
        notes.append(f"{study} is left out of every mean: {state}.")
    if (current := history.find(study)).plan != plan.plan and not result:
        notes.append(f"{study} is pinned at {plan.version}, but is now {current.version}.")
    row = TaskRow(
        study=study,
        version=plan.version,
        tier=task.tier,
        track=task.track,
        state=state,
        standing=standing(reasons) if result else None,
        cutoffs=len(cutoffs),
        pinned_before_opening=pinned_before_opening(history, task, pin),
    )
    return _Task(row, cutoffs, notes, ranking)


def _cutoffs(
    scores: Sequence[ScoreRow], due: datetime | None, least: float
) -> dict[datetime, Field]:
    """Return each cutoff's field. A task without a schedule has one, at the time it was due."""
    rows = [row for row in scores if row.baseline_n and (row.value is not None or _withheld(row))]
    fields: dict[datetime, dict[str, Showing]] = defaultdict(dict)
    for row in [row for row in rows if row.cutoff] or rows:
        moment = parse_instant(row.cutoff) if row.cutoff else due or EPOCH
        coverage = Fraction(row.n, row.baseline_n or 1)
        can_rank = takes_part(coverage, least) and not _withheld(row)
        fields[moment][row.model] = Showing(coverage, row.value, _withheld(row), can_rank)
    known = (at for at, field in fields.items() if not all(one.withheld for one in field.values()))
    return {at: fields[at] for at in sorted(known)}


def _withheld(row: ScoreRow) -> bool:
    return row.cause == WITHHELD and row.n > 0


def _groups(tasks: Sequence[_Task]) -> Iterator[tuple[_Group, Sequence[_Task]]]:
    """Yield the whole benchmark, each tier and each track."""
    yield _Group(tier=None, track=None), tasks
    for tier in sorted({task.row.tier for task in tasks}):
        yield _Group(tier=tier, track=None), [task for task in tasks if task.row.tier == tier]
    for track in sorted({task.row.track for task in tasks}):
        yield _Group(tier=None, track=track), [task for task in tasks if task.row.track == track]


def _best_first(field: Field, ranker: _Ranker) -> list[tuple[int, str]]:
    return sorted((rank, model) for model, rank in ranker(field).items())


def _placings(
    group: _Group, field: Field, means: Sequence[Field], label: Standing | State, ranker: _Ranker
) -> Iterator[Placing]:
    for rank, model in _best_first(field, ranker):
        entered = sum(mean[model].is_known for mean in means)
        figures = _figures(field[model])
        yield Placing(**group, rank=rank, model=model, **figures, tasks=entered, standing=label)


def _standing(tasks: Sequence[TaskRow]) -> Standing | State:
    if any(task.standing == EXPLORATORY or not task.pinned_before_opening for task in tasks):
        return EXPLORATORY
    return CONFIRMATORY if all(task.state is State.FINAL for task in tasks) else State.INTERIM


def _figures(showing: Showing) -> _Figures:
    """Keep a mean over part of the benchmark apart, since it cannot be compared."""
    complete = showing.coverage == 1
    return _Figures(
        mean_skill=showing.skill if complete else None,
        coverage=float(showing.coverage),
        partial_skill=None if complete else showing.skill,
    )


def _at_each_cutoff(tasks: Sequence[_Task], models: Sequence[str]) -> Iterator[tuple[str, Field]]:
    for moment in sorted({moment for task in tasks for moment in task.cutoffs}):
        field = averaged([known for task in tasks if (known := task.at(moment))], models)
        yield format_instant(moment), field


def _apart(
    group: _Group, fields: Sequence[tuple[str | None, Field]], ranker: _Ranker
) -> Iterator[Apart]:
    for cutoff, field in fields:
        ranks = ranker(field)
        for model, one in field.items():
            if one.is_known and model not in ranks:
                yield Apart(
                    **group,
                    cutoff=cutoff,
                    model=model,
                    coverage=float(one.coverage),
                    partial_skill=one.skill,
                    withheld=one.withheld,
                )


def _ranks(group: _Group, fields: dict[str, Field], ranker: _Ranker) -> Iterator[CutoffRank]:
    for cutoff, field in fields.items():
        for rank, model in _best_first(field, ranker):
            figures = _figures(field[model])
            yield CutoffRank(**group, cutoff=cutoff, rank=rank, model=model, **figures)


def _drift(group: _Group, ranks: Sequence[CutoffRank]) -> list[Drift]:
    cutoffs = list(dict.fromkeys(row.cutoff for row in ranks))
    by_model: dict[str, dict[str, int]] = defaultdict(dict)
    for row in ranks:
        by_model[row.model][row.cutoff] = row.rank
    rows = []
    for model, own in by_model.items():
        path = list(own.values())
        rows.append(
            Drift(
                **group,
                model=model,
                first_rank=path[0],
                last_rank=path[-1],
                drift=path[0] - path[-1],
                movement=sum(abs(one - other) for one, other in pairwise(path)),
                ranks=[own.get(cutoff) for cutoff in cutoffs],
            )
        )
    return sorted(rows, key=lambda row: (row.last_rank, row.model))


def _notes(
    pinned: Sequence[BenchmarkEntry],
    changes: Sequence[str],
    tasks: Sequence[_Task],
    placings: Sequence[Placing],
    apart: Sequence[Apart],
    is_of_old_plans: bool,
) -> Iterator[str]:
    if late := [task.row.study for task in tasks if not task.row.pinned_before_opening]:
        yield (
            f"The manifest was pinned after outcomes were opened ({', '.join(late)}), so its "
            "tasks may have been chosen for their results."
        )
    elif not changes:
        yield "The manifest was pinned before any of its tasks' outcomes were opened."
    yield from changes
    if pinned[:-1]:
        earlier = ", ".join(entry.benchmark[:12] for entry in pinned[:-1])
        yield f"It replaces {len(pinned) - 1} earlier manifest(s): {earlier}."
    for task in tasks:
        yield from task.notes
    if any(row.coverage < 1 for row in placings):
        if is_of_old_plans:
            yield (
                "A model that skipped tasks or attempts ranks after every model that skipped less."
            )
        else:
            yield "A model is ranked as if it gained nothing on the attempts that it skipped."
    overall = [row for row in apart if row.cutoff is None]
    if not all(row.withheld for row in overall):
        yield "A model that skipped a task, or more of one than its plan allows, is listed apart."
    if any(row.withheld for row in overall):
        yield "A model whose skill in a task is withheld cannot be ranked, and is listed apart."
