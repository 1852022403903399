import csv
import math
import random
from dataclasses import replace

import pandas as pd
import polars as pl
import pytest
from support.needs import shared
from support.tables import contract, contract_of_text, refusal, utc, written

from foreseal.evaluators.forecast import EVALUATOR, hubverse, submissions
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.evaluators.forecast.submissions import load_predictions
from foreseal.study.opened import Submission
from foreseal.tables import sources

ROW = {
    "model": "a",
    "origin_at": "2024-01-06T00:00:00Z",
    "target_at": "2024-01-13T00:00:00Z",
    "horizon_hours": "168",
    "point": "2",
    "q10": "1",
    "q50": "2",
    "q90": "3",
    "input_available_at": "2024-01-06T00:00:00Z",
    "selection_data_through": "2023-12-01T00:00:00Z",
    "vintage_id": "v1",
    "vintage_sha256": "a" * 64,
    "status": "",
}
LATER = {"origin_at": "2024-01-13T00:00:00Z", "target_at": "2024-01-20T00:00:00Z"}
VALUES = ["point", "q0", "q1", "q2"]
HUB = "reference_date,target,horizon,target_end_date,location,output_type,output_type_id,value\n"


def logged(accepted):
    return Submission(utc(2024, 1, 1), accepted.models, accepted.targets, lambda: accepted.content)


def stored(accepted, *columns):
    return load_predictions(logged(accepted)).select(columns).rows()


@pytest.fixture
def submit(tmp_path):
    def submit(*changes, earlier=(), without=()):
        text = pl.DataFrame([ROW | change for change in changes]).drop(without).write_csv()
        files = written(tmp_path, {"p.csv": text})
        return EVALUATOR.read_submission(
            contract(provenance="required"), files, list(map(logged, earlier))
        )

    return submit


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"point": "9"}, "p.csv, row 2 and p.csv, row 3"),
        ({"origin_at": "2024-01-06T01:00:00+01:00"}, "duplicate keys"),
        ({"origin_at": "2024-01-06T00:00:00"}, "has no time zone"),
        ({"input_available_at": "2024-01-06 00:00"}, "has no time zone"),
        ({"target_at": "2024-01-13T00:00:00.0000001Z"}, "past microseconds"),
        ({"target_at": "2024-01-13T00:00:00.000001Z"}, "not exactly its origin plus"),
        ({"horizon_hours": "168.00001"}, "not exactly its origin plus"),
        ({"horizon_hours": "336"}, "not exactly its origin plus"),
        (LATER | {"vintage_id": " "}, "no vintage_id"),
        (LATER | {"selection_data_through": ""}, "no selection_data_through"),
        (LATER | {"vintage_sha256": "A" * 64}, "64 lowercase hex digits"),
        ({"model": "b", "vintage_id": "v2"}, "differ in vintage_id"),
        ({"model": "b", "vintage_sha256": "b" * 64}, "differ in vintage_id"),
        ({"model": "c"}, "'c' is not in the plan"),
        ({"model": "persistence"}, "computed by foreseal"),
        (LATER | {"status": "maybe"}, "unknown status"),
        (LATER | {"q10": "low"}, "is not a number"),
    ],
)
def test_a_malformed_file_is_refused_by_row_and_cause(submit, change, cause):
    message = refusal(submit, {}, change)
    assert cause in message and "p.csv, row 3" in message


@pytest.mark.parametrize("column", ["point", "q90", "vintage_id", "origin_at"])
def test_a_missing_column_is_refused(submit, column):
    assert f"no column {column!r}" in refusal(submit, {}, without=[column])


def test_without_a_horizon_a_target_between_steps_is_refused(submit):
    stray = {"target_at": "2024-01-13T01:00:00Z"}
    assert "not exactly" in refusal(submit, LATER, stray, without=["horizon_hours"])


def test_failed_attempts_are_kept_as_they_are(submit):
    odd = {"point": "-inf", "q10": "5", "q50": "", "q90": "-1"}
    accepted = submit(LATER | {"status": "Abstained", "point": "NaN"}, odd)
    assert stored(accepted, *VALUES, "status") == [
        (-math.inf, 5, None, -1, "ok"),
        (None, 1, 2, 3, "abstained"),
    ]


