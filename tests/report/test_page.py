"""What the page says of a study, through the command line."""

import json
import re
import shutil
import subprocess
import sys
from datetime import timedelta

import pytest
from support.authority import Authority
from support.cli import foreseal as run
from support.forecasting import FIRST, at
from support.lab import Lab
from support.needs import ROOT
from support.reporting import Forecasts, Page, report_of

import foreseal


def page_of(study, name="synthetic"):
    return Page(report_of(study, name))


def test_the_first_screen_answers_the_five_questions(season):
    page = Page(season.page)
    assert (
        "forecasts better than old: its mean absolute error is at least 3% lower" in page["header"]
    )
    assert re.search("new: eligible for human review .* poor: negative", page["verdict"])
    assert "by its family-wise bound, and the plan requires" in page["verdict"]
    assert page["standing"].startswith("Standing confirmatory")
    assert page["timing"].startswith("Timing retrospective The outcomes existed before the plan")
    assert "No test on later data is planned" in page["timing"]
    assert "A timestamp over the plan" in page["backing"]
    assert "not verified here" in page["backing"]
    assert "also used by rival" in page["header"]
    assert "declared 1 deviation" in page["header"]


def test_the_history_is_all_there(season):
    page = Page(season.page)
    assert re.search(
        "Registered version 1.*Stamped.*Registered version 2.*Say it modestly.*"
        "720 predictions from.*Attempt 1.*Recorded a result: 1 eligible for human review, "
        "1 negative.*An opening by rival look.*We ran a day late",
        page["timeline"],
    )
    assert "Version 2, against 1 before any look" in page["history"]
    assert "-We expect the new model to win.+We hope" in page["history"]
    assert "rival 1 1 negative confirmatory" in page["history"]
    assert "private words" not in season.page
    (path,) = re.findall(r"PROTOCOL.md (data/\S+)", page["plan"])
    assert (season.root / "bundle" / path).read_text().strip() in page.raw("plan")


def test_every_rule_and_test_has_its_figures(season):
    page, result = Page(season.page), season("show", "synthetic", "--json").json
    for rule in result["rules"]:
        figures = (
            f" {rule[key]:.4g}" for key in ("threshold", "observed") if rule[key] is not None
        )
        assert rule["sentence"] + "".join(figures) in page["rules"]
    assert page["rules"].count("not held") == sum(not rule["held"] for rule in result["rules"]) > 0
    for test in result["tests"]:
        named = f"{test['id']} {'better' if test['estimate'] < 0 else 'worse'}"
        assert f"{named} {test['estimate']:.4g} {test['ci'][0]:.4g} to" in page["family"]
    assert "blocked no prediction had an outcome available" in page["scores"]
    for title in ("Interval calibration", "Loss over time", "Skill across", "Rank across"):
        assert title in page["plots"]


def test_the_page_is_the_same_on_another_machine(season, tmp_path):
    elsewhere = {"PYTHONHASHSEED": 7, "TZ": "Asia/Tokyo", "LC_ALL": "C", "FORESEAL_STATE": tmp_path}
    fresh = tmp_path / "fresh.html"
    season("audit", season.root / "bundle.zip", "--report", fresh, env=elsewhere, process=True)
    assert fresh.read_bytes().decode() == season.page
    assert str(season.root) not in season.page


def test_before_an_opening_it_is_the_preregistration(tmp_path):
    study = Forecasts(
        tmp_path,
        protocol={"walk_forward": {"train_from": at(-10), "fold": "2d"}},
        candidates={"comparators": ["persistence"]},
        family={"metrics": ["winkler_80"]},
    )
    study.register()
    study("training", "synthetic", "-o", "training.csv")
    page = page_of(study)
    assert page["header"].startswith("Preregistration")
    assert study("status", "--json").out.count(re.search(r"Plan digest(\w+)", page["header"])[1])
    assert "confirmatory" not in page["header"]
    assert "new/persistence/winkler_80/1h can never run" in page["family"]
    assert "rules" not in page


def test_an_amendment_cannot_bury_a_negative(tmp_path):
    study = Forecasts(tmp_path)
    study.register()
    study.submit({"new": 0.04, "old": 0.01})
    study.run()
    study.register("--reason", "r", "--yes", version="2", protocol={"decision": {"alpha": 0.2}})
    page = page_of(study)
    assert page["header"].startswith("Report")
    assert "amended after a look" in page["header"]
    assert "version 1 found: 1 negative (confirmatory when recorded)" in page["header"]
    assert page["standing"].startswith("Standing exploratory only")
    assert "against 1 after a look" in page["history"]
    assert "protocol.decision.alpha weaker 0.05 0.2" in page["history"]


def test_a_rerun_does_not_lead_and_a_declared_look_takes_the_green_away(tmp_path):
    study = Forecasts(tmp_path)
    study.register()
    study.submit({"new": 0.002, "old": 0.01})
    scheduled = study.run()
    study.run("--exploratory")
    page = page_of(study)
    assert scheduled["digest"] in page["header"]
    assert "also holds 1 exploratory run" in page["header"]

    study("look", "Seen in a talk", "--source", "walk-0", "--yes")
    page = page_of(study)
    assert "new: recorded as eligible for human review" in page["verdict"]
    assert page["standing"].startswith("Standing exploratory It confirms nothing. It was confirm")
    # That look belongs to no study, so its words are not in the bundle.
    assert "A declared look" in page["timeline"]
    study("bundle", "synthetic", "-o", "b.zip")
    study("audit", "b.zip")


