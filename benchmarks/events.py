"""The whole `foreseal run` process, beside a scikit-learn loop over ROC-AUC and PR-AUC alone.

The data is synthetic. The loop is timed on one model and a few replicates, and scaled.
"""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.harness import FORESEAL, QUICK, Timing, report, scratch, time_call, time_process

MINUTES, TEST_MINUTES, MODELS, REPLICATES = 564_160, 190_080, 8, 1000
EVENT_MINUTES, PEER_REPLICATES = 25, 10
END = datetime(2020, 1, 1, tzinfo=UTC)


def synthetic(minutes, positives, rng):
    events = rng.random(minutes // EVENT_MINUTES + 1) < positives
    labels = events.repeat(EVENT_MINUTES)[:minutes]
    skills = {f"model{number}": 1.5 + number / 4 for number in range(MODELS)}
    logits = {name: rng.normal(-3, 1, minutes) + skill * labels for name, skill in skills.items()}
    return labels, {name: 1 / (1 + np.exp(-logit)) for name, logit in logits.items()}


def write_study(folder, labels, scores, test_minutes):
    first = END - timedelta(minutes=len(labels))
    time = pl.datetime_range(first, END, "1m", closed="left", eager=True)
    labelled = pl.DataFrame({"time": time, "label": labels.astype(np.int8)})
    labelled.write_csv(folder / "labels.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
    (folder / "scores").mkdir()
    for name, own in scores.items():
        pl.DataFrame({"time": time, "score": own}).write_parquet(folder / f"scores/{name}.parquet")
    comparator, *models = scores
    test_from = END - timedelta(minutes=test_minutes)
    study = {
        "study": "flares",
        "version": "1",
        "protocol": {
            "title": "Benchmark",
            "evaluator": "events",
            "step": "1m",
            "split": {"test_from": test_from.isoformat(), "test_until": END.isoformat()},
            "bootstrap": {"replicates": REPLICATES, "seed": 1},
            "decision": {"min_blocks": 8},
        },
        "candidates": {"models": models, "comparators": [comparator]},
        "family": {"metrics": ["event_recall", "roc_auc"]},
        "vintage": {"source": "synthetic", "outcomes": ["labels.csv"]},
    }
    (folder / "study.json").write_text(json.dumps(study))


def peer(labels, scores, rng):
    days = np.arange(len(labels)).reshape(-1, 1440)

    def loop():
        for _ in range(PEER_REPLICATES):
            rows = days[rng.integers(len(days), size=len(days))].ravel()
            roc_auc_score(labels[rows], scores[rows])
            average_precision_score(labels[rows], scores[rows])

    return Timing(time_call(loop).seconds * REPLICATES / PEER_REPLICATES * MODELS)


def compare(name, times, positives):
    rng = np.random.default_rng(1)
    test_minutes = int(TEST_MINUTES * times) // 1440 * 1440
    labels, scores = synthetic(int(MINUTES * times), positives, rng)
    with scratch() as folder:
        write_study(folder, labels, scores, test_minutes)
        for verb in (("register", "study.json"), ("submit", "flares", "scores")):
            report(f"events {verb[0]}, {name}", time_process(FORESEAL, *verb, cwd=folder))
        ours = time_process(FORESEAL, "run", "flares", cwd=folder)
    theirs = peer(labels[-test_minutes:], scores["model0"][-test_minutes:], rng)
    report(f"events run, {name}", ours, "scikit-learn loop", theirs)


def main():
    if QUICK:
        compare("a fifth of the rows", 0.2, 0.026)
        return
    compare("564,160 minutes", 1, 0.026)
    compare("30% positives", 1, 0.3)
    compare("ten times the rows", 10, 0.026)


if __name__ == "__main__":
    main()
