"""Wu and Yang's, Lindsay's and Pearson's estimators, and the system of Problem 1."""

import json
import math
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import eval_hermitenorm, factorial

import pcfmix
from pcfmix import Histogram, InputError, Mixture, theory
from tests.moments.helpers import by_moments, on_grid, parameters
from tests.notes import codes

# A mixture, the options that choose a method for it, and the moments that the method matches.
CASES = {
    "uniform": (Mixture([-2, 0.5, 1.5]), {"sigma": 1.0, "weights": "equal"}, 3),
    "wu-yang": (Mixture([-2, 0.5, 3], 0.8, [0.2, 0.5, 0.3]), {"sigma": 0.8}, 5),
    "lindsay": (Mixture([-2, 0.5, 3], 0.8, [0.2, 0.5, 0.3]), {"sigma": "shared"}, 6),
    "pearson": (Mixture([0, 3], [0.7, 1.3], [0.35, 0.65]), {}, 5),
    "system-2": (Mixture([0, 2], [0.7, 1.3]), {"weights": "equal"}, 4),
    "system-3": (Mixture([-3, 0, 4], [1.2, 0.7, 1.0]), {"weights": "equal"}, 6),
    "one": (Mixture([4], 2), {}, 2),
}
each_case = pytest.mark.parametrize(("truth", "options", "degree"), CASES.values(), ids=CASES)


def from_exact_moments(truth, **options):
    grid, chances = on_grid(truth)
    return by_moments(grid, truth.k, sample_weight=np.rint(1e18 * chances), **options)


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        *(case[:2] for case in CASES.values()),
        (Mixture(2.0 * np.arange(10), 1, np.arange(5, 15)), {"sigma": 1.0}),
        (Mixture(2.0 * np.arange(10), 1, np.arange(5, 15)), {"sigma": "shared"}),
        (Mixture([-1, 1]), {}),
        (Mixture([-20, 20], [1, 0.2], [0.9, 0.1]), {}),
        (Mixture([0, 0], [1, 3], [0.7, 0.3]), {}),
        (Mixture([0, 3, 5, 9, 12], [1, 0.8, 1.2, 1, 0.6]), {"weights": "equal"}),
    ],
)
def test_exact_moments_give_the_mixture(truth, options):
    fit = from_exact_moments(truth, **options)
    order = np.lexsort((fit.sigmas, fit.means.round(4)))
    assert parameters(fit)[:, order] == pytest.approx(parameters(truth), abs=1e-5)
    assert fit.resolved.all()


@each_case
def test_the_fit_has_the_moments_of_the_sample(truth, options, degree):
    values = truth.sample(50_000, 1)
    fit = by_moments(values, truth.k, **options)
    grid, chances = on_grid(fit.mixture)
    for m in range(1, degree + 1):
        assert chances @ grid**m == pytest.approx(np.mean(values**m), rel=1e-8)
    assert fit.loglik == pytest.approx(fit.mixture.logpdf(values).sum())
    assert json.dumps(pickle.loads(pickle.dumps(fit)).to_dict(), allow_nan=False)


@each_case
def test_standard_errors_match_the_scatter(truth, options, degree):
    grid, chances = on_grid(truth)
    draws = np.random.default_rng(2).multinomial(10**7, chances, 200)
    fits = [by_moments(grid, truth.k, sample_weight=counts, **options) for counts in draws]
    scatter = np.sqrt(np.mean([(parameters(fit) - parameters(truth)) ** 2 for fit in fits], axis=0))
    assert parameters(fits[0].stderr) == pytest.approx(scatter, rel=0.17, abs=1e-12)


@each_case
def test_every_form_of_the_data_and_any_units(truth, options, degree):
    values = truth.sample(100_000, 3)
    fit = by_moments(values, truth.k, **options)
    expected, errors = parameters(fit), parameters(fit.stderr) + 1e-12
    sketched = by_moments(pcfmix.sketch(values), truth.k, **options)
    assert parameters(sketched) == pytest.approx(expected, abs=1e-6)
    binned = by_moments(Histogram(*np.histogram(values, 60)[::-1]), truth.k, **options)
    assert (np.abs(parameters(binned) - expected) < errors).all()
    median = by_moments(np.sort(values), truth.k, confidence=0.8, **options)
    assert (np.abs(parameters(median) - expected) < 3 * errors).all()
    for unit in (1e-200, 1e200):
        scaled = {name: v * unit if isinstance(v, float) else v for name, v in options.items()}
        moved = by_moments(unit * (values + 1e3), truth.k, **scaled)
        assert moved.means / unit - 1e3 == pytest.approx(fit.means, abs=1e-7)
        assert moved.stderr.means / unit == pytest.approx(fit.stderr.means, rel=1e-5)


