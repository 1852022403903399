"""What a stranger reads before scrolling, and the words that the rest of the page uses."""

import json
import re

import numpy as np
import pytest
from support import events, forecasting
from support.browser import DESKTOP, PHONE
from support.forecasting import at
from support.lab import Lab
from support.reporting import Forecasts, Page, report_of
from support.seasons import Season

import foreseal

ANSWERS = "h1, .registered, .claim, .answers > section"
JARGON = "(?i)opening|shadow|hash chain|vintage|holm|comparator|family-wise|eligible_for"
KINDS = {
    "command": "new: eligible .* estimate of accuracy is 0.03 , with no interval",
    "detectors": r"share of events detected was [\d.]+ percentage points \([\d.]+%\) higher",
    "classifiers": r"accuracy was [\d.]+ percentage points \([\d.]+%\) higher .* 95% interval",
    "panel": "for such series in this one period.* lower than the [0-9.]+ of persistence",
    "league": r"12 \(58.4%\) lower than the 20.6 of base",
    "leaderboard": "ranks models by .* tests none.* It gives no verdict",
    "prospective": "a clock that a program supplied.* has not been run",
    "interim": "5 of 6 scheduled analyses have run.* scores so far are withheld",
    "sealed": r"sealed \(encrypted\) by a custodian",
    "negative": r"new: +negative .*not met: it went the other way",
    "superseded": "after a look at them.* exploratory It confirms nothing",
    "troubled": r"on the scale ln\(1 \+ value\)",
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_answer_is_on_the_first_screen(tab, pages, kind):
    seen = tab.open(pages[kind], DESKTOP).first_screen()
    assert tab(f"Math.max(...all('{ANSWERS}').map(e => box(e).bottom))") <= DESKTOP[1]
    assert re.search(r"(Preregistered|Registered) on \d{4}-\d\d-\d\d.*, by .* clock", seen)
    assert re.search(KINDS[kind], seen)
    answers, found, _ = seen.partition("This page does not prove that nobody saw the outcomes")
    assert found
    if "(An opening is a logged reading" in answers:
        answers = answers.replace("opening", "")
    assert not re.search(JARGON, answers)

    standing = tab("one('#standing .word').textContent")
    seen = tab.view(PHONE).first_screen()
    assert re.search(f"egistered on .* {standing} .* (The claim is|This leaderboard)", seen)


def test_a_phone_has_the_effect_and_the_limits_of_a_plain_study(tab, pages):
    seen = tab.open(pages["classifiers"], PHONE).first_screen()
    assert re.search("95% interval.*Required.*confirmatory By the log.*does not prove", seen)


def test_a_signed_study_names_its_timestamp(tab, season):
    seen = tab.open(season.page).first_screen()
    assert re.search("own clock and with an outside timestamp.*entries signed.*not prove", seen)
    assert "at 1h ahead be at most" in seen


def test_many_cautions_fit_and_unfold(tab, pages):
    seen = tab.open(pages["troubled"]).first_screen()
    for brief in (
        "2 amendments after a look",
        "Data already on the disk",
        "Logged predictions left out",
        "2 rounds moved or cancelled",
        "5 deviations",
        "1 declared look",
        "1 exploratory run",
    ):
        assert brief in seen
    assert "Preregistered" not in seen
    assert Page(pages["troubled"])["cautions"].count("was cancelled") == 2
    seen = tab.view(PHONE).first_screen()
    assert re.search(r"\d+ cautions .* Leaderboard .* base baseline .* 1 exploratory run", seen)


def test_an_interim_result_gives_each_candidates_effect_so_far(tmp_path):
    skips = [("other", "s0", 3, 1)]
    season = Season(tmp_path / "season", origins=50, cutoffs=(30, 50), skips=skips).register(30)
    season.run(30)
    verdict = Page(season.project().report("season"))["verdict"]
    new, old = (
        sum(
            abs(season.forecasts[m, "s0", at, 1] - season.outcomes["s0", at + 1])
            for at in range(30)
        )
        for m in ("new", "old")
    )
    size = f"{100 * abs(1 - new / old):.3g}% {'lower' if new < old else 'higher'}"
    assert f"of new is {size} than that of old; 95% interval" in verdict
    assert re.search("of other is [^;]* that of old, going by the relative score", verdict)


def test_an_amended_season_has_one_count_of_its_cutoffs(pages):
    assert pages["troubled"]
    header = Page((pages.folder / "troubled/interim.html").read_text("utf-8"))["header"]
    assert re.findall(r"(\d) of 3 (?:scheduled|cutoffs)", header) == ["2", "2"]


@pytest.mark.parametrize(
    ("protocol", "transform", "unit", "scale"),
    [
        ({"unit_label": "<°F>"}, np.asarray, " <°F>", "are in <°F>."),
        ({}, np.asarray, "", "are in the units of the column “value”."),
        (
            {"unit_label": "beds", "scale": "log1p"},
            np.log1p,
            "",
            "ln(1 + value), with values in beds.",
        ),
    ],
)
def test_the_effect_is_that_of_the_data(tmp_path, protocol, transform, unit, scale):
    study = Forecasts(tmp_path, protocol=protocol | {"decision": {"min_improvement": 0.1}})
    study.register(vintage={"columns": {"value": "value"}})
    noises = {"new": 0.005, "old": 0.01}
    study.submit(noises)
    shown = study("run", "synthetic", "--yes").out
    errors = {}
    for model, noise in noises.items():
        rows = forecasting.noisy(study.outcomes, model, noise)
        rows = rows.join(study.outcomes, left_on="target_at", right_on="time")
        errors[model] = np.abs(transform(rows["point"]) - transform(rows["value"])).mean()
    gain, old = errors["old"] - errors["new"], errors["old"]

    page = Page(report_of(study, "synthetic"))
    size = f"{gain:.3g}{unit} ({100 * gain / old:.3g}%) lower than the {old:.3g}{unit} of old"
    assert size in page["verdict"]
    assert f"Required: at least {old / 10:.3g}{unit} (10%) lower (met)" in page["verdict"]
    near, far = re.search(r"95% interval: (\S+) to (\S+) lower", page["verdict"]).groups()
    assert float(near) < gain < float(far)
    for text in (
        " ".join(shown.split()),
        *(page[name] for name in ("rules", "scores", "family", "plots")),
    ):
        assert scale in text


def test_an_own_analysis_has_a_percentage_only_of_a_score_that_gives_its_estimate(tmp_path):
    lab = Lab(tmp_path, tests=["accuracy"], protocol='unit_label = "mm"')
    scores = {"new": {"length": 25, "mass": 3}, "old": {"length": 20, "mass": 9}}
    found = {"tests": {"accuracy": {"estimate": 5, "p": 0.0012345, "ci": [2, 8]}}, "scores": scores}
    lab.write("helpers/found.json", json.dumps(found))
    lab.write("analysis.sh", "cp helpers/found.json result.json")
    lab.register()
    lab.run()
    verdict = Page(report_of(lab, "trial"))["verdict"]
    assert "5 mm (25%) against the 20 mm of old, with the reported interval 2 to 8" in verdict


def test_a_falsification_rule_is_named_by_what_it_requires(tmp_path):
    rule = {"rule": "difference_contains_zero", "metric": "event_recall", "conclusion": "No gain."}
    events.write_study(tmp_path, *events.synthetic(), protocol={"falsification": [rule]})
    project = foreseal.Project(tmp_path / "registry", notify=print)
    project.register(tmp_path / "study.json")
    project.submit("alarms", tmp_path / "scores.csv")
    project.run("alarms", yes=True)
    page = Page(project.report("alarms"))
    assert re.search(
        "(?<!not )held Difference must exclude zero [^A-Z]*The .* excludes zero", page["rules"]
    )
    assert "contains zero" not in page["rules"]
    assert "detection_delay are in seconds" in page["scores"]


def test_the_timeline_says_what_an_export_held_and_agrees_with_its_tag(tmp_path):
    origins = {"first": at(40), "last": at(119)}
    study = Forecasts(
        tmp_path, protocol={"origins": origins, "selection": {"first": at(0), "last": at(30)}}
    )
    study.register()
    study("training", "synthetic", "-o", "training.csv")
    timeline = Page(report_of(study, "synthetic"))["timeline"]
    assert re.search(
        r"`training` entry \d+ It held training data .*up to 2024-03-02.* no new look", timeline
    )

    study.register(
        "--reason",
        "r",
        "--yes",
        version="2",
        protocol={"origins": {"first": at(20)}, "selection": {"last": at(10)}},
    )
    timeline = Page(report_of(study, "synthetic"))["timeline"]
    assert re.search("`training` look .* outcomes that version 2 scores", timeline)
    assert "no new look" not in timeline
