"""`init --from`: a study file drafted from harness logs or a table of scores.

It rests on names, ids and which columns hold numbers, and never on what a number is. So, like
pinning, it releases nothing. Whatever it had to choose, it says.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from foreseal.errors import InvalidInput
from foreseal.evaluators.items.design import RESERVED
from foreseal.evaluators.items.layouts import ITEM, KEY, MODEL, Table
from foreseal.evaluators.items.lm_eval_logs import run_of
from foreseal.evaluators.items.logs import Sorted, grouped, overlap
from foreseal.evaluators.items.runs import Run, partial_run
from foreseal.evaluators.items.spec import SCORE
from foreseal.evaluators.items.wording import partial_sentences
from foreseal.evaluators.shared.settings import Better
from foreseal.tables import Declared
from foreseal.tables.declared import fold
from foreseal.tables.reader import read_undeclared
from foreseal.words import listed, toml_key, toml_text

_IDS = ("doc", "sample", "question", "example", "instance", "problem", "prompt", "task")
_HEADERS = {
    "item": ("item", "item_id", *(f"{of}_id" for of in _IDS), "id", "qid", "uid", "idx", "index",
             "question", "example", "problem"),
    "model": ("model", "model_id", "model_name", "system", "system_id", "system_name"),
    "benchmark": ("benchmark", "task", "task_name", "dataset"),
    "repeat": ("repeat", "epoch", "trial", "attempt", "replicate", "rep", "run"),
    "cluster": ("cluster", "cluster_id"),
    "seed": ("seed",),
    "status": ("status",),
}  # fmt: skip
"""The headers that are taken for each of our columns, in order of preference."""
_GAINS = (SCORE, "correct", "is_correct", "acc", "accuracy", "exact_match", "passed", "reward")
_LOSS = re.compile(r"(^|[^a-z])(loss|error|nll|wer|cer|perplexity|latency|cost)($|[^a-z])")
_BASELINES = ("baseline", "base", "control", "reference", "old")
_NO_COMPARATOR = "NAME-OF-THE-COMPARATOR"


@dataclass
class Draft:
    """What some files say of a study."""

    of_logs: bool = False
    source: str = ""
    models: list[str] = field(default_factory=list)
    metrics: dict[str, Better] = field(default_factory=dict)
    """The first is the primary one."""
    columns: dict[str, str] = field(default_factory=dict)
    logs: dict[str, Any] = field(default_factory=dict)
    to_review: list[str] = field(default_factory=list)
    """A sentence for each thing that the files leave open."""


def with_its_run(path: Path) -> list[Path]:
    """Return a path and, for lm-evaluation-harness, the files beside it that complete its run."""
    if path.is_dir() or not (run := run_of(path.name)):
        return [path]
    beside = (other for other in sorted(path.parent.iterdir()) if run_of(other.name) == run)
    is_samples = path.name.startswith("samples_")
    return [path, *(one for one in beside if one.name.startswith("samples_") != is_samples)]


def draft(study: str, outcomes: Sequence[str], files: Mapping[str, Path]) -> tuple[str, list[str]]:
    """Return a study file for these outcomes and their files, and what its author must review."""
    kinds = Sorted.of(files)
    tables, runs = kinds.tables(), list(kinds.runs({}))
    found = _of_logs(runs) if runs else _of_tables(tables)
    if runs and tables:
        found.to_review.append(
            f"Tables lie beside the logs, and will be read as scores too: {listed(tables, 5)}. "
            "Narrow vintage.outcomes if they hold none."
        )
    return _text(study, outcomes, found), found.to_review


def _of_logs(runs: Sequence[Run]) -> Draft:
    if unnamed := [run.file for run in runs if not run.model]:
        raise InvalidInput(
            "These samples do not say whose they are:",
            unnamed,
            hint="put the results file of their run beside them",
        )
    by_task = grouped(runs)
    found = Draft(of_logs=True, models=sorted({model for model, _ in by_task}))
    every = sorted({task for _, task in by_task})
    tasks = [task for task in every if all((model, task) in by_task for model in found.models)]
    if not tasks:
        raise InvalidInput(
            "No task was run by every model.",
            [f"{model} ran {task}" for model, task in sorted(by_task)],
            hint="give --from for just the logs to compare",
        )
    if tasks != every:
        found.logs["tasks"] = tasks
        others = listed((task for task in every if task not in tasks), 10)
        found.to_review.append(f"Not every model ran {others}, so vintage.logs.tasks omits that.")
    found.source = "+".join(tasks)
    if len(found.source) > 100:
        found.source = f"{tasks[0][:80]}-and-others-{_short_digest(found.source)}"
    runs = [run for run in runs if run.task in tasks]
    _choose_metrics(found, {task: [run for run in runs if run.task == task] for task in tasks})
    for (model, task), own in sorted(by_task.items()):
        if task in tasks and overlap(own):
            found.to_review.append(
                f"{model} has {len(own)} runs of {task}, so `check` will refuse this. Under "
                '[vintage.logs], set reruns = "latest" or "repeats", or name them in models.'
            )
    partial = filter(None, map(partial_run, grouped(runs).values()))
    found.to_review += partial_sentences(list(partial))
    return found


def _choose_metrics(found: Draft, by_task: Mapping[str, Sequence[Run]]) -> None:
    offered, filters, stated = {}, {}, dict[str, bool]()
    for task, runs in by_task.items():
        each = [{one for one, plain in run.values.items() if plain} for run in runs if run.values]
        values = set.intersection(*each) if each else set()
        if not values:
            raise InvalidInput(
                f"The runs of {task} share no metric or scorer that gives a number for each item.",
                hint="give --from for just the other tasks' logs, or give the scores as a table",
            )
        offered[task] = sorted({value.metric for value in values}, key=_by_preference)
        if len({value.filter for run in runs for value in run.values}) > 1:
            names = sorted({value.filter for value in values})
            filters[task] = names[0]
            found.to_review.append(
                f"{task} has the filters {listed(names)}. The draft reads {names[0]}, the first by "
                "name: vintage.logs.filter chooses."
            )
        for run in runs:
            stated |= run.higher_is_better
    if filters:
        found.logs["filter"] = filters
    first, *others = offered.values()
    shared = [name for name in first if all(name in own for own in others)]
    if shared := [name for name in shared if fold(name) not in RESERVED]:
        _test(found, shared, stated)
        return
    chosen = {task: names[0] for task, names in offered.items()}
    found.logs["score"] = chosen
    directions = {_direction(found, name, stated) for name in dict.fromkeys(chosen.values())}
    if len(directions) > 1:
        raise InvalidInput(
            "The tasks share no metric, and some of theirs are better higher and some lower.",
            hint="give --from for just the samples of tasks that can be pooled",
        )
    found.metrics = {SCORE: directions.pop()}
    read = listed((f"{name} for {task}" for task, name in chosen.items()), 10)
    found.to_review.append(
        f"The tasks share no metric, so the draft pools {read}: vintage.logs.score chooses."
    )


def _by_preference(name: str) -> tuple[bool, str]:
    return fold(name) not in map(fold, _GAINS), name


def _test(found: Draft, metrics: Sequence[str], stated: Mapping[str, bool]) -> None:
    found.metrics = {name: _direction(found, name, stated) for name in metrics}
    if len(metrics) > 1:
        found.to_review.append(
            f"The scores are {listed(metrics, 10)}. The draft makes {metrics[0]} decide the "
            "verdict, by its name alone: protocol.primary chooses."
        )


def _direction(found: Draft, metric: str, stated: Mapping[str, bool]) -> Better:
    if metric in stated:
        return Better.HIGHER if stated[metric] else Better.LOWER
    better = Better.LOWER if _LOSS.search(metric.lower()) else Better.HIGHER
    if metric == SCORE or fold(metric) not in map(fold, _GAINS):
        found.to_review.append(
            f"The draft takes {better} to be better in {metric}: protocol.better and "
            "family.better say."
        )
    return better


def _of_tables(tables: Mapping[str, Path]) -> Draft:
    name, path = next(iter(tables.items()))
    start = next(read_undeclared(path, name, "utf-8"), pl.DataFrame())
    headers = {fold(header): header.strip() for header in start.columns}
    roles = {}
    for role, spellings in _HEADERS.items():
        if header := next((headers[one] for one in map(fold, spellings) if one in headers), None):
            roles[role] = header
    if "item" not in roles:
        # A first row may be data, so it is not shown.
        raise InvalidInput(
            f"{name} is no harness log, and none of its headers names the items.",
            hint="call that column item or id; or use `foreseal init --evaluator items`, and set "
            "vintage.columns",
        )
    found = Draft(columns={role: header for role, header in roles.items() if fold(header) != role})
    reading = Declared("vintage", private=True, columns=found.columns)
    read = [Table(name, path, reading) for name, path in tables.items()]
    rest = [column for column in start if column.name.strip() not in roles.values()]
    rest = [column for column in rest if read[0].headed([column.name.strip()])]
    numeric = sorted((one.name.strip() for one in rest if _holds_scores(one)), key=_by_preference)
    named = [header for header in numeric if fold(header) in map(fold, _GAINS)]
    if not numeric or ("label" in headers and "model" not in roles and not named):
        raise InvalidInput(
            f"{name} has no column of scores, or holds labels.",
            hint="for labels and predictions, use `foreseal init --evaluator items`",
        )
    keys = pl.concat(table.read([*ITEM, MODEL]).cast(pl.String) for table in read)
    if "model" in roles or read[0].header("model") or named or len(numeric) == 1:
        stems = (PurePosixPath(name.removesuffix(".gz")).stem for name in tables)
        found.models = sorted(set(keys["model"].drop_nulls()) or set(stems))
        used = named[:1] or numeric[:1]
        metric = SCORE if fold(used[0]) in RESERVED else used[0]
        if metric != used[0]:
            found.columns[SCORE] = used[0]
        _test(found, [metric], {})
        if len(numeric) > 1:
            found.to_review.append(
                f"{listed(numeric, 10)} hold numbers. The draft tests {used[0]}, by its name "
                "alone: protocol.primary and family.metrics choose."
            )
    else:
        found.models = used = sorted(numeric)
        _test(found, [SCORE], {})
        found.to_review.append("Each column of numbers is taken for a model, under [candidates].")
    for role in ("benchmark", "repeat"):
        if role in found.columns:
            found.to_review.append(f"{roles[role]} is read as the {role}: vintage.columns says.")
    if unread := [column.name for column in rest if column.name.strip() not in used]:
        found.to_review.append(
            f"The draft does not read {listed(unread, 10)}. If items go together, name the column "
            "as vintage.columns.cluster; one that divides them goes in family.subgroups."
        )
    # Files of different test sets often have one name, and one source means the same data.
    ids = keys.select(pl.concat_str(KEY, separator="/")).to_series().unique().sort()
    stem = PurePosixPath(name).name.partition(".")[0][:80] if len(tables) == 1 else "items"
    found.source = f"{stem}-{_short_digest(ids.str.join(' ').item())}"
    return found


def _holds_scores(column: pl.Series) -> bool:
    if fold(column.name) in map(fold, _GAINS):
        return True
    if column.dtype.is_nested() or re.search(r"(^|[ _-])id$|^unnamed|^$", column.name.lower()):
        return False
    cells = column.cast(pl.String, strict=False).str.strip_chars().str.to_lowercase()
    cells = cells.filter(~cells.is_in(["", "na", "n/a", "null"]))
    numbers = cells.str.replace(",", ".").cast(pl.Float64, strict=False).is_not_null()
    return 2 * int((numbers | cells.is_in(["true", "false"])).sum()) > len(cells)


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _sides(found: Draft) -> tuple[list[str], str]:
    """Return the candidates and the comparator, by their names alone."""
    if len(found.models) < 2:
        found.to_review.insert(
            0,
            f"There are scores of {listed(found.models)} only. Add another model's to "
            "vintage.outcomes, and name it in candidates.comparators.",
        )
        return found.models, _NO_COMPARATOR
    usual = (name for word in _BASELINES for name in found.models if fold(name) == word)
    comparator = next(usual, found.models[-1])
    found.to_review.insert(
        0,
        f"The draft makes {comparator} the comparator, by its name alone: candidates.models and "
        "candidates.comparators choose.",
    )
    return [name for name in found.models if name != comparator], comparator


def _text(study: str, outcomes: Sequence[str], found: Draft) -> str:
    """Fill in the template, so that its advice stays."""
    candidates, comparator = _sides(found)
    primary, better = next(iter(found.metrics.items()))
    unlike = {name: way for name, way in found.metrics.items() if way is not better}
    who = candidates[0] if len(candidates) == 1 else "any candidate"
    settings: dict[str, dict[str, Any]] = {
        "study": {"study": study},
        "title": {"title": f"Does {who[:80]} score better than {comparator[:80]}?"},
        "primary": {"primary": primary},
        "better": {"better": better},
        "models": {"models": candidates},
        "comparators": {"comparators": [comparator]},
        "metrics": {"metrics": list(found.metrics), "better": unlike},
        "source": {"source": found.source},
        "outcomes": {"outcomes": outcomes, "columns": found.columns},
    }
    lines = [f"# Review: {_printable(sentence)}" for sentence in found.to_review]
    for line in Path(__file__).with_name("template.toml").read_text("utf-8").splitlines():
        key = line.partition(" = ")[0]
        lines += _assignments(settings[key]) if key in settings else [line]
    if found.of_logs:
        lines += ["", "[vintage.logs]", *_assignments(found.logs)]
    return "\n".join(lines) + "\n"


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _assignments(table: Mapping[str, Any]) -> Iterator[str]:
    return (f"{toml_key(key)} = {_toml(value)}" for key, value in table.items() if value)


def _toml(value: str | Mapping[str, Any] | Iterable[str]) -> str:
    if isinstance(value, str):
        return toml_text(value)
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_assignments(value))} }}"
    return f"[{', '.join(map(toml_text, value))}]"
