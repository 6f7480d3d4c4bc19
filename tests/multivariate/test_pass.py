import pickle

import numpy as np
import pytest

from pcfmix.data.rows import array_rows
from pcfmix.model.model import FREE, SHARED, Model
from pcfmix.multivariate.solver import layout, passes
from pcfmix.multivariate.solver.climb import Climber
from pcfmix.multivariate.solver.layout import Setting, new_columns, pack, unpack
from pcfmix.multivariate.solver.passes import Pass, Sweeper
from tests.multivariate import oracles


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("shape", ["full", "diag", "spherical"])
@pytest.mark.parametrize("d", [2, 3, 7, 19])
def test_the_first_step_is_the_textbook_em_step(d, shape, shared, gaps):
    rng = np.random.default_rng(d)
    weights, means, covariances = oracles.random_mixture(rng, d, 3)
    x, _ = oracles.draw(rng, 601, weights, means, covariances)
    counts = rng.integers(0, 4, len(x)).astype(float)
    if gaps:
        x[:60, 1:][rng.random((60, d - 1)) < 0.3] = np.nan
        x[60:100, 0] = x[90:130, 2::2] = np.nan  # common patterns take another kernel
    covariances = oracles.reduced(covariances[[0, 0, 0]] if shared else covariances, shape)
    model = Model(SHARED if shared else FREE, shape=shape, d=d)
    setting = Setting(model, new_columns(np.zeros(d), np.ones(d)))
    rows, start = array_rows(x, counts), pack(model, weights, means, covariances)

    def measure(theta):
        return rows.total(pickle.loads(pickle.dumps(Pass(setting, gaps, theta))))

    solution = Climber(setting, 3, 5).climb(measure, start, 0.0, 2)
    expected = oracles.em_step(x, counts, weights, means, covariances, shape, shared)
    for found, wanted in zip(unpack(model, solution.theta), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-9)
    repeated = x.repeat(counts.astype(int), axis=0)
    assert solution.loglik == pytest.approx(oracles.loglik(repeated, *expected), rel=1e-11)


@pytest.mark.parametrize("shape", ["full", "diag", "spherical"])
def test_rows_with_gaps_give_one_answer_by_pattern_singly_and_in_parts(shape, monkeypatch):
    rng = np.random.default_rng(1)
    weights, means, covariances = oracles.random_mixture(rng, 4, 3)
    x, _ = oracles.draw(rng, 9000, weights, means, covariances)
    x[rng.random(x.shape) < [0.5, 0.1, 0.1, 0.02]] = np.nan
    columns = new_columns(rng.normal(size=4), rng.uniform(0.5, 2, 4))
    columns[layout.HIGH, 1], columns[layout.LOG_WIDTH, :4] = means[:, 1].max(), [1, 2, 3, 2]
    model = Model(FREE, shape=shape, d=4)
    setting = Setting(model, columns, has_flat=True)
    theta = pack(model, 0.9 * weights, means, covariances)
    block = array_rows(x, rng.integers(0, 3, len(x))).read(slice(None))

    def measure():
        return Sweeper(setting, True)(block, theta), Sweeper(setting, True).responsibilities(
            block, theta
        )

    by_pattern = measure()
    monkeypatch.setattr(passes, "MOST_PATTERN_COLUMNS", 0)
    monkeypatch.setattr(passes, "_LONGEST_CALL", 1e6)
    for found, wanted in zip(by_pattern, measure(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-8)
