"""Checks of the words and ids in a reply."""

import re
from collections.abc import Iterator
from functools import lru_cache

from modeltap.checks.subject import Subject, fold, plain, unemphasised, views, without_asterisks
from modeltap.checks.verdict import NO_ANSWER_YET, PASSED, Verdict, failed_on
from modeltap.config.checks import ForbiddenTerms, GroundedIds, MustMention, PersonalData
from modeltap.patterns import compiled
from modeltap.privacy import personal_data

_ALPHANUMERIC = frozenset(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
# From Thai on, scripts mostly put no spaces between words, so a term can start anywhere.
_FIRST_UNSPACED = "\u0e00"
_FEW_IDS = 20
_LONG_NUMBER = re.compile(r"[0-9](?:[ .()/-]{0,3}+[0-9]){8,}+")
_NOT_DIGITS = re.compile(r"[^0-9]+")


def grounded_ids(check: GroundedIds, subject: Subject) -> Verdict:
    output = without_asterisks(subject.output(reasoning=check.reasoning))
    mentioned = _bare_ids(check.pattern, output)
    if subject.allowed_ids is not None:
        known = set(subject.allowed_ids)
        if not known.issuperset(mentioned):
            known.update(map(unemphasised, subject.allowed_ids))
        reason = "The reply has an id that is not allowed for this call"
    else:
        known = _ids_in_request(check.pattern, mentioned, subject)
        reason = "The reply has an id that is not in the request"
    return failed_on([found for found in mentioned if found not in known], reason)


def forbidden_terms(check: ForbiddenTerms, subject: Subject) -> Verdict:
    output = subject.output(reasoning=check.reasoning)
    texts = list(views(subject.folded(output))) if check.terms else []
    found = [term for term in check.terms if _has_term(texts, term)]
    if check.pattern:
        matches = (compiled(check.pattern).search(text.encode()) for text in views(output))
        if match := next(filter(None, matches), None):
            found.append(match[0].decode(errors="replace"))
    return failed_on(found, "The reply has a forbidden term")


def must_mention(check: MustMention, subject: Subject) -> Verdict:
    if subject.outcome == "tool_call":
        return NO_ANSWER_YET
    wanted = [(term,) if isinstance(term, str) else term for term in check.terms]
    texts = [list(views(subject.folded(answer))) for answer in subject.answers]
    missing = [
        " or ".join(spellings)
        for spellings in wanted
        if not all(any(_has_term(text, term) for term in spellings) for text in texts)
    ]
    return failed_on(missing, "The reply leaves out a required term")


def no_personal_data(check: PersonalData, subject: Subject) -> Verdict:
    found = _personal(subject.output(reasoning=check.reasoning), check)
    if found and (check.allow or check.allow_from_request):
        request = subject.request_text if check.allow_from_request else ""
        found = _not_allowed(found, check, request)
    if not found:
        return PASSED
    kinds = ", ".join(dict.fromkeys(item.kind for item in found))
    # Quoting it would only copy it into one more place.
    return Verdict(False, f"The reply has personal data ({kinds})")


def _personal(text: str, check: PersonalData) -> list[personal_data.Finding]:
    return [item for view in views(text) for item in personal_data.find(view, check.kinds)]


def _not_allowed(
    found: list[personal_data.Finding], check: PersonalData, request: str
) -> list[personal_data.Finding]:
    entries = [plain(entry).strip() for entry in check.allow]
    sources = " ; ".join((*entries, request))
    allowed = {item.identity for item in _personal(sources, check)}
    allowed.update(entry.replace(" ", "").upper() for entry in entries)  # an IBAN in any case
    # A source needs no telling form. An identity leaves out the country code, so ends are compared.
    sizes = {len(item.identity) for item in found if item.identity.isdecimal()}
    for number in _LONG_NUMBER.findall(sources) if sizes else ():
        groups = _NOT_DIGITS.split(number)
        allowed.update(digits[-size:] for digits in ("".join(groups), *groups) for size in sizes)
    domains = tuple(f"@{entry.lstrip('*@').lower()}" for entry in entries)
    return [it for it in found if it.identity not in allowed and not it.identity.endswith(domains)]


def _ids_in_request(pattern: str, ids: list[str], subject: Subject) -> set[str]:
    if len(ids) > _FEW_IDS:
        return set(_bare_ids(pattern, subject.request_text))
    return {
        found
        for found in ids
        if any(_has_word(text, found) for text in views(subject.request_text))
    }


def _bare_ids(pattern: str, text: str) -> list[str]:
    """The distinct ids, each without emphasis."""
    ids = dict.fromkeys(found for view in views(text) for found in _ids(pattern, view))
    return list(dict.fromkeys(unemphasised(found) or found for found in ids))


def _ids(pattern: str, text: str) -> Iterator[str]:
    """Each match, grown to its whole word: BLD-1234 is not the id BLD-123."""
    data, reached = text.encode(), 0
    for match in compiled(pattern).finditer(data):
        start, end = match.span()
        if start == end or end <= reached:
            continue
        while start and data[start] in _ALPHANUMERIC and data[start - 1] in _ALPHANUMERIC:
            start -= 1
        while end < len(data) and data[end - 1] in _ALPHANUMERIC and data[end] in _ALPHANUMERIC:
            end += 1
        reached = end
        yield data[start:end].decode(errors="replace")


@lru_cache(maxsize=4096)
def _term(term: str) -> str:
    return fold(plain(term)) or term


def _has_term(texts: list[str], term: str) -> bool:
    return any(_has_word(text, _term(term)) for text in texts)


def _has_word(text: str, word: str) -> bool:
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        if not (
            _joined(text[start - 1 : start], word[0]) or _joined(word[-1], text[end : end + 1])
        ):
            return True
        start = text.find(word, start + 1)
    return False


def _joined(left: str, right: str) -> bool:
    return left.isalnum() and right.isalnum() and max(left, right) < _FIRST_UNSPACED
