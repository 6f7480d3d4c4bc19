"""Fits of every family, against likelihoods that are written with SciPy."""

import numpy as np
import pytest
from scipy import stats

import pcfmix as pm
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.surface import STAY, Surface, as_rows, background_row
from pcfmix.univariate.sample import as_sample
from pcfmix.univariate.solver.families import densities
from tests.notes import codes, note
from tests.univariate.family_oracle import TRUTHS, cdf, options_of, terms

EACH = pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)


def exact(truth, x):
    return x, {}, lambda p: np.log(terms(truth, p, x).sum(axis=0)).sum()


def recorded(truth, x):
    """Rounded to halves, seen from one limit up, and censored from another."""
    low, high = np.round(2 * truth.ppf([0.03, 0.95])) / 2
    x = np.round(2 * x) / 2
    values, counts = np.unique(x[x >= low].clip(max=high), return_counts=True)
    upper = np.append(values[:-1] + 0.25, np.inf)

    def loglik(p):
        masses = cdf(truth, p, upper) - cdf(truth, p, values - 0.25)
        return counts @ np.log(masses / (1 - cdf(truth, p, low - 0.25))) + counts[
            :-1
        ].sum() * np.log(2)

    return x, {"window": (low - 0.25, None), "censor": (None, high), "step": 0.5}, loglik


def binned(truth, x):
    edges = np.r_[-np.inf, truth.ppf(np.linspace(0.02, 0.98, 24)), np.inf]
    counts = np.histogram(x, edges)[0]
    return pm.Histogram(edges, counts), {}, lambda p: counts @ np.log(np.diff(cdf(truth, p, edges)))


@EACH
@pytest.mark.parametrize("case", [exact, recorded, binned])
def test_the_maximum_and_its_errors_agree_with_scipy(truth, case):
    data, options, loglik = case(truth, truth.sample(6000, 0))
    fit = pm.fit(data, 2, **options_of(truth), **options)
    found = fit.mixture.parameters
    assert fit.loglik == pytest.approx(loglik(found), abs=1e-4) and fit.loglik > loglik(
        truth.parameters
    )
    moves = [np.outer([1, -1], np.eye(found.shape[1])[0])]
    for field in range(1, found.shape[1]):  # the tails are shared
        moves += [
            np.outer(rows, np.eye(found.shape[1])[field])
            for rows in ([[1, 1]] if field == 3 else np.eye(2))
        ]
    moves = 1e-3 * np.array(moves)
    slopes = np.array([loglik(found + a) - loglik(found - a) for a in moves / 20]) * 10
    curvature = (
        np.array(
            [
                [
                    loglik(found + a - b)
                    + loglik(found - a + b)
                    - loglik(found + a + b)
                    - loglik(found - a - b)
                    for a in moves
                ]
                for b in moves
            ]
        )
        / 4
    )
    assert slopes @ np.linalg.solve(curvature, slopes) < 1e-4
    means = np.array(
        [pm.Mixture.from_parameters(found + a, truth.standard).means - fit.means for a in moves]
    )
    covariance = np.linalg.inv(curvature)
    assert fit.stderr.weights[0] == pytest.approx(1e-3 * covariance[0, 0] ** 0.5, 0.02)
    np.testing.assert_allclose(
        fit.stderr.means, np.sqrt((means.T @ covariance @ means).diagonal()), 0.02
    )
    assert fit.resolved.all() and fit.goodness_of_fit > 0.001 and "sharp_edge" not in codes(fit)


