from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from support.findings import p_of

from foreseal.stats.answers import Answers, Sample, item_values
from foreseal.stats.calibration import calibration
from foreseal.stats.draws import UnitDraws
from foreseal.stats.items import Question, estimate
from foreseal.stats.measures import Measure, Metric

SEEDS = st.integers(0, 10**6)
MEAN = Measure(Metric.MEAN)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def whole(values):
    return Answers(np.arange(len(values)), np.asarray(values))


def difference(sample, new, old, measure=MEAN, replicates=200, **options):
    question = Question(measure, "new", "old", **options)
    return estimate(sample, {"new": new, "old": old}, [question], replicates, 1)[0]


def assert_metrics(sample, values, expected):
    questions = [Question(Measure(metric, k=2), "m") for metric in expected]
    found = estimate(sample, {"m": whole(values)}, questions, 2, 1)
    found = {metric: row.estimate for metric, row in zip(expected, found, strict=True)}
    assert found == pytest.approx(expected, abs=1e-12)


def of_classes(truth, answered, average):
    options = {"average": average, "zero_division": 0}
    return {
        Metric.ACCURACY: metrics.accuracy_score(truth, answered),
        Metric.BALANCED_ACCURACY: metrics.balanced_accuracy_score(truth, answered),
        Metric.PRECISION: metrics.precision_score(truth, answered, **options),
        Metric.RECALL: metrics.recall_score(truth, answered, **options),
        Metric.F1: metrics.f1_score(truth, answered, **options),
        Metric.MACRO_F1: metrics.f1_score(truth, answered, average="macro", zero_division=0),
        Metric.MCC: metrics.matthews_corrcoef(truth, answered),
    }


@settings(max_examples=10)
@given(SEEDS, st.integers(2, 300), st.sampled_from([0, 1, 9]), st.sampled_from([0.5, 2.0]))
def test_binary_metrics_equal_scikit_learn(seed, items, digits, threshold):
    rng = np.random.default_rng(seed)
    truth = np.append([0, 1], rng.random(items - 2) < 0.3).astype(int)
    scores = np.round(0.7 * rng.random(items) + 0.3 * truth, digits)
    expected = of_classes(truth, (scores >= threshold).astype(int), "binary") | {
        Metric.ROC_AUC: metrics.roc_auc_score(truth, scores),
        Metric.PR_AUC: metrics.average_precision_score(truth, scores),
        Metric.LOG_LOSS: metrics.log_loss(truth, scores),
        Metric.BRIER: metrics.brier_score_loss(truth, scores),
    }
    assert_metrics(Sample(items, truth, 2, threshold), scores, expected)


@settings(max_examples=10)
@given(SEEDS, st.integers(3, 100), st.integers(3, 9))
def test_multiclass_metrics_equal_scikit_learn(seed, items, classes):
    rng = np.random.default_rng(seed)
    truth, labels = rng.integers(0, classes, items), np.arange(classes)
    chances = rng.multinomial(8, np.ones(classes) / classes, items) / 8
    of_labels = of_classes(truth, chances.argmax(axis=1), "macro")
    expected = of_labels | {
        Metric.LOG_LOSS: metrics.log_loss(truth, chances, labels=labels),
        Metric.BRIER: metrics.brier_score_loss(truth, chances, labels=labels),
        Metric.TOP_K_ACCURACY: metrics.top_k_accuracy_score(truth, chances, k=2, labels=labels),
    }
    assert_metrics(Sample(items, truth, classes), chances, expected)
    assert_metrics(Sample(items, truth, classes), chances.argmax(axis=1), of_labels)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_regression_metrics_equal_scikit_learn(offset):
    truth, errors = np.random.default_rng(1).normal(size=(2, 50))
    truth += offset
    expected = {
        Metric.ABSOLUTE_ERROR: metrics.mean_absolute_error(truth, truth + errors),
        Metric.RMSE: metrics.root_mean_squared_error(truth, truth + errors),
        Metric.R2: metrics.r2_score(truth, truth + errors),
    }
    assert_metrics(Sample(50, truth), truth + errors, expected)


