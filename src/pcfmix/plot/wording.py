"""What a report says of a fit, in plain words."""

from collections.abc import Set
from dataclasses import replace

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.api.plan import plan
from pcfmix.data.evidence import Setup
from pcfmix.data.gate import OPEN
from pcfmix.data.terms import Terms
from pcfmix.notes import ON_CHOICE, ON_DATA, listed
from pcfmix.results.display import View, count_text, p_text, share_text, with_error
from pcfmix.results.fit import Fit
from pcfmix.results.record import POOR_FIT
from pcfmix.univariate.fitted import FittedValues
lazy from pcfmix.multivariate.fitted import FittedRows

_MOST_LISTED = 8  # components
_MORE = 4  # times the data, which halves an error


def answer(fit: Fit) -> list[str]:
    """The finding, and then whatever a reader must know before quoting it."""
    doubted = np.flatnonzero(~fit.resolved) + 1
    groups = count_text(fit.k, "component")
    assumed = [j + 1 for j in sorted(fit.unproven)]
    if doubted.size == fit.k:
        finding = f"The data do not resolve {groups}. Do not quote these estimates as groups."
    elif doubted.size:
        which = (
            f"Component {doubted[0]} is"
            if doubted.size == 1
            else f"Components {listed(doubted)} are"
        )
        finding = f"The data resolve {fit.k - doubted.size} of {groups}. {which} not resolved."
    elif fit.k == 1:
        finding = "One component was chosen." if fit.k_was_chosen else "One component was fitted."
    else:
        finding = f"The data resolve {'both components' if fit.k == 2 else f'all {groups}'}."
    if peaks := fit.found_peaks:
        shown = "one peak" if peaks.count == 1 else f"{peaks.count} separate peaks"
        finding = f"The data show {shown}. {finding}"
    cautions = {
        f"Component{'s' * (len(assumed) > 1)} {listed(assumed or [0])} would be resolved if the "
        f"populations were known to be {fit.model.standard.title}.": bool(assumed),
        "The fit did not converge.": not fit.converged,
        "The mixture fits poorly, so its errors may be too small.": is_poor(fit),
        f"The components make only {count_text(fit.mode_count, 'peak')}, so they may describe a "
        "shape and not separate groups.": not (peaks or doubted.size) and fit.mode_count < fit.k,
        "Another fit is about as good, and differs: see the verdict.": bool(_notes(fit, {"rival"})),
    }
    return [finding, *(caution for caution, applies in cautions.items() if applies)]


def components(fit: Fit) -> list[str]:
    """The share of all the rows in each component, if they are few, and in each other part."""
    parts = [
        f"{share_text(share)} {title.replace('of those, ', 'of all rows are among those, ')}"
        for title, share in fit.parts()
    ]
    if fit.k > _MOST_LISTED or fit.means[0].size > 3:
        return parts
    lines = []
    for j, weight in enumerate(shares := fit.shares["components"]):
        means = map(
            with_error, np.ravel(fit.medians[j]), np.ravel(fit.stderr.medians[j]), strict=True
        )
        place = ", ".join(means)
        # The components' total is a count, with a binomial error of its own.
        by_total = fit.weights[j] * np.sqrt(
            max(shares.sum() * (1 - shares.sum()), 0) * fit.repeats / fit.n
        )
        error = np.hypot(
            fit.stderr.weights[j] * weight / (fit.weights[j] or 1.0), by_total * bool(parts)
        )
        share = f"({with_error(100 * weight, 100 * error)})%" if error else f"{100 * weight:.3g}%"
        doubt = {"yes": "", "no": " (not resolved)"}.get(
            grade := fit.verdicts[j], f" (resolved only {grade})"
        )
        centred = "with a median of" if "medians" in fit.model.derived else "centred at"
        lines.append(f"{share} {centred} {place if fit.means.ndim == 1 else f'({place})'}{doubt}")
    return lines + parts


def is_poor(fit: Fit) -> bool:
    return fit.goodness_of_fit is not None and fit.goodness_of_fit < POOR_FIT


