"""What is learnt about a table once, before any mixture is fitted: counts, ranges and moments."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pcfmix._compiled.jit import kernel
from pcfmix._util.arrays import EMPTY, Floats, Ints, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.gate import check_magnitude
from pcfmix.data.points import tally
from pcfmix.data.recording import Recording
from pcfmix.data.rows import Block, Rows
from pcfmix.data.screening import fences
from pcfmix.data.screening.fences import HIGH, LOW
from pcfmix.data.screening.steps import find_step
from pcfmix.notes import Note, listed

# These sizes and limits are chosen by hand.
_MOST_STRAYS = 4096
_KEPT_CELLS, _FEWEST_KEPT, _MOST_KEPT = 1 << 21, 1 << 13, 1 << 15
_PILOT = 2048
_MOST_NAMED, _FEW_VALUES = 8, 12
_WIDEST = 1e150  # and its inverse: covariances hold the squares
COLLINEAR = 1e-11  # of a column's variance, left when the earlier columns are known


@dataclass(frozen=True)
class Census:
    """Total weights of the rows used, of those among them with gaps, and of those left out.

    In the rows used, each column has `gaps` missing cells and lies within `ranges` (2, d).
    `strays` are the first few thousand rows outside the usual range, used or not.
    """

    rows: int
    n: float
    incomplete: float
    empty: float
    outside: float
    gaps: Floats
    ranges: Floats
    extreme: float
    strays: Block

    def __add__(self, other: Census) -> Census:
        low, high = zip(self.ranges, other.ranges, strict=True)
        strays = (
            np.concatenate(two) for two in zip(self.strays[:2], other.strays[:2], strict=True)
        )
        return Census(
            self.rows + other.rows,
            self.n + other.n,
            self.incomplete + other.incomplete,
            self.empty + other.empty,
            self.outside + other.outside,
            self.gaps + other.gaps,
            np.array([np.minimum(*low), np.maximum(*high)]),
            max(self.extreme, other.extreme),
            Block(*(frozen(part[:_MOST_STRAYS]) for part in strays)),
        )


class Redundancy(NamedTuple):
    """All the columns, as offsets + slopes @ those that are fitted. `units` are their sizes."""

    offsets: Floats
    slopes: Floats
    units: Floats


def column_name(names: tuple[str, ...] | None, column: int) -> str:
    return repr(names[column]) if names else str(column + 1)


@dataclass(frozen=True, eq=False)
class Survey:
    """`kept` holds distinct rows that are used, in an order set by their values alone.

    If `is_whole` they are all of them. Otherwise they are a sample, and their weights count it.
    `steps` are the columns' recording steps, or 0, and `spreads` their robust sigmas.
    """

    rows: Rows
    census: Census
    kept: Block
    is_whole: bool
    fence: Floats
    centres: Floats
    units: Floats
    steps: Floats
    spreads: Floats
    pilot: Block  # a few of those kept
    recording: Recording  # which `rows` have been through
    repeats: float = 1.0  # see `repetition`; the recording's scale has allowed for it
    squares: Block | None = None  # for sampling weights, some rows with the squares of theirs
    remarks: tuple[Note, ...] = ()
    log_stretch: float = 0.0  # what taking logarithms has added to the log-likelihood
    redundancy: Redundancy | None = None  # if some columns are not fitted

    @property
    def has_gaps(self) -> bool:
        return bool(self.census.incomplete > 0)

    def name(self, column: int) -> str:
        """Of one of the columns that are fitted."""
        return column_name(self.rows.names, int(self.recording.used[column]))

    @cached_property
    def shown(self) -> Block:
        """The kept rows with all their columns, in the data's units."""
        values, logged = self.kept.values, list(self.recording.logged)
        if rest := self.redundancy:
            values = rest.offsets + np.nan_to_num(values) @ rest.slopes.T
            values[np.isnan(self.kept.values) @ (rest.slopes != 0).T] = np.nan
        if logged:
            values = values.copy()
            values[:, logged] = np.exp(values[:, logged])
        return self.kept._replace(values=frozen(values))

    @cached_property
    def leftovers(self) -> Floats:
        return np.ones(self.rows.d) if self.covariance is None else leftovers(self.covariance)

    @cached_property
    def covariance(self) -> Floats | None:
        """That of the complete rows, in `units`. None if they are too few to show its rank."""
        work = partial(raw_moments, self.centres, self.units, self.fence)
        moments = work(self.kept.thinned(max(_PILOT, 8 * self.rows.d)))
        if not (moments[0, 0] and (leftovers(mean_and_covariance(moments)[1]) > 1e-6).all()):
            moments = self.rows.total(work)  # a rare value may be missing from the sample
        if self.has_gaps and moments[0, 0] < self.rows.d + 2:
            return None
        return mean_and_covariance(moments)[1]


