"""What a fit works out on demand: intervals, the verdict, and the notes that explain them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Protocol

import numpy as np

from pcfmix._util.arrays import Floats, Ints
from pcfmix.data.evidence import Evidence
from pcfmix.data.histogram import Histogram
from pcfmix.inference.sequential import sequential_p_value
from pcfmix.model.model import FREE, KNOWN, SHARED
from pcfmix.model.prediction import DRAWING_DETAIL
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Frame, as_mixture
from pcfmix.results import notes as sentences
from pcfmix.results.standard_errors import error_axes, likelihood_errors
from pcfmix.univariate.intervals import Region, explore
from pcfmix.univariate.neighbours import chance_gain
from pcfmix.univariate.profile import LEVEL, Landscape
from pcfmix.univariate.simulator import Simulator, resolving_sizes
from pcfmix.univariate.solver.labelled import labelled_maxima
from pcfmix.univariate.solver.maximise import Maximum, finish, maximise, summary_cells
from pcfmix.univariate.solver.newton import Surface
from pcfmix.univariate.solver.observations import Observations, observe
from pcfmix.univariate.solver.search import search
from pcfmix.univariate.solver.starts import MANY, first_starts
from pcfmix.univariate.solver.work import new_work
from pcfmix.univariate.verdict import Doubt, find_doubts


class Assessment(Protocol):
    """Limits have shape (k, 3, 2): weight, mean and sigma, low and high, in the data's units."""

    @property
    def unresolved(self) -> set[int]: ...

    def limits(self, level: float) -> Floats: ...

    def printed_limits(self) -> Floats: ...

    def notes(self) -> list[str]: ...

    def extremes(self) -> list[Floats] | None:
        """Parameters (k, 3) on the edge of the 95% region, or None if it has a spare component."""


