"""Writes predictions.csv. Each row uses only the readings up to its origin."""

import polars as pl

wind = pl.read_csv("wind.csv", try_parse_dates=True, schema_overrides={"value": pl.Float64})
level = pl.col("value").forward_fill().log1p()
state = wind.with_columns(
    recent=level.ewm_mean(alpha=0.5).over("series"),
    daily=level.ewm_mean(alpha=0.04).over("series"),
    spread=level.ewm_std(alpha=0.04).over("series"),
)


def forecast(hours):
    centre = pl.col("daily") + 0.85**hours * (pl.col("recent") - pl.col("daily"))
    scores = {"point": 0, "q10": -1.28, "q50": 0, "q90": 1.28}
    return state.select(
        "series",
        model=pl.lit("smoothed"),
        origin_at="time",
        target_at=pl.col("time") + pl.duration(hours=hours),
        **{
            name: ((centre + z * pl.col("spread")).exp() - 1).round(2) for name, z in scores.items()
        },
    )


pl.concat([forecast(3), forecast(6)]).write_csv("predictions.csv")
