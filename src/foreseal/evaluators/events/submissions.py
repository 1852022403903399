"""Submitted scores: checked without touching a label, stored, and put together step by step.

The stored Parquet file has any `series`, `time` and a column for each model, in order of series
and time. Null means that there was no row, and NaN a row without a finite score.
"""

import io
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import polars as pl
from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from foreseal.evaluators.events.axis import Axis, distinct, each_series, keyed, micros_of
from foreseal.evaluators.events.periods import Period
from foreseal.evaluators.events.spec import TEST, EventsSpec
from foreseal.evaluators.events.steps import (
    by_series,
    in_plan,
    near_miss,
    one_row_a_time,
    require_all_named,
    require_on_steps,
    with_series,
)
from foreseal.evaluators.interface import Accepted, LateRows, NothingPlanned, Predictions, Usable
from foreseal.evaluators.shared.amended import rewritten
from foreseal.evaluators.shared.intake import (
    REPEATED,
    model_of_file,
    refuse_other_models,
    refuse_rows,
)
from foreseal.evaluators.shared.lateness import Late, count_late, due_times, lateness
from foreseal.stats.inference import Floats
from foreseal.stats.ranking import Flags, Ints
from foreseal.study.contract import Span
from foreseal.study.findings import Cause
from foreseal.study.opened import Submission
from foreseal.study.stored_findings import released_cause
from foreseal.tables import Column
from foreseal.tables.batch import FILE, ROW
from foreseal.tables.cells import rows_by
from foreseal.tables.reader import read_tables
from foreseal.tables.sources import table_files
from foreseal.times import from_micros, micros, to_micros

NO_ROW, GIVEN, LATE = 0, 1, 2

_COLUMN = "score:"
_ABOUT = "foreseal"
_CAUSES = 3
_ROW_GROUP = 1 << 17
_LAYOUT = (
    Column("model", "text", optional=True),
    Column("time", "time"),
    Column("score", "number", blank=True),
    Column("latency_us", "number", optional=True, blank=True),
)

Scored = dict[str, tuple[Ints, Floats]]
"""One model's times and scores, by series."""


class About(Struct, frozen=True, omit_defaults=True):
    """What is stored beside one model's scores."""

    latency_us: float | None = None
    fault: Cause | None = None
    """Why none of a pinned detector's scores counts."""


def accept(spec: EventsSpec, predictions: Predictions, models: list[str]) -> Accepted:
    """Validate the scores of some `models`, and encode them."""
    declared, left_out = spec.reading_scores, Counter[str]()
    near: list[str] = []
    by_file = Counter[tuple[str, str]]()
    parts: dict[str, dict[str, list[tuple[str, pl.DataFrame]]]] = {}
    for name, model, given in _read(spec, predictions, models):
        frame = one_row_a_time(given, name, declared)
        planned = by_series(spec, frame, name, declared, model)
        left_out[REPEATED] += len(given) - len(frame)
        left_out["series outside the plan"] += len(frame) - sum(map(len, planned.values()))
        for series, rows in planned.items():
            inside = in_plan(spec, series, rows)
            left_out["outside the study's periods"] += len(rows) - len(inside)
            is_cut = len(inside) < len(rows) and len(near) < _CAUSES
            if is_cut and (cause := near_miss(spec, series, rows["time"])):
                near.append(f"{model}: {cause}")
            if len(inside):
                require_on_steps(spec, series, inside, name)
                spec.require_few_steps(spec.dates(series), int(micros_of(inside["time"]).min()))
                parts.setdefault(model, {}).setdefault(series, []).append((name, inside))
                by_file[name, model] += len(inside)
    if not parts:
        raise NothingPlanned(
            +left_out,
            "No submitted row falls between the start of training and the end of the test period.",
            "check the times, and [protocol.split] in the study file",
            near,
        )

    scores, about = {}, {}
    for model in sorted(parts):
        scores[model], about[model] = _joined(model, parts.pop(model))
    by_name = Counter[str]()
    for own in scores.values():
        by_name.update({series: len(times) for series, (times, _) in own.items()})
    require_all_named(set(by_name), "scores")
    targets = _targets(spec, scores)
    return Accepted(
        encode_scores(scores, about),
        tuple(about),
        targets,
        by_name.total(),
        left_out=dict(+left_out),
        near_misses=tuple(near),
        series=dict(by_name),
        by_file=by_file,
    )


def _targets(spec: EventsSpec, scores: Mapping[str, Scored]) -> Span:
    """Return the times that scores bear on. Those before a test set thresholds for all of it."""
    test_from = spec.dates("").test_from
    if spec.has_own_periods or test_from is None:
        return replace(spec.released, series=None)
    given = [times for own in scores.values() for times, _ in own.values()]
    first, last = min(int(one.min()) for one in given), max(int(one.max()) for one in given)
    return Span(from_micros(first), spec.scored.last if first < test_from else from_micros(last))


