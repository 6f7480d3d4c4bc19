import multiprocessing
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import pcfmix as pm
from pcfmix._util.threads import map_in_order, on_one_thread
from tests.oracles import mix

SEEDS = range(8)


def fitted(seed):
    """Odd seeds have enough values to start threads of their own."""
    x = mix(300_000 if seed % 2 else 1000, [0.4, 0.6], [0, 3], [1, 1], seed)
    fit = pm.fit(x, 2)
    return fit.mixture.parameters.tolist(), fit.intervals().means.tolist()


@pytest.fixture(scope="module")
def expected():
    return [fitted(seed) for seed in SEEDS]


def test_many_threads_give_the_same_fits(expected):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fitted, [*SEEDS] * 3)) == expected * 3


def test_many_threads_can_read_one_fit(expected):
    fit = pm.fit(mix(1000, [0.4, 0.6], [0, 3], [1, 1]), 2)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: fit.intervals().means.tolist(), SEEDS))
    assert found == [expected[0][1]] * 8


def test_many_threads_can_feed_one_sketch():
    sketch, chunks = pm.Sketch(), np.split(mix(2_000_000, [1], [0], [1]), 200)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(sketch.update, chunks))
    assert sketch.n == round(sketch.points.weights.sum()) == 2_000_000


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings(
    "ignore:.*multi-threaded:DeprecationWarning"
)  # other libraries' threads
def test_forked_children_of_a_process_that_has_fitted_give_the_same_fits(expected):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(fitted, SEEDS).get(timeout=120) == expected


def test_joblib_gives_the_same_fits(expected):
    parallel = joblib.Parallel(n_jobs=2, idle_worker_timeout=1)
    assert parallel(joblib.delayed(fitted)(seed) for seed in SEEDS) == expected


def test_a_task_that_is_one_of_many_starts_no_threads(monkeypatch):
    monkeypatch.setenv("PCFMIX_THREADS", "4")
    before = threading.active_count()
    with on_one_thread():
        assert max(map_in_order(lambda _: threading.active_count(), range(20))) <= before


def test_no_global_setting_changes(expected):
    def settings():
        seed = np.random.get_state()[1].tolist()  # noqa: NPY002
        return np.geterr(), np.get_printoptions(), [*warnings.filters], dict(os.environ), seed

    before = settings()
    str(pm.select(mix(300_000, [0.4, 0.6], [0, 3], [1, 1])).best)
    assert settings() == before


def test_an_interrupt_waits_for_no_task_and_starts_no_more(monkeypatch):
    monkeypatch.setenv("PCFMIX_THREADS", "2")
    begun, released, workers, ended = threading.Event(), threading.Event(), [], []

    def work(task):
        if threading.current_thread() is threading.main_thread():
            begun.wait(30)
            raise KeyboardInterrupt
        workers.append(threading.current_thread())
        begun.set()
        released.wait(30)
        ended.append(task)

    with pytest.raises(KeyboardInterrupt):
        list(map_in_order(work, range(20)))
    assert not ended
    released.set()
    workers[0].join(30)
    assert ended == [0]
