from importlib import import_module

import numpy as np
import pytest
from scipy import stats
from support.findings import p_of
from support.needs import ROOT

from foreseal.stats.answers import Answers, Sample
from foreseal.stats.items import Question, estimate, size_of
from foreseal.stats.least_sample import Lack, Shortfall, shortfall
from foreseal.stats.measures import Measure, Metric


def difference(new, old, sample=None, metric=Metric.MEAN):
    item = np.arange(len(new))
    models = {"new": Answers(item, new), "old": Answers(item, old)}
    question = Question(Measure(metric), "new", "old")
    return estimate(sample or Sample(len(new)), models, [question], 200, 1)[0]


@pytest.mark.parametrize(
    ("sizes", "seeds", "expected"),
    [
        ([1] * 29, 1, Shortfall(Lack.ITEMS, 29, 30)),
        ([9] * 9, 1, Shortfall(Lack.CLUSTERS, 9, 10)),
        ([40] + [2] * 30, 1, Shortfall(Lack.EFFECTIVE_UNITS, 5, 8)),
        ([3] * 10, 2, Shortfall(Lack.SEEDS, 2, 3)),
        ([3] * 10, 3, None),
    ],
)
def test_the_least_sample_needs_no_outcome(sizes, seeds, expected):
    sample = Sample(sum(sizes), cluster=np.repeat(np.arange(len(sizes)), sizes))
    assert shortfall(size_of(sample, np.arange(sample.items), seeds)) == expected


def test_rare_positives_block_only_the_metrics_that_hang_on_them():
    sample = Sample(400, np.arange(400) < 9, 2, 0.5)
    new, old = np.random.default_rng(1).random((2, 400))
    found = difference(new, old, sample, Metric.ROC_AUC)
    assert shortfall(found) == Shortfall(Lack.RARER_CLASS, 9, 10)
    assert shortfall(difference(new, old, sample, Metric.BRIER)) is None


@pytest.mark.parametrize("lost", [1, 2, 5])
def test_a_few_lost_items_pass_no_margin_that_the_exact_binomial_test_would_not(lost):
    found = difference((np.arange(300) >= lost) * 1.0, np.ones(300))
    by_t = -found.low * 1.001
    exact = stats.binomtest(lost, 300, alternative="less").proportion_ci(0.95).high
    for margin in (by_t, exact * 0.97):
        assert shortfall(found, [-margin]).lack is Lack.UNITS_FOR_SKEW
        assert shortfall(found, [-margin, margin]).limit > 300
    assert shortfall(found, [-exact * 1.2]) is None


def test_nearly_perfect_areas_need_three_positives_to_a_margin():
    truth = np.arange(2000) < 40
    new = truth + np.random.default_rng(2).normal(size=2000) / 5
    found = difference(new, truth * 1.0, Sample(2000, truth, 2, 0.5), Metric.ROC_AUC)
    assert found.low > -0.01
    assert shortfall(found, [-0.01]).lack is Lack.UNITS_FOR_SKEW
    assert shortfall(found, [-0.1]) is None


def test_a_narrow_rejection_on_normal_differences_stands():
    noise = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    found = difference(noise + 0.325, np.zeros(40))
    assert 0.04 < p_of(found) < 0.05
    assert shortfall(found) is None


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("clusters: two large", 60),
        ("clusters: skewed", 10),
        ("equivalent, accuracy: 100.0%, 0.0% won", 1000),
        ("accuracy: 97%, hard items", 30),
        ("losses: lognormal 1 against 0.1", 100),
    ],
)
def test_the_guard_removes_false_claims_that_t_alone_makes(monkeypatch, name, size):
    monkeypatch.syspath_prepend(ROOT)
    simulation = import_module("benchmarks.items_error_rates")
    scenario = next(one for one in simulation.scenarios() if one.name == name)
    guarded, unguarded = simulation.claimed_shares(scenario, size, 500)
    assert guarded <= 0.05 < unguarded


def test_identical_models_are_guarded_only_where_units_are_unequal():
    scores, cluster = np.arange(120) % 2.0, np.minimum(np.arange(120) // 2, 44)
    assert shortfall(difference(scores, scores), [-0.01]) is None
    unequal = difference(scores, scores, Sample(120, cluster=cluster))
    assert shortfall(unequal, [-0.1]).lack is Lack.UNITS_FOR_SKEW


@pytest.mark.parametrize("clusters", [None, 30, 12])
@pytest.mark.parametrize("wrong", [0, 3])
@pytest.mark.parametrize("metric", [Metric.ACCURACY, Metric.F1, Metric.ROC_AUC])
def test_a_clear_win_of_a_nearly_perfect_classifier_stands(clusters, wrong, metric):
    rng = np.random.default_rng(3)
    truth = rng.integers(0, 2, 300)
    new, old = (np.abs(truth - (rng.permutation(300) < errors)) * 1.0 for errors in (wrong, 30))
    cluster = np.arange(300) % clusters if clusters else None
    found = difference(new, old, Sample(300, truth, 2, 0.5, cluster), metric)
    assert p_of(found) < 0.01
    assert shortfall(found) is None


def test_a_slight_skew_counts_against_equivalence_which_has_no_error_to_spare():
    skewed = -stats.gamma.ppf((np.arange(1000) + 0.5) / 1000, 2)
    found = difference(skewed - skewed.mean(), np.zeros(1000))
    narrow, wider = (found.se * stats.t.isf(p, 999) for p in (0.049, 0.044))
    assert shortfall(found, [-narrow, narrow]).lack is Lack.UNITS_FOR_SKEW
    assert shortfall(found, [-wider, wider]) is None


def test_r2_of_constant_outcomes_is_scikit_learns_and_is_not_tested():
    found = difference(np.ones(40), np.arange(40.0), Sample(40, np.ones(40)), Metric.R2)
    assert (found.model_value, found.against_value) == (1, 0)
    assert np.isnan(found.se)