def late_rows(spec: EventsSpec, submission: Submission) -> dict[LateRows, int]:
    if not spec.prospective:
        return {}
    content, counts = submission.read(), Counter[LateRows]()
    late = _lateness(spec, submission, micros_of(stored_keys(content)["time"]))
    for model in submission.models:
        given = pl.read_parquet(content, columns=[_COLUMN + model]).to_series().is_not_null()
        counts += count_late(late[given.to_numpy()])
    return dict(counts)


def _read(
    spec: EventsSpec, predictions: Predictions, models: list[str]
) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Yield each file's name, with each of its models and that model's rows."""
    layout = with_series(spec, *_LAYOUT)
    for name, frame, _ in read_tables(table_files(predictions), spec.reading_scores, layout):
        if "latency_us" in frame.columns:
            latency = frame["latency_us"].fill_null(0).to_numpy()
            refuse_rows(
                frame.filter((latency < 0) | np.isinf(latency)),
                f"{name} declares an impossible latency.",
                "latency_us is negative or infinite",
                hint="give microseconds per row, or leave the cell empty",
            )
        if "model" in frame.columns:
            by_model = rows_by(frame, "model")
        else:
            by_model = {model_of_file(name, spec.models, suffixed=True): frame}
        for model, rows in by_model.items():
            if model not in models:
                first = rows.head(1).select(ROW, pl.lit(name).alias(FILE), model=pl.lit(model))
                refuse_other_models(first, models, spec.models)
            yield name, model, rows


def _joined(model: str, parts: dict[str, list[tuple[str, pl.DataFrame]]]) -> tuple[Scored, About]:
    scored, latencies = {}, []
    for series, files in parts.items():
        frame = pl.concat([rows for _, rows in files], how="diagonal")
        times = micros_of(frame["time"])
        if len(files) > 1 and len(distinct(times)) < len(times):
            _refuse_repeats(model, files, ~frame["time"].is_first_distinct())
        scored[series] = times, frame["score"].to_numpy()
        if "latency_us" in frame.columns:
            latencies.append(frame.select("latency_us"))
    return scored, About(pl.concat(latencies).mean().item() if latencies else None)


def _refuse_repeats(model: str, files: list[tuple[str, pl.DataFrame]], again: pl.Series) -> None:
    for name, rows in files:
        refuse_rows(
            rows.filter(again.head(len(rows))),
            f"{name} repeats scores of {model} from another file of this submission.",
            "an earlier file has this model and time",
            hint="submit each score once; a later submission replaces an earlier one",
        )
        again = again.slice(len(rows))


def encode_scores(scores: dict[str, Scored], about: Mapping[str, About]) -> bytes:
    """Store each model's times and scores, with a few facts `about` it. Empties `scores`."""
    used: dict[str, Ints] = {}
    for own in scores.values():
        for series, (times, _) in own.items():
            known = used.get(series)
            if known is None or not np.array_equal(known, times):
                used[series] = distinct(times if known is None else np.append(known, times))
    names = sorted(used)
    starts = dict(zip(names, accumulate((len(used[n]) for n in names), initial=0), strict=False))
    keys = keyed({name: used[name] for name in names})
    columns = keys.get_columns()
    for model in sorted(scores):
        column, absent = np.zeros(len(keys)), np.ones(len(keys), dtype=bool)
        for series, (times, values) in scores.pop(model).items():
            is_whole = np.array_equal(used[series], times)
            at = np.arange(len(times)) if is_whole else np.searchsorted(used[series], times)
            at += starts[series]
            column[at], absent[at] = np.where(np.isfinite(values), values, np.nan), False
        columns.append(pl.Series(_COLUMN + model, column).scatter(np.flatnonzero(absent), None))
    content = io.BytesIO()
    pl.DataFrame(columns).write_parquet(
        content,
        compression_level=1,
        statistics=False,
        row_group_size=_ROW_GROUP,
        metadata={_ABOUT: json.dumps(to_builtins(about), sort_keys=True)},
    )
    return content.getvalue()


def stored_keys(content: bytes) -> pl.DataFrame:
    """Return the `time`, and any `series`, of each stored row."""
    return pl.scan_parquet(content).select(pl.exclude(f"^(?s){_COLUMN}.*$")).collect()


def _about(content: bytes) -> dict[str, About]:
    stored = json.loads(pl.read_parquet_metadata(content)[_ABOUT])
    for facts in stored.values():
        # Release 0.1.0 stored a fault as a sentence.
        if isinstance(facts.get("fault"), str):
            facts["fault"] = to_builtins(released_cause(facts["fault"]))
    return convert(stored, dict[str, About])


