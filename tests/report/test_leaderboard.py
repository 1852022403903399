"""Benchmarks of several tasks, through the command line."""

import json
from fractions import Fraction
from statistics import fmean

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.forecasting import FIRST, HOUR, at
from support.lab import Lab, table
from support.reporting import Forecasts

from foreseal.evaluators.shared.ranking import Showing, averaged, ranked

CUTOFFS = [at(-5), at(60), at(125)]
GROUPS = {"easy": ("live", "point"), "hard": ("live", "other"), "once": ("static", "point")}


def registered(folder, names=tuple(GROUPS)):
    tasks = {}
    for seed, name in enumerate(names):
        protocol = {"horizons": ["1h"]} | ({} if name == "once" else {"cutoff_schedule": CUTOFFS})
        models = {"models": ["steady", "fickle"]}
        tasks[name] = Forecasts(folder, name, seed, protocol=protocol, candidates=models)
        tasks[name].register()
    return tasks


def write_manifest(study, names, benchmark="b", groups=GROUPS):
    tasks = [{"study": name, "tier": groups[name][0], "track": groups[name][1]} for name in names]
    manifest = {"benchmark": benchmark, "tasks": tasks}
    (study.folder / "manifest.json").write_text(json.dumps(manifest))


def pin(study, names=tuple(GROUPS), *options, **manifest):
    write_manifest(study, names, **manifest)
    return study("benchmark", "manifest.json", "--json", *options).json["digest"]


def play(task, fickle):
    """`fickle` maps runs of origins to that model's noise. Returns all that was submitted."""
    rows = [task.predictions({"steady": 0.005, "old": 0.01}, horizons=[1])]
    rows += [
        task.predictions({"fickle": n}, origins=run, horizons=[1]) for run, n in fickle.items()
    ]
    pl.concat(rows).write_parquet(task.folder / "rows.parquet")
    task("submit", task.name, "rows.parquet")
    task.run()
    return pl.concat(rows).join(task.outcomes, left_on="target_at", right_on="time")


def skill(rows, model, hour):
    known = rows.filter(pl.col("target_at") <= FIRST + hour * HOUR)
    errors = dict(
        known.group_by("model").agg((pl.col("point") - pl.col("value")).abs().mean()).rows()
    )
    return 1 - errors[model] / errors["old"]


def board_of(task):
    return task("leaderboard", "b", "--json").json


def rows_of(board, table, tier=None, track=None):
    return [row for row in board[table] if (row["tier"], row["track"]) == (tier, track)]


def order(board, **group):
    return [row["model"] for row in rows_of(board, "standings", **group)]


def test_means_ranks_and_drift_follow_from_the_predictions(tmp_path):
    tasks = registered(tmp_path)
    digest = pin(tasks["easy"])
    assert board_of(tasks["easy"])["standings"] == []
    rows = {
        name: play(task, {range(60): 0.001, range(60, 120): 0.02}) for name, task in tasks.items()
    }
    board = board_of(tasks["easy"])
    assert (board["digest"], board["pinned_before_opening"]) == (digest, True)
    assert [task["cutoffs"] for task in board["tasks"]] == [2, 2, 1]

    for group, names in [
        ({}, GROUPS),
        ({"tier": "live"}, ["easy", "hard"]),
        ({"track": "point"}, ["easy", "once"]),
    ]:
        standings = rows_of(board, "standings", **group)
        assert len(standings) == 3
        for row in standings:
            hours = {name: [125] if name == "once" else [60, 125] for name in names}
            means = [fmean(skill(rows[n], row["model"], hour) for hour in hours[n]) for n in names]
            assert row["mean_skill"] == pytest.approx(fmean(means), abs=1e-12)
            assert row["standing"] == "confirmatory"

    live = [(row["cutoff"], row["model"]) for row in rows_of(board, "ranks", tier="live")]
    assert live[:3] == [(at(60), model) for model in ("fickle", "steady", "old")]
    drift = {
        row["model"]: (row["ranks"], row["drift"]) for row in rows_of(board, "drift", tier="live")
    }
    assert drift == {"steady": ([2, 1], 1), "old": ([3, 2], 1), "fickle": ([1, 3], -2)}
    assert "pinned before any" in tasks["easy"]("leaderboard", "b").out


