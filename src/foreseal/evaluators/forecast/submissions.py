"""From submitted files to stored predictions, and back.

This reads the layouts that have a whole prediction on each row: our own, and cross-validation
frames. `hubverse` reads the one with a row for each quantile.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from foreseal.errors import PROBLEMS_SHOWN, InvalidInput
from foreseal.evaluators.forecast.forecasts import Logged, late_causes, scored_columns
from foreseal.evaluators.forecast.hubverse import HubOutput, Runs
from foreseal.evaluators.forecast.layouts import (
    KEY,
    OUTCOME,
    TASK,
    VINTAGE,
    cross_validation_layout,
    hub_layout,
    quantile_header,
    wide_layout,
    with_outcome,
)
from foreseal.evaluators.forecast.packing import Part, count_rows, pack, parts_of, unpack
from foreseal.evaluators.forecast.roster import require_room
from foreseal.evaluators.forecast.screening import (
    DESCRIPTION,
    ELAPSED,
    OTHER_ORIGINS,
    WEIGHT,
    Screen,
    lacks_output,
)
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.interface import Accepted, LateRows, NothingPlanned, Predictions
from foreseal.evaluators.shared.intake import REPEATED, is_among, rows_by_file
from foreseal.evaluators.shared.lateness import Late, count_late
from foreseal.evaluators.shared.threads import in_order
from foreseal.study.contract import Span
from foreseal.study.opened import Submission
from foreseal.tables import Declared
from foreseal.tables.batch import FILE, ROW, Batch
from foreseal.tables.folders import partitions
from foreseal.tables.instants import INSTANT
from foreseal.tables.positions import positions
from foreseal.tables.reader import Refusals, unparsed_batches
from foreseal.tables.repeats import (
    counted,
    describe_key,
    describe_repeats,
    drop_repeats,
    has_repeats,
    row_codes,
)
from foreseal.tables.sources import table_files
from foreseal.tables.spool import PIECE_ROWS, runs_of
from foreseal.times import to_micros

_PLACE = "place"
_HOUR = 3_600_000_000
_AS_TEXT = pl.col(pl.Categorical).cast(pl.String)


def read_submission(
    spec: ForecastSpec, predictions: Predictions, earlier: Sequence[Submission]
) -> Accepted:
    rows, screen = _read(spec, predictions, every_origin=False)
    first, last = rows.select(first=pl.min("target_at"), last=pl.max("target_at")).row(0)
    if spec.season_end is not None and not spec.prospective:
        # Whoever has seen any part of the season may have seen its peak.
        first = spec.calendar.moment(spec.holdout.first)
    names, lengths = runs_of(rows["series"])
    series = dict(names.to_frame().with_columns(rows=lengths).group_by("series").sum().rows())
    # Unless the plan names its series, the outcomes may call a lone one something else.
    targets = Span(
        *spec.calendar.widened(first, last), frozenset(series) if spec.protocol.series else None
    )
    _require_one_vintage(spec, rows, [each for each in earlier if each.targets.intersect(targets)])
    # The rows are sorted by model, so each has one run.
    models = tuple(sorted(runs_of(rows["model"])[0]))
    require_room(spec, models, series)
    left_out, near = dict(screen.left_out), screen.near_misses(rows)
    return Accepted(
        pack(rows.drop(FILE, ROW)),
        models,
        targets,
        len(rows),
        left_out,
        near,
        series,
        tuple(screen.unread),
        dict(sorted(screen.with_outcomes.items())),
        screen.holdings(),
        tuple(screen.remarks),
        rows_by_file(rows),
    )


def late_rows(spec: ForecastSpec, submission: Submission) -> dict[LateRows, int]:
    if not (spec.protocol.deadline or spec.prospective or spec.shadow or submission.untested):
        return {}
    rows = load_predictions(submission, ["model", "origin_at", "target_at"])
    rows = rows.with_columns(positions(spec.calendar, pl.col("origin_at", "target_at")))
    origins, targets = rows["origin_at"].to_numpy(), rows["target_at"].to_numpy()
    arrives = np.full(len(rows), spec.prospective)
    if spec.shadow:
        arrives |= np.isin(origins, spec.shadow.origins)
    now = to_micros(submission.logged_at)
    late = late_causes(
        spec, rows, now, opened=submission.opened_before, former=submission.former_deadlines
    )
    counts = count_late(late[arrives | (submission.untested & (late == Late.AFTER_OPENING))])
    is_past = targets <= spec.calendar.position(now)
    counts[LateRows.TARGET_PAST] = int((arrives & (late == Late.NO) & is_past).sum())
    counts[LateRows.REPLACES_NOTHING] = int((~arrives & (late == Late.AFTER_DEADLINE)).sum())
    return dict(+counts)


def read_predictions(spec: ForecastSpec, predictions: Predictions) -> pl.DataFrame:
    """Return rows as `load_predictions` would, but from every origin, planned or not."""
    rows, _ = _read(spec, predictions, every_origin=True)
    _require_one_vintage(spec, rows, [])
    return rows.drop(FILE, ROW).with_columns(_AS_TEXT)


def load_predictions(submission: Submission, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """Return a row for each model, series, origin and target, in that order."""
    return _stated(submission, unpack(submission.read(), columns)).with_columns(_AS_TEXT)


def _stated(submission: Submission, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows that a submission's entry states, with text left as it was stored."""
    # Keys and standing were judged by what the entry states, so nothing else may be read.
    if "model" in rows:
        rows = rows.filter(is_among(rows["model"], submission.models))
    if "target_at" in rows:
        stated = (pl.lit(at, INSTANT) for at in (submission.targets.first, submission.targets.last))
        rows = rows.filter(_is_within("target_at", *stated))
    if submission.held and "model" in rows and "origin_at" in rows:
        spans = pl.DataFrame(
            [(model, one.first, one.last) for one in submission.held for model in one.models],
            {"model": pl.String, "first": INSTANT, "last": INSTANT},
            orient="row",
        ).cast({"model": rows["model"].dtype})
        rounds = rows.select("model", "origin_at").unique().join(spans, on="model")
        rounds = rounds.filter(_is_within("origin_at", pl.col("first"), pl.col("last")))
        keys = ["model", "origin_at"]
        rows = rows.join(rounds, on=keys, how="semi", nulls_equal=True, maintain_order="left")
    return rows