@pytest.mark.parametrize(
    "options", [{}, {"step": 0.5, "window": (0.75, 30.25)}, {"errors": 0.3}], ids=str
)
def test_the_derivatives_are_those_of_the_likelihood(options):
    x = TRUTHS["gamma"].sample(300, 1)
    x = np.round(2 * x) / 2 if "step" in options else x
    evidence = as_sample(x, None, pm.api.options.as_conditions(**options)).evidence
    setup = evidence.setup._replace(background="smooth", support=(0.0, 31.0))
    reading = Reading(evidence._replace(setup=setup))
    kinds = [(kind, kind == densities.GAMMA) for kind in range(densities.BACKGROUND)] + [
        (densities.T, True)
    ]
    rows = [
        as_rows(
            np.array([[-np.log(6), -1.5 if log else 0.25, -0.8 if log else -2.0]]), kind, log, 0.6
        )
        for kind, log in kinds
    ]
    theta = np.vstack([*rows, background_row([-2.0, 0.3, -0.2])])
    surface = Surface(reading.full, pm.fit(x, 1).model, reading.frame)

    def at(change):
        moved = theta.copy()
        moved[:, :5] += change.reshape(-1, 5)
        loglik, size = surface.climb(moved, STAY, False).loglik, 5 * len(theta)
        return (
            loglik,
            surface.room.derivatives[0, -1, :size].copy(),
            np.tril(surface.room.derivatives[0, :size, :size]),
        )

    _, gradient, curvature = at(np.zeros(5 * len(theta)))
    ends = [(at(step), at(-step)) for step in 1e-6 * np.eye(5 * len(theta))]
    np.testing.assert_allclose(
        gradient, [(up[0] - down[0]) / 2e-6 for up, down in ends], 1e-4, 1e-3
    )
    np.testing.assert_allclose(
        curvature, np.tril([(down[1] - up[1]) / 2e-6 for up, down in ends]), 1e-4, 2e-3
    )


def test_a_log_fit_is_the_gaussian_fit_of_the_logarithms():
    r = np.random.default_rng(2)
    shares = r.uniform(0.05, 0.4, 800)
    logs = r.normal(np.log(TRUTHS["log-normal"].sample(800, r)), shares)
    x = np.exp(logs)
    for ours, theirs in (
        ({}, {}),
        ({"sigma": "shared"}, {"sigma": "shared"}),
        ({"sigma": 0.5, "weights": "equal"}, {"sigma": 0.5, "weights": "equal"}),
        ({"errors": shares * x}, {"errors": shares}),
        (
            {"errors": shares * x, "window": (2, None)},
            {"errors": shares, "window": (np.log(2), None)},
        ),
    ):
        fit, plain = pm.fit(x, 2, log=True, **ours), pm.fit(logs, 2, **theirs)
        used = logs[x >= ours.get("window", [0])[0]]
        assert fit.loglik + used.sum() == pytest.approx(plain.loglik, abs=1e-4)
        np.testing.assert_allclose(fit.mixture.parameters, plain.mixture.parameters, 1e-3)
        np.testing.assert_allclose(fit.stderr.medians / fit.medians, plain.stderr.means, 1e-2)
        assert fit.goodness_of_fit == pytest.approx(plain.goodness_of_fit, abs=0.03)


@EACH
def test_a_background_is_flat_in_the_datas_units(truth):
    r, (low, high) = np.random.default_rng(3), truth.ppf([0.001, 0.999])
    x = np.r_[truth.sample(6000, r), r.uniform(low, high, 1500)]
    fit = pm.fit(x, 2, window=(low, high), background="flat", **options_of(truth))
    x, p = x[(x >= low) & (x <= high)], fit.mixture.parameters
    peaks = terms(truth, p, x).sum(axis=0) / np.diff(cdf(truth, p, np.array([low, high])))
    assert fit.loglik == pytest.approx(
        np.log((1 - fit.background) * peaks + fit.background / (high - low)).sum(), abs=1e-3
    )
    assert abs(fit.background - 0.2) < 0.06


