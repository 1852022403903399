import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from foreseal.stats.draws import Draws
from foreseal.stats.holm import holm
from foreseal.stats.inference import half_width, interval_ends, spread, studentized_p


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 300), st.integers(0, 2**53))
def test_draws_are_the_raw_stream_however_they_are_chunked(block, extra, cells, seed):
    units = block + extra - 1
    blocks = units // block
    raw = np.random.PCG64(seed).random_raw(13 * blocks) % (units - block + 1)
    expected = raw.astype(int).reshape(13, blocks)
    draws = Draws(units, block, 13, seed)
    for rows, starts in draws.starts(cells):
        assert starts.tolist() == expected[rows].tolist()
    counts = np.vstack([chunk for _, chunk in draws.counts(cells)])
    assert counts.tolist() == [np.bincount(row, minlength=extra).tolist() for row in expected]


def test_fewer_units_than_a_block_draw_nothing():
    assert [counts.shape for _, counts in Draws(3, 24, 5, 1).counts()] == [(5, 0)]


@given(st.lists(st.none() | st.floats(0, 1) | st.just(0.01), min_size=1, max_size=12))
def test_holm_agrees_with_statsmodels_and_blocked_tests_count(no_collection, p_values):
    expected = multipletests([1 if p is None else p for p in p_values], method="holm")[1]
    assert holm(p_values) == [
        None if p is None else pytest.approx(value, abs=1e-15)
        for p, value in zip(p_values, expected, strict=True)
    ]


@pytest.fixture(scope="module")
def no_collection():
    """statsmodels collects garbage on every call, which takes most of a test's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gc.collect", lambda: 0)
        yield


def ends_of(replicates):
    return interval_ends(np.zeros(replicates.shape[1]), replicates.T.copy()).T


def test_summaries_drop_and_count_undefined_replicates():
    rng = np.random.default_rng(1)
    replicates = rng.normal(1, 1, (999, 300))
    replicates[rng.random(replicates.shape) < 0.1] = np.nan
    found = spread(replicates)
    low, high = np.nanpercentile(replicates, [2.5, 97.5], axis=0)
    undefined = np.isnan(replicates).sum(axis=0)
    np.testing.assert_allclose(found.se, np.nanstd(replicates, axis=0, ddof=1), rtol=1e-12)
    np.testing.assert_allclose([found.low, found.high, found.undefined], [low, high, undefined])
    np.testing.assert_allclose(ends_of(replicates), [low, high])
    rarer = (replicates <= 0).sum(axis=0)
    np.testing.assert_allclose(found.percentile_p, 2 * (rarer + 1) / (1000 - undefined))


@given(st.integers(1, 3000) | st.sampled_from([2, 3, 41, 1001]), st.sampled_from([0, 9]))
def test_intervals_equal_numpys_percentiles_at_any_size(count, digits):
    replicates = np.random.default_rng(count).normal(size=(count, 5)).round(digits)
    expected = np.percentile(replicates, [2.5, 97.5], axis=0)
    np.testing.assert_allclose(ends_of(replicates), expected, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_a_column_with_nothing_defined_has_no_summary():
    found = spread(np.array([[np.nan, 1.0], [np.inf, np.nan]]))
    assert np.isnan([*found.se, found.low[0], found.high[0]]).all()
    assert found.undefined.tolist() == [2, 1]


def test_rounding_is_not_variation():
    means = np.random.default_rng(1).uniform(100, 200, (500, 1))
    assert spread((means + 0.001) - means, scale=150).se[0] == 0
    assert spread(means * 1e-20, scale=150e-20).se[0] > 0


def test_studentized_p_and_bounds_follow_students_t():
    s = 0.2 * np.sqrt(9 / 8)
    assert studentized_p(-0.5, 0.2, 9) == pytest.approx(2 * stats.t.sf(0.5 / s, 8), rel=1e-12)
    assert half_width(0.2, 9, 1e-5) == pytest.approx(stats.t.isf(1e-5, 8) * s, rel=1e-10)
    assert np.isnan(studentized_p([1, 1, 1], [0, 1, 1], [9, 1, 0])).all()


@pytest.mark.parametrize("undefined", [np.nan, -np.nan, np.inf, -np.inf])
def test_one_undefined_replicate_is_left_out_of_its_interval(undefined):
    replicates = np.random.default_rng(0).normal(size=(1000, 2))
    expected = np.percentile(np.delete(replicates[:, 1], 400), [2.5, 97.5])
    replicates[400, 1] = undefined
    low, high = ends_of(replicates)
    assert [low[1], high[1]] == pytest.approx(expected, rel=1e-12)
    assert spread(replicates).undefined.tolist() == [0, 1]
