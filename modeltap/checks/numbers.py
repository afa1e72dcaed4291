"""A heuristic: each number, date and time in the reply must have a source in the request."""

from modeltap.checks.quantities import Mention, Reading, mentions
from modeltap.checks.subject import Subject, plain
from modeltap.checks.verdict import Verdict, failed_on
from modeltap.config.checks import GroundedNumbers


def grounded_numbers(check: GroundedNumbers, subject: Subject) -> Verdict:
    said = plain("\n".join(choice.text for choice in subject.choices))
    claims = {claim.readings: claim for claim in mentions(said, claims_only=True)}
    if not claims:
        return Verdict(True)
    wanted = {reading for readings in claims for reading in readings}
    known: set[Reading] = set()
    for source in mentions(subject.request_text):
        known.update(source.readings, source.parts)
        if wanted <= known:
            break
    invented = [claim.text for claim in claims.values() if not _has_source(claim, known)]
    return failed_on(invented, "The reply has a number or date with no source in the request")


def _has_source(claim: Mention, known: set[Reading]) -> bool:
    # "100 200" may be one number or two.
    is_row = " " in claim.text and claim.text.replace(" ", "").isdecimal()
    return not known.isdisjoint(claim.readings) or (is_row and claim.parts <= known)
