"""Probabilities, samples and targets with no horizon, against scoringrules."""

import json
import math
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import scoringrules as sr
from support.forecasting import evaluate, merged, one, submission
from support.needs import shared

import foreseal
from foreseal import InvalidInput
from foreseal.evaluators.forecast import EVALUATOR
from foreseal.stats import scoring
from foreseal.study.opened import Data

WEEK = timedelta(weeks=1)
ORIGINS = [date(2024, 1, 6) + number * WEEK for number in range(12)]
TRENDS = ["down", "flat", "up"]
PMF = {"type": "pmf", "categories": TRENDS, "ordered": True}
CDF = {"type": "cdf", "thresholds": [1, 2.5, 4]}
SAMPLE = {"type": "sample", "samples": 5}
SEASON = {"horizons": [], "season_end": "2024-03-30", "bootstrap": {"over": "series"}}
COLUMNS = ["model_id", "reference_date", "horizon", "location", "output_type_id", "value"]


def study(distribution, primary, **protocol):
    base = {
        "title": "A synthetic hub",
        "evaluator": "forecast",
        "origins": {"first": str(ORIGINS[0]), "last": str(ORIGINS[-1]), "every": "1w"},
        "horizons": ["1w", "2w"],
        "distribution": distribution,
        "primary": primary,
        "provenance": "none",
        "hub": {"target": "x"},
        "bootstrap": {"block": 2, "replicates": 100, "seed": 1},
        "decision": {"min_pairs": 6, "min_blocks": 3},
    }
    return {
        "study": "hub",
        "version": "1",
        "protocol": merged(base, protocol),
        "candidates": {"models": ["a"], "comparators": ["b"]},
        "vintage": {"source": "synthetic", "outcomes": ["outcomes.parquet"]},
    }


def terms_of(*args, **protocol):
    return EVALUATOR.read(study(*args, **protocol), "forecast/2", "study")


def output(kind, rows):
    rows = [(*row[:4], str(row[4]), row[5]) for row in rows]
    frame = pl.DataFrame(rows, COLUMNS, orient="row", infer_schema_length=None)
    return frame.with_columns(output_type=pl.lit(kind), target=pl.lit("x"))


def on_grid(kind, ids, values):
    """`values` is by model, origin, horizon and id."""
    cells = np.ndenumerate(values)
    return output(
        kind, [("ab"[m], ORIGINS[o], h + 1, "06", ids[k], v) for (m, o, h, k), v in cells]
    )


def oracle(kind, ids, flags):
    """`flags` is by origin, horizon and id."""
    rows = [
        (ORIGINS[o] + (h + 1) * WEEK, h + 1, str(ids[k]), int(v))
        for (o, h, k), v in np.ndenumerate(flags)
    ]
    frame = pl.DataFrame(
        rows, ["target_date", "horizon", "output_type_id", "oracle_value"], orient="row"
    )
    return frame.with_columns(location=pl.lit("06"), output_type=pl.lit(kind))


def weekly(values):
    times = [ORIGINS[0] + week * WEEK for week in range(len(values))]
    return pl.DataFrame({"time": times, "series": "06", "value": values})


def at_targets(values):
    return np.column_stack([values[1:13], values[2:14]])


def assert_scores(scores, happened, probabilities, model="a"):
    """Hold a model's pooled scores to scoringrules', given each attempt's category from 0."""
    flags = np.eye(probabilities.shape[-1])[happened]
    given = np.maximum((probabilities * flags).sum(axis=-1), math.exp(-10))
    expected = {
        "log_score": sr.log_score(np.ones_like(given), given),
        "brier": sr.brier_score(flags, probabilities).sum(axis=-1),
        "rps": sr.rps_score(happened + 1, probabilities),
    }
    for metric, losses in expected.items():
        row = one(scores, model=model, metric=metric)
        assert (row["value"], row["n"]) == (pytest.approx(losses.mean(), abs=1e-9), losses.size)


@pytest.mark.parametrize("primary", ["log_score", "brier", "rps"])
def test_a_pmf_is_scored_against_outcomes_that_differ_by_horizon(tmp_path, primary):
    rng = np.random.default_rng(0)
    happened, given = rng.integers(3, size=(12, 2)), rng.dirichlet([1, 1, 1], (2, 12, 2))
    given[0, 0, 0] = np.eye(3)[happened[0, 0] - 1]
    predictions = on_grid("pmf", TRENDS, given).filter(pl.col("value") > 0)
    outcomes = oracle("pmf", TRENDS, np.eye(3)[happened])
    found = evaluate(tmp_path, terms_of(PMF, primary), outcomes, predictions)
    assert_scores(found.scores, happened, given[0])
    ours, theirs = (one(found.scores, model=name, metric=primary)["value"] for name in "ab")
    assert one(found.tests, metric=primary)["estimate"] == pytest.approx(ours - theirs)


