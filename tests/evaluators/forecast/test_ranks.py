"""A study's own leaderboard, from submission to page, against sums made with polars."""

import json
from dataclasses import replace
from statistics import geometric_mean

import polars as pl
import pytest
from support.forecasting import FIRST, HOUR, at, document, evaluate, noisy, one, walk

import foreseal
from foreseal.cli.results import show_result
from foreseal.evaluators.forecast import EVALUATOR
from foreseal.study.score_table import pooled

OUTCOMES = walk()
TEAMS = {
    "new": (0.005, range(40)),
    "old": (0.01, range(40)),
    "missed-one": (0.001, range(1, 40)),
    "awful": (0.03, range(40)),
    "left-early": (0.0005, range(20)),
    "once": (0.01, range(39, 40)),
}
ROWS = pl.concat(noisy(OUTCOMES, model, *own) for model, own in TEAMS.items())
CUTOFFS = [at(15), at(42)]


def losses(hour):
    known = OUTCOMES.filter(pl.col("time") <= FIRST + hour * HOUR)
    errors = {level: pl.col("value") - pl.col(f"q{level}") for level in (10, 50, 90)}
    pinballs = [e * (level / 100 - (e < 0)) for level, e in errors.items()]
    return ROWS.join(known, left_on="target_at", right_on="time").with_columns(
        wis=2 * pl.mean_horizontal(pinballs), ae_median=errors[50].abs()
    )


def relative(rows, loss):
    pairs = rows.join(rows, on=["origin_at", "target_at"]).group_by("model", "model_right")
    ratios = pairs.agg(ratio=pl.col(loss).mean() / pl.col(f"{loss}_right").mean())
    means = {m: geometric_mean(own["ratio"]) for (m,), own in ratios.group_by("model")}
    return {model: mean / means["old"] for model, mean in means.items()}


