"""Finds key-shaped secrets in UTF-8 text, which may itself hold JSON with its escapes.

One pass finds every anchor, such as a key's prefix; only there does a pattern run. A pattern
either reads a bounded stretch or consumes what it reads, so time is linear.
"""

import re
from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

MASK = "[masked]"
_WINDOW = 1 << 16  # bounds the list of anchors held at once

# A word starts after anything but an ASCII letter or digit, or after an escape (\n, \u4f60, %20,
# a terminal colour). It does not start on an escape's own letter.
_START = (
    r"(?:(?<![A-Za-z0-9])(?!(?<=\\)[bfnrt])|(?<=\\[bfnrt])|(?<=\\u[0-9a-fA-F]{4})"
    r"|(?<=%[0-9a-fA-F]{2})|(?<=\[\dm)|(?<=[\[;]\d\dm))"
)
_END = r"(?![A-Za-z0-9])"
_NOT_A_BLOB = r"(?![\w+/-]{300})(?<![\w+/-]{300})"  # base64 spells a prefix by chance
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

# Anchors, and the whole key that begins at one of them.
_KEYS = {
    # OpenAI, Anthropic, OpenRouter, DeepSeek, LiteLLM and more; but not sk-learn-for-beginners.
    "sk-": r"sk-(?=(?:ant|proj|svcacct|admin|or|lf)-|[\w-]{0,99}?(?:[A-Z]|[a-z0-9]{16}))[\w-]{20,}",
    "sk_ rk_": r"[sr]k_(?:(?:live|test|prod)_[A-Za-z0-9]{16,}|[0-9a-f]{40,})",  # Stripe, ElevenLabs
    "gsk_ xai- pplx- hf_ r8_ npm_ whsec_": r"[a-z8]+[-_][A-Za-z0-9]{30,}",
    "nvapi- tvly- pcsk_ lsv2_": r"[a-z2]+[-_](?=[\w-]{0,99}?[A-Za-z0-9]{20})[\w-]{30,}",
    "AIza": r"AIza[\w-]{35,}",
    "GOCSPX-": r"GOCSPX-[\w-]{24,}",
    "AKIA ASIA": rf"A[KS]IA[A-Z0-9]{{16}}{_END}",
    "ghp_ gho_ ghu_ ghs_ ghr_": r"gh._[A-Za-z0-9]{30,}",
    "github_pat_": r"github_pat_[A-Za-z0-9]{20}\w{2,}",
    "glpat-": r"glpat-[\w-]{20,}(?:\.\w\w\.\w{9})?",
    "xox xapp-": r"(?:xox[abeprscd]|xapp)-\d[\w-]{14,}",
}
# These can be as long as a blob.
_LONG_KEYS = {
    # A JWT. Looking behind keeps one long word from being read again and again.
    "eyJ": r"(?<![\w-]{64})eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]{16,}+){0,2}",
    "ya29.": r"ya29\.[\w-][\w.-]{18,}[\w-]",
    "ABSK": r"ABSKQmVkcm9ja0FQSUtleS[A-Za-z0-9+/]{20,}=*",
    "bedrock-api-key-": r"bedrock-api-key-[A-Za-z0-9+/]{40,}=*",
    "pypi-AgE": r"pypi-AgE[\w-]{50,}",
}
# Many keys have no prefix, and only the name before them tells. The value must look random,
# so that `api_key = settings.openai_api_key` stays.
# Names are listed, as a cache key or a page token looks the same and a replay needs it.
_LABELS = {
    "key": (
        "api access secret account subscription private signing encryption master "
        "openai azure anthropic gemini mistral cohere"
    ),
    "secret": "api client app auth consumer jwt session signing webhook",
    "token": "api access auth authorization bearer bot refresh secret session github gitlab",
}
_AFTER_LABEL = "(?-i:(?<=_SECRET))|" + "|".join(
    f"(?<={noun})(?:"
    + "|".join(f"(?<={kind}{gap}{noun})" for kind in kinds.split() for gap in ("[ _-]", ""))
    + ")"
    for noun, kinds in _LABELS.items()
)
_AFTER_AUTHORIZATION = "|".join(
    rf"(?<=authorization\W{{{gap}}}{scheme})"
    for scheme in ("token", "key", "api-key")
    for gap in range(1, 13)  # quotes, and their escapes
)
_QUOTE = r"""(?:\\{0,7}+["'`])?+"""
_GAP = r"(?:[ \t*]|\\{1,4}t){0,8}+"  # with Markdown's bold
_TYPE = r": ?(?:\w{1,8}\[|&|Secret)?[Ss]tr(?:ing)?\]?(?: \| None)? ?="
_ASSIGNED = rf"{_QUOTE}\]?+{_GAP}(?:{_TYPE}|=>|=\\{{1,4}}u003[eE]|:=|[:=]){_GAP}{_QUOTE}"
_SLASH = r"\\{0,7}/"  # some encoders escape it, and JSON may lie within JSON
_BASE64 = rf"(?:[A-Za-z0-9+]|{_SLASH})"
_TOKEN = rf"(?P<secret>(?>(?:[\w~+-]|{_SLASH}|\.(?=[\w-])){{16,}})=*)"
_RANDOM = (
    rf"(?={_UUID}|[\w+/\\.-]{{0,64}}?(?:{_BASE64}{{32}}|[0-9a-f]{{20}}|\d{{8}}"
    r"|[a-z]\d+[A-Za-z]+\d|[A-Z]\d+[A-Za-z]|(?:[a-z]{1,2}[A-Z]{1,3}){3}))"
)
_NOT_A_NAME = (
    r"(?![A-Z]+_[A-Z0-9_]{1,64}\b|[a-z_]{1,64}\.[a-z_]{3}|[\w.]{1,64}\("
    r"|[A-Z]\w{1,64}Key(?:Types?)?\b)"  # a type, as in `private_key: Ed25519PrivateKey`
)
_NOT_WORDS = r"(?=[\w.~+/\\-]{0,64}?(?:\d|[a-z][A-Z]|[A-Za-z]{24}))"
_URL_USER = r"""(?>(?:[^\s/:"\\?#]|\\{1,4}u){0,256})"""
_NOT_A_PLACEHOLDER_OR_PORT = r"(?![$<{*]|%\(|%s@|\[masked]@|\d{1,5}[#,;)'])"
_PEM_LINE = rf"(?>{_BASE64}{{20,}})=*"
_NAMED = (
    r"(?i:[_-]?+(?:api)?+(?:key|token|ken|secret)(?![a-z]| [a-z]{1,15}+ )"
    rf"(?:(?={_ASSIGNED}[\w+/\\])(?:{_AFTER_LABEL})(?-i:{_ASSIGNED})"
    rf"|(?= [\w+/\\.-]{{16}})(?:{_AFTER_AUTHORIZATION}) ))"
    rf"{_NOT_A_NAME}{_RANDOM}{_TOKEN}"
)
_IN_CONTEXT = {
    # Prose is full of the bare lower-case words, so those are anchors only with a sign beside them.
    "_key _KEY -key ken: Key apikey KEY _token _TOKEN -token Token _secret _SECRET Secret": _NAMED,
    "Bearer bearer BEARER": rf"(?i:bearer) {_NOT_A_NAME}{_NOT_WORDS}{_TOKEN}",
    # Basic authentication, as a header's value; "Basic JavaScript" does not look random.
    "Basic": (
        r"""(?:(?<=: )|(?<=["']))Basic (?=[A-Za-z]{0,64}[\d=]|(?:[A-Za-z]{0,9}?[a-z][A-Z]){3})"""
        rf"(?P<secret>(?>{_BASE64}{{10,}})=*)(?![\w-])"
    ),
    # Cerebras, or any "sk-" key after an escape that ends in "c".
    "csk-": rf"(?:{_START}|c{_START}){_NOT_A_BLOB}(?P<secret>c?{_KEYS['sk-']})",
    # A password in a URL.
    r":// :\/\/ :\\/\\/": (
        rf":{_SLASH}{_SLASH}{_URL_USER}:{_NOT_A_PLACEHOLDER_OR_PORT}"
        r"""(?P<secret>(?:[^\s/"\\?]|\\{1,4}u){1,256})@(?=[\w\[${])"""
    ),
    "hooks.slack.com": (
        rf"hooks\.slack\.com{_SLASH}\w{{1,16}}{_SLASH}(?P<secret>T(?:\w|{_SLASH}){{30,200}})"
    ),
    # Lines may be numbered, indented or quoted, and the end may be cut off.
    "-----BEGIN": (
        r"(?s:(?P<secret>-----BEGIN[ A-Z0-9]{1,24}PRIVATE KEY(?: BLOCK)?-----"
        rf".{{0,160}}?{_PEM_LINE}(?>(?:(?>(?:\s|\\{{1,7}}[nrt])*).{{0,24}}?{_PEM_LINE})*)"
        r"(?:.{0,80}?-----END[ A-Z0-9]{1,40}-----|\s[A-Za-z0-9+/]+$)?))"
    ),
}
# JSON does not require these. Go's encoder escapes <, > and &, which hide no secret.
_NEEDLESS_ESCAPES = {r"\u002 \u003 \u004 \u005 \u006 \u007": r"\\u00(?!26|3[ceCE])"}


