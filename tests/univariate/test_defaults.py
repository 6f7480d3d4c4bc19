"""What is found with no options: hard inputs 6, 9 to 11, 13 and 26, and their relatives."""

import numpy as np
import pytest

import pcfmix as pm
from tests.notes import codes, note, notes_of
from tests.oracles import errors_apart, mix

TWO = [0.6, 0.4], [0, 4], [1, 1]


@pytest.mark.parametrize("n", [5000, 200_000])
@pytest.mark.parametrize(
    ("step", "dtype"), [(1, float), (1, int), (0.1, np.float32), (1e-9, float)]
)
def test_a_recording_step_is_fitted_as_intervals(n, step, dtype):
    fit = pm.fit((mix(n, [1], [10], [1]).round() * step).astype(dtype))
    assert fit.k == 1
    assert errors_apart(fit, [1], [10 * step], [step]) < 3
    assert f"steps of {step:g}" in note(fit, "step")
    assert fit.to_dict()["step"] == pytest.approx(step, rel=1e-5)


def test_peaks_narrower_than_the_step_keep_their_widths():
    truth = [0.5, 0.5], [10.2, 15.6], [0.35, 0.45]
    assert errors_apart(pm.fit(mix(20_000, *truth).round(), 2), *truth) < 3


def test_a_window_recovers_the_truth_and_its_absence_is_noted():
    x = mix(5000, *TWO, seed=1)
    fit = pm.fit(x, 2, window=(0, None))
    assert errors_apart(fit, *TWO) < 3
    assert (fit.n, fit.set_aside) == ((x >= 0).sum(), {"outside": (x < 0).sum()})
    assert all("sharp_edge" in codes(pm.fit(sign * x[x > 0], 2)) for sign in (1, -1))
    assert "sharp_edge" not in codes(fit) + codes(pm.fit(x, 1))


@pytest.mark.parametrize("cut", ["before rounding", "above the limit", "from the limit"])
def test_a_window_on_a_recorded_value_is_right_however_the_cut_was_made(cut):
    x = mix(100_000, *TWO)
    is_kept = {"before rounding": x > -1, "above the limit": x > -0.75}.get(cut, x > -1.25)
    assert errors_apart(pm.fit((2 * x[is_kept]).round() / 2, 2, window=(-1, None)), *TWO) < 3


@pytest.mark.parametrize("n", [5000, 300_000])
@pytest.mark.parametrize("decimals", [12, 1])
def test_pile_ups_at_the_limits_take_no_component(n, decimals):
    truth = [0.7, 0.3], [0, 4], [1, 1]
    x = mix(n, *truth, seed=1).clip(0, 5.5).round(decimals)
    fit = pm.fit(x, 2)
    assert errors_apart(fit, *truth) < 3
    assert (fit.n, fit.set_aside) == (n, {})
    assert errors_apart(fit, *pm.fit(x, 2, censor=(0, 5.5)).mixture.parameters.T) < 0.01
    count = f"{(x == 0).sum():,} "
    assert any(tied.startswith(count) and " at 0. " in tied for tied in notes_of(fit, "ties"))


