"""Write scores.csv from the exported training labels: python models.py training.csv"""

import sys
from importlib.resources import files

import numpy as np
import polars as pl

READINGS = ["temp", "dewp", "humid", "visib", "wind_speed"]


def regression(weather, train, readings):
    """A least-squares score for every hour."""

    def design(rows):
        return rows.select(
            *readings, (100 - pl.col("humid")).log1p().alias("dry"), one=1
        ).to_numpy()

    train = train.drop_nulls("label")
    weights = np.linalg.lstsq(design(train), train["label"].to_numpy())[0]
    return (design(weather) @ weights).round(6)


def main(training):
    source = (files("foreseal.demo") / "weather.csv.gz").read_bytes()
    weather = pl.read_csv(source, try_parse_dates=True, infer_schema_length=None)
    # `precip` gives the labels, so it is left out. Wind is carried forward where it is absent.
    weather = weather.filter(airport="JFK").select("time", *READINGS).fill_null(strategy="forward")
    train = pl.read_csv(training, try_parse_dates=True).filter(period="train").join(weather, "time")
    scores = weather.select(
        "time",
        visibility=-pl.col("visib"),
        learned=regression(weather, train, READINGS),
        without_wind=regression(weather, train, READINGS[:-1]),
    )
    scores.unpivot(index="time", variable_name="model", value_name="score").write_csv("scores.csv")


if __name__ == "__main__":
    main(sys.argv[1])