def _parts(submission: Submission, columns: Sequence[str]) -> list[Callable[[], pl.DataFrame]]:
    """Return what reads each part. Only a small submission is kept once it has been read."""
    content, decoded = submission.read(), {} if submission.decoded is None else submission.decoded

    def read(part: Part) -> pl.DataFrame:
        return _stated(submission, unpack(content, columns, part))

    # A run reads them to count its attempts, and again to score them.
    if (key := (content, *columns)) not in decoded:
        if len(parts := parts_of(count_rows(content), columns)) > 1:
            return [partial(read, part) for part in parts]
        decoded[key] = unpack(content, columns)
    rows = _stated(submission, decoded[key])
    return [lambda: rows]


def _is_within(column: str, first: pl.Expr, last: pl.Expr) -> pl.Expr:
    """Mark the times in a span. A null end is no bound."""
    return ((pl.col(column) >= first) & (pl.col(column) <= last)).fill_null(True)


def load_logged(spec: ForecastSpec, submissions: Sequence[Submission]) -> list[Logged]:
    """Return what scoring reads of each submission."""
    columns = scored_columns(spec)
    return [
        Logged(
            _parts(one, columns),
            to_micros(one.logged_at),
            one.opened_before,
            one.former_deadlines,
            one.untested,
        )
        for one in submissions
    ]


