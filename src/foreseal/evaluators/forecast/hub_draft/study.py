"""The study file for a hub's season, and the sentences that say what was chosen."""

import os
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast.hub_draft.choices import (
    AWAITED_BASELINE,
    PARTICIPATION,
    Chosen,
    Timetable,
)
from foreseal.evaluators.forecast.hub_draft.config import unit_of
from foreseal.words import count, listed, toml_key, toml_table, toml_text

_TEMPLATE = """\
# One season of a hub, drafted from its configuration.
study = {name}
version = "1.0.0"

[protocol]
title = {title}
evaluator = "forecast"
timing = "{timing}"
time_zone = {zone}
origins = {{ first = {first}, last = {last}, every = "{every}", except = [{skipped}] }}
{tasks}
primary = "{primary}"
provenance = "none"  # hub rows carry none
public_outcomes = true  # if the target data is secret, false keeps teams' scores from exposing it
deadline = "{deadline}d"  # the midnight that ends a round's last day
max_cancelled_rounds = {cancellable}  # see `foreseal round`
expected_missing = {missing}  # `run` asks before it scores with more forecasts missing
cutoff_schedule = {cutoffs}

[protocol.hub]
{selection}
[protocol.bootstrap]
{resampled}
replicates = 10000
seed = 1

[protocol.decision]
alpha = 0.05
multiplicity = "gatekeeping"
min_pairs = {min_pairs}
min_blocks = {min_blocks}
min_participation = {participation}  # the share of forecasts that a rank or a verdict needs

[candidates]
models = [{candidate}]  # only these get a verdict
comparators = [{comparator}]
participants = "open"  # any other model may join at any time, and is scored and ranked
{columns}{grace}
[family]
metrics = ["{primary}"]

[vintage]
source = {name}
outcomes = [{outcomes}]
release_lag = "{lag}d"  # from an outcome's date, its `as_of` or its snapshot's date to its release
{outcome_columns}"""


def study_text(chosen: Chosen, name: str, folder: Path) -> str:
    """Return a study file that is to lie in `folder`."""
    times, sample, ask = chosen.times, chosen.sample, chosen.times.ask
    selection = [f"target = {toml_text(ask.target)}\n"] if ask.target else []
    if times.form == "mean":
        selection.append('point = "mean"\n')
    is_usual = ask.origin_id in (None, "reference_date", "origin_date", "forecast_date")
    return _TEMPLATE.format(
        name=toml_text(name),
        title=toml_text(f"Forecasts of {ask.about.target_name or ask.target or name}"),
        timing="prospective" if times.is_prospective else "retrospective",
        zone=toml_text(chosen.hub.admin.timezone),
        first=times.season.first,
        last=times.season.last,
        every=_duration(times.every, 7),
        skipped=", ".join(map(str, times.skipped)),
        tasks="\n".join(_tasks(chosen)),
        primary=_primary(times),
        deadline=times.deadline,
        cancellable=sample.cancellable,
        missing=1 - PARTICIPATION,
        cutoffs=_array(map(str, chosen.cutoffs)),
        selection="".join(selection) + _table("where", chosen.where),
        resampled='over = "series"  # all rounds share a series\' one outcome'
        if times.season_end
        else f"block = {sample.block}  # in rounds; it must span the longest horizon",
        min_pairs=sample.min_pairs,
        min_blocks=sample.min_blocks,
        participation=PARTICIPATION,
        candidate=toml_text(chosen.candidate) if chosen.candidate else "",
        comparator=toml_text(chosen.comparator or AWAITED_BASELINE),
        columns=_table("columns", {} if is_usual else {"origin_at": str(ask.origin_id)}),
        grace=_grace(chosen),
        outcomes=toml_text(_outcomes(chosen, folder)),
        lag=times.release_lag,
        outcome_columns=_table("columns", chosen.source.columns if chosen.source else {}),
    )