def named_columns(survey: Survey, which: np.ndarray) -> str:
    names = [survey.name(int(column)) for column in np.flatnonzero(which)]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    return f"{'columns' if len(names) > 1 else 'column'} {listed(names)}"


def take_survey(rows: Rows, reach: float | None = None, needed: int = 0) -> Survey:
    """Sample the rows and count them. Outliers beyond `reach` robust sigmas are fenced off.

    The sample has room for several times the rows `needed` by the model.
    """
    wanted = max(_KEPT_CELLS // rows.d, _FEWEST_KEPT, 4 * needed)
    drawn = rows.subsample(min(wanted, max(_MOST_KEPT, 2 * needed)))
    sample = Block(*map(frozen, drawn))
    if not sample.counts.all():
        sample = sample.take(sample.counts > 0)
    if np.isnan(sample.values).any():
        sample = sample.take(~np.isnan(sample.values).all(axis=1))
    if not len(sample.values):
        raise InputError("the data are empty: no rows, or only missing values and zero weights")
    span = ranges_of(sample.values)
    check_magnitude(float(np.nanmax(np.abs(span))))
    centres, spreads = fences.centres_and_spreads(sample.thinned(_PILOT))
    centres = np.where(np.isnan(centres), span[LOW], centres)
    fence = fences.first_fence(centres, spreads * (reach or 0.0))
    if outside(span, fence).any():
        fence = fences.widened(fence, centres, sample, sample.counts.sum())
    for is_last in (False, True):
        inside = sample
        if outside(span, fence).any():
            inside = sample.take(~outside(sample.values, fence))
        census = rows.total(partial(take_census, ranges_of(inside.values), fence))
        check_magnitude(census.extreme)
        # A population can be too small for the sample to show.
        wider = fences.widened(fence, centres, census.strays, census.n + census.outside)
        if is_last or (wider == fence).all():
            break
        fence = wider
    if not len(inside.values):  # each row is far in some column, so none is an outlier
        return take_survey(rows, needed=needed)

    is_whole = census.rows == len(drawn.values)
    if not is_whole and inside.weights.size:
        squares = inside.weights @ inside.weights  # a sample is worth its effective size
        inside = inside.weighted(inside.weights * (inside.weights.sum() / squares))
    centres = np.nan_to_num(centres)
    kept = _distinct(inside, centres, np.where(spreads > 0, spreads, 1.0))
    pilot = kept.thinned(_PILOT)
    units = _units(pilot, centres, census.ranges)
    steps = _steps(pilot.values, census.ranges)
    return Survey(
        rows,
        census,
        kept,
        is_whole,
        fence,
        centres,
        units,
        steps,
        spreads,
        pilot,
        Recording.none(rows.d),
    )


def take_census(usual: Floats, fence: Floats, block: Block) -> Census:
    """`usual` (2, d) is a range that some rows are known to span, inside the `fence` (2, d)."""
    found = np.empty(len(block.values), dtype=np.int64)
    d = block.values.shape[1]
    lacks = np.zeros(d + 1)
    count = _find_unusual(frozen(block.values), frozen(block.weights), frozen(usual), found, lacks)
    total = float(block.weights.sum()) if block.weights.size else len(block.values)
    unusual = block.take(found[:count])
    total -= unusual.counts.sum()
    unusual = unusual.take(unusual.counts > 0)
    values, weights = unusual.values, unusual.counts
    gaps, is_outside = np.isnan(values), outside(values, fence)
    is_empty = gaps.all(axis=1)
    is_used = ~(is_outside | is_empty)
    known = np.concatenate([values[is_used], usual])
    strays = np.flatnonzero(outside(values, usual))[:_MOST_STRAYS]
    return Census(
        rows=len(block.values),
        n=float(total + weights @ is_used),
        incomplete=float(lacks[d] + weights @ (is_used & gaps.any(axis=1))),
        empty=float(weights @ is_empty),
        outside=float(weights @ is_outside),
        gaps=lacks[:d] + np.where(is_used, weights, 0.0) @ gaps,
        ranges=ranges_of(known),
        extreme=float(np.fmax.reduce(np.abs(values), axis=None, initial=0.0)),
        strays=Block(values[strays], weights[strays]),
    )


def ranges_of(values: Floats) -> Floats:
    """The least and greatest of each column, (2, d). NaN for a column with no values."""
    columns = np.ascontiguousarray(values.T)  # NumPy is slow to reduce across short rows
    return np.array([side.reduce(columns, axis=1, initial=np.nan) for side in (np.fmin, np.fmax)])


def outside(values: Floats, box: Floats) -> np.ndarray:
    return np.asarray(fences.beyond(values, box).any(axis=1))


@kernel
def _find_unusual(
    values: Floats, weights: Floats, usual: Floats, found: Ints, lacks: Floats
) -> int:
    """List the rows that are empty, or have a cell outside the usual range.

    Over the others, `lacks` adds up the weight missing in each column, and last that with any gap.
    """
    count, d = 0, values.shape[1]
    for i in range(values.shape[0]):
        inside = gaps = 0
        for a in range(d):  # counted without branches, so that it vectorises
            inside += (values[i, a] >= usual[LOW, a]) & (values[i, a] <= usual[HIGH, a])
            gaps += values[i, a] != values[i, a]
        if not inside or inside + gaps < d:
            found[count] = i
            count += 1
        elif gaps:
            weight = weights[i] if weights.size else 1.0
            lacks[d] += weight
            for a in range(d):
                lacks[a] += weight if values[i, a] != values[i, a] else 0.0
    return count


def complete_rows(centres: Floats, units: Floats, fence: Floats, block: Block) -> Block:
    """The complete rows inside the fence that have weight, in working units."""
    is_inside = (block.values >= fence[LOW]) & (block.values <= fence[HIGH])
    if not (is_inside.all() and block.counts.all()):
        block = block.take(is_inside.all(axis=1) & (block.counts > 0))
    return Block((block.values - centres) / units, block.counts)


def raw_moments(centres: Floats, units: Floats, fence: Floats, block: Block) -> Floats:
    """Σ w·zzᵀ over `complete_rows`, for z = (1, row)."""
    values, weights, _ = complete_rows(centres, units, fence, block)
    z = np.vstack([np.ones(len(values)), values.T]) * np.sqrt(weights)
    return z @ z.T


def mean_and_covariance(moments: Floats) -> tuple[Floats, Floats]:
    """From `raw_moments`."""
    mean = moments[0, 1:] / moments[0, 0]
    return mean, moments[1:, 1:] / moments[0, 0] - np.outer(mean, mean)


def leftovers(covariance: Floats) -> Floats:
    """The share of each column's variance that the earlier columns leave unexplained."""
    spreads = np.sqrt(covariance.diagonal().clip(1e-300))
    rest, shares = covariance / spreads / spreads[:, None], np.zeros(len(covariance))
    for a in range(len(rest)):
        if rest[a, a] > COLLINEAR:
            shares[a] = rest[a, a]
            rest[a + 1 :, a + 1 :] -= rest[a + 1 :, a, None] * (rest[a, a + 1 :] / rest[a, a])
    return shares


def _units(pilot: Block, centres: Floats, ranges: Floats) -> Floats:
    """Each column's standard deviation; failing that its range, or 1."""
    widths = np.nan_to_num(ranges[HIGH] - ranges[LOW])
    if ((widths > _WIDEST) | ((widths > 0) & (widths < 1 / _WIDEST))).any():
        raise InputError(
            f"each column's range must lie between {1 / _WIDEST:g} and {_WIDEST:g}, so that "
            "covariances can be held; change the units"
        )
    widths[widths == 0] = 1.0
    z = (pilot.values - centres) / widths
    is_known = z == z
    shares = pilot.counts[:, None] * is_known / np.maximum(pilot.counts @ is_known, 1e-300)
    z[~is_known] = 0.0
    spreads = np.sqrt(np.einsum("ia,ia->a", shares, (z - np.einsum("ia,ia->a", shares, z)) ** 2))
    return widths * np.where(spreads > 1e-14, spreads, 1.0)


def _distinct(block: Block, centres: Floats, spreads: Floats) -> Block:
    """Merge repeats and sort along a slanted line, so that neither order nor repeats matter."""
    slant = np.sin(np.arange(1.0, centres.size + 1) ** 2) / spreads
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = block.values - centres
        if np.isnan(offsets).any():
            offsets = np.where(np.isnan(offsets), np.pi * spreads, offsets)
        keys = np.einsum("ia,a->i", offsets, slant)  # BLAS may round equal rows differently
    order = np.argsort(keys)
    block, keys = block.take(order), keys[order]
    is_new = np.append(True, keys[1:] != keys[:-1])
    if is_new.all():
        return block if (block.weights != 1).any() else block.weighted(EMPTY)
    bits = block.cells.view(np.int64)
    is_new[1:] |= (bits[1:] != bits[:-1]).any(axis=1)
    firsts = np.flatnonzero(is_new)
    return block.take(firsts).weighted(np.add.reduceat(block.counts, firsts))


def _steps(values: Floats, ranges: Floats) -> Floats:
    """Each column's recording step, or 0. That of a column with two values is their distance."""
    ordered = np.sort(values.T, axis=1)
    steps = np.zeros(len(ordered))
    for a in np.flatnonzero((np.diff(ordered, axis=1) == 0).sum(axis=1) > 0.1 * len(values)):
        points = tally(ordered[a, ordered[a] == ordered[a]])
        is_flag = np.isin(points.values, ranges[:, a]).all()
        step = find_step(points)
        if step <= 0 and 1 < points.values.size < _FEW_VALUES:  # such as a pixel that is seldom lit
            step = float(np.diff(points.values).min())
        steps[a] = np.ptp(ranges[:, a]) if is_flag else max(step, 0.0)
    return steps
