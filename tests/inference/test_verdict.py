import re

import numpy as np
import pytest

import pcfmix as pm
from pcfmix.results.display import with_error
from tests import reference
from tests.notes import codes, note, notes_of
from tests.oracles import mix

NO_SIGN = "copy", "empty", "spare"  # the doubts which say that the data show no such component


def other_maxima(fit):
    """The rivals under the same model. Those under the other model of the sigmas name it."""
    return [rival for rival in notes_of(fit, "rival") if "sigma" not in rival]


@pytest.mark.parametrize("weights", ["free", "equal"])
@pytest.mark.parametrize("sigma", ["free", "shared", 1.0])
def test_one_gaussian_is_seldom_called_two(sigma, weights):
    fits = [
        pm.fit(mix(2000, [1], [0], [1], seed), 2, sigma=sigma, weights=weights)
        for seed in range(400)
    ]
    assert np.mean([fit.resolved.any() for fit in fits]) <= 0.05
    assert np.mean([bool(notes_of(fit, *NO_SIGN)) for fit in fits[:50]]) > 0.9


@pytest.mark.parametrize("sigma", ["free", "shared", 1.0])
def test_nor_is_it_by_moments(sigma):
    fits = [
        pm.fit(mix(5000, [1], [0], [1], seed), 2, sigma=sigma, method="moments")
        for seed in range(200)
    ]
    assert np.mean([fit.resolved.any() for fit in fits]) <= 0.05


def test_peaks_three_sigmas_apart_are_resolved():
    fits = [pm.fit(mix(2000, [1, 1], [0, 3], [1, 1], seed), 2) for seed in range(200)]
    assert np.mean([fit.resolved.all() for fit in fits]) >= 0.95


@pytest.mark.parametrize("seed", range(10))
def test_three_close_peaks_show_no_sign_of_being_three(seed):
    fit = pm.fit(mix(1000, [1, 1, 1], [-0.5, 0, 0.5], [1, 1, 1], seed), 3)
    assert not fit.resolved.all()
    assert notes_of(fit, *NO_SIGN)


def test_a_clear_peak_is_resolved_beside_a_close_pair():
    fit = pm.fit(mix(3000, [1, 1, 1], [0, 0.5, 12], [1, 1, 1]), 3, sigma="shared")
    assert fit.resolved.tolist() == [False, False, True]


def test_resolved_neighbours_have_disjoint_intervals_and_near_misses_get_a_range():
    ranges = []
    for seed in range(300):
        fit = pm.fit(mix(400, [0.3, 0.7], [0, 2], [1, 1], seed), 2)
        near_misses, intervals = " ".join(notes_of(fit, "crowded", "spare")), fit.intervals()
        is_apart = any(
            low.max() > high.min() for low, high in (intervals.means.T, intervals.sigmas.T)
        )
        if found := re.search(r"PCF.* ([\d,]+) to (?:over )?([\d,]+) values", near_misses):
            ranges.append([int(text.replace(",", "")) for text in found.groups()])
        if fit.resolved.all() and not other_maxima(fit):
            assert is_apart
    needed = pm.plan(pm.Mixture([0, 2], 1, [0.3, 0.7])).n
    assert len(ranges) > 5
    assert np.mean([low <= needed <= high for low, high in ranges]) > 0.7


def test_the_crabs_have_two_stories(real_data):
    crabs = reference.load(reference.cases()[0])
    free, shared = (note(pm.fit(crabs, 2, sigma=sigma), "rival") for sigma in ("free", "shared"))
    assert re.search(r"shared sigma fits about as well.*0\.200 ± 0\.033.*0\.45 ± 0\.16", free)
    assert re.search(r"free sigma.*0\.45 ± 0\.16.*0\.200 ± 0\.033", shared)


def test_a_rival_maximum_is_reported():
    half = mix(1500, [1, 2], [0, 6], [1, 1])
    mirrored = np.r_[half, -half]  # three peaks, so two components can pair them in two ways
    fit = pm.fit(mirrored, 2)
    assert any("about as well" in rival for rival in other_maxima(fit))
    low, high = fit.intervals().weights[0]
    assert low < 0.35 < 0.65 < high


def test_a_clear_fit_has_no_notes():
    assert pm.fit(mix(2000, [1, 2], [0, 6], [1, 1]), 2).notes == ()


@pytest.mark.parametrize("n", [300, 100_000])
@pytest.mark.parametrize("is_binned", [False, True])
def test_goodness_of_fit_is_uniform_when_the_model_is_right(n, is_binned):
    p_values = []
    for seed in range(200):
        x = mix(n, [1, 2], [0, 3.5], [1, 1], seed)
        data = pm.Histogram(*np.histogram(x, np.arange(-7, 11, 0.4))[::-1]) if is_binned else x
        p_values.append(pm.fit(data, 2).goodness_of_fit)
    assert np.mean(np.less(p_values, 0.05)) < 0.1
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.07)


def test_a_wrong_model_is_called_a_poor_fit():
    fit = pm.fit(np.random.default_rng(0).exponential(size=5000), 2)
    assert fit.goodness_of_fit < 1e-6
    assert "poor_fit" in codes(fit)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (54.6148, 0.6997, "54.61 ± 0.70"),
        (0.45276, 0.0996, "0.45 ± 0.10"),
        (20473.0, 432.0, "20470 ± 430"),
        (-0.0001, 0.02, "0.000 ± 0.020"),
        (5.4321e-9, 1.2e-11, "(5.432 ± 0.012)e-9"),
        (1e9 + 0.123, 0.01, "1000000000.123 ± 0.010"),
        (1.5, 0, "1.5"),
    ],
)
def test_values_are_rounded_to_their_errors(value, error, text):
    assert with_error(value, error) == text


def test_a_fit_with_a_dozen_components_to_spare_is_judged_by_its_core():
    truth = pm.Mixture([0, 10, 20])
    fit = pm.fit(truth.sample(3000, 5), 16)
    assert fit.resolved.sum() <= 3
    assert "k = 3 " in note(fit, "smaller_fit")
    low, high = fit.intervals().means.T
    assert (low <= fit.means).all() and (fit.means <= high).all()
    assert all(((low <= mean) & (mean <= high)).any() for mean in truth.means)