@pytest.mark.parametrize(
    "truth",
    [
        TRUTHS["skewed"],
        pm.Mixture(medians=[0.01, 50], scales=[2, 1], log=True),
        pm.Mixture([1, 30], [2, 5], family="gamma"),
    ],
    ids=["skewed", "log", "gamma"],
)
def test_many_values_and_their_sketches_lose_nothing(truth):
    x = truth.sample(400_000, 4)
    for data in (x, pm.sketch(x[:150_000]) + pm.sketch(x[150_000:])):
        fit = pm.fit(data, 2, **options_of(truth))
        assert fit.loglik == pytest.approx(fit.mixture.logpdf(x).sum(), abs=0.5)
        assert (abs(fit.medians - truth.medians) < 4 * fit.stderr.medians).all()


@EACH
def test_units_change_nothing(truth):
    x = truth.sample(500, 5)
    fit = pm.fit(x, 2, **options_of(truth))
    for unit in (1e-100, 3e7):
        other = pm.fit(x * unit, 2, **options_of(truth))
        np.testing.assert_allclose(other.medians / unit, fit.medians, 1e-4)
        assert other.loglik + 500 * np.log(unit) == pytest.approx(fit.loglik, abs=1e-4)


def test_zeros_are_non_detects_or_a_group_of_their_own():
    r = np.random.default_rng(6)
    x = r.lognormal(1, 1, 3000)
    below = pm.fit(np.where(x < 1.5, 0, x), 1, log=True)
    assert "or below" in note(below, "ties") and below.n == 3000 and not below.set_aside
    apart = pm.fit(x * (r.random(3000) > 0.4), 1, log=True)
    assert apart.set_aside["ties"] > 1000
    rounded = pm.fit(x.round(), 1, log=True)
    for fit in (below, apart, rounded):
        assert abs(fit.medians[0] - np.e) < 3 * fit.stderr.medians[0] < 0.3
    assert pm.fit(np.append(x, 0), 1, log=True).n == 3001
    assert pm.fit(np.where(x < 1.5, 0, x)).log


def test_values_below_zero_are_refused_with_a_way_out():
    x = np.append(TRUTHS["gamma"].sample(300, 0), -0.5)
    for options in ({"log": True}, {"family": "gamma"}):
        with pytest.raises(pm.InputError, match=r"1 value was below 0.*window"):
            pm.fit(x, 2, **options)
        assert pm.fit(x, 2, window=(0, None), **options).n == 300
        assert pm.fit(x, 2, censor=(0.3, None), **options).n == 301


def test_a_sentinel_is_set_aside_and_a_heavy_tail_is_not():
    r = np.random.default_rng(7)
    fit = pm.fit(np.append(r.lognormal(0, 0.5, 1000), 1e12))
    assert (fit.k, fit.family, fit.log, fit.set_aside) == (1, "gaussian", True, {"outliers": 1})
    cauchy = pm.fit(r.standard_cauchy(2000), family="t")
    low, high = cauchy.estimates["df"].interval[0]
    assert cauchy.k == 1 and low < 1 < high and not cauchy.set_aside
    assert cauchy.sigmas[0] == np.inf and "no sigma" in note(cauchy, "no_sigma")
    assert "light_tails" in codes(pm.fit(r.random(300), 1, family="t"))


@pytest.mark.parametrize("limit", [-0.5, 0.5])
def test_a_flexible_component_outside_the_window_does_not_replace_two_inside(limit):
    x = pm.Mixture([0, 3]).sample(500, 1)
    fit = pm.fit(x[x > limit], window=(limit, None))
    assert fit.model.standard.is_plain or (fit.medians > limit).all()


def test_skewed_components_have_their_own_tails_only_where_that_pays():
    r = np.random.default_rng(8)
    unlike = np.r_[r.normal(size=3000), stats.johnsonsu(-1, 1, 12).rvs(3000, r)]
    assert np.ptp(pm.fit(unlike, 2, family="skewed").tail) > 0.5
    assert np.ptp(pm.fit(TRUTHS["skewed"].sample(3000, r), 2, family="skewed").tail) == 0
    assert np.ptp(pm.fit(unlike, 2, family="skewed", sigma="shared").sigmas) < 1e-9


