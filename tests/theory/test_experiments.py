"""The measuring device of the experiments, on cases whose answer is known."""

import math

import numpy as np
import pytest

from experiments import projection
from experiments.simulate import PAPER, Goal, from_gaps, measured_need, predicted_need
from pcfmix import Mixture


def test_one_mean_needs_the_textbook_size():
    textbook = (1.96 / 0.01) ** 2
    assert predicted_need(Mixture([0]), PAPER, Goal(0.01)) == pytest.approx(textbook, rel=0.03)
    assert measured_need(Mixture([0]), PAPER, Goal(0.01), 1000) == pytest.approx(textbook, rel=0.15)


def test_the_measurement_does_not_echo_the_prediction():
    # In so close a pair, each root errs by the square root of the error in the variance.
    pair, goal = from_gaps(0.002), Goal(0.1)
    expected = 2 * (1.645 / 0.1**2) ** 2
    assert measured_need(pair, PAPER, goal, 1000) == pytest.approx(expected, rel=0.35)
    assert predicted_need(pair, PAPER, goal) > 1000 * expected


def test_a_need_beyond_reach_is_not_reported():
    assert math.isnan(measured_need(from_gaps(1e-3, 1e-3), PAPER, Goal(1e-4)))


def test_the_chosen_direction_places_the_means():
    (_, error), *_ = projection.trial(np.random.default_rng(0), 3, 3)
    assert error < 0.05
