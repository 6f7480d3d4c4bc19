"""The printed form, the notebook's form, and the report's words."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import pcfmix as pm
from pcfmix.cli.terminal import histogram_lines
from pcfmix.plot import wording
from tests.notes import note
from tests.plot.samples import HOSTILE, TRUTH, rows, values

RESULTS = {
    "fit": lambda: pm.fit(values(200), 3),
    "columns": lambda: pm.fit(pd.DataFrame(rows(2), columns=[HOSTILE, "b"]), 2),
    "selection": lambda: pm.select(values(), range(1, 4)),
    "batch": lambda: pm.fit_many(values(200), 2, groups=[HOSTILE, "b"] * 100),
    "plan": lambda: pm.plan(TRUTH, precision=0.01),
}


def words(markup):
    return html.unescape(re.sub("<[^>]*>", " ", re.sub("</?span>", "", markup))).split()


@pytest.mark.parametrize("kind", RESULTS)
def test_a_notebook_shows_the_words_that_are_printed(kind):
    result = RESULTS[kind]()
    markup = result._repr_html_()
    assert sorted(words(markup)) == sorted(str(result).split())
    assert "<script" not in markup
    assert "\x1b" not in markup + str(result)


def test_the_report_has_the_printed_cells_and_every_interval(tmp_path):
    fit = pm.fit(values(), 2)
    pm.plot.report(fit, tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8").replace("&nbsp;", " ")
    assert re.findall(r"<td[^>]*>([^<]* ± [^<]*)", page) == re.findall(r"\S+ ± \d\S*", str(fit))
    shown = np.array(re.findall(r"<small>\[(.*?), (.*?)\]", page), dtype=float).reshape(2, 3, 2)
    assert shown[:, 1] == pytest.approx(fit.intervals().means, abs=0.001)
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Estimates",
        "Picture",
        "Verdict",
        "The choice of k",
        "How much more data would help",
        "How the rows were counted",
        "To reproduce this",
    ]
    assert page.index("The data resolve both components.") < page.index("<h2>")
    assert f"pcfmix {pm.__version__}" in page


def test_a_report_on_noise_says_so_and_keeps_every_note(tmp_path):
    fit = pm.fit(np.append(np.random.default_rng(0).normal(size=500), [np.nan, 1e9]), 2)
    pm.plot.report(fit, tmp_path / "a.html")
    text = " ".join(words((tmp_path / "a.html").read_text("utf-8")))
    for sentence in ("do not resolve 2 components", "would rest on noise", *fit.notes):
        assert text.count(sentence) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": "shared", "window": (-1, None), "background": "flat"},
        {"means": [0, None], "censor": (None, 5)},
        {"method": "moments", "sigma": 1.0, "weights": "equal"},
    ],
)
def test_the_reports_call_fits_the_same_model(options):
    data = np.round(values(), 1)
    fit = pm.fit(data, 2, **options)
    assert eval(wording.python_call(fit), {"pcfmix": pm, "data": data}).bic == fit.bic


@pytest.mark.parametrize("width", [24, 72])
def test_the_terminals_histogram_has_its_peaks_over_their_numbers(width):
    lines = histogram_lines(pm.fit(values(20_000), 2), HOSTILE, width, is_unicode=False)
    assert all(line.isascii() and line.isprintable() and len(line) <= width for line in lines)
    *bars, axis, _ = (line.ljust(width) for line in lines)
    heights = np.array([sum(line[at] != " " for line in bars) for at in range(width)])
    first, second = axis.index("1"), axis.index("2")
    assert heights[first] == 8 > heights[second] > 2 * heights[first:second].min()


@pytest.mark.parametrize("d", [1, 2])
def test_each_note_of_a_saved_fit_is_under_its_heading(d, tmp_path):
    data = np.array(values() if d == 1 else rows(2))
    data[0], data[1] = np.nan, 1e9
    pm.select(data, range(1, 5)).best.save(tmp_path / "a.fit")
    fit = pm.Fit.load(tmp_path / "a.fit")
    for code in ("missing", "outliers"):
        assert note(fit, code) in " ".join(wording.rows_counted(fit))
        assert note(fit, code) not in " ".join(wording.verdict(fit))
    assert note(fit, "k_chosen") in " ".join(wording.choice_of_k(fit))