@EACH
def test_intervals_and_the_goodness_of_fit_are_calibrated(truth):
    r, held, p_values = np.random.default_rng(9), [], []
    for _ in range(60):
        fit = pm.fit(truth.sample(800, r), 2, **options_of(truth))
        for name in ("weights", "means", "medians", "scales" if truth.log else "sigmas"):
            low, high = getattr(fit.intervals(), name).T
            held.append((low < getattr(truth, name)) & (getattr(truth, name) < high))
        p_values.append(fit.goodness_of_fit)
    assert 0.9 < np.mean(held) < 0.99 and stats.kstest(p_values, "uniform").pvalue > 0.001


@EACH
def test_a_spare_component_is_not_resolved_and_loses_no_likelihood(truth):
    x = truth.sample(600, 10)
    two, three = (pm.fit(x, k, **options_of(truth)) for k in (2, 3))
    assert three.loglik > two.loglik - 1e-6 and two.resolved.all() and not three.resolved.all()


@pytest.mark.parametrize("name", ["log-normal", "skewed"])
def test_a_plan_foretells_the_precision(name):
    truth, r = TRUTHS[name], np.random.default_rng(11)
    precision = pm.plan(truth, confidence=0.8, n=1500).precision
    fits = (pm.fit(truth.sample(1500, r), 2, **options_of(truth)) for _ in range(100))
    assert 0.68 < np.mean([abs(fit.means - truth.means).max() < precision for fit in fits]) < 0.92
    assert pm.plan(truth, precision, 0.8).n == pytest.approx(1500, 0.01)


@pytest.mark.parametrize("name", ["log-normal", "t", "skewed", "gamma"])
def test_a_joint_fit_is_the_maximum_of_the_groups_likelihood(name):
    truth, r = TRUTHS[name], np.random.default_rng(12)
    tables = [np.c_[[share, 1 - share], truth.forms] for share in (0.1, 0.5, 0.9)]
    groups = [pm.Mixture.from_parameters(table, truth.standard).sample(800, r) for table in tables]
    fits = pm.fit_many(groups, 2, joint=True, **options_of(truth))

    def loglik(each):
        return sum(
            np.log(terms(truth, p, x).sum(axis=0)).sum() for p, x in zip(each, groups, strict=True)
        )

    found = np.array([fit.mixture.parameters for fit in fits])
    assert fits.total_loglik == pytest.approx(loglik(found), abs=1e-5) and loglik(found) > loglik(
        tables
    )
    for nudge in (1.001, 0.999):
        assert loglik(found * np.where(np.arange(found.shape[2]) == 1, nudge, 1)) < loglik(found)
    assert (
        abs(fits.means[0] - truth.means) < 4 * fits.stderr.means[0]
    ).all() and fits.resolved.all()
    assert fits.family[0] == truth.family and fits[1].medians.tolist() == fits.medians[1].tolist()


def test_a_batch_chooses_each_groups_family_as_fit_does():
    r = np.random.default_rng(13)
    kinds = [*(TRUTHS[name] for name in ("log-normal", "t", "gamma")), pm.Mixture([0, 5])]
    rows = np.array([kinds[at % 4].sample(600, r) for at in range(28)])
    fits = pm.fit_many(rows)
    for at in range(8):
        alone = pm.fit(rows[at])
        assert (fits.family[at], fits.log[at], fits.k[at]) == (alone.family, alone.log, alone.k)
        assert fits.bic[at] == pytest.approx(alone.bic, abs=1e-3) == fits[at].bic
        np.testing.assert_allclose(fits.medians[at, : alone.k], alone.medians, 1e-3)
    assert fits.log[::4].all() and "log-normal in" in str(fits).replace("\n ", "")
    assert fits.to_dict()["groups"][0]["log"] is True and set(fits.table()["family"]) >= {
        "gaussian",
        "t",
    }
