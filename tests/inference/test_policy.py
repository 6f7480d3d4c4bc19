"""The contest and `diagnose`, on made-up solvers with known answers."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from pcfmix import InputError
from pcfmix.inference.contest import run_contest
from pcfmix.inference.criteria import RULED_OUT, SOUND, SUSPECT
from pcfmix.inference.diagnose import Doubt, diagnose
from pcfmix.inference.problem import Problem
from pcfmix.model.model import Model, as_model

FREE = as_model("free", "free")


class Found(NamedTuple):
    model: Model
    k: int
    loglik: float
    bic: float
    n: float

    def merit(self, criterion):
        return self.bic


class Table(Problem):
    """Its BIC for each k is given, and is 1,000 + k for any other."""

    def __init__(self, bics, standings=(), n=1000, scouts=False):
        self.bics, self.standings, self.n = bics, dict(standings), n
        self.scouts, self.fitted = scouts, []

    def check(self, model, k):
        if k > self.n:
            raise InputError("too few")

    def _found(self, model, k):
        bic = self.bics.get(k, 1000 + k)
        return Found(model, k, (self.price(model, k) - bic) / 2, bic, self.n)

    def fit(self, model, k, bar=-math.inf):
        self.fitted.append(k)
        return self._found(model, k)

    def standing(self, fit, best):
        return self.standings.get(fit.k, SOUND)

    def scout(self, model, k, most):
        return [self._found(model, size).loglik for size in range(1, k + 1) if self.scouts]


@pytest.mark.parametrize("scouts", [False, True])
@pytest.mark.parametrize(
    ("bics", "standings", "k"),
    [
        ({}, {}, 1),
        ({9: 900}, {}, 9),
        ({9: 900, 12: 800, 15: 700}, {}, 15),  # each is within the look-ahead of the last
        ({2: 900, 3: 890}, {3: SUSPECT}, 2),
        ({2: 900, 3: 800}, {3: SUSPECT}, 3),
        ({2: 900, 3: 100}, {3: RULED_OUT}, 2),
    ],
)
def test_the_contest_takes_the_best_that_may_win(bics, standings, k, scouts):
    assert run_contest(Table(bics, standings, scouts=scouts), [FREE]).best().k == k


def test_a_scout_spares_the_hopeless():
    problem = Table({5: 500}, scouts=True)
    assert run_contest(problem, [FREE]).best().k == 5
    assert sorted(problem.fitted) == [1, 4, 5, 6]


def test_no_more_parameters_are_tried_than_half_the_values():
    assert run_contest(Table({4: 0}, n=16), [FREE]).tried == {1, 2, 3}


def test_each_component_gets_its_gravest_doubt():
    subject = SimpleNamespace(
        counts=np.array([50, 50, 1, 50, 50]),
        signs=lambda: {Doubt.SPARE: [0, 1, 2], Doubt.COPY: [1]},
        compare=lambda points: dict.fromkeys({*points, 3}, Doubt.CROWDED),
    )
    assert diagnose(subject) == {0: Doubt.SPARE, 1: Doubt.COPY, 2: Doubt.LONE, 3: Doubt.CROWDED}