def test_a_mean_gets_the_paired_t_test_on_shared_items_after_repeats_are_averaged():
    rng = np.random.default_rng(2)
    item = rng.permutation(np.repeat(np.arange(5, 40), rng.integers(1, 5, 35)))
    new, old = rng.random(len(item)), rng.random(36)
    found = difference(Sample(40), Answers(item, new), whole(old))
    expected = stats.ttest_rel([new[item == i].mean() for i in range(5, 36)], old[5:])
    assert (found.size.items, found.df, found.replicates) == (31, 30, 0)
    assert p_of(found) == pytest.approx(expected.pvalue, rel=1e-12)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), rel=1e-12)


def test_clusters_get_the_cluster_robust_t_test():
    rng = np.random.default_rng(3)
    cluster, (new, old) = 2 * rng.integers(0, 12, 90), rng.random((2, 90))
    found = difference(Sample(90, cluster=cluster), whole(new), whole(old))
    fit = sm.OLS(new - old, np.ones(90)).fit("pinv", "cluster", {"groups": cluster}, use_t=True)
    assert (found.size.units, found.df) == (12, 11)
    assert (found.se, p_of(found)) == pytest.approx((fit.bse[0], fit.pvalues[0]), rel=1e-12)


def test_pass_at_k_is_the_share_of_subsets_with_a_pass():
    tries = [[0, 0, 0, 0], [1, 0, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1], [1, 0]]
    item = np.repeat(np.arange(5), list(map(len, tries)))
    answers = Answers(item, np.concatenate(tries))
    found = item_values(Sample(5), answers, Measure(Metric.PASS_AT_K, k=3))
    expected = [np.mean(list(map(any, combinations(own, 3)))) for own in tries[:4]]
    np.testing.assert_allclose(found, [*expected, np.nan])


def test_two_benchmarks_pooled_equally_get_welch_s_test():
    new, old = np.random.default_rng(4).random((2, 100))
    found = difference(Sample(100, benchmark=np.repeat([3, 1], [85, 15])), whole(new), whole(old))
    large, small = np.split(new - old, [85])
    expected = stats.ttest_ind(large, -small, equal_var=False)
    assert found.estimate == pytest.approx((large.mean() + small.mean()) / 2)
    assert (p_of(found), found.df) == pytest.approx((expected.pvalue, expected.df))


def test_draws_follow_the_documented_stream_in_any_chunks():
    units, replicates, seed = 7, 5, 11
    words = np.random.PCG64(seed).random_raw((replicates, (units + 1) // 2))
    drawn = words.astype("<u8").view("<u4")[:, :units].astype(np.int64) * units >> 32
    expected = [np.bincount(row, minlength=units) for row in drawn]
    draws = UnitDraws(units, replicates, seed)
    found = np.hstack([draws.counts(slice(0, 2)), draws.counts(slice(2, 5))])
    np.testing.assert_array_equal(found.T, expected)


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        (Metric.ROC_AUC, metrics.roc_auc_score),
        (Metric.PR_AUC, metrics.average_precision_score),
        (Metric.MCC, lambda truth, scores: metrics.matthews_corrcoef(truth, scores >= 0.5)),
    ],
)
def test_other_metrics_resample_the_same_clusters_for_both_models(metric, oracle):
    rng = np.random.default_rng(5)
    truth, cluster = rng.integers(0, 2, 6000), rng.integers(0, 5000, 6000)
    new, old = np.round(0.7 * rng.random((2, 6000)) + 0.3 * truth, 4)
    chosen = np.arange(500, 6000)
    sample = Sample(6000, truth, 2, 0.5, cluster, strata={"most": chosen})
    found = difference(sample, whole(new), whole(old[:-9]), Measure(metric), 4, stratum="most")
    chosen = chosen[:-9]
    counts = UnitDraws(sample.units, 4, 1).counts(slice(0, 4))
    drawn = [chosen.repeat(column[cluster[chosen]]) for column in counts.T]
    gains = [oracle(truth[rows], new[rows]) - oracle(truth[rows], old[rows]) for rows in drawn]
    units = len(set(cluster[chosen]))
    assert found.se == pytest.approx(np.std(gains, ddof=1) * np.sqrt(units / (units - 1)), rel=1e-9)
    assert found.df == pytest.approx(units - 1)


