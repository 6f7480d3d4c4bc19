"""Find how one column was recorded: its lattice, heaps, copies and pile-ups."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pcfmix._util.errors import InputError
from pcfmix.data.conditions import Conditions
from pcfmix.data.copies import FEWEST_DISTINCT, overdispersion, repetition
from pcfmix.data.evidence import BACKGROUND_TERMS, Evidence
from pcfmix.data.gate import OPEN, Limits, as_numbers
from pcfmix.data.histogram import Histogram
from pcfmix.data.points import Points, scaled, take
from pcfmix.data.screening.heaps import find_heaps
from pcfmix.data.screening.lattice import Lattice, find_lattice, through_commonest
from pcfmix.data.screening.piles import Suspect, pile_places, suspects
from pcfmix.data.terms import ORDINARY, Heap, Pile


class Treatment(NamedTuple):
    """One reading of the values. It can be applied to more of them, or to some."""

    lattice: Lattice = Lattice()
    heaps: tuple[Heap, ...] = ()
    piles: tuple[Pile, ...] = ()
    repeats: float = 1.0
    bulk: Limits = OPEN  # values beyond are outliers
    is_log: bool = False  # whether those thin out on a log scale
    background: str | None = None
    support: Limits | None = None  # the background's, if it is not to be that of these values


class Screened(NamedTuple):
    treatment: Treatment  # the likeliest, before any fit
    suspects: tuple[Suspect, ...] = ()  # one for each of its pile-ups


def screen(given: Evidence, conditions: Conditions) -> Screened:
    background = conditions.background if conditions.background in BACKGROUND_TERMS else None
    plain = Treatment(background=background, repeats=given.repeats if conditions.finds_ties else 1)
    if isinstance(given.source, Histogram) and conditions.step:
        raise InputError("a Histogram has its own bins, so it takes no step")
    if not isinstance(given.source, Points) or given.source.values.size < 2:
        return Screened(plain)
    points = _rows_at(given.source, given.squares)
    lattice = through_commonest(conditions.step, points) if conditions.step else Lattice()
    if points.weights.max(where=points.cell_sigmas == 0, initial=0.0) < 2:
        return Screened(plain._replace(lattice=lattice))

    if (
        conditions.finds_ties
        and points.values.size >= FEWEST_DISTINCT
        and (times := _common_factor(points)) > 1
    ):
        once = screen(given._replace(source=scaled(points, 1 / times)), conditions)
        return once._replace(
            treatment=once.treatment._replace(repeats=times * once.treatment.repeats)
        )
    seeks_heaps = conditions.step is None and conditions.errors is None
    heaps = find_heaps(points) if seeks_heaps else ()
    # Heaps are judged beside heaps, and the other values beside each other.
    is_site = heaps[0].holds(points.values) if heaps else np.zeros(points.values.size, np.bool_)
    fine = take(points, ~is_site) if heaps else points
    loud = pile_places(fine, Lattice())
    quiet = take(fine, ~np.isin(np.arange(fine.values.size), loud)) if loud.size else fine
    if conditions.finds_ties and not points.cell_sigmas.any():
        plain = plain._replace(repeats=repetition(quiet.values, quiet.weights))
    if (
        not conditions.step
        and plain.repeats == 1
        and (conditions.step is None or conditions.finds_ties)
    ):
        lattice = _lattice_of(fine, quiet, bool(heaps))
    # Values that are taken as exact are still judged beside their neighbours on the lattice.
    is_used = conditions.step or (conditions.step is None and _matters(lattice, conditions.errors))
    used = lattice if is_used else Lattice()
    if not conditions.finds_ties:
        return Screened(plain._replace(lattice=used, heaps=heaps))

    if lattice.step and plain.repeats == 1 and not (heaps or given.squares):
        plain = plain._replace(repeats=overdispersion(lattice.places(fine.values), fine.weights))
    (low, high), (lower, upper, _) = given.setup.exact_range, given.spans
    closed = (
        float(upper[np.isinf(lower)].max(initial=low)),
        float(lower[np.isinf(upper)].min(initial=high)),
    )
    found = np.flatnonzero(~is_site)[pile_places(fine, lattice, closed) if lattice.exists else loud]
    if heaps:
        coarse = Lattice(heaps[0].step, heaps[0].origin)
        sites = np.flatnonzero(is_site)
        on_sites = sites[pile_places(take(points, sites), coarse, closed, False)]
        ends = found[(found == 0) | (found == is_site.size - 1)]
        found = np.union1d(ends if lattice.exists else found, on_sites)
    each = tuple(suspects(points, found, lattice, given.setup)) if found.size else ()
    if each and lattice.exists and not is_used:
        found = found[[suspect.readings[0].kind != ORDINARY for suspect in each]]
        each = tuple(suspects(points, found, used, given.setup)) if found.size else ()
    piles = tuple(suspect.readings[0] for suspect in each)
    return Screened(plain._replace(lattice=used, heaps=heaps, piles=piles), each)


def _common_factor(points: Points) -> int:
    """No rounding makes every count a multiple of one number."""
    counts = points.weights
    if counts.min() < 2 or points.cell_sigmas.any() or (counts % 1).any() or counts.max() > 2**62:
        return 1
    return int(np.gcd.reduce(counts.astype(np.int64)))


def _lattice_of(points: Points, quiet: Points, is_heaped: bool) -> Lattice:
    """`quiet` lacks the loudest values, which may be off the lattice, or may be the heart of it."""
    lattice = find_lattice(quiet)
    if quiet is not points:
        whole = find_lattice(points)
        lattice = (
            whole if whole.edges.size or (quiet.values.size < 8 and not lattice.step) else lattice
        )
    if is_heaped and lattice.edges.size:  # the heaps have left holes in it
        gaps = np.diff(quiet.values)
        return through_commonest(float(np.median(gaps[gaps < 1.5 * gaps.min()])), quiet)
    return lattice


def _rows_at(points: Points, squares: Points | None) -> Points:
    """With sampling weights, the effective number of rows at each value."""
    if squares is None:
        return points
    at = squares.values.searchsorted(points.values).clip(max=squares.values.size - 1)
    is_exact = (squares.values[at] == points.values) & (points.cell_sigmas == 0)
    others = np.where(points.cell_sigmas > 0, points.weights, 1.0)
    rows = np.where(is_exact, (points.weights**2 / (squares.weights[at] + 1e-300)).round(6), others)
    return take(points._replace(weights=rows), slice(None))


def _matters(lattice: Lattice, errors: ArrayLike | None) -> bool:
    """Beside errors that are several steps wide, rounding is already a part of them."""
    if errors is None or not lattice.exists:
        return True
    sizes = as_numbers(errors, "errors").ravel()
    sizes = sizes[:: sizes.size // 1000 + 1]
    return bool((sizes < lattice.step).mean() > 0.1)
