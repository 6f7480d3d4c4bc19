"""The choice of terms for one column: what each pile-up is, and whether there are outliers."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.conditions import as_conditions
from pcfmix.data.points import Points
from pcfmix.data.screening.piles import excess_gain
from pcfmix.data.screening.screen import Treatment
from pcfmix.data.terms import ORDINARY, OWN, Pile
from pcfmix.inference.criteria import chance_gain
from pcfmix.model.families import EVERY_FAMILY
from pcfmix.model.families.arguments import as_family
from pcfmix.model.model import Model, Request
from pcfmix.results.fit import Fit
from pcfmix.univariate.families.scan import handicap, scan
from pcfmix.univariate.family_choice import Outcome, choose_family
from pcfmix.univariate.family_problem import reading_of
from pcfmix.univariate.fitted import values_of
from pcfmix.univariate.goodness import rough_p_value
from pcfmix.univariate.outliers import may_be_a_tail, proposals
from pcfmix.univariate.sample import Sample, as_sample
from pcfmix.univariate.solver.spikes import UNSEEN

Solve = Callable[[Sample, Request], Outcome]

# These are chosen by hand. The artefacts benchmark measures their false alarms.
_MOST_ROUNDS = 6
_WITHIN_REACH = 10.0  # in BIC
_ONE_VALUE = 1.5
_FEW = 5  # components
_FEW_MISSED, _WELL_SEEN = 3.0, 0.15  # values, and a share of a component
_FITS = 0.05  # a p-value
_BESIDE_TAILS = 20.0  # in BIC: what outliers must gain where heavy-tailed families compete


class Treated(NamedTuple):
    sample: Sample
    outcome: Outcome
    fit: Fit
    merit: float
    is_settled: bool = False

    @property
    def has_lone_component(self) -> bool:
        return bool(self.fit.k > 1 and self.sample.n * self.fit.weights.min() < _ONE_VALUE)

    def beats(self, other: Treated, margin: float) -> bool:
        """A component on a single value is no answer, however likely."""
        is_spared = other.has_lone_component and not self.has_lone_component
        return is_spared or bool(self.merit + margin < other.merit)


def best_treated(sample: Sample, request: Request, solve: Solve = choose_family) -> Treated:
    """Solve under the terms that win by BIC."""
    return _Search(sample, request, solve).run()


def piles_in(column: Floats) -> tuple[Pile, ...]:
    """What the pile-ups in one column of a table are, under whichever model fits it."""
    sample = as_sample(column, None, conditions := as_conditions())
    with suppress(InputError):
        sample = (
            _Search(sample, _freed(Request(Model(), None, conditions)), choose_family).run().sample
        )
    return sample.treatment.piles


def _freed(request: Request) -> Request:
    """With the family open, and k up to a few more than were asked for."""
    is_log, has_errors = request.model.standard.log, request.conditions.errors is not None
    families = tuple(f for f in EVERY_FAMILY if f.log or not is_log)
    rivals = () if has_errors else families
    # A wrong reading would draw the search on to ever more components.
    most = min(max((request.k or 0) + 3, _FEW + 1), request.most)
    free = Request(Model().of(families[0]), None, request.conditions, tries_shared=True)
    return free._replace(families=rivals, most=most)


class _Search:
    def __init__(self, sample: Sample, request: Request, solve: Solve) -> None:
        self.sample, self.request, self._solve = sample, request, solve

    def run(self) -> Treated:
        if all(len(suspect.readings) == 1 for suspect in self.sample.suspects):
            return self._with_outliers(self._enter(self.sample))
        best = self._with_piles()
        is_free = self.request.k is None and len({f.log for f in self.request.families}) > 1
        if (
            is_free
            or best.is_settled
            or (_p_value(best.fit) > _FITS and _least_seen(best.fit) > UNSEEN)
        ):
            return best
        # A model that does not fit would use a pile-up to mend its own shape.
        with suppress(InputError):
            piles = (
                _Search(self.sample, _freed(self.request), self._solve)
                ._with_piles()
                .sample.treatment.piles
            )
            if piles != best.sample.treatment.piles:
                return self._with_outliers(self._enter(self._with(self.sample, piles)))
        return best

    def _enter(self, sample: Sample) -> Treated:
        outcome = self._solve(sample, self.request)
        fit = outcome.ranking.best()
        leans = sum(
            suspect.leans[suspect.readings.index(pile)]
            for suspect, pile in zip(self.sample.suspects, sample.treatment.piles, strict=True)
        )
        merit = (
            fit.merit("bic") + handicap(fit.model.standard) + leans * math.log(fit.n / fit.repeats)
        )
        return Treated(sample, outcome, fit, merit)

    @staticmethod
    def _with(sample: Sample, piles: tuple[Pile, ...]) -> Sample:
        return sample.under(sample.treatment._replace(piles=piles))

    def _with_piles(self) -> Treated:
        """From the likeliest reading, change one pile-up or all of them, while that pays."""
        tried, failure = {self.sample.treatment.piles}, InputError()
        try:
            best: Treated | None = self._with_outliers(self._enter(self.sample))
        except InputError as error:
            best, failure = None, error
        if best and _is_plain_to_see(best):
            return best._replace(is_settled=True)
        most = _MOST_ROUNDS + 2 * len(self.sample.suspects)
        while len(tried) < most and (
            piles := next((p for p in self._changes(best) if p not in tried), None)
        ):
            tried.add(piles)
            with suppress(InputError):
                sample = self._with(best.sample if best else self.sample, piles)
                if best is None or self._may_beat(best, sample):
                    entry = self._enter(sample)
                    if best is None or entry.merit < best.merit:
                        best = self._with_outliers(entry)
        if best is None:
            raise failure
        return best

    def _may_beat(self, best: Treated, sample: Sample) -> bool:
        """A wrong reading draws the search on to ever more components, so it gets no more."""
        if self.request.k or self.request.ks:
            return True
        k = best.fit.k
        few = self.request._replace(ks=[*range(1 if k < _FEW else k - 2, k + 1)])
        return (
            _Search(self.sample, few, self._solve)._enter(sample).merit < best.merit + _WITHIN_REACH
        )

    def _changes(self, best: Treated | None) -> Iterator[tuple[Pile, ...]]:
        now = (best.sample if best else self.sample).treatment.piles
        options = [
            (pile,) if best and _is_explained(pile, best) else suspect.readings
            for suspect, pile in zip(self.sample.suspects, now, strict=True)
        ]
        for is_own in (False, True) if len(now) > 1 else ():
            yield tuple(
                next((p for p in each if p.kind != ORDINARY and (p.kind == OWN) == is_own), pile)
                for each, pile in zip(options, now, strict=True)
            )
        for at, each in enumerate(options):
            yield from ((*now[:at], pile, *now[at + 1 :]) for pile in each)

    def _with_outliers(self, plain: Treated) -> Treated:
        conditions, model = self.request.conditions, self.request.model
        if not conditions.background or (
            np.isfinite(conditions.window).all() and conditions.background != "auto"
        ):
            return plain
        found = self._ever_more_outliers(plain)
        best, is_rigid = (
            found[-1],
            not (self.request.families or model.standard.own or model.is_labelled),
        )
        if not (is_rigid and conditions.errors is None):
            return best
        earlier: list[Treated] = []
        for before, after in pairwise(found):
            is_near = may_be_a_tail(before.sample.evidence, after.sample.evidence, after.fit)
            earlier = [*earlier, before] if is_near else []
        merits = [_merit_if_skewed(entry.sample, best.fit) for entry in earlier]
        is_tail = min(merits, default=math.inf) < best.fit.effective_bic + handicap(model.standard)
        return earlier[merits.index(min(merits))] if is_tail else best

    def _ever_more_outliers(self, plain: Treated) -> list[Treated]:
        """Take more values for outliers, from the outside in, while that pays."""
        found, tried = [plain], set[tuple[object, ...]]()
        for _ in range(_MOST_ROUNDS):
            last, winners = found[-1], []
            for treatments, margin in self._proposals(last):
                for treatment in treatments:
                    if (key := (treatment.bulk, treatment.background)) not in tried:
                        tried.add(key)
                        with suppress(InputError):
                            entry = self._enter(last.sample.under(treatment))
                            winners += [entry] * entry.beats(last, margin)
                if winners:
                    break
            if not winners:
                break
            found.append(min(winners, key=lambda entry: entry.merit))
        return found

    def _proposals(self, best: Treated) -> Iterator[tuple[list[Treatment], float]]:
        """Each with what it must gain in BIC, beyond its price."""
        sample, fit, families = best.sample, best.fit, self.request.families
        is_first = not (sample.evidence.terms.tails.size or sample.treatment.background)

        def beside_tails() -> float:
            """Heavy-tailed populations have far values too, unless they do not fit."""
            if not (families and is_first) or (
                fit.model.standard.own and (fit.goodness_of_fit or 1) < _FITS / 5
            ):
                return 0.0
            return _BESIDE_TAILS * (1 if fit.model.standard.own else 0.75)

        for treatments, frees_a_component in proposals(sample, fit.mixture):
            # A component that is set free gains something by chance.
            is_freed = bool(frees_a_component and self.request.k)
            yield treatments, max(2 * chance_gain(fit.model, fit.k) * is_freed, beside_tails())
        if not (families and fit.model.standard.own):
            return
        # Heavy tails may have been chosen for the outliers' sake.
        model = Model(fit.model.sigma_kind).of(as_family("gaussian", fit.log))
        quick = _Search(self.sample, Request(model, fit.k, self.request.conditions), self._solve)
        for treatments, _ in proposals(sample, fit.mixture, as_gaussians=True):
            for treatment in treatments:
                with suppress(InputError):
                    merit = quick._enter(sample.under(treatment)).merit
                    if merit < best.merit and merit + (margin := beside_tails()) / 2 < best.merit:
                        yield [treatment], margin


def _merit_if_skewed(sample: Sample, fit: Fit) -> float:
    """The best BIC of no more skewed or logged components than `fit` has, with fewer outliers."""
    has_logarithms = sample.evidence.has_logarithms
    families = [
        f
        for f in EVERY_FAMILY
        if not f.is_plain and f.name != "t" and (has_logarithms or not f.is_positive)
    ]
    sizes = {
        Model().of(family): range(1, fit.k + 1)
        for family in families
        if family != fit.model.standard
    }
    hint = np.column_stack([fit.weights, fit.means, fit.sigmas])
    found = scan(reading_of(sample), hint, sizes, fit.effective_bic, tries_shared=False)
    return found[0].merit if found else math.inf


def _is_plain_to_see(entry: Treated) -> bool:
    """Whether the first reading fits so well that no other is worth a fit."""
    evidence, piles = entry.sample.evidence, entry.sample.evidence.terms.piles
    if len(piles) < len(entry.sample.treatment.piles):
        return False
    if len(piles) > 1 and any(pile.kind == OWN for pile in piles):
        return False
    if piles[0].kind == OWN:  # and the other values do not stop short on its side
        low, high = evidence.extent
        beyond = evidence.n * entry.fit.prediction.bins(np.array([-np.inf, low, high, np.inf]))
        if beyond.sum(axis=0) @ [piles[0].value < low, 0, piles[0].value > high] > _FEW_MISSED:
            return False
    return _p_value(entry.fit) > _FITS and _least_seen(entry.fit) > _WELL_SEEN


def _least_seen(fit: Fit) -> float:
    """The least share of a component that is not censored. With none, it mimics a pile-up."""
    low, high = (np.array([side]) for side in values_of(fit).evidence.setup.censor)
    seen = fit.model.standard.masses(fit.mixture.parameters, low, high)[:, 0]
    return float((seen / (fit.weights + 1e-300)).min())


def _p_value(fit: Fit) -> float:
    """A p-value, which is 1 if the data are too few for one."""
    evidence = values_of(fit).evidence
    is_exact = isinstance(source := evidence.source, Points) and not source.cell_sigmas.any()
    if is_exact and not (evidence.setup.step or evidence.spans.size):
        unknowns = fit.model.parameter_count(fit.k) + evidence.setup.terms
        return rough_p_value(evidence, fit.prediction, unknowns)
    return 1.0 if fit.goodness_of_fit is None else fit.goodness_of_fit


def _is_explained(pile: Pile, entry: Treated) -> bool:
    """Whether an ordinary step within the lattice holds what a fit of broad peaks expects of it."""
    evidence, (values, counts) = entry.sample.evidence, entry.sample.evidence.places
    low, high = entry.sample.treatment.lattice.cell(pile.value)
    if pile.kind != ORDINARY or not values[0] < low < high < values[-1]:
        return False
    expected = evidence.n * entry.fit.prediction.bins(np.array([low, high]))[:, 0]
    is_spike = (expected[:-1] > 0.7 * evidence.n * entry.fit.weights).any()
    count = counts[(values > low) & (values < high)].sum()
    return not is_spike and excess_gain(count, expected.sum(), 1e3) < math.log(evidence.n)
