"""Events over many series, against plain loops and scikit-learn, and through the gate."""

import json
from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import events
from support import many_series as many
from support.cli import foreseal
from support.events import Trial, one
from support.events_oracle import best_threshold
from support.evidence import check

from foreseal.errors import InvalidInput
from foreseal.evaluators.events import EVALUATOR
from foreseal.evaluators.events.spec import EventsSpec
from foreseal.evaluators.events.survey import stand_in_columns
from foreseal.study.opened import Data
from foreseal.words import number

SERIES = many.synthetic()
FIXED = {"fixed_threshold": {"new": 0.53, "old": 0.53}}
AT_FIXED = defaultdict(lambda: 0.53)


def contract_of(document):
    return EVALUATOR.read(document, EVALUATOR.method, "study.json")


def trial_of(folder, series=SERIES, labels=None, **changes):
    trial = Trial(folder, contract_of(many.study_file(**changes)))
    (many.labels(series) if labels is None else labels).write_csv(folder / "labels.csv")
    trial.submit(many.scores(series).sample(fraction=1, shuffle=True, seed=1))
    return trial


def values(found, model, series=None):
    rows = (row for row in found.scores if (row["model"], row["series"]) == (model, series))
    return {row["metric"]: row["value"] for row in rows}


def assert_agrees(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("over", "max_gap"), [("series", None), ("days", 60)])
def test_pooled_scores_and_tests_equal_plain_loops(tmp_path, over, max_gap):
    series = many.synthetic(seed=1)
    series[2].scores["old"][100:130] = series[2].scores["new"][100:130] = np.nan
    protocol = {"bootstrap": {"over": over}, "max_gap": max_gap and f"{max_gap}m"}
    found = trial_of(tmp_path, series, protocol=protocol, candidates=FIXED).run()
    new, old = (many.units(series, m, AT_FIXED, over, max_gap or np.inf) for m in many.MODELS)
    assert_agrees(values(found, "new"), many.measure(new))
    assert_agrees(values(found, "old"), many.measure(old))
    pairs = zip(many.drawn(new), many.drawn(old), strict=True)
    changes = [many.event_recall(ours) - many.event_recall(theirs) for ours, theirs in pairs]
    (test,) = found.tests
    assert test["se"] == pytest.approx(np.std(changes, ddof=1))
    assert test["blocks"] == sum(bool(unit[1]) for unit in new)
    for own in series[1:3]:
        alone = many.units([own], "new", AT_FIXED, "series", max_gap or np.inf)
        assert_agrees(values(found, "new", own.name), many.measure(alone))
    assert values(found, "new", "s00")["event_recall"] is None


def test_thresholds_are_of_all_series_or_of_each(tmp_path):
    settings = {"threshold_on": {"new": "train"}, "threshold_by_series": ["new"]}
    found = trial_of(tmp_path, candidates=settings).run()

    def best(model, series):
        parts = [
            (own.label[own.rows("train")], own.scores[model][own.rows("train")]) for own in series
        ]
        return best_threshold(*map(np.concatenate, zip(*parts, strict=True)))

    assert values(found, "old")["threshold"] == best("old", SERIES)
    expected = {
        own.name: best("new", [own] if own.label[own.rows("train")].any() else SERIES)
        for own in SERIES
    }
    assert {name: values(found, "new", name)["threshold"] for name in expected} == expected
    assert_agrees(values(found, "new"), many.measure(many.units(SERIES, "new", expected, "series")))
    fixed = {"fixed_threshold": {"new": {name: float(cut) for name, cut in expected.items()}}}
    assert values(trial_of(tmp_path, candidates=fixed).run(), "new") == values(found, "new")
    del fixed["fixed_threshold"]["new"]["s03"]
    with pytest.raises(InvalidInput, match="must name each series"):
        trial_of(tmp_path, candidates=fixed).survey()


