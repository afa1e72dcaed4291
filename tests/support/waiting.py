"""Waiting for what happens in another process."""

import socket
import time


def eventually(probe, seconds=45):
    """The first true value of `probe()`, which may also fail an assertion until then."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := probe():
                return value
            failure = AssertionError(f"still {value!r} after {seconds} s")
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(0.05)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