def test_rows_outside_the_plan_are_counted_and_left_out(submit):
    far = {"target_at": "2024-01-27T00:00:00Z", "horizon_hours": "504"}
    early = {"origin_at": "2023-12-30T00:00:00Z", "target_at": "2024-01-06T00:00:00Z"}
    accepted = submit({}, far, early)
    assert (accepted.rows, accepted.left_out) == (1, {"other horizons": 1, "other origins": 1})
    assert (accepted.targets.first, accepted.targets.last) == (utc(2024, 1, 13),) * 2
    assert "1 rows are for other origins" in refusal(submit, early)


def test_vintages_are_held_against_earlier_submissions(submit):
    a1, a2, b2 = {}, {"vintage_id": "v2"}, {"model": "b", "vintage_id": "v2"}
    assert "logged earlier" in refusal(submit, b2, earlier=[submit(a1)])
    assert submit(b2, earlier=[submit(a1), submit(a2)]).models == ("b",)
    assert submit(a2, b2, earlier=[submit(a1, {"model": "b"})]).models == ("a", "b")


def test_only_overlapping_submissions_are_read(submit):
    other_week = submit(LATER)
    object.__setattr__(other_week, "content", b"unreadable")
    assert submit({}, earlier=[other_week]).rows == 1


def test_a_cross_validation_frame_holds_several_models():
    frame = pd.DataFrame({"unique_id": [7], "ds": "2024-01-13", "cutoff": "2024-01-06", "y": 99.0})
    frame = frame.astype({"ds": "datetime64[ns]", "cutoff": "datetime64[ns]"})
    frame = frame.assign(**{"a": 2.0, "a-lo-80": 1.0, "a-hi-80": 3.0, "a-hi-95": 4.0, "b": 5.0})
    study = contract(candidates={"outputs": {"b": "point"}})
    assert stored(
        EVALUATOR.read_submission(study, {"frame": frame}, []), "model", "series", *VALUES
    ) == [
        ("a", "7", 2, 1, 2, 3),
        ("b", "7", 5, None, 5, None),
    ]
    assert "no column 'b-lo-80'" in refusal(
        EVALUATOR.read_submission, contract(), {"frame": frame}, []
    )


def hub_rows(*levels, task="2024-01-06,flu,1,2024-01-13,06", kind="quantile"):
    return "".join(f"{task},{kind},{level},{value}\n" for value, level in enumerate(levels, 1))


@pytest.fixture
def submit_hub(tmp_path):
    def submit_hub(files, **candidates):
        files = {"out/a/2024-01-06-a.csv": HUB + files} if isinstance(files, str) else files
        study = contract(hub={"target": "flu"}, series=["06", "US"], candidates=candidates)
        return EVALUATOR.read_submission(study, written(tmp_path, files), [])

    return submit_hub


def test_hub_rows_outside_the_plan_are_counted(submit_hub):
    accepted = submit_hub(
        hub_rows("0.10", "5e-1", "0.8999999999999999", "0.25")
        + hub_rows("0.5", task="2024-01-06,peak,NA,NA,06")
        + hub_rows("0.1", "0.5", task="2024-01-06,flu,-1,2023-12-30,06")
        + hub_rows("0.5", task="2024-01-06,flu,1,2024-01-13,72")
        + hub_rows("up", "down", kind="pmf")
        + hub_rows("NA", kind="median")
    )
    assert stored(accepted, "model", "series", *VALUES) == [("a", "06", None, 1, 2, 3)]
    assert accepted.left_out == {
        "other quantile levels": 1,
        "other targets": 1,
        "other horizons": 2,
        "other series": 1,
        "other output types": 3,
    }


def test_a_hub_median_is_the_point_of_a_model_that_gives_one(submit_hub):
    rows, both = hub_rows("0.1", "0.5"), {"a": "both"}
    accepted = submit_hub(rows + hub_rows("NA", kind="median"), outputs=both)
    assert stored(accepted, *VALUES) == [(1, 1, 2, None)]
    assert "no 'median' rows" in refusal(submit_hub, rows, outputs=both)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (hub_rows("0.1", "0.5", "0.10"), "a.csv, row 2 and out/a/2024-01-06-a.csv, row 4"),
        (hub_rows("0.1", "50"), "row 3: output_type_id '50'"),
        (hub_rows("0.1", task="2024-01-06,flu,2,2024-01-13,06"), "not exactly"),
        (hub_rows("0.1", task="2024-01-06,flu,1,2024-01-13,6"), "the plan has '06'"),
        (hub_rows("0.1", task="2024-01-06,flu,one,2024-01-13,06"), "whole number"),
        ({"c/2024-01-06-c.csv": HUB + hub_rows("0.1")}, "'c' is not in the plan"),
        ({"a/2024-01-06-b.csv": HUB + hub_rows("0.1")}, "in the folder of another"),
        (hub_rows("0.1", task="2024-01-06,Flu.,1,2024-01-13,06"), "the plan has 'flu'"),
        (hub_rows("0.1") + hub_rows("0.5", kind="quantiles"), "row 3: output_type 'quantiles'"),
        ("", "no prediction"),
    ],
)
def test_malformed_hub_files_are_refused(submit_hub, files, cause):
    assert cause in refusal(submit_hub, files)


