"""Which families are worth a full search, as a first look at each suggests."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix.model.families.family import Family
from pcfmix.model.model import FREE, SHARED, Model
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.surface import KINDS, STAY, Surface, background_row, ties_of
from pcfmix.univariate.solver.families import scan as solver
from pcfmix.univariate.solver.families.climb import new_room
from pcfmix.univariate.solver.families.densities import WIDTH
from pcfmix.univariate.solver.families.scan import Looks
from pcfmix.univariate.solver.maximise import summary_cells
from pcfmix.univariate.solver.scoring import first_background

# In BIC, for a log scale or the gamma, which add no parameter. Gaussian data gain it by chance in
# under 1% of samples, at any n: the least favourable case is Φ(-√6).
_HANDICAP = 6.0


class Glimpse(NamedTuple):
    merit: float  # BIC, with the family's handicap and any surcharge
    model: Model
    k: int


def handicap(family: Family) -> float:
    """So that Gaussians win ties."""
    return _HANDICAP * family.is_positive


class Scanner:
    """For models that each have their sizes to try, from hints of up to `most` Gaussians."""

    def __init__(
        self, sizes: Mapping[Model, Collection[int]], most: int, tries_shared: bool
    ) -> None:
        self._pairs = [
            (
                model,
                model._replace(sigma_kind=SHARED)
                if tries_shared and model.sigma_kind == FREE
                else model,
            )
            for model in sizes
        ]
        families, self.room = [model.standard for model in sizes], new_room(most + 1)
        counts = [
            [
                [m.parameter_count(k) if k in sizes[pair[0]] else np.inf for k in range(most + 1)]
                for m in pair
            ]
            for pair in self._pairs
        ]
        self.looks = Looks(
            np.array([(KINDS[family.name], family.is_positive) for family in families]),
            np.array([list(map(ties_of, pair)) for pair in self._pairs]),
            np.array(counts, dtype=np.float64),
            np.array(list(map(handicap, families))),
            np.empty((len(families), 4)),
            np.empty((len(families) + 1, most + 1, WIDTH)),
            np.empty((2, most + 1, most, 3)),
            background_row(first_background()),
        )

    def found(self, shift: float) -> list[Glimpse]:
        """From the last scan, in the order of the models, with `shift` added to each merit."""
        rows = zip(self._pairs, self.looks.best.tolist(), strict=True)
        return [
            Glimpse(merit + shift, pair[int(model) if merit < math.inf else 0], int(k))
            for pair, (merit, _, model, k) in rows
        ]


def scan(
    reading: Reading,
    hint: Floats,
    sizes: Mapping[Model, Collection[int]],
    bar: float,
    tries_shared: bool,
    surcharge: Callable[[Model, int], float] = lambda _model, _k: 0.0,
) -> list[Glimpse]:
    """The best of each model's sizes, up to that of `hint`, the Gaussians' parameters. Best first.

    A model that is clearly short of the merit `bar`, or of an earlier model's, is left rough.
    """
    evidence, frame, scanner = (
        reading.evidence,
        reading.frame,
        Scanner(sizes, len(hint), tries_shared),
    )
    view, price = (
        reading.summary(summary_cells(len(hint), evidence.n)),
        math.log(evidence.total),
    )
    shift = evidence.parameter_count * price - 2 * reading.outward_loglik(0.0)
    inner = np.column_stack(
        [hint[:, 0] + 1e-12, frame.inward(hint[:, 1]), hint[:, 2] / frame.unit + 1e-100]
    )
    looks = scanner.looks
    for counts, model in zip(looks.counts, sizes, strict=True):
        counts += [surcharge(model, k) / price for k in range(len(hint) + 1)]
    solver.scan(view.cells, view.places.weights, inner, looks, scanner.room, price, bar - shift)
    found = scanner.found(shift)
    for at, (merit, model, k) in enumerate(found):
        if view is not reading.full and merit < bar + 0.01 * evidence.n:
            theta = looks.thetas[at, : k + (evidence.setup.terms > 0)]
            exact = (
                Surface(reading.full, model, frame, scanner.room).climb(theta, STAY, False).loglik
            )
            found[at] = Glimpse(merit + 2 * (looks.best[at, solver.LOGLIK] - exact), model, k)
    return sorted((each for each in found if each.merit < math.inf), key=lambda each: each.merit)
