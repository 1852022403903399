"""Write flares.csv, the labels: python prepare.py FLARE_LIST

The list has a line for each flare: date, start, peak and end in UTC, and its class. Minutes in
which flux.csv.gz has no reading become masked stretches.
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

MISSING = -99999


def flares(path):
    for line in Path(path).read_text().splitlines():
        date, start, _peak, end, grade, *_ = line.split()
        start, end = (datetime.fromisoformat(f"{date}T{time}Z") for time in (start, end))
        if grade[0] in "BCMX":
            yield {"start": start, "end": end + timedelta(days=end < start), "masked": False}


def outages():
    flux = pl.read_csv("flux.csv.gz", try_parse_dates=True, infer_schema_length=None)
    missing = flux.filter((pl.col("A_AVG") == MISSING) | (pl.col("B_AVG") == MISSING))
    return missing.select(start="time_tag", end="time_tag", masked=True)


if __name__ == "__main__":
    pl.concat([pl.DataFrame(flares(sys.argv[1])), outages()]).write_csv("flares.csv")
