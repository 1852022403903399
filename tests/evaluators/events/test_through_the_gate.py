import json
import shutil
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from pyrage import x25519
from support.cli import foreseal
from support.events import (
    HOURS,
    TEST_FROM,
    at,
    hourly,
    label_frame,
    one,
    score_frame,
    study_file,
    synthetic,
    write_study,
)
from support.needs import shared

from foreseal import Project
from foreseal.study.verdict import Verdict


def register_and_submit(folder, study="alarms"):
    foreseal("register", "study.json", cwd=folder)
    foreseal("submit", study, "scores.csv", cwd=folder)


def run(folder, study="alarms", *options):
    result = foreseal("run", study, "--json", *options, cwd=folder).json
    return result["standing"], result["verdicts"]["new"]


def test_training_is_free_and_the_test_period_opens_once(tmp_path):
    write_study(tmp_path, *synthetic())
    sizing = foreseal("check", "study.json", "--json", cwd=tmp_path).json
    assert set(sizing["estimates"]["periods"]) == {"train", "validation"}
    foreseal("register", "study.json", cwd=tmp_path)
    foreseal("training", "alarms", "-o", "training.csv", cwd=tmp_path)
    assert len(pl.read_csv(tmp_path / "training.csv")) == TEST_FROM
    foreseal("training", "alarms", "scores.csv", cwd=tmp_path)
    foreseal("submit", "alarms", "scores.csv", cwd=tmp_path)
    assert run(tmp_path) == ("confirmatory", Verdict.ELIGIBLE)
    foreseal("run", "alarms", cwd=tmp_path, expect=3)
    assert run(tmp_path, "alarms", "--exploratory", "--yes") == ("exploratory", "inconclusive")


def replay_check(folder, *options):
    foreseal("bundle", "alarms", "-o", "study.zip", "--with-data", cwd=folder)
    audit = foreseal(
        "audit",
        "study.zip",
        "--json",
        *options,
        cwd=folder,
        process=True,
        env={"OPENBLAS_NUM_THREADS": 1, "POLARS_MAX_THREADS": 1},
    ).json
    return [check["status"] for check in audit["checks"] if check["name"] == "Replay"]


def test_an_audit_replays_pinned_and_submitted_scores(tmp_path):
    labels, scores = synthetic()
    (tmp_path / "data").mkdir()
    hourly(x=scores.pop("new")).write_csv(tmp_path / "data/features.csv")
    (tmp_path / "mine.py").write_text("def fit(train):\n    return lambda rows: rows['x']\n")
    candidates = {
        "detectors": {"new": {"function": "mine:fit", "features": ["x"]}},
        "code": ["mine.py"],
        "features": {"files": ["data\\features.csv"]},
    }
    write_study(tmp_path, labels, scores, candidates=candidates)
    register_and_submit(tmp_path)
    assert run(tmp_path) == ("confirmatory", Verdict.ELIGIBLE)
    assert replay_check(tmp_path) == ["passed"]


def test_run_asks_before_spending_the_test_on_a_model_with_no_threshold(tmp_path):
    labels, scores = synthetic()
    write_study(tmp_path, labels, scores)
    score_frame(scores, range(TEST_FROM, HOURS)).write_csv(tmp_path / "scores.csv")
    register_and_submit(tmp_path)
    assert "validation period" in foreseal("run", "alarms", cwd=tmp_path, expect=3).text
    score_frame(scores, range(TEST_FROM)).write_csv(tmp_path / "earlier.csv")
    foreseal("submit", "alarms", "earlier.csv", cwd=tmp_path)
    assert run(tmp_path) == ("confirmatory", Verdict.ELIGIBLE)


def test_a_threshold_cannot_be_moved_after_another_study_opened_the_labels(tmp_path):
    labels, scores = synthetic()
    for study in ("alarms", "other"):
        write_study(tmp_path, labels, scores, study=study)
        (tmp_path / "study.json").rename(tmp_path / f"{study}.json")
        foreseal("register", f"{study}.json", cwd=tmp_path)
        foreseal("submit", study, "scores.csv", cwd=tmp_path)
    run(tmp_path, "other")
    score_frame({"new": scores["new"] / 2}, range(TEST_FROM)).write_csv(tmp_path / "tuned.csv")
    foreseal("submit", "alarms", "tuned.csv", cwd=tmp_path, expect=3)
    assert run(tmp_path) == ("confirmatory", Verdict.ELIGIBLE)


@pytest.mark.parametrize(("seed", "status"), [(0, 3), (1, 0)])
def test_spent_labels_are_recognised_and_new_ones_are_not(tmp_path, seed, status):
    """Two unrelated series of rare events share most of their rows: the zeros."""
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    write_study(first, *synthetic(0))
    register_and_submit(first)
    run(first)
    second.mkdir()
    labels, scores = synthetic(seed)
    write_study(second, labels, scores, vintage={"source": "another-instrument"})
    label_frame(labels).reverse().write_csv(second / "labels.csv")
    register_and_submit(second)
    foreseal("run", "alarms", cwd=second, expect=status)


