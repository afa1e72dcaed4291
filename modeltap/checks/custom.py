"""Runs a user's own check, within its time limit."""

import threading
from concurrent.futures import Future

from modeltap.checks.subject import Subject
from modeltap.checks.verdict import Verdict
from modeltap.config.checks import PythonCheck
from modeltap.user_code import load_function

# A thread cannot be stopped, so functions that hang must not pile up without end.
_running = threading.BoundedSemaphore(64)


def users_function(check: PythonCheck, subject: Subject) -> Verdict:
    """The function gives True, False, None for "does not apply", or one of them and a reason."""
    function, answer = load_function(check.function), Future[object]()

    def run() -> None:
        try:
            answer.set_result(function(subject))
        except BaseException as error:
            answer.set_exception(error if isinstance(error, Exception) else RuntimeError())
        finally:
            _running.release()

    if not _running.acquire(timeout=check.timeout_seconds):
        raise TimeoutError
    threading.Thread(target=run, name=f"check {check.name}", daemon=True).start()
    given = answer.result(check.timeout_seconds)
    passed, why = given if isinstance(given, tuple) else (given, "")
    if passed is not None and not isinstance(passed, bool):
        raise TypeError
    reasons = {
        True: "",
        False: "The function failed the reply",
        None: "The function does not apply",
    }
    return Verdict(passed, reasons[passed], str(why)[:2000])
