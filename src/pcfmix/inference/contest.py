"""The one contest for k: fit the rivals, judge which may win, and say how the choice fell."""

import math
from collections.abc import Sequence

from pcfmix._util.errors import InputError
from pcfmix.inference.criteria import RULED_OUT, SUSPECT, is_overfitted, is_slight_gain, last_k
from pcfmix.inference.problem import Candidate, Problem, Ranking, fit_each
from pcfmix.inference.sandwich import with_sandwich
from pcfmix.model.families.family import Family
from pcfmix.model.model import MOST_COMPONENTS, Model, Request
from pcfmix.notes import Note, listed
from pcfmix.results.fit import Fit
from pcfmix.results.selection import Selection

# Both chosen by hand. With wider margins, more rivals get a full search.
_NEAR = 5.0  # of log-likelihood
_WITHIN_REACH = 12.0  # of BIC: what a full search may gain over a scout's look
CRITERIA = {"bic": "BIC", "icl": "ICL", "test": "bootstrap tests at 5%"}

Key = tuple[Model, int]


def ranked(request: Request, problem: Problem[Fit], is_shown: bool = False) -> Ranking[Fit]:
    """The fits that a request compares. If they are `is_shown`, also some that could not win."""
    if request.k:
        return fit_each(problem, request.models, request.k)
    shown = problem.always_shown if is_shown else 1
    return run_contest(problem, request.models, request.ks, request.criterion, shown, request.most)


def run_contest[Found: Candidate](
    problem: Problem[Found],
    models: list[Model],
    wanted: list[int] | None = None,
    criterion: str = "bic",
    shown_up_to: int = 1,
    most: int = MOST_COMPONENTS,
) -> Ranking[Found]:
    """`wanted` is None if k is to grow for as long as that pays.

    A k that cannot win may then be left unfitted, if it is above `shown_up_to`.
    """
    while True:
        ranking = _Contest(problem, models, wanted, criterion, most).run(shown_up_to)
        if not problem.look_closer(ranking.admitted, "icl" if shown_up_to > 1 else criterion):
            return ranking


def rough_bics[Found: Candidate](
    problem: Problem[Found], models: list[Model], limit: int = MOST_COMPONENTS
) -> dict[Key, float]:
    """For every k and model, up to a constant. It is infinite where there is no fit to see."""
    most, needed = 0, problem.always_tried
    problem.check(models[0], 1)
    rough = {(m, k): math.inf for k in range(1, MOST_COMPONENTS + 1) for m in models}
    while most < min(needed, limit):
        most = min(max(needed, 2 * most), limit)
        for model in models:
            allowed = 1 + sum(_is_affordable(problem, model, k) for k in range(2, most + 1))
            if not (logliks := problem.scout(model, allowed, most)):
                return {}
            for k, loglik in enumerate(logliks, 1):
                rough[model, k] = problem.price(model, k) - 2 * loglik
        needed = last_k(min(rough, key=rough.__getitem__)[1], problem.always_tried)
    return rough


def _is_affordable[Found: Candidate](problem: Problem[Found], model: Model, k: int) -> bool:
    return not is_overfitted(model.parameter_count(k), problem.n * model.d)


