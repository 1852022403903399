"""Counts before the opening, held to the run's own accounting. All data is synthetic."""

import random

import pytest
from support import events
from support.forecasts_lab import DAYS, outcomes, predictions
from support.seasons import Season, day

from foreseal import Refused


def without(text, numbers):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(row for number, row in enumerate(rows) if number not in numbers)


def assert_agrees(count, result):
    rows = [row for row in result["attempts"] if row["horizon"] is None and row["stratum"] is None]
    scorable = {name: model["scorable"] for name, model in count["models"].items()}
    assert scorable == {row["model"]: row["scored"] for row in rows}
    assert set(count["blocked"]) == {m for m, v in result["verdicts"].items() if v == "blocked"}


@pytest.mark.parametrize("seed", range(4))
def test_forecast_counts_agree_with_the_run(forecast, seed):
    draw = random.Random(seed)
    forecast.write("holdout.csv", without(outcomes(1), draw.sample(range(DAYS), 3 * seed)))
    forecast.write("predictions.csv", without(predictions(1), draw.sample(range(DAYS), seed % 2)))
    forecast("register", "study.toml")
    (count,) = forecast.submit("--json").json["counts"]
    assert forecast("status", "--json").json["studies"][0]["counts"] == [count]
    assert_agrees(count, forecast("run", "trial", "--yes", "--json").json)


def test_events_counts_agree_with_the_run(lab):
    events.write_study(lab.folder, *events.synthetic())
    lab("register", "study.json")
    (count,) = lab("submit", "alarms", "scores.csv", "--json").json["counts"]
    assert_agrees(count, lab("run", "alarms", "--json").json)


def test_a_run_that_is_certain_to_be_blocked_is_refused(forecast):
    forecast.write("predictions.csv", without(predictions(1), [7]))
    forecast("register", "study.toml")
    forecast.submit()
    assert "certain to be blocked" in forecast.refused("run", "trial")
    assert not forecast.entries("opening")


@pytest.mark.parametrize(("declared", "status"), [("", 3), ("expected_missing = 0.1", 0)])
def test_a_run_that_lacks_outcomes_asks_unless_the_plan_expects_it(forecast, declared, status):
    forecast.write("holdout.csv", without(outcomes(1), range(5, 9)))
    forecast.edit(protocol=declared)
    assert forecast("check", "study.toml", "--json").json["counts"][0]["with_outcome"] == DAYS - 4
    forecast("register", "study.toml")
    forecast.submit()
    assert forecast("run", "trial", expect=None).status == status


def test_sealed_outcomes_are_counted_before_they_are_opened(forecast, owner):
    forecast.write("holdout.csv", without(outcomes(1), range(5, 15)))
    forecast("seal", "study.toml", "--to", owner.public, "-o", "holdout.seal.json")
    forecast.register(outcomes=["holdout.seal.json"])
    forecast.submit()
    said = forecast.refused("run", "trial", "--identity", owner.path)
    assert f"{DAYS - 10} of {DAYS} planned attempts have an outcome" in " ".join(said.split())


def test_outcomes_that_are_a_millisecond_off_are_named_as_the_cause(forecast):
    header, *rows = outcomes(1).splitlines(keepends=True)
    drifted = (row.replace(":00Z", ":00.001Z") if n > 9 else row for n, row in enumerate(rows))
    forecast.write("holdout.csv", header + "".join(drifted))
    said = " ".join(forecast("check", "study.toml").text.split())
    assert f"9 of {DAYS} planned attempts have an outcome" in said
    assert "Likely cause, in the outcomes" in said, said


def test_an_interim_cutoff_counts_only_what_is_due(tmp_path):
    skips = [("new", "s0", origin, 1) for origin in (3, 4, 25)]
    prospective = {"timing": "prospective"}
    season = Season(tmp_path / "s", cutoffs=[20, 31], skips=skips, protocol=prospective).register()
    season.now = day(20, 13)
    season.publish(20)
    with pytest.raises(Refused, match="new has a prediction for 18, and 18 can be scored"):
        season.project().run("season")


@pytest.mark.parametrize("gone", [[1], [5], [DAYS], [1, 2], [DAYS - 1, DAYS]])
def test_a_plain_gap_in_the_outcomes_is_not_taken_for_a_shift(forecast, gone):
    rows = outcomes(1).splitlines(keepends=True)[: DAYS + 2]
    forecast.write("holdout.csv", without("".join(rows), gone))
    (count,) = forecast("check", "study.toml", "--json").json["counts"]
    assert count["with_outcome"] == DAYS - len(gone)
    assert not any("Times are" in cause for cause in count["causes"])


def test_a_run_gives_each_count_a_line(forecast):
    forecast.write("holdout.csv", without(outcomes(1), range(5, 9)))
    forecast("register", "study.toml")
    forecast.submit()
    asked, warned = forecast.refused("run", "trial"), forecast("run", "trial", "--yes").err
    for said in (asked, warned):
        first, second, *_ = said.splitlines()
        assert first.endswith(f"{DAYS - 4} of {DAYS} planned attempts have an outcome.")
        assert second.startswith("  - ")
        assert "has a prediction for" in second


def test_outcomes_that_move_to_another_time_zone_are_named_as_the_cause(forecast):
    header, *rows = outcomes(1).splitlines(keepends=True)
    moved = (row.replace("T00:", "T05:") if n > 9 else row for n, row in enumerate(rows))
    forecast.write("holdout.csv", header + "".join(moved))
    assert "Times are 5 hours later" in forecast("check", "study.toml").out
