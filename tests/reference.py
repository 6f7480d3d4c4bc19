"""The real data sets and their reference fits."""

import json
from pathlib import Path

import numpy as np

import pcfmix as pm
from tests import oracles

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def cases():
    """The one-dimensional cases of plain points or plain bins. None if the data are absent."""
    if not DATA.is_dir():
        return []
    every = json.loads((DATA / "reference.json").read_text())
    return [c for c in every if c["likelihood"] in ("points", "binned") and "stderr" in c]


def load(case):
    """A case's data: values or a Histogram."""
    import pandas as pd

    table = pd.read_csv(DATA / case["file"]).query(case.get("filter", "index == index"))
    if isinstance(case["column"], list):
        return pm.Histogram([*table["lower"], table["upper"].iloc[-1]], table["count"])
    values = table[case["column"]].to_numpy()
    if case["likelihood"] == "points":
        return values
    step = np.diff(np.unique(values)).min()
    edges = np.arange(values.min() - step / 2, values.max() + step, step)
    return pm.Histogram(edges, np.histogram(values, edges)[0])


def compare(case, **options):
    """Our log-likelihood less the reference's, and the largest relative gap in standard errors."""
    data = load(case)
    fit = pm.fit(data, case["k"], sigma=case["sigma"], **options)
    found = fit.weights, fit.means, fit.sigmas
    if isinstance(data, pm.Histogram):
        loglik = oracles.binned_loglik(data.edges, data.counts, *found)
    else:
        loglik = oracles.loglik(data, *found)
    ratios = [getattr(fit.stderr, name) / errors for name, errors in case["stderr"].items()]
    return fit, loglik - case["loglik"], np.abs(np.subtract(ratios, 1)).max()
