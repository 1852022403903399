"""A study whose files are saved in awkward ways gives the result of the clean one."""

import gzip
import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from support.cli import foreseal
from support.needs import shared
from support.tables import utc, written

STUDY = """
study = "saved"
version = "1"
[protocol]
title = "Saved files"
evaluator = "forecast"
origins = {{ first = 2019-01-01T00:00:00Z, last = 2019-01-02T23:00:00Z, every = "1h" }}
horizons = ["1h"]
provenance = "none"
bootstrap = {{ block = 2, replicates = 200, seed = 1 }}
decision = {{ min_pairs = 10, min_blocks = 4 }}
[candidates]
models = ["new"]
comparators = ["persistence"]
[family]
[vintage]
source = "{source}"
outcomes = ["{outcomes}"]
"""
TIMES = [utc(2019, 1, 1) + timedelta(hours=n) for n in range(49)]
VALUES = np.random.default_rng(1).normal(3700, 50, 49).round(2)
OUTCOMES = pl.DataFrame({"time": TIMES, "value": VALUES})
PREDICTIONS = pl.DataFrame(
    {"model": "new", "origin_at": TIMES[:-1], "target_at": TIMES[1:], "point": 3700.25}
)


def study_in(folder, outcomes, content, more="", source="prices"):
    text = STUDY.format(outcomes=outcomes, source=source) + more
    written(folder, {"study.toml": text, outcomes: content})


def mean_errors(folder, name, predictions):
    written(folder, {name: predictions})
    foreseal("submit", "saved", name, cwd=folder)
    scores = foreseal("run", "saved", "--json", cwd=folder).json["scores"]
    return {
        row["model"]: row["value"]
        for row in scores
        if row["metric"] == "absolute_error" and not (row["horizon"] or row["series"])
    }


def german(table):
    local = pl.col(pl.Datetime).dt.convert_time_zone("Europe/Berlin")
    table = table.reverse().with_columns(local.dt.strftime("%Y-%m-%d %H:%M%:z")).rename(str.upper)
    text = table[:, ::-1].write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    return f"\ufeffExport;\r\n\r\n{text};\r\n"


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("csv", german),
        ("tsv.gz", lambda table: gzip.compress(table.write_csv(separator="\t").encode())),
        ("jsonl", pl.DataFrame.write_ndjson),
    ],
)
def test_saved_files_give_the_clean_scores(tmp_path, suffix, save):
    study_in(tmp_path, f"prices.{suffix}", save(OUTCOMES))
    foreseal("register", "study.toml", cwd=tmp_path)
    assert mean_errors(tmp_path, f"p.{suffix}", save(PREDICTIONS)) == pytest.approx(
        {"new": np.abs(VALUES[1:] - 3700.25).mean(), "persistence": np.abs(np.diff(VALUES)).mean()}
    )


def test_a_bad_outcome_file_is_refused_when_pinned_and_shows_no_value(tmp_path):
    text = OUTCOMES.write_csv().replace(f"{VALUES[30]}", f"{VALUES[30]} USD")
    study_in(tmp_path, "prices.csv", text)
    done = foreseal("register", "study.toml", cwd=tmp_path, expect=2)
    assert "prices.csv, row 32" in done.text
    assert f"{VALUES[30]}" not in done.text


def test_following_the_messages_makes_coinbase_candles_usable(tmp_path):
    content = shared("data/btc/Coinbase_BTCUSD_1h.csv.gz").read_bytes()
    declared = ""
    for field, prefix in (("columns", ""), ("bar_length", "read."), ("time_zone", "read.")):
        study_in(tmp_path, "btc.csv.gz", content, declared)
        message = " ".join(foreseal("check", "study.toml", cwd=tmp_path, expect=2).text.split())
        declared += prefix + re.search(field + r' = (\{.*?\}|".*?")', message)[0] + "\n"
    study_in(tmp_path, "btc.csv.gz", content, declared)
    foreseal("register", "study.toml", cwd=tmp_path)
    rows = [line.split(",") for line in gzip.decompress(content).decode().splitlines()[2:]]
    closes = {row[0]: float(row[5]) for row in rows}
    expected = np.mean([abs(closes[f"{time:%Y-%m-%d %I-%p}"] - 3700.25) for time in TIMES[:-1]])
    assert mean_errors(tmp_path, "p.csv", PREDICTIONS.write_csv())["new"] == pytest.approx(expected)


def test_a_spent_holdout_is_recognised_after_a_trip_through_a_spreadsheet(tmp_path):
    study_in(tmp_path / "first", "prices.csv", OUTCOMES.write_csv())
    foreseal("register", "study.toml", cwd=tmp_path / "first")
    mean_errors(tmp_path / "first", "p.csv", PREDICTIONS.write_csv())
    again = tmp_path / "second"
    study_in(again, "kurse.csv", german(OUTCOMES.with_columns(note=pl.lit("x"))), source="other")
    written(again, {"p.csv": PREDICTIONS.write_csv()})
    foreseal("register", "study.toml", "--yes", cwd=again)
    foreseal("submit", "saved", "p.csv", cwd=again)
    foreseal("run", "saved", cwd=again, expect=3)