def _grace(chosen: Chosen) -> str:
    if not chosen.times.is_prospective:
        return ""
    length = toml_text(f"{chosen.times.grace_hours}h")
    lines = "".join(f"{toml_key(name)} = {length}\n" for name in chosen.own_models)
    return f"\n[candidates.grace]  # the hub builds its own models after the deadline\n{lines}"


def _duration(days: int, unit: int) -> str:
    return f"{days // 7}w" if unit == 7 and days % 7 == 0 else f"{days}d"


def _array(items: Iterable[str]) -> str:
    """Return a TOML array, over several lines if it is long."""
    lines = [""]
    for item in items:
        if len(lines[-1]) + len(item) > 72:
            lines.append("")
        lines[-1] += f"{item}, "
    if len(lines) == 1:
        return f"[{lines[0].removesuffix(', ')}]"
    return "[\n" + textwrap.indent("".join(f"{line.rstrip()}\n" for line in lines), "    ") + "]"


def _table(key: str, pairs: dict[str, str]) -> str:
    return f"{key} = {toml_table(pairs)}\n" if pairs else ""


def _horizons(times: Timetable) -> list[str]:
    unit = unit_of(times.ask) if all(lead % 7 == 0 for lead in times.leads) else 1
    return [_duration(lead, unit) for lead in times.leads]


def _is_ordered(times: Timetable) -> bool:
    return times.form == "cdf" or times.ask.about.target_type not in ("nominal", "binary", None)


def _primary(times: Timetable) -> str:
    if times.form in ("pmf", "cdf"):
        return "rps" if _is_ordered(times) else "log_score"
    return {"quantile": "wis", "sample": "crps"}.get(times.form, "absolute_error")


def _tasks(chosen: Chosen) -> Iterator[str]:
    times, ids = chosen.times, chosen.times.output_ids
    if times.season_end:
        yield f"season_end = {times.season_end}  # the target has no horizon"
    else:
        yield f"horizons = {_array(map(toml_text, _horizons(times)))}"
        yield 'pooling = "attempts"  # every forecast weighs the same, as on dashboards'
    if chosen.series:
        yield f"series = {_array(map(toml_text, chosen.series))}"
    if times.form not in ("pmf", "cdf"):
        yield 'scale = "level"  # as hubs publish; on "log1p", large and small series weigh alike'
    numbers = sorted({one for one in ids if isinstance(one, int | float)})
    if times.form == "quantile":
        if len(numbers) < len(ids):
            raise InvalidInput("The hub's quantile levels are not all numbers.")
        yield f"quantiles = {_array(str(level) for level in numbers if 0 < level < 1)}"
    elif times.form in ("pmf", "cdf", "sample"):
        yield f'distribution.type = "{times.form}"'
        if rules := times.ask.task.output_type[times.form].output_type_id_params:
            yield f"distribution.samples = {rules.max_samples_per_task}"
        elif times.form == "cdf" and numbers:
            yield f"distribution.thresholds = {_array(map(str, numbers))}"
        else:
            yield f"distribution.categories = {_array(toml_text(str(one)) for one in ids)}"
            yield f"distribution.ordered = {str(_is_ordered(times)).lower()}"


def _outcomes(chosen: Chosen, folder: Path) -> str:
    if chosen.source:
        path = chosen.source.folder / chosen.source.name
    else:
        is_derived = chosen.times.season_end or chosen.times.form == "pmf"
        name = "oracle-output.csv" if is_derived else "time-series.csv"
        path = chosen.hub.root / "target-data" / name
    return Path(os.path.relpath(path, folder)).as_posix()


# What was chosen