def plan(**protocol):
    protocol = {"primary": "wis", "pooling": "attempts", "public_outcomes": True} | protocol
    return document(40, protocol=protocol, candidates={"participants": "open"})


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    folder = tmp_path_factory.mktemp("season")
    # The longer horizon then has fewer outcomes than the shorter.
    OUTCOMES.filter(pl.col("time") <= FIRST + 40 * HOUR).write_parquet(folder / "outcomes.parquet")
    (folder / "study.json").write_text(json.dumps(plan(cutoff_schedule=CUTOFFS)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORESEAL_STATE", str(folder / "state"))
        project = foreseal.Project(folder / "registry", notify=lambda _: None)
        project.register(folder / "study.json")
        project.submit("synthetic", ROWS)
        result = project.run("synthetic", yes=True)
        project.export("synthetic", folder / "out")
        project.report("synthetic", folder / "report.html")
        patch.setenv("FORESEAL_STATE", str(folder / "elsewhere"))
        yield folder, result, foreseal.Project(folder / "registry").show("synthetic")


def test_the_export_has_the_hubs_layout_and_figures(season):
    rows, table = losses(40), pl.read_csv(season[0] / "out/hub-scores.csv")
    assert table.columns[-3:] == ["interval_coverage_50", "interval_coverage_95", "n"]
    assert dict(table.select("model_id", "n").rows()) == dict(rows.group_by("model").len().rows())
    for loss in ("wis", "ae_median"):
        means = dict(rows.group_by("model").agg(pl.mean(loss)).rows())
        assert dict(table.select("model_id", loss).rows()) == pytest.approx(means, rel=1e-12)
        found = dict(table.select("model_id", f"{loss}_scaled_relative_skill").rows())
        assert found == pytest.approx(relative(rows, loss), rel=1e-12)


def test_the_test_pools_attempts_too(season):
    means = dict(losses(40).group_by("model").agg(pl.mean("wis")).rows())
    assert season[1].tests[0].estimate == pytest.approx(means["new"] - means["old"], rel=1e-12)


def test_models_with_the_share_rank_by_their_relative_score_at_each_cutoff(season):
    early, last = season[1].details["cutoffs"]
    assert early["ranks"] == {"left-early": 1, "missed-one": 2, "new": 3, "old": 4, "awful": 5}
    assert last["ranks"] == {"missed-one": 1, "new": 2, "old": 3, "awful": 4}
    assert last["apart"] == {"left-early": 40 / 78, "once": 1 / 78}
    for model, score in relative(losses(15), "wis").items():
        row = one(season[1].scores, model=model, metric="relative_wis", cutoff=at(15))
        assert row["value"] == pytest.approx(score, rel=1e-12)
    board = season[1].to_json()["leaderboard"]
    assert {row["model"]: row["rank"] for row in board["ranked"]} == last["ranks"]
    assert {row["model"]: row["participation"] for row in board["apart"]} == last["apart"]


def test_a_reviewer_has_the_ranks_and_two_decimals_where_there_are_ten_outcomes(season):
    folder, whole, public = season
    board, exact = public.leaderboard, relative(losses(40), "wis")
    assert [row.model for row in board.ranked] == [row.model for row in whole.leaderboard.ranked]
    shown = {row.model: row.scores["relative_wis"] for row in board.ranked + board.apart}
    assert shown == {model: round(score, 2) for model, score in exact.items()} | {"once": None}
    assert board.ranked[0].scores["wis"] is None
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert f'missed-one<td class="n">1<td class="n">{shown["missed-one"]}<' in page
    assert "mean skill over cutoffs" in page


def test_the_board_has_the_final_skill_and_not_the_mean_over_cutoffs(season):
    (new,) = [row.scores for row in season[1].leaderboard.ranked if row.model == "new"]
    old = one(season[1].scores, model="old", metric="wis")["value"]
    assert new["skill"] == pytest.approx(1 - new["wis"] / old)
    assert new["skill"] != pytest.approx(one(season[1].scores, model="new", metric="skill").value)


@pytest.mark.parametrize(("share", "ranked"), [(0.5, 5), (0.975, 4), (1, 3)])
def test_a_registered_share_decides_who_is_ranked(tmp_path, share, ranked):
    terms = EVALUATOR.read(plan(decision={"min_participation": share}), EVALUATOR.method, "study")
    rows = evaluate(tmp_path, terms, OUTCOMES, ROWS).scores
    ranks = [row["rank"] for row in rows if row["metric"] == "relative_wis" and row["rank"]]
    assert sorted(ranks) == list(range(1, 1 + ranked))


@pytest.mark.parametrize("primary", ["mase", "rmsse"])
def test_a_path_loss_keeps_its_own_pooling(tmp_path, primary):
    with pytest.raises(foreseal.InvalidInput, match="has no use"):
        EVALUATOR.as_meant(plan(primary=primary))
    terms = EVALUATOR.read(plan(primary=primary, pooling="horizons"), EVALUATOR.method, "study")
    rows = evaluate(tmp_path, terms, OUTCOMES, ROWS.filter(pl.col("model").is_in(["new", "old"])))
    skill, score = (
        one(rows.scores, model="new", metric=name)["value"]
        for name in ("skill", f"relative_{primary}")
    )
    assert score == pytest.approx(1 - skill)


def test_the_terminal_lists_the_others_apart_with_their_share(season, capsys):
    show_result(season[1])
    ranked, apart = capsys.readouterr().out.split("Attempts")[0].split("Not ranked")
    assert ["1", "missed-one"] in [line.split()[:2] for line in ranked.splitlines()]
    assert ["51.2%", "left-early"] in [line.split()[:2] for line in apart.splitlines()]
    assert "left-early" not in ranked


def test_a_board_falls_back_on_the_last_cutoff_that_is_at_hand(tmp_path):
    terms = EVALUATOR.read(plan(cutoff_schedule=[at(30), at(42)]), EVALUATOR.method, "study")
    found = evaluate(tmp_path, terms, OUTCOMES, ROWS).facts
    early = replace(found, scores=[row for row in pooled(found.scores) if row.cutoff == at(30)])
    board = EVALUATOR.wording().board(terms, early)
    assert (board.cutoff, board.ranked[0].model) == (at(30), "missed-one")
    assert (board.apart[0].model, board.apart[0].participation) == ("left-early", 40 / 58)
