"""Every command on a synthetic panel of M5's size, beside utilsforecast computing the losses."""

import json
import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import FORESEAL, QUICK, Timing, report, scratch, time_process

SERIES, DAYS, HORIZONS, SEASON = 30_490, 1_941, 28, 7
MODELS = [f"model_{number}" for number in range(5)]
FIRST_DAY = date(2011, 1, 29)
ROWS_IN_A_PART = 6_000_000
PEER = f"""
import polars as pl
from utilsforecast.losses import mase, rmsse

sales, models = pl.read_parquet("sales/*.parquet"), {MODELS}
predictions = pl.read_parquet("predictions.parquet").join(sales, on=["unique_id", "ds"])
training = sales.filter(pl.col("ds") < predictions["ds"].min())
for loss in (mase, rmsse):
    print(loss(predictions, models, {SEASON}, training).select(models).mean())
"""


def sales(series: int, days: int) -> Iterator[pl.DataFrame]:
    """Yield daily counts in statsforecast's layout, sorted by series."""
    random = np.random.default_rng(1)
    together = ROWS_IN_A_PART // days
    for first in range(0, series, together):
        numbers = range(first, min(first + together, series))
        names = pl.Series([f"FOODS_3_{number:06}_CA_1" for number in numbers])
        own, day = np.indices((len(names), days), np.int32).reshape(2, -1)
        counts = random.poisson(random.gamma(2, 2, len(names))[own]).astype(float)
        dates = pl.Series(day + (FIRST_DAY - date(1970, 1, 1)).days).cast(pl.Date)
        yield pl.DataFrame({"unique_id": names.gather(own), "ds": dates, "y": counts})


def write_panel(folder: Path, series: int, days: int) -> None:
    random, held_out = np.random.default_rng(2), []
    (folder / "sales").mkdir()
    for number, part in enumerate(sales(series, days)):
        part.write_parquet(folder / "sales" / f"{number:04}.parquet")
        held_out.append(part.filter(pl.col("ds") > pl.max("ds") - pl.duration(days=HORIZONS)))
    parts = sorted((folder / "sales").iterdir())
    pl.scan_parquet(parts).sink_parquet(folder / "sales" / "all.parquet")
    for path in parts:
        path.unlink()
    targets = pl.concat(held_out)
    errors = {name: random.normal(0, 1 + at, len(targets)) for at, name in enumerate(MODELS)}
    predictions = targets.with_columns(**{name: targets["y"] + errors[name] for name in MODELS})
    predictions.drop("y").write_parquet(folder / "predictions.parquet")
    protocol = {
        "title": "A synthetic panel of M5's shape",
        "evaluator": "forecast",
        "step": "1d",
        "origins": {"from_end": HORIZONS},
        "horizons": {"through": HORIZONS},
        "season": SEASON,
        "primary": "mase",
        "provenance": "none",
        "bootstrap": {"over": "series", "seed": 1},
        "decision": {"multiplicity": "gatekeeping"},
    }
    study = {
        "study": "panel",
        "version": "1",
        "protocol": protocol,
        "candidates": {"models": MODELS, "comparators": ["seasonal_naive"]},
        "family": {"metrics": ["mase", "rmsse"]},
        "vintage": {"source": "synthetic", "outcomes": ["sales"]},
    }
    (folder / "panel.json").write_text(json.dumps(study))


def time_commands(folder: Path) -> dict[str, Timing]:
    commands = {
        "check": ["panel.json"],
        "register": ["panel.json"],
        "training": ["panel", "-o", folder.parent / "training.parquet"],
        "submit": ["panel", "predictions.parquet"],
        "run": ["panel"],
        "bundle": ["panel", "--with-data", "-o", folder.parent / "bundle.zip"],
        "audit": [folder.parent / "bundle.zip"],
    }
    return {
        verb: time_process(FORESEAL, verb, *rest, cwd=folder) for verb, rest in commands.items()
    }


def main(series: int) -> None:
    with scratch() as folder:
        write_panel(folder, series, DAYS)
        peer = time_process(sys.executable, "-c", PEER, cwd=folder)
        report(f"utilsforecast: two losses on {series * DAYS:,} rows", peer)
        usual = time_commands(folder)
    for verb, timing in usual.items():
        report(f"panel `{verb}`", timing, "utilsforecast", peer)
    larger = {
        "ten times the days": (series, 10 * DAYS),
        "ten times the series, of 60 days": (10 * series, 60),
    }
    for name, shape in larger.items():
        with scratch() as folder:
            write_panel(folder, *shape)
            for verb, timing in time_commands(folder).items():
                report(f"`{verb}` on {name}", timing, "M5's size", usual[verb])


if __name__ == "__main__":
    main(100 if QUICK else SERIES)
