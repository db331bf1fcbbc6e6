import threading
from types import SimpleNamespace

from doe_engine.run.reserve import Asker, Pace


def pace(asks, run):
    pace = Pace()
    for seconds in asks:
        pace.asked(seconds)
    pace.ran(run)
    return pace


def test_the_reserve_lasts_many_slots_through_the_slowest_ask():
    assert pace([20] + [0.05] * 100, run=10).reserve(64, known=500) >= 64 * 20 / 10


def test_there_is_no_reserve_where_runs_are_slow_beside_asks():
    assert pace([20], run=3600).reserve(1000, known=5000) == 0


def test_a_single_slot_has_no_reserve():
    assert pace([20], run=0.001).reserve(1, known=5000) == 0


def test_instant_runs_do_not_spend_a_small_budget_blindly():
    assert pace([1], run=0.001).reserve(2, known=30) == 0
    assert 10 < pace([1], run=0.001).reserve(2, known=1000) < 100


def test_trials_that_come_after_the_driver_has_left_are_refunded():
    go, cancelled = threading.Event(), []
    campaign = SimpleNamespace(ask=lambda *_, driven: go.wait() and ["trial"], release=cancelled.append)
    asker = Asker(campaign, 1, [], lambda: None)
    asker.start()
    asker.dismiss(patience=0)
    go.set()
    asker.join()
    assert cancelled == ["trial"]
