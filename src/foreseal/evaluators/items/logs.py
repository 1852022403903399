"""Harness logs as rows of scores: whose they are, which runs count, and which values are read.

Wherever the logs leave a choice, the plan must make it, under `[vintage.logs]`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import Self

import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.items import inspect_logs, lm_eval_logs
from foreseal.evaluators.items.facts import PartialRun
from foreseal.evaluators.items.layouts import KEY
from foreseal.evaluators.items.runs import HASHES, Run, Value, partial_run
from foreseal.evaluators.items.settings import Reruns
from foreseal.evaluators.items.spec import SCORE, ItemsSpec
from foreseal.tables.batch import FILE, ROW
from foreseal.tables.sources import is_beside, suffix_of, table_files
from foreseal.words import count, listed, toml_table, toml_text

_UNDER = "under [vintage.logs] in the study file"
_EXAMPLES = 5


@dataclass(frozen=True)
class Sorted:
    """Files of scores, by their kind."""

    samples: dict[str, Path]
    inspect: dict[str, Path]
    others: dict[str, Path]

    @classmethod
    def of(cls, files: Mapping[str, Path]) -> Self:
        found = cls({}, {}, {})
        for name, path in files.items():
            if lm_eval_logs.is_samples(name, path):
                found.samples[name] = path
            elif inspect_logs.is_log(name, path):
                found.inspect[name] = path
            else:
                found.others[name] = path
        return found

    def tables(self) -> dict[str, Path]:
        if self.samples or self.inspect:
            return {name: path for name, path in self.others.items() if not is_beside(name, path)}
        if results := [name for name in self.others if _is_results(name)]:
            with suppress(InvalidInput):
                return table_files(self.others)
            raise InvalidInput(
                f"{results[0]} has no scores of single items.",
                hint="run the harness with --log_samples, and name the folder that it writes",
            )
        return table_files(self.others)

    def runs(self, fields: Mapping[str, str]) -> Iterator[Run]:
        yield from lm_eval_logs.read_runs(self.samples, self.others, fields)
        for name, path in self.inspect.items():
            yield inspect_logs.read_run(name, path, fields)

    def logged_samples(self) -> int:
        """Count the logs' rows: one for each item and repeat that a run has, and does not lack."""
        return sum(int(run.rows["status"].ne_missing("missing").sum()) for run in self.runs({}))


@dataclass
class Remarks:
    """What reading the logs found beside their scores."""

    left_out: list[str] = field(default_factory=list)
    """Sentences on the logs that the plan does not read, or reads as repeats."""
    partial: list[PartialRun] = field(default_factory=list)


def _is_results(name: str) -> bool:
    return suffix_of(name) == ".json" and lm_eval_logs.run_of(name) is not None


def read_logs(spec: ItemsSpec, files: Sorted, remarks: Remarks) -> Iterator[pl.DataFrame]:
    """Yield each run's rows as a long table, and add to `remarks` what is partial or left out."""
    settings, headers = spec.vintage.logs, spec.reading_outcomes.columns
    groups = [*spec.subgroups, *(["cluster"] if "cluster" in headers else [])]
    runs = list(files.runs({name: headers.get(name, name) for name in groups}))
    if settings.tasks and runs:
        tasks = sorted({run.task for run in runs})
        if absent := [task for task in settings.tasks if task not in tasks]:
            raise InvalidInput(
                f"No log is of the task {listed(map(repr, absent))}.",
                [f"the tasks there are {listed(map(repr, tasks), 20)}"],
                hint="add the logs, or correct vintage.logs.tasks",
            )
        if others := [task for task in tasks if task not in settings.tasks]:
            remarks.left_out.append(f"The plan leaves out the logs of {listed(others, 10)}.")
        runs = [run for run in runs if run.task in settings.tasks]
    by_task = grouped([replace(run, model=_model(spec, run)) for run in runs])
    read: dict[tuple[str, str], tuple[Value, Run]] = {}
    for (model, _), own in by_task.items():
        if model not in spec.models:
            # Another model's logs are only recognised, so they need no choice.
            for run in own:
                values = {}
                with suppress(InvalidInput):
                    values = _values(spec, run)
                yield _long(spec, run, values, groups, 0)
            continue
        counted = _counted(spec, own, remarks.left_out)
        if partial := partial_run(counted):
            remarks.partial.append(partial)
        for number, run in enumerate(counted):
            values = _values(spec, run)
            for column, value in values.items():
                _require_alike(
                    column, *read.setdefault((run.task, column), (value, run)), value, run
                )
            yield _long(spec, run, values, groups, number)


