"""Messages to the person at the terminal. They go to stderr, and results go to stdout."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from pcfmix.base.errors import FitWarning, InputError


def say(message: str) -> None:
    """Print one line. Control characters from a user's file are shown, not obeyed."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in message), file=sys.stderr)


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


@contextmanager
def reporting() -> Iterator[None]:
    """Run a command's work: announce compiling, and turn bad input into exit code 2."""
    from pcfmix.base.jit import on_first_compile  # numba is slow to import

    notice = "Compiling for this machine. This happens once, and can take 20 seconds."
    try:
        with on_first_compile(lambda: say(notice)), warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # each is printed as a note
            yield
    except InputError as error:
        say(f"Error: {error}")
        raise typer.Exit(2) from None
