"""The choice of family and scale. Only those that a first look puts near the best are fitted."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats, frozen
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence
from pcfmix.inference.contest import ranked, rough_bics
from pcfmix.inference.criteria import (
    ALWAYS_TRIED,
    FEWEST_VALUES,
    OUTLIER_GAIN,
    RULED_OUT,
    SUSPECT,
    is_slight_gain,
)
from pcfmix.inference.problem import Problem, Ranking
from pcfmix.model.families.family import Family
from pcfmix.model.families.gaussian import GAUSSIAN
from pcfmix.model.model import MOST_COMPONENTS, Model, Request
from pcfmix.results.fit import Fit
from pcfmix.univariate.dips import peak_members
from pcfmix.univariate.families.scan import Glimpse, handicap, scan
from pcfmix.univariate.family_problem import FamilyProblem, peak_count, reading_of
from pcfmix.univariate.fitted import values_of
from pcfmix.univariate.problem import ColumnProblem, SampleProblem
from pcfmix.univariate.sample import Sample
from pcfmix.univariate.solver.departure import may_be_another_family
from pcfmix.univariate.zeros import as_seen_by, negative_count

# In BIC, and chosen by hand: what a full search may gain over a first look. Many Gaussians on one
# peak converge slowly, so theirs grows with n.
_REACH_PER_COMPONENT, _GAUSSIAN_REACH, _REACH_PER_VALUE = 1.0, 14.0, 2e-4
_LARGE, _FEW, _FITS_WELL = 5000, 4, 0.01  # values, components, and a p-value; also by hand
_SPARE_LOG_NORMALS, _SPARE_OTHERS = 4, 2  # components beyond one for each peak; also by hand
_SMALL = 400  # values, which cannot show components that the scan has missed; also by hand
SHARED_PEAK, _IF_FLEXIBLE = 6.0, 2.5  # in BIC, and a factor on it; see the populations benchmark

Solver = Callable[[Request, Problem[Fit]], Ranking[Fit]]


class Outcome(NamedTuple):
    ranking: Ranking[Fit]  # of the family that won
    rivals: list[Fit] | None = None  # if there was a choice, the best of each other that was fitted


class _Peaks(NamedTuple):
    """How many a fit is likely to have, as judged from Gaussians."""

    shown: int
    if_logged: int
    most: int  # on either scale. Ripples on a flat top add one at most.

    def surcharge(self, model: Model, k: int) -> float:
        return _crowding(k, self.if_logged if model.standard.is_positive else self.shown, model)


class _Entry(NamedTuple):
    ranking: Ranking[Fit]
    fit: Fit
    merit: float


def problem_of(sample: Sample, family: Family, most: int = MOST_COMPONENTS) -> SampleProblem:
    if family.is_plain:
        return ColumnProblem(sample)
    return FamilyProblem(as_seen_by(family, sample), most)


def choose_family(sample: Sample, request: Request, solve: Solver = ranked) -> Outcome:
    """`solve` gives the ranking of one family."""
    if not request.families:
        return Outcome(solve(request, problem_of(sample, request.model.standard)))
    return _Choice(sample, request, solve).run()


def _eligible(sample: Sample, request: Request) -> list[Family]:
    """Titres from a series of dilutions were measured on a log scale."""
    if sample.evidence.setup.is_geometric and (logged := [f for f in request.families if f.log]):
        return logged
    first, *others = request.families
    is_signed = negative_count(sample) > 0
    return [first, *(family for family in others if not (is_signed and family.is_positive))]


class _Choice:
    def __init__(self, sample: Sample, request: Request, solve: Solver) -> None:
        self.sample, self.request, self._solve = sample, request, solve
        self.first, *self.others = _eligible(sample, request)
        self.usual = problem_of(
            sample, self.first
        )  # kept, so that the contest finds its scouting done
        self._entries: dict[Family, _Entry] = {}
        self._failures: dict[Family, InputError] = {}
        self._is_clean = False  # whether no other family need be tried
        self._peak_count = 0  # on either scale, once it is known
        self._glimpses: dict[tuple[bytes, int], dict[Family, Glimpse]] = {}

    def run(self) -> Outcome:
        hopes = dict.fromkeys([self.first, *self.others], -math.inf)
        if self.request.k is None and self.first.is_plain:
            hopes = self._clear_winner() or self._hopes(self.request.most) or hopes
        for family in sorted(hopes, key=hopes.__getitem__):
            if all(hopes[family] < entry.merit for entry in self._entries.values()):
                self._enter(family)
        if not self._entries:
            raise self._failures.get(self.first) or next(iter(self._failures.values()))
        best, *rivals = sorted(self._entries.values(), key=lambda entry: entry.merit)
        return Outcome(best.ranking, [rival.fit for rival in rivals])

    def _enter(self, family: Family) -> _Entry | None:
        if family not in self._entries and family not in self._failures:
            asked = self.request.of(family)
            try:
                is_usual, most = family == self.first, self._most(family, True)
                ranking = self._solve(
                    asked, self.usual if is_usual else problem_of(self.sample, family, most)
                )
            except InputError as error:
                self._failures[family] = error
                return None
            fit = ranking.best(asked.criterion)
            # The family's own choice of k stands, but a rival must beat its smaller fits too.
            merits = [
                each.merit(asked.criterion) + (0 if self._is_clean else surcharge(each))
                for each in ranking.admitted
                if each.k <= fit.k
                and each.merit(asked.criterion)
                <= fit.merit(asked.criterion) + SHARED_PEAK * (fit.k - each.k)
            ]
            self._entries[family] = _Entry(ranking, fit, min(merits) + handicap(family))
        return self._entries.get(family)

    def _most(self, family: Family, is_scanned: bool = False) -> int:
        """The largest k that may be chosen."""
        if self.request.ks or not self._peak_count:
            return MOST_COMPONENTS
        most = self._peak_count + spare_components(family)
        if is_scanned and self.sample.n < _SMALL:
            sizes = [each[family].k for each in self._glimpses.values() if family in each]
            return min(max(sizes, default=most) + 1, most)
        return most

    def _clear_winner(self) -> dict[Family, float]:
        """Gaussians are slow to exhaust a long tail. In a large sample they need not try, if a few
        components of another family beat their first attempts and fit well.
        """
        if self.sample.n < _LARGE or self.request.ks or self.request.criterion != "bic":
            return {}
        hopes = self._hopes(ALWAYS_TRIED, _FEW)
        leader = min(hopes, key=hopes.__getitem__, default=self.first)
        entry = None if leader == self.first else self._enter(leader)
        if (
            entry
            and entry.merit < hopes[self.first] + SHARED_PEAK
            and (entry.fit.goodness_of_fit or 0) > _FITS_WELL
        ):
            return hopes
        return {}

    def _hopes(self, limit: int, most: int = MOST_COMPONENTS) -> dict[Family, float]:
        """The best merit that each family may reach with up to `most` components, if it has any
        hope. The Gaussians are scouted up to `limit`. Empty if they cannot be.
        """
        sample, request = self.sample, self.request
        if not (seen := _gaussian_glimpse(request.of(self.first), self.usual, limit)):
            return {}
        merit, hint, evidence = seen
        values, counts = map(frozen, evidence.places)
        if not may_be_another_family(values, counts, hint, evidence.setup.step):
            self._is_clean = True
            return {self.first: merit}
        if (key := (hint.tobytes(), min(len(hint), most))) not in self._glimpses:
            peaks = _likely_peaks(evidence, hint)
            self._peak_count = max(self._peak_count, peaks.most)
            bar = merit + _crowding(_groups(hint[:, 0] * sample.n), peaks.shown, request.model)
            sizes = {f: request.ks or range(1, min(most, self._most(f)) + 1) for f in self.others}
            self._glimpses[key] = glimpses(sample, request, sizes, hint, peaks, bar)
        reach = _GAUSSIAN_REACH + _REACH_PER_VALUE * sample.n
        hopes = {
            family: rough.merit - _REACH_PER_COMPONENT * rough.k
            for family, rough in self._glimpses[key].items()
        }
        return {self.first: merit - reach if request.criterion == "bic" else -math.inf} | hopes


def _mode_counts(hint: Floats) -> list[int]:
    """Of Gaussians, on the data's own scale and on a log scale."""
    x = np.unique(hint[:, 1:2] + hint[:, 2:] * np.linspace(-2.0, 2.0, 9))
    logs = np.logaddexp.reduce(GAUSSIAN.log_terms(hint, x), axis=0)
    rises = (np.diff(each) > 0 for each in (logs, logs[x > 0] + np.log(x[x > 0])))
    return [max(1, int((each[:-1] & ~each[1:]).sum())) for each in rises]


