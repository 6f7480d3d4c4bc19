"""From a request and the data to a result, by whichever solver suits them."""

from functools import partial
from typing import Any

from pcfmix.data.conditions import Conditions
from pcfmix.data.gate import column_names, is_frame
from pcfmix.data.rows import Rows, as_rows
from pcfmix.engines import column_count, distributed_rows, is_distributed
from pcfmix.inference.contest import choose, run_contest
from pcfmix.inference.problem import Problem, Ranking, fit_one
from pcfmix.inference.treatments import Treatment, best_treatment
from pcfmix.model.model import Request
from pcfmix.moments.methods import choose_method
from pcfmix.results.fit import Fit
from pcfmix.results.selection import Selection
from pcfmix.univariate.by_moments import fit_by_moments
from pcfmix.univariate.sample import as_sample
from pcfmix.univariate.treatments import treatments_of
lazy from pcfmix.multivariate import by_moments, problem
lazy from pcfmix.univariate.any_family import FamilyProblem

_MOST_STRAY_ROUNDS = 4  # chosen by hand


def column_count_of(data: Any, sample_weight: Any = None) -> int | None:
    """If the data have several columns, how many. They are not read."""
    if is_distributed(data):
        d = column_count(data, sample_weight)
    elif isinstance(data, list | tuple):
        first = data[0] if data else ()
        d = len(first) if isinstance(first, list | tuple) or getattr(first, "ndim", 0) == 1 else 1
    elif is_frame(data):
        d = len(column_names(data))
    elif isinstance(data, Rows):
        return data.d
    else:
        shape = getattr(data, "shape", ())
        d = shape[1] if isinstance(shape, tuple) and len(shape) == 2 else 1
    return d if d > 1 else None


def find_fit(request: Request, data: Any, sample_weight: Any) -> Fit:
    """`request` has been through `for_data`."""
    model, k = request.model, request.k
    if k is None:
        return find_selection(request, data, sample_weight, 1).best
    if request.method == "moments" and model.shape:
        return by_moments.fit_by_moments(_rows(data, sample_weight), model, k)
    if request.method == "moments":
        choose_method(model, k)  # which refuses before the data are read
        sample = as_sample(data, sample_weight, Conditions())
        return fit_by_moments(sample, model, k, request.confidence)
    sizes = range(k, 0, -1) if model.is_nested else [k]
    solve, *smaller = (partial(fit_one, model=model, k=size) for size in sizes)
    return best_treatment(_treatments(request, data, sample_weight), solve, smaller).compared[0]


def find_selection(request: Request, data: Any, sample_weight: Any, shown_up_to: int) -> Selection:
    def contest(problem: Problem[Fit]) -> Ranking[Fit]:
        return run_contest(problem, request.models, request.ks, request.criterion, shown_up_to)

    ranking = best_treatment(_treatments(request, data, sample_weight), contest)
    if request.conditions.background == "auto":
        for _ in range(_MOST_STRAY_ROUNDS):
            best = ranking.best()
            if best.k == min(ranking.tried) or not (rest := ranking.problem.without_strays(best)):
                break
            ranking = contest(rest)
    return choose(ranking, request.criterion, request.ks)


def _treatments(request: Request, data: Any, sample_weight: Any) -> list[Treatment]:
    model, conditions = request.model, request.conditions
    if model.shape:
        return problem.treatments_of(
            _rows(data, sample_weight), conditions.background, model, request.k
        )
    sample = as_sample(data, sample_weight, conditions)
    if model.family == "gaussian":
        return treatments_of(sample, conditions.background)
    return [Treatment(partial(FamilyProblem, sample))]


def _rows(data: Any, sample_weight: Any) -> Rows:
    return (distributed_rows if is_distributed(data) else as_rows)(data, sample_weight)
