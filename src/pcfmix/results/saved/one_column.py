"""A fit of one column, as it is saved."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError
from pcfmix.data.evidence import Evidence
from pcfmix.data.gate import LARGEST_VALUE
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model, as_k, as_method, as_model
from pcfmix.model.rules import rules_for
from pcfmix.results.fit import Fit
from pcfmix.results.saved import evidence as saved_evidence
from pcfmix.results.saved.fields import Fields, common_facts, note_facts, require
from pcfmix.results.standard_errors import StandardErrors
from pcfmix.results.stored import StoredVerdict
from pcfmix.univariate.assessment import Assessment, LikelihoodAssessment
from pcfmix.univariate.by_moments import MomentAssessment
from pcfmix.univariate.profile import LEVEL
from pcfmix.univariate.solver.maximise import FINISH, finish
from pcfmix.univariate.solver.newton import Iterate
from pcfmix.univariate.solver.observations import observe
from pcfmix.univariate.solver.work import new_work

_LARGEST = 1e6 * LARGEST_VALUE


def parts_of(fit: Fit) -> tuple[dict[str, Any], dict[str, Floats]]:
    facts, arrays = saved_evidence.parts_of(fit.evidence)
    assessment = fit.assessment
    doubts = assessment.doubts if isinstance(assessment, MomentAssessment) else {}
    facts |= {
        **common_facts(fit),
        "doubts": [doubts.get(j, "") for j in range(fit.k)],
        "unresolved": sorted(assessment.unresolved),
        **note_facts("verdict", assessment.notes()),
    }
    arrays |= {
        "parameters": fit.mixture.parameters,
        "stderr": np.column_stack([fit.stderr.weights, fit.stderr.means, fit.stderr.sigmas]),
        "intervals": np.stack([assessment.limits(LEVEL), assessment.printed_limits()]),
        "n": np.array(float(fit.n)),
        "loglik": np.array(fit.loglik),
        "background": np.array([fit.background, *fit.background_terms]),
        "spacing": np.array([] if fit.spacing is None else [fit.spacing, fit.stderr.spacing]),
    }
    if not fit.has_data:
        ends = assessment.extremes()
        facts["has_extremes"] = ends is not None
        arrays["extremes"] = np.reshape(ends or [], (-1, fit.k, 3))
        arrays["recorded_edges"] = fit.evidence.setup.edges
    return facts, arrays


def restore(fields: Fields) -> Fit:
    evidence, parameters = saved_evidence.restore(fields), fields.array("parameters", None, 3)
    k, method = as_k(len(parameters)), as_method(fields.facts["method"])
    mixture, errors = Mixture.from_parameters(parameters), fields.array("stderr", k, 3)
    require(np.abs(mixture.parameters - parameters) <= 1e-12 * np.abs(parameters))
    mixture.__setstate__({"weights": parameters[:, 0]})  # as they were, to the last digit
    require((errors >= 0) & ((errors <= _LARGEST) | np.isinf(errors)))
    require((mixture.sigmas > 0) | (evidence.setup.base_error > 0))
    require(np.abs(parameters) <= _LARGEST)
    span = np.ptp([*evidence.extent, *mixture.means])
    require((mixture.sigmas == 0) | (mixture.sigmas > 1e-150 * span))  # so that z² is finite
    model = as_model(**fields.fact("model", dict), k=k, has_errors=evidence.setup.base_error > 0)
    share, *terms = fields.array("background", 4).tolist()
    spacing, spacing_error = fields.array("spacing", None).tolist() or (None, None)
    assessment: Assessment
    if method == "moments":
        doubts = dict(zip(range(k), fields.texts("doubts"), strict=True))
        assessment = MomentAssessment(mixture, errors, {j: d for j, d in doubts.items() if d})
    else:
        ends = None
        if not fields.has_data and fields.fact("has_extremes", bool):
            ends = list(fields.array("extremes", None, k, 3))
        intervals = fields.array("intervals", 2, k, 3, 2)
        assessment = StoredVerdict(intervals, fields.unresolved(k), fields.notes("verdict"), ends)
        if fields.has_data:
            assessment = _WithData(
                **vars(assessment),
                evidence=evidence,
                model=model,
                parameters=parameters,
                background=np.array(terms),
            )
    by_weight, by_mean, by_sigma = errors.T
    return Fit(
        mixture=mixture,
        stderr=StandardErrors(by_weight, by_mean, by_sigma, spacing_error),
        n=evidence.n,
        **fields.common(),
        method=method,
        model=model,
        evidence=evidence,
        assessment=assessment,
        background=share,
        background_terms=tuple(terms),
        spacing=spacing,
        names=fields.texts("names") or None,
    )


@dataclass(frozen=True, eq=False)
class _WithData(StoredVerdict):
    """The saved verdict and 95% intervals. Anything more is worked out from the evidence."""

    evidence: Evidence
    model: Model
    parameters: Floats
    background: Floats

    def limits(self, level: float) -> Floats:
        return self.intervals[0] if level == LEVEL else self._afresh.limits(level)

    def extremes(self) -> list[Floats] | None:
        return self._afresh.extremes()

    @cached_property
    def _afresh(self) -> LikelihoodAssessment:
        """Climb to the saved maximum. Identical components are one, filled out to k."""
        parameters, model = self.parameters, self.model
        is_new = np.append(True, np.diff(parameters, axis=0).any(axis=1) | model.is_labelled)
        origins, distinct = np.cumsum(is_new) - 1, parameters[is_new]
        distinct[:, 0] = np.bincount(origins, parameters[:, 0])
        data, _, frame = observe(self.evidence, None)
        iterate = Iterate(
            frame.theta(distinct), self.background, rules_for(model, len(parameters), frame)
        )
        maximum = finish(data, iterate, new_work(len(distinct)))
        if not maximum.score > -np.inf:  # on a flat ridge, one more step can make a spike
            maximum = finish(data, iterate, new_work(len(distinct)), FINISH._replace(evaluations=1))
        if not maximum.score > -np.inf:
            raise InputError(
                "the saved estimates are no maximum for the saved data; fit them again"
            )
        return LikelihoodAssessment(self.evidence, maximum, frame, origins)