def _compile() -> tuple[list[bytes], list[re.Pattern[bytes]]]:
    sources = {
        **{at: f"{_START}{_NOT_A_BLOB}(?P<secret>{key})" for at, key in _KEYS.items()},
        **{at: f"{_START}(?P<secret>{key})" for at, key in _LONG_KEYS.items()},
        **_IN_CONTEXT,
        **_NEEDLESS_ESCAPES,
        "key: secret:": _NAMED,
    }
    pairs = [
        (anchor.encode(), re.compile(source.encode()))
        for anchors, source in sources.items()
        for anchor in anchors.split()
    ]
    return [anchor for anchor, _ in pairs], [pattern for _, pattern in pairs]


# The search uses SIMD, several times faster, for up to 64 anchors. Their order and first
# letters decide which share a filter: "ken:" for "token:", with two anchors last, measured fastest.
_ANCHORS, _PATTERNS = _compile()
_LONGEST_ANCHOR = max(map(len, _ANCHORS))
_find_anchors = BytesAhoCorasick(
    _ANCHORS, matchkind=MatchKind.LeftmostLongest, implementation=Implementation.DFA
).find_matches_as_indexes


def find_secrets(text: bytes) -> list[tuple[int, int]]:
    """Where each secret starts and ends, in order and without overlap."""
    return [found.span("secret") for found in _matches(text) if found.lastgroup == "secret"]


def may_hold_secret(data: bytes) -> bool:
    """Whether undecoded JSON has a secret, or an escape that could hide one."""
    if len(data) > _WINDOW:
        return any(_matches(data))
    for index, start, _ in _find_anchors(data):  # noqa: SIM110  (a generator costs as much again)
        if _PATTERNS[index].match(data, start):
            return True
    return False


def _matches(text: bytes) -> Iterator[re.Match[bytes]]:
    position = 0
    for offset in range(0, len(text), _WINDOW):
        for index, start, _ in _find_anchors(text[offset : offset + _WINDOW + _LONGEST_ANCHOR]):
            start += offset
            if start >= position and (found := _PATTERNS[index].match(text, start)):
                yield found
                position = found.end()