@dataclass
class Scores:
    """One model's scores from the place `first` on; NaN where it has none that counts."""

    first: int
    values: Floats
    state: Ints
    about: About | None = None
    """None until the model has given any scores."""

    @classmethod
    def for_periods(cls, axis: Axis, *periods: str) -> "Scores":
        """Return no scores yet, with room for those of these periods and all later ones."""
        first = axis.first_of(*periods)
        size = axis.size - first
        return cls(first, np.full(size, np.nan), np.zeros(size, dtype=np.int8))

    @classmethod
    def for_model(cls, axis: Axis, model: str) -> "Scores":
        return cls.for_periods(axis, TEST, *axis.spec.periods_needed(model))

    def on(self, period: Period) -> Floats:
        return self.values[period.steps - self.first]

    def state_on(self, period: Period) -> Ints:
        return self.state[period.steps - self.first]


def apply_scores(
    axis: Axis, content: bytes, models: Mapping[str, Scores], logged: Submission | None = None
) -> None:
    """Replace scores step by step, except those for which the `logged` submission came late."""
    keys = stored_keys(content)
    steps = axis.find(keys)
    timely: Flags = np.ones(len(steps), dtype=bool)
    if logged and axis.spec.prospective:
        timely = _lateness(axis.spec, logged, micros_of(keys["time"])) == Late.NO
    del keys
    for model, facts in _about(content).items():
        if (scores := models.get(model)) is None:
            continue
        wanted = steps >= scores.first
        skipped = int(wanted.argmax()) if wanted.any() else len(steps)
        column = pl.scan_parquet(content).select(_COLUMN + model).slice(skipped).collect()
        given = column.to_series().is_not_null().to_numpy() & wanted[skipped:]
        at, kept = steps[skipped:] - scores.first, given & timely[skipped:]
        tardy = at[given & ~kept]
        scores.state[tardy[scores.state[tardy] == NO_ROW]] = LATE
        scores.values[at[kept]] = column.to_series().to_numpy()[kept]
        scores.state[at[kept]] = GIVEN
        if scores.about and facts.latency_us is None:
            facts = replace(facts, latency_us=scores.about.latency_us)
        scores.about = facts


def _lateness(spec: EventsSpec, submission: Submission, targets: Ints) -> Ints:
    """Return why each step's score is late, if it is.

    Scores from before the test period set thresholds. So they are due with its first step, and
    are late once any of its labels has been opened.
    """
    test, test_from = replace(spec.scored, series=None), spec.dates("").test_from
    assert test_from is not None
    starts = np.maximum(targets, test_from)
    due = due_times(
        lambda delay: starts + micros(delay), spec.protocol.deadline, submission.former_deadlines
    )
    opened = [span for span in map(test.intersect, submission.opened_before) if span]
    if opened:
        opened.append(Span(None, from_micros(test_from - 1)))
    return lateness(to_micros(submission.logged_at), targets.view(np.int64), due=due, opened=opened)


def carry(submission: Submission, old: EventsSpec, new: EventsSpec) -> Submission | None:
    """Return the scores, logged under `old`, that fall in the periods of `new`."""
    models = [model for model in submission.models if model in new.submitted]

    def is_in_step(series: str) -> bool:
        before, now = old.dates(series).test_from, new.dates(series).test_from
        return before is None or now is None or (before - now) % (new.step or 1) == 0

    # A score for a step of another length, or between the steps, is about something else.
    if not models or old.step != new.step or not any(map(is_in_step, new.series or [""])):
        return None

    def planned(rows: pl.DataFrame) -> pl.DataFrame:
        kept = (
            in_plan(new, series, own)
            for series, own in each_series(rows).items()
            if is_in_step(series) and (not series or new.takes(series))
        )
        return pl.concat([rows.clear(), *kept])

    def metadata(content: bytes) -> dict[str, str]:
        about = {model: facts for model, facts in _about(content).items() if model in models}
        return {_ABOUT: json.dumps(to_builtins(about))}

    return rewritten(submission, models, planned, metadata)


def usable(spec: EventsSpec, submission: Submission) -> dict[str, Usable]:
    rows, found = pl.read_parquet(submission.read()), {}
    if spec.prospective:
        rows = rows.filter(_lateness(spec, submission, micros_of(rows["time"])) == Late.NO)
    keys = rows.select(pl.struct(pl.exclude(f"^{_COLUMN}.*$")).hash()).to_series()
    for model in submission.models:
        found[model] = Usable(keys.filter(rows[_COLUMN + model].is_not_null()).to_numpy())
    return found
