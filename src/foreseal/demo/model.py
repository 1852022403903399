"""The demo's candidate: the latest temperature, plus how it changed at this hour lately."""

from typing import Any

import numpy as np

DAYS = np.arange(1, 22) * np.timedelta64(1, "D")


def forecast(known: Any) -> list[dict[str, Any]]:
    times, values = known.times[-600:], known.values[-600:]
    hours = (times - times[0]) / np.timedelta64(1, "h")

    def at(moments: Any) -> Any:
        return np.interp((moments - times[0]) / np.timedelta64(1, "h"), hours, values)

    origin, before = np.datetime64(known.origin.replace(tzinfo=None)), at(times[-1] - DAYS)
    ranks = [round(level * (len(DAYS) - 1)) for level in known.quantiles]
    answers = []
    for horizon in known.horizons:
        likely = np.sort(values[-1] + at(origin + np.timedelta64(horizon) - DAYS) - before)
        answers.append({"point": likely.mean(), "quantiles": likely[ranks]})
    return answers
