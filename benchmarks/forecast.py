"""A whole `foreseal run` of 812 tests, beside its peers' resampling step alone."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import polars as pl

from benchmarks.harness import FORESEAL, QUICK, Timing, report, scratch, time_call, time_process

FIRST = datetime(2010, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
HORIZONS = (2, 4, 8, 16)
MODELS = ("candidate", "champion", "second", "third", "fourth")
SPREAD = np.array([-1.2, 0, 1.2])
TESTS, BLOCK, REPLICATES = 812, 24, 10_000
PEER_REPLICATES = 40 if QUICK else 200


def study(origins, replicates, training):
    last = FIRST + (origins - 1) * HOUR
    pinballs = [f"pinball_{level}" for level in (0.1, 0.5, 0.9)]
    return {
        "study": "hourly",
        "version": "1",
        "protocol": {
            "title": "Five models of synthetic hourly prices",
            "evaluator": "forecast",
            "origins": {"first": FIRST.isoformat(), "last": last.isoformat(), "every": "1h"},
            "horizons": [f"{hours}h" for hours in HORIZONS],
            "scale": "log_return",
            "quantiles": [0.1, 0.5, 0.9],
            "walk_forward": {"train_from": (FIRST - training * HOUR).isoformat(), "fold": "7d"},
            "bootstrap": {"block": BLOCK, "replicates": replicates, "seed": 4102026},
            "decision": {
                "min_pairs": 200,
                "min_blocks": 8,
                "min_improvement": 0.03,
                "max_horizon_regression": 0.05,
                "max_direction_regression": 0.02,
            },
        },
        "candidates": {"models": list(MODELS[:1]), "comparators": list(MODELS[1:])},
        "family": {
            "metrics": [
                "absolute_error",
                "direction_error",
                "winkler_80",
                "coverage_80",
                *pinballs,
            ],
            "strata": {"regime": ["down", "flat", "up"], "volatility": ["low", "mid", "high"]},
            "rules": {
                "regime": {"rule": "trend", "window": "7d"},
                "volatility": {"rule": "volatility", "window": "24h"},
            },
        },
        "vintage": {"source": "synthetic-prices", "outcomes": ["prices.csv"]},
    }


def write_study(folder, origins, training=2_000):
    random = np.random.default_rng(origins)
    times = pl.datetime_range(
        FIRST - training * HOUR, FIRST + (origins + 16) * HOUR, "1h", eager=True
    )
    prices = 100 * np.exp(np.cumsum(random.standard_t(4, len(times)) / 300))
    pl.DataFrame({"time": times, "value": prices}).write_csv(folder / "prices.csv")
    digest = hashlib.sha256((folder / "prices.csv").read_bytes()).hexdigest()
    holdout, frames = slice(training, training + origins), []
    for model, hours in product(MODELS, HORIZONS):
        scale = np.sqrt(hours) / 200
        point = prices[holdout] * np.exp(random.normal(0, scale / 2, origins))
        quantiles = dict(
            zip(("q10", "q50", "q90"), point * np.exp(SPREAD[:, None] * scale), strict=True)
        )
        frames.append(
            pl.DataFrame({"origin_at": times[holdout], "point": point, **quantiles}).with_columns(
                model=pl.lit(model),
                target_at=pl.col("origin_at") + hours * HOUR,
                input_available_at="origin_at",
                selection_data_through=FIRST,
                vintage_id=pl.lit("synthetic"),
                vintage_sha256=pl.lit(digest),
            )
        )
    pl.concat(frames).write_csv(folder / "predictions.csv")
    (folder / "study.json").write_text(json.dumps(study(origins, REPLICATES, training)))


def time_run(origins):
    with scratch() as folder:
        write_study(folder, origins)
        time_process(FORESEAL, "register", "study.json", cwd=folder)
        time_process(FORESEAL, "submit", "hourly", "predictions.csv", cwd=folder)
        return time_process(FORESEAL, "run", "hourly", cwd=folder)


def time_peers(origins):
    """Each resamples a column of loss differences for every test, after a warm-up."""
    from arch.bootstrap import MovingBlockBootstrap
    from tsbootstrap import MovingBlock, bootstrap_reduce

    differences = np.random.default_rng(0).normal(size=(origins, TESTS))

    def compiled(replicates):
        options = {"statistic": "mean", "backend": "compiled", "random_state": 0}
        method = MovingBlock(block_length=BLOCK)
        bootstrap_reduce(differences, method=method, n_bootstraps=replicates, **options)

    def arch(replicates):
        MovingBlockBootstrap(BLOCK, differences, seed=0).apply(lambda x: x.mean(axis=0), replicates)

    def scaled(peer):
        peer(2)
        # The difference of two runs leaves out the fixed cost, which must not be scaled up.
        few, many = (time_call(lambda n=n: peer(n)).seconds for n in (2, 2 + PEER_REPLICATES))
        return Timing(few + (many - few) * REPLICATES / PEER_REPLICATES)

    return {"tsbootstrap, compiled": scaled(compiled), "arch": scaled(arch)}


def main():
    origins = 876 if QUICK else 8_760
    ours = time_run(origins)
    for peer, theirs in time_peers(origins).items():
        report(f"run: {origins:,} origins, {TESTS} tests", ours, f"{peer}, resampling only", theirs)
    larger = time_run(10 * origins)
    report(
        f"run: {10 * origins:,} origins", larger, "ten times the above", Timing(10 * ours.seconds)
    )


if __name__ == "__main__":
    main()
