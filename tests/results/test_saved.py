import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import pcfmix as pm
from tests.oracles import mix
from tests.results.fuzzing import fuzz
from tests.univariate import cases

X = mix(2000, [0.5, 0.3, 0.2], [0, 4, 8], [1, 1, 1])
FITS = {
    "chosen": lambda: pm.fit(np.r_[X, np.nan, 1e12]),
    "spare": lambda: pm.fit(X.round(), 5),
    "moments": lambda: pm.fit(X, 3, sigma=1.0, method="moments"),
    "bins": lambda: pm.fit(pm.Histogram([-np.inf, -1, 0, 2, 3, 5, 9], [9, 30, 50, 9, 60, 4]), 2),
    "ladder": lambda: pm.fit(X, 3, means="ladder", background="smooth", window=(-2, 10)),
    "given": lambda: pm.fit(X, means=[8, None, None], sigma=[None, 1, None]),
    "recorded": lambda: pm.fit(
        (case := cases.recorded("all but rounding", 900, np.random.default_rng(0)))[0], 2, **case[1]
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_a_loaded_fit_says_and_plans_the_same(name, tmp_path):
    fit = FITS[name]()
    fit.save(tmp_path / "a.fit")
    fit.save(tmp_path / "data.fit", data=True)
    whole = pm.Fit.load(tmp_path / "data.fit")
    for loaded in (whole, pm.Fit.load(tmp_path / "a.fit"), pickle.loads(pickle.dumps(whole))):
        assert repr(loaded) == repr(fit) and loaded.model == fit.model
        assert loaded.means.tolist() == fit.means.tolist() and loaded.loglik == fit.loglik
        assert loaded.icl == pytest.approx(fit.icl) and loaded.has_data == (loaded is whole)
        if fit.resolved.all():
            assert pm.plan(loaded, 0.01).n == pytest.approx(pm.plan(fit, 0.01).n, rel=1e-6)
    if fit.resolved.all():
        np.testing.assert_allclose(whole.intervals(0.5).means, fit.intervals(0.5).means, atol=1e-3)


def test_a_version_1_file_still_opens():
    fit = pm.Fit.load(Path(__file__).with_name("version_1.fit"))
    expected = json.loads(Path(__file__).with_name("version_1.json").read_text())
    found = fit.to_dict()
    for name, value in expected.items():
        if name in ("weights", "pcf", "bic", "goodness_of_fit"):  # these are computed
            assert found[name] == pytest.approx(value, rel=1e-6)
        else:
            assert found[name] == value
    assert pm.plan(fit, 0.01).n > fit.n
    assert fit.has_data and np.ptp(fit.intervals(0.5).means[0]) < np.ptp(fit.intervals().means[0])


def test_a_cut_or_newer_file_or_a_sketch_is_refused(tmp_path):
    path = tmp_path / "a.fit"
    pm.fit(X, 3).save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    path.write_bytes(whole[:-30])
    with pytest.raises(pm.InputError, match="cut short or damaged"):
        pm.Fit.load(path)
    with path.open("wb") as file:
        np.savez(file, **arrays | {"pcfmix_fit": 3})
    with pytest.raises(pm.InputError, match="upgrade pcfmix"):
        pm.Fit.load(path)
    pm.sketch(X).save(path, force=True)
    with pytest.raises(pm.InputError, match="a fit is needed"):
        pm.Fit.load(path)


def test_damaged_files_are_read_rightly_or_refused(tmp_path):
    outcomes = fuzz(tmp_path, 600, seed=0)
    assert outcomes["change_bytes", "refused"] > 100 and outcomes["change_array", "read"] > 10
