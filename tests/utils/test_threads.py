from concurrent.futures import ThreadPoolExecutor
from time import sleep

import pytest

from adacost._utils.threads import Threads


@pytest.fixture(params=[1, 2, 5])
def threads(request):
    with ThreadPoolExecutor(4) as pool:
        yield Threads(pool, request.param)


def test_results_keep_the_order_of_the_items(threads):
    def square(item):
        sleep(1e-3 * (item % 3))
        return item**2

    assert threads.map(square, range(9)) == [item**2 for item in range(9)]


def test_each_item_gets_all_its_turns_and_one_at_a_time(threads):
    def step(log):
        count = len(log)
        sleep(1e-4)
        log.append(count)
        return len(log) < 20

    logs = [[], [], []]
    threads.take_turns(step, logs)
    assert logs == 3 * [list(range(20))]


def test_an_error_in_one_turn_ends_those_of_the_others(threads):
    def step(item):
        return 1 / item > 0

    with pytest.raises(ZeroDivisionError):
        threads.take_turns(step, [1, 0, 2])
