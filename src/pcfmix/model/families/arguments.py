"""Checks of a family and its components, as users give them."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import as_word
from pcfmix.model.covariances.structure import one_for_each
from pcfmix.model.families import FAMILIES
from pcfmix.model.families.family import Family, Range
from pcfmix.notes import listed

_POSITIVE, _ANY = Range(0.0, np.inf), Range(-np.inf, np.inf)


def as_log(log: object) -> bool:
    if not isinstance(log, bool | np.bool_):
        raise InputError(f"log must be True or False, not {log!r}")
    return bool(log)


def as_family(name: object, log: object) -> Family:
    family = FAMILIES[as_word(name, "family", *FAMILIES)](as_log(log))
    if family.log and type(family)().is_positive:
        raise InputError(
            f"log cannot be used with family {name!r}, which is for the values as they are"
        )
    return family


def as_forms(
    family: Family, k: int, usual: Mapping[str, ArrayLike | None], own: Mapping[str, ArrayLike]
) -> Floats:
    """Each component's centre, scale and own parameters, from whichever estimates were given."""
    if own.keys() != family.own.keys():
        wanted = listed(family.own or ["no parameter of its own"])
        problem = f"takes {wanted}, not {listed(own)}" if own else f"needs {wanted}"
        raise InputError(f"family {family.name!r} {problem}")
    given = {n: one_for_each(v, n, k) for n, v in {**usual, **own}.items() if v is not None}
    places = _POSITIVE if family.is_positive else _ANY
    ranges = {"means": places, "medians": places, "scales": _POSITIVE, **family.own}
    for name, (low, high) in (
        ranges if "scales" in given else ranges | {"sigmas": _POSITIVE}
    ).items():
        if name in given and not ((given[name] > low) & (given[name] < high)).all():
            wanted = (
                "positive and finite"
                if (low, high) == _POSITIVE
                else f"between {low:g} and {high:g}"
            )
            raise InputError(f"{name} must be {wanted}")
    forms = np.column_stack([*family.placed(given), *(given[name] for name in family.own)])
    if len(given) > len(own) + 2:
        found = family.estimates(np.column_stack([np.ones(k), forms]))
        size = np.where(np.isfinite(found["sigmas"]), found["sigmas"], found["scales"])
        for name, values in given.items():
            if not np.isclose(values, found[name], 1e-6, 1e-6 * size).all():
                raise InputError(
                    f"{name} disagree with the other parameters; give means or medians, and "
                    "sigmas or scales, not both"
                )
    return forms
