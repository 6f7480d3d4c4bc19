"""`Fit`: the result of every kind of fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self, SupportsIndex

import numpy as np

from pcfmix._util.arrays import Bools, Floats, Ints, frozen, strict
from pcfmix._util.errors import InputError
from pcfmix.model.prediction import Prediction
from pcfmix.notes import Note, notes_as_json
from pcfmix.results.assignment import applied, imputed, likeliest, log_densities, posteriors
from pcfmix.results.display import Displayed, View
from pcfmix.results.estimates import LEVEL, ByName, Estimate, as_level
from pcfmix.results.file_format import read_fit, write_fit
from pcfmix.results.fit_fields import FitFields, fit_fields
from pcfmix.results.peaks import Peaks
from pcfmix.results.record import (
    POOR_FIT,
    Findings,
    FitRecord,
    StoredAssessment,
    Unproven,
    needs_data,
    verdicts_of,
)
from pcfmix.theory.geometry import variance_aware_pcf


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(FitRecord, Displayed):
    """A fitted mixture with its errors and verdict, in the data's units. Print it for a table.

    It is made by `fit`, `select`, `fit_many` or `fit_spectrum`, and is immutable. It holds its
    data, or a summary of them, until it is pickled or saved.

    Attributes
    ----------
    k : int
        The number of components. They are sorted by mean, or in the order of their labels.
    weights, means, sigmas : ndarray
        Of shape (k,). For several columns, means and sigmas are (k, d), with `covariances`.
    estimates : dict of Estimate
        Every parameter by name, each with its `value`, `stderr` and `interval`.
    stderr
        Standard errors by name, such as ``stderr.means``: 0 if given, and inf if left open.
    family : str
        With `log`, what was fitted. `medians` has each component's median.
    peaks : Peaks
        The separate peaks that the data show, with no shape assumed.
    verdicts : tuple of str
        For each component "yes", "no", or such as "if gaussian" if that rests on its shape.
    resolved : ndarray of bool
        Where the verdict is "yes".
    notes : tuple of str
        What was left out, what is not resolved, and what else would fit. Each has a `code`.
    mixture : Mixture
        The components, for densities, posteriors and samples.
    n : float
        The number of rows that have a value inside the window. For sampling weights, their
        effective number.
    shares : dict
        Of all the rows that have a value: "components", of shape (k,), "background", "ties",
        "outliers" and "outside". They sum to 1. `set_aside` has the counts of the last three.
    loglik, bic, icl : float
        The total log-likelihood, and two criteria for which lower is better.
    background : float
        The share of `n` that a background accounts for.
    converged : bool
    names : tuple of str, or None
        The columns' names, if the data had any.

    Examples
    --------
    >>> import pcfmix as pm
    >>> fit = pm.fit(pm.Mixture([0, 6]).sample(2000, rng=1), 2)
    >>> fit.means.round().tolist(), fit.resolved.tolist()
    ([0.0, 6.0], [True, True])
    >>> fit.estimates["means"].interval.shape
    (2, 2)
    """

    def __post_init__(self) -> None:
        if self.model.shape:
            self.mixture.__setstate__({"names": self.names})
        if self.findings:  # they take the place of the cached properties
            vars(self).update(self.findings._asdict())
        for name in (*self.model.derived, *self.common):  # such as `areas` or `df`
            if not hasattr(Fit, name):
                vars(self)[name] = getattr(self._values, name)

    @property
    def k(self) -> int:
        """The number of components."""
        return self.mixture.k

    @property
    def d(self) -> int:
        """The number of columns."""
        return self.model.d

    @property
    def family(self) -> str:
        """The name of the components' shape, such as "gaussian"."""
        return self.model.family

    @property
    def log(self) -> bool:
        """Whether it is the logarithms of the values that have the family's shape."""
        return self.model.standard.log

    @property
    def log_columns(self) -> tuple[int, ...]:
        """For several columns, the positions of those that are on a log scale."""
        return self.model.logged

    @property
    def medians(self) -> Floats:
        """Each component's median."""
        return self.mixture.medians

    @property
    def shape(self) -> str | None:
        """For several columns, the name of the covariances' structure."""
        return self.model.shape or None

    @property
    def weights(self) -> Floats:
        """Each component's share. They sum to 1."""
        return self.mixture.weights

    @property
    def means(self) -> Floats:
        """Each component's mean."""
        return self.mixture.means

    @property
    def sigmas(self) -> Floats:
        """Each component's standard deviation."""
        return self.mixture.sigmas

    @property
    def pcf(self) -> Floats:
        """The Pair Correlation Factor of each mean."""
        return self.mixture.pcf

    @property
    def variance_aware_pcf(self) -> Floats:
        """The PCF in which unlike widths also part two components."""
        return variance_aware_pcf(self.mixture)

    @property
    def covariances(self) -> Floats:
        """For several columns, each component's covariance: shape (k, d, d)."""
        return self.mixture.covariances

    @property
    def spacing(self) -> float | Floats | None:
        """Of a ladder."""
        return self.common["spacing"].value if "spacing" in self.common else None

    @property
    def rows(self) -> Floats:
        """For several columns, a seeded sample of at most 4,096 rows. A stored fit has none."""
        return self.data.rows

    @property
    def prediction(self) -> Prediction:
        """For one column, what the fit predicts for the values as they were recorded."""
        return self.data.prediction

    @cached_property
    def _values(self) -> ByName:
        variances = self.mixture.covariances.diagonal(axis1=1, axis2=2) if self.shape else None
        common = {name: common.value for name, common in self.common.items()}
        return ByName(self.model.named(self._table, variances) | common)

    @cached_property
    def stderr(self) -> ByName:
        """One standard error for each parameter: 0 if it was given, inf if it is left open."""
        errors = self.assessment.errors
        of_variances = 2 * errors[:, self.model.sigma_columns] * self.sigmas if self.shape else None
        common = {name: common.stderr for name, common in self.common.items()}
        return ByName(self.model.named(errors, of_variances) | {"spacing": None} | common)

    def intervals(self, level: float = LEVEL) -> ByName:
        """Confidence intervals. A limit that the data do not set is 0, 1 or infinite.

        Parameters
        ----------
        level : float, default 0.95

        Returns
        -------
        ByName
            Such as ``.means``. Each has its parameter's shape, and a last axis for the two limits.
        """
        return self._around_estimates(self.assessment.limits(as_level(level)), level)

    def _around_estimates(self, limits: Floats, level: float) -> ByName:
        """Mend rounding: an interval holds its estimate, and is that alone if it was given."""
        values, is_given = self._table, self.assessment.errors == 0
        low = np.where(is_given, values, np.minimum(limits[..., 0], values))
        high = np.where(is_given, values, np.maximum(limits[..., 1], values))
        common = {name: common.limits(level) for name, common in self.common.items()}
        return ByName(self.model.named(np.stack([low, high], axis=-1)) | common)

    @property
    def estimates(self) -> dict[str, Estimate]:
        """Every parameter by name, with its standard error and 95% interval."""
        errors, limits = vars(self.stderr), vars(self.intervals())
        return {n: Estimate(value, errors[n], limits[n]) for n, value in vars(self._values).items()}

    @property
    def set_aside(self) -> dict[str, float]:
        """The rows in no component, by reason: "missing", "outside", "ties" or "outliers"."""
        return dict(self.counts_set_aside)

    @property
    def shares(self) -> dict[str, Any]:
        """Of all the rows that have a value, so they sum to 1."""
        counts = {"background": self.background * self.n}
        counts |= {why: self.set_aside.get(why, 0) for why in ("ties", "outliers", "outside")}
        inside = self.n - self.n_aside - counts["background"]
        total = inside + sum(counts.values())
        components = frozen(self.data.seen_weights(self) * inside / total)
        return {"components": components} | {why: n / total for why, n in counts.items()}

    def logpdf(self, x: Any, errors: Any = None) -> Floats:
        """The log-likelihood of each value or row, by the whole fitted model.

        It is the log of a density, or of a chance for a censored value or a pile-up. On a lattice
        that chance is divided by the step. `mixture.logpdf` has the components alone.

        Parameters
        ----------
        x : array_like
            Values, or rows for a fit of several columns. Text such as "<0.5" is a limit.
        errors : float or array_like, optional
            For a fit that had errors, those of `x`. By default, the usual ones.

        Returns
        -------
        ndarray
            NaN for a missing value, and -inf outside the window.
        """
        return applied(self, x, errors, log_densities)

    def posterior(self, x: Any, errors: Any = None) -> Floats:
        """The chance that each value or row came from each component, by the whole fitted model.

        Parameters
        ----------
        x, errors
            As for `logpdf`.

        Returns
        -------
        ndarray
            With a last axis of k. What it leaves of 1 is the chance of no component.
        """
        return applied(self, x, errors, posteriors)

    def predict(self, x: Any, errors: Any = None) -> Ints:
        """The likeliest component of each value or row, counted from 0.

        Parameters
        ----------
        x, errors
            As for `logpdf`.

        Returns
        -------
        ndarray of int
            -1 for a row that is missing or outside the window, or more likely an outlier, a tie or
            background.
        """
        return applied(self, x, errors, likeliest)

    def impute(self, x: Any, errors: Any = None) -> Any:
        """Fill each missing cell with its mean under the fit, given the rest of its row.

        Parameters
        ----------
        x, errors
            As for `logpdf`. A code that the fit found is a missing cell too.

        Returns
        -------
        ndarray or pandas.DataFrame
            A copy: a pandas frame for one, and otherwise an array in the fit's order of columns.
        """
        return imputed(self, x, errors)

    @cached_property
    def icl(self) -> float:
        """BIC plus twice the entropy of the data's assignment, which favours separate groups."""
        return self.bic + 2 * self.repeats * self.data.entropy(self)

    def merit(self, criterion: str) -> float:
        """The score in a choice of k: ICL, or else BIC. Lower is better."""
        return self.effective_bic + (
            (self.icl - self.bic) / self.repeats if criterion == "icl" else 0
        )

    @cached_property
    def goodness_of_fit(self) -> float | None:
        """A p-value for the mixture against the data. None for too few data, or for moments."""
        return None if self.method == "moments" else self.data.goodness_of_fit(self)

    @cached_property
    def mode_count(self) -> int:
        """How many peaks the fitted density has."""
        return self.data.mode_count(self)

    @cached_property
    def found_peaks(self) -> Peaks | None:
        """`peaks`, or None for data that have none."""
        return self.data.peaks(self, self.stderr)

    @property
    def peaks(self) -> Peaks:
        """The components, joined unless a significant dip in the data parts them."""
        if self.found_peaks is None:
            raise AttributeError("this kind of fit has no peaks")
        return self.found_peaks

    @cached_property
    def _unproven_splits(self) -> list[Unproven]:
        if self.model.is_asserted or self.found_peaks is None:
            return []
        if (shared := self.assessment.unproven()) is not None:
            return shared
        return self.data.unproven(self, self.found_peaks)

    @cached_property
    def unproven(self) -> frozenset[int]:
        """The components that are resolved only if their family is the true shape."""
        return frozenset(j for split in self._unproven_splits for j in split.components)

    @property
    def verdicts(self) -> tuple[str, ...]:
        """For each component: do the data need it, and tell it from its neighbours?"""
        return verdicts_of(self.k, self.assessment.unresolved, self.unproven, self.family)

    @property
    def resolved(self) -> Bools:
        """Where the verdict is "yes"."""
        return frozen([verdict == "yes" for verdict in self.verdicts], np.bool_)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """Plain sentences on what was left out, what is not resolved, and what else would fit."""
        notes, k = list(self.remarks), self.k
        if self.k_was_chosen and self.found_peaks is None and (modes := self.mode_count) < k:
            text = (
                f"The {k} components make only {'one mode' if modes == 1 else f'{modes} modes'}. "
                f"They may describe a skewed or heavy-tailed shape rather than {k} separate groups."
            )
            notes.append(Note("fewer_modes", text))
        is_poor = self.goodness_of_fit is not None and self.goodness_of_fit < POOR_FIT
        notes += [*self.data.notes(self, is_poor), *(split.note for split in self._unproven_splits)]
        return (*notes, *self.assessment.notes())

    def to_dict(self) -> dict[str, Any]:
        """The fit as strict JSON data, in which a number that is not finite is None.

        Returns
        -------
        dict
            The attributes by name, with ``stderr``, ``intervals`` and ``note_codes``.
        """
        values, errors, limits = (
            {name: strict(part) for name, part in vars(parts).items()}
            for parts in (self._values, self.stderr, self.intervals())
        )
        return {
            "k": self.k,
            "n": self.n,
            "method": self.method,
            "model": self.model.words,
            "family": self.family,
            "log": self.log,
            **{"spacing": None, "medians": strict(self.medians)} | values,
            "stderr": errors,
            "intervals": limits,
            "pcf": strict(self.pcf),
            "loglik": strict(self.loglik),
            "bic": strict(self.bic),
            "modes": self.mode_count,
            "goodness_of_fit": self.goodness_of_fit,
            "set_aside": self.set_aside,
            "background": self.background,
            "shares": {why: strict(share) for why, share in self.shares.items()},
            **self.data.facts(self),
            "converged": self.converged,
            "peaks": self.found_peaks and self.found_peaks.to_dict(),
            "verdicts": list(self.verdicts),
            "resolved": self.resolved.tolist(),
            **notes_as_json(self.notes),
        }

    def fields(self, every_interval: bool = False) -> FitFields:
        """The parts that the printed form, a notebook and the report all show."""
        limits = self._around_estimates(self.assessment.printed_limits(), LEVEL)
        return fit_fields(
            self, self.to_dict(), vars(limits), self.found_peaks, self.parts(), every_interval
        )

    def parts(self) -> list[tuple[str, float]]:
        """A title and a share of all the rows for each thing that is no one component."""
        shares, own = self.shares, self.data.parts(self)
        total = (
            self.n
            - self.n_aside
            + sum(self.set_aside.get(why, 0) for why in ("ties", "outliers", "outside"))
        )
        found = [(part.title, part.size / total) for part in own]
        titles = {
            "background": "background",
            "outliers": "outliers",
            "outside": "outside the window",
        }
        if all(part.is_within for part in own):
            titles = {"ties": "tied values"} | titles
        return found + [(title, shares[why]) for why, title in titles.items() if shares[why]]

    def view(self) -> View:
        return self.fields().view()

    def with_notes(self, *notes: Note, k_was_chosen: bool = False) -> Fit:
        """The same fit, with more to say."""
        is_chosen = self.k_was_chosen or k_was_chosen
        return replace(self, remarks=(*self.remarks, *notes), k_was_chosen=is_chosen)

    @property
    def has_data(self) -> bool:
        """False once it has been pickled, or saved without `data=True`."""
        return self.findings is None

    @cached_property
    def without_data(self) -> Fit:
        """The fit as it is stored. All that it prints is worked out first."""
        if self.findings:
            return self
        return replace(
            self,
            findings=Findings(
                self.icl,
                self.goodness_of_fit,
                self.mode_count,
                self.notes,
                self.found_peaks,
                self.unproven,
            ),
            data=self.data.without_values(self),
            assessment=StoredAssessment.of(self.assessment, self.model, self._table),
        )

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return object.__reduce_ex__(self.without_data, protocol)

    def __copy__(self) -> Self:
        return self  # it is immutable, and copying by way of a pickle would drop its data

    def __deepcopy__(self, _: object) -> Self:
        return self

    def save(self, path: str | PathLike[str], *, data: bool = False, force: bool = False) -> None:
        """Write the fit to a file, whole or not at all, for `Fit.load`.

        Parameters
        ----------
        path : str or path
        data : bool, default False
            Whether to store the rows or values too. Only then can the loaded fit give a profile
            interval at another level, or be planned under another model.
        force : bool, default False
            Whether to replace a file that is not a saved fit.
        """
        if self.is_joint:
            raise InputError(
                "one group of a joint fit cannot be saved; pickle it, or save the table"
            )
        if data and not self.has_data:
            raise needs_data("saving with data=True")
        write_fit(self if data else self.without_data, path, force)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Fit:
        """Read a fit that `save` wrote, in this release or an earlier one.

        Parameters
        ----------
        path : str or path

        Returns
        -------
        Fit
        """
        return cls(**vars(read_fit(path)))
