"""Several dimensions (§2.3): does choosing the direction by its PCF beat a random direction?"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from experiments.report import panels, table
from pcfmix import Mixture, theory
from pcfmix.data.rows import array_rows
from pcfmix.data.screening.survey import take_survey
from pcfmix.model.model import as_model
from pcfmix.multivariate.by_moments import new_projector

_MIXTURES, _N = 30, 10**6
_CASES = [(3, 3), (10, 4), (10, 6)]
_WAYS = ["largest least PCF", "random, in the span of the means", "random, in all d dimensions"]


def largest_error(found, means):
    gaps = np.abs(found[:, None] - means).max(axis=2)
    return gaps[linear_sum_assignment(gaps)].max()


def trial(generator, d, k):
    """For each way to choose a direction: the true means' least PCF along it, and the error."""
    truth = Mixture(generator.normal(size=(k, d)) * 2.5 / np.sqrt(d))
    survey = take_survey(array_rows(truth.sample(_N, generator)))
    projector, origin, unit, _ = new_projector(survey, as_model(1.0, "equal").for_columns(d), k)
    anywhere = generator.normal(size=d)
    estimates = [
        projector.best(),
        projector.along(projector.directions(2, int(generator.integers(2**32)))[1]),
        projector.along(anywhere / np.linalg.norm(anywhere)),
    ]
    return [
        (
            theory.pcf(truth.means @ one.direction).min(),
            largest_error(origin + unit * one.means, truth.means),
        )
        for one in estimates
    ]


def directions():
    generator, axes, rows = np.random.default_rng(0), panels(len(_CASES)), []
    for panel, (d, k) in zip(axes, _CASES, strict=True):
        results = np.array([trial(generator, d, k) for _ in range(_MIXTURES)])
        for way, (pcfs, errors) in zip(_WAYS, results.transpose(1, 2, 0), strict=True):
            panel.loglog(pcfs, errors, "o", markersize=3, label=way)
        panel.set(xlabel="least PCF along the direction", ylabel="largest error, in sigmas")
        panel.set_title(f"d = {d}, k = {k}", fontsize=10)
        typical, bad = np.quantile(results[:, :, 1], [0.5, 0.9], axis=0)
        rows.append((d, k, *(f"{a:.2g} ({b:.2g})" for a, b in zip(typical, bad, strict=True))))
    axes[0].legend(fontsize=7)
    return axes, table(["d", "k", *map(str.capitalize, _WAYS)], rows).replace("pcf", "PCF")