class _Contest[Found: Candidate]:
    def __init__(
        self,
        problem: Problem[Found],
        models: list[Model],
        wanted: list[int] | None,
        criterion: str,
        most: int,
    ) -> None:
        self.most = most
        self.problem, self.models, self.wanted, self.criterion = problem, models, wanted, criterion
        self._fits: dict[Key, Found] = {}
        self._leader, self._suspects = (models[0], 1), list[Key]()  # of the latest comparison

    def run(self, shown_up_to: int) -> Ranking[Found]:
        """With a scout, only those that it puts near the best are fitted, and the smallest."""
        if (
            self.wanted
            or self.criterion != "bic"
            or not (rough := rough_bics(self.problem, self.models, self.most))
        ):
            return self._compare(set(), min(shown_up_to, self.problem.always_tried))
        skipped = {key for key in rough if key[1] > 1} - {min(rough, key=rough.__getitem__)}
        found = self._widen(rough, skipped)
        if shown_up_to == 1:
            return found
        # These are for show, and come after the choice so that their passes do not sway it.
        return self._widen(rough, {key for key in skipped if key[1] > shown_up_to})

    def _widen(self, rough: dict[Key, float], skipped: set[Key]) -> Ranking[Found]:
        """Take rivals out of `skipped` for as long as some are near the leader."""
        while True:
            found = self._compare(skipped, max(k for _, k in rough.keys() - skipped))
            model, k = self._leader
            close = {(model, k - 1), *((other, k) for other in self.models)}
            close |= {(other, size + 1) for other, size in [(model, k), *self._suspects]}
            bar = rough[model, k] + _WITHIN_REACH
            if not (hopeful := {key for key in skipped if key in close or rough[key] <= bar}):
                return found
            skipped -= hopeful

    def _compare(self, skipped: set[Key], least_reach: int = 1) -> Ranking[Found]:
        problem, found, best_merit = self.problem, Ranking(self.problem), math.inf
        best: Found | None = None
        refusal: InputError | None = None
        self._suspects = []
        for k in self.wanted or range(1, self.most + 1):
            reach = max(problem.last_k(best), least_reach)
            if not self.wanted and k > reach:
                break
            for model in self.models:
                if best and k > 1 and not _is_affordable(problem, model, k):
                    continue
                try:
                    problem.check(model, k)
                    fit = None if (model, k) in skipped else self._fit(model, k, best_merit)
                except InputError as error:
                    refusal = refusal or error
                    if best is None and model == self.models[-1]:
                        raise refusal from None
                    continue  # a shared sigma may still do with fewer rows
                found.tried.add(k)
                if fit is None or ((standing := problem.standing(fit, best)) == RULED_OUT and best):
                    continue
                merit = fit.merit(self.criterion)
                if standing == SUSPECT and is_slight_gain(merit, best_merit):
                    self._suspects.append((model, k))
                    if len(self.models) > 1:
                        continue
                    found.passed_over.append(fit)
                elif merit < best_merit:
                    best, best_merit, self._leader = fit, merit, (model, k)
                found.compared.append(fit)
        return found

    def _fit(self, model: Model, k: int, best_merit: float) -> Found:
        if (model, k) not in self._fits:
            # The log-likelihood that would bring BIC, and so ICL, anywhere near the best.
            bar = (self.problem.price(model, k) - best_merit) / 2 - _NEAR
            self._fits[model, k] = self.problem.fit(model, k, bar)
        return self._fits[model, k]


def choose(
    ranking: Ranking[Fit],
    criterion: str,
    wanted: list[int] | None,
    rivals: Sequence[Fit] | None = None,
) -> Selection:
    """Pick from the ranking, and note on the chosen fit how that was done.

    `rivals` are the best of other families, if the family was chosen too. They are only shown.
    """
    best, p_values = ranking.best(criterion), dict[int, float | None]()
    if criterion == "test":  # it chooses k only, and leaves the model of the sigmas to BIC
        best, *larger = (fit for fit in ranking.admitted if fit.model == best.model)
        for fit in larger:
            p_values[fit.k] = p_value = best.assessment.p_value(fit.assessment)
            if p_value is None or p_value > 0.05:
                break
            best = fit
    tried = sorted(ranking.tried)
    is_run = 1 < len(tried) == tried[-1] - tried[0] + 1
    span = f"{tried[0]} to {tried[-1]}" if is_run else listed(tried)
    notes = {"k_chosen": f"k = {best.k} was chosen by {CRITERIA[criterion]}, from {span}."}
    if best.k == tried[-1] and (len(tried) > 1 or all(n.code != "labels" for n in best.remarks)):
        is_forced = best.k < (wanted[-1] if wanted else MOST_COMPONENTS)
        why = ", and the most that these data allow" if is_forced else ""
        notes["k_largest"] = f"That is the largest k tried{why}, so a larger one may be right."
    if wanted and best.k == tried[0] > 1:
        notes["k_smallest"] = "That is the smallest k tried, so a smaller one may be right."
    if ks := [fit.k for fit in ranking.passed_over if fit.merit(criterion) < best.merit(criterion)]:
        notes["passed_over"] = (
            f"With k = {listed(ks)}, the score is better only through a component on very "
            "few values or nearly all unseen, which is no evidence of a group."
        )
    chosen = best.with_notes(*map(Note, notes, notes.values(), strict=True), k_was_chosen=True)
    if rivals is not None:
        chosen = with_family_chosen(chosen)
    chosen = with_sandwich(chosen)
    compared = tuple(chosen if fit is best else with_sandwich(fit) for fit in ranking.compared)
    return Selection(chosen, compared, criterion, tuple(rivals or ()), p_values)


def with_family_chosen(fit: Fit) -> Fit:
    family = fit.model.standard
    return fit if family.is_plain else fit.with_notes(family_note(family))


def family_note(family: Family) -> Note:
    text = (
        f"The family was chosen by BIC: {family.title} components fit best. "
        "For Gaussians, give family='gaussian'."
    )
    return Note("family_chosen", text)
