"""Replaces personal data in text with made-up values of the same form.

A model treats "person1@masked.example" as it treated the real address; given "[EMAIL]", it may
ask for a valid one, and the replay would measure the masking.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from urllib.parse import quote

from modeltap.privacy import personal_data
from modeltap.privacy.personal_data import Finding

USER_ID = "user_id"
_CONTACTS = ("email", "phone")
# A shorter id, or a plain word, could as well be a quantity or ordinary prose.
_DISTINCTIVE = re.compile(r"(?=.*[\d_@-]).{6,}|(?=.*\d)(?=.*[A-Za-z]).{4,}", re.DOTALL)
_DIGIT_RUN = re.compile(r"(?<![\w.-])\+?\d(?:[ .-]?\d){8,18}(?![\w]|[.-]\d)", re.ASCII)
_NOT_DIGIT = re.compile(r"\D")


def _card(number: int) -> str:
    start = f"4000 0000 {number // 1000:04} {number % 1000:03}"
    return next(
        card for last in range(10) if personal_data.find(card := f"{start}{last}", ["card"])
    )


def _iban(number: int) -> str:
    account = f"{number:018}"
    return f"DE{98 - int(f'{account}131400') % 97:02}{account}"  # 1314 spells DE


# From ranges that are reserved, or never issued.
_MAKERS: dict[str, Callable[[int], str]] = {
    "email": lambda number: f"person{number}@masked.example",
    "phone": lambda number: f"{202 + number // 100}-555-01{number % 100:02}",
    "card": _card,
    "iban": _iban,
    "ssn": lambda number: f"900-00-{number:04}",
    "ip_address": lambda number: f"198.18.{number // 256 % 256}.{number % 256}",
    USER_ID: lambda number: f"user-{number}",
}


class StandIns:
    """Show it every text of a case with `learn` before the first `replace`.

    A tool's arguments often spell a value in a way that would not be recognised alone.
    """

    def __init__(self) -> None:
        self.counts = Counter[str]()  # different values, by kind
        self.kept: set[tuple[str, str]] = set()
        self._given: dict[tuple[str, str], str] = {}
        self._findings: dict[str, list[Finding]] = {}
        self._users: dict[str, re.Pattern[str]] = {}
        self._unmet: set[str] = set()  # users who are only a label of the case so far

    @property
    def found(self) -> Counter[str]:
        """The different values that the case itself holds, by kind."""
        return self.counts - Counter({USER_ID: len(self._unmet)})

    def label(self, user_id: str) -> None:
        """A user whom the case is of, and may never name."""
        self.user(user_id)
        self._unmet.add(user_id)

    def user(self, user_id: str, *, in_text: bool = True) -> str:
        if in_text and _DISTINCTIVE.fullmatch(user_id):
            self._users[user_id] = re.compile(rf"(?<![^\W_]){re.escape(user_id)}(?![^\W_])")
        self._unmet.discard(user_id)
        return self._stand_in(USER_ID, user_id)

    def keep(self, text: str) -> str:
        """Exempts its addresses and phone numbers that were not learnt yet, and gives it back."""
        found = {
            (each.kind, each.identity)
            for each in personal_data.find(text)
            if each.kind in _CONTACTS
        }
        self.kept |= {value for value in found if value not in self._given}
        return text

    def learn(self, text: str) -> str:
        """Gives the text back as it is."""
        if text not in self._findings:
            self._findings[text] = [
                f for f in personal_data.find(text) if (f.kind, f.identity) not in self.kept
            ]
            for finding in self._findings[text]:
                self._stand_in(finding.kind, finding.identity)
            for user in self._unmet & self._users.keys():
                if self._users[user].search(text):
                    self._unmet.remove(user)
        return text

    def replace(self, text: str) -> str:
        self.learn(text)
        if not self._given:
            return text
        findings = sorted((*self._findings[text], *self._known(text)), key=lambda f: f.start)
        pieces, position = [], 0
        for kind, start, end, identity in findings:
            if start >= position:
                spelt = _spelt_like(text[start:end], kind, self._given[kind, identity])
                pieces += [text[position:start], spelt]
                position = end
        return "".join([*pieces, text[position:]])

    def _stand_in(self, kind: str, identity: str) -> str:
        if (kind, identity) not in self._given:
            self.counts[kind] += 1
            number = self.counts[kind]
            is_numeric = kind == USER_ID and identity.isdecimal()
            self._given[kind, identity] = f"9{number:06}" if is_numeric else _MAKERS[kind](number)
        return self._given[kind, identity]

    def _known(self, text: str) -> Iterator[Finding]:
        """Other spellings of the values that were found elsewhere."""
        for pattern in self._users.values():
            yield from (
                Finding(USER_ID, *found.span(), found[0]) for found in pattern.finditer(text)
            )
        if self.counts["phone"] or self.counts["ssn"] or self.counts["card"]:
            for run in _DIGIT_RUN.finditer(text):
                digits = _NOT_DIGIT.sub("", run[0])
                for key in (("card", digits), ("ssn", digits), ("phone", digits[-9:])):
                    if key in self._given:
                        yield Finding(key[0], *run.span(), key[1])


def _spelt_like(original: str, kind: str, stand_in: str) -> str:
    if kind == "email" and "@" not in original:
        return quote(stand_in)
    if kind not in ("phone", "card", "ssn"):
        return stand_in
    spelt = f"+1 {stand_in}" if original.startswith("+") else stand_in
    return re.sub("[ -]", "", spelt) if original.lstrip("+").isdigit() else spelt
