"""Joint fits: groups that share their means and sigmas, and keep their own weights."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

from pcfmix.base.errors import FitWarning, InputError
from pcfmix.data.family import as_shape
from pcfmix.data.model import SHARED, Model, as_k, as_method, as_model
from pcfmix.inference.joint.result import JointFits
from pcfmix.workflows.columns import check_for_several
from pcfmix.workflows.joint.columns import RowGroups, read_rows
from pcfmix.workflows.joint.one_column import ColumnGroups, read_part
from pcfmix.workflows.joint.parts import as_parts, read_each, usual_width
from pcfmix.workflows.joint.solve import Groups, solve
from pcfmix.workflows.preparing.conditions import as_conditions, check_plain

_CONDITIONS = ("window", "censor", "errors", "background", "step", "ties")
_OTHERS = ("sigma", "weights", "means", "shape", "method", "sample_weight", "names")


def fit_jointly(
    parts: Sequence[Any], labels: Sequence[Any], k: int | None = None, **options: Any
) -> JointFits:
    """Fit one set of components to all the groups, with a set of weights for each.

    Args:
        parts: Each group's data: (n,) or (n, d), or in one dimension a `Histogram` or `Sketch`.
            A group that cannot be used is left out with a reason.
        labels: A name for each group.
        k: The number of components. Left out, it is chosen by BIC.
        options: Those of `fit`, and `names` for the columns. `sample_weight` has an array for
            each group, and so has `errors` unless it is one number.

    Raises:
        InputError: An option cannot be used, or none of the groups can.
    """
    if len(labels) != len(parts):
        raise InputError(f"there are {len(labels):,} labels for {len(parts):,} groups")
    model = _as_model(options, k if k is None else as_k(k))
    k = model.listed_k if k is None else as_k(k)
    conditions = as_conditions(**{name: options[name] for name in _CONDITIONS if name in options})
    if conditions.background == "smooth":
        raise InputError("in a joint fit, background must be 'auto', 'flat' or None")
    every = as_parts(parts, options.get("sample_weight"), conditions.errors)

    groups: Groups
    if (d := usual_width(every)) == 1:
        samples, reasons = read_each(every, d, partial(read_part, conditions=conditions))
        groups = ColumnGroups(
            [every[i] for i in samples], [*samples.values()], conditions, model, k
        )
        groups.names = tuple(map(str, options.get("names") or ())) or groups.names
    else:
        check_plain(conditions, "in a joint fit of several columns")
        check_for_several(model, conditions)
        tables, reasons = read_each(every, d, read_rows)
        has_fence = conditions.background is not None
        groups = RowGroups(
            [*tables.values()], options.get("shape"), options.get("names"), has_fence
        )
    read = (i for i in range(len(every)) if i not in reasons)
    emptied = [i for i, group in zip(read, groups.groups, strict=True) if not group.n]
    reasons |= dict.fromkeys(emptied, "every value was set aside, as an outlier or on a pile-up")

    is_open = k is None and options.get("sigma") is None
    models = [model._replace(sigma_kind=SHARED), model] if is_open else [model]
    solution, cautions = solve(groups, models, k)
    for caution in cautions:
        warnings.warn(caution, FitWarning, stacklevel=2)
    return JointFits.of(solution, labels, reasons)


def _as_model(options: dict[str, Any], k: int | None) -> Model:
    for name, option in options.items():
        if name not in _CONDITIONS + _OTHERS and (name != "confidence" or option is not None):
            raise InputError(f"a joint fit has no option {name!r}")
    if as_method(options.get("method", "likelihood")) != "likelihood":
        raise InputError("a joint fit needs method 'likelihood'")
    as_shape(options.get("shape"))
    asked = options.get("sigma"), options.get("weights", "free"), options.get("means", "free")
    model = as_model(*asked, k, options.get("errors") is not None)
    if model.equal_weights or model.weights:
        raise InputError("in a joint fit each group has its own weights, so they must be 'free'")
    return model