def _read(
    spec: ForecastSpec, predictions: Predictions, *, every_origin: bool
) -> tuple[pl.DataFrame, Screen]:
    declared = spec.reading_predictions
    taken = [*declared.columns.values(), *spec.submitted]
    long, wide = hub_layout(spec.protocol), with_outcome(wide_layout(spec.protocol), taken)
    cross_validation = with_outcome(cross_validation_layout(spec.protocol, spec.submitted), taken)
    screen = Screen(spec, every_origin=every_origin)
    hub, refusals, frames = HubOutput(screen), Refusals(), []
    by_model: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
    tables, with_rows = table_files(predictions), set[str]()

    def parsed(batches: Iterable[Batch]) -> list[Batch | Runs]:
        return [Runs.of(batch) if batch.header.layout is long else batch for batch in batches]

    with closing(unparsed_batches(tables, declared, long, wide, cross_validation)) as groups:
        for given in chain.from_iterable(in_order(parsed, groups)):
            batch = given.heads if isinstance(given, Runs) else given
            screen.unread |= dict.fromkeys(batch.header.unread())
            with_rows.update(batch.cells[FILE].unique())
            with refusals:
                if isinstance(given, Runs):
                    hub.add(given)
                elif batch.header.layout is wide:
                    frames += _read_wide(batch, screen)
                else:
                    for model, rows in _read_cross_validation(batch, screen).items():
                        by_model[model].append(rows)
    with refusals:
        hub.check()
    refusals.raise_any()
    # Writers of partitioned datasets leave empty parts.
    if empty := [name for name in tables if name not in with_rows and not partitions(name)]:
        raise InvalidInput(f"{empty[0]} is empty: it has a header, but no prediction.")
    # Taken model by model, a file that is sorted by series needs no sorting.
    frames += (rows for model in sorted(by_model) for rows in by_model[model])
    frames += hub.predictions()
    if not sum(map(len, frames)):
        near = screen.near_misses(None)
        raise NothingPlanned(
            screen.left_out,
            "The submission has no prediction that the plan scores.",
            "compare its origins, horizons, series, target and output type with the study file",
            (*near, *screen.remarks),
            is_meant=bool(spec.protocol.hub) and not (near or screen.left_out[OTHER_ORIGINS]),
        )
    rows = _one_for_each_key(pl.concat(frames), declared)
    screen.leave_out(REPEATED, sum(map(len, frames)) - len(rows))
    return rows, screen


def _one_for_each_key(rows: pl.DataFrame, declared: Declared) -> pl.DataFrame:
    if declared.repeated_times:
        rows = drop_repeats(rows, (FILE, *KEY), "", declared)
    pieces = (rows.slice(start, PIECE_ROWS + 1) for start in range(0, len(rows), PIECE_ROWS))
    if all((np.diff(row_codes(piece.select(KEY))) > 0).all() for piece in pieces):
        return rows
    order = np.argsort(codes := row_codes(rows.select(KEY)))
    if not np.diff(codes[order]).all():
        raise InvalidInput(
            "The submission has duplicate keys.",
            describe_repeats(rows, KEY, declared.calendar),
            hint="keep one row for each; to replace a prediction, submit the new one by itself",
        )
    return rows[order]


def _require_one_vintage(
    spec: ForecastSpec, rows: pl.DataFrame, earlier: Sequence[Submission]
) -> None:
    """Refuse models that saw different data at an origin, since they cannot be paired there."""
    if not any(rows[name].count() for name in VINTAGE):
        return
    # What a participant states must not keep a tested model out of the log.
    is_registered = pl.col("model").cast(pl.String).is_in(spec.registered)
    states = pl.any_horizontal(pl.col(VINTAGE).is_not_null()) & is_registered
    if not rows.select(states.any()).item():
        return
    current = rows.select(FILE, ROW, *KEY, *VINTAGE)
    stated = current.filter(states)
    if earlier:
        logged = pl.concat(unpack(e.read(), [*KEY, *VINTAGE]) for e in earlier)
        kept = logged.join(stated, on=TASK, how="semi", maintain_order="left")
        kept = kept.unique(KEY, keep="last").join(current, on=KEY, how="anti")
        stated = pl.concat([stated, kept.filter(states)], how="diagonal")
    versions = stated.unique([*TASK, *VINTAGE], keep="first", maintain_order=True)
    if not has_repeats(versions, TASK):
        return
    clashes = versions.filter(pl.struct(TASK).is_duplicated()).sort(TASK, maintain_order=True)
    tasks = clashes.select(TASK).unique(maintain_order=True)
    shown = clashes.join(tasks.head(PROBLEMS_SHOWN - 1), on=TASK, how="semi", maintain_order="left")
    problems = [
        f"{describe_key(TASK, task, spec.calendar)}: "
        + ", but ".join(map(_vintage_of, group.head(2).to_dicts()))
        for task, group in shown.group_by(TASK, maintain_order=True)
    ]
    raise InvalidInput(
        "Models differ in vintage_id or vintage_sha256 on one key.",
        counted(problems, len(tasks)),
        hint="make every model's prediction from one vintage; to change it, submit them together",
    )


