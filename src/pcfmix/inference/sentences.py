"""The verdict in plain words."""

import math
from collections.abc import Iterable

import numpy as np

from pcfmix.base.arrays import Floats
from pcfmix.data.mixture import Mixture
from pcfmix.inference.table import with_error
from pcfmix.theory import local_pcf

_POOR_FIT = 0.001


def listed(items: Iterable[object]) -> str:
    *firsts, last = map(str, items)
    return f"{', '.join(firsts)} and {last}" if firsts else last


def roughly(n: float) -> str:
    """A sample size to two digits."""
    return f"{float(f'{n:.2g}'):,.0f}" if n < 1e9 else f"{n:.1e}"


def crowding(mixture: Mixture, j: int) -> str:
    """Which neighbours crowd component j, and its local PCF."""
    distances = np.abs(mixture.means - mixture.means[j]) / np.maximum(
        mixture.sigmas, mixture.sigmas[j]
    )
    distances[j] = np.inf
    near = np.flatnonzero(distances <= max(distances.min(), 3.0))
    scaled = (mixture.means - mixture.means[j]) / mixture.sigmas[j]
    nearest = int(distances.argmin())
    others = [other + 1 for other in near if other != nearest]
    also = f", with {listed(others)} also near" if others else ""
    return (
        f"it is {distances[nearest]:.2g} sigma from component {nearest + 1} "
        f"(local PCF {local_pcf(scaled)[j]:.2g}, where 1 is no crowding{also})"
    )


def samples_needed(sizes: Floats, n: float) -> str:
    """From the sizes that the fit and the mixtures on its confidence limits would need."""
    low = max(sizes.min(), 1.2 * n)
    high = max(sizes.max(), 2 * low)
    if low == math.inf:
        return "No number of values would resolve it if these estimates are right."
    if high > 1e4 * low:
        return f"Resolving it would take about {roughly(low)} to over {roughly(1e4 * low)} values."
    return f"Resolving it would take roughly {roughly(low)} to {roughly(high)} values."


def other_story(
    subject: str,
    values: Floats,
    errors: Floats,
    other_values: Floats,
    other_errors: Floats,
    loss: float,
) -> str | None:
    """Say how another fit differs, if it does by much. Arrays are (k, 3), in the data's units."""
    gaps = np.abs(other_values - values)[:, :2]
    sizes = gaps / np.column_stack([np.full(len(gaps), 0.1), 0.5 * values[:, 2]])
    sizes[gaps <= 2 * np.minimum(errors, other_errors)[:, :2]] = 0.0
    j, field = divmod(int(sizes.round(6).argmax()), 2)
    if sizes[j, field] < 1:
        return None
    there, here = (
        with_error(v[j, field], e[j, field])
        for v, e in ((other_values, other_errors), (values, errors))
    )
    return (
        f"{subject} fits about as well (log-likelihood {-loss:+.1f}) but tells another story: "
        f"component {j + 1} has {('weight', 'mean')[field]} {there} there, and {here} here."
    )


def shape_notes(k: int, modes: int, p_value: float | None, was_chosen: bool) -> list[str]:
    notes = []
    if was_chosen and modes < k:
        notes.append(
            f"The {k} components make only {'one mode' if modes == 1 else f'{modes} modes'}. "
            f"They may describe a skewed or heavy-tailed shape rather than {k} separate groups."
        )
    if p_value is not None and p_value < _POOR_FIT:
        notes.append(
            "The fit is poor: the data differ from this mixture by more than chance. "
            "Errors and intervals assume that the model is right."
        )
    return notes
