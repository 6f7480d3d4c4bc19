import pickle
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.stats import chi2, norm

import pcfmix as pm
from pcfmix.plot.canvas import detached_axes
from tests.plot.samples import HOSTILE, TRUTH, blank, legend, line, rows, values


@pytest.fixture(scope="module")
def fit():
    return pm.fit(pd.Series(values(), name="length"), 2)


def test_the_curves_are_the_mixture_on_the_scale_of_the_bars(fit):
    ax = blank()
    assert pm.plot.fit(fit, ax) is ax
    heights, edges, _ = ax.patches[0].get_data()
    assert heights.tolist() == np.histogram(values(), edges)[0].tolist()
    x, y = line(ax, "Fit")
    each = fit.n * (edges[1] - edges[0]) * fit.weights * norm.pdf(x[:, None], fit.means, fit.sigmas)
    assert y == pytest.approx(each.sum(axis=1))
    assert np.nanmax(line(ax, "component 2")[1]) == pytest.approx(each[:, 1].max())
    assert ax.figure.axes[1].get_xlabel() == "length"


def test_unequal_bins_have_the_right_areas():
    edges = np.array([-5, -1, 0, 0.5, 1, 3, 3.5, 4, 4.5, 5, 8])
    counts = np.histogram(values(), edges)[0]
    ax = pm.plot.fit(pm.fit(pm.Histogram(edges, counts), 2), blank(), residuals=False)
    areas = ax.patches[0].get_data()[0] * np.diff(edges)
    assert areas / areas.sum() == pytest.approx(counts / counts.sum())
    assert np.trapezoid(*line(ax, "Fit")[::-1]) == pytest.approx(areas.sum(), rel=1e-3)
    assert ax.figure.axes == [ax]


def test_what_is_doubted_or_left_out_is_marked():
    x = np.maximum(np.random.default_rng(0).normal(size=2000), -1)
    ax = pm.plot.fit(pm.fit(x, 2), blank(), log=True)
    assert {"? Not resolved", f"{(x == -1).mean():.1%} censored at -1"} <= set(legend(ax))
    assert [text.get_text() for text in ax.texts] == ["1?", "2?"]
    assert ax.get_yscale() == "log"
    assert line(ax, "Fit")[0].min() == -1


@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e9, 1e100])
def test_any_unit_is_drawn(unit, tmp_path):
    fit = pm.fit(values() * unit, 2)
    low, high = pm.plot.fit(fit, blank()).get_xlim()
    assert -6 < low / unit < -2 < 6 < high / unit < 9
    pm.plot.save(fit, tmp_path / "a.svg")


def test_panels_stay_in_the_place_that_was_given(fit):
    figure = Figure()
    ax, other = figure.subplots(1, 2)
    for given in (ax, figure.add_axes((0.6, 0.6, 0.2, 0.2))):
        place = given.get_position().padded(1e-9)
        pm.plot(fit, given)
        for panel in (given, figure.axes[-1]):
            assert place.count_contains(panel.get_position().corners()) == 4
    assert not other.lines


def test_ellipses_hold_their_share():
    fit = pm.fit(pd.DataFrame(rows(2), columns=["a", "b"]), 2)
    ax = pm.plot.fit(fit, blank(), columns=["b", "a"])
    gaps = line(ax, "component 2")[::-1].T - fit.means[1]
    distances = np.einsum("ia,ab,ib->i", gaps, np.linalg.inv(fit.covariances[1]), gaps)
    assert chi2.cdf(distances, 2) == pytest.approx(0.68)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a")


def test_of_many_columns_those_that_part_the_groups_are_shown():
    data = rows(7)
    data[::9, 0] = np.nan
    figure = pm.plot.fit(pm.fit(data, 2), blank()).figure
    labels = [ax.get_xlabel() for ax in figure.axes[-4:]]
    assert (len(figure.axes), labels[0], labels[-1]) == (16, "Column 1", "Column 7")


def test_the_choice_of_k():
    selection = pm.select(values(), range(1, 4), sigma="free")
    ax = pm.plot(selection, blank())
    bics = np.array([selection.fits[k].bic for k in (1, 2, 3)])
    assert line(ax, "Free sigma")[1] == pytest.approx(bics - bics.min())
    assert line(ax, "Chosen: k = 2").ravel().tolist() == [2, 0]


