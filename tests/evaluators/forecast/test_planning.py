"""What is refused before any outcome is opened, and what `check` estimates."""

import re
import subprocess
import sys
from dataclasses import asdict

import polars as pl
import pytest
from support.findings import shown
from support.forecasting import FIRST, HOUR, at, contract, noisy, one, vintage, walk
from support.needs import ROOT, shared

from foreseal.errors import InvalidInput
from foreseal.evaluators.forecast import EVALUATOR
from foreseal.evaluators.forecast.spec import ForecastSpec
from foreseal.study.opened import Data
from foreseal.study.parsing import parse_study_file

FOLDS = {"train_from": at(-900), "fold": "4d"}
TREND = {
    "strata": {"regime": ["down", "up"]},
    "rules": {"regime": {"rule": "trend", "window": "2h"}},
}


def study_file(path):
    document = parse_study_file(path.read_bytes(), path.name)
    return EVALUATOR.read(document, "forecast/1", path.name)


def size(terms, folder=None, data=None, pilot=False):
    return EVALUATOR.size(terms, folder, data or Data({}), pilot=pilot)


def test_the_frozen_protocol_has_its_812_tests():
    terms = study_file(shared("studies/forecast.toml"))
    tests = EVALUATOR.design(terms).tests
    assert len({test["id"] for test in tests}) == 812
    assert sum(bool(test["never"]) for test in tests) == (3 * 5 + 1) * 4 * 7
    assert EVALUATOR.read(asdict(terms), "forecast/1", "stored") == terms


def test_the_template_is_winnable():
    terms = study_file(ROOT / "src/foreseal/evaluators/forecast/template.toml")
    assert size(terms).facts["effective_blocks"] == 2160 // 120


