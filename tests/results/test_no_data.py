"""A pickled or saved model holds no one's data, and still does its work."""

import copy
import pickle

import numpy as np
import pytest

import pcfmix as pm
from pcfmix.sklearn import GaussianMixture
from tests.oracles import mix

R = np.random.default_rng(0)
X = mix(600, [0.6, 0.4], [10, 16], [1, 1])
ERRORS = R.uniform(0.2, 1, X.size)
ROWS = np.c_[X, R.normal(5, 1, (X.size, 2))]
GAPS = np.where(R.random(ROWS.shape) < 0.05, np.nan, ROWS)
SCATTER = R.uniform(-150, 150, 60)
LONG = mix(100_000, [0.6, 0.4], [10, 16], [1, 1])
STRAY = np.r_[X, 33.21987]
PAPER = {"sigma": 1.0, "method": "moments"}

# The data, and how to fit them.
FITS = {
    "plain": (X, lambda: pm.fit(X, 2)),
    "tiny": (X[:12], lambda: pm.fit(X[:12], 1)),
    "long": (LONG, lambda: pm.fit(LONG, 2)),
    "sketch": (X, lambda: pm.fit(pm.sketch(X), 2)),
    "spare": (X, lambda: pm.fit(X, 4)),
    "stray": (STRAY, lambda: pm.fit(STRAY)),
    "limits": (X, lambda: pm.fit(X, 2, window=(9, None), censor=(None, 17))),
    "errors": (np.r_[X, ERRORS], lambda: pm.fit(X, 2, errors=ERRORS, censor=(9, 17))),
    "few errors": (np.r_[X, ERRORS], lambda: pm.fit(X[:20], 2, errors=ERRORS[:20])),
    "step": (X, lambda: pm.fit(X, 2, step=0.01)),
    "weights": (X, lambda: pm.fit(X, 2, sample_weight=np.arange(X.size) % 3)),
    "moments": (X, lambda: pm.fit(X, 2, **PAPER)),
    "group": (X, lambda: pm.fit_many(X.reshape(3, -1), 2)[1]),
    "joint group": (X, lambda: pm.fit_many(X.reshape(3, -1), 2, joint=True)[1]),
    "rows": (ROWS, lambda: pm.fit(ROWS, 2)),
    "two columns": (ROWS, lambda: pm.fit(ROWS[:, :2])),
    "gaps": (ROWS, lambda: pm.fit(GAPS, 2, background="flat")),
    "rows by moments": (ROWS, lambda: pm.fit(ROWS, 2, **PAPER)),
    "joint rows": (ROWS, lambda: pm.fit_many(ROWS.reshape(3, -1, 3), 2, joint=True)[1]),
}