@pytest.mark.parametrize("hard", [{}, {range(60): 0.001}], ids=["a task", "some weeks"])
def test_a_model_cannot_rise_by_skipping(tmp_path, hard):
    tasks = registered(tmp_path, ["easy", "hard"])
    pin(tasks["easy"], tasks)
    play(tasks["easy"], {range(120): 0.001})
    play(tasks["hard"], hard)
    board = board_of(tasks["easy"])
    assert order(board) == ["steady", "old"]
    steady, _ = rows_of(board, "standings")
    (fickle,) = [row for row in rows_of(board, "apart") if row["cutoff"] is None]
    assert fickle["partial_skill"] > steady["mean_skill"]
    assert (fickle["model"], fickle["coverage"]) == ("fickle", 0.875 if hard else 0.5)
    assert order(board, track="point") == ["fickle", "steady", "old"]


SHOWINGS = st.builds(Showing, st.integers(1, 4).map(lambda n: Fraction(n, 4)), st.floats(-5, 1))


FIELDS = st.fixed_dictionaries(dict.fromkeys("abc", SHOWINGS))


@given(st.lists(FIELDS, min_size=1, max_size=3), FIELDS)
def test_a_model_that_skips_a_task_has_no_rank_and_reorders_nobody(others, task):
    before = ranked(averaged([*others, task], "abc"))
    after = ranked(averaged([*others, {"b": task["b"], "c": task["c"]}], "abc"))
    assert set(after) == {"b", "c"}
    assert (after["b"] < after["c"]) == (before["b"] < before["c"])


@given(FIELDS, st.sampled_from([Fraction(3, 4), Fraction(99, 100)]))
def test_the_same_skill_on_fewer_attempts_never_ranks_higher(field, kept):
    skipping = field | {"a": Showing(field["a"].coverage * kept, field["a"].skill)}
    merits = skipping["a"].merit, field["a"].merit
    assert merits[0] <= merits[1]
    assert ranked(skipping)["a"] >= ranked(field)["a"] or merits[1] - merits[0] < 1e-12


def test_a_far_better_model_that_missed_one_origin_ranks_first(tmp_path):
    (task,) = registered(tmp_path, ["once"]).values()
    pin(task, ["once"])
    play(task, {range(1, 120): 0.0005})
    board = board_of(task)
    assert order(board) == ["fickle", "steady", "old"]
    assert any("stands in" in note for note in board["notes"])


def test_equal_models_share_a_rank():
    field = {
        name: Showing(Fraction(1), value)
        for name, value in zip("abc", (0.3, 0.1 + 0.2, 0.1), strict=True)
    }
    assert ranked(field) == {"a": 1, "b": 1, "c": 3}


def test_reruns_late_pins_and_amendments_are_told(tmp_path):
    (task,) = registered(tmp_path, ["once"]).values()
    digest = pin(task, ["once"])
    play(task, {range(120): 0.02})
    scheduled = board_of(task)["standings"]

    task.submit({"fickle": 0.0001}, "--exploratory", horizons=[1])
    task.run("--exploratory")
    assert pin(task, ["once"]) == digest
    board = board_of(task)
    assert board["standings"] == scheduled
    assert "once has 1 exploratory run(s), which do not count." in board["notes"]

    task.register("--reason", "r", "--yes", version="2", protocol={"bootstrap": {"seed": 8}})
    board = board_of(task)
    assert {row["standing"] for row in board["tasks"] + board["standings"]} == {"exploratory"}
    assert order(board) == ["steady", "old", "fickle"]

    assert pin(task, ["once"], "--yes") != digest
    board = board_of(task)
    assert (board["pinned_before_opening"], board["earlier_digests"]) == (False, [digest])
    assert "pinned after outcomes were opened" in board["notes"][0]


def test_a_benchmark_chosen_after_its_results_is_exploratory(tmp_path):
    (task,) = registered(tmp_path, ["once"]).values()
    play(task, {range(120): 0.02})
    write_manifest(task, ["once"])
    assert "pinned after its outcomes" in task("benchmark", "manifest.json", expect=3).err
    pin(task, ["once"], "--yes")
    board = board_of(task)
    assert board["tasks"][0]["standing"] == "confirmatory"
    assert {row["standing"] for row in board["standings"]} == {"exploratory"}


def test_bad_manifests_and_tasks_without_skill(tmp_path):
    lab = Lab(tmp_path)
    lab.register()
    task = {"study": "trial", "tier": "t", "track": "t"}
    for tasks, words in [
        ([task, task], "twice"),
        ([task | {"study": "trail"}], "did you mean 'trial'"),
        ([task | {"plan": "0" * 64}], "no plan with the digest"),
        ([{"study": "trial"}], "tier"),
    ]:
        lab.write("m.json", json.dumps({"benchmark": "bench", "tasks": tasks}))
        assert words in lab.refused("benchmark", "m.json", expect=2)
    lab.write("m.json", json.dumps({"benchmark": "bench", "tasks": [task]}))
    lab("benchmark", "m.json")
    lab.run()
    assert "trial is left out of every mean: no skill" in lab("leaderboard", "bench").out
    assert "`foreseal show trial`" in lab("leaderboard", "trial", expect=2).err
    assert "did you mean 'bench'" in lab("leaderboard", "bunch", expect=2).err


