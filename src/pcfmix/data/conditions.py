"""The options that say how the data were measured."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pcfmix._util.errors import InputError
from pcfmix.data.gate import LARGEST_VALUE, OPEN, Limits, as_limits, as_numbers, is_number_between
from pcfmix.notes import listed

Each = Sequence[float | None]
Pair = tuple[float | None, float | None]


class Conditions(NamedTuple):
    window: Limits = OPEN
    censor: Limits = OPEN
    errors: Any = None
    background: str | None = None
    step: float | None = 0.0  # None is for finding it, and 0 for doing without
    finds_ties: bool = False
    are_errors_relative: bool = False  # whether each is to be taken as a share of its value
    row_limits: tuple[Any, Any] | None = None  # arrays with a censoring limit for each row, or None
    has_frequencies: bool = False  # whether weights are counts even if they are not whole

    @property
    def has_own_errors(self) -> bool:
        """Whether there is an error for each value. It converts no long list to find out."""
        return isinstance(self.errors, list | tuple) or bool(np.ndim(self.errors))


def as_conditions(
    window: Any = None,
    censor: Any = None,
    errors: Any = None,
    background: Any = "auto",
    step: Any = "auto",
    ties: Any = "auto",
) -> Conditions:
    row_limits = None
    if isinstance(censor, list | tuple) and len(censor) == 2 and any(map(np.ndim, censor)):
        low, high = (as_numbers(side, "censor") if np.ndim(side) else None for side in censor)
        row_limits, censor = (low, high), [None if np.ndim(side) else side for side in censor]
    seen, limits = as_limits(window, "window"), as_limits(censor, "censor")
    if not max(seen[0], limits[0]) < min(seen[1], limits[1]):
        raise InputError(f"window {window!r} and censor {censor!r} leave no value to be measured")
    if not (background is None or is_one_of(background, "auto", "flat", "smooth")):
        raise InputError(f"background must be 'auto', 'flat', 'smooth' or None, not {background!r}")
    if not (step is None or is_one_of(step, "auto") or is_number_between(step, 0, LARGEST_VALUE)):
        raise InputError(f"step must be 'auto', None or a positive number, not {step!r}")
    if not (ties is None or is_one_of(ties, "auto")):
        raise InputError(f"ties must be 'auto' or None, not {ties!r}")
    # Nothing beyond the window is seen, so a censoring limit there or farther out has no effect.
    limits = (
        limits[0] if limits[0] > seen[0] else -math.inf,
        (limits[1] if limits[1] < seen[1] else math.inf),
    )
    size = None if isinstance(step, str) else float(step or 0.0)
    return Conditions(
        seen, limits, errors, background, size, ties is not None, row_limits=row_limits
    )


def is_one_of(option: Any, *words: str) -> bool:
    return isinstance(option, str) and option in words


def as_word(option: Any, name: str, *words: str) -> str:
    if not is_one_of(option, *words):
        raise InputError(f"{name} must be {listed(map(repr, words), 'or')}, not {option!r}")
    return option