def explained(chosen: Chosen, folder: Path) -> Iterator[str]:
    times, ask = chosen.times, chosen.times.ask
    target = f" of {ask.target!r}" if ask.target else ""
    yield f"Target: {times.form} forecasts{target}, scored by {_primary(times)}."
    for name, value in chosen.where.items():
        yield f"Of the hub's values of {name!r}, only {value!r} is scored."
    yield from _season_explained(chosen)
    yield from _deadline_explained(chosen)
    yield from _models_explained(chosen)
    outcomes = _outcomes(chosen, folder)
    if chosen.source:
        yield f"Outcomes: {outcomes}. None of their values was read."
    else:
        step = "the first cutoff" if times.is_prospective else "`check` and `register`"
        yield f"Outcomes: the hub has none for this target yet. Supply {outcomes} before {step}."
    yield from (f"Not used: {message}" for message in chosen.unread[:3])
    yield (
        f"Outcomes are taken to be published {count(times.release_lag, 'day')} after their date, "
        "which the hub does not state. Check vintage.release_lag."
    )
    yield f"{count(len(chosen.cutoffs), 'cutoff')}; the last, {chosen.cutoffs[-1]}, is final."


def _season_explained(chosen: Chosen) -> Iterator[str]:
    times = chosen.times
    timing = "prospective" if times.is_prospective else "retrospective, since it is past"
    gaps = f", without {listed(map(str, times.skipped))}" if times.skipped else ""
    yield f"Season: {count(len(times.origins), 'round')}, {times.season}{gaps}; {timing}."
    if closed := len(times.whole.rounds) - len(times.origins):
        yield f"The season is under way, so {count(closed, 'closed round')} had to be left out."
    if chosen.others:
        later = not times.is_prospective and chosen.others[-1].first > times.season.last
        why = " By default, a past season without target data is passed over." if later else ""
        yield f"--season chooses another: {listed(map(str, chosen.others))}.{why}"
    reach = f"horizons {listed(_horizons(times), 12)}" if times.leads else "no horizon"
    yield f"Tasks: {reach}; {count(len(chosen.series) or 1, 'location')}."
    if leads := {lead for ask in times.season.asks for lead in ask.leads} - set(times.leads):
        yield f"Left out: {count(len(leads), 'horizon')} before the origin, or not in every round."
    asked = dict.fromkeys(code for ask in times.season.asks for code in ask.locations)
    if codes := [code for code in asked if code not in chosen.series]:
        yield f"Left out, as not in every round or without target data: {listed(codes, 12)}."


def _deadline_explained(chosen: Chosen) -> Iterator[str]:
    times, due = chosen.times, chosen.times.deadline - 1
    day = f"{count(abs(due), 'day')} {'before' if due < 0 else 'after'}" if due else "the day of"
    basis = "from submissions_due" if times.has_due else "since the hub sets none for each round"
    yield f"Deadline: {day} each origin, at the day's end in {chosen.hub.admin.timezone}, {basis}."
    if not times.is_prospective:
        return
    own = listed(chosen.own_models, 8)
    yield f"The hub's own models have {times.grace_hours} hours more: {own}."
    yield "A forecast counts from when it is logged, so merge teams' files before the deadline."
    if odd := [f"{origin} (due {last})" for origin, last in times.other_deadlines.items()]:
        yield f"Once registered, move these deadlines with `foreseal round`: {listed(odd)}."
    yield f"Up to {count(chosen.sample.cancellable, 'round')} may be cancelled."


def _models_explained(chosen: Chosen) -> Iterator[str]:
    if chosen.comparator is None:
        yield f"The hub has no model yet, so its baseline is to be named {AWAITED_BASELINE}."
    comparator = chosen.comparator or AWAITED_BASELINE
    if chosen.candidate:
        yield f"Models: {chosen.candidate} is tested against {comparator}."
    else:
        why = "no ensemble and baseline both give this target"
        if not chosen.sample.can_test:
            why = (
                f"there are too few {'locations' if chosen.times.season_end else 'rounds'} to test"
            )
        yield f"Models: a leaderboard relative to {comparator}, since {why}."
    yield f"Any model may join, and is ranked if it gives {PARTICIPATION:.0%} of the forecasts."