@pytest.mark.parametrize("step", ["irregular", "30m"])
def test_dates_shares_and_windows_give_one_answer(tmp_path, step):
    series = many.synthetic(step=30)
    expected = trial_of(tmp_path, series).run().scores
    assert trial_of(tmp_path, series, protocol={"step": step}).run().scores == expected
    dates = {
        own.name: {
            "test_from": many.stamp(own.minutes[own.rows("test")[0]]),
            "test_until": many.stamp(own.minutes[-1] + 1),
        }
        for own in series
    }
    protocol = {"step": step, "split": {"leading_share": None, "series": dates}}
    assert trial_of(tmp_path, series, protocol=protocol).run().scores == expected
    many.labels(series).drop("label").write_csv(tmp_path / "times.csv")
    listed = {"labels": many.windows(series), "vintage": {"times": ["times.csv"]}}
    assert trial_of(tmp_path, series, protocol={"step": step}, **listed).run().scores == expected


def test_a_lone_series_has_the_same_numbers_with_a_name(tmp_path):
    labels, scores = events.synthetic()
    trial = Trial.of(tmp_path, labels, scores)
    expected = trial.run()
    events.label_frame(labels).with_columns(series=pl.lit("a")).write_csv(tmp_path / "labels.csv")
    found = trial.run()
    assert [row for row in found.scores if row["series"] is None] == list(expected.scores)
    assert found.tests == expected.tests


def test_the_first_method_ignores_a_column_called_series(tmp_path):
    labels, scores = events.synthetic()
    trial = Trial(tmp_path, EVALUATOR.read(events.study_file(), "events/1", "study.json"))
    events.label_frame(labels).write_csv(tmp_path / "labels.csv")
    trial.submit(events.score_frame(scores))
    expected = trial.run().scores
    events.label_frame(labels).with_row_index("series").write_csv(tmp_path / "labels.csv")
    assert trial.run().scores == expected


DETECTOR = """
def learned(train):
    (name,) = set(train["series"])
    assert (len(train), train["label"].sum()) == {expected}[name]
    return lambda rows: rows["value"] * (rows["series"] == name)
"""


def test_a_pinned_detector_is_fitted_on_each_series_own_training_rows(tmp_path):
    series = SERIES[:4]
    candidates = {
        "code": ["detector.py"],
        "features": {"files": ["features.csv"]},
        "detectors": {"new": {"function": "detector:learned", "features": ["value"]}},
        "fixed_threshold": {"new": 2 * 0.53, "old": 0.5},
    }
    protocol = {"decision": {"min_blocks": 2}}
    many.write_study(tmp_path, series, candidates=candidates, protocol=protocol)
    seen = {own.name: own.label[own.rows("train")] for own in series}
    expected = {name: (len(own), int(own.sum())) for name, own in seen.items()}
    (tmp_path / "detector.py").write_text(DETECTOR.format(expected=expected))
    features = pl.concat(own.frame(value=own.scores["new"]) for own in series)
    features.write_csv(tmp_path / "features.csv")
    many.scores(series).filter(model="old").write_csv(tmp_path / "scores.csv")
    foreseal("register", "study.json", cwd=tmp_path)
    foreseal("training", "many", "-o", "training.csv", cwd=tmp_path)
    # Other features leave the split as it was, so the training labels stay apart from the test's.
    features.with_columns(pl.col("value") * 2).write_csv(tmp_path / "features.csv")
    amended = many.study_file(candidates=candidates, protocol=protocol, version="2")
    (tmp_path / "study.json").write_text(json.dumps(amended))
    foreseal("register", "study.json", "--reason", "Other units.", cwd=tmp_path)
    foreseal("submit", "many", "scores.csv", cwd=tmp_path)
    result = foreseal("run", "many", "--json", cwd=tmp_path).json
    assert result["standing"] == "confirmatory"
    expected = many.measure(many.units(series, "new", AT_FIXED, "series"))
    for metric in ("roc_auc", "f1"):
        row = one(result["scores"], model="new", metric=metric, series=None)
        assert row["value"] == pytest.approx(expected[metric])


