"""What the page adds for an items study, and the rule on items that only the candidate lacks."""

import numpy as np
import polars as pl
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score
from support.items import Study, binary, document, ids, scores


def test_tallies_curves_and_strata_reach_the_page_and_replay(tmp_path):
    labels, predictions = binary(items=3000)
    labels = labels.with_columns(subject=pl.Series(["law", "maths"] * 1500))
    plan = document("binary", ["accuracy", "brier"], family={"subgroups": ["subject"]})
    study = Study(tmp_path, plan, outcomes=labels)
    details = study.result(predictions)["details"]

    truth = labels["label"].to_numpy()
    new, old = (predictions.filter(model=name)["score"].to_numpy() for name in ("new", "old"))
    right = [((one >= 0.5) == truth).astype(int) for one in (new, old)]
    gains = {"accuracy": right[0] - right[1], "brier": (old - truth) ** 2 - (new - truth) ** 2}
    assert {t["metric"]: [t["won"], t["lost"], t["tied"]] for t in details["tallies"]} == {
        name: [sum(gain > 0), sum(gain < 0), sum(gain == 0)] for name, gain in gains.items()
    }
    curve = details["curves"]["new"]
    area = np.trapezoid(curve["recall"], curve["false_alarm_rate"])
    assert area == pytest.approx(roc_auc_score(truth, new), abs=0.005)
    hits = np.rint(np.array(curve["recall"]) * truth.sum())
    assert set(hits[hits < truth.sum()] % 10) == {0}
    observed, stated = calibration_curve(truth, new, n_bins=10)
    assert details["calibration"]["new"]["stated"] == pytest.approx(stated)
    assert details["calibration"]["new"]["observed"] == pytest.approx(observed, abs=0.03)

    study("report", study.name, "-o", "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    for title in ("Items won, lost", "ROC curve", "Calibration", "by benchmark and subgroup"):
        assert title in page
    assert "passed" in study.audit()


def lacking(table, **items):
    gone = ((pl.col("model") == name) & pl.col("item").is_in(own) for name, own in items.items())
    return table.filter(~pl.any_horizontal(gone))


def test_dropping_hard_items_gains_nothing_where_the_comparator_lacks_others(tmp_path):
    table = scores(gain=0, items=200)
    wide = table.pivot("model", index="item").sort(pl.col("new") - pl.col("old"))
    hard = wide["item"].head(40).to_list()
    others = [item for item in ids(200) if item not in hard][:40]
    study = Study(tmp_path, document(), outcomes=lacking(table, new=hard, old=others))
    result = study.result(None, "--yes")
    assert result["tests"][0]["p"] < 0.001
    assert result["verdicts"] == {"new": "inconclusive"}
    assert [rule["rule"] for rule in result["rules"] if not rule["held"]] == ["dropped_items"]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_clear_gain_survives_one_dropped_item(tmp_path, task):
    labels, predictions = binary(items=400)
    metric, protocol = {"binary": "roc_auc", "regression": "rmse"}.get(task, "brier"), {}
    if task == "multiclass":
        protocol = {"classes": 2}
        predictions = predictions.select("model", "item", p_0=1 - pl.col("score"), p_1="score")
    study = Study(tmp_path, document(task, [metric], protocol=protocol), outcomes=labels)
    result = study.result(lacking(predictions, new=["q0000"], old=["q0001"]))
    assert result["verdicts"] == {"new": "eligible_for_human_review"}
    assert "dropped_items" in [rule["rule"] for rule in result["rules"]]
