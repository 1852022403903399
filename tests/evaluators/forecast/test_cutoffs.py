"""Rolling cutoffs on revised data."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.findings import recorded_forecast
from support.forecasting import (
    FIRST,
    HOUR,
    LEVELS,
    at,
    contract,
    evaluate,
    noisy,
    one,
    submission,
    vintage,
    walk,
)

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast import EVALUATOR, packing
from foreseal.study.facts import discrepancies
from foreseal.study.opened import Data
from foreseal.study.settings import Exclusion

HOURS = [-5, 40, 80, 80, 200]
CUTOFFS = [at(hour) for hour in dict.fromkeys(HOURS)]
SCHEDULE = {"cutoff_schedule": [at(hour) for hour in HOURS]}
TERMS = contract(protocol=SCHEDULE, candidates={"comparators": ["old", "drift_2h"]})
FINAL = walk(series=["a", "b"])
# Each value is first released 2 hours late and 1% low, then corrected after 30 hours.
RELEASES = pl.concat(
    FINAL.with_columns(pl.col("value") * share, available_at=pl.col("time") + hours * HOUR)
    for share, hours in [(0.99, 2), (1.0, 30)]
)
NEW, OLD = noisy(FINAL, "new", 0.005), noisy(FINAL, "old", 0.02)


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    return evaluate(tmp_path_factory.mktemp("season"), TERMS, RELEASES, NEW, OLD)


def error_as_of(rows, hour, keep="last"):
    known = RELEASES.filter(pl.col("available_at") <= FIRST + hour * HOUR)
    actual = known.unique(["series", "time"], keep=keep).rename({"time": "target_at"})
    scored = rows.join(actual, on=["series", "target_at"])
    by_horizon = scored.group_by(pl.col("target_at") - pl.col("origin_at"))
    errors = by_horizon.agg(error=(pl.col("point") - pl.col("value")).abs().mean())
    return errors["error"].mean(), len(scored)


@pytest.mark.parametrize("hour", [40, 80, 200])
def test_a_cutoff_scores_the_latest_revision_known_by_then(season, hour):
    (new, count), (old, _) = error_as_of(NEW, hour), error_as_of(OLD, hour)
    raw = one(season.scores, model="new", metric="absolute_error", cutoff=at(hour))
    skill = one(season.scores, model="new", metric="skill", cutoff=at(hour))
    assert (raw["value"], raw["n"]) == (pytest.approx(new), count)
    assert (skill["value"], skill["rank"]) == (pytest.approx(1 - new / old), 1)


def test_interval_scores_follow_each_revision_and_withdrawal(tmp_path):
    hours = range(100, 112)
    withdrawn = FINAL.filter(time=FIRST + 60 * HOUR).with_columns(
        value=pl.lit(None, pl.Float64), available_at=FIRST + 105 * HOUR
    )
    releases = pl.concat([RELEASES, withdrawn])
    terms = contract(protocol={"cutoff_schedule": list(map(at, hours)), "primary": "wis"})
    found = evaluate(tmp_path, terms, releases, NEW, OLD)
    errors = {level: pl.col("value") - pl.col(f"q{level * 100:.0f}") for level in LEVELS}
    pinballs = [error * (level - (error < 0)) for level, error in errors.items()]
    for hour in hours:
        known = releases.filter(pl.col("available_at") <= FIRST + hour * HOUR)
        actual = known.unique(["series", "time"], keep="last").rename({"time": "target_at"})
        scored = NEW.join(actual.drop_nulls(), on=["series", "target_at"])
        by_horizon = scored.group_by(pl.col("target_at") - pl.col("origin_at"))
        wis = by_horizon.agg(wis=2 * pl.mean_horizontal(pinballs).mean())["wis"].mean()
        row = one(found.scores, model="new", metric="wis", cutoff=at(hour))
        assert (row["value"], row["n"]) == (pytest.approx(wis, rel=1e-12), len(scored))


def test_late_rows_are_recorded_alike_when_read_in_parts(tmp_path, monkeypatch):
    terms = contract(protocol={"timing": "prospective", "cutoff_schedule": [at(80), at(200)]})

    def records():
        late = submission(terms, NEW, FIRST + 50 * HOUR)
        found = evaluate(tmp_path, terms, RELEASES, late, OLD, analyses=slice(1))
        return found.details["published_before_logging"], found.attempts

    whole = records()
    monkeypatch.setattr(packing, "_PART_ROWS", 37)
    assert len(whole[0]) == 2
    assert records() == whole


def test_the_first_release_can_be_registered(tmp_path):
    terms = contract(protocol={"cutoff": at(200), "revisions": "first"})
    row = one(evaluate(tmp_path, terms, RELEASES, NEW).scores, model="new", metric="absolute_error")
    assert row["value"] == pytest.approx(error_as_of(NEW, 200, "first")[0])


def arriving(folder, *vintages, scale="level"):
    """Findings on first releases, after a vintage for each cutoff."""
    protocol = {"timing": "prospective", "revisions": "first", "scale": scale}
    terms = contract(protocol=protocol | {"cutoff_schedule": [at(40), at(80), at(200)]})
    findings = None
    for number, outcomes in enumerate(vintages):
        due = slice(number, number + 1)
        findings = evaluate(folder, terms, outcomes, NEW, OLD, analyses=due, earlier=findings)
    return findings


@pytest.mark.parametrize("scale", ["level", "log_return"])
@pytest.mark.parametrize(
    "lossy",
    [RELEASES.unique(["series", "time"], keep="last"), FINAL, RELEASES.filter(series="a")],
    ids=["revisions alone", "overwritten", "a series dropped"],
)
def test_a_vintage_that_loses_first_releases_blocks_its_cutoff(tmp_path, lossy, scale):
    last = arriving(tmp_path, RELEASES, RELEASES, lossy, scale=scale)
    assert last.verdicts == {"new": "blocked"}
    assert one(last.scores, model="new", metric="absolute_error", cutoff=at(200))["value"] is None
    assert any("lacks or changes first releases" in note for note in last.notes)

    repaired = arriving(tmp_path, RELEASES, lossy, RELEASES, scale=scale)
    assert [one["status"] for one in repaired.details["cutoffs"]] == ["scored", "blocked", "scored"]
    assert repaired.tests == arriving(tmp_path, RELEASES, RELEASES, RELEASES, scale=scale).tests


def test_first_releases_that_were_recorded_as_widened_floats_are_kept(tmp_path):
    tenths = RELEASES.with_columns(pl.col("value").round(1))
    widened = tenths.with_columns(pl.col("value").cast(pl.Float32).cast(pl.Float64))
    assert not widened.equals(tenths)
    last = arriving(tmp_path, widened, tenths, tenths)
    assert [one["status"] for one in last.details["cutoffs"]] == ["scored"] * 3


def test_a_later_vintage_may_fill_gaps_add_series_and_exclude_a_first_release(tmp_path):
    gapped = RELEASES.filter(pl.col("time") != FIRST + 9 * HOUR, series="b")
    faulty = [{"available_at": at(7), "reason": "a unit error"}]
    excluding = Data(
        vintage(tmp_path, RELEASES, "last.parquet").outcomes,
        exclude=[Exclusion(**one) for one in faulty],
    )
    findings = arriving(tmp_path, gapped, RELEASES, excluding)
    assert findings.details["prequential_cutoff_count"] == 3
    assert list(discrepancies(recorded_forecast("excluding"), findings.facts, figures=False)) == []
    row = one(findings.scores, model="new", metric="absolute_error", cutoff=at(80))
    assert row["value"] == pytest.approx(error_as_of(NEW, 80, "first")[0])


def test_a_revision_cannot_stand_in_for_its_first_release(tmp_path):
    terms = contract(protocol={"revisions": "first"})
    dated = RELEASES.with_columns(
        first_published_at=pl.col("time") + 2 * HOUR, last_updated_at="available_at"
    )
    EVALUATOR.survey(terms, vintage(tmp_path, dated))
    revised = vintage(tmp_path, dated.unique(["series", "time"], keep="last"))
    EVALUATOR.survey(contract(), revised)
    with pytest.raises(InvalidInput, match="given only as revised"):
        EVALUATOR.survey(terms, revised)


def test_a_cutoff_draws_over_the_origins_scorable_by_then(season):
    known = RELEASES.filter(pl.col("available_at") <= FIRST + 40 * HOUR)
    actual = known.unique(["series", "time"], keep="last").rename({"time": "target_at"})
    rows = NEW.join(actual, on=["series", "target_at"]).select(
        origin=((pl.col("origin_at") - FIRST) / HOUR).cast(int),
        long=pl.col("target_at") - pl.col("origin_at") > HOUR,
        error=(pl.col("point") - pl.col("value")).abs(),
    )
    origin, long, error = (column.to_numpy() for column in rows)
    means = []
    for starts in np.random.PCG64(7).random_raw(200 * 9).reshape(200, 9) % 35:
        times = np.bincount((starts.astype(int)[:, None] + range(4)).ravel(), minlength=38)[origin]
        means.append(np.mean([np.average(error[h], weights=times[h]) for h in (long, ~long)]))
    row = one(season.scores, model="new", metric="absolute_error", cutoff=at(40))
    assert row["ci"] == pytest.approx(np.percentile(means, [2.5, 97.5]), rel=1e-9)


def test_overall_skill_is_the_mean_and_the_envelope_of_scored_cutoffs(season):
    empty, *rows = [one(season.scores, model="new", metric="skill", cutoff=c) for c in CUTOFFS]
    overall = one(season.scores, model="new", metric="skill")
    assert (empty["value"], empty["n"], empty["rank"]) == (None, 0, None)
    assert [cutoff["status"] for cutoff in season.details["cutoffs"]] == ["blocked"] + 3 * [
        "scored"
    ]
    assert overall["value"] == pytest.approx(np.mean([row["value"] for row in rows]))
    assert overall["ci"] == [min(row["ci"][0] for row in rows), max(row["ci"][1] for row in rows)]
    assert season.details["prequential_cutoff_count"] == 3


def test_one_cutoff_at_a_time_gives_the_same_result(tmp_path, season):
    findings = None
    for number, hour in enumerate(dict.fromkeys(HOURS)):
        if findings:
            assert (findings.interim, findings.tests, findings.verdicts) == (True, [], {})
        known = RELEASES.filter(pl.col("available_at") <= FIRST + hour * HOUR)
        due = slice(number, number + 1)
        findings = evaluate(tmp_path, TERMS, known, NEW, OLD, analyses=due, earlier=findings)
    for field in (
        "verdicts",
        "attempts",
        "scores",
        "tests",
        "rules",
        "details",
        "notes",
        "interim",
    ):
        assert getattr(findings, field) == getattr(season, field)


@settings(max_examples=10)
@given(st.sampled_from([40, 80]), st.integers(0, 1000))
def test_later_data_never_changes_an_earlier_cutoff(tmp_path_factory, season, hour, seed):
    later = pl.col("available_at") > FIRST + hour * HOUR
    changed = RELEASES.filter(later).sample(fraction=0.7, seed=seed)
    changed = changed.with_columns(pl.col("value") * (2 + seed))
    unseen_series = changed.filter(series="a").with_columns(series=pl.lit("c"))
    outcomes = pl.concat([RELEASES.filter(~later), changed, unseen_series])
    other = evaluate(tmp_path_factory.mktemp("other"), TERMS, outcomes, NEW, OLD)
    before, after = (
        [row for row in found.scores if row["cutoff"] and row["cutoff"] <= at(hour)]
        for found in (season, other)
    )
    assert before == after != []
    assert other.scores != season.scores


def test_a_model_that_skips_ranks_after_those_that_do_not(tmp_path):
    findings = evaluate(tmp_path, TERMS, RELEASES, NEW.tail(-1), OLD)
    row = one(findings.scores, model="new", metric="skill", cutoff=at(200))
    assert (row["value"] > 0.5, row["n"], row["baseline_n"], row["rank"]) == (True, 479, 480, 3)


def test_spans_and_the_survey_stop_at_each_cutoff(tmp_path):
    analyses = EVALUATOR.design(TERMS).analyses
    assert [analysis.id for analysis in analyses] == CUTOFFS
    assert [(a.scored.last - FIRST) / HOUR for a in analyses] == [-5, 40, 80, 122]
    assert (analyses[1].scored.first, analyses[1].released.first) == (
        FIRST + HOUR,
        FIRST - 2 * HOUR,
    )
    through = EVALUATOR.survey(TERMS, vintage(tmp_path, RELEASES)).through
    assert [time and (time - FIRST) / HOUR for time in through.values()] == [None, 38, 78, 122]
