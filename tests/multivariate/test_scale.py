import numpy as np
import pytest
from sklearn import mixture

import pcfmix as pm
from pcfmix.data.screening import survey
from pcfmix.multivariate.solver import climb
from pcfmix.sklearn import GaussianMixture
from tests.multivariate import oracles

RNG = np.random.default_rng(2)
X, _ = oracles.draw(RNG, 1500, *oracles.random_mixture(RNG, 3, 4, spread=7))


def test_the_chosen_fit_is_as_good_as_one_asked_for():
    chosen = pm.select(X, sigma="free")
    assert chosen.k == 4
    assert chosen.best.loglik > pm.fit(X, 4).loglik - 1e-6
    assert (np.diff([fit.loglik for fit in chosen.fits.values()])[:4] > 0).all()


def test_sixty_four_components_are_found():
    means = 9.0 * np.indices((4, 4, 4)).reshape(3, -1).T
    fit = pm.fit(pm.Mixture(means).sample(8000, 0), 64)
    assert np.abs(fit.means[:, None] - means).max(axis=2).min(axis=0).max() < 0.5


def test_the_sample_grows_to_what_the_model_needs(monkeypatch):
    for name in ("_KEPT_CELLS", "_FEWEST_KEPT"):
        monkeypatch.setattr(survey, name, 6)
    assert pm.fit(X, 2).n == len(X)


def test_steps_on_another_thread_change_nothing(monkeypatch):
    plain = pm.fit(X[:300], 2)
    monkeypatch.setattr(climb, "_LONGEST_STEP", 0)
    assert pm.fit(X[:300], 2).loglik == plain.loglik


@pytest.mark.filterwarnings("ignore:A covariance is singular")
@pytest.mark.parametrize("kind", ["rounded", "piled", "scattered"])
def test_the_estimator_fits_an_awkward_column_from_its_sketch(kind):
    x = pm.Mixture([50, 54, 61], [1, 1.4, 0.8], [2, 5, 3]).sample(60_000, 0)
    scattered = np.r_[x, np.random.default_rng(0).uniform(-1000, 1000, 600)]
    rows = {"rounded": x.round(1), "piled": x.clip(50), "scattered": scattered}[kind][:, None]
    ours = GaussianMixture(3).fit(rows)
    assert ours.fit_.means.ndim == 1 and ours.fit_.n == len(rows)
    assert ours.lower_bound_ == pytest.approx(ours.score(rows), abs=1e-5)
    theirs = mixture.GaussianMixture(3, random_state=0).fit(rows)
    assert ours.score(rows) > theirs.score(rows) - 1e-5
