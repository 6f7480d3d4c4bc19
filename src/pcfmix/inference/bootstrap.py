"""The parametric-bootstrap likelihood-ratio test of k components against k + 1."""

import numpy as np

from pcfmix.data.histogram import Histogram
from pcfmix.data.model import as_mixture
from pcfmix.data.observations import Observations, observe
from pcfmix.data.simulation import DRAWING_DETAIL, Lattice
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
    theta, model, source = smaller.maximum.theta, smaller.model, smaller.source
    k = len(theta)
    if k < smaller.origins.size or len(larger.maximum.theta) <= k:
        return 1.0
    lattice = Lattice(as_mixture(theta), DRAWING_DETAIL)
    cells, work = summary_cells(k + 1, smaller.n), new_work(k + 2)

    def gain(data: Observations) -> float:
        """The statistic, found by one and the same search for real and simulated data."""
        if data.values.size <= k + 1:  # too few occupied bins to fit: count it against the test
            return np.inf
        scores = search(data, model, k + 1, [*first_starts(data, model, k + 1), theta], work).scores
        return float(scores[k + 1, 0] - scores[k, 0])

    def draw(generator: np.random.Generator) -> Observations:
        if not isinstance(source, Histogram):
            return lattice.draw(round(smaller.n), generator, cells)
        bins = Histogram(smaller.frame.inward(source.edges), source.counts)
        counts = generator.multinomial(round(smaller.n), bin_probabilities(bins, lattice.mixture))
        _, summary, frame = observe(Histogram(bins.edges, counts), cells)
        return summary.in_units_of(frame)

    observed = gain(observe(source, cells)[1])
    # Seeded by the data, so that different data sets do not share one simulation's luck.
    generator = np.random.default_rng(round(100 * min(abs(observed), 1e6)))
    exceedances = 0
    for run in range(1, _RUNS + 1):
        exceedances += gain(draw(generator)) >= observed
        if exceedances == _ENOUGH_EXCEEDANCES:
            return exceedances / run  # Besag and Clifford's sequential p-value
    return (exceedances + 1) / (_RUNS + 1)
