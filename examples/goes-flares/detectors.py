"""Each function takes the training rows and returns a function from rows to scores."""

import numpy as np
import polars as pl


def rise(column, minutes):
    """How far the log flux stands above its lowest value in the last minutes."""
    flux = pl.col(column).log10()
    return flux - flux.rolling_min(minutes, min_samples=1)


LONG_CHANNEL = [pl.col("B_AVG").log10(), rise("B_AVG", 5), rise("B_AVG", 15), rise("B_AVG", 60)]
SPECTRAL = [(pl.col("A_AVG") / pl.col("B_AVG")).log10(), rise("A_AVG", 15)]
HOUSEKEEPING = [pl.col("B_NUM_PTS")]


def threshold(train):
    return lambda rows: rows["B_AVG"]


def learned(train):
    return logistic(train, LONG_CHANNEL + SPECTRAL)


def without_spectral(train):
    return logistic(train, LONG_CHANNEL)


def with_housekeeping(train):
    return logistic(train, LONG_CHANNEL + SPECTRAL + HOUSEKEEPING)


def logistic(train, terms):
    """Ridge logistic regression by Newton's method."""

    def design(rows):
        named = {f"x{number}": term for number, term in enumerate(terms)}
        return np.column_stack([np.ones(len(rows)), rows.select(**named).to_numpy()])

    def chance(x):
        return (1 + np.tanh(x @ weights / 2)) / 2

    x, y = design(train), train["label"].to_numpy()
    weights = np.zeros(x.shape[1])
    for _ in range(15):
        p = chance(x)
        curvature = (x.T * (p * (1 - p))) @ x + np.eye(len(weights))
        weights += np.linalg.solve(curvature, x.T @ (y - p) - weights)
    # Rounded, so that another machine's last bits break no tie differently.
    return lambda rows: chance(design(rows)).round(8)