def test_seeds_that_differ_give_the_t_test_of_the_seeds():
    rng = np.random.default_rng(6)
    seed, item = np.indices((4, 200)).reshape(2, -1)
    luck = rng.normal(size=(2, 4))
    new, old = luck[:, seed] + rng.normal(size=(2, 800)) / 100
    for apart, oracle in ((0, stats.ttest_rel), (4, partial(stats.ttest_ind, equal_var=False))):
        models = Answers(item, new, seed), Answers(item, old, seed + apart)
        found, expected = difference(Sample(200), *models, replicates=4000), oracle(*luck)
        assert found.estimate / found.se == pytest.approx(expected.statistic, rel=0.05)
        assert found.df == pytest.approx(expected.df, rel=0.1)


def test_a_seeded_model_s_metric_is_the_mean_of_its_seeds_metrics():
    rng = np.random.default_rng(7)
    truth, scores = rng.integers(0, 2, 80), rng.random((3, 80))
    seed, item = np.indices(scores.shape).reshape(2, -1)
    models = {"m": Answers(item[1:], scores.ravel()[1:], seed[1:])}
    question = Question(Measure(Metric.ROC_AUC), "m")
    [found] = estimate(Sample(80, truth, 2, 0.5), models, [question], 20, 1)
    expected = np.mean([metrics.roc_auc_score(truth[1:], own[1:]) for own in scores])
    assert (found.size.items, found.size.seeds, found.estimate) == (79, 3, pytest.approx(expected))


def test_threads_batches_and_other_questions_change_no_number(monkeypatch):
    rng = np.random.default_rng(8)
    sample = Sample(300, rng.integers(0, 2, 300), 2, 0.5)
    models = {name: whole(rng.random(300)) for name in "abc"}
    measures = [Measure(metric) for metric in (Metric.PR_AUC, Metric.F1)]
    questions = [Question(measure, name, "a") for measure in measures for name in "bc"]
    alone = [estimate(sample, models, [question], 600, 1)[0] for question in questions]
    monkeypatch.setattr("foreseal.stats.items._ITEMS_AT_ONCE", 700)
    with ThreadPoolExecutor(3) as pool:
        assert estimate(sample, models, questions, 600, 1, pool.map) == alone


def test_undefined_figures_are_nan_and_equal_rankings_are_identical():
    scores, area = np.linspace(0, 1, 40), Measure(Metric.ROC_AUC)
    for label in (0, 1):
        one_class = Sample(40, np.full(40, label), 2, 0.5)
        assert np.isnan(difference(one_class, whole(scores), whole(scores), area).estimate)
    sample = Sample(40, np.arange(40) % 2, 2, 0.5)
    assert difference(sample, whole(scores), whole(scores[:0]), area).size.items == 0
    found = difference(sample, whole(scores), whole(scores**2), area)
    assert (found.identical, found.estimate, found.se, p_of(found)) == (True, 0, 0, 1)


def test_calibration_equals_scikit_learn():
    rng = np.random.default_rng(9)
    chances = np.round(rng.beta(1, 4, 300), 2)
    positive = rng.random(300) < chances
    stated, observed, counts = calibration(chances, positive)
    np.testing.assert_allclose((observed, stated), calibration_curve(positive, chances, n_bins=10))
    assert counts.sum() == 300
