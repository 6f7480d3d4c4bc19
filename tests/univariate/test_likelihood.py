"""Each way of recording, and their combinations, against a slow likelihood."""

import numpy as np
import pytest
from scipy import optimize

import pcfmix as pm
from tests.oracles import errors_apart, mix
from tests.univariate import cases, oracle

N = 1200
GENERATOR = np.random.default_rng(3)
X = mix(N, [0.3, 0.4, 0.3], [0, 4, 8], [0.8, 1, 0.9], seed=1)
ERRORS = GENERATOR.uniform(0.1, 1.2, N)
NOISE = GENERATOR.standard_normal(N)
SCATTER = GENERATOR.exponential(8, 500) - 3

RECORDINGS = {
    "window": {"window": (-0.5, 9)},
    "censor": {"censor": (-0.5, 8.5)},
    "step": {"step": 1.0},
    "fine step": {"step": 0.02},
    "errors": {"errors": ERRORS},
    "one error": {"errors": 0.5},
    "window, censor, step": {"window": (-1.5, np.inf), "censor": (-np.inf, 9), "step": 1.0},
    "window, censor, errors": {"window": (-1, 12), "censor": (-np.inf, 8.5), "errors": ERRORS},
    "step, errors": {"step": 1.0, "errors": ERRORS},
    "step, one error": {"step": 1.0, "errors": 0.5},
}
MODELS = {
    "free": {},
    "shared": {"sigma": "shared"},
    "ladder": {"means": "ladder"},
    "given": {"means": [0.0, None, None], "sigma": [None, 1.0, None], "weights": [None, None, 0.3]},
}


def record(recording):
    x = X + recording.get("errors", 0) * NOISE
    x = (x / recording["step"]).round() * recording["step"] if "step" in recording else x
    low, high = recording.get("window", oracle.OPEN)
    is_seen = (x > low) & (x < high)
    if np.ndim(recording.get("errors")):
        recording = recording | {"errors": ERRORS[is_seen]}
    return x[is_seen].clip(*recording.get("censor", oracle.OPEN)), recording


def moves_of(model):
    w, m, s = np.eye(9).reshape(3, 3, 9)
    return np.array(
        {
            "free": [w[0] - w[2], w[1] - w[2], *m, *s],
            "shared": [w[0] - w[2], w[1] - w[2], *m, s.sum(axis=0)],
            "ladder": [w[0] - w[2], w[1] - w[2], m[1] + 2 * m[2], m.sum(axis=0), *s],
            "given": [w[0] - w[1], m[1], m[2], s[0], s[2]],
        }[model]
    )


def stacked_errors(fit):
    return np.r_[fit.stderr.weights, fit.stderr.means, fit.stderr.sigmas]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", RECORDINGS)
def test_the_fit_is_a_maximum_whose_curvature_gives_the_errors(name, model):
    x, recording = record(RECORDINGS[name])
    fit, moves = pm.fit(x, 3, **recording, **MODELS[model]), moves_of(model)

    def loglik(shift):
        return oracle.loglik(
            x, fit.mixture.parameters.T + (shift @ moves).reshape(3, 3), **recording
        )

    gain, covariance = oracle.curvature(loglik, len(moves))
    assert gain < 1e-6
    assert fit.loglik == pytest.approx(loglik(np.zeros(len(moves))), abs=1e-4)
    assert fit.loglik > oracle.loglik(x, [[0.3, 0.4, 0.3], [0, 4, 8], [0.9] * 3], **recording) - 3
    assert fit.bic == pytest.approx(-2 * fit.loglik + len(moves) * np.log(x.size))
    errors = np.sqrt(np.diag(moves.T @ covariance @ moves))
    np.testing.assert_allclose(stacked_errors(fit), errors, rtol=3e-3)
    if model == "ladder":
        assert fit.spacing == pytest.approx(fit.means[1] - fit.means[0], rel=1e-12)
        assert fit.stderr.spacing == pytest.approx(np.sqrt(covariance[2, 2]), rel=3e-3)


