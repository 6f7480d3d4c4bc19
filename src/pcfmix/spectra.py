"""`fit_spectrum`: Gaussian peaks on a baseline, fitted to intensities by least squares."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import chdtrc

from pcfmix._util.arrays import Floats
from pcfmix._util.errors import InputError, warn_of
from pcfmix.api.options import as_request, for_data
from pcfmix.data.conditions import Pair, as_word
from pcfmix.data.gate import Limits, as_column, as_vector, check_magnitude
from pcfmix.inference.criteria import SOUND
from pcfmix.inference.objective import Objective, ObjectiveAssessment, Peaks, Search
from pcfmix.inference.problem import Problem, fit_one
from pcfmix.model.families.gaussian import GAUSSIAN, standard_logpdf
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model, as_k, fill_out
from pcfmix.model.rules import LOG_SIGMA, MEAN, frame_of
from pcfmix.notes import NOT_CONVERGED, Note, cautions_among, counted
from pcfmix.results.estimates import Common
from pcfmix.results.fit import Fit
from pcfmix.results.members import Saved, require
from pcfmix.results.record import Curves, FitRecord, FittedData, Members
from pcfmix.univariate.sample import names_of

_BASELINES = {None: 0, "flat": 1, "linear": 2, "exponential": 2}  # and their terms
_LEFT_OUT = {"missing": "for a missing x or y", "outside": "outside the window"}
_FWHM = math.sqrt(8 * math.log(2))  # sigmas
# Chosen by hand: a bound on points × k, and the points and widths among which starts are sought.
_MOST_CELLS, _SEARCHED, _WIDTHS = 2_000_000, 512, 8
_DRAWN = 600  # places


def fit_spectrum(
    x: ArrayLike,
    y: ArrayLike,
    k: int | None = None,
    *,
    family: str | None = None,
    baseline: Literal["auto", "flat", "linear", "exponential"] | None = "auto",
    errors: ArrayLike | None = None,
    window: Pair | None = None,
    sigma: Literal["free", "shared"] = "free",
    means: Literal["free"] = "free",
) -> Fit:
    """Fit `k` Gaussian peaks to intensities, with no starting values.

    Parameters
    ----------
    x, y : arrays of shape (n,)
        In any order and at any spacing. A point with a NaN is left out.
    k : int
    baseline : {"auto", "flat", "linear", "exponential", None}, default "auto"
        "auto" takes whichever of "linear" and "exponential" fits better.
    errors : float or array of shape (n,), optional
        The noise in y, as a standard deviation. Left out, one for all points is estimated.
    window : (low, high), optional
        The range of x to use.
    sigma : {"free", "shared"}, default "free"

    Returns
    -------
    Fit
        Its `means` are the centres, and its `weights` are shares of the area. It also has `areas`,
        `heights` and `fwhms`, and the `baseline` at the lowest and the highest x.

    Examples
    --------
    >>> import numpy as np, pcfmix as pm
    >>> x = np.linspace(0, 20, 200)
    >>> y = 90 * pm.Mixture([8, 11]).pdf(x) + np.random.default_rng(1).normal(3, 0.2, x.size)
    >>> pm.fit_spectrum(x, y, 2).means.round(1).tolist()
    [8.0, 11.0]
    """
    request = as_request(k, sigma=sigma, means=means, family=family, window=window)
    request = for_data(request, None, "for a spectrum")
    if baseline is not None:
        as_word(baseline, "baseline", "auto", *filter(None, _BASELINES))
    points, left_out = _as_points(x, y, errors, request.conditions.window)
    # Against a baseline with fewer terms, a spare peak would win by taking their place.
    kinds = ["linear", "exponential"] if baseline == "auto" else [baseline]
    model = request.model._replace(derived=("areas", "heights", "fwhms"))
    fits, failures = [], []
    for kind in kinds:
        try:
            fits.append(fit_one(_Problem(points, left_out, kind), model, as_k(request.k)).best())
        except InputError as error:
            failures.append(error)
    if not fits:
        raise failures[0]
    fit = min(fits, key=lambda each: each.bic)
    warn_of(cautions_among(fit.remarks), stacklevel=2)
    return replace(fit, names=names_of(x))


def _as_points(
    x: ArrayLike, y: ArrayLike, errors: ArrayLike | None, window: Limits
) -> tuple[Floats, dict[str, float]]:
    """Rows of x, y and the noise (0 if it is unknown), in order of x; and the counts left out."""
    x, y = (as_column(a, name=name).read(slice(None))[0] for a, name in ((x, "x"), (y, "y")))
    noise = as_vector(0.0 if errors is None else errors, "errors")
    if x.size != y.size or noise.size not in (1, x.size):
        raise InputError(f"x has {x.size} entries, y {y.size}, and errors {noise.size}")
    is_missing = np.isnan(x) | np.isnan(y)
    is_used = ~is_missing & (x >= window[0]) & (x <= window[1])
    points = np.array(np.broadcast_arrays(x, y, noise))[:, is_used]
    check_magnitude(np.abs(points[:2]).max(initial=0.0))
    if errors is not None and not ((points[2] > 0) & np.isfinite(points[2])).all():
        raise InputError("errors must be positive and finite wherever there is a point")
    counts = {"missing": is_missing.sum(), "outside": (~is_used & ~is_missing).sum()}
    return points[:, np.lexsort(points[::-1])], {why: int(n) for why, n in counts.items() if n}


class _LeastSquares(Objective):
    """A weight is a peak's area, and `rest` holds the baseline's terms."""

    def __init__(self, model: Model, points: Floats, baseline: str | None) -> None:
        super().__init__(model)
        x, y, noise = points
        self.frame, self.unit = frame_of(x[0], x[-1]), float(np.ptp(y))
        self.level = float(np.median(y)) if baseline in ("flat", "linear") else 0.0
        self.x, self.y = self.frame.inward(x), (y - self.level) / self.unit
        self.is_known = bool(noise.all())
        self.noise = noise / self.unit if self.is_known else np.ones(x.size)
        # A peak outside the range, or as wide as it, could not be told from the baseline.
        self.least[MEAN:] = self.x[0], math.log(np.quantile(np.diff(np.unique(self.x)), 0.1) / 2)
        self.most[MEAN:] = self.x[-1], math.log(np.ptp(self.x) / 3)
        self._terms, self._is_exponential = _BASELINES[baseline], baseline == "exponential"
        self._bare = self.climb(
            Peaks(np.empty((0, 3)), np.array([np.median(self.y), 0])[: self._terms])
        )
        self.without_peaks = self._bare.value

    def baseline(self, rest: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Its heights, and their slopes in `rest`."""
        along = (x - self.x[0]) / (self.x[-1] - self.x[0])
        if self._is_exponential:
            growth = np.exp(rest[1] * along)
            return rest[0] * growth, np.array([growth, rest[0] * along * growth])
        basis = np.array([np.ones(x.size), along])[: self._terms]
        return rest @ basis, basis

    def residuals(self, theta: Floats, rest: Floats) -> tuple[Floats, Floats]:
        """Over the noise, and the fit's slopes in the same units."""
        z = (self.x - theta[:, MEAN, None]) / np.exp(theta[:, LOG_SIGMA, None])
        peaks = np.exp(theta[:, :1] - theta[:, 2:] + standard_logpdf(z))
        slopes = np.stack([peaks, peaks * z, peaks * (z * z - 1)], axis=1)
        under, by_rest = self.baseline(rest, self.x)
        return (self.y - peaks.sum(axis=0) - under) / self.noise, np.vstack(
            [*slopes, by_rest]
        ) / self.noise

    def variance(self, residuals: Floats, fitted: int = 0) -> float:
        return (
            1.0
            if self.is_known
            else float(residuals @ residuals) / (residuals.size - fitted) + 1e-28
        )

    def evaluate(self, theta: Floats, rest: Floats) -> tuple[float, Floats, Floats]:
        residuals, slopes = self.residuals(theta, rest)
        variance, n = self.variance(residuals), residuals.size
        value = -0.5 * (residuals @ residuals / variance + n * math.log(math.tau * variance))
        gradient = slopes @ residuals / variance
        return float(value), gradient[: theta.size].reshape(-1, 3), gradient[theta.size :]

    def curvature(self, peaks: Peaks, moves: Floats) -> Floats:
        """Gauss and Newton's, which needs no second derivatives."""
        residuals, slopes = self.residuals(peaks.theta, peaks.rest)
        slopes = moves.T @ slopes
        return slopes @ slopes.T / self.variance(residuals, moves.shape[1])

    def chance_gain(self, k: int) -> float:
        """Noise offers about as many places as there are points. A test measures the rate."""
        return 4 + math.log(self.x.size)

    def starts(self, k: int, smaller: Peaks | None) -> Iterator[Peaks]:
        """Add the bump that best explains the residuals, at each of a few widths."""
        theta, rest = (smaller or self._bare).theta, (smaller or self._bare).rest
        firsts = np.arange(0, self.x.size, -(-self.x.size // _SEARCHED))
        sums = np.add.reduceat(self.residuals(theta, rest)[0] / self.noise, firsts)
        weights = np.add.reduceat(self.noise**-2, firsts)
        x = np.add.reduceat(self.x * self.noise**-2, firsts) / weights
        found = []
        for width in np.geomspace(2 * math.exp(self.least[LOG_SIGMA]), np.ptp(self.x) / 5, _WIDTHS):
            bumps = np.exp(standard_logpdf((x - x[:, None]) / width)) / width
            pulls, sizes = bumps @ sums, bumps**2 @ weights
            at = (pulls / np.sqrt(sizes)).argmax()
            area = max(pulls[at] / sizes[at], 1e-6 * width)
            found.append((area**2 * sizes[at], [math.log(area), x[at], math.log(width)]))
        return (Peaks(np.vstack([theta, row]), rest) for _, row in sorted(found)[-_WIDTHS // 2 :])


class _Problem(Problem[Fit]):
    def __init__(self, points: Floats, left_out: dict[str, float], baseline: str | None) -> None:
        self._points, self._left_out, self._baseline = points, left_out, baseline
        self.n = points.shape[1]

    def _count(self, model: Model, k: int) -> int:
        """With the total area, the baseline and any unknown noise."""
        return (
            model.parameter_count(k)
            + 1
            + _BASELINES[self._baseline]
            + int(not self._points[2].any())
        )

    def check(self, model: Model, k: int) -> None:
        if (distinct := np.unique(self._points[0]).size) <= (count := self._count(model, k)):
            raise InputError(
                f"too few points: k = {k} needs over {count} distinct x, not {distinct}"
            )
        if self.n * k > _MOST_CELLS:
            raise InputError(f"points × k can be at most {_MOST_CELLS:,}; give a window")
        if not np.ptp(self._points[1]):
            raise InputError(f"the data are constant: every y is {self._points[1, 0]:g}")

    def standing(self, fit: Fit, best: Fit | None) -> int:
        return SOUND

    def fit(self, model: Model, k: int, bar: float = -math.inf) -> Fit:
        search = Search(squares := _LeastSquares(model, self._points, self._baseline))
        best, frame, unit = search.best(k), squares.frame, squares.unit

        def baseline(peaks: Peaks, x: Floats) -> Floats:
            return squares.level + unit * squares.baseline(peaks.rest, x)[0]

        def estimates(peaks: Peaks) -> Floats:
            areas, means, sigmas = fill_out(frame.parameters(peaks.theta), k)[0].T
            shares, areas = areas / areas.sum(), areas * unit * frame.unit
            heights = areas / sigmas / math.sqrt(math.tau)
            table = np.column_stack([shares, means, sigmas, areas, heights, _FWHM * sigmas])
            return np.append(table, baseline(peaks, squares.x[[0, -1]]))

        table, ends = estimates(best)[:-2].reshape(k, -1), estimates(best)[-2:]
        grid = np.linspace(squares.x[0], squares.x[-1], _DRAWN)
        mixture, origins = (
            Mixture.from_parameters(table[:, :3]),
            fill_out(np.exp(best.theta[:, :1]), k)[1],
        )
        assessment = ObjectiveAssessment(model, mixture, math.inf, search, origins, estimates)
        residuals = squares.residuals(best.theta, best.rest)[0]
        residuals /= math.sqrt(squares.variance(residuals))
        under = np.array([frame.outward(grid), baseline(best, grid)])
        data = FittedSpectrum(np.vstack([self._points[:2], residuals]), under, squares.is_known)
        notes = [
            Note(why, f"{counted(n, 'point')} left out, {_LEFT_OUT[why]}.")
            for why, n in self._left_out.items()
        ]
        return Fit(
            mixture=mixture,
            model=model,
            n=self.n,
            loglik=best.value - float(np.log(squares.noise * unit).sum()),
            parameter_count=self._count(model, k),
            data=data,
            assessment=assessment,
            remarks=(*notes,) if best.converged else (*notes, NOT_CONVERGED),
            method="least squares",
            converged=best.converged,
            derived=table[:, 3:],
            common={
                "baseline": Common(
                    f"Baseline ({self._baseline or 'none'})", ends, assessment.all_errors[-2:]
                )
            },
            counts_set_aside=tuple(self._left_out.items()),
        )


@dataclass(frozen=True, eq=False)
class FittedSpectrum(FittedData):
    points: Floats  # rows of x, y, and the residual over the noise
    baseline: Floats  # rows of x and height, evenly from the lowest x to the highest
    is_noise_known: bool

    noun = "point"

    def entropy(self, fit: FitRecord) -> float:
        return 0.0  # no point belongs to one peak

    def goodness_of_fit(self, fit: FitRecord) -> float | None:
        """Whether neighbouring residuals are alike, and if the noise is known, too large."""
        residuals, n = self.points[2], self.points.shape[1]
        squares = (residuals**2).sum() + 1e-300
        by_order = NormalDist().cdf(
            -math.sqrt(n) * (residuals[1:] * residuals[:-1]).sum() / squares
        )
        if not self.is_noise_known:
            return by_order
        return min(2 * by_order, 2 * float(chdtrc(n - fit.parameter_count, squares)), 1.0)

    def notes(self, fit: FitRecord, is_poor: bool) -> list[Note]:
        text = (
            "The fit is poor: the residuals are not independent noise of the expected size. "
            "Errors, intervals and the verdict assume that they are."
        )
        return [Note("poor_fit", text)] if is_poor else []

    def curves(self, fit: FitRecord) -> Curves:
        assert fit.derived is not None
        means, sigmas = fit.mixture.means, fit.mixture.sigmas
        grid, heights = self.baseline
        near = means + np.linspace(-5, 5, 61)[:, None] * sigmas
        places = np.union1d(grid, near.clip(grid[0], grid[-1]))
        peaks = np.exp(
            GAUSSIAN.log_terms(np.column_stack([fit.derived[:, 0], means, sigmas]), places)
        )
        x, y, residuals = self.points
        return Curves(x, y, residuals, places, np.vstack([peaks, np.interp(places, grid, heights)]))

    def without_values(self, fit: FitRecord) -> Self:
        return replace(self, points=np.empty((3, 0)))

    def members(self) -> Members:
        return {"known_noise": self.is_noise_known}, {
            "points": self.points,
            "baseline": self.baseline,
        }

    @classmethod
    def from_members(cls, saved: Saved, mixture: Mixture) -> Self:
        points, under = saved.array("points", 3, None), saved.array("baseline", 2, _DRAWN)
        require([np.isfinite(points).all(), np.isfinite(under).all(), mixture.scales.all()])
        require(bool(points.size) == saved.has_data)
        return cls(points, under, saved.fact("known_noise", bool))
