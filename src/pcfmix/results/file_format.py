"""The file of a saved fit, which docs/saved-fits.md describes."""

import json
from dataclasses import replace
from os import PathLike
from pkgutil import resolve_name

import numpy as np

from pcfmix._util.archive import damaged, read_archive, write_archive
from pcfmix._util.arrays import Floats, as_count
from pcfmix._util.errors import InputError
from pcfmix.data.gate import LARGEST_VALUE
from pcfmix.model.covariances import COVARIANCES
from pcfmix.model.covariances.structure import as_covariances
from pcfmix.model.elliptical import Elliptical
from pcfmix.model.families.arguments import as_family
from pcfmix.model.mixture import Mixture, as_shares
from pcfmix.model.model import Model, as_k, as_model
from pcfmix.results.display import METHODS
from pcfmix.results.estimates import ByName, Common, table_of
from pcfmix.results.members import Saved, note_facts, require
from pcfmix.results.peaks import Peaks
from pcfmix.results.record import Findings, FitRecord, FittedData, Members, StoredAssessment

# Each kind of data lives with its solver, and is loaded only for a file that names it.
KINDS = {
    "value": "pcfmix.univariate.fitted:FittedValues",
    "row": "pcfmix.multivariate.fitted:FittedRows",
    "point": "pcfmix.spectra:FittedSpectrum",
}
_UPGRADE = "pcfmix.api.version_1:upgraded"
_KIND, _VERSION = "fit", 2
_NUMBERS = "n", "n_aside", "repeats", "loglik", "background"
_STRETCHES = "stretches", "printed_stretches"
_MOST_BYTES = 1 << 28
_LARGEST = 1e6 * LARGEST_VALUE
_FARTHEST = 1e140  # sigmas between means, so that squared distances do not overflow


def write_fit(fit: FitRecord, path: str | PathLike[str], force: bool) -> None:
    model, (facts, arrays) = fit.model, fit.data.members()
    more_facts, more_arrays = members_of(StoredAssessment.of(fit.assessment, model, fit._table))
    facts |= more_facts | {
        "kind": fit.data.noun,
        "method": fit.method,
        "model": model.options,
        "family": model.family,
        "log": model.standard.log,
        "own_tails": model.has_own_tails,
        "asserted": model.is_asserted,
        "chosen": model.is_chosen,
        "shape": model.shape,
        "derived": model.derived,
        "common": {name: common.label for name, common in fit.common.items()},
        "parameter_count": fit.parameter_count,
        "converged": bool(fit.converged),
        "k_was_chosen": fit.k_was_chosen,
        **note_facts("remarks", fit.remarks),
        "set_aside": dict(fit.counts_set_aside),
        "names": fit.names or (),
    }
    if fit.findings:
        found = fit.findings._asdict() | note_facts("notes", fit.findings.notes)
        del found["found_peaks"]
        if peaks := fit.findings.found_peaks:
            found["peaks"] = peaks.members
            arrays["peaks"] = np.vstack([peaks.modes.T, peaks.stderr.weights, peaks.stderr.modes.T])
        facts["findings"] = found | {"unproven": sorted(fit.findings.unproven)}
    if model.shape:
        own = fit.mixture.elliptical
        arrays |= {"weights": own.weights, "means": own.centres, "covariances": own.scatters}
        if model.derived:
            arrays |= {"df": np.array(own.df), "logged": np.array(own.logged, float)}
    else:
        arrays["parameters"] = fit.mixture.parameters
    if fit.derived is not None:
        arrays["derived"] = fit.derived
    arrays |= {f"common_{name}": np.array([c.value, c.stderr]) for name, c in fit.common.items()}
    arrays |= {name: np.array(getattr(fit, name), float) for name in _NUMBERS}
    arrays |= more_arrays
    if sum(array.nbytes for array in arrays.values()) > _MOST_BYTES * 3 // 4:
        raise InputError("the fit has too many bins or parameters to be saved")
    write_archive(path, _KIND, _VERSION, {"facts": np.array(json.dumps(facts)), **arrays}, force)