def grouped(runs: Sequence[Run]) -> dict[tuple[str, str], list[Run]]:
    """Return each model's runs of each task, from the earliest."""
    found: dict[tuple[str, str], list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.started, run.file)):
        found.setdefault((run.model or "", run.task), []).append(run)
    return found


def overlap(runs: Sequence[Run]) -> bool:
    """Whether some item is in two of these runs. If none is, they are parts of one run."""
    items = pl.concat(run.rows["item"].unique() for run in runs)
    return items.n_unique() < len(items)


def _model(spec: ItemsSpec, run: Run) -> str:
    names = [
        name
        for name, place in spec.vintage.logs.models.items()
        if f"/{PurePosixPath(place)}/" in f"/{run.file}/"
    ]
    if len(names) > 1:
        raise InvalidInput(f"vintage.logs.models gives {run.file} to {listed(names)}.")
    if model := next(iter(names), run.model):
        return model
    raise InvalidInput(
        f"{run.file} does not say whose scores it holds.",
        ["the results file of its run is not among the files"],
        hint=f'name the folder that holds both, or add models = {{ NAME = "FOLDER" }} {_UNDER}',
    )


def _counted(spec: ItemsSpec, runs: list[Run], notes: list[str]) -> list[Run]:
    """Return those of a model's runs of one task that the plan scores."""
    if len(runs) == 1 or not overlap(runs):
        return runs
    reruns, last = spec.vintage.logs.reruns, runs[-1]
    several = f"{last.model} has {len(runs)} runs of {last.task}"
    if reruns is None:
        raise InvalidInput(
            f"{several}, and the plan does not say which counts.",
            [run.file for run in runs],
            hint=f'add reruns = "latest" or reruns = "repeats" {_UNDER}; or, if they are different '
            'systems, models = { NAME = "FOLDER OR FILE" }',
        )
    if reruns is Reruns.LATEST:
        if not runs[0].started or runs[-2].started == last.started:
            raise InvalidInput(
                f"{several}, and their times do not say which is the latest.",
                [run.file for run in runs],
                hint="name just one of them in the study file",
            )
        notes.append(f"{several}; only the latest is read, which is {last.file}.")
        return [last]
    for one, other in combinations(runs, 2):
        if one.started and one.started == other.started and _same_rows(one, other):
            raise InvalidInput(
                f"{one.file} and {other.file} are copies of one run, which is no repeat.",
                hint="name just one of them in the study file",
            )
    notes.append(f"{several}, which are read as repeats.")
    return runs


def _same_rows(one: Run, other: Run) -> bool:
    first, second = (run.rows.drop(ROW).sort("item", "repeat") for run in (one, other))
    return first.equals(second)


def _for_task(choice: str | Mapping[str, str] | None, task: str) -> str | None:
    return choice if choice is None or isinstance(choice, str) else choice.get(task)


def _values(spec: ItemsSpec, run: Run) -> dict[str, Value]:
    """Return the value that each score column reads. A run in which all samples failed has none."""
    if not run.values:
        return {}
    return {column: _value(spec, run, column) for column in spec.score_columns}


