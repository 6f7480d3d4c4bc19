import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import pcfmix as pm
from tests.notes import codes

X = np.linspace(400, 600, 201)


def bells(x, *terms):
    """Height, centre and sigma of each peak, and then a line's heights at the two ends."""
    peaks = np.reshape(terms[:-2], (-1, 3))
    line = np.interp(x, [400, 600], terms[-2:])
    return line + sum(h * np.exp(-0.5 * ((x - m) / s) ** 2) for h, m, s in peaks)


TRUTH = 0.8, 480, 12, 0.5, 520, 10, 0.1, 0.3
Y = bells(X, *TRUTH) + np.random.default_rng(3).normal(0, 0.01, X.size)


@pytest.mark.parametrize("known", [False, True])
def test_estimates_and_errors_are_those_of_curve_fit(known):
    errors = np.linspace(0.005, 0.02, X.size) if known else None
    values, covariance = curve_fit(bells, X, Y, TRUTH, sigma=errors, absolute_sigma=known)
    fit = pm.fit_spectrum(X, Y, 2, baseline="linear", errors=errors)
    for holder, wanted in ((fit, values), (fit.stderr, np.sqrt(covariance.diagonal()))):
        found = np.append(np.c_[holder.heights, holder.means, holder.sigmas], holder.baseline)
        np.testing.assert_allclose(found, wanted, rtol=1e-4)
    np.testing.assert_allclose(fit.areas, fit.heights * fit.sigmas * np.sqrt(2 * np.pi))
    np.testing.assert_allclose(fit.fwhms, 2.354820 * fit.sigmas, rtol=1e-6)
    assert fit.resolved.all()


@pytest.mark.parametrize("name", ["nist_gauss1", "nist_gauss2", "nist_gauss3"])
def test_certified_values_are_reached_with_no_start(name, real_data):
    certified = json.loads((real_data / "spectra/nist.json").read_text())[name]
    table = pd.read_csv(real_data / f"spectra/{name}.csv")
    fit = pm.fit_spectrum(table["x"], table["y"], 2)
    for holder, key in ((fit, "b"), (fit.stderr, "sd")):
        found = np.c_[holder.heights, holder.means, holder.sigmas * np.sqrt(2)].ravel()
        np.testing.assert_allclose(found, certified[key][2:], rtol=1e-4)


def test_units_order_and_missing_points_change_nothing():
    fit = pm.fit_spectrum(X, Y, 2, baseline="linear")
    x, y = np.append(X[::-1] * 1e-9 + 1, 1), np.append(Y[::-1] * 1e7 - 4e9, np.nan)
    other = pm.fit_spectrum(x, y, 2, baseline="linear")
    np.testing.assert_allclose((other.means - 1) * 1e9, fit.means, rtol=1e-6)
    np.testing.assert_allclose(other.stderr.heights / 1e7, fit.stderr.heights, rtol=1e-3)
    assert other.set_aside == {"missing": 1} and "missing" in codes(other)


def test_noise_is_seldom_a_resolved_peak_or_a_poor_fit():
    generator = np.random.default_rng(0)
    noises = generator.normal(0, 0.01, (2, 20, X.size))
    alone = [pm.fit_spectrum(X, y, 1, baseline="flat") for y in noises[0]]
    beside = [pm.fit_spectrum(X, bells(X, *TRUTH) + y, 3, baseline="linear") for y in noises[1]]
    assert sum(fit.resolved.all() for fit in alone + beside) <= 2
    assert not any("poor_fit" in codes(fit) for fit in alone + beside)


def test_peaks_of_another_shape_are_a_poor_fit():
    y = 1 / (1 + ((X - 500) / 8) ** 2) + Y - bells(X, *TRUTH)
    assert "poor_fit" in codes(pm.fit_spectrum(X, y, 1))


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((X, Y), {}, "a choice of k"),
        ((X, Y[1:], 2), {}, "201 entries"),
        ((X[:5], Y[:5], 2), {}, "too few points"),
        ((X, 0 * Y, 1), {}, "constant"),
        ((X, Y, 2), {"errors": 0}, "errors must be positive"),
        ((X, Y, 2), {"baseline": "wavy"}, "baseline must be"),
        ((X, Y, 2), {"family": "t"}, "family 't' cannot be used"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit_spectrum(*arguments, **options)
