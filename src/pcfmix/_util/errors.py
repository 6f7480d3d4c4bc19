"""The one error and the one warning."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_quiet = ContextVar("is_quiet", default=False)


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause."""


class FitWarning(UserWarning):
    """A fit was returned, with a caveat that is also in its `notes`."""


def warn_of(cautions: Iterable[str], stacklevel: int) -> None:
    """Give a `FitWarning` for each. `stacklevel` is as if the caller gave them itself."""
    if _is_quiet.get():
        return
    for caution in cautions:
        warnings.warn(caution, FitWarning, stacklevel=stacklevel + 1)


@contextmanager
def unwarned() -> Iterator[None]:
    """Silence `warn_of` on this thread. Python's filters would do so on all, and not safely."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
