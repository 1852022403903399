"""`look`: what a declared look costs, by its date."""

from datetime import UTC, datetime

import pytest
from support.lab import assert_only_exploratory, table

from foreseal import Project


def test_an_undated_look_precedes_everything(spent):
    assert "becomes exploratory" in spent.refused("look", "I had plotted it", "--study", "trial")
    spent("look", "I had plotted it", "--study", "trial", "--yes")
    result = spent.show()
    assert (result["standing"], result["standing_when_recorded"]) == ("exploratory", "confirmatory")


@pytest.mark.parametrize(
    "what", [("--study", "trial"), ("--source", "holdout-2026"), ("--file", "holdout.csv")]
)
def test_a_look_between_the_plan_and_the_run_costs_standing(registered, what):
    registered("look", "I peeked", *what, "--at", datetime.now(UTC).isoformat(), "--yes")
    assert_only_exploratory(registered)


def test_a_look_dated_after_the_result_costs_nothing(lab):
    lab.register()
    lab.run()
    lab("look", "Plotted the errors", "--study", "trial", "--at", datetime.now(UTC).isoformat())
    assert lab.show()["standing"] == "confirmatory"


def test_a_look_cannot_be_dated_in_the_future(registered):
    assert "future" in registered.refused(
        "look", "x", "--study", "trial", "--at", "2999-01-01", expect=2
    )


def test_a_look_by_source_survives_renaming_the_source(registered):
    registered("look", "I had plotted it", "--source", "holdout-2026", "--yes")
    said = registered.register("--reason", "A better name.", version="2", source="renamed").out
    assert "only be exploratory" in said
    assert "Installed code" not in registered.refused("run", "trial")


def test_renaming_the_source_of_outcomes_that_are_yet_to_come_asks(forecast):
    (forecast.folder / "holdout.csv").unlink()
    forecast.register(protocol='timing = "prospective"')
    forecast("look", "Saw the dashboard", "--study", "trial", "--yes")
    forecast.edit(version="2", source="renamed")
    assert "`source`" in forecast.refused("register", "study.toml", "--reason", "A better name.")


def test_a_teammate_is_asked_about_a_look_at_part_of_the_outcomes(registered, tmp_path):
    part = registered.write("part.csv", "".join(table(1).splitlines(keepends=True)[:121]))
    assert "`run` will ask" in registered("look", "Opened site A", "--file", part).err
    part.unlink()
    registered.env = {"FORESEAL_STATE": tmp_path / "teammate"}
    assert "a declared look" in registered.refused("run", "trial")
    declared = registered.run("--distinct", "Site A is another table.")["declared"]
    assert [look["text"] for look in declared["looks"]] == ["Opened site A"]


def test_a_look_that_misses_the_outcomes_says_so_and_is_shown(forecast):
    forecast.register(protocol='series = ["JFK"]')
    look = ("look", "Plotted it", "--study", "trial")
    assert "did you mean 'JFK'" in forecast.refused(*look, "--series", "jfk", expect=2)
    assert "costs none its standing" in forecast(*look, "--first", "2021-06-01").err
    result = forecast.run("--yes")
    assert (result["standing"], len(result["declared"]["looks"])) == ("confirmatory", 1)


def test_one_series_named_in_python_is_not_taken_for_its_letters(forecast):
    forecast.register(protocol='series = ["JFK"]')
    Project(forecast.folder / "registry").look("Plotted it", study="trial", series="JFK", yes=True)
    assert "a declared look" in forecast.refused("run", "trial")
