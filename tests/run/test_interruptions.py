from doe_engine.run.interruptions import MAX_KILLS, MAX_LOSSES, WARNING_SECONDS, Interruptions


def test_twenty_jobs_that_expire_together_count_once_against_the_run_that_they_hand_on():
    watch, workers = Interruptions(walltime=3600), [f"job {n}" for n in range(20)]
    watch.census(workers, 0)
    for second in range(3580, 3600):
        watch.started(7, workers[0], second)
        assert not watch.killed(7, second + 0.1)
        watch.started(7, workers.pop(0), second + 0.2)
        assert watch.census(workers, second + 0.5) == [7]
    assert not watch.hopeless(7)


def test_a_run_that_never_started_is_never_blamed():
    watch = Interruptions(walltime=1)
    for hour in range(100):
        watch.lost(7, 3600 * hour)
    assert not watch.hopeless(7)


def test_a_run_that_keeps_losing_new_workers_is_named_in_the_end():
    watch = Interruptions()
    for loss in range(MAX_LOSSES):
        assert not watch.hopeless(7)
        watch.census([str(loss)], 100 * loss)
        watch.started(7, str(loss), 100 * loss)
        watch.census([], 100 * loss + 50)
    assert "doe tell STORE 7 --fail" in watch.hopeless(7)


def test_only_a_run_that_had_whole_jobs_asks_for_a_longer_wall_time():
    watch = Interruptions(walltime=100)
    for job, seconds in enumerate([10, 70, 95, 60, 20, 95]):
        assert not watch.hopeless(7)
        watch.started(7, str(job), 100 * job)
        watch.census([], 100 * job + seconds)
    assert "longer walltime" in watch.hopeless(7)


def test_a_simulator_that_is_killed_long_before_its_worker_ends_is_the_cause():
    watch, blamed = Interruptions(), []
    for job in range(MAX_KILLS):
        now = 2 * WARNING_SECONDS * job
        watch.census([str(job)], now)
        watch.started(7, str(job), now)
        blamed.append(watch.killed(7, now + 1))
    assert blamed == [False] * (MAX_KILLS - 1) + [True]
