"""Finds numbers, dates and times in text, whatever their spelling. English words only.

A spelling can be ambiguous, as 1.234 and 03/04/2027 are, so each mention has all its readings.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import compress, count
from typing import NamedTuple

Reading = Decimal | tuple[str | int | None, ...]

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_MONTH = "|".join((*_MONTH_NAMES.split(), "sept", *_MONTHS))
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_ONES += " fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_ONES.split())}
_WORDS |= {word: value * 10 for value, word in enumerate(_TENS.split(), 2)} | {"dozen": 12}
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9}  # as powers of ten
_SUFFIXES = _SCALES | {"k": 3, "m": 6, "bn": 9, "%": -2, "percent": -2}
# "One of these" and "two options" state no fact, but "two weeks" does.
_UNIT_NAMES = "percent minute hour day week month year dollar euro pound cent business working"
_COUNTED = {unit + plural for unit in _UNIT_NAMES.split() for plural in ("", "s")} | _SCALES.keys()
_NOT_LETTERS = bytes(c if chr(c).isalpha() and c < 128 else 32 for c in range(256))

_PLAIN = re.compile(r"\d+(?:\.\d+)?")
_GROUP_MARK = re.compile(r"[ ,.']")
_DIGIT = re.compile(r"[0-9]")
_MONTH_BEFORE = re.compile(rf"\b({_MONTH})\.? $")
_YEAR = r"(?:,? (?P<year>[12]\d{3})\b)?"
_DAY_AFTER_MONTH = re.compile(rf"(?P<day>\d\d?)(?:st|nd|rd|th)?\b(?![:.]\d){_YEAR}")
_MENTION = re.compile(
    rf"""
    (?P<iso>(\d{{4}})[-/.年](\d\d?)[-/.月](\d\d?))(?!\d)(?:t(?=\d\d:))?
  | (?P<numeric>(\d\d?)(?P<mark>[-/.])(\d\d?)(?P=mark)(\d{{4}}|\d\d))(?![.]?\d)
  | (?P<left>\d\d?)/(?P<right>\d\d?)(?![.,/]?\d)
  | (?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ -](?:of[ ])?(?P<month>{_MONTH})\b\.?
    (?:,?[ -](?P<year>[12]\d{{3}})\b)?
  | (?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::\d\d(?:\.\d+)?)?(?!\d)|(?=[ ]?[ap]\.?m\b))
    (?:[ ]?(?P<half>[ap])\.?m\b)?
  | (?P<digits>\d{{1,3}}(?:[ ']\d{{3}}(?!\d)){{1,8}}(?:[.,]\d{{1,20}})?
      | \d{{1,40}}(?:[.,]\d{{1,20}}){{0,8}})
    (?:(?P<short>(?:k|m|bn)\b|[ ]?%|[ ]percent\b)|[ ](?P<scale>hundred|thousand|million|billion)\b)?
    """,
    re.VERBOSE | re.ASCII,
)
# Digits that end a name, as in v2 and BLD-123, unless that name is a currency.
_NAME_BEFORE = r"(?<!\b(?:usd|eur|gbp|chf|inr|jpy))(?<!\brs)(?<=[a-z_])|(?<=[a-z]-)"
# As in [1], (2), "step 3" and a keycap emoji.
_LABEL = r"(?<=\[)\d\d?\]|(?<=\()\d\)|(?:(?<=\bstep )|(?<=\boption ))\d\d?\b|\d\ufe0f"
_NO_CLAIM = re.compile(f"{_NAME_BEFORE}|{_LABEL}")
# A leading zero, seconds, or an ISO date before it.
_24_HOUR_CLOCK = re.compile(r"0|\d\d:\d\d:\d\d|(?<=\d{4}-\d\d-\d\d[t ])\d\d")
_AFTER_WHOLE = re.compile(
    r" ?(?:(?P<degrees>°|degrees\b)"
    r"|(?:-|to|and|or|until) ?(?P<until>\d\d?)(?::\d\d)? ?(?P<half>[ap])\.?m\b)"
)
_HEDGE = re.compile(r"(?:\b(?:about|around|roughly|approximately|nearly|almost) |[~≈] ?)[$€£]?$")
_LIST_MARKER = re.compile(r"\d\d?[.)]\** ")


class Mention(NamedTuple):
    text: str
    readings: frozenset[Reading]
    parts: frozenset[Reading] = frozenset()  # it is a source for these too, as for a date's year
    is_rough: bool = False  # a whole number that may have been rounded


def mentions(text: str, *, claims_only: bool = False) -> Iterator[Mention]:
    """A list's numbering, digits in a name and "one of" are no claims."""
    text = text.lower()
    yield from _in_digits(text, claims_only)
    yield from _in_words(text, claims_only)


def _in_digits(text: str, claims_only: bool) -> Iterator[Mention]:
    position = 0
    while digit := _DIGIT.search(text, position):
        start = digit.start()
        before = text[max(start - 12, 0) : start]
        month = _MONTH_BEFORE.search(before) if before[-1:] == " " else None
        if month and (found := _DAY_AFTER_MONTH.match(text, start)):
            date = (found["year"], _MONTHS[month[1][:3]], found["day"])
            yield _date(month[0] + found[0], [date])
        else:
            found = _MENTION.match(text, start)
            assert found is not None
            is_numbering = before.rstrip(" #*>-")[-1:] in "\n" and _LIST_MARKER.match(text, start)
            if not (claims_only and (is_numbering or _NO_CLAIM.match(text, start))):
                mention = _time(found, claims_only) if found["hour"] else _read(found)
                is_whole = found[0].isdecimal()
                yield _in_context(mention, found, claims_only) if is_whole else mention
        position = found.end()


def _read(found: re.Match[str]) -> Mention:
    if digits := found["digits"]:
        values = _values(digits)
        power = _SUFFIXES.get((found["short"] or found["scale"] or "").strip(), 0)
        readings = {value.scaleb(power) for value in values} if power else values
        readings = readings | values if found["short"] else readings
        # It may also be a row of numbers, such as 100,200 in a CSV file, or end in 1234 as a card.
        pieces = digits.replace(",", " ").split() + ([digits[-4:]] if len(digits) > 9 else [])
        return Mention(
            found[0],
            frozenset[Reading](readings) or frozenset([("digits", digits)]),
            frozenset([Decimal(piece) for piece in pieces if _PLAIN.fullmatch(piece)]),
        )
    if found["left"]:
        left, right = found["left"], found["right"]
        date = _date(found[0], [(None, left, right), (None, right, left)])
        return date._replace(parts=frozenset([Decimal(left), Decimal(right)]))
    if found["month"]:
        return _date(found[0], [(found["year"], _MONTHS[found["month"][:3]], found["day"])])
    if found["iso"]:
        return _date(found["iso"], [(found[2], found[3], found[4])])
    first, second, year = found[6], found[8], found[9]
    year = year if len(year) == 4 else f"20{year}"
    return _date(found[0], [(year, first, second), (year, second, first)])


def _in_context(mention: Mention, found: re.Match[str], is_claim: bool) -> Mention:
    """What the words around a whole number add to it."""
    after = _AFTER_WHOLE.match(found.string, found.end())
    if after and after["until"] and int(found[0]) <= 12:
        hour = int(found[0]) % 12
        is_pm = (after["half"] == "p") == (hour <= int(after["until"]) % 12)  # 11-1 pm spans noon
        return mention._replace(readings=mention.readings | {("time", hour + 12 * is_pm, 0)})
    start = found.start()
    if is_claim and (
        (after and after["degrees"]) or _HEDGE.search(found.string, max(start - 16, 0), start)
    ):
        return mention._replace(is_rough=True)
    return mention


def _time(found: re.Match[str], is_claim: bool) -> Mention:
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    if found["half"]:
        hours = {hour % 12 + 12 * (found["half"] == "p")}
    elif hour > 12 or _24_HOUR_CLOCK.match(found.string, found.start()):
        hours = {hour % 24}
    else:  # a reply's 12:30 may restate 00:30, but a request's is no source for 12:30 am
        hours = {hour % 12 if is_claim else hour, hour % 12 + 12}
    times = frozenset[Reading](("time", each, minute) for each in hours)
    return Mention(found[0], times, frozenset([Decimal(hour)]))


def _date(text: str, dates: list[tuple[str | None, str | int, str]]) -> Mention:
    readings: set[Reading] = set()
    parts: set[Reading] = set()
    for year, month, day in dates:
        readings.add(("date", int(year) if year else None, int(month), int(day)))
        parts |= {("date", None, int(month), int(day)), Decimal(day), Decimal(year or day)}
    return Mention(text, frozenset(readings), frozenset(parts))


def _values(digits: str) -> set[Decimal]:
    """Its readings with a decimal point and with a decimal comma, where the grouping allows."""
    if digits.isdecimal():
        return {Decimal(digits)}
    values = set()
    for point in ".,":
        whole, _, fraction = digits.partition(point)
        groups = _GROUP_MARK.split(whole)
        # India groups by twos above the thousands.
        is_grouped = all(len(g) in (2, 3) for g in groups[1:]) and len(groups[-1]) == 3
        if (len(groups) == 1 or (is_grouped and groups[0] != "0")) and (
            fraction or "0"
        ).isdecimal():
            values.add(Decimal(f"{''.join(groups)}.{fraction or 0}"))
    return values


def _in_words(text: str, claims_only: bool) -> Iterator[Mention]:
    words = text.encode(errors="replace").translate(_NOT_LETTERS).decode().split()
    end = 0
    for start in compress(count(), map(_WORDS.__contains__, words)):
        is_idle = _WORDS[words[start]] <= 12 and _COUNTED.isdisjoint(words[start + 1 : start + 2])
        if start >= end and not (claims_only and is_idle):
            value, end = _spelt_number(words, start)
            yield Mention(" ".join(words[start:end]), frozenset([Decimal(value)]))


def _spelt_number(words: list[str], start: int) -> tuple[int, int]:
    """The value of the number words from `start`, and where they end."""
    total, group, end = 0, _WORDS[words[start]], start + 1
    while end < min(len(words), start + 20):
        word, previous = words[end], words[end - 1]
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * 10 ** _SCALES[word], 0
        elif word in _WORDS and (
            previous not in _WORDS or (_WORDS[previous] >= 20 and _WORDS[word] < 10)
        ):
            group += _WORDS[word]
        elif not (
            word == "and" and previous in _SCALES and set(words[end + 1 : end + 2]) & _WORDS.keys()
        ):
            break
        end += 1
    return total + group, end
