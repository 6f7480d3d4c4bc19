import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import pcfmix as pm
from tests.cli.test_command_line import fitted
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
