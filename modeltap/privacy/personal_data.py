"""Finds personal data that has a recognisable form. It does not find names or addresses."""

import ipaddress
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple, get_args

from modeltap.config.checks import PersonalKind

KINDS = get_args(PersonalKind)

_LETTER = "A-Za-zÀ-ÖØ-öø-ɏ"  # other scripts may run into an address without a space
# In text that quotes code or broken JSON, an escape such as \n is not part of the address.
_LOCAL_PART = re.compile(rf"(?!(?<=\\)[nrt])[{_LETTER}0-9](?:[{_LETTER}0-9._%+'-]|\\_)*+$")
_AT_SIGNS = ("@", "%40", "\\u0040")  # as a URL and JSON may spell it
_DOMAIN = re.compile(
    rf"(?:@|%40|\\u0040)((?:[{_LETTER}0-9-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}})(?![A-Za-z0-9-])"
)
# Models and word processors write numbers with these. Each stands for one plain character.
_PLAIN = (
    dict.fromkeys("\u00a0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\uff0d", "-")
    | {chr(0xFEE0 + ord(plain)): plain for plain in "0123456789@+"}  # full width
)
_TYPOGRAPHIC = re.compile(f"[{''.join(_PLAIN)}]")
_FILE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".tgz")  # as in logo@2x.png
_DIGIT = re.compile(r"[0-9]")
# Every other kind holds at least five digits close together, so only such spots are examined.
_CLUSTER = re.compile(r"[0-9](?:[ .()/A-Z-]{0,6}+[0-9]){4,}+")
_ISO_DATE = re.compile(r"[12][0-9]{3}-[01][0-9]-[0-3][0-9]")
_MARGIN = 10  # as in "gb29 nwbk 6016"
# Not inside a name or a longer number. An underscore may be emphasis, and a comma part of a list.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?<![A-Za-z0-9]_)(?<![0-9][.-])"
_END = r"(?!(?!x[0-9]{1,5}\b)_?[A-Za-z0-9]|[.-][0-9])"
# The kinds that can be spelt like one side of a decimal comma.
_LIKE_A_NUMBER = {"card": re.compile(r"[0-9]+"), "phone": re.compile(r"\+?[0-9 .]+")}
_WHOLE_PART = re.compile(r"(?<![0-9])[0-9]{1,3},(?=[0-9]$)")
_FRACTION = re.compile(r",[0-9]{1,3}(?![0-9-]|\.[0-9])")
# A further comma, or a line with nothing else on it, shows that a comma divides columns.
_IN_A_ROW = re.compile(r",#|#,(?! )|\n#(?:[\r\n]|$)")
# Bare digits are known by the words before them.
_BARE = re.compile(rf"{_START}(?:[0-9]{{9,12}}|[0-9]{{3}} [0-9]{{2}} [0-9]{{4}}){_END}")
_LABEL = re.compile(
    r"(?:(?<![a-z])|(?-i:(?<=[a-z0-9]{2})(?=[A-Z])(?!Cell)))"  # homePhone; not iPhone or tableCell
    r"(?:(?P<ssn>ssns?|social[ _-]?security)|(?P<phone>(?:tele|cell)?phones?|tel|mobile|cell|fax))"
    r"(?:[ _-]?(?:numbers?|num|no))?(?: is)?[\W_]{0,6}$",
    re.IGNORECASE,
)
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
    code = text.replace(" ", "").upper()
    number = "".join(str(int(character, 36)) for character in code[4:] + code[:4])
    return code if len(code) >= 15 and int(number) % 97 == 1 else None


def _phone(text: str) -> str | None:
    digits = _digits(text)
    # The last digits are the same with and without a country code.
    return digits[-9:] if 9 <= len(digits) <= 15 else None


def _ip_address(text: str) -> str | None:
    try:
        is_host = not text.endswith(".0")  # else a network, or a version such as 120.0.0.0
        return text if is_host and ipaddress.ip_address(text).is_global else None
    except ValueError:
        return None


