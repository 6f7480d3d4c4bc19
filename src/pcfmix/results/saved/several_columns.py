"""A fit of several columns, as it is saved. With its rows, the verdict is worked out again."""

from functools import partial
from typing import Any

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix.data.gate import LARGEST_VALUE
from pcfmix.data.rows import Block, no_rows
from pcfmix.data.sketch.sketch import as_count
from pcfmix.model.model import Model, as_k, as_method, as_model
from pcfmix.model.old_family import Family, as_family
from pcfmix.model.old_mixture import MultivariateMixture
from pcfmix.multivariate.assessment import (
    MaximumAssessment,
    MultivariateAssessment,
    ProjectionAssessment,
    StoredAssessment,
)
from pcfmix.multivariate.estimates import MultivariateErrors, flattened
from pcfmix.multivariate.result import MultivariateFit
from pcfmix.multivariate.solver import layout
from pcfmix.multivariate.solver.search import Search
from pcfmix.results.saved.fields import Fields, common_facts, note_facts, require

_VAST = 1e60
# The facts about each column, by their names in the file.
_COLUMN_FACTS = {
    "column_centres": layout.CENTRE,
    "column_scales": layout.PER_UNIT,
    "column_log_widths": layout.LOG_WIDTH,
    "column_steps": layout.STEP,
    "column_floors": layout.FLOOR,
    "column_ridges": layout.RIDGE,
}


def parts_of(fit: MultivariateFit) -> tuple[dict[str, Any], dict[str, Floats]]:
    assessment, rows = fit.assessment, fit.kept.values
    facts = {
        "shape": fit.shape,
        **common_facts(fit),
    }
    arrays = {
        "weights": fit.weights,
        "means": fit.means,
        "covariances": fit.covariances,
        "n": np.array(float(fit.n)),
        "loglik": np.array(fit.loglik),
        "background": np.array(fit.background),
    }
    if isinstance(assessment, StoredAssessment):
        facts |= {
            "unresolved": sorted(assessment.doubted),
            **note_facts("verdict", assessment.sentences),
        }
        return facts, arrays | {
            "stderr": assessment.errors,
            "background_log_widths": assessment.log_widths,
        }
    arrays["rows"] = np.where(np.isnan(rows), np.inf, rows)  # the format has no NaN
    arrays["row_weights"] = fit.kept.counts
    if isinstance(assessment, MaximumAssessment):
        facts["has_every_row"] = assessment.is_whole
        columns = assessment.setting.columns
        arrays |= {name: columns[row, : fit.d] for name, row in _COLUMN_FACTS.items()}
    elif isinstance(assessment, ProjectionAssessment):
        facts["doubts"], arrays["stderr"] = assessment.unsolved, assessment.errors
    return facts, arrays


def restore(fields: Fields) -> MultivariateFit:
    means = fields.array("means", None, None)
    k, d = as_k(len(means)), means.shape[1]
    weights, covariances = fields.array("weights", k), fields.array("covariances", k, d, d)
    require(np.abs(covariances) <= 1e6 * LARGEST_VALUE)
    mixture = MultivariateMixture(means, weights=weights, covariances=covariances)
    require(mixture.means == means)
    model = as_model(**fields.fact("model", dict))
    family, method = (
        as_family(d, model, fields.fact("shape", str)),
        as_method(fields.facts["method"]),
    )
    kept = _rows(fields, d) if fields.has_data else no_rows(d)
    n, background, names = fields.number("n"), fields.number("background"), fields.texts("names")
    require([1 < n < _VAST, 0 <= background < 1, len(names) in (0, d)])
    require(not model.is_labelled and np.isfinite(fields.number("loglik")))

    assessment: MultivariateAssessment
    if not fields.has_data:
        errors = fields.array("stderr", *flattened(family, weights, means, covariances).shape)
        widths = fields.array("background_log_widths", d if background else 0)
        require((errors >= 0).all() and np.isfinite(widths).all())
        verdict = fields.unresolved(k), fields.notes("verdict")
        assessment = StoredAssessment(family, mixture, n, errors, *verdict, widths)
    elif method == "moments":
        errors, doubts = fields.array("stderr", k, 1 + 2 * d), fields.texts("doubts")
        require((errors >= 0).all() and len(doubts) == k and fields.facts["shape"] == "spherical")
        assessment = ProjectionAssessment(family, mixture, n, partial(np.array, errors), doubts)
    else:
        assessment = _assessment(fields, family, model, mixture, kept)
    return MultivariateFit(
        mixture=mixture,
        stderr=MultivariateErrors(assessment),
        n=as_count(n),
        **fields.common(),
        method=method,
        model=model,
        assessment=assessment,
        background=background,
        names=names or None,
        kept=kept,
    )


def _rows(fields: Fields, d: int) -> Block:
    rows = fields.array("rows", None, d)
    counts = fields.array("row_weights", len(rows))
    require(len(rows) and (np.isinf(rows) | (np.abs(rows) <= LARGEST_VALUE)).all())
    require((counts > 0) & (counts < _VAST))
    values = frozen(np.where(np.isinf(rows), np.nan, rows))
    return Block(values, counts if (counts != 1).any() else EMPTY)


def _check_scales(columns: Floats, mixture: MultivariateMixture) -> None:
    """In working units, the mixture and the steps are of a size that can be squared."""
    per_unit, steps = columns[[layout.PER_UNIT, layout.STEP]]
    with np.errstate(over="ignore"):
        require(np.abs(mixture.means - columns[layout.CENTRE]) * per_unit < _VAST)
        sizes = np.append(mixture.sigmas * per_unit, steps[steps > 0])
    require((sizes > 1 / _VAST) & (sizes < _VAST))
    require(np.abs(columns[[layout.LOG_WIDTH, layout.FLOOR, layout.RIDGE]]) < _VAST)


def _assessment(
    fields: Fields, family: Family, model: Model, mixture: MultivariateMixture, kept: Block
) -> MaximumAssessment:
    """Identical components are one, filled out to k."""
    d, background = family.d, fields.number("background")
    columns = layout.new_columns(np.zeros(d), np.ones(d))
    for name, row in _COLUMN_FACTS.items():
        columns[row, :d] = fields.array(name, d)
        require(np.isfinite(columns[row]))
    require(columns[layout.PER_UNIT, :d] > 0)
    require(columns[[layout.STEP, layout.FLOOR, layout.RIDGE]] >= 0)
    _check_scales(columns[:, :d], mixture)
    sigma = model.known_sigma * columns[layout.PER_UNIT, 0]
    setting = layout.Setting(family, columns, sigma, background > 0)

    flat = np.column_stack([mixture.means, mixture.covariances.reshape(mixture.k, -1)])
    is_new = np.append(True, np.diff(flat, axis=0).any(axis=1))
    origins = np.cumsum(is_new) - 1
    theta = layout.pack(
        family,
        frozen(np.bincount(origins, mixture.weights) * (1 - background)),
        setting.inward(mixture.means[is_new]),
        mixture.covariances[is_new] / np.outer(setting.units, setting.units),
    )
    solution = Search(setting, kept).climb(theta, most_passes=1)
    is_whole = fields.fact("has_every_row", bool)
    require(np.isfinite(solution.score if is_whole else solution.loglik))
    n = as_count(fields.number("n"))
    return MaximumAssessment(family, mixture, n, setting, kept, is_whole, solution, origins)
