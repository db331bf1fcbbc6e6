import numpy as np
import pytest

from doe_engine.run.failures import SHORTEST_STRING, FailureWatch
from doe_engine.run.outcome import Finished

GOOD, BAD = Finished({"y": 1}, None, 100.0), Finished({}, "no licence", 0.1)


def runs_until_alarm(results, watch=None):
    watch = watch or FailureWatch()
    for run, result in enumerate(results):
        watch.started(run, run)
        watch.ended(run, result, run + 0.5)
        if watch.alarm(run + 0.5):
            return run + 1
    return None


@pytest.mark.parametrize("healthy", [0, 50])
def test_an_outage_is_noticed_within_a_few_runs(healthy):
    assert runs_until_alarm([GOOD] * healthy + [BAD] * 50) == healthy + SHORTEST_STRING


def test_the_user_may_set_the_length():
    assert runs_until_alarm([BAD] * 50, FailureWatch(20)) == 20


def test_runs_that_fail_at_random_seldom_look_like_an_outage():
    fails = np.random.default_rng(0).random((200, 100)) < 0.4
    alarms = [runs_until_alarm([BAD if failed else GOOD for failed in campaign]) for campaign in fails]
    assert sum(alarm is not None for alarm in alarms) <= 6


def test_quick_failures_among_slow_runs_are_not_a_string():
    watch = FailureWatch()
    for run in range(64):
        watch.started(run, 0)
    for run in range(1, 64, 2):
        watch.ended(run, BAD, 0.1)
    assert watch.alarm(now=0.2), "the others may be about to fail too"
    assert not watch.alarm(now=5)


def test_older_runs_that_succeed_in_an_outage_buy_only_a_few_more_tries():
    watch = FailureWatch()
    for run in range(64):
        watch.started(run, 0)
    tries = 0
    for run in range(64):
        now = 100 + run
        watch.ended(run, GOOD, now)
        while not watch.alarm(now):
            watch.started(100 + tries, now)
            watch.ended(100 + tries, BAD, now)
            tries += 1
    assert tries == 2 * SHORTEST_STRING