def test_a_plain_column_gives_nominal_categories(tmp_path):
    rng = np.random.default_rng(1)
    happened, given = rng.integers(3, size=14), rng.dirichlet([1, 1, 1], (2, 12, 2))
    outcomes, predictions = weekly([TRENDS[k] for k in happened]), on_grid("pmf", TRENDS, given)
    found = evaluate(tmp_path, terms_of(PMF, "rps"), outcomes, predictions)
    assert_scores(found.scores, at_targets(happened), given[0])
    with pytest.raises(InvalidInput, match="losses: log_score, brier"):
        terms_of(PMF | {"ordered": False}, "rps")


@pytest.mark.parametrize("flagged", [False, True])
def test_a_cdf_is_scored_on_the_categories_between_its_thresholds(tmp_path, flagged):
    rng, steps = np.random.default_rng(2), CDF["thresholds"]
    values, given = np.arange(14) % 11 / 2, rng.dirichlet([1] * 4, (2, 12, 2))
    reached = at_targets(values)[..., None] <= steps
    outcomes = oracle("cdf", steps, reached) if flagged else weekly(values)
    predictions = on_grid("cdf", ["1.0", "2.50", "4"], given.cumsum(axis=-1)[..., :3])
    found = evaluate(tmp_path, terms_of(CDF, "rps"), outcomes, predictions)
    assert_scores(found.scores, 3 - reached.sum(axis=-1), given[0])


@pytest.mark.parametrize(("scale", "on_scale"), [("level", np.asarray), ("log1p", np.log1p)])
def test_samples_are_scored_by_their_own_distribution(tmp_path, scale, on_scale):
    rng = np.random.default_rng(3)
    values, given = rng.poisson(5, 14) * 1.0, rng.poisson(5, (2, 12, 2, 5)) * 1.0
    predictions = on_grid("sample", list("vwxyz"), given).sample(fraction=1, shuffle=True, seed=1)
    predictions = predictions.filter(
        (pl.col("model_id") == "a") | (pl.col("output_type_id") != "z")
    )
    terms = terms_of(SAMPLE, "crps", scale=scale)
    scores = evaluate(tmp_path, terms, weekly(values), predictions).scores
    actual = on_scale(at_targets(values))
    for model, samples in (("a", on_scale(given[0])), ("b", on_scale(given[1, ..., :4]))):
        crps = sr.crps_ensemble(actual, samples, estimator="nrg").mean()
        assert one(scores, model=model, metric="crps")["value"] == pytest.approx(crps, abs=1e-12)
        error = np.abs(np.median(samples, axis=-1) - actual).mean()
        assert one(scores, model=model, metric="absolute_error")["value"] == pytest.approx(error)


def test_a_lower_probability_never_has_a_better_log_score():
    given = np.array([0, 1e-300, 1e-5, 1e-4, 0.5, 1])
    losses = scoring.log_score(np.zeros(6), np.array([given, 1 - given]), 1e-5)
    assert losses == pytest.approx(-np.log([1e-5, 1e-5, 1e-5, 1e-4, 0.5, 1]))


def single(distribution, ids, values):
    rows = [("a", ORIGINS[0], 1, "06", *pair) for pair in zip(ids, values, strict=True)]
    terms = terms_of(distribution, "crps" if distribution is SAMPLE else "rps")
    return terms, output(distribution["type"], rows)


@pytest.mark.parametrize(
    ("distribution", "ids", "values", "cause"),
    [
        (PMF, TRENDS, [0.3, 0.3, 0.4000001], "do not sum to 1"),
        (PMF, TRENDS[:2], [0.3, 0.3], "do not sum to 1"),
        (PMF, TRENDS, [-0.1, 0.6, 0.5], "not between 0 and 1"),
        (PMF, ["down", "Up"], [0.5, 0.5], "category that the plan does not have"),
        (PMF, ["up", "up"], [0.5, 0.5], "duplicate keys"),
        (CDF, [1, 2.5, 4], [0.2, 0.6, 0.5], "cdf falls"),
        (CDF, [1, "many"], [0.2, 0.6], "category that the plan does not have"),
        (SAMPLE, range(6), [1.0] * 6, "more samples"),
        (SAMPLE, [1, 1], [1.0, 2.0], "duplicate keys"),
    ],
)
def test_what_is_no_distribution_is_refused_by_cause(distribution, ids, values, cause):
    with pytest.raises(InvalidInput, match=cause):
        submission(*single(distribution, ids, values))


