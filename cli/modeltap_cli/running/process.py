"""Runs the command so that signals and the exit status are as they would be without modeltap."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import FrameType
from typing import NoReturn
from urllib.parse import urlsplit

from modeltap_cli.terminal import note

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_FORWARDED = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def bypassing(environment: Mapping[str, str], urls: Sequence[str]) -> dict[str, str]:
    """NO_PROXY for `urls`, or an outbound proxy would get their keys in the clear."""
    outbound = ("http_proxy", "https_proxy", "all_proxy")
    if not any(value for name, value in environment.items() if name.lower() in outbound):
        return {}
    hosts = dict.fromkeys(urlsplit(url).hostname or "" for url in urls)
    changes = {}
    for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
        given = (environment.get(name) or environment.get(other, "")).strip()
        changes[name] = given if given == "*" else ",".join(filter(None, (given, *hosts)))
    return changes


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        sys.exit(_not_started(command, error))


def supervise(
    command: Sequence[str], environment: Mapping[str, str], each_second: Callable[[], None]
) -> int:
    """The command's status, negative if a signal ended it."""
    # Warnings of the shipper would tear a full-screen program's display; the last word says them.
    logging.getLogger("modeltap_proxy").setLevel(logging.ERROR)
    started: list[subprocess.Popen[bytes]] = []
    early: list[int] = []

    def forward(number: int, frame: FrameType | None) -> None:
        if not started:
            early.append(number)
        elif not (number in _FROM_KEYBOARD and _is_foreground()):  # else it has had it too
            started[0].send_signal(number)

    # A signal that is ignored, as under nohup, must stay so for the command.
    heeded = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, forward) for number in heeded}
    try:
        started.append(subprocess.Popen(command, env=environment, close_fds=False))
        for pending in early:
            started[0].send_signal(pending)
        while True:
            with suppress(subprocess.TimeoutExpired):
                return started[0].wait(1)
            each_second()
    except OSError as error:
        return _not_started(command, error)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def exit_as(status: int) -> NoReturn:
    """A shell stops a loop only if the command died of Ctrl-C, so that is passed on as it was."""
    if -status in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE):
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _is_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as tty:  # noqa: PTH123
        return os.tcgetpgrp(tty.fileno()) == os.getpgrp()
    return False


def _not_started(command: Sequence[str], error: OSError) -> int:
    note(f"Error: Cannot run {command[0]}: {error.strerror}.")
    return 127 if isinstance(error, FileNotFoundError) else 126
