"""The verdict, the test of k and the planner know how the values were recorded."""

import numpy as np
import pytest

import pcfmix as pm
from tests.univariate import cases

WAYS = ["window", "censor", "rounding", "errors", "all but rounding"]


@pytest.mark.parametrize("way", WAYS)
def test_a_pilots_plan_agrees_with_its_own_errors(way):
    x, options = cases.recorded(way, 100_000, np.random.default_rng(0))
    fit = pm.fit(x, 2, **options)
    precision = pm.plan(fit, n=100 * fit.n).precision
    assert 1.9 < precision / (fit.stderr.means.max() / 10) < 2.35


def test_a_simulated_plan_is_met_by_real_samples():
    generator = np.random.default_rng(1)
    plan = pm.plan(cases.TRUTH, 0.4, 0.8, window=(-0.5, None), step=0.25)
    assert plan.basis == "simulation" and "cut off" in plan.assumption
    met = 0
    for _ in range(200):
        x = (4 * cases.TRUTH.sample(2 * plan.n, generator)).round() / 4
        fit = pm.fit(x[x >= -0.5][: plan.n], 2, window=(-0.5, None))
        met += np.abs(fit.means - cases.TRUTH.means).max() < 0.4
    assert 0.7 < met / 200 < 0.9


def test_knowing_more_takes_fewer_values():
    mixture = pm.Mixture([0, 2.5, 5], 1, [3, 2, 1])
    free, ladder = (pm.plan(mixture, 0.01, means=means).n for means in ("free", "ladder"))
    assert ladder < free > pm.plan(mixture, 0.01, sigma=[1, None, None]).n
    with pytest.raises(pm.InputError, match="means is 'ladder'"):
        pm.plan(pm.Mixture([0, 1, 5]), 0.1, means="ladder")


@pytest.mark.parametrize("way", WAYS)
def test_k_is_chosen_and_tested_and_the_fit_is_not_called_poor(way):
    generator = np.random.default_rng(2)
    x, options = cases.recorded(way, 3000, generator)
    selection = pm.select(x, range(1, 4), **options)
    assert selection.k == 2 and selection.p_value(2) == 0.01 < selection.p_value(3)
    assert selection.best.resolved.all() and not selection.fits[3].resolved.all()
    samples = (cases.recorded(way, 3000, generator) for _ in range(40))
    p_values = [pm.fit(x, 2, **options).goodness_of_fit for x, options in samples]
    assert 0.35 < np.mean(p_values) < 0.65
