"""Cells such as <0.5, in lists, frames and files: hard input 62."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import pcfmix as pm
from pcfmix.cli.main import app

X = pm.Mixture([1.2, 4], 0.7).sample(400, rng=0).round(6)
CELLS = np.where(X <= 0.5, "<0.5", np.where(X >= 5, ">5", X.astype(str))).tolist()
CENSORED = pm.fit(X, 2, censor=(0.5, 5))


def assert_same(means, fit=CENSORED):
    np.testing.assert_allclose(means, fit.means, atol=1e-5)


def run(*words):
    result = CliRunner().invoke(app, ["fit", *map(str, words), "-k", "2", "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        pd.Series,
        pl.Series,
        lambda cells: pd.DataFrame({"result": [*cells, None, "NA"]}),
        lambda cells: [c.replace("<", " ≤ ").replace(">", ">=") for c in cells],
        lambda cells: [c if c[0] in "<>" else float(c) for c in cells],
    ],
)
def test_text_means_what_censor_does(form):
    fit = pm.fit(form(CELLS), 2)
    assert_same(fit.means)
    assert (fit.n, fit.loglik) == (400, pytest.approx(CENSORED.loglik))


def test_groups_take_text_and_a_limit_for_each_row():
    frame = pd.DataFrame({"site": ["a"] * 400 + ["b"] * 400, "result": CELLS * 2})
    limits = np.full(800, 0.5), 5
    for joint in (False, True):
        assert_same(pm.fit_many(frame, 2, groups="site", joint=joint).means[1])
        assert_same(
            pm.fit_many(np.tile(X, 2), 2, groups=frame.site, censor=limits, joint=joint).means[1]
        )


def test_a_table_takes_text():
    table = pd.DataFrame({"a": CELLS, "b": np.random.default_rng(0).normal(size=400)})
    fit = pm.fit(table, 2, shape="diag")
    np.testing.assert_allclose(fit.means[:, 0], CENSORED.means, atol=0.01)
    assert fit.logpdf(table).sum() == pytest.approx(fit.loglik)


@pytest.mark.parametrize(("cell", "last"), [("<=4", 4), ("<4", 3)])
def test_on_a_lattice_a_limit_takes_the_steps_that_it_stands_for(cell, last):
    x = pm.Mixture([5], 2).sample(2000, rng=0).round()
    assert_same(
        pm.fit(np.where(x <= last, cell, x.astype(str)), 1).means, pm.fit(x, 1, censor=(last, None))
    )


@pytest.mark.parametrize("name", ["plain.csv", "semicolons.csv", "book.xlsx", "table.parquet"])
def test_files_hold_them(tmp_path, name):
    frame, path = (
        pd.DataFrame({"id": [f"S{i}" for i in range(400)], "result": CELLS}),
        tmp_path / name,
    )
    if name == "semicolons.csv":
        path.write_text(frame.to_csv(sep=";", index=False).replace(".", ","))
    else:
        getattr(
            frame, {".csv": "to_csv", ".xlsx": "to_excel", ".parquet": "to_parquet"}[path.suffix]
        )(path, index=False)
    assert_same(run(path, "-c", "result", "--assign", tmp_path / "out.csv")["means"])
    written = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(written.posterior_1, CENSORED.posterior(X)[:, 0], atol=1e-4)
    assert np.array_equal(written.iloc[:, 1], 1 * (X >= 5) - (X <= 0.5))


def test_a_laboratory_file(real_data):
    fit = run(real_data / "cases" / "limits.csv", "-c", "result")
    assert [*fit["weights"], *fit["means"]] == pytest.approx([0.46, 0.54, 1.196, 3.913], abs=1e-3)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([*CELLS, "n.d."], {}, "'n.d.'"),
        ([*CELLS, "<LOD"], {}, "'<LOD'"),
        (["<1"] * 9, {}, "every value is censored"),
        (CELLS, {"method": "moments"}, "non-detects"),
        (X, {"censor": (X[:9], None)}, "9 limits for 400 values"),
        (X, {"censor": (X, X)}, "below its high one"),
        (pm.sketch(X), {"censor": (X, None)}, "in memory"),
    ],
)
def test_what_cannot_be_used_is_named(data, options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit(data, 2, **options)
