"""`run`: one scheduled analysis, what a failure spends, and what is refused before it starts."""

import time

import pytest
from support.cli import start
from support.forecasts_lab import DAYS, between, day, outcomes
from support.lab import ANALYSIS

from foreseal import Project, Refused
from foreseal.times import parse_instant

ELIGIBLE = {"new": "eligible_for_human_review"}


def test_a_study_from_plan_to_result(lab):
    lab.register()
    assert "next: foreseal run trial" in lab("status").out
    lab("verify")
    result = lab.run()
    assert (result["standing"], result["reasons"], result["verdicts"]) == (
        "confirmatory",
        [],
        ELIGIBLE,
    )
    assert {test["id"]: test["p_holm"] for test in result["tests"]} == {
        "accuracy": 0.008,
        "latency": 0.5,
    }
    assert lab.show() == result
    assert [entry["kind"] for entry in lab("log", "--json").json["entries"]] == [
        "plan",
        "opening",
        "result",
    ]
    assert "next: foreseal bundle trial" in lab("status").out


def test_running_twice(spent):
    assert "has had its scheduled analysis" in spent.refused("run", "trial", "--yes")
    again = spent.run("--exploratory")
    assert (again["standing"], again["verdicts"]) == ("exploratory", {"new": "inconclusive"})
    assert [first["standing"] for first in again["other_results"]] == ["confirmatory"]


def test_an_exploratory_run_first(registered):
    assert "unopened outcomes of trial" in registered.refused("run", "trial", "--exploratory")
    registered.run("--exploratory", "--yes")
    assert "exploratory look" in registered.refused("run", "trial", "--yes")


@pytest.mark.parametrize("attempts", [1, 2])
def test_killing_a_run_spends_an_attempt(lab, attempts):
    lab.write("analysis.sh", "sleep 2\n" + ANALYSIS)
    lab.register(protocol=f"max_attempts = {attempts}")
    with start("run", "trial", cwd=lab.folder) as running:
        while not lab.entries("opening"):
            assert running.poll() is None, running.stderr.read()
            time.sleep(0.01)
        running.kill()
    lab("verify")
    if attempts == 1:
        assert "allows 1 try" in lab.refused("run", "trial", "--yes")
    else:
        assert lab.run()["standing"] == "confirmatory"
        assert len(lab.entries("opening")) == 2


def test_a_failed_run_keeps_its_logs_and_reading_them_is_an_opening(lab):
    lab.write("analysis.sh", "echo broken helper >&2; exit 7")
    lab.register()
    assert "broken helper" not in lab("run", "trial", expect=4).err
    assert [entry["kind"] for entry in lab.entries()] == ["plan", "opening", "failure"]
    lab.refused("export", "trial", "-o", "out")
    lab("export", "trial", "-o", "out", "--yes")
    assert lab.read("out/outputs/logs/stderr.log") == "broken helper\n"
    lab.refused("run", "trial")


def test_a_script_that_is_unpinned_or_does_not_parse_spends_nothing(lab):
    lab.write(
        "study.toml", lab.read("study.toml").replace('["sh", "analysis.sh"]', '["python", "a.py"]')
    )
    lab.write("a.py", "print(1")
    assert "a.py, which is not among" in lab("check", "study.toml", expect=2).err
    lab.write("study.toml", lab.read("study.toml").replace('"analysis.sh"', '"a.py"'))
    lab("register", "study.toml")
    assert "SyntaxError" in lab.refused("run", "trial", expect=4)


@pytest.mark.parametrize(
    ("module", "cause"),
    [("def analyze(plan): ...", "has no function analyse"), ("import absent", "No module named")],
)
def test_a_function_that_cannot_be_imported_spends_nothing(lab, module, cause):
    text = lab.read("study.toml").replace(
        'command = ["sh", "analysis.sh"]', 'function = "a:analyse"'
    )
    lab.write("study.toml", text.replace("analysis.sh", "a.py"))
    lab.write("a.py", module)
    lab("register", "study.toml")
    assert cause in lab.refused("run", "trial", expect=4)


@pytest.mark.parametrize("first_step", ["run", "vintage"])
def test_a_vintage_that_drops_earlier_outcomes_asks_first_and_is_a_deviation(forecast, first_step):
    schedule = f'timing = "prospective"\ncutoff_schedule = [{day(20)}, {day(45)}]'
    now = parse_instant(day(-1))
    project = Project(forecast.registry, clock=lambda: now, notify=print)
    project.register(forecast.edit(protocol=schedule))
    project.submit("trial", forecast.folder / "predictions.csv")
    now = parse_instant(day(21))
    forecast.write("holdout.csv", between(outcomes(1), 0, 21))
    getattr(project, first_step)("trial")
    now = parse_instant(day(46))
    forecast.write("holdout.csv", between(outcomes(1), 21, 46))
    with pytest.raises(Refused, match="no longer be scored"):
        project.run("trial")
    header, *rows = between(outcomes(1), 0, 46).splitlines(keepends=True)
    forecast.write("holdout.csv", "".join([header, *rows[:5], *rows[6:]]))
    with pytest.raises(Refused, match="lacks 1 outcome that the cutoff before it had"):
        project.run("trial")
    assert project.run("trial", yes=True).tests[0]["pairs"] < DAYS
    project.report("trial", forecast.folder / "page.html")
    top, _, rest = forecast.read("page.html").partition("</header>")
    assert "deviation" in top and "lacks 1 outcome" in rest


def test_two_plans_before_the_first_opening_are_both_confirmatory(lab):
    lab.register()
    lab.register(study="rival", alpha=0.001)
    assert lab.run(study="trial")["standing"] == "confirmatory"
    rival = lab.run()
    assert (rival["standing"], rival["verdicts"]) == ("confirmatory", {"new": "inconclusive"})
    (other,) = rival["same_outcomes"]
    assert other["results"] == [
        {"standing": "confirmatory", "verdicts": {"eligible_for_human_review": 1}}
    ]
