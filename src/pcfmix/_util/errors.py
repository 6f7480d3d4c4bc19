"""The one error and the one warning."""

import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause."""


class TextError(InputError):
    """Text where numbers belong. It may yet be non-detects."""


class FitWarning(UserWarning):
    """A fit was returned, with a caveat that is also in its `notes`."""


def warn_of(cautions: Iterable[str], stacklevel: int) -> None:
    """Give a `FitWarning` for each. `stacklevel` is as if the caller gave them itself."""
    for caution in cautions:
        warnings.warn(caution, FitWarning, stacklevel=stacklevel + 1)
