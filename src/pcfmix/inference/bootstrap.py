"""The parametric-bootstrap likelihood-ratio test of k components against k + 1."""

import numpy as np

from pcfmix.data.histogram import Histogram
from pcfmix.data.model import as_mixture
from pcfmix.data.observations import Observations, observe
from pcfmix.data.simulation import Lattice
from pcfmix.estimators.likelihood.maximise import summary_cells
from pcfmix.estimators.likelihood.newton import new_work
from pcfmix.estimators.likelihood.search import search
from pcfmix.estimators.likelihood.starts import first_starts
from pcfmix.inference.assessment import LikelihoodAssessment
from pcfmix.inference.goodness import bin_probabilities

_RUNS = 99
_ENOUGH_EXCEEDANCES = 8  # then the p-value is clearly large, and the runs stop


def bootstrap_p_value(smaller: LikelihoodAssessment, larger: LikelihoodAssessment) -> float:
    """How often data from the smaller fit would favour one more component by this much."""
    observed = larger.maximum.score - smaller.maximum.score
    theta, model, source = smaller.maximum.theta, smaller.model, smaller.source
    k = len(theta)
    if k < smaller.origins.size or observed <= 0:
        return 1.0
    generator = np.random.default_rng(k)
    lattice, cells, work = Lattice(as_mixture(theta)), summary_cells(k + 1), new_work(k + 2)

    def draw() -> Observations:
        if not isinstance(source, Histogram):
            return lattice.draw(round(source.weights.sum()), generator, cells)
        bins = Histogram(smaller.frame.inward(source.edges), source.counts)
        counts = generator.multinomial(round(source.n), bin_probabilities(bins, lattice.mixture))
        _, summary, frame = observe(Histogram(bins.edges, counts), cells)
        return summary.in_units_of(frame)

    exceedances = 0
    for run in range(1, _RUNS + 1):
        data = draw()
        if data.values.size <= k + 1:  # too few occupied bins to fit, so no evidence either way
            exceedances += 1
        else:
            scores = search(
                data, model, k + 1, [*first_starts(data, model, k + 1), theta], work
            ).scores
            exceedances += bool(scores[k + 1, 0] > scores[k, 0] + observed)
        if exceedances == _ENOUGH_EXCEEDANCES:
            return exceedances / run  # Besag and Clifford's sequential p-value
    return (exceedances + 1) / (_RUNS + 1)