@pytest.mark.parametrize("late", [False, True])
def test_dropping_an_opened_task_makes_the_board_exploratory(tmp_path, late):
    tasks = registered(tmp_path, ["easy", "once"])
    easy, once = tasks.values()
    pin(easy, tasks)
    if late:
        play(once, {range(120): 0.02})
        write_manifest(easy, ["easy"])
        assert "once was dropped" in easy("benchmark", "manifest.json", expect=3).err
        assert board_of(easy)["earlier_digests"] == []
    pin(easy, ["easy"], *(["--yes"] if late else []))
    play(easy, {range(120): 0.001})
    board = board_of(easy)
    assert board["changed_after_opening"] is late
    labels = {row["standing"] for row in board["standings"]}
    assert labels == {"exploratory" if late else "confirmatory"}
    if late:
        assert "once was dropped" in board["notes"][0]
        verdicts = once("show", "once", "--json").json["verdicts"].values()
        assert all(verdict.replace("_", " ") in board["notes"][0] for verdict in verdicts)


@pytest.fixture
def three(lab):
    """Three tasks on different data, of which a benchmark has kept two and `once` was opened."""
    for seed, name in enumerate(GROUPS, 3):
        lab.write(f"{name}.csv", table(seed))
        lab.register(study=name, source=name, outcomes=[f"{name}.csv"])
    pin(lab)
    pin(lab, ["easy", "hard"])
    lab.run(study="once")
    return lab


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ("drop", "hard was dropped"),
        ("tier", "hard was moved from the tier live to static"),
        ("track", "hard was moved from the track other to point"),
        ("swap", "hard was swapped from version 1.0.0 to 2"),
    ],
)
def test_any_earlier_tasks_opening_fixes_the_manifest_for_good(three, change, note):
    assert board_of(three)["changed_after_opening"] is False
    if change == "swap":
        hard = {"study": "hard", "source": "hard", "outcomes": ["hard.csv"], "alpha": 0.01}
        asked = three.register("--reason", "why", version="2", expect=3, **hard).err
        assert "leaderboard can never be confirmatory" in asked
        three.register("--reason", "why", "--yes")
    moves = {"tier": {"hard": ("static", "other")}, "track": {"hard": ("live", "point")}}
    names = ["easy"] if change == "drop" else ["easy", "hard"]
    write_manifest(three, names, groups=GROUPS | moves.get(change, {}))
    assert note in three.refused("benchmark", "manifest.json")
    three("benchmark", "manifest.json", "--yes")
    pin(three, ["easy", "hard"], "--yes")
    board = board_of(three)
    assert board["changed_after_opening"] is True
    assert note in board["notes"][0]


def test_a_new_name_gets_a_note_of_the_opened_task_that_it_leaves_out(three):
    pin(three, ["easy"], benchmark="fresh")
    notes = three("leaderboard", "fresh", "--json").json["notes"]
    (note,) = [note for note in notes if "leaves out" in note]
    assert "benchmark b, but leaves out once" in note
    assert "1 eligible" in note
    assert not any("leaves out" in note for note in board_of(three)["notes"])


def test_the_board_follows_a_new_title_of_an_unopened_task(tmp_path):
    tasks = registered(tmp_path, ["easy", "once"])
    easy, once = tasks.values()
    digest = pin(easy, tasks)
    play(easy, {range(120): 0.001})
    once.register("--reason", "r", version="2", protocol={"title": "In other words?"})
    play(once, {range(120): 0.02})
    assert pin(easy, tasks) == digest
    board = board_of(easy)
    assert board["tasks"][1]["version"] == "2"
    assert {row["standing"] for row in board["standings"]} == {"confirmatory"}

    once.register("--reason", "r", "--yes", version="3", protocol={"title": "Too late?"})
    assert {row["standing"] for row in rows_of(board_of(easy), "standings")} == {"exploratory"}


def test_amending_a_pinned_task_asks_for_a_new_pin(lab):
    lab.register(study="easy")
    pin(lab, ["easy"])
    asked = lab.register("--reason", "r", version="2", alpha=0.01, expect=3).err
    assert "pin the manifest again" in asked