def test_designing_loads_no_array_library():
    code = (
        "import sys, foreseal.evaluators.forecast as f, foreseal.study.parsing as p;"
        "d = p.parse_study_file(open(f.__path__[0] + '/template.toml', 'rb').read(), 't');"
        "f.EVALUATOR.design(f.EVALUATOR.read(d, 'forecast/1', 't'));"
        "print({'numpy', 'polars'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"protocol": {"origins": {"last": at(-1)}}}, "last is before first"),
        ({"protocol": {"origins": {"every": "0h"}}}, "longer than zero"),
        ({"protocol": {"origins": {"every": "2h"}}}, "whole number of `every`"),
        ({"protocol": {"origins": {"except": [at(0.5)]}}}, "not one of the origins"),
        ({"protocol": {"origins": {"every": "1s", "last": at(9000)}}}, "above the limit"),
        ({"protocol": {"horizons": ["1h", "60m"]}}, "the same length"),
        ({"protocol": {"cutoff_schedule": [at(300), at(200)]}}, "non-decreasing"),
        ({"protocol": {"primary": "coverage_80"}}, "not one of this protocol's losses"),
        ({"protocol": {"units": {"predictions": "log_return"}}}, "need scale"),
        ({"protocol": {"shadow": {"first": at(122), "days": 3}}}, "after the holdout's last"),
        ({"protocol": {"selection": {"first": at(-50), "last": at(-3)}}}, "before the holdout's"),
        ({"protocol": {"walk_forward": FOLDS | {"purge": "2h"}}}, "shorter than the longest"),
        ({"candidates": {"comparators": ["best_simple"]}}, "needs this table"),
        ({"candidates": {"comparators": ["drift_90m"]}}, "whole number of steps"),
        ({"candidates": {"comparators": ["new"]}}, "both a model and a comparator"),
        ({"candidates": {"functions": {"new": "m:f"}, "code": ["x.py"]}}, "not in the pinned"),
        ({"family": {"metrics": ["winkler_90"]}}, "not one of this protocol's metrics"),
        ({"family": {"strata": {"regime": ["up"]}}}, "a rule or a membership file"),
        ({"family": TREND}, "cutpoints need training data"),
        ({"protocol": {"decision": {"min_pairs": 121}}}, "120 origins, and min_pairs is 121"),
        ({"protocol": {"decision": {"min_blocks": 31}}}, "it needs 124 origins"),
        ({"protocol": {"bootstrap": {"block": 2}}}, "it needs at least 3"),
        ({"protocol": {"cutoff": at(121)}}, f"matures at {at(122)}"),
        ({"protocol": {"cutoff": at(122)}, "vintage": {"release_lag": "1h"}}, "matures at"),
        ({"protocol": {"shadow": {"first": at(200), "days": 1, "min_pairs": 25}}}, "shadow has 24"),
        ({"protocol": {"decision": {"p_value": "percentile", "alpha": 0.01}}}, "needs 599"),
        ({"protocol": {"primary": "wis"}, "candidates": {"comparators": ["persistence"]}}, "never"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InvalidInput, match=re.escape(cause)):
        size(contract(**changes))


def test_a_membership_file_is_checked_when_the_plan_is(tmp_path):
    terms = contract(family={"strata": {"regime": ["down", "up"]}, "membership": "m.csv"})
    (tmp_path / "m.csv").write_text(f"origin_at,regime\n{at(0)},up\n{at(1)},upp\n")
    with pytest.raises(InvalidInput, match="row 3: regime is not one of down, up"):
        size(terms, tmp_path)
    (tmp_path / "m.csv").write_text(f"origin_at,regime\n{at(0)},up\n")
    assert "119 planned origins" in size(terms, tmp_path).warnings[0]


@pytest.mark.parametrize(
    ("name", "is_named"), [("persistance", True), ("Persistence", True), ("ensemble", False)]
)
def test_a_misspelt_baseline_gets_a_warning(name, is_named):
    found = size(contract(candidates={"comparators": [name]})).warnings
    assert any("write 'persistence'" in one for one in found) == is_named


def test_power_comes_from_training_data_alone(tmp_path):
    outcomes, decision = walk(-900), {"min_improvement": 0.05}
    protocol = {"walk_forward": FOLDS, "decision": decision}
    estimates = size(contract(protocol=protocol), data=vintage(tmp_path, outcomes)).estimates
    holdout_changed = outcomes.with_columns(
        value=pl.when(pl.col("time") >= FIRST).then(1.0).otherwise("value")
    )
    data = vintage(tmp_path, holdout_changed)
    assert size(contract(protocol=protocol), data=data).estimates == estimates
    assert estimates["smallest_detectable_improvement"] > 0.05

    enough = contract(estimates["origins_for_80_percent_power"], protocol=protocol)
    assert 0.049 < size(enough, data=data).estimates["smallest_detectable_improvement"] <= 0.05


def test_check_says_when_a_perfect_candidate_would_fail(tmp_path):
    pilot = vintage(tmp_path, walk(-5000, -4000))
    tiny = contract(8, protocol={"decision": {"min_pairs": 8, "min_blocks": 2}})
    assert "even a perfect candidate" in size(tiny, data=pilot, pilot=True).warnings[0]
    assert not size(contract(), data=pilot, pilot=True).estimates["perfect_candidate_would_fail"]


@pytest.mark.parametrize(
    ("outcomes", "protocol", "cause"),
    [
        (walk().with_columns(value=-77.25), {"scale": "log_return"}, "finite and positive"),
        (walk().with_columns(pl.col("time") + HOUR / 2), {}, "no value at any planned target"),
        (walk(series=["US"]), {"series": ["06", "US"]}, "of the series '06'"),
        (walk().with_columns(available_at=FIRST + 999 * HOUR), {"cutoff": at(200)}, "last cutoff"),
    ],
)
def test_outcome_problems_surface_at_pinning(tmp_path, outcomes, protocol, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        EVALUATOR.survey(contract(protocol=protocol), vintage(tmp_path, outcomes))
    assert "77.25" not in str(refusal.value)


def test_a_shadow_vintage_must_hold_the_history_that_baselines_need(tmp_path):
    shadow = {"shadow": {"first": at(200), "days": 2}}
    terms = contract(protocol=shadow, candidates={"comparators": ["drift_7d"]})
    with pytest.raises(InvalidInput, match="drift_7d can forecast none"):
        EVALUATOR.survey(terms, vintage(tmp_path, walk(200, 260)))
    assert EVALUATOR.survey(terms, vintage(tmp_path, walk(0, 260))).through["shadow"]


def test_the_selection_period_is_scored_without_the_holdout(tmp_path):
    terms = contract(
        protocol={"selection": {"first": at(-60), "last": at(-4)}},
        candidates={"comparators": ["persistence"]},
    )
    outcomes = walk(-100)
    data = vintage(tmp_path, outcomes)
    assert EVALUATOR.training_data(terms, data)["time"].max() == FIRST - HOUR
    rows = noisy(outcomes, "new", 0.001, range(-80, 100))
    findings = shown(terms, EVALUATOR.score_training(terms, data, {"rows": rows}))
    skill = one(findings.scores, model="new", metric="skill")
    assert (skill["n"], skill["value"] > 0.8, findings.tests) == (2 * 57, True, [])


@pytest.mark.parametrize(
    ("block", "decision", "warning"),
    [
        (71, {}, "set protocol.bootstrap.block to 72 or more"),
        (72, {}, None),
        (24, {"multiplicity": "holm"}, None),
        (72, {"claim": "no_worse", "margin": 0.05, "max_horizon_regression": 0.02}, "tighter"),
        (72, {"claim": "no_worse", "margin": 0.05, "max_horizon_regression": 0.05}, None),
    ],
)
def test_check_warns_of_short_blocks_and_tight_guardrails(block, decision, warning):
    path = ROOT / "src/foreseal/evaluators/forecast/template.toml"
    document = parse_study_file(path.read_bytes(), path.name)
    document["protocol"]["bootstrap"]["block"] = block
    document["protocol"]["decision"] |= {"min_improvement": 0} | decision
    found = size(EVALUATOR.read(document, EVALUATOR.method, path.name)).warnings
    assert [warning in one for one in found] == ([True] if warning else [])


def test_check_advises_no_block_that_the_origins_cannot_hold():
    path = ROOT / "src/foreseal/evaluators/forecast/template.toml"
    document = parse_study_file(path.read_bytes(), path.name)
    document["protocol"]["bootstrap"]["block"] = 24
    spec = ForecastSpec(EVALUATOR.read(document, EVALUATOR.method, path.name))
    document["protocol"]["decision"]["min_blocks"] = len(spec.holdout.origins) // 48
    found = size(EVALUATOR.read(document, EVALUATOR.method, path.name)).warnings
    assert any("too few origins for blocks of 72" in one for one in found)