def _likely_peaks(evidence: Evidence, hint: Floats) -> _Peaks:
    shown, (plain, logged) = len(peak_members(evidence, hint, GAUSSIAN)), _mode_counts(hint)
    if_logged = logged if logged > plain else shown
    return _Peaks(shown, if_logged, min(max(plain, logged), max(shown, if_logged) + 1))


def better_than_gaussians(
    sample: Sample, request: Request, hint: Floats, merit: float
) -> Fit | None:
    """For a batch, whose Gaussians are fitted already: the best of the families' first choices."""
    families, best = _eligible(sample, request), None
    peaks = _likely_peaks(sample.evidence, hint)
    merit += _crowding(_groups(hint[:, 0] * sample.n), peaks.shown, request.model)
    sizes = {f: request.ks or range(1, peaks.most + spare_components(f) + 1) for f in families}
    found = glimpses(sample, request, sizes, hint, peaks, merit)
    if fewer := found.pop(GAUSSIAN, None):
        merit = min(merit, fewer.merit)
    for rough, model, k in sorted(found.values(), key=itemgetter(0)):
        if rough < merit:
            with suppress(InputError):
                fit, exact, standing = fit_of_family(sample, model, k)
                is_slight = standing == SUSPECT and is_slight_gain(exact, merit)
                if exact < merit and standing != RULED_OUT and not is_slight:
                    best, merit = fit, exact
    return best


