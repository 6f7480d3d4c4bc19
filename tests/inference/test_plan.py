import json
import math

import numpy as np
import pytest
from scipy import stats

import pcfmix as pm
from pcfmix.univariate import trials
from tests.notes import codes

UNIFORM = {"sigma": 1.0, "weights": "equal"}
OVERLAPPING = pm.Mixture([0, 2], 1, [0.3, 0.7])


def test_far_apart_peaks_need_the_textbook_n():
    plan = pm.plan(pm.Mixture([0, 100], [2, 2]), 0.05)
    assert plan.n == pytest.approx(
        2 * (2 * stats.norm.ppf((1 + 0.95**0.5) / 2) / 0.05) ** 2, rel=0.02
    )
    assert plan.basis == "large-sample theory"
    assert pm.plan(pm.Mixture([0, 100], [2, 2]), n=plan.n).precision == pytest.approx(
        0.05, rel=1e-3
    )


def test_the_limiting_parameter_is_named():
    assert pm.plan(pm.Mixture([0, 9, 18], 1, [0.45, 0.1, 0.45]), 0.01).limiting == "mean 2"
    assert pm.plan(pm.Mixture([0, 1], 0.01), 0.001, of="all").limiting.startswith("weight")


@pytest.mark.parametrize(
    ("truth", "precision", "options"),
    [
        (OVERLAPPING, 0.2, {"sigma": 1.0}),
        (pm.Mixture([0, 3], 1, [0.8, 0.2]), 0.3, {}),
        (pm.Mixture([-1, 0, 1]), 0.2, UNIFORM | {"method": "moments"}),
        (OVERLAPPING, None, {"family": "gaussian"}),
    ],
)
def test_real_samples_need_the_planned_n_to_within_a_fifth(truth, precision, options):
    n = pm.plan(truth, precision, **options).n
    generator = np.random.default_rng(1)

    def success_rate(size):
        runs = range(1500 if precision else 600)  # a verdict is slow, and its rate is steep in n
        fits = (pm.fit(truth.sample(round(size), generator), truth.k, **options) for _ in runs)
        if precision is None:
            return np.mean([fit.resolved.all() for fit in fits])
        return np.mean([np.abs(fit.means - truth.means).max() <= precision for fit in fits])

    assert success_rate(n / 1.2) < 0.95 < success_rate(n / 0.8)


def test_the_precision_to_expect_where_theory_fails():
    plan = pm.plan(OVERLAPPING, n=2000)
    generator = np.random.default_rng(2)
    fits = (pm.fit(OVERLAPPING.sample(2000, generator), 2) for _ in range(1500))
    errors = [np.abs(fit.means - OVERLAPPING.means).max() for fit in fits]
    assert plan.basis == "simulation"
    assert plan.precision == pytest.approx(np.quantile(errors, 0.95), rel=0.15)


def test_the_assumption_is_printed_and_matters():
    close = pm.Mixture([-0.5, 0, 0.5])
    known, free = pm.plan(close, **UNIFORM), pm.plan(close)
    assert 1000 < known.n < free.n / 1000 < math.inf
    assert "sigma is known" in known.assumption
    assert "each sigma is unknown" in " ".join(str(free).split())
    fits = [pm.fit(close.sample(known.n, seed), 3, **UNIFORM) for seed in range(200)]
    assert np.mean([fit.resolved.all() for fit in fits]) > 0.88


def test_the_papers_bounds_stand_beside_the_plan_where_they_apply():
    plan = pm.plan(pm.Mixture([-1, 0, 1]), 0.1, method="moments", **UNIFORM)
    assert plan.n == pytest.approx(9100, rel=0.2)
    assert plan.n < plan.certified_n < 4 * plan.n
    assert plan.corollary1_n == pytest.approx(3.438414213e11)
    assert pm.plan(pm.Mixture([0, 9]), 0.1).corollary1_n is None


def test_a_pilot_gives_its_model_and_a_range_that_holds_the_true_need():
    truth = pm.Mixture([0, 3.5], 1, [0.3, 0.7])
    needed = pm.plan(truth, 0.02, sigma="shared").n
    plans = [
        pm.plan(pm.fit(truth.sample(500, seed), 2, sigma="shared"), 0.02) for seed in range(40)
    ]
    assert all(
        "shared" in plan.assumption and plan.range[0] < plan.n < plan.range[1] for plan in plans
    )
    assert np.mean([plan.range[0] < needed < plan.range[1] for plan in plans]) >= 0.85


def test_a_pilot_is_fitted_again_under_a_narrower_model():
    x = pm.Mixture([0, 5]).sample(1000, 0)
    assert (
        pm.plan(pm.fit(x, 2), 0.05, sigma="shared").n
        == pm.plan(pm.fit(x, 2, sigma="shared"), 0.05).n
    )


def test_moments_need_more_to_resolve_more_components_even_past_simulation():
    sizes = [pm.plan(pm.Mixture(3 * np.arange(k)), method="moments", **UNIFORM).n for k in (12, 13)]
    assert sizes[0] < sizes[1] < 100 * sizes[0]


def test_a_pilot_with_no_sign_of_a_split_sets_no_upper_limit():
    plan = pm.plan(pm.fit(pm.Mixture([0]).sample(300, 0), 2))
    assert plan.range[1] == math.inf
    assert json.loads(json.dumps(plan.to_dict(), allow_nan=False))["range"][1] is None


def test_coincident_components_take_no_finite_n():
    assert pm.plan(pm.Mixture([1, 1]), 0.1).n == pm.plan(pm.Mixture([1, 1])).n == math.inf


@pytest.mark.parametrize(("scale", "shift"), [(1e-170, 0), (1e170, 0), (1e3, 1e9)])
def test_units_change_nothing(scale, shift):
    moved = pm.Mixture(OVERLAPPING.means * scale + shift, scale, OVERLAPPING.weights)
    assert pm.plan(moved, 0.3 * scale).n == pytest.approx(pm.plan(OVERLAPPING, 0.3).n, rel=0.05)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precision": 0.1, "n": 100}, "not both"),
        ({"precision": 0}, "positive"),
        ({"confidence": 95}, "confidence"),
        ({"n": 2.5}, "whole number"),
        ({"n": 3}, "at least 8"),
        ({"of": "sigmas"}, "of must be"),
        ({"weights": "equal"}, "weights differ"),
        ({"sigma": 2.0}, "sigmas are 1, 1"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.plan(OVERLAPPING, **options)


@pytest.mark.parametrize("goal", [{}, {"n": 200}, {"precision": 0.5}])
def test_simulation_stops_at_its_bound_and_says_so(monkeypatch, goal):
    draw, sizes = trials.Trials._draw, []
    monkeypatch.setattr(trials.Trials, "_draw", lambda self, n: sizes.append(n) or draw(self, n))
    monkeypatch.setattr(trials, "_MOST_WORK", 1e7)
    plan = pm.plan(pm.Mixture([0, 2, 4]), window=(-1, 6), **goal)
    assert len(sizes) == 1 and plan.basis == "large-sample theory"
    assert codes(plan)[0] == "not_simulated" and f"{trials.FEWEST_RUNS} samples" in plan.notes[0]
