"""Write labels.csv: whether any rain or snow fell at JFK in each hour of 2013."""

from importlib.resources import files

import polars as pl

source = (files("foreseal.demo") / "weather.csv.gz").read_bytes()
weather = pl.read_csv(source, infer_schema_length=None).filter(airport="JFK")
weather.select("time", label=(pl.col("precip") > 0).cast(pl.Int8)).write_csv("labels.csv")