def test_a_prospective_study_keeps_its_standing_and_drops_late_scores(tmp_path):
    labels, scores = synthetic()
    changes = {"protocol": {"timing": "prospective"}, "vintage": {"inputs": ["history.csv"]}}
    write_study(tmp_path, labels, scores, **changes)
    (tmp_path / "labels.csv").rename(tmp_path / "future.csv")
    label_frame(labels, range(TEST_FROM)).write_csv(tmp_path / "history.csv")

    def project(hour):
        return Project(tmp_path / "registry", clock=lambda: at(hour), notify=print)

    project(TEST_FROM - 1).register(tmp_path / "study.json")
    project(TEST_FROM - 1).submit("alarms", score_frame(scores, range(1500)))
    project(1504.5).submit("alarms", score_frame(scores, range(1400, HOURS)))
    (tmp_path / "future.csv").rename(tmp_path / "labels.csv")
    project(HOURS).run("alarms")
    result = foreseal("show", "alarms", "--json", cwd=tmp_path).json
    row = one(result["attempts"], model="new")
    assert (result["standing"], row["scored"], row["ineligible"]) == ("confirmatory", 955, 5)


def test_a_sealed_test_period_leaves_training_open(tmp_path):
    labels, scores = synthetic()
    vintage = {"inputs": ["history.csv"]}
    write_study(tmp_path, labels, scores, vintage=vintage)
    label_frame(labels, range(TEST_FROM)).write_csv(tmp_path / "history.csv")
    label_frame(labels, range(TEST_FROM, HOURS)).write_csv(tmp_path / "labels.csv")
    custodian = x25519.Identity.generate()
    (tmp_path / "key").write_text(str(custodian))
    sealing = "--to", custodian.to_public(), "-o", "test.seal.json"
    foreseal("seal", "study.json", *sealing, cwd=tmp_path)
    (tmp_path / "labels.csv").unlink()
    sealed = study_file(vintage=vintage | {"outcomes": ["test.seal.json"]})
    (tmp_path / "study.json").write_text(json.dumps(sealed))
    register_and_submit(tmp_path)
    foreseal("training", "alarms", "scores.csv", cwd=tmp_path)
    assert run(tmp_path, "alarms", "--identity", "key") == ("confirmatory", Verdict.ELIGIBLE)


def write_minutes(folder, first, until, models):
    time = pl.datetime_range(
        *(datetime(*day, tzinfo=UTC) for day in (first, until)), "1m", eager=True
    )
    rng = np.random.default_rng(0)
    labels = (rng.random(len(time) // 20 + 1) < 0.03).repeat(20)[: len(time)]
    pl.DataFrame({"time": time, "label": labels}).write_csv(folder / "labels.csv")
    for model, share in models.items():
        noticed = (rng.random(len(time) // 20 + 1) < share).repeat(20)[: len(time)]
        scores = pl.DataFrame({"time": time, "score": rng.normal(6 * labels * noticed)})
        scores.write_parquet(folder / f"{model}.parquet")
    return [f"{model}.parquet" for model in models]


def test_the_shared_study_file_runs_as_it_is(tmp_path):
    shutil.copy(shared("studies/events.toml"), tmp_path)
    files = write_minutes(tmp_path, (2010, 3, 1), (2010, 7, 1), {"learned": 1, "threshold": 0.5})
    foreseal("register", "events.toml", cwd=tmp_path)
    foreseal("submit", "flare-nowcast", *files, cwd=tmp_path)
    assert foreseal("run", "flare-nowcast", "--json", cwd=tmp_path).json["verdicts"] == {
        "learned": Verdict.ELIGIBLE
    }


def test_the_template_runs_all_four_rules(tmp_path):
    foreseal("init", "flares.toml", "--evaluator", "events", cwd=tmp_path)
    models = {"learned": 1, "threshold": 0.5, "without_spectral": 0.5, "with_housekeeping": 0.5}
    files = write_minutes(tmp_path, (2025, 12, 1), (2026, 6, 16), models)
    foreseal("register", "flares.toml", cwd=tmp_path)
    foreseal("submit", "flares", *files, cwd=tmp_path)
    rules = foreseal("run", "flares", "--json", cwd=tmp_path).json["details"]["falsification"]
    assert (len({rule["rule"] for rule in rules}), {rule["fired"] for rule in rules}) == (
        4,
        {False},
    )


def test_a_dry_run_names_the_bad_file_and_the_model_that_is_missing(tmp_path):
    labels, scores = synthetic()
    write_study(tmp_path, labels, scores)
    foreseal("register", "study.json", cwd=tmp_path)
    score_frame({"new": scores["new"]}, range(HOURS)).write_csv(tmp_path / "new.csv")
    (tmp_path / "old.csv").write_text("time,score\nyesterday,1\n")
    (tmp_path / "new_later.csv").write_text("time,score\n2030-01-01T00:00:00Z,1\n")
    files = ("alarms", "new.csv", "new_later.csv", "old.csv", "--json")
    found = foreseal("submit", *files, "--dry-run", cwd=tmp_path, expect=2).json
    assert [(one["status"], one["rows"]) for one in found["files"]] == [
        ("in_time", HOURS),
        ("outside_the_plan", 0),
        ("invalid", 0),
    ]
    assert [text.partition(":")[0] for text in found["missing"]] == ["old"]
    assert foreseal("submit", *files, cwd=tmp_path, expect=2).json["models"] == ["new"]
