"""Pure functions of a call. The same one scores traffic, guards a reply and grades a replay."""

from modeltap.checks.running import Result, run_check
from modeltap.checks.subject import Prompt, Subject, subject_of
from modeltap.checks.verdict import Verdict

__all__ = ["Prompt", "Result", "Subject", "Verdict", "run_check", "subject_of"]
