import numpy as np
import pytest
import statsmodels.api as sm

from foreseal.stats.panels import Means, Units


def test_errors_over_series_are_cluster_robust_and_skip_absent_series():
    random = np.random.default_rng(1)
    values, units = random.random((1, 40, 3)), Units(cluster=random.integers(9, size=40))
    counted = np.broadcast_to((units.cluster != 4)[:, None], values.shape)
    own, groups = values[0].mean(axis=1)[counted[0, :, 0]], units.cluster[counted[0, :, 0]]
    fit = sm.OLS(own, np.ones(len(own))).fit("pinv", "cluster", {"groups": groups}, use_t=True)
    se, df = Means.of(values, counted, units).errors(units)
    assert (se[0], df[0]) == pytest.approx((fit.bse[0], len(set(groups)) - 1), rel=1e-12)


def test_rounding_is_no_variation_between_series():
    values = np.full((1, 31, 1), 0.1)
    values[0, ::2] = 0.3 - 0.2
    se, _ = Means.of(values, values > 0, Units()).errors(Units())
    assert se.tolist() == [0, 0]
