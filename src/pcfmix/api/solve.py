"""From a request and the data to a result, by whichever solver suits them."""

from functools import partial
from typing import Any

from pcfmix.api.options import for_data
from pcfmix.data.annotations import annotated_in_memory, named_by
from pcfmix.data.conditions import Conditions
from pcfmix.data.gate import column_names, is_frame
from pcfmix.data.rows import Rows, as_rows
from pcfmix.engines import column_count, distributed_rows, is_distributed
from pcfmix.inference.contest import choose, ranked, with_family_chosen
from pcfmix.inference.sandwich import with_sandwich
from pcfmix.model.model import Request
from pcfmix.moments.methods import choose_method
from pcfmix.results.fit import Fit
from pcfmix.results.selection import Selection
from pcfmix.univariate.by_moments import fit_by_moments
from pcfmix.univariate.family_choice import Outcome, choose_family
from pcfmix.univariate.sample import as_sample
from pcfmix.univariate.treatments import best_treated
lazy from pcfmix.engines.annotated import annotated_distributed
lazy from pcfmix.multivariate import by_moments, treatments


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


def prepared(
    request: Request, data: Any, sample_weight: Any, labels: Any
) -> tuple[Request, Any, Any]:
    """The request checked against the data. Rows with labels or errors come to carry them, and
    their weights too.
    """
    errors = request.conditions.errors
    named = len({name for names in named_by(errors, labels) for name in names})
    d = column_count_of(data, sample_weight)
    if labels is None and (errors is None or not d):
        return for_data(request, d), data, sample_weight
    request = for_data(request, max((d or 1) - named, 1))
    if is_distributed(data):
        rows = annotated_distributed(data, sample_weight, errors, labels, request.k)
    else:
        rows = annotated_in_memory(data, sample_weight, errors, labels, request.k)
    return request, rows, None


def find_fit(request: Request, data: Any, sample_weight: Any) -> Fit:
    """`request` has been through `for_data`."""
    model, k = request.model, request.k
    if k is None:
        return find_selection(request, data, sample_weight, False).best
    if request.method == "moments" and model.shape:
        return by_moments.fit_by_moments(_rows(data, sample_weight), model, k)
    if request.method == "moments":
        choose_method(model, k)  # which refuses before the data are read
        sample = as_sample(data, sample_weight, Conditions())
        return with_sandwich(fit_by_moments(sample, model, k, request.confidence))
    ranking, rivals = _solved(request, data, sample_weight, False)
    return with_sandwich(ranking.best() if rivals is None else with_family_chosen(ranking.best()))


def find_selection(request: Request, data: Any, sample_weight: Any, is_shown: bool) -> Selection:
    """If the result `is_shown`, it has candidates that could not win too."""
    ranking, rivals = _solved(request, data, sample_weight, is_shown)
    return choose(ranking, request.criterion, request.ks, rivals)


def _solved(request: Request, data: Any, sample_weight: Any, is_shown: bool) -> Outcome:
    solve = partial(ranked, is_shown=is_shown)
    if request.model.shape:
        return treatments.best_treated(_rows(data, sample_weight), request, solve)
    return best_treated(
        as_sample(data, sample_weight, request.conditions),
        request,
        partial(choose_family, solve=solve),
    ).outcome


def _rows(data: Any, sample_weight: Any) -> Rows:
    return (distributed_rows if is_distributed(data) else as_rows)(data, sample_weight)