def test_hub_rows_may_come_in_any_order_format_or_batch(submit_hub, tmp_path, monkeypatch):
    tasks = [f"2024-01-06,flu,{h},2024-01-{6 + 7 * h},{at}" for h in (1, 2) for at in ("06", "US")]
    lines = "".join(hub_rows(0.1, 0.5, 0.9, task=task) for task in tasks).splitlines(True)
    expected = load_predictions(logged(submit_hub("".join(lines))))
    assert expected.select("q0", "q1", "q2").rows() == [(1, 2, 3)] * 4
    random.Random(1).shuffle(lines)
    monkeypatch.setattr(sources, "BLOCK_BYTES", 150)
    assert load_predictions(logged(submit_hub("".join(lines)))).equals(expected)
    types = {"location": pl.String, "output_type_id": pl.Float32, "reference_date": pl.Date}
    typed = pl.read_csv((HUB + "".join(lines)).encode(), schema_overrides=types)
    typed.drop("target_end_date").write_parquet(tmp_path / "typed")
    files = {"a/x.parquet": (tmp_path / "typed").read_bytes(), "a/README.md": "Ours."}
    assert load_predictions(logged(submit_hub(files))).equals(expected)


@pytest.mark.parametrize("at_once", [1, 5, 1000])
def test_hub_batches_are_checked_alike_in_any_groups(submit_hub, monkeypatch, at_once):
    tasks = [f"2024-01-06,flu,{h},2024-01-{6 + 7 * h},{at}" for h in (1, 2) for at in ("06", "US")]
    rows = "".join(hub_rows(0.1, 0.5, 0.9, task=task) for task in tasks)
    monkeypatch.setattr(sources, "BLOCK_BYTES", 150)
    monkeypatch.setattr(hubverse, "_ROWS_CHECKED_AT_ONCE", at_once)
    assert stored(submit_hub(rows), "q0", "q1", "q2") == [(1, 2, 3)] * 4
    assert "row 2: output_type_id '50'" in refusal(submit_hub, hub_rows("50") + rows)
    assert "row 14: output_type_id '50'" in refusal(submit_hub, rows + hub_rows("50"))


def test_a_step_unpacks_each_content_once(submit_hub, monkeypatch):
    calls, unpack, decoded = [], submissions.unpack, {}
    both = [logged(submit_hub(hub_rows(*levels))) for levels in ((0.1, 0.5), (0.5, 0.1))]
    monkeypatch.setattr(submissions, "unpack", lambda *given: calls.append(1) or unpack(*given))
    spec = ForecastSpec(contract())
    batches = submissions.load_logged(spec, [replace(one, decoded=decoded) for one in both * 2])
    found = [read()["q0"].item() for batch in batches for read in batch.parts]
    assert (found, len(calls)) == ([1, 2, 1, 2], 2)


def test_the_real_hub_matches_a_plain_reading():
    study = contract_of_text(shared("studies/hub.toml").read_text())
    folder = shared("data/hub/model-output")
    files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.glob("*/*"))}
    expected, total = {}, 0
    for path in files.values():
        for row in csv.DictReader(path.read_text().splitlines()):
            total += 1
            if (
                (row["target"], row["output_type"]) == ("wk inc flu hosp", "quantile")
                and row["reference_date"] not in ("2024-11-23", "2025-01-25")
                and row["horizon"] != "-1"
                and row["location"] != "72"
            ):
                task = row["location"], row["reference_date"], row["target_end_date"]
                expected[path.parent.name, *task, float(row["output_type_id"])] = float(
                    row["value"]
                )
    accepted = EVALUATOR.read_submission(study, files, [])
    assert expected == {
        (row[0], row[1], f"{row[2]:%Y-%m-%d}", f"{row[3]:%Y-%m-%d}", level): value
        for row in stored(accepted, "model", "series", "origin_at", "target_at", r"^q\d+$")
        for level, value in zip(study.protocol["quantiles"], row[4:], strict=True)
    }
    assert sum(accepted.left_out.values()) == total - len(expected)
