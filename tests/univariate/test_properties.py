"""What must hold whichever options are combined."""

import copy
import itertools
import warnings

import numpy as np
import pytest

import pcfmix as pm
from tests.oracles import errors_apart, mix

TRUTH = [0.6, 0.4], [0, 5], [1, 0.8]
FEATURES = "window", "censor", "errors", "rounded", "pile", "scatter", "flat", "missing", "shared"
PAIRS = list(itertools.combinations(FEATURES, 2))
CASES = [(pair, 1500) for pair in PAIRS] + [(pair, 40_000) for pair in PAIRS[::3]]
every_case = pytest.mark.parametrize(("features", "n"), CASES, ids=str)


def case(features, n):
    """Values, and the options that suit them."""
    generator, options = np.random.default_rng(n), {}
    x = mix(n, *TRUTH)
    if "errors" in features:
        options["errors"] = generator.uniform(0.1, 0.6, n)
        x = generator.normal(x, options["errors"])
    if "scatter" in features:
        x[1::100] = generator.uniform(-300, 300, x[1::100].size)
    if "flat" in features:
        x[2::10], options["background"] = generator.uniform(-6, 11, x[2::10].size), "flat"
        if n > 16_384:  # it would span the values, whose ends a summary has only to within a cell
            options["window"] = -6, 11
    if "rounded" in features:
        x = (2 * x).round() / 2
    if "pile" in features:
        x[3::4] = 2.5
    if "missing" in features:
        x[4::9] = np.nan
    given = {"window": (-1.75, 9.25), "censor": (-20, 6)}
    options |= {name: limits for name, limits in given.items() if name in features}
    return x, options | ({"sigma": "shared"} if "shared" in features else {})


def of_rows(options, rows):
    return options | ({"errors": options["errors"][rows]} if "errors" in options else {})


def assert_same(fit, other, n, scale=1.0, shift=0.0):
    back = other.weights, (other.means - shift) / scale, other.sigmas / abs(scale)
    assert errors_apart(fit, *back) < (1e-3 if n < 2000 else 0.02)
    errors = np.sort(other.stderr.means) / abs(scale)
    np.testing.assert_allclose(errors, np.sort(fit.stderr.means), rtol=1e-3, equal_nan=False)
    assert (fit.n, fit.set_aside) == (other.n, other.set_aside)


@every_case
def test_units_direction_and_row_order_change_nothing(features, n):
    x, options = case(features, n)
    scale, shift, order = -(2.0**-20), 3.0, np.random.default_rng(1).permutation(n)
    moved = of_rows(options, order)
    for name in {"window", "censor"} & set(moved):
        moved[name] = tuple(side * scale + shift for side in reversed(moved[name]))
    if "errors" in moved:
        moved["errors"] = moved["errors"] * abs(scale)
    other = pm.fit(x[order] * scale + shift, 2, **moved)
    assert_same(pm.fit(x, 2, **options), other, n, scale, shift)


@every_case
def test_whole_weights_are_repeated_rows(features, n):
    x, options = case(features, n)
    repeats = np.random.default_rng(2).integers(0, 4, n)
    rows = np.repeat(np.arange(n), repeats)
    weighted = pm.fit(x, 2, sample_weight=repeats, **options)
    repeated = pm.fit(x[rows], 2, **of_rows(options, rows))
    assert_same(weighted, repeated, n)
    assert weighted.bic == pytest.approx(repeated.bic, abs=0.05)


@pytest.mark.parametrize("n", [300, 12_000, 60_000])
@pytest.mark.parametrize("share", [0.0005, 0.003, 0.05, 20])
@pytest.mark.parametrize("place", [0.0, 0.3, 1.0])
def test_one_heavy_weight_is_that_many_ties(n, share, place):
    x, repeats = mix(n, *TRUTH), np.ones(n, dtype=int)
    repeats[np.argsort(x)[round(place * (n - 1))]] += round(share * n)
    assert_same(pm.fit(x, 2, sample_weight=repeats), pm.fit(np.repeat(x, repeats), 2), n)


@pytest.mark.parametrize(("features", "n"), CASES[::4], ids=str)
def test_inputs_and_global_settings_are_left_alone(features, n):
    def settings():
        return np.geterr(), np.random.get_state()[1].tolist(), list(warnings.filters)  # noqa: NPY002

    x, options = case(features, n)
    options |= {"data": x, "sample_weight": np.ones(n)}
    inputs, before = copy.deepcopy(options), settings()
    assert np.isfinite(pm.fit(k=2, **options).mixture.parameters).all()
    np.testing.assert_equal(options, inputs)
    assert settings() == before and x.flags.writeable


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_merging_changes_nothing(seed):
    x, generator = mix(200_000, *TRUTH, seed=seed), np.random.default_rng(seed)
    parts = [copy.copy(pm.sketch(part)) for part in np.split(x, [10, 3000, 50_000, 120_000])]
    merged = sum(parts[i] for i in generator.permutation(len(parts)))
    assert errors_apart(pm.fit(x, 2), *pm.fit(merged, 2).mixture.parameters.T) < 1e-3
