"""Many small groups, each of one component: the maximum is several errors from the truth."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pcfmix.joint import problem as solve
from tests.joint import oracle
from tests.joint.test_maximum import joint
from tests.notes import codes, warns

GAP = 2.0


def pure_groups(count, n, seed=0):
    return np.random.default_rng(seed).normal(GAP * (np.arange(count)[:, None] % 2), 1, (count, n))


def errors_off(fits, means, sigmas):
    truth = np.array([0, GAP]) if means.ndim == 1 else np.array([[0, 0], [GAP, 0]])
    return np.abs([(means - truth) / fits.stderr.means[0], (sigmas - 1) / fits.stderr.sigmas[0]])


@pytest.mark.parametrize("case", ["plain", "window", "censor", "rounded", "columns"])
def test_the_estimates_are_within_their_errors_of_the_truth(case):
    values = pure_groups(600, 40)
    options = {"window": {"window": (-1.5, 4)}, "censor": {"censor": (-1, 3)}}.get(case, {})
    if case == "rounded":
        values = (2 * values).round() / 2
    elif case == "columns":
        values = np.dstack([values, np.random.default_rng(1).normal(size=values.shape)])
        options = {"sigma": "shared"}
    fits = joint(values, **options)
    assert errors_off(fits, fits.means[0], fits.sigmas[0]).max() < 2.7
    assert "corrected" in codes(fits)
    shared = fits.solution.shared
    biased = shared.surface.outward(shared.maximum.peaks)[0]
    assert errors_off(fits, *np.squeeze(np.split(biased[:, :4], 2, axis=1))).max() > 3


def test_the_weights_are_the_best_for_the_corrected_peaks():
    values = pure_groups(100, 40)
    fits = pickle.loads(pickle.dumps(joint(values)))
    assert "corrected" in codes(fits[0])
    for group in range(6):

        def loglik(share, own=values[[group]]):
            return oracle.loglik(own, oracle.pairs(share), fits.means[0], fits.sigmas[0])

        assert fits.weights[group, 1] == pytest.approx(
            oracle.maximum(loglik, [0.5], 1)[0][0], abs=1e-3
        )


def test_order_and_units_change_nothing():
    values = pure_groups(100, 40)
    fits, other = joint(values), joint(1e6 * (values[::-1, ::-1] + 50))
    assert_allclose(other.means[0] / 1e6 - 50, fits.means[0], atol=1e-4)
    assert_allclose(other.stderr.sigmas[0] / 1e6, fits.stderr.sigmas[0], rtol=1e-3)
    assert_allclose(other.weights[::-1], fits.weights, atol=1e-3)


def test_errors_follow_their_components_when_these_are_sorted():
    values = pure_groups(100, 40)
    values[1::2] = GAP + 0.5 * (values[1::2] - GAP)
    for order in (1, -1):
        fits = joint(order * values)
        assert "corrected" in codes(fits)
        assert_allclose(fits.stderr.means[0, ::order], np.array([1, 0.5]) / 2000**0.5, rtol=0.4)


def test_a_correction_that_fails_is_a_warning(monkeypatch):
    monkeypatch.setattr(solve, "unbiased", lambda *_: None)
    with warns("biased"):
        joint(pure_groups(40, 40))


def test_long_groups_are_read_again_for_a_peak_that_their_summaries_blur():
    rng = np.random.default_rng(2)
    parts = [np.append(rng.normal(0, 1, 20_000), rng.normal(0.5, 1e-4, n)) for n in (300, 900)]
    fits = joint(parts)
    expected = oracle.loglik(parts, fits.weights, fits.means[0], fits.sigmas[0])
    assert fits.total_loglik == pytest.approx(expected, abs=0.05)
    assert fits.sigmas[0, 1] == pytest.approx(1e-4, rel=0.1)