def test_a_benchmark_of_files_and_windows_is_one_study(tmp_path):
    series = many.synthetic(18)
    read = {"read": {"repeated_times": "first"}}
    document = many.study_file(
        protocol={"series_from": "file"},
        candidates=FIXED | read,
        vintage={"outcomes": ["windows.json"], "times": ["data"]} | read,
    )
    (tmp_path / "study.json").write_text(json.dumps(document))
    windows = {f"kind/{one.name}.csv": many.windows([one]).drop("series").rows() for one in series}
    (tmp_path / "windows.json").write_text(json.dumps(windows, indent=4))
    for own in series:
        files = {f"data/{own.name}.csv": own.frame(value=own.scores["old"] * 7)}
        files |= {f"out/{m}/{m}_{own.name}.csv": own.frame(score=s) for m, s in own.scores.items()}
        for name, rows in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            pl.concat([rows, rows[50:53]]).drop("series").write_csv(tmp_path / name)

    def step(*arguments, **options):
        return foreseal(*arguments, cwd=tmp_path, **options)

    assert "18" in step("check", "study.json").out
    step("register", "study.json")
    step("training", "many", "-o", "training.csv")
    exported = dict(pl.read_csv(tmp_path / "training.csv")["series"].value_counts().rows())
    assert exported == {own.name: own.rows("test")[0] for own in series}
    scored = step("training", "many", "out").out
    assert "event_recall" in scored.partition("Scores (period=validation)")[2]
    step("submit", "many", "out")
    result = step("run", "many", "--json").json
    assert (result["standing"], result["verdicts"]) == (
        "confirmatory",
        {"new": "eligible_for_human_review"},
    )
    recall = one(result["scores"], model="old", metric="event_recall", series=None)["value"]
    assert recall == pytest.approx(many.event_recall(many.units(series, "old", AT_FIXED, "series")))
    assert one(result["scores"], model="old", metric="event_recall", series="s01")["n"] > 0
    assert "about such series in these periods" in " ".join(result["notes"])
    shown = step("show", "many").out
    assert "event_recall by series" in shown
    assert shown.count("s17") == 2
    step("report", "many", "-o", "report.html")
    step("bundle", "many", "-o", "many.zip", "--with-data")
    step("audit", "many.zip")
    # The same windows under another name and split are still the ones that were opened.
    again = events.merged(
        document, {"study": "again", "protocol": {"split": {"leading_share": 0.5}}}
    )
    (tmp_path / "again.json").write_text(
        json.dumps(events.merged(again, {"vintage": {"source": "x"}}))
    )
    assert "can only be exploratory" in step("register", "again.json").out


def test_exported_training_labels_cannot_become_test_labels(tmp_path):
    many.write_study(tmp_path, SERIES)
    foreseal("register", "study.json", cwd=tmp_path)
    foreseal("training", "many", "-o", "training.csv", cwd=tmp_path)
    foreseal("submit", "many", "scores.csv", cwd=tmp_path)
    many.write_study(tmp_path, SERIES, version="2", protocol={"split": {"leading_share": 0.25}})
    done = foreseal("register", "study.json", "--reason", "More.", "--yes", cwd=tmp_path)
    assert "not logged before `training`" in done.out
    # Scores are kept by series and time, so they serve the new split too.
    result = foreseal("run", "many", "--json", "--exploratory", cwd=tmp_path).json
    assert result["standing"] == "exploratory"
    assert one(result["attempts"], model="new")["scored"] == sum(
        len(own.rows("test", 0.25)) for own in SERIES
    )


def test_nothing_before_the_opening_depends_on_a_test_label(tmp_path):
    def seen(series):
        trial = trial_of(tmp_path, series)
        counts = EVALUATOR.count(trial.contract, [], trial.survey().keys, trial.submissions)
        return trial.size(), counts, EVALUATOR.training_data(trial.contract, trial.data).rows()

    flipped = many.synthetic()
    for own in flipped:
        own.label[own.rows("test")] ^= 1
    assert seen(flipped) == seen(SERIES)