@pytest.mark.parametrize("value", [0, 7.25, -999, -9999.99])
@pytest.mark.parametrize("n", [3500, 140_000])
def test_excess_ties_are_a_group_with_its_share(value, n):
    x = mix(n, [1, 1], [5, 10], [1, 1])
    fit = pm.fit(np.r_[np.full(n * 3 // 7, value), x])
    assert (fit.k, fit.n, fit.set_aside) == (2, n * 10 // 7, {"ties": n * 3 // 7})
    assert errors_apart(pm.fit(x, 2, sigma="shared"), *fit.mixture.parameters.T) < 0.1
    assert "(30%)" in note(fit, "ties")


@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize("n", [5000, 100_000])
@pytest.mark.parametrize("far", ["one", "three", "scatter", "both"])
def test_far_values_do_not_bend_the_fit(far, n, k):
    scatter = np.random.default_rng(1).uniform(-100, 100, n // 100)
    extra = {"one": [1e12], "three": [-1e5, 1e8, 1e12], "scatter": scatter}.get(
        far, np.r_[scatter, 1e12]
    )
    fit = pm.fit(np.r_[mix(n, *TWO), extra], k)
    assert fit.k == 2 and errors_apart(fit, *TWO) < 3
    aside = fit.set_aside.get("outliers", 0) + fit.background * fit.n
    assert aside == pytest.approx(len(extra), rel=0.15)
    assert notes_of(fit, "outliers", "background")


def test_an_outlier_hides_neither_a_far_population_nor_the_step():
    truth = [0.5, 0.45, 0.05], [0, 4, 1000], [1, 1, 2]
    fit = pm.fit(np.r_[mix(5000, *truth).round(), 1e12 + 0.3], 3)
    assert errors_apart(fit, *truth) < 3
    assert fit.set_aside == {"outliers": 1} and "steps of 1" in note(fit, "step")


def test_cauchy_peaks_are_found_and_their_tails_reported():
    generator = np.random.default_rng(0)
    fit = pm.fit(generator.standard_cauchy(5000) + 8 * generator.integers(2, size=5000), 2)
    np.testing.assert_allclose(fit.means, [0, 8], atol=0.3)
    assert "outliers" in codes(fit) and fit.goodness_of_fit < 0.001


def test_cauchy_peaks_are_found_in_samples_too_small_to_reach_the_fences():
    generator = np.random.default_rng(1)
    rows = generator.standard_cauchy((20, 300)) + 8 * generator.integers(2, size=(20, 300))
    means = np.array([pm.fit(row, 2).means for row in rows])
    assert (np.abs(means - [0, 8]).max(axis=1) < 1).sum() >= 19


@pytest.mark.parametrize(
    "truth",
    [
        TWO,
        ([0.9, 0.1], [0, 1000], [1, 1]),
        ([0.98, 0.02], [0, 0], [1, 60]),
        ([0.9, 0.1], [0, 0], [0.1, 1]),
        ([0.7, 0.3], [0, 0.5], [1e-4, 1]),
    ],
)
@pytest.mark.parametrize("n", [5000, 100_000])
def test_a_clean_fit_is_left_as_it_is(truth, n):
    x = mix(n, *truth)
    fit, bare = pm.fit(x, 2), pm.fit(x, 2, background=None, step=None, ties=None)
    assert fit.loglik == bare.loglik and not fit.set_aside and not fit.background


def test_heaping_on_whole_numbers_is_no_pile_up(real_data):
    x = np.genfromtxt(real_data / "galton_heights.csv", delimiter=",", names=True)["height_in"]
    fit = pm.fit(x)
    assert fit.n == 934 and fit.k <= 2 and fit.sigmas.min() > 2


@pytest.mark.parametrize(
    "draw",
    [
        lambda g: np.r_[g.poisson(0.3, 3000), g.poisson(15, 2000)],
        lambda g: g.geometric(0.5, 5000),
        lambda g: g.geometric(0.3, 50_000),
        lambda g: g.poisson(4, 300),
    ],
)
def test_counts_that_fall_smoothly_have_no_pile_up(draw):
    assert not pm.fit(draw(np.random.default_rng(0)), 2).set_aside


def test_a_coarse_clipped_scale_keeps_its_two_groups():
    x = mix(5000, [1, 1], [0, 4], [1, 1]).round().clip(0)
    np.testing.assert_allclose(pm.fit(x, 2).means, [0, 4], atol=0.6)
    x = mix(2000, [1, 1], [2, 6], [1, 1]).round().clip(1, 7)
    bare, censored = pm.fit(x), pm.fit(x, censor=(1, 7))
    assert bare.loglik == pytest.approx(censored.loglik) and len(notes_of(bare, "ties")) == 2
    assert censored.k == 2 and errors_apart(censored, [0.5, 0.5], [2, 6], [1, 1]) < 3


@pytest.mark.parametrize("top", [5, 7])
@pytest.mark.parametrize(("mean", "sigma"), [(0.5, 0.3), (0.8, 0.25), (0.2, 0.25), (0.5, 0.6)])
def test_one_group_on_a_short_clipped_scale_is_one_component(top, mean, sigma):
    truth = [1], [1 + mean * (top - 1)], [sigma * (top - 1)]
    fit = pm.fit(mix(20_000, *truth).round().clip(1, top))
    assert (fit.k, fit.n) == (1, 20_000) and errors_apart(fit, *truth) < 3


@pytest.mark.parametrize("rate", [0.5, 1, 2])
def test_counts_of_events_are_no_clipped_scale(rate):
    x = np.random.default_rng(0).poisson(rate, 3000)
    assert pm.fit(x, 1).loglik == pm.fit(x, 1, ties=None).loglik


@pytest.mark.parametrize(
    "record",
    [
        lambda x: np.r_[(x / 4).round() * 4, 61.3],
        lambda x: np.r_[(x / 4).round() * 4, 62, 62],
        lambda x: ((x.round() - 32) / 1.8).round(1) * 1.8 + 32,
        lambda x: 6 * np.where(x < 60, (x / 6).round(1), (x / 6).round()),
        lambda x: np.sqrt(np.round(x * x, -2)),
    ],
)
def test_slips_and_uneven_steps_are_rounding_too(record):
    x = mix(3000, [1], [60], [4])
    fit = pm.fit(record(x))
    assert fit.k == 1 and not fit.set_aside and errors_apart(fit, [1], [60], [4]) < 3
    assert fit.loglik == pytest.approx(pm.fit(x, 1).loglik, rel=0.02)


@pytest.mark.parametrize(("truth", "window"), [(([1], [10], [1]), (8, 12)), (TWO, (-1, 5))])
def test_a_window_on_a_peaks_flank_keeps_its_end_steps(truth, window):
    x = mix(300_000, *truth).round()
    fit = pm.fit(x, len(truth[0]), window=window)
    assert fit.n == ((x >= window[0]) & (x <= window[1])).sum() and errors_apart(fit, *truth) < 3


@pytest.mark.parametrize("strays", [[-999], [-3, -9], [-999] * 60])
def test_a_floor_is_found_beside_sentinels(strays):
    x = mix(5000, *TWO, seed=1).clip(0)
    fit = pm.fit(np.r_[x, strays], 2)
    assert errors_apart(fit, *pm.fit(x, 2).mixture.parameters.T) < 0.5
    assert fit.n == 5000 + len(strays)


@pytest.mark.parametrize(("value", "count"), [(99, 500), (0, 50), (0, 1000)])
def test_sentinels_among_whole_numbers_take_no_component(value, count):
    truth = [0.6, 0.4], [10, 14], [1, 1]
    fit = pm.fit(np.r_[mix(5000, *truth).round(), [value] * count], 2)
    assert fit.set_aside == {"ties": count} and errors_apart(fit, *truth) < 3


def test_a_far_population_is_no_scatter_even_if_k_leaves_it_no_component():
    x = mix(5000, [4, 1], [0, 100], [1, 1])
    fit = pm.fit(x, 1)
    assert (fit.means[0], fit.sigmas[0]) == pytest.approx((x.mean(), x.std()))


def test_limits_meet_values_stored_in_single_precision_or_in_an_end_bin():
    x = mix(30_000, *TWO, seed=1)
    assert errors_apart(pm.fit(x.clip(max=4.7).astype("f4"), 2, censor=(None, 4.7)), *TWO) < 3
    counts, edges = np.histogram(x.clip(0, 5), 30)
    assert errors_apart(pm.fit(pm.Histogram(edges, counts), 2, censor=(0, 5)), *TWO) < 3


def test_a_censored_count_that_may_be_background_is_not_given_to_the_peaks():
    x = np.r_[mix(3000, *TWO, seed=1), np.random.default_rng(0).uniform(-5, 10, 1000)]
    assert errors_apart(pm.fit(x.clip(-2, 7), 2, censor=(-2, 7), background="flat"), *TWO) < 3


@pytest.mark.parametrize("errors", [0.1, np.linspace(0.05, 0.6, 3000)])
def test_rounding_is_found_beside_smaller_errors(errors):
    x = np.random.default_rng(3).normal(mix(3000, *TWO, seed=1), errors).round()
    fit = pm.fit(x, errors=errors)
    assert fit.k == 2 and errors_apart(fit, *TWO) < 3
    assert fit.goodness_of_fit > 0.001 and "sharp_edge" not in codes(fit)
