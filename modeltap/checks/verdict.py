"""What a check says."""

from collections.abc import Sequence

from msgspec import Struct

_MOST_QUOTED = 10
_LONGEST_QUOTE = 200


class Verdict(Struct, frozen=True):
    passed: bool | None  # None: the check does not apply to this reply
    reason: str = ""  # never quotes the reply, so that it is safe beside a rejected one
    evidence: str = ""  # may quote it


PASSED = Verdict(True)
NO_ANSWER_YET = Verdict(None, "The reply calls a tool, so the answer is still to come")


def failed_on(found: Sequence[str], reason: str) -> Verdict:
    """Passes if nothing was found."""
    distinct = list(dict.fromkeys(found))
    if not distinct:
        return PASSED
    quoted = ", ".join(item[:_LONGEST_QUOTE] for item in distinct[:_MOST_QUOTED])
    more = len(distinct) - _MOST_QUOTED
    return Verdict(False, reason, f"{quoted} and {more} more" if more > 0 else quoted)
