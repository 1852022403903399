"""Two blind models. Each call sees only the prices that were available at its origin."""

from datetime import timedelta
from statistics import NormalDist

import numpy as np

WEEK = 168


def champion(known):
    """The past week's mean return continues."""
    return _forecast(known, lambda returns, hours: hours * returns.mean())


def reversal(known):
    """A twentieth of the latest move, over as many hours as the horizon, is undone."""
    return _forecast(known, lambda returns, hours: -0.05 * returns[-hours:].sum())


def _forecast(known, expected_return):
    if len(known.values) <= WEEK:
        return None
    price, returns = known.values[-1], np.diff(np.log(known.values[-WEEK - 1 :]))
    spread = returns.std() * np.array([NormalDist().inv_cdf(q) for q in known.quantiles])
    answers = []
    for horizon in known.horizons:
        hours = horizon // timedelta(hours=1)
        point = price * np.exp(expected_return(returns, hours))
        answers.append({"point": point, "quantiles": point * np.exp(spread * np.sqrt(hours))})
    return answers
