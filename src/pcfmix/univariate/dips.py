"""Significant dips, which no single population of any shape can make, and the peaks between them.

A density with one peak is nowhere lower than on both sides. So a stretch that holds clearly fewer
values for its length than one to its left, and than one to its right, parts two peaks. The fit only
says where to look.
"""

import math

import numpy as np
lazy from scipy.special import ndtr, xlogy

from pcfmix._util.arrays import Floats
from pcfmix.data.evidence import Evidence, Setup
from pcfmix.model.families.family import Family, widths
from pcfmix.model.landmarks import find_modes
from pcfmix.model.mixture import Mixture
from pcfmix.model.prediction import Prediction
from pcfmix.results.estimates import ByName
from pcfmix.results.peaks import Peaks, summed
from pcfmix.univariate.bars import cumulative
from pcfmix.univariate.whole_model import completed

# In standard errors, on each side. The populations benchmark measures how often flat data reach it.
SIGNIFICANT = 3.2
# The stretches that are tried, in widths of a peak or in shares of a gap. Chosen by hand.
_TOPS = np.array([[-0.3, 0.3], [-0.7, 0.7], [-1.3, 1.3], [-1.0, 0.2], [-0.2, 1.0]])
_FLANKS, _SHARES = np.array([0.7, 1.3, 2.0, 3.0, 4.5]), np.arange(1, 6) / 6
_LEAST_VALLEY = 0.6  # a shorter one may be only the space between two round numbers
_PAIRS = np.triu_indices(2 * _FLANKS.size + _SHARES.size, 1)
_OVERLAP_ERROR = 0.7  # of the share that two peaks dispute; see the populations benchmark

Members = tuple[tuple[int, ...], ...]


class Dips:
    """`totals` count the values below some `edges`, and lines between those count any others."""

    def __init__(self, parameters: Floats, family: Family, edges: Floats, totals: Floats) -> None:
        is_seen = np.isfinite(knots := family.inward(edges))
        self._knots, self._totals = knots[is_seen], totals[is_seen]
        self._extent = extent = self._knots[[0, -1]]
        places, log_heights = (
            parameters[:, 1],
            -np.log(parameters[:, 2] * math.sqrt(math.tau) + 1e-300),
        )
        if family.name != "gaussian":
            columns = parameters.T[1:, :, None]
            grid = family.ppf(ndtr(np.linspace(-1.8, 1.8, 25)), *columns)
            logs = family.logpdf(grid, *columns)
            places, log_heights = grid[np.arange(len(grid)), logs.argmax(axis=1)], logs.max(axis=1)
        self.places, self._widths = places.clip(*extent), np.exp(-log_heights) / math.sqrt(math.tau)
        self._heights = log_heights + np.log(parameters[:, 0] + 1e-300)
        self._tables: dict[tuple[int, int], Floats] = {}

    def _below(self, places: Floats) -> Floats:
        return np.interp(places, self._knots, self._totals)

    def peaks(self) -> Members:
        """Join neighbours, across the shallowest dip first, until every dip is significant."""
        groups = [[j] for j in self.places.argsort(kind="stable").tolist()]
        while len(groups) > 1:
            depths = self.depths([max(group, key=self._heights.__getitem__) for group in groups])
            if depths[at := int(np.argmin(depths))] > SIGNIFICANT:
                break
            groups[at : at + 2] = [groups[at] + groups[at + 1]]
        return tuple(map(tuple, map(sorted, groups)))

    def depths(self, tops: list[int]) -> list[float]:
        """Of the dip between each of these components and the next, in standard errors.

        A peak must stand above both its dips with one and the same stretch. Otherwise a broad
        component could borrow each neighbour's values in turn.
        """
        tables = list(map(self._table, tops[:-1], tops[1:], strict=True))
        depths = [float(table.max()) for table in tables]
        for at in range(1, len(tables)):
            both = np.minimum(tables[at - 1].max(axis=0), tables[at].max(axis=1)).max()
            weaker = at - 1 if tables[at - 1].max() < tables[at].max() else at
            depths[weaker] = min(depths[weaker], float(both))
        return depths

    def _table(self, left: int, right: int) -> Floats:
        """The deepest dip on its weaker side, for each stretch of the left and of the right top."""
        if (left, right) not in self._tables:
            (a, b), (first, second) = self.places[[left, right]], self._widths[[left, right]]
            edges = np.concatenate(
                [a + first * _FLANKS, a + (b - a) * _SHARES, b - second * _FLANKS]
            )
            edges = np.sort(edges.clip(a, b))
            low, high, counts = edges[_PAIRS[0]], edges[_PAIRS[1]], self._below(edges)
            valley = counts[_PAIRS[1]] - counts[_PAIRS[0]], high - low
            before, after = np.clip([a + first * _TOPS, b + second * _TOPS], *self._extent)
            is_wide = high - low >= _LEAST_VALLEY * min(first, second)
            sides = [
                (is_apart & is_wide) * _excess(np.diff(self._below(tops)), np.diff(tops), *valley)
                for tops, is_apart in (
                    (before, before[:, 1:] <= low),
                    (after, after[:, :1] >= high),
                )
            ]
            self._tables[left, right] = np.minimum(sides[0][:, None], sides[1]).max(axis=2)
        return self._tables[left, right]


