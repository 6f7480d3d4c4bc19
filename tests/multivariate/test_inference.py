import numpy as np
import pytest

import pcfmix as pm
from pcfmix.inference.diagnose import Doubt
from pcfmix.multivariate.information import Information
from tests.multivariate import oracles
from tests.notes import codes

PAIR = pm.Mixture(
    [[0, 0], [2.5, 1]], weights=[0.35, 0.65], covariances=[[[1, 0.4], [0.4, 1]], np.diag([1, 2])]
)


def errors_by_differences(x, fit):
    """From the Hessian of the oracle's log-likelihood, in the reported parameters."""
    centre = np.concatenate([fit.weights[:1], *fit.means, *fit.sigmas, fit.covariances[:, 0, 1]])

    def loglik(at):
        sigmas, crosses = at[5:9].reshape(2, 2), at[9:]
        matrices = [[[a * a, c], [c, b * b]] for (a, b), c in zip(sigmas, crosses, strict=True)]
        return oracles.loglik(x, [at[0], 1 - at[0]], at[1:5].reshape(2, 2), np.array(matrices))

    steps = 1e-3 * np.eye(centre.size)
    hessian = np.zeros_like(steps)
    for i, j in zip(*np.triu_indices(centre.size), strict=True):
        ends = (
            a * b * loglik(centre + a * steps[i] + b * steps[j]) for a in (1, -1) for b in (1, -1)
        )
        hessian[i, j] = hessian[j, i] = sum(ends) / 4e-6
    return np.sqrt(np.diag(np.linalg.inv(-hessian)))


def listed(errors):
    return np.concatenate(
        [errors.weights[:1], *errors.means, *errors.sigmas, errors.covariances[:, 0, 1]]
    )


@pytest.mark.parametrize("missing", [0, 0.1])
def test_errors_are_those_of_the_observed_information(missing):
    x = PAIR.sample(1000, 0)
    x[np.random.default_rng(0).random(x.shape) < missing] = np.nan
    fit = pm.fit(x, 2, shape="full")
    np.testing.assert_allclose(listed(fit.stderr), errors_by_differences(x, fit), rtol=2e-3)


@pytest.mark.parametrize("options", [{}, {"sigma": "shared"}, {"shape": "spherical"}])
def test_models_too_large_for_a_matrix_get_errors_from_refits(monkeypatch, options):
    x = PAIR.sample(4000, 1)
    exact = listed(pm.fit(x, 2, **options).stderr)
    monkeypatch.setattr(Information, "is_affordable", False)
    np.testing.assert_allclose(listed(pm.fit(x, 2, **options).stderr), exact, rtol=0.35)


@pytest.mark.parametrize("gap", [1.2, 3])
def test_errors_from_a_sample_of_the_rows_match_those_from_all(gap, monkeypatch):
    x = pm.Mixture([[0, 0], [gap, 1]], weights=[0.3, 0.7]).sample(300_000, 0)
    fit = pm.fit(x, 2, sigma="shared")
    monkeypatch.setattr("pcfmix.data.screening.survey._MOST_KEPT", len(x))
    whole = pm.fit(x, 2, sigma="shared")
    np.testing.assert_allclose(listed(fit.stderr), listed(whole.stderr), rtol=0.08)
    assert fit.resolved.all() and whole.resolved.all()


def test_intervals_cover_the_truth():
    truth = pm.Mixture([[0, 0], [4, 1]], [[1, 2], [1, 1]], [0.3, 0.7])
    covered = []
    for seed in range(60):
        limits = pm.fit(truth.sample(500, seed), 2).intervals()
        for name in ("weights", "means", "sigmas"):
            low, high = np.moveaxis(getattr(limits, name), -1, 0)
            covered += [*((low < getattr(truth, name)) & (getattr(truth, name) < high)).flat]
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.filterwarnings("ignore::pcfmix.FitWarning")
@pytest.mark.parametrize(("d", "n"), [(2, 500), (6, 500), (2, 50_000)])
def test_a_split_of_one_gaussian_is_not_resolved(d, n):
    fits = [pm.fit(np.random.default_rng(seed).normal(size=(n, d)), 2) for seed in range(4)]
    assert not any(fit.resolved.any() for fit in fits)
    assert codes(fits[0])[-1] in (*Doubt, "sample_size")


