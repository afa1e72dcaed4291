"""A heuristic: each number, date and time in the reply must have a source in the request."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal

from modeltap.checks.quantities import Mention, Reading, mentions
from modeltap.checks.subject import Subject
from modeltap.checks.verdict import NO_ANSWER_YET, PASSED, Verdict, failed_on
from modeltap.config.checks import GroundedNumbers
from modeltap.messages import ToolResult, text_or_json
from modeltap.privacy import personal_data

_DIGITS = re.compile(r"[0-9]+")
_CENTS = re.compile(
    r"""cents["']? ?[:=] ?["']?([0-9]{1,15})\b|(?<![0-9.,])([0-9]{1,15}) ?(?:cents?\b|¢)"""
)
_MOST_PHONES = 100  # each is looked for in the whole request
_ROW = re.compile(r"[0-9]+(?:[ /][0-9]+)+")  # "100 200" and "4/5" may be two numbers


def grounded_numbers(check: GroundedNumbers, subject: Subject) -> Verdict:
    said = "\n".join(subject.answers)
    claims = {(it.readings, it.is_rough): it for it in mentions(said, claims_only=True)}
    if not claims:
        if subject.outcome == "tool_call":
            return NO_ANSWER_YET
        return PASSED if said.strip() else Verdict(None, "The reply has no text")
    known: set[Reading] = set()
    waiting = [claim.readings for claim in claims.values()]
    for source in mentions(subject.request_text):
        known.update(source.readings, source.parts)
        while not known.isdisjoint(waiting[-1]):
            waiting.pop()
            if not waiting:
                return PASSED
    amounts = sorted(reading for reading in known if isinstance(reading, Decimal))
    known.update(_cents_as_units(subject))
    dialled = _groups_of_known_phones(said, subject.request_text)
    invented = [
        claim.text
        for claim in claims.values()
        if known.isdisjoint(claim.readings)
        and not (_ROW.fullmatch(claim.text) and claim.parts <= known)
        and not any(_is_restated(reading, claim.is_rough, amounts) for reading in claim.readings)
        and not dialled.issuperset(_groups(claim))
    ]
    return failed_on(invented, "The reply has a number or date with no source in the request")


def _is_restated(reading: Reading, is_rough: bool, amounts: list[Decimal]) -> bool:
    """Whether it is one of them rounded, as 21.5 and 1.5 million can be, or given in cents."""
    if not isinstance(reading, Decimal):
        return False
    exponent = int(reading.as_tuple().exponent)
    if not (exponent or is_rough):  # else a price of 29.99 would be a source for "30 days"
        return False
    half = Decimal(5).scaleb(exponent - 1)
    ranges = [(reading - half, reading + half)]
    if exponent == -2 and reading >= 1:
        ranges.append((reading * 100, reading * 100))
    places = ((bisect_left(amounts, low), high) for low, high in ranges)
    return any(place < len(amounts) and amounts[place] <= high for place, high in places)


def _cents_as_units(subject: Subject) -> Iterator[Decimal]:
    parts = (part for message in subject.messages for part in message.parts)
    # The request's text has a tool result's keys apart from their values.
    results = (text_or_json(part.response) for part in parts if isinstance(part, ToolResult))
    for text in map(str.lower, (subject.request_text, *results)):
        for field, spoken in _CENTS.findall(text) if "cent" in text or "¢" in text else ():
            yield Decimal(field or spoken).scaleb(-2)


def _groups_of_known_phones(said: str, request: str) -> set[str]:
    """A reply may group a phone number's digits in its own way."""
    phones = personal_data.find(said, ["phone"])[:_MOST_PHONES]
    digits = "".join(_DIGITS.findall(request)) if phones else ""
    spellings = (said[phone.start : phone.end] for phone in phones if phone.identity in digits)
    return set(_DIGITS.findall(" ".join(spellings)))


def _groups(claim: Mention) -> list[str]:
    return _DIGITS.findall(claim.text) or [claim.text]
