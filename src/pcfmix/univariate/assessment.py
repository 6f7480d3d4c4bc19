"""What a fit works out on demand: intervals, the verdict, and the notes that explain them."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Self

import numpy as np
lazy from scipy.special import chdtri

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence
from pcfmix.data.histogram import Histogram
from pcfmix.inference.criteria import chance_gain
from pcfmix.inference.diagnose import REASONS, Doubt, diagnose, not_resolved, samples_needed, where
from pcfmix.inference.sequential import sequential_p_value
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import FREE, KNOWN, SHARED
from pcfmix.model.rules import LOG_SIGMA, LOG_WEIGHT, MEAN, Frame, as_mixture, rules_for
from pcfmix.notes import Note, listed
from pcfmix.results.display import with_error
from pcfmix.results.estimates import LEVEL
from pcfmix.results.record import Assessment, StoredAssessment
from pcfmix.theory.geometry import local_pcf
from pcfmix.univariate.intervals import Region, are_disjoint, explore
from pcfmix.univariate.profile import Landscape
from pcfmix.univariate.simulator import DRAWING_DETAIL, Simulator, resolving_sizes
from pcfmix.univariate.solver.labelled import labelled_maxima
from pcfmix.univariate.solver.maximise import FINISH, Maximum, finish, maximise, summary_cells
from pcfmix.univariate.solver.newton import Iterate, Surface
from pcfmix.univariate.solver.observations import Observations, observe
from pcfmix.univariate.solver.search import search
from pcfmix.univariate.solver.starts import MANY, first_starts
from pcfmix.univariate.solver.work import new_work
from pcfmix.univariate.standard_errors import error_axes, likelihood_errors
from pcfmix.univariate.verdict import Components

_MOST_TESTED_UNASKED = 8  # components: with more, a hundred searches take seconds
_BEYOND_RIVALS = 30.0  # standard errors between two means; chosen by hand


@dataclass(eq=False)
class ProfileAssessment(Assessment):
    """`origins` says which component of `maximum` each of the k reported ones is, or copies."""

    evidence: Evidence
    maximum: Maximum
    frame: Frame
    origins: Ints
    errors: Floats
    _lock: Lock = field(default_factory=Lock, init=False)  # the landscape has working memory

    @cached_property
    def unresolved(self) -> Set[int]:  # type: ignore[override]
        return frozenset(self._doubts)

    def limits(self, level: float) -> Floats:
        region = self._region if level == LEVEL else self._explore(level)
        return self._outward(region.limits)

    def printed_limits(self) -> Floats:
        """A resolved peak keeps its own limits, though a doubtful neighbour might renumber it."""
        limits = self.limits(LEVEL)
        resolved = [j for j in range(self.origins.size) if j not in self._own_doubts]
        if self._own_doubts:
            limits[resolved] = self._outward(self._region.local_limits)[self.origins[resolved]]
        return limits

    def extremes(self) -> list[Floats] | None:
        ends = [trace.points[-1] for trace in self._region.traces.values()]
        moves = np.reshape(ends, (-1, *self.maximum.theta.shape)) - self.maximum.theta
        if self._has_spare or (np.abs(moves[..., LOG_SIGMA]) > 5).any():
            return None
        return [self.frame.parameters(theta) for theta in ends]

    def notes(self) -> list[Note]:
        is_copy = np.bincount(self.origins)[self.origins] > 1
        notes = [
            not_resolved(j, doubt, self._explain(j, doubt))
            for j, doubt in sorted(self._doubts.items())
            if not is_copy[j]
        ]
        if is_copy.any():
            copies = listed(np.flatnonzero(is_copy) + 1)
            text = f"Components {copies} are one and the same: the data give no sign of a split."
            notes.append(Note(Doubt.COPY.value, text))
        elif self._has_spare:
            core = self._landscape.core
            k = len(core.theta) if core else self.origins.size - 1
            notes.append(Note("smaller_fit", f"A fit with k = {k} is about as good."))
        if not self._has_spare:
            return notes + self._other_stories()
        if len(self._doubts) < self.origins.size:
            text = (
                "With a component to spare, any peak could be two. The table treats each resolved "
                "peak as one; `intervals` allows for the other case, and is wider."
            )
            notes.append(Note("wider_intervals", text))
        return notes

    def is_quick_to_test(self) -> bool:
        return self.origins.size <= _MOST_TESTED_UNASKED

    def p_value(self, larger: Self) -> float:
        """How often data from this fit would favour one more component by this much."""
        evidence, truth = self.evidence, self.maximum.iterate
        rules, k = truth.rules, len(truth.theta)
        if k < self.origins.size or len(larger.maximum.theta) <= k:
            return 1.0
        simulator = Simulator(truth, evidence.setup, self.frame, DRAWING_DETAIL)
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

        observed = gain(observe(evidence, cells, self.frame)[1])
        n = round(evidence.n)
        return sequential_p_value(
            observed, lambda generator: gain(simulator.draw(n, generator, cells))
        )

    @cached_property
    def _summary(self) -> tuple[Observations, Maximum]:
        """Data that are quick to refit and yet as good as all of them, and their maximum."""
        # Intervals need a finer summary than the search did, and so do merged bins.
        n = max(1e3 * self.evidence.n, 3e7 if isinstance(self.evidence.source, Histogram) else 0)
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
        """A rival maximum can widen the printed intervals until they overlap, which counts too."""
        doubts = self._own_doubts
        gaps, errors = (
            np.diff(self.maximum.theta[self.origins, MEAN]),
            self.errors[:, MEAN] / self.frame.unit,
        )
        near = where(gaps < _BEYOND_RIVALS * (errors[:-1] + errors[1:]))
        if not (pairs := [j for j in near if j not in doubts and j + 1 not in doubts]):
            return doubts
        are_apart = are_disjoint(self.printed_limits())[:, MEAN:].any(axis=1)
        return doubts | {i: Doubt.CROWDED for j in pairs if not are_apart[j] for i in (j, j + 1)}

    @cached_property
    def _own_doubts(self) -> dict[int, Doubt]:
        with self._lock:
            doubts = diagnose(Components(self._landscape))
        doubts |= dict.fromkeys(np.flatnonzero(np.bincount(self.origins) > 1).tolist(), Doubt.SPARE)
        return {j: doubts[o] for j, o in enumerate(self.origins.tolist()) if o in doubts}

    @property
    def _has_spare(self) -> bool:
        return Doubt.SPARE in self._own_doubts.values()

    def _outward(self, limits: Floats) -> Floats:
        return self.frame.parameters(limits.swapaxes(1, 2)).swapaxes(1, 2)

    def _explain(self, j: int, doubt: Doubt) -> str:
        if doubt is Doubt.EMPTY:
            most = self.limits(LEVEL)[j, 0, 1]
            return f"the data give no sign of it beyond chance. Its weight is below {most:.2g}."
        if doubt not in (Doubt.CROWDED, Doubt.SPARE):
            return f"{REASONS[doubt]}."
        near = crowding(as_mixture(self.maximum.theta[self.origins]), j)
        if doubt is Doubt.CROWDED:
            return f"{near}. Resolving it {self._samples_needed(j)}"
        no_sign = f"{near}, and the data give no sign beyond chance that the two are separate."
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
        return samples_needed(self._resolving_sizes[:, self.origins[j]], self.evidence.n)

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

    def _other_stories(self) -> list[Note]:
        """Notes on rival maxima, and on the other model of the sigmas."""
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
        notes: dict[str, Note] = {}
        for subject, other in others:
            here, there = (
                (self.frame.parameters(m.theta), likelihood_errors(m, self.frame))
                for m in (best, other)
            )
            if note := _other_story(subject, *here, *there, best.loglik - other.loglik):
                notes.setdefault(subject, note)
        return list(notes.values())


@dataclass(eq=False)
class ReopenedAssessment(Assessment):
    """The saved verdict and 95% intervals. Anything more is worked out from the evidence."""

    stored: StoredAssessment
    evidence: Evidence
    parameters: Floats
    background: Floats

    def __post_init__(self) -> None:
        self.errors, self.unresolved = self.stored.errors, self.stored.unresolved

    def notes(self) -> list[Note]:
        return self.stored.notes()

    def printed_limits(self) -> Floats:
        return self.stored.printed_limits()

    def limits(self, level: float) -> Floats:
        return (self.stored if level == LEVEL else self._afresh).limits(level)

    def extremes(self) -> list[Floats] | None:
        return self._afresh.extremes()

    @cached_property
    def _afresh(self) -> ProfileAssessment:
        """Climb to the saved maximum. Identical components are one, filled out to k."""
        parameters, model = self.parameters, self.stored.model
        is_new = np.append(True, np.diff(parameters, axis=0).any(axis=1) | model.is_labelled)
        origins, distinct = np.cumsum(is_new) - 1, parameters[is_new]
        distinct[:, 0] = np.bincount(origins, parameters[:, 0])
        data, _, frame = observe(self.evidence, None)
        iterate = Iterate(
            frame.theta(distinct), self.background, rules_for(model, len(parameters), frame)
        )
        maximum = finish(data, iterate, new_work(len(distinct)))
        if not maximum.score > -np.inf:  # on a flat ridge, one more step can make a spike
            maximum = finish(data, iterate, new_work(len(distinct)), FINISH._replace(evaluations=1))
        if not maximum.score > -np.inf:
            raise InputError(
                "the saved estimates are no maximum for the saved data; fit them again"
            )
        return ProfileAssessment(self.evidence, maximum, frame, origins, self.errors)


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


def _other_story(
    subject: str,
    values: Floats,
    errors: Floats,
    other_values: Floats,
    other_errors: Floats,
    loss: float,
) -> Note | None:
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
    return Note(
        "rival",
        f"{subject} fits {how} (log-likelihood {-loss:+.1f}) but tells another story: "
        f"component {j + 1} has {('weight', 'mean')[field]} {there} there, and {here} here.",
    )
