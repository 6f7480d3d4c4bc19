import numpy as np

from pcfmix._compiled.jit import kernel
from pcfmix._compiled.simd import add_powers, exp, log


@kernel
def apply(x, exps, logs):
    for i in range(x.size):
        exps[i], logs[i] = exp(x[i]), log(abs(x[i]))


@kernel
def accumulate(table, rows, weights, offsets):
    for i in range(rows.size):
        add_powers(table, rows[i], weights[i], offsets[i])


def test_exp_and_log_agree_with_libm():
    generator = np.random.default_rng(0)
    x = np.r_[generator.uniform(-300, 700, 50_000), -(10 ** generator.uniform(-300, 2, 50_000))]
    exps, logs = np.empty((2, x.size))
    apply(x, exps, logs)
    np.testing.assert_allclose(exps, np.exp(x), rtol=5e-16)
    np.testing.assert_allclose(logs, np.log(np.abs(x)), rtol=7e-16)


def test_exp_is_zero_far_below():
    exps, logs = np.empty((2, 3))
    apply(np.array([-301.0, -1e300, -np.inf]), exps, logs)
    assert exps.tolist() == [0, 0, 0]


def test_add_powers():
    table = np.zeros((3, 4))
    accumulate(table, np.array([2, 0, 2]), np.array([1.0, 2.0, 3.0]), np.array([2.0, -3.0, 0.5]))
    assert table.tolist() == [[2, -6, 18, -54], [0, 0, 0, 0], [4, 3.5, 4.75, 8.375]]
