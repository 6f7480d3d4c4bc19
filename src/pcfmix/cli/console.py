"""The person at the terminal: messages to stderr, results to stdout, and Ctrl-C."""

import json
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from pcfmix._util.atomic import discard_scratch
from pcfmix._util.errors import FitWarning, InputError
from pcfmix._util.progress import StatusLine
from pcfmix.results.display import Displayed, printable
lazy from pcfmix._compiled.jit import on_first_compile

_status_line = StatusLine()
_PATIENCE = 0.3  # seconds for the handler to run by itself; chosen by hand


def say(message: str) -> None:
    """Print one line. Control characters from a user's file are shown, not obeyed."""
    status("")
    print(printable(message), file=sys.stderr)


def status(message: str) -> None:
    """At a terminal, show a line until the next message replaces it."""
    if (message or _status_line.text) and sys.stderr.isatty():
        _status_line.show(printable(message))


def show(result: Displayed, as_json: bool) -> None:
    text = json.dumps(result.to_dict(), allow_nan=False) if as_json else _readable(str(result))
    status("")
    print(text, flush=True)


def _readable(text: str) -> str:
    """For an output that has no ±. The columns of a table stay in line."""
    has_sign = "±".encode(sys.stdout.encoding or "utf-8", "ignore")
    return text if has_sign else text.replace(" ± ", "+/-").replace("±", "+/-")


@contextmanager
def reporting() -> Iterator[None]:
    """Announce compiling, and exit with 2 on bad input or a lack of room."""
    notice = "Compiling for this machine. This happens once, and can take 30 seconds."
    try:
        with on_first_compile(lambda: say(notice)), warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # each is printed as a note
            yield
        return
    except (InputError, OSError) as error:  # the latter such as a full disk behind stdout
        say(f"Error: {error}")
    except MemoryError:
        say("Error: there is not enough memory for these data with these options")
    raise typer.Exit(2)


def stop_on_signals() -> None:
    handled = set()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE"):
        number = getattr(signal, name, None)
        # Under nohup, a hang-up is to be ignored.
        if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
            signal.signal(number, _stop)
            handled.add(number)
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())
    threading.Thread(target=_stand_in, args=(heard, handled), daemon=True).start()


def _stand_in(heard: socket.socket, handled: set[int]) -> None:
    """Python runs no handler during a long library call, such as the compiler's."""
    for (number,) in iter(lambda: heard.recv(1), b""):
        if number in handled:
            time.sleep(_PATIENCE)
            _stop(number)


def _stop(number: int, _: object = None) -> None:
    discard_scratch()
    os._exit(128 + number)
