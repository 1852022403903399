import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from foreseal.evaluators.shared.near_misses import of_names, of_times

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
START, EPOCH = datetime(2024, 1, 7, tzinfo=UTC), datetime(1970, 1, 1, tzinfo=UTC)


def grid(step, first, last):
    return [START + step * number for number in range(first, last)]


def cause(wanted, given):
    return of_times(*(pl.Series(each, dtype=pl.Datetime("us", "UTC")) for each in (wanted, given)))


@pytest.mark.parametrize(
    ("step", "change", "said"),
    [
        (HOUR, lambda t: t - timedelta(milliseconds=t > START + DAY), "up to 1 ms"),
        (DAY, lambda t: t + 5 * HOUR, "5 hours later than expected, as in another time zone"),
        (DAY, lambda t: t - HOUR * (t.month > 2), "1 hour earlier"),
        (HOUR, lambda t: t - 5 * HOUR, "5 hours earlier"),
        (WEEK, lambda t: t + 3 * DAY, "3 days later"),
        (DAY, lambda t: EPOCH + (t - EPOCH) / 1000, "off by 1,000 times"),
        (DAY, lambda t: t.replace(month=t.day, day=t.month) if t.day < 13 else t, "swapped"),
    ],
)
def test_a_near_miss_of_times_is_named(step, change, said):
    wanted = grid(step, 0, 80)
    assert said in cause(wanted, [change(time) for time in wanted])


def test_other_stretches_gaps_and_finer_steps_are_no_near_miss():
    rng = random.Random(0)
    for _ in range(200):
        step, finer = rng.choice([HOUR, DAY, WEEK]), rng.choice([1, 1, 4])
        first = rng.randrange(-200, 30)
        given = grid(step / finer, first, first + rng.randrange(61, 400))
        assert cause(grid(step, 0, 40), [t for t in given if rng.random() < 0.95]) is None
    assert cause([], grid(DAY, 0, 3)) is cause(grid(DAY, 0, 3), [None]) is None


@pytest.mark.parametrize(
    ("given", "said"),
    [("6", "leading zero"), ("25.0", "'.0'"), ("us", "letter case"), ("US ", "spaces")],
)
def test_a_near_miss_of_names_is_named(given, said):
    assert said in of_names(["06", "25", "US"], [given, "other"])


def test_other_names_are_no_near_miss():
    assert of_names(["06", "a"], ["60", "a", "A"]) is None


def test_one_gap_is_no_near_miss():
    days = grid(DAY, 0, 9)
    assert cause([days[5]], days[:5] + days[6:]) is None
    months = [datetime(2023 + n // 12, n % 12 + 1, 1, tzinfo=UTC) for n in range(15)]
    assert cause(months[2:14], months[:13] + months[14:]) is None


def test_one_time_that_is_a_little_off_is_named():
    days = grid(DAY, 0, 9)
    assert "1 hour later" in cause(days[2:], [*days[:5], days[5] + HOUR, *days[6:]])
