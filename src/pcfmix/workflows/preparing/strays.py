"""A gross outlier inside the fences wins a component to itself, but it is no group."""

from dataclasses import replace

import numpy as np

from pcfmix.base.arrays import EMPTY, Floats
from pcfmix.data.points import Points
from pcfmix.data.recording.cutting import take
from pcfmix.estimators.likelihood.spikes import FEWEST_VALUES
from pcfmix.inference.result import Fit
from pcfmix.inference.sentences import in_no_group
from pcfmix.workflows.preparing.sample import Sample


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
    rest = sample.without_outliers(take(points, ~is_stray), count, in_no_group(strays))
    excluded = (*rest.evidence.excluded, *strays.tolist())
    return replace(rest, evidence=rest.evidence._replace(excluded=excluded))