def members_of(stored: StoredAssessment) -> Members:
    facts = {"unresolved": sorted(stored.unresolved), **note_facts("verdict", stored.sentences)}
    arrays = {"stderr": stored.errors}
    if stored.intervals is not None:
        arrays["intervals"] = stored.intervals
    arrays |= {name: part for name in _STRETCHES if (part := getattr(stored, name)) is not None}
    if stored.ends is not None:
        width = _extreme_width(stored.model)
        arrays["extremes"] = np.reshape(stored.ends, (-1, len(stored.table), width))
    return facts | {"even_limits": stored.is_even}, arrays


def _extreme_width(model: Model) -> int:
    return model.d if model.shape else 3 + len(model.standard.own)


def read_fit(path: str | PathLike[str]) -> FitRecord:
    arrays = read_archive(path, _KIND, _VERSION, _MOST_BYTES)
    try:
        saved = Saved(json.loads(arrays["facts"].item()), arrays)
        return _record(saved if "kind" in saved.facts else resolve_name(_UPGRADE)(saved))
    except LookupError, OverflowError, TypeError, ValueError, RecursionError:
        raise damaged(path, _KIND) from None


def model_and_mixture(saved: Saved) -> tuple[Model, Mixture]:
    standard = as_family(saved.fact("family", str), saved.fact("log", bool))
    if shape := saved.fact("shape", str):
        means = saved.array("means", None, None)
        k, d = as_k(len(means)), means.shape[1]
        weights, covariances = saved.array("weights", k), saved.array("covariances", k, d, d)
        require(np.abs(covariances) <= _LARGEST)
        own = Elliptical(weights, means, as_covariances(covariances, k, d))
        if not standard.is_plain:
            logged, df = saved.array("logged", None), saved.number("df")
            require(np.isin(logged, range(d)).all() and (1 <= df < 1e6 or df == np.inf))
            own = replace(own, df=df, logged=tuple(map(int, np.unique(logged))))
            require((np.abs(means) + own.scales**2)[:, own.is_logged] < 300)
        require(np.isfinite(means).all() and own.family == standard and shape in COVARIANCES)
        require(np.ptp(means / _FARTHEST, axis=0) <= own.scales.min(axis=0))
        model = as_model(**saved.fact("model", dict)).for_columns(d, shape)
        require(not model.is_labelled)
        mixture, model = Mixture.of(own), model._replace(logged=own.logged)
    else:
        parameters = saved.array("parameters", None, 3 + len(standard.own))
        for values, (low, high) in zip(parameters.T[3:], standard.own.values(), strict=True):
            require((values > low) & (values < high))
        require(standard.is_plain or (parameters[:, 2] > 0).all() or standard.log)
        require(not standard.is_positive or (standard.outward(parameters[:, 1]) > 0).all())
        require((np.abs(parameters) <= _LARGEST).all() and (parameters[:, 2] >= 0).all())
        mixture, weights = Mixture.from_parameters(parameters, standard), parameters[:, 0]
        require(np.abs(mixture.parameters - parameters) <= 1e-12 * np.abs(parameters))
        model = as_model(**saved.fact("model", dict), k=as_k(mixture.k), has_errors=True)
    require(np.abs(as_shares(weights, mixture.k) - weights) <= 1e-12)
    mixture.__setstate__({"weights": weights})  # as they were, to the last digit
    derived = saved.texts("derived")
    require(standard.is_plain or (derived == standard.derived and not model.is_labelled))
    own_tails, asserted, chosen = (saved.fact(n, bool) for n in ("own_tails", "asserted", "chosen"))
    model = model._replace(has_own_tails=own_tails, is_asserted=asserted, is_chosen=chosen)
    return model._replace(standard=standard, derived=derived), mixture