@pytest.mark.parametrize(
    ("distribution", "ids", "values"),
    [(PMF, TRENDS, [0.5, None, 0.5]), (CDF, [1, 4], [0.1, 0.9]), (SAMPLE, [1, 2], [1.0, None])],
)
def test_an_empty_value_fails_its_attempt(tmp_path, distribution, ids, values):
    terms, predictions = single(distribution, ids, values)
    outcomes = weekly(["up" if distribution is PMF else 2.0] * 14)
    row = one(evaluate(tmp_path, terms, outcomes, predictions).attempts, model="a")
    assert (row["scored"], row["failed"]) == (0, 1)


@pytest.mark.parametrize(
    ("distribution", "outcomes", "cause"),
    [
        (PMF, weekly(["up", "sideways"]), "none of the plan's categories"),
        (PMF, oracle("pmf", ["up", "sideways"], [[[0, 1]]]), "none of the plan's categories"),
        (PMF, oracle("pmf", TRENDS, [[[1, 1, 0]]]), "do not tell what happened"),
        (PMF, oracle("pmf", TRENDS, [[[2, 0, 0]]]), "cannot be read as it is"),
        (CDF, oracle("cdf", [1, 2.5, 4], [[[1, 0, 1]]]), "do not tell what happened"),
        (CDF, oracle("cdf", [1, 4], [[[0, 1]]]), "do not tell what happened"),
    ],
)
def test_outcomes_that_name_no_one_category_are_refused(tmp_path, distribution, outcomes, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        evaluate(tmp_path, terms_of(distribution, "rps"), outcomes)
    assert "sideways" not in str(refusal.value)


@pytest.mark.parametrize(
    ("distribution", "protocol", "cause"),
    [
        (PMF | {"floor": 0.01}, {}, "gain by giving zeros"),
        (PMF | {"samples": 3}, {}, "needs categories"),
        (PMF, {"quantiles": [0.5]}, "not both"),
        (PMF, {"season_end": "2024-03-30"}, "either"),
        (PMF, SEASON | {"season_end": "2024-03-16"}, "no later"),
        (PMF, SEASON | {"bootstrap": {"over": "origins"}}, "origins are no sample"),
        (PMF, SEASON | {"timing": "prospective"}, "after the peak"),
    ],
)
def test_plans_that_cannot_be_scored_fairly_are_refused(distribution, protocol, cause):
    with pytest.raises(InvalidInput, match=cause):
        terms_of(distribution, "rps", **protocol)


def peaks(series):
    """Return peak sizes, and medians that miss them by model, series and origin."""
    rng = np.random.default_rng(4)
    sizes, errors = rng.uniform(50, 99, series), rng.uniform(1, 2, (2, series, 12))
    errors[1] += rng.uniform(1, 2, (series, 1))
    cells = np.ndenumerate(errors)
    rows = [("ab"[m], ORIGINS[o], "NA", f"s{s}", 0.5, sizes[s] + e) for (m, s, o), e in cells]
    outcomes = pl.DataFrame({"location": [f"s{s}" for s in range(series)], "oracle_value": sizes})
    return outcomes.with_columns(target_end_date=pl.lit("NA")), output("quantile", rows), errors


@pytest.mark.parametrize("end", ["2024-03-23", "2024-04-02"])
def test_with_no_horizon_the_series_is_the_unit(tmp_path, end):
    from scipy.stats import ttest_rel

    outcomes, predictions, errors = peaks(40)
    terms = terms_of(None, "wis", quantiles=[0.5], **SEASON | {"season_end": end})
    test = one(evaluate(tmp_path, terms, outcomes, predictions).tests, metric="wis")
    expected = ttest_rel(*errors.mean(axis=-1))
    assert test["estimate"] / test["se"] == pytest.approx(expected.statistic)
    assert test["p"] == pytest.approx(expected.pvalue, rel=1e-9, abs=0)


def test_many_origins_of_a_few_peaks_give_no_verdict_and_no_public_figure(tmp_path):
    outcomes, predictions, _ = peaks(6)
    found = evaluate(
        tmp_path, terms_of(None, "wis", quantiles=[0.5], **SEASON), outcomes, predictions
    )
    assert found.verdicts == {"a": "blocked"}
    assert not found.facts.disclosure.samples and not found.facts.disclosure.decisive


def test_a_peak_so_far_is_no_outcome(tmp_path):
    outcomes, predictions, _ = peaks(2)
    outcomes = outcomes.with_columns(available_at=pl.Series([date(2024, 2, 3), date(2024, 4, 3)]))
    found = evaluate(
        tmp_path, terms_of(None, "wis", quantiles=[0.5], **SEASON), outcomes, predictions
    )
    assert one(found.attempts, model="a")["scored"] == 12


def test_weekly_values_do_not_pass_for_a_peak(tmp_path):
    with pytest.raises(InvalidInput, match="one outcome a season"):
        evaluate(tmp_path, terms_of(None, "wis", quantiles=[0.5], **SEASON), weekly([1.0, 2.0]))


def test_a_prospective_peak_week_runs_to_an_audited_bundle(tmp_path):
    rng, weeks = np.random.default_rng(5), [str(day) for day in ORIGINS[4:8]]
    happened = rng.integers(4, size=40)
    given = (rng.dirichlet([1] * 4, (2, 40, 12)) + 1) / 5
    given[0] = (given[0] + np.eye(4)[happened][:, None]) / 2
    rows = [
        ("ab"[m], ORIGINS[o], None, f"s{s}", weeks[k], v)
        for (m, s, o, k), v in np.ndenumerate(given)
    ]
    predictions = output("pmf", rows).with_columns(pl.col("output_type_id").str.to_date())
    plan = study(
        PMF | {"categories": weeks}, "log_score", timing="prospective", deadline="0d", **SEASON
    )
    plan["protocol"]["cutoff_schedule"] = ["2024-02-05", "2024-04-05"]
    (tmp_path / "study.json").write_text(json.dumps(plan))
    clock = [datetime(2024, 1, 1, tzinfo=UTC)]
    project = foreseal.Project(
        tmp_path / "registry", state=tmp_path / "state", clock=lambda: clock[0]
    )
    project.register(tmp_path / "study.json")
    project.submit("hub", predictions)
    plan = merged(plan, {"version": "2", "protocol": {"distribution": {"floor": 1e-6}}})
    (tmp_path / "study.json").write_text(json.dumps(plan))
    project.register(tmp_path / "study.json", reason="a lower floor")
    clock[0] = datetime(2024, 4, 6, tzinfo=UTC)
    outcomes = {"location": [f"s{s}" for s in range(40)], "value": [weeks[k] for k in happened]}
    pl.DataFrame(outcomes).write_parquet(tmp_path / "outcomes.parquet")
    result = project.run("hub")
    assert (result.standing, result.verdicts) == (
        "confirmatory",
        {"a": "eligible_for_human_review"},
    )
    last = [row for row in result.scores if row["cutoff"] is None]
    assert_scores(last, np.repeat(happened[:, None], 12, axis=1), given[0])
    project.report("hub", tmp_path / "report.html")
    assert "says nothing of other seasons" in (tmp_path / "report.html").read_text()
    project.bundle("hub", tmp_path / "hub.zip", with_data=True)
    assert foreseal.audit(tmp_path / "hub.zip").passed


def test_flusight_rate_changes_are_read_as_the_teams_wrote_them(tmp_path):
    hub = shared("data/hub")
    trends = ["large_decrease", "decrease", "stable", "increase", "large_increase"]
    origins = {"first": "2025-01-11", "last": "2025-01-11"}
    plan = study(PMF | {"categories": trends}, "rps", origins=origins, series=["US"])
    plan["protocol"]["hub"]["target"] = target = "wk flu hosp rate change"
    plan["candidates"] = {"models": ["PSI-PROF"], "comparators": ["FluSight-ensemble"]}
    terms = EVALUATOR.read(plan, "forecast/2", "study")
    files = {
        p.name: p for p in hub.glob("model-output/*/2025-01-11-*[Fe].csv") if "base" not in p.name
    }
    outcomes = pl.DataFrame({"time": ["2025-01-18", "2025-01-25"], "value": ["decrease", "stable"]})
    scores = evaluate(tmp_path, terms, outcomes, submission(terms, files)).scores
    rows = pl.read_csv(files["2025-01-11-PSI-PROF.csv"], infer_schema=False)
    rows = rows.filter(target=target, location="US")
    given = [
        [float(rows.filter(horizon=h, output_type_id=k)["value"].item()) for k in trends]
        for h in "12"
    ]
    assert_scores(scores, np.array([1, 2]), np.array(given), "PSI-PROF")


def test_snapshots_of_two_targets_are_not_taken_for_revisions(tmp_path):
    plan = study(SAMPLE, "crps")
    plan["vintage"]["release_lag"] = "4d"
    terms, files = EVALUATOR.read(plan, "forecast/2", "study"), {}
    for name, value in (
        ("beds_2024-04-06", 9.0),
        ("visits_2024-04-13", 0.1),
        ("beds_2024-04-20", 8.0),
    ):
        files[f"old/{name}.csv"] = tmp_path / f"{name}.csv"
        weekly([value] * 14).write_csv(tmp_path / f"{name}.csv")
    with pytest.raises(InvalidInput, match="several targets") as refusal:
        EVALUATOR.survey(terms, Data(files))
    assert '"old/beds_*.csv"' in refusal.value.hint
    del files["old/beds_2024-04-20.csv"]
    assert EVALUATOR.survey(terms, Data(files)).through


def test_peaks_predicted_after_part_of_the_season_was_opened_lose_their_standing(tmp_path):
    project = foreseal.Project(tmp_path / "registry", state=tmp_path / "state", notify=print)
    outcomes, predictions, _ = peaks(1)
    early = weekly([1.0, 2, 9, 4, 3]).with_columns(series=pl.lit("s0"), target=pl.lit("weekly"))
    plans = {
        "weeks": (study(None, "wis", quantiles=[0.5], hub={"target": "weekly"}), early),
        "peak": (study(None, "wis", quantiles=[0.5], **SEASON), outcomes),
    }
    plans["weeks"][0]["protocol"]["origins"]["last"] = str(ORIGINS[2])
    plans["weeks"][0]["protocol"]["horizons"] = ["1w"]
    for name, (plan, values) in plans.items():
        plan["candidates"] = {"comparators": ["a", "b"]}
        plan["vintage"]["outcomes"] = [f"{name}.csv"]
        values.with_columns(target=pl.lit(plan["protocol"]["hub"]["target"])).write_csv(
            tmp_path / f"{name}.csv"
        )
        (tmp_path / f"{name}.json").write_text(json.dumps(plan | {"study": name}))
        project.register(tmp_path / f"{name}.json")
    project.submit("weeks", predictions.with_columns(horizon=1, target=pl.lit("weekly")))
    with pytest.raises(foreseal.Refused, match="peak has the same outcomes, and no predictions"):
        project.run("weeks")
    project.run("weeks", yes=True)
    project.submit("peak", predictions)
    with pytest.raises(foreseal.ForesealError, match="would not be confirmatory"):
        project.run("peak", yes=True)


def registered(project, folder, name, plan, outcomes):
    plan |= {"study": name, "candidates": {"comparators": ["a", "b"]}}
    plan["vintage"] = {"source": name, "outcomes": [f"{name}.parquet"]}
    outcomes.write_parquet(folder / f"{name}.parquet")
    (folder / f"{name}.json").write_text(json.dumps(plan))
    return project.register(folder / f"{name}.json")


def test_categories_that_were_seen_are_known_in_any_order(tmp_path):
    project = foreseal.Project(tmp_path / "registry", state=tmp_path / "state", notify=print)
    labels = np.random.default_rng(0).choice(TRENDS, (20, 14))
    outcomes = pl.concat(
        weekly(own).with_columns(series=pl.lit(f"s{n}")) for n, own in enumerate(labels)
    )
    outcomes.write_csv(tmp_path / "seen.csv")
    project.look("I saw them.", files=[tmp_path / "seen.csv"])
    plan = study(PMF | {"categories": TRENDS[::-1]}, "rps")
    assert "declared look" in registered(project, tmp_path, "trend", plan, outcomes).reasons[0]


def test_last_seasons_peaks_do_not_pass_for_the_next(tmp_path):
    project = foreseal.Project(tmp_path / "registry", state=tmp_path / "state")
    outcomes, predictions, _ = peaks(20)
    registered(project, tmp_path, "first", study(None, "wis", quantiles=[0.5], **SEASON), outcomes)
    project.submit("first", predictions)
    project.run("first")
    origins = {"first": "2025-01-04", "last": "2025-03-22"}
    plan = study(None, "wis", quantiles=[0.5], origins=origins, **SEASON)
    plan["protocol"]["season_end"] = "2025-03-29"
    with pytest.raises(foreseal.Refused, match="resemble"):
        registered(project, tmp_path, "stale", plan, outcomes)
    fresh = outcomes.with_columns(oracle_value=np.random.default_rng(9).uniform(50, 99, 20))
    assert not registered(project, tmp_path, "next", plan, fresh).reasons
