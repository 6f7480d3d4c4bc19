"""Every verb's options, parsed once, and the one table of which of them combine."""

from collections.abc import Iterable
from typing import Any, cast

from pcfmix._util.errors import InputError
from pcfmix.data.conditions import as_conditions, as_word, is_one_of
from pcfmix.data.gate import OPEN, is_number_between
from pcfmix.inference.contest import CRITERIA
from pcfmix.model.covariances import COVARIANCES, MCLUST
from pcfmix.model.covariances.eigen import Constrained
from pcfmix.model.covariances.structure import Shrunk
from pcfmix.model.families import EVERY_FAMILY, FAMILIES
from pcfmix.model.families.arguments import as_family
from pcfmix.model.model import KNOWN, Request, as_k, as_method, as_model, is_list

_LISTS = "a ladder, or an entry for each component in means, sigma or weights,"
_FAMILY, _TIED = "a family other than 'gaussian'", "a shape that settles sigma"
_FLEXIBLE, _AUTO = "a family with tails of its own", "family 'auto'"
_LOPSIDED, _SHAPES = "a lopsided family", "a choice of shapes"
_OTHERS = (_FAMILY, _AUTO, "log")
_ELLIPTICAL = ("gaussian", "t")
_RECORDING = ("window", "censor", "errors", "step")
_BACKGROUNDS = ("background 'flat'", "background 'smooth'")
_WEIGHTS = ("weights 'equal'", "a list of weights")

# For each circumstance, what cannot be used in it. `_asked` names both kinds.
REFUSED = {
    "with method 'likelihood'": ("confidence",),
    "with method 'moments'": (*_RECORDING, *_BACKGROUNDS, _LISTS, "a choice of k", *_OTHERS),
    "with several columns": (
        *("window", "censor", "step", "background 'smooth'", _LISTS, "confidence", _LOPSIDED),
    ),
    "with errors in several columns": ("log", "criterion 'test'", "a sigma of 0"),
    "with labels": ("criterion 'test'", "method 'moments'"),
    "with one column": ("a list of columns for log",),
    "with several columns and method 'moments'": ("a shape other than 'spherical'",),
    f"with {_FAMILY}": ("errors", _LISTS, "criterion 'test'"),
    f"with {_FLEXIBLE}": ("a known sigma",),
    f"with {_AUTO}": ("errors", _LISTS, "a known sigma", "criterion 'test'"),
    "with log": (_LISTS, "criterion 'test'"),
    f"with {_TIED}": ("a known sigma", "a sigma other than the shape's"),
    f"with {_SHAPES}": ("criterion 'test'", "method 'moments'"),
    "in a joint fit": (
        *("method 'moments'", "criterion 'icl'", "criterion 'test'", "a range of k", *_WEIGHTS),
        *("background 'smooth'", "a shape that ties the covariances", _SHAPES, "labels"),
    ),
    "in a joint fit of several columns": ("background 'flat'", "errors", *_OTHERS),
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
    shape: object = None,
    labels: object = None,
    method: str = "likelihood",
    confidence: float | None = None,
    criterion: str = "bic",
    **recording: object,
) -> Request:
    """Check each option by itself. `recording` has those of `as_conditions`."""
    as_method(method)
    as_word(criterion, "criterion", *CRITERIA)
    log = [log] if isinstance(log, str) else log
    shapes, log_columns = _as_shapes(shape), tuple(cast(Any, log)) if is_list(log) else ()
    log = bool(log_columns) if is_list(log) else log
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
        shapes,
        method,
        confidence,
        criterion,
        families,
        name == "auto",
        log_columns=log_columns,
        has_labels=labels is not None,
    )


def _as_shapes(shape: Any) -> tuple[str, ...]:
    if shape is None or is_one_of(shape, "all"):
        return () if shape is None else tuple(MCLUST)
    names = shape if is_list(shape) and len(shape) else [shape]
    return tuple(dict.fromkeys(str(as_word(name, "shape", *COVARIANCES)) for name in names))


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
    model, shapes = request.model, request.shapes
    found = [f"with method {request.method!r}", *circumstances]
    asked = _asked(request)
    found += [f"with {name}" for name in (_FLEXIBLE, *_OTHERS, "labels") if asked[name]]
    if d:
        is_plain = request.method == "moments" or circumstances or not request.tries_shared
        usual = "spherical" if request.method == "moments" else "full" if is_plain else "shrunk"
        model = model.for_columns(d, shapes[0] if shapes else usual)
        found += ["with several columns", f"with several columns and method {request.method!r}"]
        found += [f"{circumstance} of several columns" for circumstance in circumstances]
        found += [f"with {name}" for name in (_TIED, _SHAPES) if asked[name]]
        found += ["with errors in several columns"] * bool(asked["errors"])
        families = tuple(f for f in request.families if f.name in _ELLIPTICAL and not circumstances)
        request = request._replace(families=families)
    else:
        found.append("with one column")
    asked["a shape other than 'spherical'"] = model.shape != "spherical"
    for circumstance in found:
        for option in REFUSED.get(circumstance, ()):
            if asked[option]:
                text = f"{option} cannot be used {circumstance}{_ADVICE.get(option, '')}"
                for kind in (_FAMILY, _FLEXIBLE, _LOPSIDED):
                    text = text.replace(kind, f"family {model.family!r}")
                for kind in (_TIED, "a shape that ties the covariances"):
                    text = text.replace(kind, f"shape {', '.join(map(repr, shapes))}")
                raise InputError(text)
    return request._replace(model=model)


def _asked(request: Request) -> dict[str, object]:
    model, conditions = request.model, request.conditions
    structures = [COVARIANCES[shape] for shape in request.shapes]
    settled = {structure.sigma for structure in structures} - {None}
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
        "a sigma of 0": model.sigma_kind == KNOWN and not model.known_sigma,
        "a sigma other than the shape's": not request.tries_shared
        and settled != {model.options["sigma"]},
        "labels": request.has_labels,
        "a list of columns for log": request.log_columns,
        _LOPSIDED: model.family not in _ELLIPTICAL,
        _SHAPES: len(structures) > 1,
        _FAMILY: model.family != "gaussian",
        _FLEXIBLE: model.standard.own,
        _AUTO: request.is_auto,
        "log": model.standard.log,
        _TIED: settled,
        "a shape that ties the covariances": any(
            isinstance(s, Constrained | Shrunk) for s in structures
        ),
        "method 'moments'": request.method == "moments",
        "confidence": request.confidence is not None,
        "criterion 'icl'": request.criterion == "icl" and request.k is None,
        "criterion 'test'": request.criterion == "test" and request.k is None,
        "a choice of k": request.k is None,
        "a range of k": request.ks,
    }
