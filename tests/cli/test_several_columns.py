import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import pcfmix as pm
from tests.cli.test_command_line import fitted
from tests.multivariate.test_annotations import FRAME, E, X
from tests.notes import codes


@pytest.mark.filterwarnings("ignore::pcfmix.FitWarning")
def test_several_columns_with_gaps_are_fitted_and_assigned(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2)) + 4 * (rng.random((400, 1)) < 0.4)
    x[3, 0] = x[7, 1] = x[9] = np.nan
    frame = pl.DataFrame(x, ["a", "b"], nan_to_null=True)
    frame.write_csv(tmp_path / "x.csv")
    fit = fitted(f"{tmp_path}/x.csv -c a -c b -k 2 --shape diag --assign {tmp_path}/o.csv")
    expected = pm.fit(frame, 2, shape="diag")
    assert (fit["n"], fit["notes"]) == (399, expected.to_dict()["notes"])
    assert codes(fit) == codes(expected)
    np.testing.assert_allclose(fit["means"], expected.means)
    logs = norm.logpdf(x[:, None], fit["means"], fit["sigmas"])
    terms = fit["weights"] * np.exp(np.nansum(logs, axis=2))
    terms[9] = np.nan
    found = pl.read_csv(tmp_path / "o.csv")["posterior_2"]
    np.testing.assert_allclose(found, terms[:, 1] / terms.sum(axis=1))


def test_errors_labels_logs_and_a_list_of_shapes(tmp_path):
    FRAME.assign(up=np.exp(FRAME["y"]), group=np.arange(1000) % 2).to_csv(
        path := tmp_path / "x.csv"
    )
    fit = fitted(f"{path} -c x -c y -k 2 --errors ex,ey --labels kind --assign {tmp_path}/o.csv")
    expected = pm.fit(FRAME, 2, errors=["ex", "ey"], labels="kind")
    np.testing.assert_allclose(fit["sigmas"], expected.sigmas, rtol=1e-4)
    found = pl.read_csv(tmp_path / "o.csv")["posterior_1"]
    np.testing.assert_allclose(found, expected.posterior(X, E)[:, 0], atol=1e-4)
    fit = fitted(f"{path} -c x -c up -k 2 --log-column up --shape eii,VVI --family t")
    assert (fit["log_columns"], fit["family"], fit["model"]["shape"]) == ([1], "t", "EII")
    groups = fitted(f"{path} -c x -c y -k 2 --errors ex,ey --by group")["groups"]
    np.testing.assert_allclose(
        groups[0]["means"], pm.fit(X[::2], 2, errors=E[::2]).means, atol=1e-4
    )
