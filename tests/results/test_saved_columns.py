from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pcfmix as pm

TRUTH = pm.Mixture([[0, 0], [4, 2]], weights=[0.4, 0.6])
X = TRUTH.sample(200, 0)
GAPS = pd.DataFrame(X, columns=["a", "b"]).mask(np.arange(400).reshape(200, 2) % 13 == 0)
SCATTER = np.random.default_rng(0).uniform(-90, 90, (20, 2))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (GAPS, {}),
        (X, {"k": 3, "shape": "diag", "sigma": "shared"}),
        (np.vstack([X, SCATTER]), {"k": 2}),
        (TRUTH.sample(50_000, 0), {"k": 2, "sigma": 1.0}),
        (X, {"k": 2, "sigma": 1.0, "weights": "equal", "method": "moments"}),
    ],
)
@pytest.mark.parametrize("with_rows", [False, True])
def test_a_loaded_fit_prints_and_plans_the_same(tmp_path, data, options, with_rows):
    fit = pm.fit(data, **options)
    fit.save(tmp_path / "fit", data=with_rows)
    loaded = pm.Fit.load(tmp_path / "fit")
    assert repr(loaded) == repr(fit)
    assert loaded.rows.shape == (len(fit.rows) * with_rows, 2)
    np.testing.assert_allclose(loaded.intervals(0.8).means, fit.intervals(0.8).means, rtol=1e-4)
    assert repr(pm.plan(loaded, 0.05)) == repr(pm.plan(fit, 0.05))


def test_a_version_1_file_still_loads():
    loaded = pm.Fit.load(Path(__file__).with_name("version_1_columns.fit"))
    fit = pm.fit(GAPS, 2, shape="full")
    assert loaded.names == ("a", "b") and loaded.resolved.all() and loaded.rows.shape == (200, 2)
    np.testing.assert_allclose(loaded.stderr.covariances, fit.stderr.covariances, rtol=1e-4)
