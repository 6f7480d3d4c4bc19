"""A saved fit of format version 1, as the members of today's format."""

from functools import partial

import numpy as np

from pcfmix._util.arrays import EMPTY, Floats, frozen
from pcfmix.data.evidence import BACKGROUND_TERMS
from pcfmix.data.points import NO_SPANS
from pcfmix.data.recording import Recording
from pcfmix.data.rows import NO_EXTRAS
from pcfmix.data.terms import Terms
from pcfmix.inference.diagnose import NormalAssessment
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.multivariate.assessment import MaximumAssessment
from pcfmix.multivariate.by_moments import ProjectionAssessment
from pcfmix.multivariate.fitted import FittedRows, Tail, recording_members
from pcfmix.multivariate.outward import Outward
from pcfmix.multivariate.solver import layout
from pcfmix.multivariate.solver.search import Search
from pcfmix.results.file_format import members_of, model_and_mixture
from pcfmix.results.members import Saved, require
from pcfmix.results.record import StoredAssessment
from pcfmix.univariate.by_moments import MomentAssessment
from pcfmix.univariate.stored import terms_members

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


_CODES = {"": "other", "data": "data", "k": "k_chosen", "rival": "rival"}  # by a note's topic


def upgraded(old: Saved) -> Saved:
    """Version 1 always has the data. For several columns, it has no errors or verdict."""
    is_table = "covariances" in old.arrays
    facts = {"shape": "", **old.facts, "family": "gaussian", "derived": [], "common": {}}
    # Its verdict took the populations to be Gaussian.
    facts |= {"log": False, "own_tails": False, "asserted": True, "chosen": False}
    facts |= {"kind": "row" if is_table else "value", "even_limits": False}
    require(old.has_data and bool(facts["shape"]) == is_table)
    for name in ("remarks",) if is_table else ("remarks", "verdict"):
        topics = old.facts.get(f"{name}_topics", [""] * len(old.texts(name)))
        facts[f"{name}_codes"] = [_CODES[topic] for topic in topics]
    new = Saved(facts, arrays := dict(old.arrays))
    # Its n leaves out what was set aside, and it has no terms.
    arrays |= {"n_aside": np.array(0.0), "repeats": np.array(1.0)}
    model, mixture = model_and_mixture(new)
    n, extra, found = old.number("n"), 0, None
    if is_table:
        extra, widths = int(old.number("background") > 0), EMPTY
        if extra:
            scales = old.array("column_scales", model.d)
            require(scales > 0)
            widths = old.array("column_log_widths", model.d) - np.log(scales)
        arrays["background_log_widths"] = widths
        arrays |= recording_members(Recording.none(model.d), Tail())
        arrays |= {"flat": arrays["background"], "usual_errors": EMPTY, "row_extras": NO_EXTRAS}
        arrays["prior_rows"] = np.zeros(())
        found = _table_assessment(new, model, mixture)
    else:
        arrays["background"], arrays["background_terms"] = np.split(old.array("background", 4), [1])
        arrays["background"] = arrays["background"].reshape(())
        facts["geometric"] = False
        arrays |= terms_members(Terms(), NO_SPANS) | {"count": arrays["n"]}
        arrays["recorded_edges"] = arrays.get("edges", EMPTY)
        extra = BACKGROUND_TERMS.get(old.fact("background", str), 0)
        if (spacing := old.array("spacing", None)).size:
            facts["common"], arrays["common_spacing"] = {"spacing": "Spacing"}, spacing
        if old.facts["method"] == "moments":
            del arrays["intervals"]  # they follow from the errors, at any level
            errors, doubts = old.array("stderr", mixture.k, 3), old.texts("doubts")
            require((errors >= 0).all() and len(doubts) == mixture.k)
            facts["even_limits"] = True
            if ends := MomentAssessment(model, mixture, n, errors, doubts).extremes():
                arrays["extremes"] = np.array(ends)
    if found:
        more_facts, more_arrays = members_of(StoredAssessment.of(found, model, found.table))
        facts |= more_facts
        arrays |= more_arrays
    facts["parameter_count"] = model.parameter_count(mixture.k) + extra
    return new


def _table_assessment(saved: Saved, model: Model, mixture: Mixture) -> NormalAssessment:
    """Identical components are one, filled out to k."""
    d, n, background = model.d, saved.number("n"), saved.number("background")
    require([1 < n < _VAST, 0 <= background < 1])
    if saved.facts["method"] == "moments":
        errors, doubts = saved.array("stderr", mixture.k, 1 + 2 * d), saved.texts("doubts")
        require((errors >= 0).all() and len(doubts) == mixture.k and model.shape == "spherical")
        return ProjectionAssessment(model, mixture, n, partial(np.array, errors), doubts)
    kept = FittedRows.from_members(saved, mixture).kept
    columns = layout.new_columns(np.zeros(d), np.ones(d))
    for name, row in _COLUMN_FACTS.items():
        columns[row, :d] = saved.array(name, d)
        require(np.isfinite(columns[row]))
    require(columns[layout.PER_UNIT, :d] > 0)
    require(columns[[layout.STEP, layout.FLOOR, layout.RIDGE]] >= 0)
    _check_scales(columns[:, :d], mixture)
    sigma = model.known_sigma * columns[layout.PER_UNIT, 0]
    setting = layout.Setting(model, columns, sigma, background > 0)

    flat = np.column_stack([mixture.means, mixture.covariances.reshape(mixture.k, -1)])
    is_new = np.append(True, np.diff(flat, axis=0).any(axis=1))
    origins = np.cumsum(is_new) - 1
    theta = layout.pack(
        model,
        frozen(np.bincount(origins, mixture.weights) * (1 - background)),
        setting.inward(mixture.means[is_new]),
        mixture.covariances[is_new] / np.outer(setting.units, setting.units),
    )
    solution = Search(setting, kept).climb(theta, most_passes=1)
    is_whole = saved.fact("has_every_row", bool)
    require(np.isfinite(solution.score if is_whole else solution.loglik))
    return MaximumAssessment(
        model, mixture, n, setting, kept, is_whole, solution, origins, Outward.of(setting)
    )


def _check_scales(columns: Floats, mixture: Mixture) -> None:
    """In working units, the mixture and the steps are of a size that can be squared."""
    per_unit, steps = columns[[layout.PER_UNIT, layout.STEP]]
    with np.errstate(over="ignore"):
        require(np.abs(mixture.means - columns[layout.CENTRE]) * per_unit < _VAST)
        sizes = np.append(mixture.sigmas * per_unit, steps[steps > 0])
    require((sizes > 1 / _VAST) & (sizes < _VAST))
    require(np.abs(columns[[layout.LOG_WIDTH, layout.FLOOR, layout.RIDGE]]) < _VAST)
