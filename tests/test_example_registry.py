"""The top-level registry opens, whole, and its numbers recompute, in this and every release."""

import runpy
import shutil

import pytest
from support.needs import ROOT

import foreseal

SIGNERS = ROOT / "examples" / "allowed_signers"
FORMAT_1 = "foreseal-receipt:14:424772e2e4b8728676e3efb5347b1078967747461f43cc8772ba75695f583795"


@pytest.fixture
def project(tmp_path):
    for name in ("registry", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    return foreseal.Project(tmp_path / "registry")


def test_it_verifies_and_was_only_ever_appended_to(project):
    checks = project.verify(signers=SIGNERS, receipts=[FORMAT_1])
    unchecked = {check.name for check in checks if check.status != "passed"}
    assert unchecked == {"Access", "Trusted time"}


@pytest.mark.parametrize("study", ["airport-wind", "own-analysis", "rain-hours"])
def test_each_study_is_unchanged_confirmatory_and_replays(project, tmp_path, study):
    example = tmp_path / "examples" / study
    assert project.register(example / "study.toml")["new"] is False
    project.bundle(study, tmp_path / "study.zip")
    audit = foreseal.audit(tmp_path / "study.zip", signers=SIGNERS, data=example, run_code=True)
    assert [check for check in audit.checks if check.status == "failed"] == []
    assert audit.checks[-1].status == "passed"
    assert audit.results[0]["standing"] == "confirmatory"


def test_the_wind_example_runs_as_its_readme_says(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "airport-wind", tmp_path / "copy"))
    project = foreseal.Project("registry", notify=print)
    project.register("study.toml")
    runpy.run_path("predict.py")
    project.submit("airport-wind", "predictions.csv")
    recorded = foreseal.Project(ROOT / "registry").show("airport-wind")
    assert project.run("airport-wind").verdicts == recorded.verdicts
