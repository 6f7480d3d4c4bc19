"""scikit-learn's estimator, fitted by pcfmix. Everything but the fit is inherited."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import _check_sample_weight, validate_data

from pcfmix.base.arrays import Floats
from pcfmix.base.errors import FitWarning, InputError
from pcfmix.base.gate import OPEN
from pcfmix.data.family import Family, as_shape
from pcfmix.data.model import as_k, as_model
from pcfmix.data.multivariate.survey import take_survey
from pcfmix.data.rows import array_rows
from pcfmix.inference.result import Fit
from pcfmix.sklearn.covariance_types import OPTIONS, as_matrices, from_matrices
from pcfmix.workflows.by_likelihood import fit_by_likelihood
from pcfmix.workflows.multivariate.checks import SingularError
from pcfmix.workflows.multivariate.guided import Start, fit_guided, fit_on_ties
from pcfmix.workflows.preparing.conditions import as_conditions
from pcfmix.workflows.preparing.sample import as_sample, check_enough

_DEFAULT_REG_COVAR = 1e-6


class _Outcome(NamedTuple):
    fit: Fit
    covariances: Floats
    order: Any  # of the fit's components, as the attributes list them
    gains: list[float]  # how far below the last each pass's log-likelihood was
    cautions: list[str]


class GaussianMixture(mixture.GaussianMixture):  # type: ignore[misc]
    """Takes the parameters of `sklearn.mixture.GaussianMixture`, and has its attributes.

    The fit is the best maximum that a deterministic search finds, so `n_init` and `init_params`
    have no effect. docs/scikit-learn.md lists every difference.

    Attributes:
        fit_: The full `pcfmix.Fit`, with standard errors, the verdict and notes.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "GaussianMixture":
        """Estimate the mixture. `sample_weight` holds frequencies, and `y` is ignored."""
        self._validate_params()
        X = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
        if len(X) < self.n_components:
            raise InputError(
                "Expected n_samples >= n_components but got "
                f"n_components = {self.n_components}, n_samples = {len(X)}"
            )
        start, weights = self._start(X), _frequencies(sample_weight, X)
        is_plain = start is None and self.reg_covar in (0, _DEFAULT_REG_COVAR)
        outcome = self._fit_column(X, weights) if is_plain and X.shape[1] == 1 else None
        self._keep(outcome or self._fit_table(X, weights, start), start is not None)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Estimate the mixture, and return each row's most probable component."""
        return self.fit(X, y, sample_weight).predict(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The average log-likelihood of the rows."""
        scores = self.score_samples(X)
        return float(np.average(scores, weights=_frequencies(sample_weight, scores)))

    def _start(self, X: Floats) -> Start | None:
        # scikit-learn's check replaces the parameters by arrays, which `clone` would notice.
        checked = mixture.GaussianMixture(self.n_components, covariance_type=self.covariance_type)
        for name in ("weights_init", "means_init", "precisions_init"):
            setattr(checked, name, getattr(self, name))
        checked._check_parameters(X)
        given = checked.weights_init, checked.means_init, checked.precisions_init
        k, d = self.n_components, X.shape[1]
        if self.warm_start and hasattr(self, "converged_"):
            if self.means_.shape != (k, d):
                raise InputError(f"warm_start needs means_ of shape {(k, d)}, as in the last fit")
            given = self.weights_, self.means_, self.precisions_
        weights, means, precisions = given
        if weights is None and means is None and precisions is None:
            return None
        if precisions is not None:
            precisions = np.linalg.inv(as_matrices(precisions, self.covariance_type, k, d))
        return Start(weights, means, precisions, self.max_iter)

    def _fit_column(self, X: Floats, weights: Floats | None) -> _Outcome | None:
        """The one-dimensional path. None if it would not model every value as it stands."""
        model, k = as_model(OPTIONS[self.covariance_type][1], "free"), int(self.n_components)
        try:
            sample = as_sample(X, weights, as_conditions())
            if sample.set_aside or sample.remarks or sample.fences != OPEN:
                return None
            check_enough(sample, model, as_k(k))
            found, cautions = fit_by_likelihood(sample, model, k)
        except InputError:
            return None
        if cautions:  # such as a collapse, for which the general path has reg_covar
            return None
        return _Outcome(found, found.sigmas[:, None, None] ** 2, slice(None), [0.0], [])

    def _fit_table(self, X: Floats, weights: Floats | None, start: Start | None) -> _Outcome:
        shape, sigma = OPTIONS[self.covariance_type]
        model, k = as_model(sigma, "free"), int(self.n_components)
        family = Family(X.shape[1], as_shape(shape), model.sigma_kind, False)
        table = take_survey(array_rows(X, weights, getattr(self, "feature_names_in_", None)))
        # The default is a safety net in no particular units, so it is kept for when it is needed.
        ridge = 0.0 if self.reg_covar == _DEFAULT_REG_COVAR else float(self.reg_covar)
        cause = None
        try:
            found, cautions = fit_guided(table, model, family, k, ridge, start)
        except SingularError as error:
            if ridge or not self.reg_covar:
                raise SingularError(f"{error}. Increase reg_covar to fit it anyway") from None
            found, cautions = fit_guided(table, model, family, k, self.reg_covar, start)
            cause = str(error).partition(";")[0]
        may_sit = self.reg_covar and not (cause or ridge or start)
        if may_sit and (tied := fit_on_ties(table, model, family, found, self.reg_covar)):
            found, cautions = tied
            cause = "a component sits on a few rows or on tied values"
        if cause:
            cautions.append(
                f"A covariance is singular: {cause}. It was fitted with reg_covar = "
                f"{self.reg_covar:g}, on which the likelihood and the errors now depend."
            )
            found = replace(found, remarks=(*found.remarks, cautions[-1]))
        assessment: Any = found.assessment
        order = np.argsort(assessment.origins, kind="stable") if start else slice(None)
        gains = [assessment.summit.loglik - one for one in assessment.summit.history]
        return _Outcome(found, found.covariances, order, gains, cautions)

    def _keep(self, outcome: _Outcome, had_start: bool) -> None:
        found, covariances, order, gains, cautions = outcome
        self.fit_ = found
        self.weights_ = found.weights[order].copy()
        self.means_ = found.means.reshape(found.k, -1)[order].copy()
        self.covariances_, self.precisions_, self.precisions_cholesky_ = from_matrices(
            covariances[order], self.covariance_type
        )
        # From a given start, the first pass only measures it.
        steps = gains[1:] or gains[: self.max_iter] if had_start else gains
        self.lower_bounds_ = [(found.loglik - gain) / found.n for gain in steps]
        self.lower_bound_, self.n_iter_ = found.loglik / found.n, len(steps)
        is_within_tol = len(gains) > 2 and abs(gains[-2]) < self.tol * found.n
        self.converged_ = bool(found.converged or is_within_tol)
        for caution in cautions[not found.converged :]:
            warnings.warn(caution, FitWarning, stacklevel=3)
        if not self.converged_ and self.max_iter:
            message = "The fit did not converge. Increase max_iter, or give no starting values."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if self.verbose:
            print(f"Lower bound {self.lower_bound_:.5f} after {self.n_iter_} passes.")

    def _estimate_log_prob(self, X: Floats, xp: Any = None) -> Floats:
        """As inherited, but centred first, so that data far from zero keep their digits."""
        k, d = self.means_.shape
        roots, is_full = self.precisions_cholesky_, self.covariance_type in ("full", "tied")
        roots = np.broadcast_to(
            *((roots, (k, d, d)) if is_full else (roots.reshape(k, -1), (k, d)))
        )
        logs = np.empty((k, len(X)))
        for row, mean, root in zip(logs, self.means_, roots, strict=True):
            white = (X - mean) @ root if is_full else (X - mean) * root
            height = np.log(root.diagonal() if is_full else root).sum()
            row[:] = height - 0.5 * (d * math.log(math.tau) + np.einsum("ia,ia->i", white, white))
        return logs.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags


def _frequencies(sample_weight: Any, X: Floats) -> Floats | None:
    """Weights that average below 1, such as shares, are scaled up to count each row once."""
    if sample_weight is None:
        return None
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise InputError("every sample_weight is zero")
    return weights / min(weights[weights > 0].mean(), 1.0)
