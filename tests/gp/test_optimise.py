import numpy as np

from doe_engine.gp.optimise import Optimum, race


def path(values, taken):
    for value in values:
        taken.append(value)
        yield Optimum(np.zeros(1), value, np.eye(1))


def test_a_race_follows_a_descent_that_is_catching_up_and_drops_one_that_crawls():
    steep, crawling, taken = np.linspace(30, -5, 8), np.linspace(20, 19, 30), []
    best = race([path([3, 1, 0], []), path(crawling, taken), path(steep, [])])
    assert best.value == -5
    assert len(taken) < 6