def fit_of_family(sample: Sample, model: Model, k: int) -> tuple[Fit, float, int]:
    """With its merit and its standing."""
    problem = problem_of(sample, model.standard)
    problem.check(model, k)
    fit = problem.fit(model, k)
    merit = fit.merit("bic") + handicap(model.standard) + surcharge(fit)
    return fit, merit, problem.standing(fit, None)


def surcharge(fit: Fit) -> float:
    """What counts against a fit between families: each component with no peak of its own, and any
    but a Gaussian that is mostly outside the window, where its shape could be anything.
    """
    crowding = _crowding(_groups(fit.weights * fit.used), peak_count(fit), fit.model)
    low, high = values_of(fit).evidence.setup.window
    is_unseen = (
        not fit.model.standard.is_plain and ((fit.medians < low) | (fit.medians > high)).any()
    )
    return crowding + OUTLIER_GAIN * is_unseen


def _crowding(k: int, peaks: int, model: Model) -> float:
    return SHARED_PEAK * max(k - peaks, 0) * (_IF_FLEXIBLE if model.is_flexible else 1)


def _groups(counts: Floats) -> int:
    """A component on a single value is no population, and will be set aside."""
    return int((counts >= FEWEST_VALUES).sum())


def spare_components(family: Family) -> int:
    """With many more components than peaks, a family only draws a curve. Gaussians do that."""
    return _SPARE_LOG_NORMALS if family.name == "gaussian" else _SPARE_OTHERS


def glimpses(
    sample: Sample,
    request: Request,
    sizes: Mapping[Family, Collection[int]],
    hint: Floats,
    peaks: _Peaks,
    bar: float,
) -> dict[Family, Glimpse]:
    """Each family's best."""
    shared: dict[int, tuple[Sample, list[Family]]] = {}
    for family in sizes:
        seen = as_seen_by(family, sample)
        shared.setdefault(id(seen), (seen, []))[1].append(family)
    best: dict[Family, Glimpse] = {}
    for seen, some in shared.values():
        if seen.evidence.places[0].size >= 3:
            models = {request.of(family).model: sizes[family] for family in some}
            least = min([bar, *(each.merit for each in best.values())])
            found = scan(
                reading_of(seen), hint, models, least, request.tries_shared, peaks.surcharge
            )
            best |= {each.model.standard: each for each in found}
    return best


def _gaussian_glimpse(
    request: Request, problem: SampleProblem, limit: int
) -> tuple[float, Floats, Evidence] | None:
    """The scouts' best Gaussians: their merit and parameters, and what they were fitted to."""
    assert isinstance(problem, ColumnProblem)
    rough = rough_bics(problem, request.models, limit)
    keys = [
        key for key, bic in rough.items() if bic < math.inf and key[1] in (request.ks or key[1:])
    ]
    for model, k in sorted(keys, key=rough.__getitem__):
        if seen := problem.glimpse(model, k):
            hint, loglik = seen
            merit = problem.price(model, k) - 2 * loglik
            return merit, hint[np.argsort(hint[:, 1])], problem.sample.evidence
    return None
