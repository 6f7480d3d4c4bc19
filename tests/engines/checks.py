"""Data and checks that the tests of every engine share."""

import os
import signal

import numpy as np
import psutil
import pytest

import pcfmix as pm
from tests.oracles import errors_apart, mix

SPARKS_OWN_WARNINGS = pytest.mark.filterwarnings(
    # At every use of Arrow, even one like ours that makes no pandas object.
    "ignore:PySpark does not yet fully support pandas",
    "ignore:unclosed <socket:ResourceWarning",  # in Spark 4.0, after every result
)
VALUES = mix(600_000, [0.3, 0.699, 0.001], [0, 3, 1], [1, 1, 1e-4])
COUNTS = np.random.default_rng(1).integers(0, 4, VALUES.size)
TABLE = np.c_[mix(100_000, [0.4, 0.6], [0, 4], [1, 1]), mix(100_000, [0.4, 0.6], [9, 5], [1, 2], 1)]


def assert_fits_alike(data, values, weights=None, counts=None):
    found = pm.fit(data, 3, sample_weight=weights)
    expected = pm.fit(values, 3, sample_weight=counts)
    assert found.n == expected.n
    assert errors_apart(found, *expected.mixture.parameters.T) < 0.01


def assert_tables_fit_alike(data, weights=None, counts=None):
    found = pm.fit(data, 2, sample_weight=weights)
    expected = pm.fit(TABLE, 2, sample_weight=counts)
    assert found.n == expected.n
    for name in ("weights", "means", "sigmas"):
        gaps = np.abs(getattr(found, name) - getattr(expected, name))
        assert (gaps < 0.01 * getattr(expected.stderr, name)).all()


def assert_holds_exactly(sketch, values, weights, missing=0):
    assert sketch.points.values.tolist() == values
    assert (sketch.points.weights.tolist(), sketch.missing) == (weights, missing)


def column_sums(block):
    weights = block.weights if block.weights.size else np.ones(len(block.values))
    return np.r_[weights.sum(), weights @ block.values]


def die_once(marker):
    """Kill the worker process that calls this first."""
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def listening_addresses():
    """Where this process and those that it started accept connections."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    living = (process for process in processes if process.status() != psutil.STATUS_ZOMBIE)
    sockets = [socket for process in living for socket in process.net_connections()]
    return {s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == psutil.CONN_LISTEN}
