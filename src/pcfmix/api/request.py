"""What is asked of every group, checked once."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pcfmix._util.errors import InputError, unwarned
from pcfmix.api.columns import check_for_several
from pcfmix.api.fit import fit
from pcfmix.api.select import as_ks, check_criterion, select, sigma_models
from pcfmix.data.conditions import Conditions, as_conditions, check_plain
from pcfmix.data.groups import Groups
from pcfmix.data.rows import array_rows
from pcfmix.model.model import Model, as_k, as_method, as_model
from pcfmix.model.old_family import as_family, as_shape
from pcfmix.results.fit import Fit
from pcfmix.univariate.by_moments import check_moment_options

_RECORDING = tuple(inspect.signature(as_conditions).parameters)
_OPTIONS = {*inspect.signature(fit).parameters, "criterion"} - {"data", "k"}


@dataclass(frozen=True)
class Request:
    k: int | None  # None if it is to be chosen
    ks: list[int] | None  # those to choose from, if the user said
    options: Mapping[str, Any]  # as given, less those with an entry for each value
    models: list[Model]
    conditions: Conditions

    def fit_alone(self, groups: Groups, at: int) -> Fit:
        """One group's fit, as the user would ask for it."""
        data, extras = groups.part(at)
        if groups.names:
            data = array_rows(data, extras.pop("sample_weight", None), groups.names)
        with unwarned():  # its warnings are among its notes
            if self.ks or "criterion" in self.options:
                return select(data, self.ks, **self.options, **extras).best
            return fit(data, self.k, **self.options, **extras)


def check_names(options: Mapping[str, Any]) -> None:
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"fit_many() got an unexpected keyword argument {min(unknown)!r}")


def as_request(k: Any, given: Mapping[str, Any], groups: Groups) -> Request:
    """Refuse the options that no group could be fitted with."""
    options = dict(given)
    method, criterion = (
        as_method(options.pop("method", "likelihood")),
        options.pop("criterion", "bic"),
    )
    confidence = options.pop("confidence", None)
    if method == "likelihood" and confidence is not None:
        raise InputError("confidence applies only to method 'moments'")
    check_criterion(criterion)
    as_shape(options.get("shape"))
    ks = as_ks(k, criterion) if isinstance(k, Iterable) and not isinstance(k, str) else None
    k = (ks[0] if len(ks) == 1 else None) if ks else k if k is None else as_k(k)
    recording = {name: options[name] for name in _RECORDING if name in options}
    conditions = as_conditions(**recording)
    conditions = conditions._replace(errors=groups.extras.get("errors", conditions.errors))
    sigma, weights, means = (
        options.get("sigma"),
        *(options.get(n, "free") for n in ("weights", "means")),
    )
    model = as_model(sigma, weights, means, k, conditions.errors is not None)
    if ks and model.listed_k not in (None, k):
        raise InputError("the options have an entry for each component, so k is not open")
    k = k or model.listed_k
    if groups.d > 1:
        check_for_several(model, conditions)
        as_family(groups.d, model, options.get("shape"))
    if method == "moments":
        if k is None:
            raise InputError("method 'moments' needs k; only the default method can choose it")
        if groups.d == 1:
            check_moment_options(model, k, confidence)
        check_plain(conditions, "with method 'moments'")
        options |= {"method": method, "confidence": confidence}
    if k is not None:
        return Request(k, None, options, [model], conditions)
    if criterion != "bic":
        options["criterion"] = criterion
    return Request(None, ks, options, sigma_models(model, sigma), conditions)
