import pickle

import numpy as np
import pytest

from pcfmix.data.family import SHAPES, Family
from pcfmix.data.model import FREE, SHARED
from pcfmix.data.rows import array_rows
from pcfmix.estimators.multivariate.climb import Climber
from pcfmix.estimators.multivariate.layout import Setting, new_columns, pack, unpack
from pcfmix.estimators.multivariate.passes import Pass
from tests.multivariate import oracles


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [2, 3, 7, 19])
def test_the_first_step_is_the_textbook_em_step(d, shape, shared, gaps):
    rng = np.random.default_rng(d)
    weights, means, covariances = oracles.random_mixture(rng, d, 3)
    x, _ = oracles.draw(rng, 601, weights, means, covariances)
    counts = rng.integers(0, 4, len(x)).astype(float)
    if gaps:
        x[:60, 1:][rng.random((60, d - 1)) < 0.3] = np.nan
    covariances = oracles.reduced(covariances[[0, 0, 0]] if shared else covariances, shape)
    family = Family(d, SHAPES.index(shape), SHARED if shared else FREE, False)
    setting = Setting(family, new_columns(np.zeros(d), np.ones(d)))
    rows, start = array_rows(x, counts), pack(family, weights, means, covariances)

    def measure(theta):
        return rows.total(pickle.loads(pickle.dumps(Pass(setting, gaps, theta))))

    summit = Climber(setting, 3, 5).climb(measure, start, 0.0, 2)
    expected = oracles.em_step(x, counts, weights, means, covariances, shape, shared)
    for found, wanted in zip(unpack(family, summit.theta), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-9)
    repeated = x.repeat(counts.astype(int), axis=0)
    assert summit.loglik == pytest.approx(oracles.loglik(repeated, *expected), rel=1e-11)
