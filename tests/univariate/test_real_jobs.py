"""The reference fits that need options, and two whole jobs."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import pcfmix as pm
from pcfmix.cli.main import app
from tests.notes import note
from tests.univariate import oracle


@pytest.mark.parametrize(
    "name",
    [
        "stamps_rounded_k3_V",
        "stamps_rounded_k7_E",
        "massphot_truncated_k3_V",
        "ludwig_ages_k2_errors",
        "mount_tom_ages_k3_errors",
        "sipm_k6_E",
    ],
)
def test_reference_fits_are_reached(real_data, name):
    case = next(
        c for c in json.loads((real_data / "reference.json").read_text()) if c["id"] == name
    )
    table, options = pd.read_csv(real_data / case["file"]), {}
    if "window" in case:
        options["window"] = tuple(case["window"])
    if name == "sipm_k6_E":
        data = pm.Histogram([*table["lower"], table["upper"].iloc[-1]], table["count"])
        assert pm.fit(data, 6, sigma="shared", **options).loglik > case["loglik"] - 0.25
        return
    x = table.query(case.get("filter", "index == index"))[case["column"]].to_numpy()
    if "error_column" in case:
        errors = table[case["error_column"]].to_numpy()
        x, options["errors"] = (np.log(x), errors / x) if "transform" in case else (x, errors)
    # That reference spends its third component on two old grains, which by default are outliers.
    plain = {"background": None} if name == "mount_tom_ages_k3_errors" else {}
    fit = pm.fit(x, case["k"], sigma=case["sigma"], **options, **plain)
    step = 0.001 if "rounded" in name else 0.0
    loglik = oracle.loglik(x, fit.mixture.parameters.T, step=step, **options)
    assert fit.loglik == pytest.approx(loglik, abs=1e-4)
    assert loglik + x.size * np.log(step or 1) == pytest.approx(case["loglik"], abs=1e-3)


def run(*arguments):
    result = CliRunner().invoke(app, ["fit", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_mass_photometry_in_one_command(real_data):
    fit = run(real_data / "mass_photometry.csv", "-c", "masses_kDa", "-k", 3, "--window", "40,800")
    np.testing.assert_allclose(fit["means"], [67, 145, 473], atol=1)


def test_a_photon_spectrum_in_one_command(real_data):
    options = ["--window", "19.5,182.5", "--means", "ladder", "--background", "smooth"]
    fit = run(real_data / "sipm_spectrum.csv", "-k", 6, *options)
    np.testing.assert_allclose(fit["means"], [27, 57, 85, 114, 142, 171], atol=1.5)
    assert fit["spacing"] == pytest.approx(28.6, abs=0.05) and all(fit["resolved"])
    assert " 2.1%" in note(fit, "poor_fit")
