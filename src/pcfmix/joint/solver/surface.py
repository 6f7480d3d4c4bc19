"""The likelihood of several groups, as the joint solver sees it in any dimension.

`peaks` has a row for each component: its mean and its spread. `weights` has a row for each group,
which sums to one, and a column for each component and then for a flat background, if there is one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from pcfmix._util.arrays import Bools, Floats, Ints


class Terms(NamedTuple):
    """Derivatives for g groups, m weights and p shared unknowns. Curvature is minus the Hessian.

    A step a takes a weight w to w(1 + a). The function is one whose maximum has weights that sum
    to one, so that they need no constraint.
    """

    logliks: Floats  # (g,)
    counts: Floats  # (g, m): the values that each weight accounts for
    slopes: Floats  # (g, m)
    own: Floats  # (g, m, m): the curvature in a group's weights
    cross: Floats  # (g, m, p)
    pulls: Floats  # (g, p): each group's part of the gradient
    curvature: Floats  # (p, p)
    metric: Floats  # (p, p): the curvature if every value's component were known
    is_active: Bools  # (p,): the active set, of unknowns at a floor with the data pressing on it
    penalty: float  # what the log-likelihood owes to spikes
    window_penalties: Floats | float = 0.0  # already taken from `logliks`; see `evaluate`

    @property
    def gradient(self) -> Floats:
        return self.pulls.sum(axis=0)


class Point(NamedTuple):
    peaks: Floats
    weights: Floats
    terms: Terms
    converged: bool = False

    @property
    def loglik(self) -> float:
        return float(self.terms.logliks.sum())

    @property
    def score(self) -> float:
        """A spike gains more among groups, since only those with its values need give it weight."""
        return self.loglik - self.terms.penalty * (1 + math.log(len(self.weights)) / 2)


class Nodes(NamedTuple):
    """Sums over these q nodes are averages over values that are recorded as the real ones were."""

    chances: Floats  # (q, m): a node's share of the values × a component's density / the mixture's
    changes: Floats  # (q, m, p): the same, for the slopes of the component's density
    logs: Floats  # (q,): the mixture's log-density, up to a constant


class JointSurface(ABC):
    """`sizes` counts each group's values."""

    sizes: Floats
    has_background: bool = False

    @abstractmethod
    def terms(self, peaks: Floats, weights: Floats) -> Terms: ...

    @abstractmethod
    def moved(self, peaks: Floats, step: Floats | None = None) -> Floats | None:
        """The peaks after a step, brought within the model. None if they have collapsed."""

    @abstractmethod
    def halves(self, point: Point, j: int) -> Iterator[Floats]:
        """Ways to make two rows of component j."""

    @abstractmethod
    def alone(self, k: int, group: int | None = None) -> list[Floats]:
        """The peaks of good ordinary fits, of one group or of all pooled. Some may have fewer."""

    @abstractmethod
    def distances(self, peaks: Floats, others: Floats) -> Floats:
        """From each of `peaks` (row) to each of `others` (column), in sigmas."""

    @abstractmethod
    def centres(self) -> Floats:
        """Each group's mean, along a line on which they differ."""

    @abstractmethod
    def sketched(self, groups: Ints) -> Self:
        """Some of the groups, summarised for a search."""

    @abstractmethod
    def dealt(self, folds: int, generator: np.random.Generator) -> Self:
        """Each group in turn, dealt at random into so many groups. Some may be empty."""

    @abstractmethod
    def nodes(self, peaks: Floats, pooled: Floats) -> Nodes:
        """A summary of all the groups' values, under a mixture with the weights `pooled`."""

    @abstractmethod
    def outward(self, peaks: Floats) -> tuple[Floats, Floats]:
        """Each component's reported estimates in the data's units, and how each unknown moves them.

        These are its means, its sigmas, and any covariances of pairs: (k, r) and (k, r, p).
        """

    def is_at_floor(self, point: Point) -> Bools:
        """For each component, whether the data press its width on a bound."""
        return np.asarray(self.outward(point.peaks)[1][:, -1, point.terms.is_active].any(axis=1))

    def parameters(self, peaks: Floats) -> Floats | None:
        """For any family but the plain Gaussian, its parameters."""
        return None

    def of(self, rows: Ints) -> Self:
        """The likelihood for some of the components."""
        return self

    def unlabelled(self) -> Self:
        """The likelihood with nothing asked of particular components. Itself, if nothing was."""
        return self

    def labelled(self, peaks: Floats) -> Floats:
        """Put the peaks of an unlabelled fit in the order that the model asks for."""
        return peaks

    def even_weights(self, k: int) -> Floats:
        row = np.append(np.ones(k), 0.05 * k) if self.has_background else np.ones(k)
        return np.tile(row / row.sum(), (self.sizes.size, 1))

    def deal(
        self, counts: Sequence[Floats], folds: int, generator: np.random.Generator
    ) -> list[Floats]:
        """Share out each group's counts: (folds, counts). The order of the groups has no effect."""
        hands = {}
        for group in np.argsort(self.centres(), kind="stable").tolist():
            whole = np.maximum(np.ceil(counts[group]), 1.0)
            if (whole == 1).all():  # the usual case, and far quicker
                drawn = generator.integers(folds, size=whole.size) == np.arange(folds)[:, None]
            else:
                drawn = generator.multinomial(whole.astype(np.int64), [1 / folds] * folds).T
            hands[group] = drawn * (counts[group] / whole)
        return [hands[group] for group in range(len(counts))]
