"""Compare two three-hour forecasts on the holdout, and write result.json."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from helpers.inference import sign_flip_test
from helpers.weather import changes

COLUMNS = {"temperature": "temp", "humidity": "humid", "wind": "wind_speed"}


def compare(column):
    by_hour = defaultdict(list)
    for origin, change in changes("train.csv", column):
        by_hour[origin.hour].append(change)
    usual = {hour: fmean(values) for hour, values in by_hour.items()}

    # Errors within a week are correlated, so the week is the unit of the test.
    by_week = defaultdict(list)
    for origin, change in changes("holdout.csv", column):
        by_week[origin.isocalendar()[:2]].append(abs(change - usual[origin.hour]) - abs(change))
    return sign_flip_test([fmean(values) for values in by_week.values()])


tests = {name: compare(column) for name, column in COLUMNS.items()}
Path("result.json").write_text(json.dumps({"tests": tests}))
