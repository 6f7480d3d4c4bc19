"""From the solver's `theta` to components over all the data's columns, in the data's units."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats
from pcfmix.data.screening.survey import Survey
from pcfmix.model.elliptical import Elliptical
from pcfmix.model.model import Model
from pcfmix.multivariate.solver.layout import CENTRE, DF, HEAD, Setting, pack, unpack

_SLACK = 1e-5  # of its unit: the sigma of a column that the others settle


def components_of(model: Model, theta: Floats) -> Elliptical:
    """In working units, and without any background."""
    weights, centres, scatters = unpack(model, theta)
    df = theta.item(0, HEAD, DF) if model.family == "t" else math.inf
    return Elliptical(weights / weights.sum(), centres, scatters, df)


def theta_of(model: Model, found: Elliptical) -> Floats:
    theta = pack(model, found.weights, found.centres, found.scatters)
    theta[:, HEAD, DF] = found.df if found.df < math.inf else 0.0
    return theta


class Outward(NamedTuple):
    """On the family's scale, a column is `origins` + `units` × a standard one. Those are the
    solver's, or with `slopes` are linear in the solver's. `added` variances are rounding's.
    """

    model: Model
    fitted: Model  # which may have fewer columns
    origins: Floats
    units: Floats
    slopes: Floats = EMPTY
    added: Floats = EMPTY
    slack: Floats = EMPTY

    @classmethod
    def of(cls, setting: Setting, survey: Survey | None = None) -> Self:
        fitted = setting.model
        origins, units = setting.columns[CENTRE, : fitted.d], setting.units
        if survey is None:
            return cls(fitted, fitted, origins, units)
        model = fitted._replace(d=survey.recording.steps.size, logged=survey.recording.logged)
        added = survey.recording.fitted.added_variances / units**2
        if not (rest := survey.redundancy):
            return cls(model, fitted, origins, units, EMPTY, added)
        slopes = rest.slopes * units / rest.units[:, None]
        slack = np.full(model.d, _SLACK**2)
        slack[survey.recording.used] = 0.0
        origins = rest.offsets + rest.slopes @ origins
        return cls(model, fitted, origins, rest.units, slopes, added, slack)

    def _unit_free(self, found: Elliptical) -> Elliptical:
        if self.added.any():
            found = replace(found, scatters=found.scatters - np.diag(self.added))
        if not self.slopes.size:
            return found
        scatters = self.slopes @ found.scatters @ self.slopes.T
        return replace(
            found, centres=found.centres @ self.slopes.T, scatters=scatters + np.diag(self.slack)
        )

    def _scaled(self, found: Elliptical, origins: Floats | float, units: Floats) -> Elliptical:
        found = self._unit_free(found)
        centres, scatters = origins + found.centres * units, found.scatters * np.outer(units, units)
        scatters = (scatters + scatters.swapaxes(1, 2)) / 2
        return Elliptical(found.weights, centres, scatters, found.df, self.model.logged)

    def components(self, theta: Floats) -> Elliptical:
        return self._scaled(components_of(self.fitted, theta), self.origins, self.units)

    def standard(self, theta: Floats, scatters: Floats | None = None) -> Elliptical:
        """In `table_units`, and with no origin, so that its changes keep their digits."""
        found = components_of(self.fitted, theta)
        found = found if scatters is None else replace(found, scatters=scatters)
        return self._scaled(found, 0.0, np.where(self._is_logged, self.units, 1.0))

    def table(self, theta: Floats) -> Floats:
        return self.standard(theta).table(self.model)

    @property
    def _is_logged(self) -> np.ndarray:
        return np.array([a in self.model.logged for a in range(self.model.d)])

    @property
    def table_units(self) -> Floats:
        is_logged = self._is_logged
        sizes = np.where(is_logged, np.exp(self.origins * is_logged), self.units)
        derived = {"medians": sizes, "scales": np.where(is_logged, 1.0, sizes), "df": np.ones(1)}
        return np.concatenate(
            [self.model.table_units(sizes), *(derived[name] for name in self.model.derived)]
        )