@pytest.mark.parametrize("step", [0.0, 1.0])
@pytest.mark.parametrize(("background", "terms"), [("flat", 1), ("smooth", 3)])
def test_a_background_is_fitted_with_the_peaks_and_widens_their_errors(background, terms, step):
    x = np.r_[X, SCATTER]
    x = x.round() if step else x
    recording = {"window": (-3.5 if step else -3, 14.5), "step": step}
    x = x[x < 14.5]
    fit = pm.fit(x, 3, background=background, window=recording["window"])
    moves, peaks = moves_of("free"), fit.mixture.parameters.T
    background = optimize.minimize(
        lambda background: -oracle.loglik(x, peaks, background, **recording), [-4, 0, 0][:terms]
    ).x

    def loglik(shift):
        moved = peaks + (shift[:8] @ moves).reshape(3, 3)
        return oracle.loglik(x, moved, background + 10 * shift[8:], **recording)

    gain, covariance = oracle.curvature(loglik, 8 + terms)
    assert gain < 1e-6
    assert fit.loglik == pytest.approx(loglik(np.zeros(8 + terms)), abs=1e-4)
    errors = np.sqrt(np.diag(moves.T @ covariance[:8, :8] @ moves))
    np.testing.assert_allclose(stacked_errors(fit), errors, rtol=3e-3)
    assert fit.parameter_count == 8 + terms
    grid = np.linspace(*recording["window"], 2001)
    under = np.trapezoid(np.exp(np.polyval(background[::-1], np.linspace(0, 1, 2001))), grid)
    seen = np.ptp(fit.mixture.cdf(recording["window"]))
    assert fit.background == pytest.approx(under / (under + seen), abs=1e-4)


@pytest.mark.parametrize("way", ["window", "censor", "rounding", "errors", "all but rounding"])
def test_a_summary_of_many_values_loses_nothing(way):
    x, options = cases.recorded(way, 60_000, np.random.default_rng(2))
    fit, moves = pm.fit(x, 2, **options), np.eye(6)[1:] - np.eye(6)[0] * np.c_[[1, 0, 0, 0, 0]]
    for name in {"window", "censor"} & options.keys():
        options[name] = tuple(np.where(np.equal(options[name], None), oracle.OPEN, options[name]))

    def loglik(shift):
        moved = fit.mixture.parameters.T + (shift @ moves).reshape(3, 2)
        return oracle.loglik(x, moved, step=float(way == "rounding"), **options)

    h = 1e-4 * np.eye(5)
    slopes = np.array([loglik(a) - loglik(-a) for a in h]) / 2e-4
    assert np.abs(slopes * stacked_errors(fit)[1:]).max() < 0.02
    assert fit.loglik == pytest.approx(loglik(np.zeros(5)), abs=0.05)


@pytest.mark.parametrize("option", [{"window": (0.3, 5.1)}, {"censor": (0.3, 5.1)}])
def test_limits_apply_to_a_sketch_and_to_a_histogram(option):
    x = mix(300_000, [0.6, 0.4], [0, 4], [1, 1])
    fit = pm.fit(x, 2, **option)
    assert errors_apart(pm.fit(pm.sketch(x), 2, **option), *fit.mixture.parameters.T) < 0.3
    edges = np.arange(-6, 10, 0.04) + 0.013  # both limits fall inside bins
    binned = pm.fit(pm.Histogram(edges, np.histogram(x, edges)[0]), 2, **option)
    assert errors_apart(binned, [0.6, 0.4], [0, 4], [1, 1]) < 3.5
    assert binned.goodness_of_fit > 0.001


@pytest.mark.parametrize("way", ["window", "censor", "rounding", "errors", "all but rounding"])
def test_weights_act_as_repeated_rows_and_units_change_nothing(way):
    generator = np.random.default_rng(4)
    x, options = cases.recorded(way, 800, generator)
    counts = generator.integers(0, 3, x.size)
    fit = pm.fit(x, 2, sample_weight=counts, **options)
    repeated = {
        name: value.repeat(counts) / 1e6
        if name == "errors"
        else tuple(None if side is None else side / 1e6 + 3 for side in value)
        for name, value in options.items()
    }
    other = pm.fit(x.repeat(counts) / 1e6 + 3, 2, **repeated)
    assert other.n == fit.n
    assert errors_apart(fit, other.weights, (other.means - 3) * 1e6, other.sigmas * 1e6) < 0.01


@pytest.mark.parametrize("way", ["window", "censor", "rounding", "errors"])
def test_intervals_cover(way):
    assert cases.coverage(way, 2000, 150, np.random.default_rng(0)).mean() >= 0.92