def test_both_of_pearsons_solutions_for_the_crabs(real_data):
    lower, upper, counts = np.loadtxt(real_data / "pearson_crabs.csv", delimiter=",", skiprows=1).T
    centres = 0.5815 + 0.004 * np.arange(counts.size)
    published = [
        [[0.42406, 0.57594], [0.631092, 0.654712], [0.018047, 0.012438]],
        [[0.53298, 0.46702], [0.634988, 0.655775], [0.019081, 0.011509]],
    ]
    solutions = theory.pearson_solutions(centres, counts)
    last_digit = np.array([[1e-5], [1e-6], [1e-6]])
    assert len(solutions) == 2
    assert (np.abs(np.array([*map(parameters, solutions)]) - published) < last_digit).all()

    fit = by_moments(centres, 2, sample_weight=counts)
    assert parameters(fit) == pytest.approx(parameters(solutions[0]))
    assert codes(fit)[0] == "other_solution" and "0.634988, 0.655775" in fit.notes[0]
    binned = by_moments(Histogram(np.append(lower, upper[-1]), counts), 2)
    assert binned.sigmas == pytest.approx(np.sqrt(fit.sigmas**2 - 0.004**2 / 12), rel=1e-3)


def test_the_sixth_moment_chooses_either_solution():
    first = Mixture([0, 1.5], [1.2, 0.8], [0.42, 0.58])
    solutions = theory.pearson_solutions(*on_grid(first))
    assert len(solutions) == 2
    for truth in solutions:
        assert parameters(from_exact_moments(truth)) == pytest.approx(parameters(truth), abs=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_invalid_moments_are_projected_onto_the_nearest_valid_ones(seed):
    values = 1.02 * np.random.default_rng(seed).normal(size=300)
    fit = by_moments(values, 4, sigma=1.0)
    centre, spread, orders = values.mean(), max(values.std(), 1), np.arange(1, 8)[:, None]
    z, chances = on_grid(Mixture([0]))

    def features(x):
        rows = eval_hermitenorm(orders, (x - centre) / spread)
        return rows / np.sqrt(factorial(orders))

    def distance(weights, columns):
        return np.square(columns @ weights - target).sum()

    def columns_of(means):
        return np.array([features(mean + z) @ chances for mean in means]).T

    target, atoms = features(values).mean(axis=1), np.linspace(values.min(), values.max(), 40)
    oracle = minimize(
        distance,
        np.full(40, 1 / 40),
        (columns_of(atoms),),
        bounds=[(0, 1)] * 40,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    )
    assert 0 < distance(fit.weights, columns_of(fit.means)) <= oracle.fun + 1e-9
    assert fit.k == 4
    assert not fit.resolved.any()


@pytest.mark.parametrize("options", [{"sigma": 1.0}, {"sigma": "shared"}, {}, {"weights": "equal"}])
def test_one_population_is_seldom_split(options):
    samples = np.random.default_rng(4).normal(size=(60, 400))
    assert sum(by_moments(values, 2, **options).resolved.all() for values in samples) <= 3


@pytest.mark.parametrize(
    ("k", "options"),
    [(3, {"sigma": 1.0}), (10, {"sigma": 0.01}), (6, {"sigma": "shared"}), (2, {})]
    + [(k, {"weights": "equal"}) for k in (2, 4)],
)
def test_data_that_fit_no_model_give_a_fit_or_a_named_error(k, options):
    rng = np.random.default_rng(5)
    awkward = [
        rng.standard_cauchy(2000),
        rng.exponential(size=12),
        rng.integers(0, 12, 5000),
        rng.uniform(size=500),
        np.append(rng.normal(size=500), 1e12),
        np.append(np.zeros(900), rng.normal(size=20)),
    ]
    fits = 0
    for values in awkward:
        try:
            fit = by_moments(values, k, **options)
        except InputError as error:
            assert "default method" in str(error)
        else:
            assert np.isfinite(parameters(fit)).all()
            assert not (np.isnan(parameters(fit.stderr)).any() or math.isnan(fit.loglik))
            fits += 1
    assert fits >= 4


@pytest.mark.parametrize(
    ("k", "options", "cause"),
    [
        (3, {}, "no estimator for k = 3 with everything free"),
        (2, {"sigma": "shared", "weights": "equal"}, "equal weights and a shared sigma"),
        (11, {"sigma": 1.0}, "up to 10"),
        (6, {"weights": "equal"}, "up to 5"),
        (31, {"sigma": 1.0, "weights": "equal"}, "up to 30"),
    ],
)
def test_other_models_are_refused(k, options, cause):
    with pytest.raises(InputError, match=cause):
        by_moments(np.arange(100.0), k, **options)
