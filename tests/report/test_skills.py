"""Leaderboards of event and item studies."""

import json

import numpy as np
import polars as pl
import pytest
from support import events, items
from support.cli import foreseal


def board_after(folder, file, name, predictions=None):
    foreseal("register", file, cwd=folder)
    manifest = {"benchmark": "b", "tasks": [{"study": name, "tier": "t", "track": "t"}]}
    (folder / "m.json").write_text(json.dumps(manifest))
    foreseal("benchmark", "m.json", cwd=folder)
    if predictions:
        foreseal("submit", name, predictions, cwd=folder)
    result = foreseal("run", name, "--json", cwd=folder).json
    board = foreseal("leaderboard", "b", "--json", cwd=folder).json
    assert board["tasks"][0]["state"] == "final"
    whole = [row for row in board["standings"] if not (row["tier"] or row["track"])]
    return result, {row["model"]: row["mean_skill"] for row in whole}, board["notes"]


def test_a_detector_is_ranked_against_a_baseline_that_detects_nothing(tmp_path):
    labels, scores = events.synthetic()
    thresholds = {"fixed_threshold": {"new": 0.9, "old": 2}}
    events.write_study(tmp_path, labels, scores, candidates=thresholds)
    result, skills, notes = board_after(tmp_path, "study.json", "alarms", "scores.csv")
    recall = events.one(result["scores"], model="new", metric="event_recall")["value"]
    assert 0 < recall < 1
    assert list(skills.items()) == [("new", pytest.approx(recall)), ("old", 0)]
    assert any("false_alarm_rate" in note for note in notes)


def test_accuracy_is_a_share_of_the_errors_removed(tmp_path):
    labels, predictions = items.binary()
    plan = items.document("binary", ["accuracy"])
    study = items.Study(tmp_path, plan, outcomes=labels, predictions=predictions)
    _, skills, _ = board_after(tmp_path, study.file, study.name, "predictions.csv")
    wrong = ((pl.col("score") >= 0.5) != pl.col("label").cast(pl.Boolean)).sum()
    errors = dict(predictions.join(labels, on="item").group_by("model").agg(wrong).rows())
    assert skills == {"new": pytest.approx(1 - errors["new"] / errors["old"]), "old": 0}


@pytest.mark.parametrize(
    ("better", "old", "skill"), [("higher", -4, 1.5), ("lower", 4, 0.5), ("higher", 0, 2)]
)
def test_a_mean_score_gains_in_its_own_direction(tmp_path, better, old, skill):
    scores = np.concatenate([np.tile([1.0, 3.0], 60), np.full(120, float(old))])
    table = items.scores().with_columns(score=scores)
    study = items.Study(tmp_path, items.document(protocol={"better": better}), outcomes=table)
    _, skills, notes = board_after(tmp_path, study.file, study.name)
    assert list(skills.items()) == [("new", pytest.approx(skill)), ("old", 0)]
    assert any("plain gain" in note for note in notes) == (old == 0)


@pytest.mark.parametrize("tasks", [["close"], ["close", "plain"]])
def test_a_model_whose_skill_is_withheld_is_listed_apart(tmp_path, tasks):
    for seed, name in enumerate(tasks):
        labels, predictions = items.binary(seed=seed)
        twin = predictions.filter(model="new").with_columns(model=pl.lit("twin"))
        # A score that lacks just two of another's items would give those away.
        given = pl.concat([predictions, twin[2:] if name == "close" else twin])
        plan = items.document("binary", ["accuracy"], candidates={"models": ["new", "twin"]})
        plan["study"], plan["vintage"] = name, {"source": name, "outcomes": [f"{name}.csv"]}
        (tmp_path / f"{name}.json").write_text(json.dumps(plan))
        labels.write_csv(tmp_path / f"{name}.csv")
        given.write_csv(tmp_path / "given.csv")
        foreseal("register", f"{name}.json", cwd=tmp_path)
        foreseal("submit", name, "given.csv", cwd=tmp_path)
    manifest = {"benchmark": "b", "tasks": [{"study": s, "tier": "t", "track": "t"} for s in tasks]}
    (tmp_path / "m.json").write_text(json.dumps(manifest))
    foreseal("benchmark", "m.json", cwd=tmp_path)
    for name in tasks:
        foreseal("run", name, "--yes", cwd=tmp_path)

    board = foreseal("leaderboard", "b", "--json", cwd=tmp_path).json
    for table in ("standings", "ranks", "drift"):
        assert {row["model"] for row in board[table]} == {"new", "old"}
    assert {(row["model"], row["withheld"]) for row in board["apart"]} == {("twin", True)}
    assert any("withheld" in note and "apart" in note for note in board["notes"])
    assert not any("skipped" in note for note in board["notes"])
