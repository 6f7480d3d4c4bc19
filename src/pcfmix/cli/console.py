"""Messages to the person at the terminal. They go to stderr, and results go to stdout."""

import json
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from pcfmix.base.errors import FitWarning, InputError
from pcfmix.inference.views.display import printable

_on_screen: list[str] = []  # the characters of the status line


def say(message: str) -> None:
    """Print one line. Control characters from a user's file are shown, not obeyed."""
    status("")
    print(printable(message), file=sys.stderr)


def status(message: str) -> None:
    """At a terminal, show a line until the next message replaces it."""
    if (message or _on_screen) and sys.stderr.isatty():
        line = printable(message)[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line:<{len(_on_screen)}}\r", end="", file=sys.stderr, flush=True)
        _on_screen[:] = line


def show(result: Any, as_json: bool) -> None:
    text = json.dumps(result.to_dict(), allow_nan=False) if as_json else str(result)
    status("")
    print(text, flush=True)


@contextmanager
def reporting() -> Iterator[None]:
    """Announce compiling, and exit with 2 on bad input or a lack of room."""
    from pcfmix.base.jit import on_first_compile  # numba is slow to import

    notice = "Compiling for this machine. This happens once, and can take 20 seconds."
    try:
        with on_first_compile(lambda: say(notice)), warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # each is printed as a note
            yield
        return
    except InputError as error:
        say(f"Error: {error}")
    except MemoryError:
        say("Error: there is not enough memory for these data with these options")
    except OSError as error:  # such as a full disk behind stdout
        say(f"Error: {error}")
    raise typer.Exit(2)
