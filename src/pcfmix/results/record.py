"""What a solver hands over: the fields of a `Fit`, and the two parts that are the solver's own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pcfmix._util.arrays import Floats, Immutable
from pcfmix._util.errors import InputError
from pcfmix.data.non_detects import Bounded
from pcfmix.model.mixture import Mixture
from pcfmix.model.model import Model
from pcfmix.model.prediction import Prediction
from pcfmix.notes import Note
from pcfmix.results.estimates import LEVEL, ByName, Common, normal_limits, table_of
from pcfmix.results.members import Saved
from pcfmix.results.peaks import Peaks

POOR_FIT = 0.001  # a p-value, so 1 clean sample in 1,000 is called a poor fit
Members = tuple[dict[str, object], dict[str, Floats]]  # of a saved fit: JSON facts, and arrays


class Assessment(ABC):
    """Errors, intervals and the verdict, found on demand. Arrays are laid out as `Model` says."""

    errors: Floats
    unresolved: Set[int]
    is_normal = False  # whether `limits` are `normal_limits`
    is_even = False  # as they take it
    stretches: Floats | None = None  # likewise
    printed_stretches: Floats | None = None

    @abstractmethod
    def limits(self, level: float) -> Floats:
        """A table with a last axis for the lower and the upper limit."""

    def printed_limits(self) -> Floats:
        return self.limits(LEVEL)

    @abstractmethod
    def notes(self) -> list[Note]: ...

    def extremes(self) -> list[Floats] | None:
        """Mixtures on the edge of the 95% region, for plans: their parameters, or for a table their
        means. None if there is no such edge, as with a spare component.
        """
        return None

    def unproven(self) -> list[Unproven] | None:
        """If that is judged from more than the fit's own data."""
        return None

    def p_value(self, larger: Self) -> float | None:
        """The bootstrap test against a fit with one more component, if this solver has one."""
        return None

    def is_quick_to_test(self) -> bool:
        return False


class ByErrors(Assessment):
    """One whose limits can follow from its table and errors."""

    model: Model
    table: Any  # Floats, which may be worked out on first use

    def limits(self, level: float) -> Floats:
        return self._limits(level, self.stretches)

    def printed_limits(self) -> Floats:
        is_plain = self.stretches is None
        return self.limits(LEVEL) if is_plain else self._limits(LEVEL, self.printed_stretches)

    def _limits(self, level: float, stretches: Floats | None) -> Floats:
        found = self.model, self.table, self.errors, self.unresolved
        return normal_limits(*found, level, self.is_even, stretches)


@dataclass(eq=False)
class StoredAssessment(ByErrors):
    """Findings that outlast the data. Limits that are not normal ones are kept at 95% alone."""

    model: Model
    table: Floats
    errors: Floats
    unresolved: Set[int]
    sentences: tuple[Note, ...]
    ends: list[Floats] | None
    intervals: Floats | None  # the limits, and then those that are printed
    is_even: bool = False
    stretches: Floats | None = None
    printed_stretches: Floats | None = None

    def __post_init__(self) -> None:
        self.is_normal = self.intervals is None

    @classmethod
    def of(cls, found: Assessment, model: Model, table: Floats) -> Self:
        kept = None if found.is_normal else np.stack([found.limits(LEVEL), found.printed_limits()])
        return cls(
            model=model,
            table=table,
            errors=found.errors,
            unresolved=frozenset(found.unresolved),
            sentences=tuple(found.notes()),
            ends=found.extremes(),
            intervals=kept,
            is_even=found.is_even,
            stretches=found.stretches,
            printed_stretches=found.printed_stretches,
        )

    def limits(self, level: float) -> Floats:
        if self.intervals is None:
            return super().limits(level)
        if level != LEVEL:
            raise needs_data(f"an interval at a level other than {LEVEL}")
        return self.intervals[0]

    def printed_limits(self) -> Floats:
        return super().printed_limits() if self.intervals is None else self.intervals[1]

    def notes(self) -> list[Note]:
        return list(self.sentences)

    def extremes(self) -> list[Floats] | None:
        return self.ends


class Unproven(NamedTuple):
    """Components that are resolved only if their family is the populations' true shape."""

    components: tuple[int, ...]
    note: Note


class Part(NamedTuple):
    """Some of the rows, which are no one component's."""

    title: str
    size: float
    is_within: bool = False  # whether the components' shares include them


class Curves(NamedTuple):
    """Data that are drawn as points, which may be none, under a fit that is drawn at `places`."""

    x: Floats
    y: Floats
    residuals: Floats  # in units of the noise
    places: Floats
    parts: Floats  # a row for each component, and last for the baseline