@dataclass(frozen=True)
class LikelihoodAssessment:
    """`origins` says which component of `maximum` each of the k reported ones is, or copies."""

    evidence: Evidence
    maximum: Maximum
    frame: Frame
    origins: Ints
    _lock: Lock = field(default_factory=Lock, init=False)  # the landscape has working memory

    @property
    def unresolved(self) -> set[int]:
        return set(self._doubts)

    def limits(self, level: float) -> Floats:
        region = self._region if level == LEVEL else self._explore(level)
        return self._outward(region.limits)

    def printed_limits(self) -> Floats:
        """A resolved peak keeps its own limits, though a spare component might renumber it."""
        limits = self.limits(LEVEL)
        resolved = [j for j in range(self.origins.size) if j not in self._doubts]
        if self._has_spare:
            limits[resolved] = self._outward(self._region.local_limits)[self.origins[resolved]]
        return limits

    def extremes(self) -> list[Floats] | None:
        ends = [trace.points[-1] for trace in self._region.traces.values()]
        is_open = (
            (np.abs(np.array(ends) - self.maximum.theta)[..., LOG_SIGMA] > 5).any()
            if ends
            else False
        )
        return (
            None if self._has_spare or is_open else [self.frame.parameters(theta) for theta in ends]
        )

    def notes(self) -> list[str]:
        is_copy = np.bincount(self.origins)[self.origins] > 1
        notes = [
            f"Component {j + 1} is not resolved: {self._explain(j, doubt)}"
            for j, doubt in sorted(self._doubts.items())
            if not is_copy[j]
        ]
        if is_copy.any():
            copies = sentences.listed(np.flatnonzero(is_copy) + 1)
            notes.append(
                f"Components {copies} are one and the same: the data give no sign of a split."
            )
        elif self._has_spare:
            core = self._landscape.core
            k = len(core.theta) if core else self.origins.size - 1
            notes.append(f"A fit with k = {k} is about as good.")
        if not self._has_spare:
            return notes + self._other_stories()
        if len(self._doubts) < self.origins.size:
            notes.append(
                "With a component to spare, any peak could be two. The table treats each resolved "
                "peak as one; `intervals` allows for the other case, and is wider."
            )
        return notes

    @cached_property
    def _summary(self) -> tuple[Observations, Maximum]:
        """Data that are quick to refit and yet as good as all of them, and their maximum."""
        # Intervals need a finer summary than the search did, and so do merged bins.
        n = max(1e3 * self.evidence.n, 3e7 * isinstance(self.evidence.source, Histogram))
        k, theta = self.origins.size, self.maximum.theta
        is_judged = self.maximum.counts > 0.5
        if k > MANY:  # spare ones drift along ridges, however fine the summary is
            is_judged &= error_axes(self.maximum)[1][:, LOG_WEIGHT] < 0.3
        for finer in (1, 8):
            full, data, _ = observe(self.evidence, finer * summary_cells(k, n), k=k)
            best = finish(data, self.maximum.iterate, new_work(k))
            shifts = np.abs(best.theta - theta)[is_judged, ::2]
            if best.score > -np.inf and shifts.max(initial=0.0) < 0.02:
                return data, best
        return full, self.maximum

    @cached_property
    def _landscape(self) -> Landscape:
        data, best = self._summary
        return Landscape(Surface(data, new_work(self.origins.size)), best, self.origins.size)

    @cached_property
    def _region(self) -> Region:
        return self._explore(LEVEL)

    def _explore(self, level: float) -> Region:
        with self._lock:
            return explore(self._landscape, level)

    @cached_property
    def _doubts(self) -> dict[int, Doubt]:
        with self._lock:
            doubts = find_doubts(self._landscape)
        doubts |= dict.fromkeys(np.flatnonzero(np.bincount(self.origins) > 1).tolist(), Doubt.SPARE)
        return {j: doubts[o] for j, o in enumerate(self.origins.tolist()) if o in doubts}

    @property
    def _has_spare(self) -> bool:
        return Doubt.SPARE in self._doubts.values()

    def _outward(self, limits: Floats) -> Floats:
        return self.frame.parameters(limits.swapaxes(1, 2)).swapaxes(1, 2)

    def _explain(self, j: int, doubt: Doubt) -> str:
        if doubt is Doubt.LONE:
            return "it accounts for a single value, which is no population."
        if doubt is Doubt.UNDERSAMPLED:
            return "it is narrower than the bins can show, so its sigma is only an upper limit."
        if doubt is Doubt.OPEN:
            return "too few bins or steps lie under it to determine it."
        if doubt is Doubt.UNSEEN:
            return "too much of it lies outside the measured range, so its place is a guess."
        if doubt is Doubt.EMPTY:
            most = self.limits(LEVEL)[j, 0, 1]
            return f"the data give no sign of it beyond chance. Its weight is below {most:.2g}."
        crowding = sentences.crowding(as_mixture(self.maximum.theta[self.origins]), j)
        if doubt is Doubt.CROWDED:
            return f"{crowding}. Resolving it {self._samples_needed(j)}"
        no_sign = f"{crowding}, and the data give no sign beyond chance that the two are separate."
        return (
            f"{no_sign} If they are, resolving them {self._samples_needed(j)}"
            if self._is_suggestive
            else no_sign
        )

    @cached_property
    def _is_suggestive(self) -> bool:
        """Whether a spare component gains enough for its estimates to be worth planning on."""
        landscape, k = self._landscape, self.origins.size
        if len(self.maximum.theta) < k or landscape.core or not landscape.smaller:
            return False
        return landscape.best.score - landscape.smaller[0].score > 0.6 * chance_gain(
            self.maximum.rules, k
        )

    def _samples_needed(self, j: int) -> str:
        return sentences.samples_needed(self._resolving_sizes[:, self.origins[j]], self.evidence.n)

    @cached_property
    def _resolving_sizes(self) -> Floats:
        """For the fit, and for the mixtures at the limits of the first few unresolved means."""
        doubted = sorted({int(self.origins[j]) for j in self._doubts})[:4]
        ends = [
            t.points[-1]
            for (j, f, _), t in self._region.traces.items()
            if f == MEAN and j in doubted
        ]
        best, setup = self._summary[1].iterate, self.evidence.setup
        truths = (best.at(theta) for theta in [best.theta, *ends])
        return np.array([resolving_sizes(Simulator(t, setup, self.frame), 0.9) for t in truths])

    def _other_stories(self) -> list[str]:
        """Notes on rival maxima, and on the other model of the sigmas."""
        from scipy.special import chdtri  # slow to import

        data, best = self._summary
        k = len(best.theta)
        others = [("Another maximum", rival) for rival in self._region.rivals]
        rules = best.rules
        if rules.sigma_kind != KNOWN and k > 1 and not rules.is_labelled:
            is_free = rules.sigma_kind == FREE
            other = maximise(data, data, rules._replace(sigma_kind=SHARED if is_free else FREE), k)
            is_close = 2 * (best.score - other.score) < chdtri(k - 1, 1 - LEVEL)
            if is_close and len(other.theta) == k:
                others.append(("A shared sigma" if is_free else "A free sigma for each", other))
        notes: dict[str, str] = {}
        for subject, other in others:
            here, there = (
                (self.frame.parameters(m.theta), likelihood_errors(m, self.frame))
                for m in (best, other)
            )
            if note := sentences.other_story(subject, *here, *there, best.loglik - other.loglik):
                notes.setdefault(subject, note)
        return list(notes.values())


def bootstrap_p_value(smaller: LikelihoodAssessment, larger: LikelihoodAssessment) -> float:
    """How often data from the smaller fit would favour one more component by this much."""
    evidence, truth = smaller.evidence, smaller.maximum.iterate
    rules, k = truth.rules, len(truth.theta)
    if k < smaller.origins.size or len(larger.maximum.theta) <= k:
        return 1.0
    simulator = Simulator(truth, evidence.setup, smaller.frame, DRAWING_DETAIL)
    cells, work = summary_cells(k + 1, evidence.n), new_work(k + 2)

    def gain(data: Observations) -> float:
        """The statistic, found by one and the same search for real and simulated data."""
        if data.values.size <= k + 1:  # too few occupied bins to fit: count it against the test
            return np.inf
        if rules.is_labelled:
            few, more = (labelled_maxima(data, r, work) for r in (rules, larger.maximum.rules))
            return more[0].score - few[0].score if few and more else np.inf
        starts = [*first_starts(data, rules, k + 1), truth.theta]
        scores = search(data, rules, k + 1, starts, work).scores
        return float(scores[k + 1, 0] - scores[k, 0])

    observed = gain(observe(evidence, cells, smaller.frame)[1])
    n = round(evidence.n)
    return sequential_p_value(observed, lambda generator: gain(simulator.draw(n, generator, cells)))