def test_components_that_differ_only_in_tilt_are_resolved():
    cross = pm.Mixture(np.zeros((2, 2)), covariances=[[[1, 0.9], [0.9, 1]], [[1, -0.9], [-0.9, 1]]])
    assert pm.fit(cross.sample(1000, 0), 2).resolved.all()


def test_heavy_tails_are_a_poor_fit():
    rng = np.random.default_rng(0)
    assert pm.fit(PAIR.sample(3000, 0), 2).goodness_of_fit > 0.05
    assert codes(pm.fit(rng.standard_t(5, (3000, 3)), 1, background=None))[0] == "poor_fit"


@pytest.mark.parametrize(("sigmas", "word"), [(1.0, "shared"), ([0.5, 1, 1.5], "free")])
def test_select_finds_k_and_the_model(sigmas, word):
    x = pm.Mixture([[0, 0], [5, 0], [2, 5]], sigmas).sample(600, 0)
    selection = pm.select(x, range(1, 6), shape="diag")
    assert (selection.k, selection.best.to_dict()["model"]["sigma"]) == (3, word)
    assert selection.best.shape == "diag" and pm.fit(x).k == 3


def test_the_bootstrap_test_stops_at_the_true_k():
    x = pm.Mixture([[0, 0], [4, 0]]).sample(200, 0)
    selection = pm.select(x, [1, 2, 3], sigma="shared", criterion="test")
    assert (selection.k, selection.p_value(2)) == (2, 0.01)
    assert selection.p_value(3) > 0.05 and "against k - 1" in repr(selection)


def test_a_plan_for_one_component_is_the_textbooks():
    # Both of two independent means are within 2.2365 standard errors 95% of the time.
    assert pm.plan(pm.Mixture([[0, 0]], 3), 0.01).n == pytest.approx(670.95**2, rel=0.01)


@pytest.mark.parametrize("options", [{"sigma": "shared"}, {"sigma": 1.0, "method": "moments"}])
def test_a_plan_keeps_its_promise(options):
    truth, options = pm.Mixture([[0, 0], [2, 1.5]]), options | {"weights": "equal"}
    n = pm.plan(truth, 0.08, 0.8, **options).n
    errors = [pm.fit(truth.sample(n, seed), 2, **options).means - truth.means for seed in range(80)]
    assert 0.68 < np.mean(np.abs(errors).max(axis=(1, 2)) < 0.08) < 0.93
    assert pm.plan(truth, None, 0.8, n=n, **options).precision == pytest.approx(0.08, rel=0.01)


@pytest.mark.filterwarnings("ignore::pcfmix.FitWarning")
def test_a_plan_to_resolve_is_enough_and_not_far_more():
    truth = pm.Mixture([[0, 0], [1.5, 1]], weights=[0.3, 0.7])
    n = pm.plan(truth, confidence=0.9).n
    enough, fewer = (
        np.mean([pm.fit(truth.sample(size, seed), 2).resolved.all() for seed in range(15)])
        for size in (n, n // 4)
    )
    assert enough >= 0.7 > fewer


def test_a_pilot_gives_a_range_and_can_be_replanned():
    pilot = pm.fit(PAIR.sample(2000, 0), 2)
    plan = pm.plan(pilot, 0.02, of="all")
    assert plan.range[0] < pm.plan(PAIR, 0.02, of="all").n < plan.range[1]
    assert "spherical" in pm.plan(pilot, 0.02, shape="spherical").assumption
    with pytest.raises(pm.InputError, match="correlated"):
        pm.plan(PAIR, 0.02, shape="diag")
