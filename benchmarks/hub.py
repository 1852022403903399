"""`submit` and `run` for a whole hub's season, beside a pandas and scoringrules script."""

import json
import os
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri

from benchmarks.harness import FORESEAL, QUICK, Timing, median, report, scratch, time_process

FIRST, WEEK, WEEKS, HORIZONS = date(2023, 10, 7), timedelta(weeks=1), 30, 4
LEVELS = [0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99]
MODELS = [f"team-{number:02}" for number in range(5 if QUICK else 50)]
ROUNDS = 1 if QUICK else 5
PEER = Path(__file__).with_name("hub_peer.py")


def study(locations):
    weeks = range(WEEKS + HORIZONS - 26, WEEKS + HORIZONS)
    return {
        "study": "hub",
        "version": "1",
        "protocol": {
            "title": "A synthetic season",
            "evaluator": "forecast",
            "origins": {
                "first": str(FIRST),
                "last": str(FIRST + (WEEKS - 1) * WEEK),
                "every": "1w",
            },
            "horizons": [f"{weeks}w" for weeks in range(HORIZONS)],
            "series": locations,
            "scale": "log1p",
            "quantiles": LEVELS,
            "primary": "wis",
            "provenance": "none",
            "cutoff_schedule": [str(FIRST + week * WEEK) for week in weeks],
            "hub": {"target": "admissions"},
            "bootstrap": {"block": 4, "replicates": 10_000, "seed": 1},
        },
        "candidates": {"models": MODELS[1:], "comparators": MODELS[:1]},
        "vintage": {"source": "synthetic-admissions", "outcomes": ["truth.csv"]},
    }


def write_hub(folder, size):
    """Every outcome is released four days late and revised twice."""
    random, locations = np.random.default_rng(size), [f"{number:03}" for number in range(size)]
    logs = 5 + random.normal(0, 0.2, (WEEKS + HORIZONS, size)).cumsum(axis=0)
    pl.DataFrame(
        {
            "series": location,
            "time": FIRST + week * WEEK,
            "available_at": FIRST + week * WEEK + timedelta(days),
            "value": round(share * np.exp(logs[week, at])),
        }
        for week in range(len(logs))
        for at, location in enumerate(locations)
        for days, share in [(4, 0.9), (11, 0.97), (25, 1.0)]
    ).write_csv(folder / "truth.csv")
    place, horizon, level = np.indices((size, HORIZONS, len(LEVELS))).reshape(3, -1)
    task = pl.DataFrame(
        {
            "location": np.take(locations, place),
            "horizon": horizon,
            "output_type_id": np.take(LEVELS, level),
        }
    ).with_columns(target=pl.lit("admissions"), output_type=pl.lit("quantile"))
    spread = ndtri(LEVELS)[level] * 0.2
    for model in MODELS:
        (folder / "model-output" / model).mkdir(parents=True)
        for week in range(WEEKS):
            centre = logs[week : week + HORIZONS] + random.normal(0, 0.2, (HORIZONS, size))
            origin = FIRST + week * WEEK
            task.with_columns(
                reference_date=origin,
                target_end_date=origin + pl.duration(weeks="horizon"),
                value=np.exp(centre[horizon, place] + spread).round(2),
            ).write_csv(folder / "model-output" / model / f"{origin}-{model}.csv")
    (folder / "study.json").write_text(json.dumps(study(locations)))


def time_season(folder):
    """The whole season's `submit` and `run`, in an empty registry and state folder."""
    for earlier in (folder / "registry", os.environ["FORESEAL_STATE"]):
        shutil.rmtree(earlier, ignore_errors=True)
    time_process(FORESEAL, "register", "study.json", cwd=folder)
    submit = time_process(FORESEAL, "submit", "hub", "model-output", cwd=folder)
    return submit, time_process(FORESEAL, "run", "hub", cwd=folder)


def time_peer(folder, way):
    return time_process(sys.executable, PEER, f"{way} origins", cwd=folder)


def require_agreement(folder):
    shown = subprocess.check_output([FORESEAL, "show", "hub", "--json"], cwd=folder)
    keys = ["cutoff", "model", "metric", "horizon", "series"]
    rows = (row for row in json.loads(shown)["scores"] if row["metric"] in ("wis", "skill"))
    ours = {tuple(map(row.get, keys)): row for row in rows if row["cutoff"]}
    theirs = pl.read_parquet(folder / "peer.parquet")
    assert len(theirs) == len(ours)
    found = [ours[key] for key in theirs.select(keys).rows()]
    numbers = np.array([[row["value"], *(row["ci"] or [None, None])] for row in found], float)
    np.testing.assert_allclose(numbers, theirs["value", "low", "high"].to_numpy(), atol=1e-9)


def main():
    size = 53
    rows = len(MODELS) * size * WEEKS * HORIZONS * len(LEVELS)
    with scratch() as folder:
        write_hub(folder, size)
        # The two take turns, so that a slow spell of the machine falls on both.
        rounds = [(*time_season(folder), time_peer(folder, "weighting")) for _ in range(ROUNDS)]
        submit, run, peer = map(median, zip(*rounds, strict=True))
        season = median([one + other for one, other, _ in rounds])
        report(f"submit: {rows:,} rows", submit)
        report("run: 26 cutoffs", run)
        report("submit and run", season, "pandas and scoringrules, weighting origins", peer)
        report("submit and run", season, "gathering origins", time_peer(folder, "gathering"))
        report("report: 26 cutoffs", time_process(FORESEAL, "report", "hub", cwd=folder))
        require_agreement(folder)
    with scratch() as folder:
        write_hub(folder, 10 * size)
        submit, run = time_season(folder)
        tenfold = Timing(10 * season.seconds)
        report(f"submit and run: {10 * rows:,} rows", submit + run, "ten times the above", tenfold)


if __name__ == "__main__":
    main()
