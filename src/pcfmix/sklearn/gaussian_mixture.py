"""scikit-learn's estimator, fitted by pcfmix. Its parameters and their checks are inherited."""

import warnings
from copy import copy
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from pcfmix._util.arrays import Floats, Ints
from pcfmix._util.errors import InputError, warn_of
from pcfmix.data.conditions import Conditions
from pcfmix.data.gate import as_whole_number
from pcfmix.data.points import Points
from pcfmix.data.rows import ArrayRows
from pcfmix.data.screening.survey import take_survey
from pcfmix.data.sketch.weighing import are_sampling_weights
from pcfmix.model.gaussians import Gaussians, drawn_from, in_blocks, new_draws
from pcfmix.model.model import as_model, check_size
from pcfmix.multivariate.assessment import maximum_of
from pcfmix.multivariate.checks import SingularError
from pcfmix.notes import NOT_CONVERGED, Note, cautions_among
from pcfmix.results.fit import Fit
from pcfmix.sklearn.covariance_types import OPTIONS, as_matrices, as_roots, from_matrices
from pcfmix.sklearn.one_column import fit_as_it_stands, is_sharp_enough
from pcfmix.sklearn.several_columns import Start, fit_guided, fit_on_ties, rests_on_ridge
from pcfmix.univariate.sample import as_sample

_DEFAULT_REG_COVAR = 1e-6
_ON_TIES = "a component sits on a few rows or on tied values"


class _Outcome(NamedTuple):
    fit: Fit
    covariances: Floats
    order: Ints | slice  # of the fit's components, as the attributes list them
    gains: list[float]  # how far below the last each pass's log-likelihood was


