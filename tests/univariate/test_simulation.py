import numpy as np
import pytest

import pcfmix as pm
from pcfmix.data.evidence import Setup
from pcfmix.model.model import FREE
from pcfmix.model.prediction import Lattice
from pcfmix.model.rules import Frame, Rules, as_theta
from pcfmix.univariate.simulator import DRAWING_DETAIL, Simulator
from pcfmix.univariate.solver.newton import Iterate


@pytest.mark.parametrize(
    "mixture",
    [pm.Mixture([0]), pm.Mixture([0, 1, 1e4], [1, 1e-5, 3], [5, 1, 2]), pm.Mixture(np.arange(12))],
)
def test_a_lattice_has_the_averages_of_its_mixture(mixture):
    lattice = Lattice(mixture)
    shares = mixture.posterior(lattice.values) * lattice.probabilities[:, None]
    z = (lattice.values[:, None] - mixture.means) / mixture.sigmas
    for power, moment in enumerate([1, 0, 1, 0, 3]):
        np.testing.assert_allclose((shares * z**power).sum(0) / mixture.weights, moment, atol=1e-8)


@pytest.mark.parametrize("n", [500, 10**12])
def test_draws_have_the_noise_of_real_samples(n):
    truth = Iterate(as_theta(pm.Mixture([3, 5])), np.zeros(3), Rules(FREE, 0.0, False))
    simulator = Simulator(truth, Setup(), Frame(0.0, 1.0), DRAWING_DETAIL)
    generator = np.random.default_rng(0)
    draws = [simulator.draw(n, generator, 32) for _ in range(1000)]
    errors = [(draw.weights @ draw.values / n - 4) * np.sqrt(n / 2) for draw in draws]
    assert abs(np.mean(errors)) < 0.1
    assert np.std(errors) == pytest.approx(1, abs=0.07)
