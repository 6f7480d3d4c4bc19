"""Whether components are populations, or might together be one of another shape."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix.data.evidence import Evidence
from pcfmix.model.families import EVERY_FAMILY
from pcfmix.model.families.family import Family
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.notes import Note, listed
from pcfmix.results.display import count_text
from pcfmix.results.peaks import Peaks
from pcfmix.results.record import FitRecord, Unproven
from pcfmix.univariate.families.cells import Reading
from pcfmix.univariate.families.rivals import Rivals, contested
from pcfmix.univariate.families.scan import handicap, scan
from pcfmix.univariate.solver.departure import may_be_another_family

_FAR_BETTER = 10.0  # in BIC: Kass and Raftery's "very strong"
BENDING = "such components can bend to nearly any one population's shape"
_MOST_OF_A_PEAK = 0.75  # chosen by hand


def at_stake(peaks: Peaks, unresolved: Set[int]) -> dict[tuple[int, ...], set[int]]:
    """For each peak, the components that only their shape tells from others in it.

    One that is most of a peak, which dips part from other peaks, stands on those dips.
    """
    weights, found = peaks.mixture.weights, {}
    for members, total in zip(peaks.members, peaks.weights, strict=True):
        most = _MOST_OF_A_PEAK * total if peaks.count > 1 else np.inf
        if len(members) > 1 and (left := {j for j in members if weights[j] < most} - unresolved):
            found[members] = left
    return found


@dataclass
class Judge:
    """An `objection` to the fit holds against every split that has no dip. `varies` says if other
    evidence shows some components to be distinct.
    """

    evidence: Evidence
    model: Model
    mixture: Mixture
    background: Floats
    objection: str
    varies: Callable[[list[int]], bool] | None = None

    def unproven(self, peak: tuple[int, ...], components: Set[int]) -> Unproven | None:
        """If one part of a peak may be a single population, the rest may be only its shape too."""
        doubts = map(self.doubt, contested(peak, self.mixture.parameters))
        why = self.objection or next(filter(None, doubts), "")
        return shape_assumed(self.model.standard, components, why) if why else None

    def doubt(self, part: list[int]) -> str:
        """Why these components may be one population, or "" if they cannot."""
        if self.varies and self.varies(part):
            return ""
        if self.model.is_flexible:
            return BENDING
        n, names = self.evidence.n, listed(sorted(j + 1 for j in part))
        for rival in self._rivals.challenges(part, n):
            if rival.loss < rival.lead_needed(n):
                return f"one {rival.title} population fits about as well as {names} do"
        return ""

    @cached_property
    def _rivals(self) -> Rivals:
        """A heavy tail is not charged for the far values that were taken for outliers."""
        evidence, setup = self.evidence, self.evidence.setup
        sides = zip(
            setup.window,
            evidence.terms.tails.limits,
            evidence.censored_counts,
            (max, min),
            strict=True,
        )
        low, high = (
            limit if censored else inner(limit, kept) for limit, kept, censored, inner in sides
        )
        evidence = evidence._replace(setup=setup._replace(window=(low, high)))
        return Rivals(Reading(evidence), self.model, self.mixture.parameters, self.background)


def shape_assumed(family: Family, components: Set[int], why: str) -> Unproven:
    ordered = tuple(sorted(components))
    names = listed(j + 1 for j in ordered)
    subject = f"Components {names} are" if len(ordered) > 1 else f"Component {names} is"
    text = (
        f"{subject} resolved only if the populations are {family.title}: the data show no dip "
        f"there, and {why}. If you know that they are, give {_options(family)}."
    )
    return Unproven(ordered, Note("shape_assumed", text))


def _options(family: Family) -> str:
    return f"family={family.name!r}{', log=True' * family.log}"


def better_family(fit: FitRecord, evidence: Evidence, merit: float, is_poor: bool) -> list[Note]:
    """A note, if no more components of another family fit far better than these Gaussians."""
    model, mixture = fit.model, fit.mixture
    if model.is_labelled or model.equal_weights or evidence.setup.errors:
        return []
    hint = np.column_stack([mixture.weights, mixture.means, mixture.sigmas])
    values, counts = map(frozen, evidence.places)
    if not np.isfinite(hint).all() or values.size < 3:
        return []
    if not (is_poor or may_be_another_family(values, counts, hint, evidence.setup.step)):
        return []
    families = [f for f in EVERY_FAMILY[1:] if evidence.has_logarithms or not f.is_positive]
    sizes = range(1, mixture.k + 1)
    models = {Model(model.sigma_kind).of(f): sizes for f in families if f != model.standard}
    bar = merit - _FAR_BETTER
    found = scan(Reading(evidence), hint, models, bar, tries_shared=False)
    if not (found and found[0].merit < bar):
        return []
    (rival, other, k), family = found[0], found[0].model.standard
    text = (
        f"{count_text(k, f'{family.title} component')} would fit far better, by about "
        f"{merit - rival + handicap(other.standard):,.0f} in BIC. Give {_options(family)}"
        f"{', or leave k out' * (not (model.standard.log or fit.k_was_chosen))}."
    )
    return [Note("better_family", text)]
