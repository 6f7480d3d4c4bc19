"""EM from one start in each tool. Each adapter returns (seconds, means) after `steps` steps."""

import importlib.util
import shutil
import subprocess
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture

from benchmarks.peers import timed
from pcfmix.data.rows import array_rows
from pcfmix.model.model import FREE, Model
from pcfmix.multivariate.solver.climb import Climber
from pcfmix.multivariate.solver.layout import Setting, new_columns, pack, unpack
from pcfmix.multivariate.solver.passes import Pass


def ours(x, shape, means, variance, steps):
    """One more pass than steps, since a step is accepted only once it has been measured."""
    k, d = means.shape
    model, rows = Model(FREE, shape=shape, d=d), array_rows(x)
    setting = Setting(model, new_columns(np.zeros(d), np.ones(d)))
    start = pack(model, np.full(k, 1 / k), means, variance * np.eye(d))
    climb = partial(Climber(setting, k, 10).climb, lambda at: rows.total(Pass(setting, False, at)))
    seconds, solution = timed(lambda: climb(start, 0.0, steps + 1))
    assert solution.passes == steps + 1
    return seconds, unpack(model, solution.theta)[1]


def scikit_learn(x, shape, means, variance, steps):
    k, d = means.shape
    model = GaussianMixture(
        k,
        covariance_type=shape,
        tol=0,
        max_iter=steps,
        weights_init=np.full(k, 1 / k),
        means_init=means,
        precisions_init=np.array([np.eye(d) if shape == "full" else np.ones(d)] * k) / variance,
    )
    with warnings.catch_warnings(action="ignore"):
        return timed(lambda: model.fit(x).means_)


def onedal(x, shape, means, variance, steps):
    import daal4py

    k, d = means.shape
    storage, one = ("full", np.eye(d)) if shape == "full" else ("diagonal", np.ones((1, d)))
    em = daal4py.em_gmm(k, maxIterations=steps, accuracyThreshold=0.0, covarianceStorage=storage)
    start = np.full((1, k), 1 / k), means.copy(), [variance * one for _ in range(k)]
    seconds, result = timed(lambda: em.compute(x, *start))
    assert result.nIterations.item() == steps
    return seconds, result.means


def armadillo(program, x, shape, means, variance, steps):
    path = program.with_name("numbers")
    np.concatenate([x.ravel(), means.ravel(), [variance]]).tofile(path)
    sizes = map(str, (*x.shape, len(means), steps))
    seconds, *found = map(float, subprocess.check_output([program, shape, *sizes, path]).split())
    return seconds, np.reshape(found, means.shape)


def available(folder):
    """The adapters by name, with None for a tool that is absent. Armadillo is built in `folder`."""
    program, source = Path(folder) / "em", Path(__file__).with_name("armadillo_em.cpp")
    flags = ["-O3", "-march=native", "-fopenmp", "-DARMA_NO_DEBUG"]
    command = ["g++", *flags, source, "-o", program, "-larmadillo"]
    is_built = shutil.which("g++") and not subprocess.run(command, capture_output=True).returncode
    return {
        "oneDAL": onedal if importlib.util.find_spec("daal4py") else None,
        "Armadillo": partial(armadillo, program) if is_built else None,
        "scikit-learn": scikit_learn,
    }
