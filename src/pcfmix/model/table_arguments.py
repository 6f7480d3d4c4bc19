"""Checks of components over several columns, as users give them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.gate import as_vector
from pcfmix.model.covariances.structure import as_covariances, diagonal_covariances
from pcfmix.model.elliptical import Elliptical, position_of
from pcfmix.model.families.arguments import as_family
from pcfmix.model.model import check_size, is_list


def logged_columns(log: Any, names: Sequence[str] | None, d: int) -> tuple[int, ...]:
    """From True, False, or a list of names or positions."""
    listed = log if is_list(log) else range(d * as_family("gaussian", log).log)
    return tuple(sorted({position_of(column, names, d) for column in listed}))


def as_elliptical(
    weights: Floats, places: Floats, family: str, log: Any, given: Mapping[str, Any]
) -> Elliptical:
    """`given` has the arguments of `Mixture` that are not None, and `places` are its means or else
    its medians.
    """
    k, d = places.shape
    check_size(d, k)
    logged, df = logged_columns(log, None, d), math.inf
    if as_family(family, False).name not in ("gaussian", "t"):
        raise InputError(f"family {family!r} is for one column; several can be 'gaussian' or 't'")
    if family == "t":
        dfs = as_vector(given.get("df", 0.0), "df")
        if not 0 < dfs.min() == dfs.max() < math.inf:
            raise InputError("family 't' needs df, one positive number for all the components")
        df = float(dfs[0])
    known = {"means", "medians", "sigmas", "covariances", "scales", *["df"] * (family == "t")}
    if unknown := given.keys() - known:
        raise InputError(f"family {family!r} takes no {min(unknown)}")
    if not (places[:, list(logged)] > 0).all():
        raise InputError("with log, means and medians must be positive")
    is_one = np.ndim(given.get("sigmas", 0)) == 0 and given.get("sigmas") == 1
    spreads = given.keys() & {"covariances", "scales", *["sigmas"] * (not is_one)}
    if len(spreads) > 1 or given.keys() >= {"means", "medians"}:
        raise InputError("give sigmas or covariances or scales, and means or medians, not both")
    if "covariances" in given or np.ndim(given.get("scales", 0)) == 3:
        matrices = as_covariances(given[spreads.pop()], k, d)
    else:
        matrices = diagonal_covariances(given[spreads.pop()] if spreads else 1.0, k, d)
    found = Elliptical(weights, places, matrices, df, logged)
    if "scales" not in given and not found.family.is_plain:
        found = replace(found, scatters=_scatters(found, "means" in given))
    lift = found.scales**2 / 2 * (found.is_logged & ("means" in given and df == math.inf))
    return replace(found, centres=found.inward(places) - lift)


def _scatters(moments: Elliptical, has_means: bool) -> Floats:
    """The inverse of `Elliptical.moments`, for one that holds means and covariances."""
    df, is_logged = moments.df, moments.is_logged
    if df <= 2 or (moments.logged and (df < math.inf or not has_means)):
        raise InputError(
            "these components are set by their scales, and not by sigmas or covariances"
        )
    factors = np.where(is_logged, moments.centres, 1.0)
    relative = moments.scatters * (1 - 2 / df) / factors[:, None] / factors[:, :, None]
    with np.errstate(all="ignore"):
        found = np.where(is_logged & is_logged[:, None], np.log1p(relative), relative)
    return as_covariances(found, *moments.centres.shape)
