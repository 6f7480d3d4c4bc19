"""Fit the rivals for the best k, and judge which of them may win."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from pcfmix._util.errors import InputError
from pcfmix.inference.criteria import ALWAYS_TRIED, is_overfitted, is_slight_gain, last_k
from pcfmix.model.model import MOST_COMPONENTS, Model
from pcfmix.results.fit import Fit
from pcfmix.results.selection import merit
from pcfmix.univariate.problem import Fitter, Scout

_NEAR = 5.0  # of log-likelihood
_WITHIN_REACH = 12.0  # of BIC: what a full search may gain over a scout's look

Key = tuple[Model, int]


@dataclass
class Candidates:
    """A suspect fit is left out, unless that would leave its k untried: then it is passed over."""

    cautions: dict[Fit, list[str]] = field(default_factory=dict)  # by k, and then by model
    passed_over: set[Fit] = field(default_factory=set)
    tried: set[int] = field(default_factory=set)  # values of k, with or without a fit to show
    suspects: list[Key] = field(default_factory=list)
    leader: Key | None = None

    @property
    def admitted(self) -> list[Fit]:
        return [fit for fit in self.cautions if fit not in self.passed_over]


@dataclass(frozen=True)
class Contest:
    """`wanted` is None if k is to grow for as long as that pays."""

    fitter: Fitter
    models: list[Model]
    wanted: list[int] | None
    criterion: str
    _fits: dict[Key, tuple[Fit, list[str]]] = field(default_factory=dict)

    def run(self, scout: Scout | None = None, always_up_to: int = 1) -> Candidates:
        """With a scout, only those that it puts near the best are fitted, and the smallest."""
        if scout is None or self.wanted or self.criterion != "bic":
            return self._compare(set())
        rough = self._rough_bics(scout)
        skipped = {key for key in rough if key[1] > 1} - {min(rough, key=rough.__getitem__)}
        found = self._widen(rough, skipped)
        if always_up_to == 1:
            return found
        # These are for show, and come after the choice so that their passes do not sway it.
        return self._widen(rough, {key for key in skipped if key[1] > always_up_to})

    @cached_property
    def _price(self) -> float:
        """Of a parameter, in `merit`."""
        return self.fitter.repeats * math.log(self.fitter.n)

    def _widen(self, rough: dict[Key, float], skipped: set[Key]) -> Candidates:
        """Take rivals out of `skipped` for as long as some are near the leader."""
        while True:
            found = self._compare(skipped, max(k for _, k in rough.keys() - skipped))
            model, k = found.leader or (self.models[0], 1)
            close = {(model, k - 1), *((other, k) for other in self.models)}
            close |= {(other, size + 1) for other, size in [(model, k), *found.suspects]}
            bar = rough[model, k] + _WITHIN_REACH * self.fitter.repeats
            if not (hopeful := {key for key in skipped if key in close or rough[key] <= bar}):
                return found
            skipped -= hopeful

    def _rough_bics(self, scout: Scout) -> dict[Key, float]:
        """For every k and model, up to a constant. It is infinite where there is no fit to see."""
        self.fitter.check(self.models[0], 1)
        rough = {(m, k): math.inf for k in range(1, MOST_COMPONENTS + 1) for m in self.models}
        most, needed, price = 0, ALWAYS_TRIED, self._price
        while most < min(needed, MOST_COMPONENTS):
            most = min(max(needed, 2 * most), MOST_COMPONENTS)
            for model in self.models:
                counts = [self.fitter.parameter_count(model, k) for k in range(1, most + 1)]
                allowed = sum(not is_overfitted(c, self.fitter.value_count) for c in counts[1:]) + 1
                for k, loglik in enumerate(scout(model, allowed, most), 1):
                    rough[model, k] = counts[k - 1] * price - 2 * loglik
            needed = last_k(min(rough, key=rough.__getitem__)[1], ALWAYS_TRIED)
        return rough

    def _compare(self, skipped: set[Key], least_reach: int = 1) -> Candidates:
        found, best, best_merit = Candidates(), None, math.inf
        for k in self.wanted or range(1, MOST_COMPONENTS + 1):
            if not self.wanted and k > max(
                last_k(best.k if best else 0, ALWAYS_TRIED), least_reach
            ):
                break
            for model in self.models:
                if not self._is_allowed(model, k, is_first=best is None):
                    continue
                found.tried.add(k)
                if (model, k) in skipped:
                    continue
                fit, cautions = self._fit(model, k, best_merit)
                if best and self.fitter.is_ruled_out(fit, best):
                    continue
                score = merit(fit, self.criterion)
                if is_slight_gain(
                    score, best_merit, self.fitter.repeats
                ) and self.fitter.is_suspect(fit):
                    found.suspects.append((model, k))
                    if len(self.models) > 1:
                        continue
                    found.passed_over.add(fit)
                elif score < best_merit:
                    best, best_merit, found.leader = fit, score, (model, k)
                found.cautions[fit] = cautions
        return found

    def _is_allowed(self, model: Model, k: int, is_first: bool) -> bool:
        try:
            self.fitter.check(model, k)
        except InputError:
            if is_first:
                raise
            return False  # a shared sigma may still do with fewer rows
        count = self.fitter.parameter_count(model, k)
        return is_first or k == 1 or not is_overfitted(count, self.fitter.value_count)

    def _fit(self, model: Model, k: int, best_merit: float) -> tuple[Fit, list[str]]:
        if (model, k) not in self._fits:
            # The log-likelihood that would bring BIC, and so ICL, anywhere near the best.
            price = self.fitter.parameter_count(model, k) * self._price
            self._fits[model, k] = self.fitter.fit(model, k, (price - best_merit) / 2 - _NEAR)
        return self._fits[model, k]