def verdict(fit: Fit) -> View:
    is_graded = fit.found_peaks and not fit.model.is_asserted
    shape = (
        ", and no one skewed or heavy-tailed population could pass for both" if is_graded else ""
    )
    lines = [
        "A component is resolved if the data need it, and its intervals set it apart from each "
        f"neighbour{shape}. {'Here every one is.' if fit.resolved.all() else ''}".strip()
    ]
    if fit.goodness_of_fit is not None and not is_poor(fit):
        sign = "no" if fit.goodness_of_fit > 0.05 else "some"
        lines.append(f"The data show {sign} sign of misfit ({p_text(fit.goodness_of_fit)}).")
    return [*lines, *(note for note in fit.notes if note.code not in ON_DATA | ON_CHOICE)]


def choice_of_k(fit: Fit) -> View:
    how = "chosen" if fit.k_was_chosen else "given, and not chosen"
    return _notes(fit, ON_CHOICE) or [f"k = {fit.k} was {how} from the data."]


def rows_counted(fit: Fit) -> View:
    used = f"The fit uses {count_text(fit.n, fit.data.noun)}."
    return [
        used,
        *_notes(fit, ON_DATA),
    ]


def _notes(fit: Fit, codes: Set[str]) -> View:
    return [note for note in fit.notes if note.code in codes]


def more_data(fit: Fit) -> View:
    """One plan, whose work is bounded. If there can be none, say why."""
    if fit.is_joint:
        return [f"Errors halve with {_MORE} times the data in every group of the joint fit."]
    if fit.method == "least squares":
        return [f"Errors halve with {_MORE} times the data."]
    if fit.assessment.extremes() is None and not fit.resolved.all():
        return [
            "These data do not show every component, so a plan made from them would rest on "
            "noise. Plan from the mixture that you expect, with pcfmix plan --means."
        ]
    is_resolved = bool(fit.resolved.all())
    try:
        larger = plan(fit, n=round(_MORE * fit.n) if is_resolved else None)
    except InputError as error:
        return [f"No plan can be made from this fit: {error}."]
    if larger.range and larger.range[1] < 1.1 * larger.range[0]:
        larger = replace(larger, range=None)
    first, *rest = map(str, larger.view())
    if is_resolved:
        first = f"Errors halve with {_MORE} times the data. {first}"
    bias = "More data will not mend a poor fit, and this takes the mixture to be right."
    return [first, " ".join(rest), bias if is_poor(fit) else ""]


def python_call(fit: Fit) -> str:
    """A call that fits the same model."""
    verb, data = "fit_many" if fit.is_joint else "fit", "data"
    options = fit.model.options | {
        "family": fit.family,
        "log": list(fit.log_columns) if 0 < len(fit.log_columns) < fit.d else fit.log,
        "shape": fit.shape or "shrunk",
    }
    if fit.method == "least squares":
        verb, data = "fit_spectrum", "x, y"
    else:
        options["method"] = fit.method
    setup = fit.data.evidence.setup if isinstance(fit.data, FittedValues) else Setup()
    terms = fit.data.evidence.terms if isinstance(fit.data, FittedValues) else Terms()
    # What was found by itself will be found again.
    censor = [
        end if any(p.limit == x for p in terms.piles if p.kind) else x
        for x, end in zip(setup.censor, OPEN, strict=True)
    ]
    for name, limits in (("window", setup.window), ("censor", tuple(censor))):
        if limits != OPEN:
            options[name] = tuple(float(x) if np.isfinite(x) else None for x in limits)
    options["background"] = "auto" if terms.is_scatter else setup.background or "auto"
    is_stated = fit.model.is_asserted and not fit.model.has_known_sigma
    usual = ("free", "likelihood", "auto", "shrunk", "" if is_stated else "gaussian")
    options = {name: value for name, value in options.items() if value is not False}
    given = [f"{name}={value!r}" for name, value in options.items() if value not in usual]
    known = fit.data if fit.shape and isinstance(fit.data, FittedRows) else None
    if any(note.code == "labels" for note in fit.remarks):
        given.append("labels=labels")
    if setup.errors or (known and known.usual_errors.size):
        given.append("errors=errors")
    if fit.is_joint:
        given += ["groups=groups", "joint=True"]
    return f"pcfmix.{verb}({', '.join([data, str(fit.k), *given])})"