def test_a_plans_line_agrees_with_other_plans():
    plan = pickle.loads(pickle.dumps(pm.plan(TRUTH, precision=0.01)))
    sizes, errors = line(pm.plot(plan, blank()), "Large-sample theory")
    assert errors[-1] == pytest.approx(pm.plan(TRUTH, n=round(sizes[-1])).precision, rel=1e-3)


def test_an_impossible_plan_is_drawn_as_such():
    ax = pm.plot(pm.plan(pm.Mixture([0, 0]), precision=0.1), blank())
    assert "No number of values" in ax.texts[0].get_text()


@pytest.mark.parametrize("count", [3, 50])
def test_a_batch_shows_each_group_that_has_a_fit(count):
    data = values(200 * count).reshape(count, 200)
    data[1] = 7.0
    fits = pm.fit_many(data, 2)
    means, places = line(pm.plot(fits, blank()), "component 2")
    overall = np.where(fits.ok, data.mean(axis=1), np.inf)
    order = np.argsort(overall) if count > 40 else np.arange(count)
    assert means == pytest.approx(fits.means[order, 1], nan_ok=True)
    assert np.rint(places).tolist() == list(range(count))


def test_a_new_figure_belongs_to_pyplot_and_no_setting_changes(fit, tmp_path):
    from matplotlib import pyplot

    pyplot.close(pyplot.figure())  # pyplot picks its backend on first use
    before = dict(matplotlib.rcParams)
    pm.plot.save(fit, tmp_path / "a.pdf")
    assert pyplot.get_fignums() == []
    assert pm.plot(fit).figure is pyplot.gcf()
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("d", [1, 2, 3])
def test_names_are_never_mathtext(d, tmp_path):
    names = [r"$\frac{$ <&" + "\x1b", "$a$", "c"][:d]
    fit = pm.fit(pd.DataFrame(rows(3)[:, :d], columns=names), 2)
    pm.plot.save(fit, tmp_path / "a.svg")
    assert r"$\frac{$ <&\x1b" in list(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("form", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")]
)
def test_files_are_the_same_every_time(fit, tmp_path, form, start):
    paths = [tmp_path / f"{name}.{form}" for name in "ab"]
    for path in paths:
        pm.plot.save(fit, path, label=HOSTILE)
    assert paths[0].read_bytes().startswith(start)
    assert paths[0].read_bytes() == paths[1].read_bytes()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit: pm.plot(values()), "not ndarray"),
        (lambda fit: pm.plot.plan(fit), "takes a Plan"),
        (lambda fit: pm.plot.fit(fit, Figure()), "ax must be"),
        (lambda fit: pm.plot.fit(fit, blank(), columns=[0]), "several columns"),
        (lambda fit: pm.plot.fit(fit, blank(), limits=(50, None)), "nothing to draw"),
        (lambda fit: pm.plot.fit(pm.fit(rows(2), 2), blank(), columns=["z"]), "not 'z'"),
        (lambda fit: pm.plot.save(fit, "a.jpg"), "must end in"),
    ],
)
def test_bad_requests_name_their_cause(fit, call, cause):
    with pytest.raises(pm.InputError, match=cause):
        call(fit)


@pytest.mark.parametrize("options", [{"dpi": 1e5}, {"dpi": 0}, {"bins": 10**9}])
def test_a_picture_has_limits(fit, tmp_path, options):
    with pytest.raises(pm.InputError, match=next(iter(options))):
        pm.plot.save(fit, tmp_path / "a.png", **options)


def test_a_users_latex_setting_is_not_applied_and_not_changed(tmp_path):
    x = TRUTH.sample(500, 0)
    results = pm.fit(x, 2), pm.select(x, [1, 2, 3]), pm.plan(TRUTH, 0.01), pm.fit_many([x, x], 2)
    with matplotlib.rc_context({"text.usetex": True}):
        for result in results:
            pm.plot.save(result, tmp_path / "a.svg")
            figure = pm.plot(result, detached_axes).figure
            figure.savefig(tmp_path / "a.png", dpi=20)
            assert not any(text.get_usetex() for text in figure.findobj(Text))
        assert matplotlib.rcParams["text.usetex"]


def test_residuals_on_a_log_scale_stand_under_their_bars():
    x = np.random.default_rng(0).lognormal(3, 1.5, 500)
    figure = pm.plot.fit(pm.fit(x, 1, log=True)).figure
    figure.canvas.draw()
    above, below = (ax.transData.transform((20, 0))[0] for ax in figure.axes)
    assert above == pytest.approx(below)
