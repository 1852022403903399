import time

import pytest

from foreseal.evaluators.shared.threads import in_order


def test_results_come_in_order_and_an_error_after_those_before_it():
    def work(number):
        time.sleep(0.002 * (number % 2 == 0))
        if number == 4:
            raise OSError("the fifth")
        return number

    seen = []
    with pytest.raises(OSError, match="fifth"):
        seen += in_order(work, range(9))
    assert seen == [0, 1, 2, 3]


def test_only_a_few_items_are_taken_ahead():
    items = iter(range(100))
    assert next(in_order(str, items)) == "0"
    assert next(items) == 3