def test_a_skipped_series_and_stray_times_are_counted(tmp_path):
    trial = trial_of(tmp_path)
    trial.submissions.clear()
    moved = pl.when(series="s04", model="new").then(pl.col("time").str.replace(":00Z", ":01Z"))
    trial.submit(many.scores(SERIES).with_columns(time=moved.otherwise("time")))
    (count,) = EVALUATOR.count(trial.contract, [], trial.survey().keys, trial.submissions)
    planned = sum(len(own.rows("test")) for own in SERIES)
    assert count.planned == planned
    assert count.models["new"].scorable == planned - len(SERIES[4].rows("test"))
    assert count.doubts == ["new has no test scores for s04."]
    assert f"{len(SERIES[4].label)} times" in count.causes[0]
    assert one(trial.run().attempts, model="new")["scored"] == count.models["new"].scorable


def test_a_skipped_series_is_noticed_while_the_labels_are_sealed(tmp_path):
    trial = trial_of(tmp_path)
    trial.submissions.clear()
    trial.submit(many.scores(SERIES).remove(series="s04", model="new"))
    (count,) = EVALUATOR.count(trial.contract, [], None, trial.submissions)
    assert count.planned == sum(len(own.rows("test")) for own in SERIES)
    assert count.doubts == ["new has no test scores for s04."]


def test_too_few_series_with_an_event_block_the_test(tmp_path):
    found = trial_of(tmp_path, SERIES[:8], candidates=FIXED).run()
    assert found.tests[0]["reason"] == "6 series with an event, under the minimum of 8"
    with pytest.raises(InvalidInput, match="sound verdict"):
        trial_of(tmp_path, SERIES[:7], candidates=FIXED).size()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"protocol": {"split": {"test_from": many.stamp(0)}}}, "leading_share or dates"),
        ({"protocol": {"split": {"leading_share": None}}}, "needs test_from and test_until"),
        ({"protocol": {"timing": "prospective"}}, "all series have the same dates"),
        ({"protocol": {"max_gap": "0s"}}, "an event of its own"),
        ({"protocol": {"series_from": "none"}}, "about series"),
        ({"vintage": {"inputs": ["early.csv"]}}, "need vintage.times"),
        ({"vintage": {"times": ["labels.csv"]}}, "holds labels"),
    ],
)
def test_settings_that_do_not_fit_are_refused(changes, words):
    with pytest.raises(InvalidInput) as refusal:
        contract_of(many.study_file(**changes))
    assert words in " ".join(refusal.value.problems)


