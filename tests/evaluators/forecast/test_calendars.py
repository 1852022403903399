"""Forecast studies in months, business days, local days and row numbers. All data is synthetic."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.cli import foreseal
from support.forecasting import evaluate, merged, one, submission, vintage

from foreseal import Project, WalkForward
from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast import EVALUATOR
from foreseal.study.contract import Span

COUNT, FIRST, LAST = 100, 60, 95
VALUES = (500 + np.random.default_rng(0).normal(0, 5, COUNT).cumsum()).round(3)
MONTHS = pd.period_range("2015-01", periods=COUNT, freq="M")
QUARTERS = pd.period_range("1990Q1", periods=COUNT, freq="Q")
HOLIDAYS = ["2024-01-15", "2024-03-29", "2024-04-01"]
WEEKDAYS = pd.bdate_range("2024-01-02", periods=COUNT, freq="C", holidays=HOLIDAYS)
LOCAL = pd.date_range("2024-01-15", periods=COUNT, tz="Europe/Paris")
HOURS = pd.date_range("2024-01-01", periods=COUNT, freq="h", tz="UTC")
ROWS = np.arange(COUNT)


def document(unit, times, **changes):
    base = {
        "study": "s",
        "version": "1",
        "protocol": {
            "title": "A synthetic study",
            "evaluator": "forecast",
            "step": f"1{unit}" if unit else 1,
            "origins": {"first": spelled(times[FIRST]), "last": spelled(times[LAST])},
            "horizons": {"through": 2},
            "provenance": "none",
            "bootstrap": {"block": 2, "replicates": 100, "seed": 1},
        },
        "candidates": {"models": ["new"], "comparators": ["persistence"]},
        "vintage": {"source": "synthetic", "outcomes": ["outcomes.parquet"]},
    }
    return merged(base, changes)


def spelled(time):
    if isinstance(time, pd.Timestamp):
        return time.isoformat() if time.tz else str(time.date())
    return int(time) if isinstance(time, np.integer) else str(time)


def plan(unit="mo", times=MONTHS, **changes):
    return EVALUATOR.read(document(unit, times, **changes), EVALUATOR.method, "study")


def outcomes(times=MONTHS):
    return pl.DataFrame({"time": [spelled(time) for time in times], "value": VALUES})


def predictions(times=MONTHS):
    origins = np.repeat(np.arange(FIRST, LAST + 1), 2)
    targets = origins + np.tile([1, 2], LAST + 1 - FIRST)
    points = VALUES[targets] + np.cos(targets + origins)
    columns = {"origin_at": times[origins], "target_at": times[targets], "point": points}
    return pd.DataFrame({"model": "new", **columns})


def rich(folder, unit, times, observed, predicted, **changes):
    """Return all the numbers of a study with every baseline, folds and a rule for strata."""
    windowed = [f"{kind}_12{unit}" for kind in ("seasonal_naive", "drift", "ema_return")]
    walk = {"train_from": spelled(times[2]), "fold": f"6{unit}", "embargo": f"1{unit}"}
    own = {
        "protocol": {"walk_forward": walk | {"choices": ["ar1", windowed[1]]}},
        "candidates": {"comparators": ["persistence", "best_simple", "ar1", *windowed]},
        "family": {
            "strata": {"trend": ["down", "up"]},
            "rules": {"trend": {"rule": "trend", "window": f"3{unit}"}},
        },
        "vintage": {"release_lag": f"1{unit}"},
    }
    terms = plan(unit, times, **merged(own, changes))
    found = evaluate(folder, terms, outcomes(observed), predictions(predicted))
    scores = [(row["n"], row["value"]) for row in found.scores]
    folds = [(fold["choice"] == "ar1", *fold["losses"].values()) for fold in found.details["folds"]]
    return scores, [row["p"] for row in found.tests], folds


@pytest.fixture(scope="module")
def hourly(tmp_path_factory):
    return rich(tmp_path_factory.mktemp("hourly"), "h", HOURS, HOURS, HOURS)


CALENDARS = {
    "month ends meet starts": (
        ("mo", MONTHS, MONTHS.to_timestamp(how="end").normalize(), MONTHS.to_timestamp()),
        {},
    ),
    "quarters": (("q", QUARTERS.to_timestamp(), QUARTERS, QUARTERS), {}),
    "years": (("y", ROWS + 1900, ROWS + 1900, pd.period_range("1900", "1999", freq="Y")), {}),
    "business days": (("bd", WEEKDAYS, WEEKDAYS, WEEKDAYS), {"protocol": {"holidays": HOLIDAYS}}),
    "local days": (
        ("d", LOCAL.tz_localize(None), LOCAL.tz_localize(None), LOCAL),
        {"vintage": {"read": {"time_zone": "Europe/Paris"}}},
    ),
    "rows": (("", ROWS, ROWS, ROWS), {}),
}


@pytest.mark.parametrize(("given", "changes"), CALENDARS.values(), ids=CALENDARS)
def test_every_calendar_gives_the_numbers_of_fixed_steps(tmp_path, hourly, given, changes):
    assert rich(tmp_path, *given, **changes) == hourly
    assert len(hourly[2]) == 6


@pytest.mark.parametrize(
    "times",
    [
        MONTHS,
        MONTHS.strftime("%YM%m"),
        MONTHS.to_timestamp() + pd.Timedelta(days=14),
        MONTHS.to_timestamp().tz_localize("Asia/Tokyo"),
        MONTHS.to_timestamp().tz_localize("Europe/Paris").astype(str),
    ],
)
def test_any_spelling_of_the_months_pins_the_same_values(tmp_path, times):
    def extract(write):
        data = vintage(tmp_path, outcomes())
        write(data.outcomes["outcomes.parquet"])
        return EVALUATOR.survey(plan(), data).extract

    frame = pd.DataFrame({"time": times, "value": VALUES})
    assert extract(frame.to_parquet) == extract(outcomes().write_parquet)


def test_month_starts_that_were_converted_to_utc_need_their_zone(tmp_path):
    times = MONTHS.to_timestamp().tz_localize("Europe/Paris").tz_convert("UTC")
    expected = EVALUATOR.survey(plan(), vintage(tmp_path, outcomes())).extract
    data = vintage(tmp_path, outcomes(times))
    with pytest.raises(InvalidInput, match="may lie in another month"):
        EVALUATOR.survey(plan(), data)
    zoned = plan(vintage={"read": {"time_zone": "Europe/Paris"}})
    assert EVALUATOR.survey(zoned, data).extract == expected


@pytest.mark.parametrize(("lag", "back"), [(None, 0), ("12d", 1), ("45d", 2), ("2mo", 2)])
def test_an_origin_sees_the_months_that_were_out_by_its_last_day(tmp_path, lag, back):
    found = evaluate(tmp_path, plan(vintage={"release_lag": lag}), outcomes(), predictions())
    origins = np.arange(FIRST, LAST + 1)
    expected = np.abs(VALUES[origins + 1] - VALUES[origins - back]).mean()
    row = one(found.scores, model="persistence", metric="absolute_error", horizon="1mo")
    assert row["value"] == pytest.approx(expected)


def test_a_cutoff_inside_a_month_neither_scores_nor_opens_it(tmp_path):
    terms = plan(times=MONTHS.to_timestamp(), protocol={"cutoff": "2022-06-15"})
    found = evaluate(tmp_path, terms, outcomes(MONTHS.to_timestamp()), predictions())
    assert one(found.attempts, model="new", horizon="1mo")["scored"] == 28
    end = datetime(2022, 6, 1, tzinfo=UTC) - timedelta(microseconds=1)
    assert EVALUATOR.design(terms).analyses[0].scored == Span(datetime(2020, 2, 1, tzinfo=UTC), end)


@pytest.mark.parametrize(
    ("logged", "deadline", "opened", "late"),
    [
        ("2020-02-28T23:00", None, None, 0),
        ("2020-02-29T00:00", None, None, 1),
        ("2020-02-05T00:00", "5d", None, 0),
        ("2020-02-05T00:01", "5d", None, 1),
        ("2020-02-05T00:00", None, datetime(2020, 2, 1, tzinfo=UTC), 1),
    ],
)
def test_when_a_prediction_of_february_is_late(tmp_path, logged, deadline, opened, late):
    terms = plan(protocol={"timing": "prospective", "deadline": deadline})
    spans = (Span(last=opened),) if opened else ()
    rows = submission(terms, predictions(), datetime.fromisoformat(f"{logged}Z"), spans)
    found = evaluate(tmp_path, terms, outcomes(), rows)
    assert one(found.attempts, model="new", horizon="1mo")["ineligible"] == late


@pytest.mark.parametrize(
    ("unit", "times", "protocol", "words"),
    [
        ("", ROWS, {"timing": "prospective"}, "timing: row numbers have no clock"),
        ("", ROWS, {"cutoff": "2024-01-01"}, "cutoff: row numbers have no clock"),
        ("", MONTHS, {}, "'2020-01' is not a row number"),
        ("d", MONTHS, {}, 'months need a step such as "1mo"'),
        ("mo", QUARTERS, {}, "longer than one of the plan's months"),
        ("mo", MONTHS, {"horizons": ["30d"]}, "'30d' cannot be counted in months"),
        ("mo", MONTHS, {"horizons": ["1y", "12mo"]}, "the same length"),
        ("mo", MONTHS, {"holidays": HOLIDAYS}, "need a step in business days"),
        ("bd", WEEKDAYS, {"origins": {"first": "2024-03-02"}}, "not one of the plan's business"),
        ("h", HOURS, {"time_zone": "Europe/Paris"}, "needs a step in days"),
        ("d", LOCAL, {}, "set it to count local days"),
        ("d", LOCAL, {"time_zone": "Paris"}, "'Paris' is not a zone"),
    ],
)
def test_a_plan_that_does_not_fit_its_calendar_is_refused(unit, times, protocol, words):
    with pytest.raises(InvalidInput) as caught:
        plan(unit, times, protocol=protocol)
    assert words in str(caught.value)


def test_only_a_new_plan_counts_the_days_of_its_outcomes_zone():
    given = document("d", WEEKDAYS, vintage={"read": {"time_zone": "Europe/London"}})
    zones = [EVALUATOR.read(given, one, "s").protocol["time_zone"] for one in EVALUATOR.methods]
    assert zones == ["UTC", "Europe/London"]


@pytest.mark.parametrize("index", [MONTHS, MONTHS.to_timestamp(), MONTHS.astype(str)])
def test_the_splitter_follows_the_calendar(index):
    def splits(splitter, index):
        return [list(map(list, split)) for split in splitter.split(pd.DataFrame(index=index))]

    expected = splits(WalkForward(HOURS[FIRST], "12h", "2h"), HOURS)
    assert splits(WalkForward("2020-01", "1y", "2mo"), index) == expected
    assert splits(WalkForward(FIRST, 12, 2), ROWS) == expected


def register(folder, study, unit, times, *options, expect=0, **changes):
    changes = merged({"study": study, "vintage": {"outcomes": [f"{study}.csv"]}}, changes)
    (folder / f"{study}.json").write_text(json.dumps(document(unit, times, **changes)))
    outcomes(times).write_csv(folder / f"{study}.csv")
    predictions(times).to_csv(folder / "new.csv", index=False)
    return foreseal("register", f"{study}.json", *options, cwd=folder, expect=expect)


def run(folder, study):
    foreseal("submit", study, "new.csv", cwd=folder)
    return foreseal("run", study, "--json", cwd=folder).json


def test_revisions_give_row_numbers_as_numbers(tmp_path):
    register(tmp_path, "s", "", ROWS)
    run(tmp_path, "s")
    outcomes(ROWS).with_columns(pl.col("value") + (pl.col("time") == 70)).write_csv(
        tmp_path / "s.csv"
    )
    study = tmp_path / "s.json"
    study.write_text(json.dumps(json.loads(study.read_text()) | {"version": "2"}))
    foreseal("register", study, "--reason", "Revised", "--yes", "--exploratory", cwd=tmp_path)
    foreseal("run", "s", "--exploratory", "--yes", cwd=tmp_path)
    found = foreseal("revisions", "s", "--json", cwd=tmp_path).json["revisions"]
    assert [row["time"] for row in found] == [70]


def test_the_same_data_is_known_under_another_calendar(tmp_path):
    register(tmp_path, "first", "mo", MONTHS)
    assert run(tmp_path, "first")["standing"] == "confirmatory"
    starts = MONTHS.to_timestamp()
    for study, unit, times, source in [
        ("starts", "mo", starts, "other"),
        ("rows", "", ROWS, "synthetic"),
    ]:
        done = register(tmp_path, study, unit, times, vintage={"source": source})
        assert "can only be exploratory" in done.text
    for unit, times in [("", ROWS), ("bd", pd.bdate_range("2001-01-01", periods=COUNT))]:
        done = register(tmp_path, "again", unit, times, expect=3, vintage={"source": "third"})
        assert "--distinct" in done.err


@pytest.mark.parametrize(
    ("unit", "times", "first", "last", "is_seen"),
    [
        ("mo", MONTHS, "2019Q1", "2020-01", False),
        ("mo", MONTHS, "2019-01-01", "2020-02-01", True),
        ("", ROWS, 0, 60, False),
        ("", ROWS, 0, 61, True),
        ("", ROWS, "1990-01-01", "1990-01-02", True),
    ],
)
def test_a_look_is_declared_in_the_calendar(tmp_path, unit, times, first, last, is_seen):
    look = ("look", "A chart", "--source", "synthetic", "--first", first, "--last", last)
    foreseal(*look, cwd=tmp_path)
    assert ("can only be exploratory" in register(tmp_path, "s", unit, times).text) == is_seen


@pytest.mark.parametrize(
    ("unit", "times", "seen"),
    [("mo", MONTHS, MONTHS.to_timestamp()), ("q", QUARTERS.to_timestamp(), QUARTERS)],
)
def test_a_short_holdout_is_known_in_a_file_that_spells_it_otherwise(tmp_path, unit, times, seen):
    outcomes(seen).write_csv(tmp_path / "seen.csv")
    foreseal("look", "A chart", "--file", "seen.csv", cwd=tmp_path)
    short = {
        "origins": {"last": spelled(times[FIRST + 7])},
        "horizons": [1],
        "bootstrap": {"block": 1},
        "decision": {"min_pairs": 5},
    }
    assert "can only be exploratory" in register(tmp_path, "s", unit, times, protocol=short).text


def test_rows_that_are_numbered_anew_resemble_the_opened_ones(tmp_path):
    register(tmp_path, "first", "", ROWS, protocol={"selection": {"first": 10, "last": 50}})
    training = Project(tmp_path / "registry").training_data("first")
    assert training["time"].to_list() == list(range(10, FIRST))
    result = run(tmp_path, "first")
    assert result["standing"] == "confirmatory"
    assert result["details"]["loss_over_time"]["origins"][0] == "60"
    assert "--distinct" in register(tmp_path, "again", "", ROWS + 1000, expect=3).err


BLIND = """
def forecast(known):
    assert known.steps == (1, 2)
    return [known.values[-1] + {} for horizon in known.horizons]
"""


@pytest.mark.parametrize(
    ("unit", "times", "check"),
    [
        ("mo", MONTHS, "((known.origin + horizon).day < 28)"),
        ("", ROWS, "(known.origin + horizon - known.times[-1] not in known.steps)"),
    ],
)
def test_a_blind_model_is_called_in_the_calendar_and_its_bundle_replays(
    tmp_path, unit, times, check
):
    (tmp_path / "model.py").write_text(BLIND.format(check))
    blind = {"functions": {"new": "model:forecast"}, "code": ["model.py"]}
    register(tmp_path, "s", unit, times, candidates=blind)
    scores = foreseal("run", "s", "--json", cwd=tmp_path).json["scores"]
    new, old = (one(scores, model=name, metric="absolute_error") for name in ("new", "persistence"))
    assert (new["n"], new["value"]) == (72, old["value"])
    foreseal("bundle", "s", "--with-data", "--output", "s.zip", cwd=tmp_path)
    foreseal("audit", "s.zip", cwd=tmp_path)