def held(content, data):
    """How many of the values have their digits in the bytes, at any scale by a power of two."""
    digits = np.uint64((1 << 52) - 1)
    found = set()
    for start in range(8):
        words = np.frombuffer(content, np.uint8)[start:]
        words = words[: words.size // 8 * 8]
        for order in "<>":  # a pickle writes a lone float the other way round
            found.update((words.view(f"{order}u8") & digits).tolist())
    return len(found.intersection((np.ravel(data).view(np.uint64) & digits).tolist()))


def test_the_search_for_values_finds_them(tmp_path):
    for data in (X, ROWS):
        pm.fit(data, 2).save(tmp_path / "a.fit", data=True)
        assert held((tmp_path / "a.fit").read_bytes(), data) == data.size
    assert held(pickle.dumps((X / 8).tolist()), X) == X.size


@pytest.mark.parametrize("name", FITS)
def test_a_stored_fit_has_no_value_and_prints_predicts_plots_and_plans(name, tmp_path):
    data, fit = FITS[name][0], FITS[name][1]()
    contents = [pickle.dumps(fit), pickle.dumps(fit.stderr)]
    stored = [pickle.loads(contents[0])]
    if "joint" not in name:
        fit.save(tmp_path / "a.fit")
        contents.append((tmp_path / "a.fit").read_bytes())
        stored.append(pm.Fit.load(tmp_path / "a.fit"))
    assert [held(content, data) for content in contents] == [0] * len(contents)
    some = ROWS[:9, : fit.d] if fit.means.ndim == 2 else X[:9]
    for loaded in stored:
        assert not loaded.has_data and repr(loaded) == repr(fit).replace(" (33.22)", "")
        np.testing.assert_allclose(loaded.mixture.posterior(some), fit.mixture.posterior(some))
        assert fit.means.ndim == 1 or loaded.rows.shape == (0, fit.d)
    pm.plot.save(loaded, tmp_path / "a.svg")
    assert f'id="component {fit.k}"' in (tmp_path / "a.svg").read_text()
    if name != "spare":
        plan = pm.plan(fit, 0.01)
        assert repr(pm.plan(loaded, 0.01)) == repr(plan) and not held(pickle.dumps(plan), data)


def test_a_background_keeps_only_its_limits():
    x = np.r_[X, SCATTER]
    fit = pm.fit(x, 2)
    assert fit.background and not held(pickle.dumps(fit), np.sort(x)[1:-1])


@pytest.mark.parametrize("x", [X, X.round(), np.exp(X / 4).round(1), X[:30]], ids=range(4))
def test_the_stored_picture_has_no_bin_of_under_five_values(x):
    bins = pickle.loads(pickle.dumps(pm.fit(x, 2))).data.evidence.source
    assert bins.counts[bins.counts > 0].min() >= 5
    assert bins.counts.tolist() == np.histogram(x, bins.edges)[0].tolist() and bins.n == x.size


@pytest.mark.parametrize("data", [X, ROWS], ids=["values", "rows"])
def test_a_selection_has_no_value_and_prints_the_same(data):
    selection = pm.select(data, range(1, 5))
    loaded = pickle.loads(content := pickle.dumps(selection))
    assert not held(content, data)
    assert repr(loaded) == repr(selection) and repr(loaded.fits[3]) == repr(selection.fits[3])
    with pytest.raises(pm.InputError, match="data=True"):
        loaded.p_value(4)


@pytest.mark.parametrize("data", [ROWS, X[:, None]], ids=["rows", "values"])
@pytest.mark.parametrize("options", [{}, {"covariance_type": "diag", "reg_covar": 1e-3}], ids=str)
def test_an_estimator_has_no_row(data, options):
    model = GaussianMixture(2, **options).fit(data)
    loaded = pickle.loads(content := pickle.dumps(model))
    assert not held(content, data) and repr(loaded.fit_) == repr(model.fit_)
    assert np.array_equal(loaded.predict_proba(data), model.predict_proba(data))


def test_what_needs_the_data_names_the_option(tmp_path):
    column, table = (pickle.loads(pickle.dumps(pm.fit(data, 2))) for data in (X, ROWS))
    for ask in (
        lambda: column.intervals(0.8),
        lambda: column.save(tmp_path / "a.fit", data=True),
        lambda: pm.plan(column, 0.1, sigma="shared"),
        lambda: pm.plan(table, 0.1, shape="diag"),
    ):
        with pytest.raises(pm.InputError, match=r"save\(path, data=True\)"):
            ask()


def test_pickling_or_copying_leaves_the_original_whole():
    fit, selection = pm.fit(ROWS, 2), pm.select(X, [1, 2, 3])
    pickle.dumps([fit, selection])
    assert len(copy.deepcopy(fit).rows) == len(copy.copy(fit).rows) == len(ROWS)
    assert copy.deepcopy(selection).best.has_data


def test_a_report_of_a_stored_fit(tmp_path):
    for data in (X, ROWS):
        pm.plot.report(pickle.loads(pickle.dumps(pm.fit(data, 2))), tmp_path / "a.html")
        assert "The data resolve both components" in (tmp_path / "a.html").read_text()


def test_a_group_of_a_joint_fit_is_not_saved_as_a_fit_of_its_own(tmp_path):
    with pytest.raises(pm.InputError, match="joint fit"):
        FITS["joint group"][1]().save(tmp_path / "a.fit")
