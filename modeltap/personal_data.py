"""Finds personal data that has a recognisable form. It does not find names or addresses."""

import ipaddress
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

KINDS = ("email", "phone", "card", "iban", "ssn", "ip_address")

_LOCAL_PART = re.compile(r"[A-Za-z0-9][A-Za-z0-9._%+'-]*$")
_DOMAIN = re.compile(r"@(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24}(?![A-Za-z0-9-])")
_FILE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")  # as in logo@2x.png
_DIGIT = re.compile(r"[0-9]")
# Every other kind holds at least five digits close together, so only such spots are examined.
_CLUSTER = re.compile(r"[0-9](?:[ .()/A-Z-]{0,6}+[0-9]){4,}+")
_MARGIN = 8
_START, _END = r"(?<![A-Za-z0-9_])(?<![0-9][.,-])", r"(?![A-Za-z0-9_]|[.,-][0-9])"
_CARD_PREFIX = re.compile(r"4|5[1-5]|2[2-7]|3[04-8]|6[0245]")


class Finding(NamedTuple):
    kind: str
    start: int
    end: int
    identity: str  # the same for every spelling of one value


def _digits(text: str) -> str:
    return "".join(_DIGIT.findall(text))


def _card(text: str) -> str | None:
    digits = _digits(text)
    doubled = (sum(divmod(int(d) * (1 + n % 2), 10)) for n, d in enumerate(reversed(digits)))
    return digits if _CARD_PREFIX.match(digits) and sum(doubled) % 10 == 0 else None


def _iban(text: str) -> str | None:
    code = text.replace(" ", "")
    number = "".join(str(int(character, 36)) for character in code[4:] + code[:4])
    return code if len(code) >= 15 and int(number) % 97 == 1 else None


def _phone(text: str) -> str | None:
    digits = _digits(text)
    # The last digits are the same with and without a country code.
    return digits[-9:] if 9 <= len(digits) <= 15 else None


def _ip_address(text: str) -> str | None:
    try:
        return text if ipaddress.ip_address(text).is_global else None
    except ValueError:
        return None


_PHONE = (
    r"\+[1-9]\d{0,2}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,13}"  # international
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])\d{3}[ .-]\d{4}"  # North American
    r"|\(?0[1-9]\d{0,3}\)?[ /-]\d{2,8}(?:[ -]\d{2,4}){0,3}"  # national, with a trunk prefix
)
# In order of precedence, where two overlap.
_NUMBERED: tuple[tuple[str, re.Pattern[str], Callable[[str], str | None]], ...] = tuple(
    (kind, re.compile(f"{_START}(?:{pattern}){_END}", re.ASCII), identify)
    for kind, pattern, identify in (
        ("iban", r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?\d{1,3})?", _iban),
        ("card", r"\d{14,19}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})", _card),
        ("ssn", r"(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}", _digits),
        ("ip_address", r"\d{1,3}(?:\.\d{1,3}){3}", _ip_address),
        ("phone", _PHONE, _phone),
    )
)


def find(text: str, kinds: Collection[str] = KINDS) -> list[Finding]:
    """In order, and never overlapping."""
    found: list[Finding] = []
    for finding in sorted((*_emails(text), *_numbered(text)), key=lambda each: each.start):
        if not found or finding.start >= found[-1].end:
            found.append(finding)
    return [finding for finding in found if finding.kind in kinds]


def _emails(text: str) -> Iterator[Finding]:
    for domain in _DOMAIN.finditer(text):
        local = _LOCAL_PART.search(text, max(domain.start() - 64, 0), domain.start())
        if local and not domain[0].lower().endswith(_FILE_ENDINGS):
            yield Finding("email", local.start(), domain.end(), (local[0] + domain[0]).lower())


def _numbered(text: str) -> Iterator[Finding]:
    for cluster in _CLUSTER.finditer(text):
        start, end = max(cluster.start() - _MARGIN, 0), cluster.end() + _MARGIN
        for kind, pattern, identify in _NUMBERED:
            for match in pattern.finditer(text, start, end):
                if identity := identify(match[0]):
                    yield Finding(kind, match.start(), match.end(), identity)