def test_a_live_study_is_prospective_and_interim_under_an_injected_clock(tmp_path):
    protocol = {"timing": "prospective", "cutoff_schedule": [at(60), at(125)]}
    study, now = Forecasts(tmp_path, protocol=protocol), [FIRST - timedelta(days=1)]
    (tmp_path / "study.json").write_text(json.dumps(study.document))
    project = foreseal.Project(tmp_path / "registry", clock=lambda: now[0], notify=print)
    project.register(tmp_path / "study.json")
    for rows in study.predictions({"new": 0.005, "old": 0.01}).iter_slices(96):
        project.submit("synthetic", rows)
    now[0] = FIRST + timedelta(hours=61)
    study.outcomes.head(70).write_parquet(tmp_path / "synthetic.parquet")
    project.run("synthetic", yes=True)
    page = Page(project.report("synthetic"))
    assert page["timing"].startswith("Timing prospective")
    assert "interim 1 of 2 scheduled analyses have run" in page["verdict"]
    assert "injected clock" in page["backing"]
    assert re.search(
        "5 submissions until(.*96 predictions){5}.*Logged the vintage", page["timeline"]
    )
    assert "new/old/absolute_error planned" in page["family"]


def test_a_plan_logged_late_is_not_called_prospective(tmp_path):
    study = Forecasts(tmp_path, protocol={"timing": "prospective"})
    (tmp_path / "study.json").write_text(json.dumps(study.document))
    late = FIRST + timedelta(hours=3)
    project = foreseal.Project(tmp_path / "registry", clock=lambda: late, notify=print)
    project.register(tmp_path / "study.json")
    assert Page(project.report("synthetic"))["timing"].startswith("Timing retrospective")


def test_a_shadow_stage_has_tables_of_its_own(tmp_path):
    shadow = {"first": at(48), "days": 2}
    study = Forecasts(tmp_path, origins=40, protocol={"shadow": shadow})
    (tmp_path / "study.json").write_text(json.dumps(study.document))
    now = [FIRST + timedelta(hours=45)]
    study.outcomes.head(55).write_parquet(tmp_path / "synthetic.parquet")
    project = foreseal.Project(tmp_path / "registry", clock=lambda: now[0], notify=print)
    project.register(tmp_path / "study.json")
    origins = [*range(40), *range(48, 96)]
    project.submit("synthetic", study.predictions({"new": 0.001, "old": 0.02}, origins=origins))
    project.run("synthetic", yes=True)
    page = Page(project.report("synthetic"))
    assert "A prospective second test (shadow stage) has not run yet" in page["timing"]
    assert "inconclusive" in page["verdict"]
    assert "shadow stage has not run" in page["verdict"]

    now[0] = FIRST + timedelta(hours=131)
    study.outcomes.write_parquet(tmp_path / "later.parquet")
    project.vintage("synthetic", tmp_path / "later.parquet", yes=True)
    project.run("synthetic", yes=True)
    page = Page(project.report("synthetic"))
    assert "(shadow stage) has run" in page["timing"]
    assert re.search("Holdout .* new 80 0 .* Shadow .* new 96 0", page["scores"])


def test_a_token_taken_after_the_opening_is_not_passed_off_as_timely(tmp_path):
    lab = Lab(tmp_path / "lab")
    lab.register()
    lab.run()
    with Authority(tmp_path / "authority").serve() as server:
        lab("stamp", "--server", server)
    assert "No signatures Stamped only after a look" in page_of(lab, "trial")["backing"]


def test_a_failed_attempt_is_shown(tmp_path):
    lab = Lab(tmp_path)
    lab.write("analysis.sh", "exit 7")
    lab.register()
    lab("run", "trial", expect=4)
    page = page_of(lab, "trial")
    assert "no result The outcomes were opened, and 1 try gave no result" in page["verdict"]
    assert "exited with status 7" in page["timeline"]


@pytest.mark.parametrize("kind", ["plan", "result"])
def test_a_study_with_a_recorded_loss_still_has_a_report(tmp_path, kind):
    lab = Lab(tmp_path / "lab")
    lab.register()
    lab.run()
    (entry,) = lab.entries(kind)
    next(lab.registry.glob(f"objects/*/{entry[kind]}.json")).unlink()
    lab.env = {"FORESEAL_STATE": tmp_path / "another user"}
    lab("recover", "--accept-loss", "A disk failed")
    page = page_of(lab, "trial")
    assert "record is lost" in page["header"]
    assert page["standing"].startswith("Standing exploratory")
    assert "Preregistration" in report_of(lab, "trial", "md")


def test_an_events_study_has_curves_and_a_timeline(tmp_path):
    folder = shutil.copytree(ROOT / "examples/rain-hours", tmp_path / "rain")
    run("register", "study.toml", cwd=folder)
    run("training", "rain-hours", "-o", "training.csv", cwd=folder)
    subprocess.run([sys.executable, "models.py", "training.csv"], cwd=folder, check=True)
    project = foreseal.Project(folder / "registry")
    trained = project.score_training("rain-hours", folder / "scores.csv")
    assert re.search("learned, [a-z=]*validation", trained._repr_html_())
    run("submit", "rain-hours", "scores.csv", cwd=folder)
    result = run("run", "rain-hours", "--json", cwd=folder).json
    page = Page(project.report("rain-hours"))
    assert result["scores"][0].keys() - {"ci"} <= set(project.show("rain-hours").frame().columns)
    timeline = result["details"]["timeline"]
    detected = (
        f"detected {sum(timeline['detected']['learned'])} of {sum(timeline['events'])} events"
    )
    for words in ("ROC curve", "Precision-recall curve", "the guardrail's margin", detected):
        assert words in page["plots"]
    assert "fired Wind speed does not contribute." in page["rules"]
