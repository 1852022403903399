"""The hub benchmark's per-cutoff scores and intervals, as a pandas and scoringrules script.

It validates nothing, logs nothing, and computes no other metric or test. Its bootstrap either
gathers the drawn origins, as most scripts do, or weights them in one matrix product.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scoringrules

study = json.loads(Path("study.json").read_text())
protocol, baseline = study["protocol"], study["candidates"]["comparators"][0]
levels, bootstrap = np.array(protocol["quantiles"]), protocol["bootstrap"]
TASK = ["reference_date", "horizon", "location", "target_end_date"]


def read_forecasts():
    rows = pd.concat(
        pd.read_csv(path, dtype={"location": str}).assign(model=path.parent.name)
        for path in sorted(Path("model-output").glob("*/*.csv"))
    )
    rows = rows[(rows.target == protocol["hub"]["target"]) & (rows.output_type == "quantile")]
    return np.log1p(rows.pivot(index=["model", *TASK], columns="output_type_id", values="value"))


def resampler(origins):
    block, replicates = bootstrap["block"], bootstrap["replicates"]
    raw = np.random.PCG64(bootstrap["seed"]).random_raw(replicates * (origins // block))
    starts = (raw % (origins - block + 1)).astype(int).reshape(replicates, -1, 1)
    drawn = (starts + np.arange(block)).reshape(replicates, -1)
    if sys.argv[1] == "gathering origins":
        return lambda table: table[drawn].sum(axis=1)
    weights = np.zeros((replicates, origins))
    np.add.at(weights, (np.arange(replicates)[:, None], drawn), 1)
    return lambda table: weights @ table


def score(cutoff, scored):
    """Every model has every row here, so a model's own rows are its shared pairs too."""
    cells = scored.groupby(["model", "reference_date", "horizon"]).wis.agg(["sum", "count"])
    cells = cells.unstack("horizon", fill_value=0)
    by_series = scored.groupby(["model", "location", "horizon"]).wis.mean().unstack().mean(axis=1)
    resample, means = resampler(scored.reference_date.nunique()), {}
    for model, table in cells.groupby("model"):
        sums, counts = table["sum"].to_numpy(), table["count"].to_numpy(float)
        with np.errstate(invalid="ignore"):
            by_horizon = np.vstack([sums.sum(0) / counts.sum(0), resample(sums) / resample(counts)])
        means[model] = np.column_stack([by_horizon.mean(axis=1), by_horizon])
    for model, own in means.items():
        series = by_series[model]
        for metric, values, each in [
            ("wis", own, series),
            ("skill", 1 - own / means[baseline], 1 - series / by_series[baseline]),
        ]:
            intervals = np.nanpercentile(values[1:], [2.5, 97.5], axis=0)
            for horizon, *found in zip(
                [None, *protocol["horizons"]], values[0], *intervals, strict=True
            ):
                yield cutoff, model, metric, horizon, None, *found
            for location, value in each.items():
                yield cutoff, model, metric, None, location, value, np.nan, np.nan


forecasts = read_forecasts()
tasks, quantiles = forecasts.index.to_frame(index=False), forecasts.to_numpy()
truth = pd.read_csv("truth.csv", dtype={"series": str}).sort_values("available_at")
truth = truth.rename(columns={"series": "location", "time": "target_end_date"})
results = []
for day in protocol["cutoff_schedule"]:
    known = truth[truth.available_at <= day].drop_duplicates(TASK[2:], keep="last")
    actual = np.log1p(tasks.merge(known, on=TASK[2:], how="left").value.to_numpy())
    ready = ~np.isnan(actual)
    wis = scoringrules.crps_quantile(actual[ready], quantiles[ready], levels, backend="numpy")
    results += score(f"{day}T00:00:00Z", tasks[ready].assign(wis=wis))
columns = ["cutoff", "model", "metric", "horizon", "series", "value", "low", "high"]
pd.DataFrame(results, columns=columns).to_parquet("peer.parquet")