def _record(saved: Saved) -> FitRecord:
    model, mixture = model_and_mixture(saved)
    kind: type[FittedData] = resolve_name(KINDS[saved.fact("kind", str)])
    data, table, derived = kind.from_members(saved, mixture), table_of(model, mixture), None
    if model.derived != model.standard.derived:
        derived = saved.array("derived", mixture.k, len(model.derived))
        table = np.hstack([table, derived])
    stored = _assessment(saved, model, table)
    n, background, names = saved.number("n"), saved.number("background"), saved.texts("names")
    require([0 < n < 1e60, 0 <= background <= 1, len(names) in (0, model.d)])
    require(saved.fact("method", str) in METHODS and np.isfinite(saved.number("loglik")))
    require(abs(saved.facts["parameter_count"]) < 1e9)
    require([0 <= saved.number("n_aside") < n, 1 <= saved.number("repeats") < 1e60])
    common = {}
    for name, label in saved.fact("common", dict).items():
        value, error = saved.array(f"common_{name}", 2, *saved.arrays[f"common_{name}"].shape[1:])
        require(
            np.all(error >= 0)
            and np.isfinite(value).all()
            and name not in FitRecord.__annotations__
        )
        common[name] = Common(str(label), value, error)
    set_aside = saved.fact("set_aside", dict).items()
    return FitRecord(
        mixture=mixture,
        model=model,
        n=as_count(n),
        loglik=saved.number("loglik"),
        parameter_count=saved.facts["parameter_count"],
        data=data,
        assessment=data.reassessed(model, stored) if saved.has_data else stored,
        remarks=saved.notes("remarks"),
        method=saved.facts["method"],
        converged=saved.fact("converged", bool),
        derived=derived,
        common=common,
        counts_set_aside=tuple((str(why), as_count(float(count))) for why, count in set_aside),
        n_aside=saved.number("n_aside"),
        repeats=saved.number("repeats"),
        background=background,
        names=names or None,
        k_was_chosen=saved.fact("k_was_chosen", bool),
        findings=None
        if saved.has_data
        else _findings(Saved(saved.fact("findings", dict), saved.arrays), mixture),
    )


def _assessment(saved: Saved, model: Model, table: Floats) -> StoredAssessment:
    errors, unresolved = saved.array("stderr", *table.shape), saved.fact("unresolved", list)
    require((errors >= 0) & ((errors <= _LARGEST) | np.isinf(errors)))
    require([type(j) is int and 0 <= j < len(table) for j in unresolved])
    ends = intervals = None
    if "extremes" in saved.arrays:
        ends = list(saved.array("extremes", None, len(table), _extreme_width(model)))
    if "intervals" in saved.arrays:
        intervals = saved.array("intervals", 2, *table.shape, 2)
    stretches = {
        name: saved.array(name, *table.shape, 2) for name in _STRETCHES if name in saved.arrays
    }
    require([((part >= 0) & (part < np.inf)).all() for part in stretches.values()])
    return StoredAssessment(
        stretches=stretches.get("stretches"),
        printed_stretches=stretches.get("printed_stretches"),
        model=model,
        table=table,
        errors=errors,
        unresolved=frozenset(unresolved),
        sentences=saved.notes("verdict"),
        ends=ends,
        intervals=intervals,
        is_even=saved.fact("even_limits", bool),
    )


def _findings(found: Saved, mixture: Mixture) -> Findings:
    p_value, modes = found.facts["goodness_of_fit"], found.fact("mode_count", int)
    require(p_value is None or 0 <= found.fact("goodness_of_fit", float) <= 1)
    require(modes >= 0)
    peaks, unproven = None, found.fact("unproven", list)
    require([type(j) is int and 0 <= j < mixture.k for j in unproven])
    if "peaks" in found.facts:
        members = tuple(map(tuple, found.fact("peaks", list)))
        every = [j for each in members for j in each]
        require(
            all(members) and set(map(type, every)) == {int} and sorted(every) == [*range(mixture.k)]
        )
        d, table = mixture.d, found.array("peaks", 2 * mixture.d + 1, len(members))
        places, by_mode = (
            part.T.reshape(-1, *mixture.means.shape[1:]) for part in (table[:d], table[d + 1 :])
        )
        require(np.isfinite(places).all() and (table[d:] >= 0).all())
        peaks = Peaks(mixture, members, places, ByName({"weights": table[d], "modes": by_mode}))
    notes = found.notes("notes")
    return Findings(found.fact("icl", float), p_value, modes, notes, peaks, frozenset(unproven))
