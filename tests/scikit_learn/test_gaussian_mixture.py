import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import mixture
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pcfmix as pm
from pcfmix.sklearn import GaussianMixture
from tests.multivariate import oracles
from tests.notes import warns

TYPES = ["full", "tied", "diag", "spherical"]
ATTRIBUTES = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
RNG = np.random.default_rng(0)
TRUTH = oracles.random_mixture(RNG, 3, 3, spread=7)
X, LABELS = oracles.draw(RNG, 900, *TRUTH)


@pytest.mark.filterwarnings("ignore::pcfmix.FitWarning")
@parametrize_with_checks([GaussianMixture(covariance_type=kind) for kind in TYPES])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("columns", [slice(None), [0]])
@pytest.mark.parametrize("kind", TYPES)
def test_it_is_a_fixed_point_of_the_original(kind, columns):
    x = X[:, columns]
    ours = GaussianMixture(3, covariance_type=kind).fit(x)
    theirs = mixture.GaussianMixture(
        3,
        covariance_type=kind,
        reg_covar=0,
        weights_init=ours.weights_,
        means_init=ours.means_,
        precisions_init=ours.precisions_,
    ).fit(x)
    for name in ATTRIBUTES:
        assert getattr(ours, name).shape == getattr(theirs, name).shape
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-3)
    assert ours.bic(x) == pytest.approx(theirs.bic(x)) == pytest.approx(ours.fit_.bic)
    assert ours.lower_bound_ == pytest.approx(ours.score(x))
    default = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(x)
    assert ours.score(x) >= default.score(x) - 1e-9
    assert ours.fit_.means.ndim == (1 if columns == [0] else 2)
    assert ours.sample(5)[0].shape == (5, x.shape[1])


def test_it_works_in_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), GaussianMixture())
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}, cv=3).fit(X)
    assert search.best_params_ == {"gaussianmixture__n_components": 3}
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert (copy.predict(X) == clone(copy).fit_predict(X)).all()
    assert copy[-1].fit_.resolved.all()


@pytest.mark.parametrize("kind", TYPES)
def test_a_chosen_reg_covar_and_start_give_the_originals_answer(kind):
    options = {"covariance_type": kind, "reg_covar": 0.3, "means_init": TRUTH[1].tolist()}
    ours = GaussianMixture(3, **options).fit(X)
    theirs = mixture.GaussianMixture(3, tol=1e-12, max_iter=999, random_state=0, **options).fit(X)
    for name in ATTRIBUTES:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    assert isinstance(ours.means_init, list)


def test_steps_are_limited_from_a_given_start():
    start = TRUTH[1] + 1
    np.testing.assert_allclose(
        GaussianMixture(3, means_init=start, max_iter=0).fit(X).means_, start
    )
    model, scores = GaussianMixture(3, means_init=start, max_iter=1, warm_start=True), []
    for _ in range(2):
        with pytest.warns(ConvergenceWarning):
            scores.append(model.fit(X).score(X))
    assert scores[0] < scores[1]
    assert (model.n_iter_, len(model.lower_bounds_), model.converged_) == (1, 1, False)


def test_collinear_columns_are_fitted_with_a_warning():
    table = pd.DataFrame(X, columns=["a", "b", "c"]).eval("total = a + b")
    with warns("singular", match="'a', 'b' and 'total'.*reg_covar"):
        model = GaussianMixture(3).fit(table)
    assert np.linalg.eigvalsh(model.covariances_)[:, 0] == pytest.approx(1e-6, rel=1e-3)
    np.testing.assert_allclose(model.weights_, GaussianMixture(3).fit(X).weights_, atol=1e-3)
    with pytest.raises(ValueError, match="reg_covar"):
        GaussianMixture(3, reg_covar=0).fit(table)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("rows", [np.ones((9, 1)), np.ones((9, 2)), np.eye(2).repeat(5, axis=0)])
def test_fewer_distinct_rows_than_components(rows, kind):
    with pytest.warns(pm.FitWarning):
        model = GaussianMixture(3, covariance_type=kind).fit(rows)
    np.testing.assert_allclose(model.means_[model.predict(rows)], rows, atol=1e-6)


def test_shares_serve_as_weights_and_offsets_cost_no_digits():
    plain = GaussianMixture(3, covariance_type="diag").fit(X)
    moved = clone(plain).fit(X + 1e9, sample_weight=np.full(len(X), 1 / len(X)))
    np.testing.assert_allclose(moved.score_samples(X + 1e9), plain.score_samples(X), atol=1e-3)


def test_the_fit_of_one_column_prints_on_the_general_path():
    x = np.random.default_rng(0).normal(size=(300, 1)) + 5 * (np.arange(300) % 2)[:, None]
    assert "from 300 values" in str(GaussianMixture(2, reg_covar=1e-3).fit(x).fit_)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("given", ["w", "m", "p", "wm", "wp", "mp", "wmp"])
def test_every_documented_starting_value(d, kind, given):
    rows = pm.Mixture(np.outer([0, 5], np.ones(d)), weights=[0.6, 0.4]).sample(500, 0)
    precisions = {
        "full": [np.eye(d)] * 2,
        "tied": np.eye(d),
        "diag": [[1] * d] * 2,
        "spherical": [1, 1],
    }
    starts = {
        "weights_init": [0.5, 0.5],
        "means_init": [[0] * d, [5] * d],
        "precisions_init": precisions[kind],
    }
    options = {name: value for name, value in starts.items() if name[0] in given}
    options |= {"covariance_type": kind, "tol": 1e-9, "random_state": 0}
    ours, theirs = (
        made(2, **options).fit(rows) for made in (GaussianMixture, mixture.GaussianMixture)
    )
    assert ours.score(rows) == pytest.approx(theirs.score(rows), abs=1e-6)


def test_a_bad_starting_value_is_refused_as_scikit_learn_does():
    with pytest.raises(ValueError, match="should be normalized"):
        GaussianMixture(2, weights_init=[0.5, 0.6]).fit(np.eye(4)[:, :2])
