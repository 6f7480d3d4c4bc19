"""`select`: choose the number of components, and whether they share a sigma."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from pcfmix.base.errors import FitWarning, InputError
from pcfmix.data.family import as_shape
from pcfmix.data.model import MOST_COMPONENTS, SHARED, Model, as_k, as_model
from pcfmix.estimators.likelihood.choice import is_overfitted, is_slight_gain, last_k
from pcfmix.inference.result import Fit
from pcfmix.inference.selection import Selection, merit, ratio_test
from pcfmix.inference.sentences import listed
from pcfmix.workflows.columns import check_for_several, has_several_columns
from pcfmix.workflows.fitter import ColumnFitter, Fitter
from pcfmix.workflows.preparing.conditions import Conditions, Each, Pair, as_conditions
from pcfmix.workflows.preparing.sample import Sample, as_sample
from pcfmix.workflows.preparing.scatter import best_treatment
from pcfmix.workflows.preparing.strays import find_strays, without_strays

_CRITERIA = {"bic": "BIC", "icl": "ICL", "test": "bootstrap tests at 5%"}
_NEAR = 5.0
_MOST_STRAY_ROUNDS = 4


def select(
    data: Any,
    ks: Iterable[int] | None = None,
    *,
    sigma: Literal["free", "shared"] | float | Each | None = None,
    weights: Literal["free", "equal"] | Each = "free",
    means: Literal["free", "ladder"] | Each = "free",
    shape: Literal["full", "diag", "spherical"] | None = None,
    criterion: Literal["bic", "icl", "test"] = "bic",
    sample_weight: Any = None,
    window: Pair | None = None,
    censor: Pair | None = None,
    errors: Any = None,
    background: Literal["auto", "flat", "smooth"] | None = "auto",
    step: Literal["auto"] | float | None = "auto",
    ties: Literal["auto"] | None = "auto",
) -> Selection:
    """Fit each number of components, and choose among them.

    Args:
        ks: The values of k to try. By default 1 to 9, and on until three in a row are no better.
        sigma: As for `fit`. Left out, both "shared" and "free" are tried.
        criterion: "bic"; "icl", which counts overlap against a fit; or "test", which adds
            components while a bootstrap likelihood-ratio test asks for one at the 5% level.

    The other options are those of `fit`. What is set aside is the same for every k.

    A `FitWarning` and a note say so if the largest k tried is the one chosen.
    """
    check_criterion(criterion)
    conditions = as_conditions(window, censor, errors, background, step, ties)
    model = as_model(sigma, weights, means, None, errors is not None)
    wanted = None if ks is None else as_ks(ks, criterion)
    if listed_k := model.listed_k:
        if wanted not in (None, [listed_k]):
            raise InputError(
                f"the options have entries for {listed_k} components, so k is not open"
            )
        wanted = [listed_k]
    as_shape(shape)
    models = sigma_models(model, sigma)
    return choose(data, sample_weight, models, conditions, wanted, criterion, shape)


def sigma_models(model: Model, sigma: Any) -> list[Model]:
    """With `sigma` left out, a shared one is tried too."""
    return [model._replace(sigma_kind=SHARED), model] if sigma is None else [model]


def choose(
    data: Any,
    sample_weight: Any,
    models: list[Model],
    conditions: Conditions,
    wanted: list[int] | None,
    criterion: str,
    shape: str | None = None,
) -> Selection:
    """`select`, with its options checked."""

    passed_over: set[Fit] = set()
    ruled_out: set[int] = set()  # values of k that were tried, though no fit of them is listed

    def sweep(fitter: Fitter) -> tuple[Fit, dict[Fit, list[str]]]:
        found = _fit_each(fitter, models, wanted, criterion, passed_over, ruled_out)
        return min((fit for fit in found if fit not in passed_over), key=lambda fit: fit.bic), found

    def sweep_column(sample: Sample) -> tuple[Fit, tuple[dict[Fit, list[str]], Sample]]:
        best, found = sweep(ColumnFitter(sample))
        return best, (found, sample)

    background = conditions.background
    if has_several_columns(data, sample_weight):
        check_for_several(models[0], conditions)
        from pcfmix.workflows.multivariate import table  # a fit of one column does without it

        rows = table.open_rows(data, sample_weight, models[0])
        cautions = table.best_table(rows, shape, background, sweep)[1]
    else:
        sample = as_sample(data, sample_weight, conditions)
        best, (cautions, sample) = best_treatment(sample, background, sweep_column)
        for _ in range(_MOST_STRAY_ROUNDS if background == "auto" else 0):
            if best.k == next(iter(cautions)).k or not (strays := find_strays(sample, best)).size:
                break
            best, (cautions, sample) = sweep_column(without_strays(sample, strays))
    candidates = [fit for fit in cautions if fit not in passed_over]
    best = min(candidates, key=lambda fit: merit(fit, criterion))
    p_values: dict[int, float] = {}
    if criterion == "test":
        best, *larger = (fit for fit in candidates if fit.model == best.model)
        for fit in larger:
            p_values[fit.k] = ratio_test(best, fit)
            if p_values[fit.k] > 0.05:
                break
            best = fit

    tried = sorted({fit.k for fit in cautions} | ruled_out)
    is_run = 1 < len(tried) == tried[-1] - tried[0] + 1
    span = f"{tried[0]} to {tried[-1]}" if is_run else listed(tried)
    remarks = [f"k = {best.k} was chosen by {_CRITERIA[criterion]}, from {span}."]
    if best.k == tried[-1]:
        is_forced = best.k < (wanted[-1] if wanted else MOST_COMPONENTS)
        why = ", and the most that these data allow" * is_forced
        remarks.append(f"That is the largest k tried{why}, so a larger one may be right.")
    if best.k == tried[0] > 1:
        remarks.append("That is the smallest k tried, so a smaller one may be right.")
    for caution in cautions[best] + remarks[1:]:
        warnings.warn(caution, FitWarning, stacklevel=3)
    if others := [
        f.k for f in cautions if merit(f, criterion) < merit(best, criterion) and f in passed_over
    ]:
        remarks.append(
            f"With k = {listed(others)}, the score is better only through a component on very "
            "few values or nearly all unseen, which is no evidence of a group."
        )
    chosen = replace(best, remarks=(*best.remarks, *remarks), k_was_chosen=True)
    compared = tuple(chosen if fit is best else fit for fit in cautions)
    return Selection(chosen, compared, criterion, p_values)


def check_criterion(criterion: Any) -> None:
    if not (isinstance(criterion, str) and criterion in _CRITERIA):
        raise InputError(f"criterion must be 'bic', 'icl' or 'test', not {criterion!r}")


def as_ks(ks: Iterable[int], criterion: str) -> list[int]:
    if not isinstance(ks, Iterable):
        raise InputError(f"ks must list the values of k to try, such as range(1, 10), not {ks!r}")
    wanted = sorted({as_k(k) for k in ks})
    if not wanted:
        raise InputError("ks is empty")
    if criterion == "test" and wanted[-1] - wanted[0] >= len(wanted):
        raise InputError("criterion 'test' compares each k with the next, so ks can have no gaps")
    return wanted


def _fit_each(
    fitter: Fitter,
    models: list[Model],
    wanted: list[int] | None,
    criterion: str,
    passed_over: set[Fit],
    ruled_out: set[int],
) -> dict[Fit, list[str]]:
    """Every candidate that the data allow, with its cautions.

    A suspect one is left out, unless that would leave its k untried. Then it joins `passed_over`.
    """
    found: dict[Fit, list[str]] = {}
    best, best_merit = None, math.inf
    for k in wanted or range(1, MOST_COMPONENTS + 1):
        if wanted is None and k > last_k(best.k if best else 0):
            break
        for model in models:
            try:
                fitter.check(model, k)
            except InputError:
                if found:  # a shared sigma may still do with fewer rows
                    continue
                raise
            count = fitter.parameter_count(model, k)
            if found and k > 1 and is_overfitted(count, fitter.value_count):
                continue
            # The log-likelihood that would bring BIC, and so ICL, anywhere near the best.
            bar = (count * math.log(fitter.n) - best_merit) / 2 - _NEAR
            fit, cautions = fitter.fit(model, k, bar)
            if best and fitter.is_ruled_out(fit, best):
                ruled_out.add(k)
                continue
            if is_slight_gain(merit(fit, criterion), best_merit) and fitter.is_suspect(fit):
                if len(models) == 1:
                    found[fit] = cautions
                    passed_over.add(fit)
                continue
            found[fit] = cautions
            if merit(fit, criterion) < best_merit:
                best, best_merit = fit, merit(fit, criterion)
    return found