class FittedData(ABC):
    """The data as a fit holds them. Each kind is listed in `file_format.KINDS`."""

    noun: ClassVar[str]  # for one of them

    @abstractmethod
    def entropy(self, fit: FitRecord) -> float:
        """Of their assignment to the components."""

    @abstractmethod
    def without_values(self, fit: FitRecord) -> Self:
        """What a stored fit keeps of them."""

    @abstractmethod
    def members(self) -> Members: ...

    @classmethod
    @abstractmethod
    def from_members(cls, saved: Saved, mixture: Mixture) -> Self: ...

    @property
    def rows(self) -> Floats:
        raise AttributeError("only a fit of several columns has rows")

    @property
    def prediction(self) -> Prediction:
        raise AttributeError("only a fit of one column of values has a prediction")

    def reassessed(self, model: Model, stored: StoredAssessment) -> Assessment:
        """For a fit that was saved with its data, which may allow more than was stored."""
        return stored

    @property
    def has_sampling_weights(self) -> bool:
        return False

    def error_ratios(self, fit: FitRecord) -> Floats:
        """For sampling weights, the sandwich's errors over the usual ones, as a table."""
        raise NotImplementedError

    def seen_weights(self, fit: FitRecord) -> Floats:
        """Each component's share of the rows that the components gave."""
        return fit.mixture.weights

    def parts(self, fit: FitRecord) -> list[Part]:
        """The pile-ups, for the table of shares."""
        return []

    def goodness_of_fit(self, fit: FitRecord) -> float | None:
        return None

    def mode_count(self, fit: FitRecord) -> int:
        return len(fit.mixture.modes())

    def peaks(self, fit: FitRecord, stderr: ByName) -> Peaks | None:
        return None

    def unproven(self, fit: FitRecord, peaks: Peaks) -> list[Unproven]:
        """Among the components that the solver's own tests resolve."""
        return []

    def notes(self, fit: FitRecord, is_poor: bool) -> list[Note]:
        """On how they depart from the fit."""
        return []

    def log_terms(self, fit: FitRecord, rows: Bounded, errors: Floats) -> Floats:
        """The log of each component's term in the whole model, and last of all the other terms
        together: (k + 1, rows). They are NaN for a row with no value.
        """
        raise InputError(f"a {self.noun} is not assigned to a component")

    def filled(self, fit: FitRecord, values: Floats, posteriors: Floats) -> Floats:
        """Rows with each missing cell replaced by its mean, given the rest."""
        return np.where(np.isnan(values), fit.mixture.weights @ fit.mixture.means, values)

    def curves(self, fit: FitRecord) -> Curves | None:
        """Their picture, unless they are drawn as a histogram or as rows."""
        return None

    def facts(self, fit: FitRecord) -> dict[str, object]:
        """Their entries in `Fit.to_dict()`."""
        return {}


class Findings(NamedTuple):
    """The properties of a `Fit` that are worked out from its data."""

    icl: float
    goodness_of_fit: float | None
    mode_count: int
    notes: tuple[Note, ...]
    found_peaks: Peaks | None
    unproven: frozenset[int]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitRecord(Immutable):
    mixture: Mixture
    model: Model
    n: float
    loglik: float
    parameter_count: float  # for the shrunk shape, the number that gives its BIC
    data: FittedData
    assessment: Assessment
    remarks: tuple[Note, ...]  # the notes that were known when the fit was made
    method: str = "likelihood"
    converged: bool = True
    derived: Floats | None = None  # a column for each of `model.derived` that the mixture lacks
    common: Mapping[str, Common] = field(default_factory=dict)
    counts_set_aside: tuple[tuple[str, float], ...] = ()
    n_aside: float = 0.0  # those of `n` that are ties or outliers
    repeats: float = 1.0  # how many times a typical row occurs with no rounding to explain it
    background: float = 0.0
    names: tuple[str, ...] | None = None
    k_was_chosen: bool = False
    is_joint: bool = False  # whether other groups' data helped to place the components
    findings: Findings | None = None  # in place of the data

    @cached_property
    def _table(self) -> Floats:
        table = table_of(self.model, self.mixture)
        return table if self.derived is None else np.hstack([table, self.derived])

    @property
    def used(self) -> float:
        """The effective count of the rows that the components and the background gave."""
        return (self.n - self.n_aside) / self.repeats

    @property
    def effective_bic(self) -> float:
        """With copies counted once."""
        return (
            self.parameter_count * math.log(self.n / self.repeats) - 2 * self.loglik / self.repeats
        )

    @property
    def bic(self) -> float:
        """-2 loglik + (estimated parameters) · log n. Lower is better."""
        return -2 * self.loglik + self.parameter_count * math.log(self.n)


def verdicts_of(k: int, unresolved: Set[int], unproven: Set[int], family: str) -> tuple[str, ...]:
    return tuple(
        "no" if j in unresolved else f"if {family}" if j in unproven else "yes" for j in range(k)
    )


def entropies(responsibilities: Floats) -> Floats:
    return -(responsibilities * np.log(responsibilities + 1e-300)).sum(axis=1)


def needs_data(what: str) -> InputError:
    return InputError(
        f"{what} needs the data, which a pickled or saved fit does not hold; work it out "
        "before pickling, store the fit with save(path, data=True), or fit again"
    )
