"""The parametric-bootstrap likelihood-ratio test of k components against k + 1."""

import numpy as np

from pcfmix.data.observations import Observations, observe
from pcfmix.data.simulation import DRAWING_DETAIL
from pcfmix.estimators.likelihood.labelled import labelled_maxima
from pcfmix.estimators.likelihood.maximise import summary_cells
from pcfmix.estimators.likelihood.search import search
from pcfmix.estimators.likelihood.starts import first_starts
from pcfmix.estimators.likelihood.work import new_work
from pcfmix.inference.likelihood.assessment import LikelihoodAssessment
from pcfmix.inference.likelihood.simulator import Simulator
from pcfmix.inference.sequential import sequential_p_value


def bootstrap_p_value(smaller: LikelihoodAssessment, larger: LikelihoodAssessment) -> float:
    """How often data from the smaller fit would favour one more component by this much."""
    evidence, truth = smaller.evidence, smaller.maximum.spot
    rules, k = truth.rules, len(truth.theta)
    if k < smaller.origins.size or len(larger.maximum.theta) <= k:
        return 1.0
    simulator = Simulator(truth, evidence.setup, smaller.frame, DRAWING_DETAIL)
    cells, work = summary_cells(k + 1, evidence.n), new_work(k + 2)

    def gain(data: Observations) -> float:
        """The statistic, found by one and the same search for real and simulated data."""
        if data.values.size <= k + 1:  # too few occupied bins to fit: count it against the test
            return np.inf
        if rules.is_labelled:
            few, more = (labelled_maxima(data, r, work) for r in (rules, larger.maximum.rules))
            return more[0].score - few[0].score if few and more else np.inf
        starts = [*first_starts(data, rules, k + 1), truth.theta]
        scores = search(data, rules, k + 1, starts, work).scores
        return float(scores[k + 1, 0] - scores[k, 0])

    observed = gain(observe(evidence, cells, smaller.frame)[1])
    n = round(evidence.n)
    return sequential_p_value(observed, lambda generator: gain(simulator.draw(n, generator, cells)))
