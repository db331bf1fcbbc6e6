"""The truths of the goals' benchmark."""

import numpy as np
import pytest
from scipy import stats

from tests.benchmarks.goals import tasks, truths


def test_the_quick_ladder_is_the_simulators():
    pytest.importorskip("skrf")
    parts = tasks.PARTS * np.random.default_rng(0).uniform(0.8, 1.2, (3, 5))
    assert tasks.ladder(parts) == pytest.approx(tasks.gains(parts), abs=1e-9)


def test_directional_sampling_gives_a_half_spaces_probability():
    found = truths.probability(tasks.TASKS["dryout"], lambda Z: Z.sum(axis=1) - 9)
    assert found == pytest.approx(stats.norm.sf(4.5), rel=0.01)


def test_annealing_gives_a_narrow_normal():
    draws = truths.annealed(lambda X: -np.square((X - 0.3) / 0.01).sum(axis=1) / 2, 3)
    assert stats.kstest(draws[:, 0], stats.norm(0.3, 0.01).cdf).statistic < 0.04


def test_the_hypervolume_leaves_out_beaten_points():
    assert truths.hypervolume(np.array([[0, 2], [1, 1], [2, 2], [5, 0.0]]), np.array([3, 3])) == 5
