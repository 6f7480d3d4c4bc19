"""`Peaks`: a fit's components, joined unless the data show a dip between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats, Immutable, strict
from pcfmix.model.mixture import Mixture
from pcfmix.results.display import Displayed, Table, View, count_text, with_error
from pcfmix.results.estimates import ByName


@dataclass(frozen=True, eq=False, repr=False)
class Peaks(Immutable, Displayed):
    """The separate peaks that the data show, with no shape assumed, in order of place.

    Attributes
    ----------
    count : int
    members : tuple of tuple of int
        The components that make each peak, counted from 0.
    weights, modes : ndarray of shape (count,)
        Each peak's share, and its highest place: for a fit with `log`, on the log scale.
        For several columns, `modes` has a last axis for them.
    stderr
        Their standard errors, as ``stderr.weights`` and ``stderr.modes``.

    Examples
    --------
    >>> import pcfmix as pm
    >>> x = pm.Mixture([0, 1.5, 9]).sample(3000, rng=1)
    >>> peaks = pm.fit(x, 3, sigma=1).peaks
    >>> peaks.count, peaks.members
    (2, ((0, 1), (2,)))
    """

    mixture: Mixture
    members: tuple[tuple[int, ...], ...]
    modes: Floats
    stderr: ByName

    def __post_init__(self) -> None:
        self.__setstate__(dict(vars(self)))

    @property
    def count(self) -> int:
        return len(self.members)

    @property
    def weights(self) -> Floats:
        return summed(self.mixture.weights, self.members)

    def posterior(self, x: Any) -> Floats:
        """The probability that each value came from each peak: shape `x.shape + (count,)`."""
        return summed(self.mixture.posterior(x), self.members)

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON data."""
        return {
            "count": self.count,
            "members": list(map(list, self.members)),
            "weights": strict(self.weights),
            "modes": strict(self.modes),
            "stderr": {name: strict(errors) for name, errors in vars(self.stderr).items()},
        }

    def table(self) -> Table:
        shares = map(with_error, self.weights, self.stderr.weights, strict=True)
        parts = (", ".join(str(j + 1) for j in members) for members in self.members)
        columns = {"peak": map(str, range(1, self.count + 1)), "weight": shares}
        if self.modes.ndim == 1:
            columns["mode"] = map(with_error, self.modes, self.stderr.modes, strict=True)
        return Table([*columns, "components"], list(zip(*columns.values(), parts, strict=True)))

    def view(self) -> View:
        return [f"The data show {count_text(self.count, 'peak')}.", self.table()]


def summed(shares: Floats, members: tuple[tuple[int, ...], ...]) -> Floats:
    """Over the members of each peak, along the last axis."""
    return np.stack([shares[..., list(each)].sum(axis=-1) for each in members], axis=-1)
