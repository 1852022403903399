import numpy as np
import polars as pl
import pytest
from support.events import HOURS, TEST_FROM, Trial, at, label_frame, stamp, synthetic
from support.events_oracle import runs

from foreseal.errors import InvalidInput
from foreseal.study.contract import Span

LISTED = {"split": {"train_from": stamp(0)}}
WITH_HISTORY = {"inputs": ["history.csv"]}


def event_list(labels, end=0):
    events = runs(range(HOURS), labels == 1)
    return pl.DataFrame([{"start": stamp(e[0]), "end": stamp(e[-1] + end)} for e in events])


def test_every_way_to_mask_a_row_gives_one_result(tmp_path):
    labels, scores = synthetic()
    labels[5::9] = np.nan
    expected = Trial.of(tmp_path, labels, scores).run()
    assert expected.details["periods"]["test"]["masked"] == np.isnan(labels[TEST_FROM:]).sum()
    frame = label_frame(labels)
    marked = frame.with_columns(pl.col("label").cast(pl.Int32).fill_null(-99999))
    for saved in (frame.drop_nulls(), marked, frame.sample(fraction=1, shuffle=True, seed=1)):
        saved.write_csv(tmp_path / "labels.csv")
        vintage = {"read": {"missing": [-99999]}}
        assert Trial.of(tmp_path, None, scores, vintage=vintage).run() == expected


@pytest.mark.parametrize(("max_gap", "events"), [(None, 1), ("2h", 1), ("119m", 2), ("0s", 3)])
def test_masked_steps_split_an_event_only_beyond_max_gap(tmp_path, max_gap, events):
    labels = np.zeros(HOURS)
    labels[1000:1006] = [1, np.nan, 1, np.nan, np.nan, 1]
    findings = Trial.of(tmp_path, labels, synthetic()[1], protocol={"max_gap": max_gap}).run()
    assert findings.details["periods"]["test"]["events"] == events


@pytest.mark.parametrize(
    ("end", "event_end"), [(0, "inclusive"), (0.5, "inclusive"), (1, "exclusive")]
)
def test_a_list_of_events_equals_its_labels(tmp_path, end, event_end):
    labels, scores = synthetic()
    by_step = Trial.of(tmp_path, labels, scores)
    expected, rows = by_step.run(), by_step.survey().values
    event_list(labels, end).write_csv(tmp_path / "labels.csv")
    listed = Trial.of(tmp_path, None, scores, protocol=LISTED, vintage={"event_end": event_end})
    assert listed.run() == expected
    assert listed.survey().values.equals(rows)


def test_a_list_may_overlap_itself_and_mask_a_stretch(tmp_path):
    labels, scores = synthetic()
    events = event_list(labels)
    outage = pl.DataFrame({"start": [stamp(1000)], "end": [stamp(1099)], "masked": [1]})
    labels[1000:1100] = np.nan
    expected = Trial.of(tmp_path, labels, scores).run()
    pl.concat([events, outage, events], how="diagonal").write_csv(tmp_path / "labels.csv")
    assert Trial.of(tmp_path, None, scores, protocol=LISTED).run() == expected


def test_a_list_without_any_event_is_refused_at_pinning(tmp_path):
    history = event_list(synthetic()[0]).filter(pl.col("end") < stamp(TEST_FROM))
    history.write_csv(tmp_path / "history.csv")
    history.clear().write_csv(tmp_path / "labels.csv")
    trial = Trial.of(tmp_path, protocol=LISTED, vintage=WITH_HISTORY)
    with pytest.raises(InvalidInput, match="a header and no event"):
        trial.survey()
    history.head(1).write_csv(tmp_path / "labels.csv")
    assert trial.survey().columns == ("start", "end")


def test_history_in_inputs_is_read_with_the_outcomes(tmp_path):
    labels, scores = synthetic()
    expected = Trial.of(tmp_path, labels, scores).run()
    label_frame(labels, range(TEST_FROM)).write_csv(tmp_path / "history.csv")
    label_frame(labels, range(TEST_FROM - 9, HOURS)).write_csv(tmp_path / "labels.csv")
    trial = Trial.of(tmp_path, None, scores, vintage=WITH_HISTORY)
    assert trial.run() == expected
    assert trial.survey().span == Span(at(TEST_FROM - 9), at(HOURS - 1))


def test_periods_are_in_order_of_time_with_their_gaps(tmp_path):
    split = {"train_from": stamp(60), "validation_fraction": 0.29, "gap": "90m"}
    periods = Trial.of(tmp_path, *synthetic(), protocol={"split": split}).run().details["periods"]
    assert {name: (found["from"], found["until"]) for name, found in periods.items()} == {
        "train": (stamp(60), stamp(697)),
        "validation": (stamp(699), stamp(958)),
        "test": (stamp(960), stamp(HOURS)),
    }


@pytest.mark.parametrize(
    ("text", "changes", "cause"),
    [
        (f"time,label\n{stamp(1000)},31337\n", {}, "row 2"),
        (f"time,label\n{stamp(1000)},1\n{stamp(1000.5)},0\n", {}, "row 3: not a whole number"),
        (f"time,label\n{stamp(1000)},1\n{stamp(1000)},1\n", {}, "repeated_times"),
        ("time,label\n2021-02-11 10:00,1\n", {}, "time_zone"),
        (f"time,label\n{stamp(10)},1\n{stamp(1000)},\n", {}, "no label from 2021-02-10"),
        (f"time,label\n{stamp(1000)},1\n{stamp(5)},1\n", {"vintage": WITH_HISTORY}, "disagrees"),
        (f"start,end\n{stamp(1000)},{stamp(1001)}\n", {}, "train_from"),
        (f"start,end\n{stamp(1001)},{stamp(1000)}\n", {"protocol": LISTED}, "row 2: it ends"),
        (f"start,end\n{stamp(1)},{stamp(2)}\n", {"vintage": WITH_HISTORY}, "one layout"),
        ("time,label\n1900-01-01T00:00:00Z,1\n", {"protocol": {"step": "1s"}}, "limit"),
    ],
)
def test_problems_surface_at_pinning_without_values(tmp_path, text, changes, cause):
    (tmp_path / "labels.csv").write_text(text)
    (tmp_path / "history.csv").write_text(f"time,label\n{stamp(5)},0\n")
    with pytest.raises(InvalidInput, match=cause) as refusal:
        Trial.of(tmp_path, **changes).survey()
    assert "31337" not in str(refusal.value)
    assert not text.startswith("start") or stamp(1001) not in str(refusal.value)


def test_test_labels_cannot_travel_as_an_input(tmp_path):
    labels, _ = synthetic()
    label_frame(labels, range(TEST_FROM + 1)).write_csv(tmp_path / "history.csv")
    with pytest.raises(InvalidInput, match="row 962: in the test period"):
        Trial.of(tmp_path, labels, vintage=WITH_HISTORY).survey()
