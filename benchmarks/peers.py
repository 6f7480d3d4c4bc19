"""One adapter for each rival tool. Each returns (seconds, (weights, means, sigmas))."""

import importlib.util
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture

import pcfmix as pm
from tests import oracles

_MCLUST = """
suppressMessages(library(mclust)); a <- commandArgs(TRUE); set.seed(1)
x <- readBin(a[1], "double", file.size(a[1]) / 8); invisible(Mclust(x[1:50], G=1, verbose=FALSE))
began <- Sys.time(); p <- Mclust(x, G=as.integer(a[2]), modelNames="V", verbose=FALSE)$parameters
cat(format(c(as.numeric(Sys.time() - began, units="secs"), p$pro, p$mean,
    sqrt(as.numeric(p$variance$sigmasq))), digits=17))
"""
_SAME = 0.5  # nats: what counts as reaching our log-likelihood
_PATIENCE = 10.0  # seconds


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def ours(x, k):
    seconds, fit = timed(lambda: pm.fit(x, k))
    return seconds, (fit.weights, fit.means, fit.sigmas)


def scikit_learn(x, k):
    with warnings.catch_warnings(action="ignore"):
        seconds, model = timed(lambda: GaussianMixture(k).fit(x[:, None]))
    return seconds, (model.weights_, model.means_.ravel(), np.sqrt(model.covariances_.ravel()))


def mclust(x, k):
    with tempfile.TemporaryDirectory() as folder:
        x.tofile(path := Path(folder) / "x")
        printed = subprocess.check_output(["Rscript", "-e", _MCLUST, path, str(k)], text=True)
    seconds, *found = map(float, printed.split())
    return seconds, tuple(np.reshape(found, (3, k))) if found else None


def onedal(x, k, target=None):
    """At its defaults, or until it reaches the log-likelihood `target`."""
    import daal4py

    column = x[:, None]

    def em(state, **options):
        result = daal4py.em_gmm(k, **options).compute(column, *state)
        return result.weights, result.means, result.covariances

    def parameters(state):
        return state[0].ravel(), state[1].ravel(), np.sqrt(np.ravel(state[2]))

    seconds, start = timed(lambda: daal4py.em_gmm_init(k).compute(column))
    state = start.weights, start.means, start.covariances
    if target is None:
        more, state = timed(lambda: em(state))
        return seconds + more, parameters(state)

    def advance(state, steps):
        return em(state, maxIterations=steps, accuracyThreshold=0.0)

    return _until(x, target, seconds, state, advance, parameters)


def histogram_em(x, k, target=None):
    """np.histogram, then EM from equal slices: to scikit-learn's tolerance, or to `target`."""

    def prepare():
        counts, edges = np.histogram(x, 512)
        centres = (edges[:-1] + edges[1:]) / 2
        means = np.interp((np.arange(k) + 0.5) / k, counts.cumsum() / len(x), centres)
        sigma = np.sqrt(np.cov(centres, fweights=counts)) / k
        return counts, centres, (np.full(k, 1 / k), means, np.full(k, sigma))

    seconds, (counts, centres, start) = timed(prepare)

    def advance(state, steps, tolerance=-np.inf):
        weights, means, sigmas = state
        previous = -np.inf
        for _ in range(steps):
            z = (centres - means[:, None]) / sigmas[:, None]
            terms = (weights / sigmas)[:, None] * np.exp(-0.5 * z * z)
            density = terms.sum(axis=0) + 1e-300
            shares = terms * (counts / density)
            sizes = shares.sum(axis=1)
            weights, means = sizes / len(x), shares @ centres / sizes
            sigmas = np.sqrt(shares @ centres**2 / sizes - means**2)
            if tolerance > 0:
                current = counts @ np.log(density) / len(x)
                if current - previous < tolerance:
                    break
                previous = current
        return weights, means, sigmas

    if target is None:
        more, state = timed(lambda: advance(start, 100, 1e-3))
        return seconds + more, state
    return _until(x, target, seconds, start, advance, lambda state: state)


def _until(x, target, seconds, state, advance, parameters):
    """Advance in short bursts. Checking the log-likelihood between them is not timed."""
    done = 0
    while seconds < _PATIENCE and oracles.loglik(x, *parameters(state)) < target - _SAME:
        steps = 5 + done // 8
        more, state = timed(lambda state=state, steps=steps: advance(state, steps))
        seconds, done = seconds + more, done + steps
    return seconds, parameters(state)


def available():
    """The peers that are installed, by name. Says which are not."""
    has_mclust = shutil.which("Rscript") and not subprocess.call(
        ["Rscript", "-e", "library(mclust)"], stderr=subprocess.DEVNULL
    )
    peers = {
        "scikit-learn": scikit_learn,
        "oneDAL": onedal,
        "mclust": mclust,
        "histogram + EM": histogram_em,
    }
    for name, is_there in (("oneDAL", importlib.util.find_spec("daal4py")), ("mclust", has_mclust)):
        if not is_there:
            print(f"{name} is not installed, and is left out.")
            del peers[name]
    return peers
