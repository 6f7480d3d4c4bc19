"""`select`: choose the number of components, and whether they share a sigma."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from pcfmix._util.errors import InputError, warn_of
from pcfmix.api.columns import check_for_several, has_several_columns
from pcfmix.data.conditions import Conditions, Each, Pair, as_conditions
from pcfmix.inference.contest import Candidates, Contest
from pcfmix.inference.criteria import ALWAYS_TRIED
from pcfmix.model.model import MOST_COMPONENTS, SHARED, Model, as_k, as_model
from pcfmix.model.old_family import as_shape
from pcfmix.results.fit import Fit
from pcfmix.results.notes import OnChoice, listed
from pcfmix.results.selection import Selection, merit, ratio_test
from pcfmix.univariate.problem import ColumnFitter, Fitter, Scout
from pcfmix.univariate.sample import Sample, as_sample
from pcfmix.univariate.treatments import best_treatment, find_strays, without_strays

_CRITERIA = {"bic": "BIC", "icl": "ICL", "test": "bootstrap tests at 5%"}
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
        ks: The values of k to try. By default 1 to 9, and larger ones that may win.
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
    return choose(data, sample_weight, models, conditions, wanted, criterion, shape, ALWAYS_TRIED)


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
    always_up_to: int = 1,
) -> Selection:
    """`select`, with its options checked. A larger k than `always_up_to` may be left out."""

    def sweep(fitter: Fitter, scout: Scout | None = None) -> tuple[Fit, Candidates]:
        found = Contest(fitter, models, wanted, criterion).run(scout, always_up_to)
        return min(found.admitted, key=lambda fit: merit(fit, "bic")), found

    def sweep_column(sample: Sample) -> tuple[Fit, tuple[Candidates, Sample]]:
        fitter = ColumnFitter(sample)
        can_scout = not (models[0].is_labelled or models[0].equal_weights)
        best, found = sweep(fitter, fitter.scout if can_scout else None)
        return best, (found, sample)

    background = conditions.background
    if has_several_columns(data, sample_weight):
        check_for_several(models[0], conditions)
        from pcfmix.multivariate import problem as table  # a fit of one column does without it

        rows = table.open_rows(data, sample_weight, models[0])
        found = table.best_table(rows, shape, background, sweep)[1]
    else:
        sample = as_sample(data, sample_weight, conditions)
        best, (found, sample) = best_treatment(sample, background, sweep_column)
        for _ in range(_MOST_STRAY_ROUNDS if background == "auto" else 0):
            if best.k == min(found.tried) or not (strays := find_strays(sample, best)).size:
                break
            best, (found, sample) = sweep_column(without_strays(sample, strays))
    candidates, cautions = found.admitted, found.cautions
    best = min(candidates, key=lambda fit: merit(fit, criterion))
    p_values: dict[int, float] = {}
    if criterion == "test":
        best, *larger = (fit for fit in candidates if fit.model == best.model)
        for fit in larger:
            p_values[fit.k] = ratio_test(best, fit)
            if p_values[fit.k] > 0.05:
                break
            best = fit

    tried = sorted(found.tried)
    is_run = 1 < len(tried) == tried[-1] - tried[0] + 1
    span = f"{tried[0]} to {tried[-1]}" if is_run else listed(tried)
    remarks = [f"k = {best.k} was chosen by {_CRITERIA[criterion]}, from {span}."]
    if best.k == tried[-1]:
        is_forced = best.k < (wanted[-1] if wanted else MOST_COMPONENTS)
        why = ", and the most that these data allow" * is_forced
        remarks.append(f"That is the largest k tried{why}, so a larger one may be right.")
    if best.k == tried[0] > 1:
        remarks.append("That is the smallest k tried, so a smaller one may be right.")
    warn_of(cautions[best] + remarks[1:], stacklevel=3)
    if (repeats := best.repeats) > 1:
        remarks.append(
            f"A typical value occurs {repeats:.2g} times with no rounding to explain it, so each "
            "parameter was charged that many times over. Errors take every row as independent."
        )
    if others := sorted(
        fit.k for fit in found.passed_over if merit(fit, criterion) < merit(best, criterion)
    ):
        remarks.append(
            f"With k = {listed(others)}, the score is better only through a component on very "
            "few values or nearly all unseen, which is no evidence of a group."
        )
    chosen = replace(best, remarks=(*best.remarks, *map(OnChoice, remarks)), k_was_chosen=True)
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