def _vintage_of(row: dict[str, str]) -> str:
    place = f"{row[FILE]}, row {row[ROW]}" if row[FILE] else "logged earlier"
    return f"{row['model']!r} ({place}) has {row['vintage_id']!r} {row['vintage_sha256']!r}"


def _described(batch: Batch, screen: Screen) -> tuple[Batch, pl.DataFrame]:
    """Return the rows that may be planned, and what describes them. Their values come later."""
    batch = batch.filter(screen.may_be_planned(batch, np.ones(len(batch.cells), np.int64)))
    return batch, batch.typed([*DESCRIPTION, OUTCOME, "horizon_hours"]).with_row_index(_PLACE)


def _read_wide(batch: Batch, screen: Screen) -> list[pl.DataFrame]:
    batch, rows = _described(batch, screen)
    if "horizon_hours" in rows.columns:
        hours = pl.col("horizon_hours")
        exact = (hours * _HOUR).round() == ELAPSED
        # Ten minutes is no finite decimal of an hour, so a planned horizon may be rounded.
        rounded = screen.lead.is_in(screen.spec.horizons) & ((hours - ELAPSED / _HOUR).abs() < 1e-4)
        screen.refuse_targets(
            rows.filter(~(exact | (rounded & (ELAPSED % _HOUR != 0)))), "horizon_hours"
        )
    else:
        screen.refuse_stray_targets(rows)
    return [_finished(rows, batch, screen, "")]


def _read_cross_validation(batch: Batch, screen: Screen) -> dict[str, pl.DataFrame]:
    """Return each model's rows."""
    batch, rows = _described(batch, screen)
    if "origin_at" not in rows.columns:
        rows = screen.with_origins(rows)
    screen.refuse_stray_targets(rows)
    given = {name.rpartition(":")[0] for name in batch.cells.columns}
    models = [model for model in screen.spec.submitted if model in given]
    if not models and len(rows):
        raise InvalidInput(
            f"{rows[FILE][0]} has no column for a registered model.",
            [f"its columns are {', '.join(map(repr, batch.header.names[:30]))}"],
            hint=f"the plan takes predictions for {', '.join(screen.spec.submitted)}",
        )
    return {
        model: _finished(
            rows.with_columns(model=pl.lit(model, pl.Categorical)), batch, screen, f"{model}:"
        )
        for model in models
    }


def _finished(rows: pl.DataFrame, batch: Batch, screen: Screen, prefix: str) -> pl.DataFrame:
    spec = screen.spec
    if spec.distribution:
        raise InvalidInput(
            f"{batch.cells[FILE].first()!s} is not in hubverse's layout, which this plan needs.",
            hint=f"give it {spec.distribution.form} rows, with output_type and output_type_id",
        )
    rows = screen.passed(rows.with_columns(pl.lit(1).alias(WEIGHT)), batch)
    headers = [prefix + header for header in ("point", *map(quantile_header, spec.levels))]
    if len(rows) < len(batch.cells):
        batch = batch.take(rows[_PLACE].cast(pl.Int64).to_numpy())
    rows = rows.hstack(batch.typed(headers).drop(FILE, ROW))
    for model in rows["model"].unique(maintain_order=True):
        needed = headers[:1] if spec.gives_point(model) else []
        if spec.gives_quantiles(model):
            needed += headers[1:]
        if absent := [header for header in needed if header not in rows.columns]:
            file = rows.filter(pl.col("model") == model)[FILE][0]
            spelled = {c.name: c.aliases[0] for c in batch.header.layout if prefix and c.aliases}
            raise lacks_output(
                spec, model, file, [f"no column {spelled.get(h, h)!r}" for h in absent]
            )
    values = [
        (pl.col(header) if header in rows.columns else pl.lit(None, pl.Float64)).alias(name)
        for header, name in zip(headers, spec.value_columns, strict=True)
    ]
    return rows.select(FILE, ROW, *DESCRIPTION, *values)
