"""Every verb's options, parsed once, and the one table of which of them combine."""

from collections.abc import Iterable

from pcfmix._util.errors import InputError
from pcfmix.data.conditions import as_conditions, as_word
from pcfmix.data.gate import OPEN, is_number_between
from pcfmix.inference.contest import CRITERIA
from pcfmix.model.covariances import COVARIANCES
from pcfmix.model.covariances.structure import Constrained
from pcfmix.model.families import EVERY_FAMILY, FAMILIES
from pcfmix.model.families.arguments import as_family
from pcfmix.model.model import KNOWN, SHARED, Request, as_k, as_method, as_model

_LISTS = "a ladder, or an entry for each component in means, sigma or weights,"
_FAMILY, _TIED = "a family other than 'gaussian'", "a shape that ties the covariances"
_FLEXIBLE, _AUTO = "a family with tails of its own", "family 'auto'"
_OTHERS = (_FAMILY, _AUTO, "log")
_RECORDING = ("window", "censor", "errors", "step")
_BACKGROUNDS = ("background 'flat'", "background 'smooth'")
_WEIGHTS = ("weights 'equal'", "a list of weights")

# For each circumstance, what cannot be used in it. `_asked` names both kinds.
REFUSED = {
    "with method 'likelihood'": ("confidence",),
    "with method 'moments'": (*_RECORDING, *_BACKGROUNDS, _LISTS, "a choice of k", *_OTHERS),
    "with several columns": (*_RECORDING, "background 'smooth'", _LISTS, "confidence", *_OTHERS),
    "with several columns and method 'moments'": ("a shape other than 'spherical'",),
    f"with {_FAMILY}": ("errors", _LISTS, "criterion 'test'"),
    f"with {_FLEXIBLE}": ("a known sigma",),
    f"with {_AUTO}": ("errors", _LISTS, "a known sigma", "criterion 'test'"),
    "with log": (_LISTS, "criterion 'test'"),
    f"with {_TIED}": ("a known sigma", "sigma 'shared'"),
    "in a joint fit": (
        *("method 'moments'", "criterion 'icl'", "criterion 'test'", "a range of k", *_WEIGHTS),
        *("background 'smooth'", _TIED),
    ),
    "in a joint fit of several columns": ("background 'flat'",),
    "for a spectrum": (_LISTS, "a known sigma", "a choice of k", _FAMILY, _AUTO),
}
_ADVICE = {
    "a choice of k": "; it needs k to be given",
    "confidence": "; it applies only to method 'moments', for one column",
    "a shape other than 'spherical'": "; leave shape out",
}


def as_request(
    k: int | None = None,
    ks: Iterable[int] | None = None,
    *,
    sigma: object = None,
    weights: object = None,
    means: object = None,
    family: str | None = None,
    log: object = None,
    shape: str | None = None,
    method: str = "likelihood",
    confidence: float | None = None,
    criterion: str = "bic",
    **recording: object,
) -> Request:
    """Check each option by itself. `recording` has those of `as_conditions`."""
    as_method(method)
    as_word(criterion, "criterion", *CRITERIA)
    if shape is not None:
        as_word(shape, "shape", *COVARIANCES)
    if confidence is not None and not is_number_between(confidence, 0.0, 1.0):
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}")
    conditions, k = as_conditions(**recording), k if k is None else as_k(k)
    is_open = all(option is None for option in (sigma, weights, means, shape, family))
    weights, means = ("free" if option is None else option for option in (weights, means))
    model = as_model(sigma, weights, means, k, conditions.errors is not None)
    name = "gaussian" if family is None else as_word(family, "family", *FAMILIES, "auto")
    standard = as_family("gaussian" if name == "auto" else name, False if log is None else log)
    model = model.of(standard)._replace(
        is_asserted=model.has_known_sigma or family not in (None, "auto")
    )
    conditions = conditions._replace(
        are_errors_relative=standard.log and conditions.errors is not None
    )
    wanted = None if ks is None else _as_ks(ks, criterion)
    if model.listed_k and wanted not in (None, [model.listed_k]):
        raise InputError(
            f"the options have entries for {model.listed_k} components, so k is not open"
        )
    k = None if wanted else k or model.listed_k
    is_open &= k is None and conditions.errors is None and criterion != "test"
    rivals = [each for each in EVERY_FAMILY if log is None or each.log == standard.log]
    families = tuple(rivals) if name == "auto" or is_open else ()
    return Request(
        model,
        k,
        conditions,
        wanted,
        sigma is None,
        shape,
        method,
        confidence,
        criterion,
        families,
        name == "auto",
    )


def _as_ks(ks: Iterable[int], criterion: str) -> list[int]:
    if not isinstance(ks, Iterable):
        raise InputError(f"ks must list the values of k to try, such as range(1, 10), not {ks!r}")
    wanted = sorted({as_k(k) for k in ks})
    if not wanted:
        raise InputError("ks is empty")
    if criterion == "test" and wanted[-1] - wanted[0] >= len(wanted):
        raise InputError("criterion 'test' compares each k with the next, so ks can have no gaps")
    return wanted


def for_data(request: Request, d: int | None, *circumstances: str) -> Request:
    """The request for a table of `d` columns, or for plain values, if its options combine."""
    model, is_tied = request.model, False
    found = [f"with method {request.method!r}", *circumstances]
    asked = _asked(request)
    found += [f"with {name}" for name in (_FLEXIBLE, *_OTHERS) if asked[name]]
    if d:
        model = model.for_columns(
            d, request.shape or ("spherical" if request.method == "moments" else None)
        )
        found += ["with several columns", f"with several columns and method {request.method!r}"]
        found += [f"{circumstance} of several columns" for circumstance in circumstances]
        if is_tied := isinstance(COVARIANCES[request.shape or "full"], Constrained):
            found.append(f"with {_TIED}")
    request = request._replace(model=model, tries_shared=request.tries_shared and not is_tied)
    request = request._replace(families=()) if d else request
    asked = _asked(request)
    for circumstance in found:
        for option in REFUSED.get(circumstance, ()):
            if asked[option]:
                text = f"{option} cannot be used {circumstance}{_ADVICE.get(option, '')}"
                for kind in (_FAMILY, _FLEXIBLE):
                    text = text.replace(kind, f"family {model.family!r}")
                raise InputError(text.replace(_TIED, f"shape {request.shape!r}"))
    return request


def _asked(request: Request) -> dict[str, object]:
    model, conditions = request.model, request.conditions
    return {
        "window": conditions.window != OPEN,
        "censor": conditions.censor != OPEN or conditions.row_limits,
        "errors": conditions.errors is not None,
        "step": conditions.step,
        "background 'flat'": conditions.background == "flat",
        "background 'smooth'": conditions.background == "smooth",
        _LISTS: model.is_labelled,
        "weights 'equal'": model.equal_weights,
        "a list of weights": model.weights,
        "a known sigma": model.sigma_kind == KNOWN,
        "sigma 'shared'": model.sigma_kind == SHARED,
        _FAMILY: model.family != "gaussian",
        _FLEXIBLE: model.standard.own,
        _AUTO: request.is_auto,
        "log": model.standard.log,
        "a shape other than 'spherical'": model.shape != "spherical",
        _TIED: isinstance(model.covariance, Constrained),
        "method 'moments'": request.method == "moments",
        "confidence": request.confidence is not None,
        "criterion 'icl'": request.criterion == "icl" and request.k is None,
        "criterion 'test'": request.criterion == "test" and request.k is None,
        "a choice of k": request.k is None,
        "a range of k": request.ks,
    }