def _excess(count: Floats, length: Floats, other: Floats, other_length: Floats) -> Floats:
    """How clearly the first stretch is the denser: the root of the likelihood ratio's χ², or 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        density = (count + other) / (length + other_length)
        gain = xlogy(count, count / length / density) + xlogy(other, other / other_length / density)
        return np.where((count / length > density) & (gain > 0), np.sqrt(2 * gain), 0.0)


def peak_members(evidence: Evidence, parameters: Floats, family: Family) -> Members:
    if len(parameters) == 1 or evidence.places[0].size < 2:
        return (tuple(range(len(parameters))),)
    if evidence.spans.size:
        evidence = completed(
            evidence, Prediction(parameters, np.array([-50.0, 0, 0]), evidence.setup, family)
        )
    edges, totals = cumulative(evidence)
    return Dips(parameters, family, edges, totals).peaks()


def find_peaks(evidence: Evidence, recorded: Mixture, mixture: Mixture, stderr: ByName) -> Peaks:
    """`recorded` is `mixture` as the values' errors blur it."""
    values, counts = evidence.places
    members = peak_members(evidence, recorded.parameters, mixture.standard)
    errors = weight_errors(recorded, members, stderr, values, counts, evidence.n)
    found = [_mode(mixture, list(each), stderr, evidence.n) for each in members]
    modes, by_mode = np.array(found).T
    return Peaks(mixture, members, modes, ByName({"weights": errors, "modes": by_mode}))


def weight_errors(
    mixture: Mixture, members: Members, stderr: ByName, values: Floats, counts: Floats, n: float
) -> Floats:
    """Of each peak. With no shape assumed, the values that two dispute might belong to either."""
    if len(members) == 1:
        return np.zeros(1)
    weights, shares = summed(mixture.weights, members), summed(mixture.posterior(values), members)
    disputed = counts @ np.nan_to_num(shares * (1 - shares)) / counts.sum()
    own = [stderr.weights[each[0]] if len(each) == 1 else 0.0 for each in members]
    by_chance = np.sqrt(weights * (1 - weights).clip(0.0) / n)
    return np.hypot(np.maximum(by_chance, own), _OVERLAP_ERROR * disputed)


def _mode(mixture: Mixture, members: list[int], stderr: ByName, n: float) -> tuple[float, float]:
    """The highest place of some components, on the family's scale, and its standard error."""
    family, parameters = type(mixture.standard)(), mixture.parameters[members]
    if len(members) == 1 and family.is_symmetric:
        return mixture.medians[members[0]], stderr.medians[members[0]]
    n, parameters[:, 0] = n * parameters[:, 0].sum(), parameters[:, 0] + 1e-300
    parameters[:, 0] /= parameters[:, 0].sum()
    parameters[:, 2] = widths(*parameters.T[1:3])
    prediction, modes = (
        Prediction(parameters, np.zeros(3), Setup(), family),
        find_modes(parameters, family),
    )
    mode = modes[prediction.densities(modes, 0.0).sum(axis=0).argmax()]
    unit = parameters[:, 2].min()
    near = mode + 0.01 * unit * np.array([-1.0, 0.0, 1.0])
    with np.errstate(all="ignore"):
        # It moves by the change in the log-density's slope there, over its bend.
        bend = np.diff(np.log(prediction.densities(near, 0.0).sum(axis=0)), 2)[0]
        x, chances, _ = prediction.quadrature(0.0, 1.5)
        scores, ends = prediction.scores(x, 0.0), prediction.scores(near[::2], 0.0)
        table = np.sqrt(chances)[:, None] * (scores - chances @ scores)
        sizes = np.linalg.norm(table, axis=0) + 1e-300
        moves = np.nan_to_num((ends[1] - ends[0]) / sizes / bend * 0.005)
        paths = np.linalg.lstsq(np.nan_to_num(table / sizes).T, moves, rcond=1e-5)[0]
        error = unit * np.linalg.norm(paths) / np.sqrt(n) if bend < 0 else np.inf
    place = mixture.standard.outward(mode)
    return float(place), float(error * (place if mixture.log else 1.0))
