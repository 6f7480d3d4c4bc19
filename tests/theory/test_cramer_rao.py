import numpy as np
import pytest

from pcfmix import Mixture, theory
from tests.theory.mixtures import exact_bound, mixture_a


def labelled(mixture):
    """The variances that values with known labels would give."""
    w, s = mixture.weights, mixture.sigmas
    return np.column_stack([w * (1 - w), s**2 / w, s**2 / (2 * w)]).ravel()


def test_every_entry_against_mpmath():
    mixture = Mixture([-1, 0.5, 3], [0.7, 1.0, 1.4], [0.2, 0.5, 0.3])
    order = [1, 4, 7, 2, 5, 8, 0, 3]
    bound = theory.parameter_covariance(mixture)
    assert bound[np.ix_(order, order)] == pytest.approx(exact_bound(mixture, True), rel=1e-8)
    assert bound[::3].sum(axis=0) == pytest.approx(np.zeros(9), abs=1e-9)  # weights sum to 1


def test_a_cluster_that_defeats_direct_inversion():
    mixture = Mixture(mixture_a(0.01))
    bound = theory.cramer_rao(mixture, sigma=1, weights="equal")
    assert np.diag(bound) == pytest.approx(np.diag(exact_bound(mixture, False)), rel=1e-5)


@pytest.mark.parametrize(
    ("mixture", "tolerance"),
    [
        (Mixture([0, 1e15, 1e100], [1, 1e-6, 1e6], [0.2, 0.3, 0.5]), 1e-10),
        (Mixture([0, 0.3], [1, 1e-6], [0.6, 0.4]), 1e-3),
        (Mixture([0, 0], [1e-100, 1e100]), 1e-10),
        (Mixture([5], 3), 1e-10),
    ],
)
def test_components_that_barely_overlap_are_as_good_as_labelled(mixture, tolerance):
    variances = np.diag(theory.parameter_covariance(mixture))
    assert variances == pytest.approx(labelled(mixture), rel=tolerance, abs=0)


def test_given_parameters_have_zeros():
    mixture = Mixture([0, 2], [1, 2], [0.3, 0.7])
    bound = theory.parameter_covariance(mixture, sigma=[None, 2.0], weights=[0.3, 0.7])
    assert list(np.flatnonzero(bound.any(axis=0))) == [1, 2, 4]
    information = np.linalg.inv(exact_bound(mixture, True))[:3, :3]
    assert np.diag(bound)[[1, 4, 2]] == pytest.approx(np.diag(np.linalg.inv(information)))


def test_only_what_is_not_identifiable_is_infinite():
    twins = np.diag(theory.parameter_covariance(Mixture([0, 0, 50]), sigma=1.0))
    assert twins == pytest.approx([np.inf, np.inf, 0] * 2 + [2 / 9, 3, 0])
    absent = np.diag(theory.parameter_covariance(Mixture([0, 90], 1, [1, 0])))
    assert absent == pytest.approx([0, 1, 0.5, 0, np.inf, np.inf])


@pytest.mark.parametrize("means", [[-2, 0.5, 1.5], mixture_a(0.1), [0, 1, 40]])
def test_scores_projected_on_polynomials_give_the_closed_form(means):
    projected = theory.parameter_covariance(
        Mixture(means), sigma=1, weights="equal", method="moments"
    )
    assert projected[1::3, 1::3] == pytest.approx(theory.moment_covariance(means), rel=1e-6)
