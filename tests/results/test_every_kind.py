"""Each kind of fit goes the whole way: estimates, print, JSON, save, pickle, plot and report."""

import json
import pickle

import numpy as np
import pytest

import pcfmix as pm

X = pm.Mixture([0, 7], family="t", df=5).sample(400, 0)
ROWS = pm.Mixture([[0, 0], [7, 3]], [[1, 2], [2, 1]]).sample(300, 0)
PLACES = np.linspace(-5, 12, 150)
HEIGHTS = 30 * pm.Mixture([0, 7]).pdf(PLACES) + np.random.default_rng(0).normal(2, 0.1, 150)
KINDS = {
    "ladder": (lambda: pm.fit(X, 2, means="ladder"), {"spacing"}),
    "moments": (lambda: pm.fit(X, 2, sigma=1.0, method="moments"), set()),
    "t": (lambda: pm.fit(X, 2, family="t"), {"df", "scales"}),
    "skewed": (lambda: pm.fit(X, 2, family="skewed"), {"medians", "scales", "tail", "skew"}),
    "gamma": (lambda: pm.fit(X + 10, 2, family="gamma"), {"medians"}),
    "log": (lambda: pm.fit(np.exp(X / 2), 2, log=True), {"medians", "scales"}),
    "table": (lambda: pm.fit(ROWS, 2), {"covariances"}),
    "VEV": (lambda: pm.fit(ROWS, 2, shape="VEV"), {"covariances"}),
    "spectrum": (
        lambda: pm.fit_spectrum(PLACES, HEIGHTS, 2),
        {"areas", "heights", "fwhms", "baseline"},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_goes_the_whole_way(kind, tmp_path):
    make, own = KINDS[kind]
    fit = make()
    assert type(fit) is pm.Fit and fit.estimates.keys() == {"weights", "means", "sigmas", *own}
    as_json = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert as_json["note_codes"] == [note.code for note in fit.notes]
    for name, estimate in fit.estimates.items():
        assert np.array_equal(estimate.value, getattr(fit, name))
        assert np.array_equal(estimate.stderr, as_json["stderr"][name])
        low, high = np.moveaxis(estimate.interval, -1, 0)
        assert np.all((low <= estimate.value) & (estimate.value <= high))

    fit.save(tmp_path / "bare.fit")
    fit.save(tmp_path / "whole.fit", data=True)
    stored = [pm.Fit.load(tmp_path / name) for name in ("bare.fit", "whole.fit")]
    for other in (*stored, pickle.loads(pickle.dumps(fit))):
        assert str(other) == str(fit) and other.to_dict() == fit.to_dict()
        assert other.mixture.logpdf(fit.means).tolist() == fit.mixture.logpdf(fit.means).tolist()
    for other in (fit, stored[0]):
        figure = pm.plot(other, pm.plot.canvas.detached_axes).figure
        drawn = {line.get_gid() for ax in figure.axes for line in ax.lines}
        assert drawn >= {"component 1", "component 2"}
    pm.plot.report(fit, tmp_path / "page.html")
    assert "The data resolve both components" in (tmp_path / "page.html").read_text("utf-8")
