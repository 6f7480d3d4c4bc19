"""A gross outlier inside the fences wins a component to itself, but it is no group."""

from dataclasses import replace

import numpy as np

from pcfmix.base.arrays import EMPTY, Floats
from pcfmix.data.points import Points
from pcfmix.data.recording.cutting import take
from pcfmix.data.summary.sketch import as_count
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES
from pcfmix.inference.result import Fit
from pcfmix.workflows.preparing.sample import Sample
from pcfmix.workflows.preparing.screening import counted


def find_strays(sample: Sample, fit: Fit) -> Floats:
    """Each value that has a component of `fit` to itself."""
    points = sample.sharpest.source
    if not isinstance(points, Points) or fit.model.is_labelled:
        return EMPTY
    means = fit.means[fit.n * fit.weights < FEWEST_VALUES]
    nearest = np.unique(np.abs(points.values - means[:, None]).argmin(axis=1))
    nearest = nearest[(points.weights[nearest] < FEWEST_VALUES) & (points.blurs[nearest] == 0)]
    return points.values[nearest]


def without_strays(sample: Sample, strays: Floats) -> Sample:
    return sample.changed(lambda read: _without(read, strays))


def _without(sample: Sample, strays: Floats) -> Sample:
    points = sample.source
    assert isinstance(points, Points)
    is_stray = np.isin(points.values, strays)
    count = float(points.weights[is_stray].sum())
    places = ", ".join(f"{value:.4g}" for value in strays)
    evidence = sample.evidence._replace(
        source=take(points, ~is_stray), n=as_count(sample.n - count)
    )
    return replace(
        sample,
        evidence=evidence,
        set_aside={
            **sample.set_aside,
            "outliers": as_count(sample.set_aside.get("outliers", 0) + count),
        },
        remarks=(
            *sample.remarks,
            f"{counted(count, 'outlier')} set aside, in no group ({places}).",
        ),
    )
