"""The verdict in plain words."""

import math
import re
from collections.abc import Iterable

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.mixture import Mixture
from pcfmix.results.display import with_error
from pcfmix.theory.geometry import local_pcf

POOR_FIT = 0.001
NOT_CONVERGED = "The fit did not converge: the likelihood is still rising slowly."


class OnData(str):
    """A note on what was left out, or on how the values were recorded.

    A report places each note by its class. Plain text belongs to the verdict.
    """


class OnChoice(str):
    """A note on how k was chosen."""


class OnRival(str):
    """A note on another fit that is about as good, and differs."""


def listed(items: Iterable[object]) -> str:
    *firsts, last = map(str, items)
    return f"{', '.join(firsts)} and {last}" if firsts else last


def in_no_group(values: Floats) -> str:
    return f"in no group ({', '.join(f'{value:.4g}' for value in values)})"


def without_values(note: str) -> str:
    """The note without the values that `in_no_group` lists."""
    return type(note)(re.sub(r"(?<=in no group) \(.*?\)", "", note))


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


def samples_needed(sizes: Floats, n: float, noun: str = "values") -> str:
    """The end of a sentence, from the sizes that the fit and its confidence limits would need."""
    low = max(sizes.min(), 1.2 * n)
    high = max(sizes.max(), 2 * low)
    if low == math.inf:
        return f"would take more {noun} than can be foretold."
    beyond = f"over {roughly(1e3 * low)}" if high > 1e3 * low else roughly(high)
    return f"would take roughly {roughly(low)} to {beyond} {noun}."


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
    widths = np.where(values[:, 2] > 0, values[:, 2], errors[:, 1] + 1e-300)
    sizes = gaps / np.column_stack([np.full(len(gaps), 0.1), 0.5 * widths])
    sizes[gaps <= 2 * np.minimum(errors, other_errors)[:, :2]] = 0.0
    j, field = divmod(int(sizes.round(6).argmax()), 2)
    if sizes[j, field] < 1:
        return None
    there, here = (
        with_error(v[j, field], e[j, field])
        for v, e in ((other_values, other_errors), (values, errors))
    )
    how = "better" if loss < -10 else "about as well"
    return OnRival(
        f"{subject} fits {how} (log-likelihood {-loss:+.1f}) but tells another story: "
        f"component {j + 1} has {('weight', 'mean')[field]} {there} there, and {here} here."
    )


def shape_notes(k: int, modes: int, misfit: float | None, was_chosen: bool) -> list[str]:
    """`misfit` is the largest gap in cumulative share, or None if the fit is not poor."""
    notes = []
    if was_chosen and modes < k:
        notes.append(
            f"The {k} components make only {'one mode' if modes == 1 else f'{modes} modes'}. "
            f"They may describe a skewed or heavy-tailed shape rather than {k} separate groups."
        )
    if misfit is not None:
        notes.append(
            "The fit is poor: the data differ from this mixture by more than chance. "
            f"The shares below any one value differ by up to {100 * misfit:.2g}%. "
            "Errors and intervals assume that the model is right."
        )
    return notes


def edge_notes(extent: tuple[float, float], is_sharp: Iterable[bool]) -> list[str]:
    options = (f"({extent[0]:.3g}, None)", f"(None, {extent[1]:.3g})")
    return [
        f"The values stop at a sharp edge, at {edge:.3g}. If those beyond could not be seen, this "
        f"fit is biased: give that limit as the window, such as {option}. If they were "
        "recorded at the edge, give it as censor."
        for edge, option, is_there in zip(extent, options, is_sharp, strict=True)
        if is_there
    ]