def _value(spec: ItemsSpec, run: Run, column: str) -> Value:
    settings = spec.vintage.logs
    name = spec.reading_outcomes.columns.get(column, column)
    if column == SCORE:
        name = _for_task(settings.score, run.task) or name
    found = [value for value in run.values if name in (str(value), value.metric)]
    found = found or [value for value in run.values if name in (value.name, value.key)]
    if not found and name == SCORE:
        found = list(run.values)
    metrics = sorted({value.metric for value in found})
    if not found:
        raise InvalidInput(
            f"{run.file} has no metric or scorer {name!r}.",
            [f"it has {listed(map(repr, sorted({value.metric for value in run.values})), 20)}"],
            hint=f'name one in family.metrics; where tasks differ, test "score", and add score = '
            f'{{ TASK = "NAME" }} or tasks = [...] {_UNDER}',
        )
    if len(metrics) > 1:
        otherwise = f", or add {_advice('score', metrics[0], run)}" if column == SCORE else ""
        raise InvalidInput(
            f"In {run.file}, {name!r} could be {listed(map(repr, metrics), 20)}.",
            hint=f"name those to test in protocol.primary and family.metrics{otherwise}",
        )
    wanted = _for_task(settings.filter, run.task)
    filters = sorted(value.filter for value in found)
    # A task that was not filtered has nothing to choose from.
    if filters not in ([""], ["none"]) and name != str(found[0]) and wanted:
        found = [value for value in found if value.filter == wanted]
    if len(found) != 1:
        lacking = f"none of which is {wanted!r}" if wanted else "and the plan chooses none"
        raise InvalidInput(
            f"{run.file} has the filters {listed(map(repr, filters), 20)}, {lacking}.",
            hint=f"add {_advice('filter', filters[0], run)}",
        )
    if not run.values[found[0]]:
        raise InvalidInput(
            f"In {run.file}, {metrics[0]!r} is not one number or grade for each item.",
            hint="test another metric or scorer, or give the scores as a table",
        )
    return found[0]


def _advice(setting: str, example: str, run: Run) -> str:
    text, by_task = toml_text(example), toml_table({run.task: example})
    return f"{setting} = {text}, or by task {setting} = {by_task}, {_UNDER}"


def _require_alike(column: str, first: Value, of_first: Run, value: Value, run: Run) -> None:
    if value != first:
        raise InvalidInput(
            f"The runs of {run.task} were not scored alike.",
            [f"{column} is {v} in {r.file}" for v, r in ((first, of_first), (value, run))],
            hint="score them with the same scorer, metric and filter",
        )


def _long(
    spec: ItemsSpec, run: Run, values: Mapping[str, Value], groups: Sequence[str], number: int
) -> pl.DataFrame:
    scores = {
        column: pl.col(values[column].column) if column in values else pl.lit(None, pl.Float64)
        for column in spec.score_columns
    }
    return run.rows.select(
        pl.lit(run.file).alias(FILE),
        ROW,
        pl.lit(run.model).alias("model"),
        pl.lit(run.task).alias("benchmark"),
        "item",
        pl.format("{}.{}", pl.lit(number + 1), "repeat").alias("repeat"),
        "status",
        *groups,
        *HASHES.values(),
        *(score.alias(column) for column, score in scores.items()),
    )


def require_same_inputs(spec: ItemsSpec, rows: pl.DataFrame) -> None:
    """Refuse rows of one item whose logs show different documents, prompts or targets."""
    problems, differing = [], []
    for seen, column in HASHES.items():
        if seen in spec.vintage.logs.may_differ or not rows[column].count():
            continue
        hashed = rows.select(FILE, *KEY, column).drop_nulls(column)
        unlike = hashed.filter(pl.col(column).min().over(KEY) != pl.col(column).max().over(KEY))
        if unlike.is_empty():
            continue
        items = unlike.select(pl.col(KEY).cast(pl.String)).unique(maintain_order=True)
        task, item = items.row(0)
        files = unlike.filter(benchmark=task, item=item)[FILE].unique(maintain_order=True)
        differing.append(seen.value)
        problems.append(
            f"the {seen} of {count(len(items), 'item')} differ, such as {item!r} of {task} in "
            f"{listed(files, _EXAMPLES)}"
        )
    if problems:
        allowed = ", ".join(map(toml_text, [*spec.vintage.logs.may_differ, *differing]))
        raise InvalidInput(
            f"The systems did not see the same {listed(differing)}, so nothing was compared.",
            problems,
            hint=f"run them alike; or, if that is the point, set may_differ = [{allowed}] {_UNDER}",
        )