_DATE_OR_ZIP = r"\d\d[/-](?:\d\d[/-])?(?:19|20)\d\d\b|\d{5}-\d{4}\b"
_PHONE = (
    r"(?:\+|00(?=[1-9]\d{0,2} ))[1-9]\d{0,2}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,13}"  # abroad
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d(?:[.-]| (?=[2-9])))\d{3}[ .-]\d{4}"  # North American
    rf"|(?!{_DATE_OR_ZIP})\(?0[1-9]\d{{0,3}}\)?[ /-]\d{{2,8}}(?:[ -]\d{{2,4}}){{0,3}}"  # national
    r"|0[1-9](?:\.\d\d){4}"  # French
)
# Only its country's length tells where an IBAN ends and an amount or a bank's code begins.
_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK|FI|FK|FO|GL|NL|SD",
    19: "MK|SI",
    20: "AT|BA|EE|KZ|LT|LU|MN|XK",
    21: "CH|HR|LI|LV",
    22: "BG|BH|CR|DE|GB|GE|IE|ME|RS|VA",
    23: "AE|GI|IL|IQ|OM|SO|TL",
    24: "AD|CZ|ES|MD|PK|RO|SA|SE|SK|TN|VG",
    25: "LY|PT|ST",
    26: "IS|TR",
    27: "BI|DJ|FR|GR|IT|MC|MR|SM",
    28: "AL|AZ|BY|CY|DO|GT|HN|HU|LB|NI|PL|SV",
    29: "BR|EG|PS|QA|UA",
    30: "JO|KW|MU|YE",
    31: "MT|SC",
    32: "LC",
    33: "RU",
}
_KNOWN_IBAN = "|".join(
    rf"(?:{countries})\d\d(?: ?[A-Z0-9]{{4}}){{{length // 4 - 1}}}"
    + (f" ?[A-Z0-9]{{{length % 4}}}" if length % 4 else "")
    for length, countries in _IBAN_COUNTRIES.items()
)
_IBAN = (
    r"(?=[A-Za-z]{2}\d\d)(?![a-f]{2}\d{2,30}+[a-f][0-9a-f]{0,30}+\b)"  # not a hash
    rf"(?:(?i:{_KNOWN_IBAN})|[A-Z]{{2}}\d\d(?: ?[A-Z0-9]{{4}}){{2,7}}(?: ?\d{{1,3}})?)"
)
# In order of precedence, where two overlap.
_NUMBERED: tuple[tuple[str, re.Pattern[str], Callable[[str], str | None]], ...] = tuple(
    (kind, re.compile(f"{_START}(?:{pattern}){_END}", re.ASCII), identify)
    for kind, pattern, identify in (
        ("iban", _IBAN, _iban),
        ("card", r"\d{14,19}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})", _card),
        ("ssn", r"(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}", _digits),
        ("ip_address", r"\d{1,3}(?:\.\d{1,3}){3}", _ip_address),
        ("phone", _PHONE, _phone),
    )
)


def find(text: str, kinds: Collection[str] = KINDS) -> list[Finding]:
    """In order, and never overlapping."""
    if not text.isascii():
        text = _TYPOGRAPHIC.sub(lambda character: _PLAIN[character[0]], text)
    found: list[Finding] = []
    for finding in sorted((*_emails(text), *_numbered(text)), key=lambda each: each.start):
        if not found or finding.start >= found[-1].end:
            found.append(finding)
    return [finding for finding in found if finding.kind in kinds]


def may_hold_any(text: str) -> bool:
    """A quick test that `find` could find something."""
    if any(map(text.__contains__, _AT_SIGNS)) or _CLUSTER.search(text):
        return True
    return not text.isascii() and _TYPOGRAPHIC.search(text) is not None


def _emails(text: str) -> Iterator[Finding]:
    for domain in _DOMAIN.finditer(text) if any(map(text.__contains__, _AT_SIGNS)) else ():
        local = _LOCAL_PART.search(text, max(domain.start() - 64, 0), domain.start())
        if local and local[0] != "git" and not domain[0].lower().endswith(_FILE_ENDINGS):
            name = local[0].replace("%2B", "+").replace("\\", "")
            yield Finding("email", local.start(), domain.end(), f"{name}@{domain[1]}".lower())


def _is_in_decimal(kind: str, match: re.Match[str]) -> bool:
    """As in "p = 0,4111111111111111", but not in the CSV row "7,4111111111111111,NY"."""
    if kind not in _LIKE_A_NUMBER or not _LIKE_A_NUMBER[kind].fullmatch(match[0]):
        return False
    text, (start, end) = match.string, match.span()
    if whole := _WHOLE_PART.search(text, max(start - 4, 0), start + 1):
        start = whole.start()
    elif kind == "phone" and (fraction := _FRACTION.match(text, end)):
        end = fraction.end()
    else:
        return False
    return not _IN_A_ROW.search(f"{text[start - 1 : start]}#{text[end : end + 2]}")


def _numbered(text: str) -> Iterator[Finding]:
    for cluster in _CLUSTER.finditer(text):
        if len(cluster[0]) == 10 and _ISO_DATE.match(cluster[0]):  # the commonest by far
            continue
        start, end = max(cluster.start() - _MARGIN, 0), cluster.end() + _MARGIN
        for kind, pattern, identify in _NUMBERED:
            for match in pattern.finditer(text, start, end):
                if match.start() >= cluster.end():  # the next cluster, which `end` may cut short
                    break
                if (identity := identify(match[0])) and not _is_in_decimal(kind, match):
                    yield Finding(kind, match.start(), match.end(), identity)
        for match in _BARE.finditer(text, start, end):
            label = _LABEL.search(text, max(match.start() - 40, 0), match.start())
            if label and label.lastgroup:
                yield Finding(label.lastgroup, *match.span(), _digits(match[0])[-9:])