def test_a_list_of_events_must_fit_what_was_observed(tmp_path):
    windows, times = many.windows(SERIES), {"times": ["times.csv"]}
    many.labels(SERIES).drop("label").write_csv(tmp_path / "times.csv")
    between = pl.col("start").str.replace(":00Z", ":01Z")
    dates = dict(
        zip(["train_from", "test_from", "test_until"], map(many.stamp, [0, 60, 900]), strict=True)
    )
    regular = {"step": "1m", "split": dates | {"leading_share": None}}
    for labels, changes, words in [
        (windows, {}, "at which times there are rows"),
        (windows, {"protocol": regular}, "the series that have none"),
        (windows.with_columns(series=pl.lit("S01")), {"vintage": times}, "no row of some series"),
        (windows.with_columns(start=between, end=between), {"vintage": times}, "has no row"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            trial_of(tmp_path, labels=labels, **changes).survey()


def test_a_stand_in_has_the_series_and_times_that_were_observed(tmp_path):
    times = many.labels(SERIES).drop("label")
    times.write_csv(tmp_path / "times.csv")
    spec = EventsSpec(contract_of(many.study_file(vintage={"times": ["times.csv"]})))
    columns = stand_in_columns(spec, Data({}, {"times.csv": tmp_path / "times.csv"}))
    assert columns == times.to_dict(as_series=False)


@pytest.mark.parametrize(("typo", "rows"), [("Pump-3", 40), ("pupm-3", 2)])
def test_a_mistyped_name_is_no_series_of_its_own(tmp_path, typo, rows):
    labels = many.labels(SERIES).with_columns(pl.col("series").str.replace("s0?", "pump-"))
    is_slip = (pl.col("series") == "pump-3") & (pl.int_range(pl.len()).over("series") < rows)
    labels = labels.with_columns(series=pl.when(is_slip).then(pl.lit(typo)).otherwise("series"))
    with pytest.raises(InvalidInput, match=f"'{typo}' has {rows} rows, at times that 'pump-3'"):
        trial_of(tmp_path, labels=labels).survey()


def test_the_report_has_the_scores_of_series_with_many_events(tmp_path):
    series = many.synthetic(rows=(400, 500))
    series[1].label[:] = np.arange(len(series[1].label)) % 8 == 0
    many.write_study(tmp_path, series, candidates={"fixed_threshold": {"new": 0.4, "old": 0.4}})
    for step in ("register study.json", "submit many scores.csv", "run many"):
        foreseal(*step.split(), cwd=tmp_path)
    foreseal("report", "many", "-o", "report.html", cwd=tmp_path)
    table = (tmp_path / "report.html").read_text().partition("Scores by series")[2]
    table = table.partition("</table>")[0]
    recall = many.event_recall(many.units(series[1:2], "new", {"s01": 0.4}, "series"))
    assert "s01" in table
    assert number(recall) in table
    assert "s00" not in table
    foreseal("bundle", "many", "-o", "many.zip", "--with-data", cwd=tmp_path)
    foreseal("audit", "many.zip", cwd=tmp_path)


def another_study(folder, series):
    """Write a second study of the same source, which lists no series either."""
    document = many.study_file(study="next", vintage={"outcomes": ["next.csv"]})
    (folder / "next.json").write_text(json.dumps(document))
    many.labels(series).write_csv(folder / "next.csv")
    many.scores(series).write_csv(folder / "next-scores.csv")


@pytest.fixture
def opened(tmp_path):
    many.write_study(tmp_path, SERIES)
    foreseal("register", "study.json", cwd=tmp_path)
    foreseal("training", "many", "-o", "training.csv", cwd=tmp_path)
    foreseal("submit", "many", "scores.csv", cwd=tmp_path)
    foreseal("run", "many", cwd=tmp_path)
    return lambda *words, **options: foreseal(*words, cwd=tmp_path, **options)


def renamed(series):
    return [replace(own, name=f"other-{own.name}") for own in series]


def test_other_series_of_one_source_are_other_data(tmp_path, opened):
    another_study(tmp_path, renamed(many.synthetic(seed=1)))
    assert opened("register", "next.json", "--json").json["reasons"] == []
    opened("submit", "next", "next-scores.csv")
    result = opened("run", "next", "--json").json
    assert (result["standing"], result["same_outcomes"]) == ("confirmatory", [])
    opened("bundle", "next", "-o", "next.zip", "--with-data")
    assert check(opened, "Replay", "audit", "next.zip").startswith("passed")


def test_one_shared_series_makes_a_study_exploratory(tmp_path, opened):
    another_study(tmp_path, [*renamed(many.synthetic(seed=1)), SERIES[1]])
    assert opened("register", "next.json", "--yes", "--json").json["reasons"]


def test_opened_series_are_recognised_under_new_names(tmp_path, opened):
    another_study(tmp_path, renamed(SERIES))
    assert "resemble" in opened("register", "next.json", "--yes", expect=3).err


def test_a_look_must_spell_a_series_as_the_labels_do(tmp_path):
    many.write_study(tmp_path, SERIES)
    foreseal("register", "study.json", cwd=tmp_path)
    look = ("look", "Plotted it", "--study", "many", "--yes", "--series")
    assert "did you mean 's01'" in foreseal(*look, "S01", cwd=tmp_path, expect=2).err
    foreseal(*look, "s01", cwd=tmp_path)
    foreseal("submit", "many", "scores.csv", cwd=tmp_path)
    assert "not be confirmatory" in foreseal("run", "many", cwd=tmp_path, expect=3).err
