"""End at once on a signal. An exception would wait for threads, and libraries garble it."""

import os
import signal
import socket
import threading
import time

from pcfmix.base.atomic import discard_scratch

_PATIENCE = 0.3  # seconds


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
