"""What a joint fit reports, leaves out and refuses."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import pcfmix as pm
from pcfmix.cli.main import app
from pcfmix.inference.diagnose import Doubt
from pcfmix.joint.solver.one_column import ColumnSurface
from tests.joint import oracle
from tests.joint.test_maximum import WHOLE, joint
from tests.notes import notes_of


@pytest.fixture(scope="module")
def parts():
    return oracle.titration(np.random.default_rng(0), WHOLE, 300, 9.0)


@pytest.fixture(scope="module")
def fits(parts):
    return joint(parts)


def as_rows(parts):
    rng = np.random.default_rng(1)
    return [np.column_stack([x, rng.normal(size=x.size)]) for x in parts]


def test_an_absent_component_has_weight_zero_and_an_interval_from_there(fits):
    assert fits.weights[[0, -1]].tolist() == [[1, 0], [0, 1]]
    limits = fits.weight_intervals()
    assert limits[0, 1, 0] == 0 and limits[0, 0, 1] == 1
    assert 3 / 300 < limits[0, 1, 1] < 5 / 300
    assert_allclose(fits[0].intervals().weights, limits[0])
    assert fits[0].resolved.all()


@pytest.mark.parametrize("d", [1, 2])
def test_the_result_prints_converts_and_pickles(parts, d):
    fits = joint(parts if d == 1 else as_rows(parts))
    again = pickle.loads(pickle.dumps(fits))
    assert repr(again) == repr(fits)
    assert "7 of 7 groups fitted jointly" in repr(fits)
    assert json.loads(json.dumps(fits.to_dict(True), allow_nan=False))["joint"]["resolved"] == [
        1,
        1,
    ]
    assert fits.table(True)["weight"].tolist() == fits.weights.ravel().tolist()
    for i, fit in enumerate(fits):
        assert "joint fit" in " ".join(repr(fit).split())
        for name in ("weights", "means", "sigmas"):
            assert_allclose(getattr(fit, name), getattr(fits, name)[i])
            assert_allclose(getattr(fit.stderr, name), getattr(fits.stderr, name)[i])
        assert fit.bic == pytest.approx(fits.bic[i])
    prices = 7 * np.log(300) + (4, 10)[d - 1] * np.log(2100)
    assert fits.total_bic == pytest.approx(prices - 2 * fits.total_loglik)


@pytest.mark.parametrize("d", [1, 2])
def test_bad_groups_harm_no_others(parts, d):
    good = parts if d == 1 else as_rows(parts)
    bad = [[], good[0] * np.nan, good[0] * np.inf, ["a"], np.ones((5, 3, 2))]
    fits, alone = joint([*bad, *good]), joint(good)
    assert fits.ok.tolist() == [False] * 5 + [True] * 7
    for reason, word in zip(
        fits.reasons, ["empty", "missing", "infinite", "text", "shape"], strict=False
    ):
        assert word in reason
    assert_allclose(fits.weights[5:], alone.weights)
    assert_allclose(fits[-2].weights, alone.weights[-2])
    with pytest.raises(pm.InputError, match="no group can be used"):
        joint(bad[:2])


@pytest.mark.parametrize("options", [{}, {"window": (-2, 12)}])
def test_a_group_of_one_value_is_used(parts, options):
    fits = joint([*parts, [9.2]], **options)
    assert fits.weights[-1].tolist() == [0, 1]
    assert fits.weight_intervals()[-1, 1, 0] < 0.25
    assert_allclose(fits.sigmas[0], joint(parts, **options).sigmas[0], atol=2e-3)
    assert "from 1 value" in repr(fits[-1])


def test_a_group_that_is_all_censored_still_has_weights(parts):
    fit = joint([*parts, np.full(20, 10.0)], censor=(None, 10))[-1]
    assert fit.weights.tolist() == [0, 1] and fit.to_dict()["censored"] == [0, 20]


def test_one_group_is_an_ordinary_fit(parts):
    fit, own = pm.fit(parts[3], 2), joint(parts[3:4])[0]
    assert own.loglik == pytest.approx(fit.loglik, abs=1e-6)
    for name in ("weights", "means", "sigmas"):
        assert_allclose(getattr(own.stderr, name), getattr(fit.stderr, name), rtol=1e-3)


def test_groups_rounded_to_few_and_to_many_values_are_on_one_scale():
    rng = np.random.default_rng(6)
    parts = [oracle.titration(rng, [0.4], n, 4.0)[0].round(2) for n in (100, 5000)]
    fits = joint(parts)
    expected = oracle.loglik(parts, fits.weights, fits.means[0], fits.sigmas[0])
    assert fits[0].to_dict()["step"] == pytest.approx(0.01)
    assert fits.total_loglik == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("columns", [["I"], ["I", "Q"]])
def test_the_command_line(parts, tmp_path, columns):
    rows = as_rows(parts)
    lines = [f"{a},{b},dose {i}" for i, each in enumerate(rows) for a, b in each]
    (tmp_path / "shots.csv").write_text("\n".join(["I,Q,dose", *lines]))
    chosen = [word for name in columns for word in ("-c", name)]
    command = ["fit", str(tmp_path / "shots.csv"), *chosen, "-k", "2", "--by", "dose", "--joint"]
    printed = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    expected = joint([each[:, : len(columns)] for each in rows])
    assert printed["joint"]["loglik"] == pytest.approx(expected.total_loglik)
    assert [group["group"] for group in printed["groups"]] == [f"dose {i}" for i in range(7)]


def test_sketches_frequencies_and_units_change_nothing(parts, fits):
    counts = [np.arange(300) % 3 for _ in parts]
    repeated = joint([np.repeat(x, c) for x, c in zip(parts, counts, strict=True)])
    assert_allclose(joint(parts, sample_weight=counts).means, repeated.means, atol=1e-5)
    assert_allclose(joint([*map(pm.sketch, parts[:-1]), parts[-1]]).means, fits.means, atol=1e-5)
    for unit in (1e-200, 1e200):
        scaled = joint([unit * (x + 1e4) for x in parts])
        assert_allclose(scaled.stderr.sigmas / unit, fits.stderr.sigmas, rtol=1e-4)
        assert scaled.resolved.all()


def test_pile_ups_and_outliers_are_set_aside(parts, fits):
    spoilt = [np.append(x, [4.0] * 25) for x in parts]
    spoilt[2] = np.append(spoilt[2], 1e7)
    found = joint([*spoilt, [-1e9]])
    assert found[2].set_aside == {"ties": 25, "outliers": 1}
    assert "set aside" in found.reasons[-1]
    assert_allclose(found.weights[:-1], fits.weights, atol=1e-6)
    rows = as_rows(parts)
    rows[1][0] = 1e7
    assert joint(rows)[1].set_aside == {"outliers": 1}


def test_each_group_has_its_own_flat_background(parts):
    rng = np.random.default_rng(2)
    noisy = [np.append(x, rng.uniform(-20, 30, 20 * i)) for i, x in enumerate(parts)]
    fits = joint(noisy, background="flat", window=(-20, 30))
    assert_allclose([fit.background * fit.n for fit in fits], 20 * np.arange(7), atol=16)
    assert_allclose(fits.sigmas[0], 1, atol=0.08)


def test_a_component_may_have_no_width_of_its_own(parts):
    fits = joint(parts, errors=1.2)
    assert not fits.sigmas.any() and fits.resolved.all()
    assert (fits[1].intervals().sigmas[:, 1] < 0.6).all()


def test_a_spare_component_is_not_resolved():
    rng = np.random.default_rng(3)
    for count in (3, 40):
        alike = oracle.titration(rng, np.zeros(count), 100, 0.0)
        fits = joint(alike)
        assert not fits.resolved.all() and notes_of(fits.to_dict()["joint"], *Doubt)
        assert "not resolved" in repr(fits)
        assert set(joint(alike, None).k) == {1}


def test_a_component_in_one_group_of_many_is_found():
    rng = np.random.default_rng(4)
    fits = joint(oracle.titration(rng, np.arange(400) == 123, 60, 7.0), sigma="shared")
    assert fits.means[0, 1] == pytest.approx(7, abs=0.5)
    assert fits.weights[123, 1] > 0.9 and fits.resolved.all()


def test_passes_do_not_grow_with_the_groups(monkeypatch):
    terms, read = ColumnSurface.terms, []

    def counting(self, peaks, weights):
        read.append(len(weights))
        return terms(self, peaks, weights)

    monkeypatch.setattr(ColumnSurface, "terms", counting)
    shares = np.linspace(0, 1, 3000)
    fits = joint(oracle.titration(np.random.default_rng(5), shares, 100, 3.0))
    assert fits.converged.all() and sum(read) < 60 * 3000
    limits = fits.weight_intervals()[:, 1]
    assert np.mean((limits[:, 0] <= shares) & (shares <= limits[:, 1])) == pytest.approx(
        0.95, abs=0.02
    )


@pytest.mark.parametrize(
    ("d", "options", "message"),
    [
        (1, {"weights": "equal"}, "weights 'equal' cannot be used in a joint fit"),
        (1, {"method": "moments"}, "'moments' cannot be used in a joint fit"),
        (1, {"background": "smooth"}, "background"),
        (1, {"k": None, "criterion": "test"}, "criterion 'test' cannot"),
        (1, {"k": range(1, 4)}, "a range of k cannot"),
        (1, {"errors": [0.1] * 7}, "an array for each"),
        (1, {"sample_weight": [[1.0]]}, "an array for each"),
        (2, {"window": (0, 1)}, "window"),
        (2, {"means": "ladder"}, "several columns"),
    ],
)
def test_refusals(parts, d, options, message):
    with pytest.raises(pm.InputError, match=message):
        joint(parts if d == 1 else as_rows(parts), **options)
