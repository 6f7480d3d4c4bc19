"""Peaks in several columns, and whether components that share one are populations.

Both are judged by the tests for one column, along the line that best parts two neighbours.
"""

from collections.abc import Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.data.evidence import Evidence
from pcfmix.data.points import tally
from pcfmix.data.rows import SEED, Block
from pcfmix.model.elliptical import Elliptical
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.results.estimates import ByName
from pcfmix.results.peaks import Peaks
from pcfmix.results.record import Unproven
from pcfmix.univariate.dips import SIGNIFICANT, Dips, Members, weight_errors
from pcfmix.univariate.fitted import FittedValues
from pcfmix.univariate.populations import BENDING, at_stake, shape_assumed

_NEIGHBOURS = 2  # taller components that each is set beside; chosen by hand
_DOUBTED = 1.5  # times the usual depth: a line that was fitted to chance also finds dips by chance
_TIED = 0.1  # the share of equal neighbours that shows a recording step


@dataclass
class Relief:
    """`own` and `rows` are on the family's scale. `shares` (k, rows) are the rows' weights in each
    component, and cells at `limits` (2, d) are censored.
    """

    own: Elliptical
    rows: Block
    shares: Floats
    limits: Floats
    unresolved: Set[int]

    @cached_property
    def _places(self) -> Floats:
        """The rows with their unknown digits drawn at random, since ties would look like peaks."""
        generator, values, (low, high) = np.random.default_rng(SEED), self.rows.values, self.limits
        places = np.where((values <= low) | (values >= high), np.nan, values)
        gaps = np.diff(np.sort(places, axis=0), axis=0)
        steps = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
        is_rounded = ((gaps == 0).mean(axis=0) > _TIED) & (steps < np.inf)
        places += np.where(is_rounded, steps, 0.0) * generator.uniform(-0.5, 0.5, places.shape)
        if not (is_open := np.isnan(places).any(axis=1)).any():
            return places
        totals = self.shares.cumsum(axis=0)
        owners = (totals < totals[-1] * generator.random(len(places))).sum(axis=0)
        for j, factor in enumerate(np.linalg.cholesky(self.own.scatters)):
            some = places[at := is_open & (owners == j)]
            # A free draw, less what its own cells would predict, has the conditional spread.
            free = self.own.centres[j] + generator.standard_normal(some.shape) @ factor.T
            given = (self.own.gaussians.completed(j, x)[0] for x in (some, free + 0 * some))
            places[at] = next(given) + free - next(given)
        places = np.where(values <= low, np.minimum(places, 2 * low - places), places)
        return np.where(values >= high, np.maximum(places, 2 * high - places), places)

    def _projected(self, pair: list[int], members: list[int]) -> tuple[Evidence, Floats]:
        """The members' rows and parameters along Fisher's discriminant of the pair, from 0 to 1."""
        own, (first, second) = self.own, pair
        gap, pooled = own.centres[second] - own.centres[first], own.scatters[pair].sum(axis=0)
        sizes = np.sqrt(pooled.diagonal())
        line = np.linalg.solve(pooled / sizes / sizes[:, None], gap / sizes + 1e-12) / sizes
        line /= np.sqrt(line @ pooled @ line)
        counts = self.shares[members].sum(axis=0)
        is_theirs = counts > 1e-3 * self.rows.counts
        points = tally((self._places[is_theirs] - own.centres[first]) @ line, counts[is_theirs])
        parameters = np.column_stack(
            [
                own.weights[members] / own.weights[members].sum(),
                (own.centres[members] - own.centres[first]) @ line,
                np.sqrt(line @ own.scatters[members] @ line),
            ]
        )
        return Evidence(points, float(points.weights.sum())), parameters

    def _has_dip(self, pair: list[int], members: list[int]) -> bool:
        evidence, parameters = self._projected(pair, [*pair, *set(members).difference(pair)])
        values, counts = evidence.places
        if values.size < 2:
            return False
        dips = Dips(parameters[:2], GAUSSIAN, values, counts.cumsum() - counts / 2)
        return dips.depths([0, 1])[0] > SIGNIFICANT * (
            _DOUBTED if self.unresolved >= set(pair) else 1
        )

    @cached_property
    def _climb(self) -> tuple[Members, list[list[int]]]:
        """The peaks, and the pairs that hold them together.

        From the lowest up, each component joins the nearest taller one that no dip parts it from.
        """
        gaussians = self.own.gaussians
        order, squares = gaussians.heights.argsort(), gaussians.squared_distances(self.own.centres)
        distances = 1 / (1 / np.sqrt(squares + 1e-300) + 1 / np.sqrt(squares.T + 1e-300))
        groups, links = {j: [j] for j in order.tolist()}, []
        for rank, j in enumerate(order.tolist()):
            taller = order[rank + 1 :]
            for other in taller[distances[j, taller].argsort()[:_NEIGHBOURS]].tolist():
                if not self._has_dip([j, other], groups[j] + groups[other]):
                    groups[other] += groups.pop(j)
                    links.append([j, other])
                    break
        return tuple(sorted(tuple(sorted(group)) for group in groups.values())), links

    def peaks(self, mixture: Mixture, stderr: ByName, n: float) -> Peaks:
        """A peak's place has the error of its tallest component's."""
        members, own = self._climb[0], Mixture.of(self.own)
        errors = weight_errors(own, members, stderr, self.rows.values, self.rows.counts, n)
        tops = [max(each, key=self.own.gaussians.heights.__getitem__) for each in members]
        modes = mixture.medians[tops].copy()
        for at, each in enumerate(members):
            if len(each) > 1:
                part = mixture.elliptical.take(list(each))
                found = part.modes(is_on_own_scale=True)
                heights = replace(part, logged=()).log_terms(part.inward(found))
                modes[at] = found[np.logaddexp.reduce(heights, axis=0).argmax()]
        return Peaks(
            mixture, members, modes, ByName({"weights": errors, "modes": stderr.medians[tops]})
        )

    def unproven(self, model: Model, peaks: Peaks, objection: str) -> list[Unproven]:
        """An `objection` to the fit holds against every split that has no dip."""
        found = []
        for peak, components in at_stake(peaks, self.unresolved).items():
            doubts = (self._doubt(pair, list(peak)) for pair in self._climb[1] if pair[0] in peak)
            if why := BENDING if model.is_flexible else objection or next(filter(None, doubts), ""):
                found.append(shape_assumed(model.standard, components, why))
        return found

    def _doubt(self, pair: list[int], peak: list[int]) -> str:
        evidence, parameters = self._projected(pair, peak)
        order = parameters[:, 1].argsort(kind="stable")
        margin = FittedValues(evidence, Mixture.from_parameters(parameters), np.zeros(3))
        judge = margin.judge(Model(), False)
        parts = [
            np.flatnonzero(np.isin(np.array(peak)[order], part)).tolist() for part in (pair, peak)
        ]
        is_doubted = not judge.objection and any(map(judge.doubt, parts[: 1 + (len(peak) > 2)]))
        return (
            judge.objection
            or "one skewed or heavy-tailed population fits about as well" * is_doubted
        )