class GaussianMixture(mixture.GaussianMixture):  # type: ignore[misc]
    """Takes the parameters of `sklearn.mixture.GaussianMixture`, and has its attributes.

    The fit is the best maximum that a deterministic search finds, so `n_init` and `init_params`
    have no effect. docs/scikit-learn.md lists every difference.

    Attributes
    ----------
    fit_ : pcfmix.Fit
        With standard errors, the verdict and notes. A pickle has those too, and none of the rows.

    Examples
    --------
    >>> import pcfmix as pm
    >>> from pcfmix.sklearn import GaussianMixture
    >>> X = pm.Mixture([[0, 0], [8, 8]]).sample(400, rng=1)
    >>> GaussianMixture(2).fit(X).predict([[0, 1], [7, 9]]).tolist()
    [0, 1]
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> GaussianMixture:
        """Estimate the mixture. Whole `sample_weight`s are frequencies, and `y` is ignored."""
        self._validate_params()
        X = validate_data(
            self, X, dtype="numeric", ensure_min_samples=2, ensure_all_finite=False
        )  # the fit's own pass finds what is not finite
        check_size(X.shape[1], self.n_components)
        if len(X) < self.n_components:
            raise InputError(
                "Expected n_samples >= n_components but got "
                f"n_components = {self.n_components}, n_samples = {len(X)}"
            )
        start, weights = self._start(X), _frequencies(sample_weight, X)
        is_plain = start is None and self.reg_covar in (0, _DEFAULT_REG_COVAR)
        try:
            outcome = self._fit_column(X, weights) if is_plain and X.shape[1] == 1 else None
            outcome = outcome or self._fit_table(self._rows(X, weights), start)
        except InputError:
            self._refuse_gaps(X)
            raise
        if weights is not None:  # the fit does not read rows of no weight
            self._refuse_gaps(X)
        self._keep(outcome, start is not None)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Estimate the mixture, and return each row's most probable component."""
        return self.fit(X, y, sample_weight).predict(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The average log-likelihood of the rows."""
        X = self._checked(X)
        weights = _frequencies(sample_weight, X)
        total = self._gaussians().loglik(ArrayRows((X,), weights, X.shape[1], None))
        return total / (len(X) if weights is None else float(weights.sum()))

    def score_samples(self, X: Any) -> Floats:
        """The log of the density at each row."""
        rows = self._rows(self._checked(X))
        return self._gaussians().logpdf(rows)

    def predict(self, X: Any) -> Ints:
        """Each row's most probable component."""
        rows = self._rows(self._checked(X))
        return self._gaussians().labels(rows)

    def predict_proba(self, X: Any) -> Floats:
        """The probability that each row came from each component: shape (n, k)."""
        rows = self._rows(self._checked(X))
        return self._gaussians().posterior(rows)

    def sample(self, n_samples: int = 1) -> tuple[Floats, Ints]:
        """Draw rows, grouped by component, and return them with their components."""
        check_is_fitted(self)
        n, (k, d) = as_whole_number(n_samples, "n_samples", 1), self.means_.shape
        rows, seed = new_draws(n, d), _seed(self.random_state)
        counts = np.random.default_rng(seed).multinomial(n, self.weights_ / self.weights_.sum())
        labels, ends = np.arange(k).repeat(counts), counts.cumsum().tolist()
        factors = np.linalg.cholesky(as_matrices(self.covariances_, self.covariance_type, k, d))

        def draw(part: slice) -> None:
            generator = np.random.Generator(np.random.SFC64([seed, 1 + part.start]))
            generator.standard_normal(out=rows[part])
            for j in range(labels[part.start], labels[part.stop - 1] + 1):
                run = rows[max(ends[j] - counts[j], part.start) : min(ends[j], part.stop)]
                run[:] = drawn_from(run, self.means_[j], factors[j])

        in_blocks(draw, n, d, d * (100 + d))
        return rows, labels

    def _checked(self, X: Any) -> Any:
        """As `validate_data`, which is dear beside scoring a few rows, so plain arrays skip it."""
        is_plain = type(X) is np.ndarray and X.dtype.kind in "fiu" and X.ndim == 2 and len(X)
        is_unnamed = hasattr(self, "means_") and not hasattr(self, "feature_names_in_")
        if is_plain and is_unnamed and X.shape[1] == self.means_.shape[1]:
            return X
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite=False)
        if X.shape[1] != (d := self.means_.shape[1]):  # the attributes were set by hand
            raise InputError(f"X has {X.shape[1]} features, but means_ has {d}")
        return X

    def _rows(self, X: Any, weights: Floats | None = None) -> ArrayRows:
        names = getattr(self, "feature_names_in_", None)
        return ArrayRows((X,), weights, X.shape[1], None if names is None else tuple(names))

    def _refuse_gaps(self, X: Any) -> None:
        assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")

    def _gaussians(self) -> Gaussians:
        """From the attributes as they are now, since users set them by hand."""
        k, d = self.means_.shape
        weights = np.asarray(self.weights_, dtype=np.float64)
        roots = as_roots(self.precisions_cholesky_, self.covariance_type, k, d)
        if weights.shape != (k,):
            raise InputError(f"weights_ has shape {weights.shape} for {k} means")
        return Gaussians(weights, self.means_, roots, self._refuse_gaps)

    def _start(self, X: Floats) -> Start | None:
        given = self.weights_init, self.means_init, self.precisions_init
        if any(one is not None for one in given):
            # scikit-learn's check replaces the parameters by arrays, which `clone` would notice.
            checked = copy(self)
            checked._check_parameters(X, xp=np)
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
        """Fit the sketch of one column. None if that cannot stand for the values."""
        model, k = as_model(OPTIONS[self.covariance_type][1], "free"), int(self.n_components)
        try:
            sample = as_sample(X, weights, Conditions(has_frequencies=True))
        except InputError:
            return None
        if sample.unused["missing"]:
            self._refuse_gaps(X)
        if fitted := fit_as_it_stands(sample, model, k, self.reg_covar):
            found, is_on_ties = fitted
            if is_on_ties:
                found = found.with_notes(self._singular(_ON_TIES))
            return _Outcome(found, found.sigmas[:, None, None] ** 2, slice(None), [0.0])
        points = cast(Points, sample.source)
        outcome = self._fit_table(self._rows(points.values[:, None], points.weights), None)
        return outcome if is_sharp_enough(points, outcome.fit) else None

    def _fit_table(self, rows: ArrayRows, start: Start | None) -> _Outcome:
        shape, sigma = OPTIONS[self.covariance_type]
        model, k = as_model(sigma, "free").for_columns(rows.d, shape), int(self.n_components)
        table = take_survey(rows, needed=k * model.fewest_rows)
        if table.has_gaps or table.census.empty:
            raise InputError("the data hold NaN")
        # The default is a safety net in no particular units, so it is kept for when it is needed.
        ridge = 0.0 if self.reg_covar == _DEFAULT_REG_COVAR else float(self.reg_covar)
        cause = None
        try:
            found = fit_guided(table, model, k, ridge, start)
        except SingularError as error:
            if ridge or not self.reg_covar:
                raise SingularError(f"{error}. Increase reg_covar to fit it anyway") from None
            found = fit_guided(table, model, k, self.reg_covar, start)
            cause = str(error).partition(";")[0]
        may_sit = self.reg_covar and not (cause or ridge or start)
        if may_sit and (tied := fit_on_ties(table, model, found, self.reg_covar)):
            found, cause = tied, _ON_TIES if rests_on_ridge(tied) else None
        if cause:
            found = found.with_notes(self._singular(cause))
        assessment = maximum_of(found)
        order = np.argsort(assessment.origins, kind="stable") if start else slice(None)
        gains = [assessment.solution.loglik - one for one in assessment.solution.history]
        return _Outcome(found, found.covariances, order, gains)

    def _singular(self, cause: str) -> Note:
        return Note(
            "singular",
            f"A covariance is singular: {cause}. It was fitted with reg_covar = "
            f"{self.reg_covar:g}, on which the likelihood and the errors now depend.",
        )

    def _keep(self, outcome: _Outcome, had_start: bool) -> None:
        found, covariances, order, gains = outcome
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
        warn_of((n for n in cautions_among(found.remarks) if n != NOT_CONVERGED), stacklevel=3)
        if not self.converged_ and self.max_iter:
            message = "The fit did not converge. Increase max_iter, or give no starting values."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if self.verbose:
            print(f"Lower bound {self.lower_bound_:.5f} after {self.n_iter_} passes.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def _frequencies(sample_weight: Any, X: Floats) -> Floats | None:
    """Weights that are not whole numbers are scaled to add up to their effective size."""
    if sample_weight is None:
        return None
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise InputError("every sample_weight is zero")
    if not are_sampling_weights(weights):
        return weights
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))
