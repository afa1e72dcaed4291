"""Finds key-shaped secrets in UTF-8 text, which may itself hold JSON with its escapes.

One pass finds every anchor, such as a key's prefix; only there does a pattern run. A pattern
either reads a bounded stretch or consumes what it reads, so time is linear.
"""

import re

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

MASK = "[masked]"
_WINDOW = 1 << 16  # bounds the list of anchors held at once

# A word starts after anything but an ASCII letter or digit, or after an escape (\n, \u4f60, %20,
# a terminal colour). It does not start on an escape's own letter, or deep inside base64.
_START = (
    r"(?:(?<![A-Za-z0-9])(?!(?<=\\)[bfnrt])|(?<=\\[bfnrt])|(?<=\\u[0-9a-fA-F]{4})"
    r"|(?<=%[0-9a-fA-F]{2})|(?<=\[\dm)|(?<=[\[;]\d\dm))(?<![\w+/-]{64})"
)
_END = r"(?![A-Za-z0-9])"
_NOT_A_BLOB = r"(?![\w+/-]{300})"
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
    # A JWT.
    "eyJ": r"(?<![\w-][_-])eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]{16,}+){0,2}",
    "ya29.": r"ya29\.[\w-][\w.-]{18,}[\w-]",
    "ABSK": r"ABSKQmVkcm9ja0FQSUtleS[A-Za-z0-9+/]{20,}=*",
    "bedrock-api-key-": r"bedrock-api-key-[A-Za-z0-9+/]{40,}=*",
    "pypi-AgE": r"pypi-AgE[\w-]{50,}",
}
# Many keys have no prefix, and only the name before them tells. The value must look random,
# so that `api_key = settings.openai_api_key` stays.
_LABELS = [
    "api key",
    "access key",
    "secret key",
    "account key",
    "subscription key",
    "client secret",
    "api secret",
    "access token",
    "api token",
    "auth token",
    "authorization token",
    "refresh token",
    "session token",
]
_AFTER_LABEL = "|".join(
    f"(?<={label.replace(' ', gap)})" for label in _LABELS for gap in ("[_-]", "")
)
_ASSIGNED = r"""(?:\\{0,7}["'])?[ ]{0,8}[:=][ ]{0,8}(?:\\{0,7}["'])?"""
_TOKEN = r"(?P<secret>(?:[\w~+/-]|\\+/|\.(?=[\w-])){16,}+=*)"
_RANDOM = rf"(?={_UUID}|[\w+/.-]{{0,64}}?(?:[a-z]\d+[A-Za-z]+\d|[A-Z]\d+[A-Za-z]|[0-9a-f]{{20}}))"
_NOT_A_NAME = r"(?![A-Z]+_[A-Z0-9_]{1,64}\b|[a-z_]{1,64}\.[a-z_]{3})"
_BASE64_LINE = r"(?:[A-Za-z0-9+/=]|\\+/){20,}+"
_IN_CONTEXT = {
    "_key _KEY -key -Key Key apikey APIKEY _token _TOKEN -token Token _secret _SECRET Secret": (
        rf"(?i:[_-]?(?:api)?(?:key|token|secret)(?={_ASSIGNED}[\w+/])(?:{_AFTER_LABEL}))"
        rf"{_ASSIGNED}{_NOT_A_NAME}{_RANDOM}{_TOKEN}"
    ),
    "Bearer bearer BEARER": (
        rf"(?i:bearer) {_NOT_A_NAME}(?=[\w.~+/-]{{0,64}}?(?:\d|[a-z][A-Z]|[A-Za-z]{{24}})){_TOKEN}"
    ),
    # Cerebras, or any "sk-" key after an escape that ends in "c".
    "csk-": rf"(?:{_START}|c{_START})(?P<secret>c?{_KEYS['sk-']})",
    "Basic": r"(?<=[:\"'] |[ :][\"']|\\\")Basic (?=[A-Za-z]{0,64}[\d=]|.{0,8}[a-z][A-Z])"
    r"(?P<secret>(?:[A-Za-z0-9+/]{4}){3,}+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?)(?![\w-])",
    # A password in a URL, unless it is a placeholder or a port.
    r":// :\/\/ :\\/\\/": (
        r""":\\*/\\*/[^\s/:"\\?#]{0,256}+:(?![$<{*]|%\(|%s@|\[masked]@|\d{1,5}[#,;)'])"""
        r"""(?P<secret>[^\s/"\\?]{1,256})@(?=[\w\[${])"""
    ),
    "hooks.slack.com": r"hooks\.slack\.com\\*/\w{1,16}\\*/(?P<secret>T(?:\w|\\*/){30,})",
    # Lines may be numbered or quoted, and the end may be cut off.
    "-----BEGIN": (
        r"(?s:(?P<secret>-----BEGIN[ A-Z0-9]{1,24}PRIVATE KEY(?: BLOCK)?-----"
        rf".{{0,160}}?{_BASE64_LINE}(?:.{{1,24}}?{_BASE64_LINE})*+"
        r"(?:.{0,80}?-----END[ A-Z0-9]{1,40}-----)?))"
    ),
}


def _compile() -> tuple[list[bytes], list[re.Pattern[bytes]]]:
    sources = {
        **{at: f"{_START}{_NOT_A_BLOB}(?P<secret>{key})" for at, key in _KEYS.items()},
        **{at: f"{_START}(?P<secret>{key})" for at, key in _LONG_KEYS.items()},
        **_IN_CONTEXT,
    }
    pairs = [
        (anchor.encode(), re.compile(source.encode()))
        for anchors, source in sources.items()
        for anchor in anchors.split()
    ]
    return [anchor for anchor, _ in pairs], [pattern for _, pattern in pairs]


_ANCHORS, _PATTERNS = _compile()
_LONGEST_ANCHOR = max(map(len, _ANCHORS))
_find_anchors = BytesAhoCorasick(
    _ANCHORS, matchkind=MatchKind.LeftmostLongest, implementation=Implementation.DFA
).find_matches_as_indexes


def find_secrets(text: bytes) -> list[tuple[int, int]]:
    """Where each secret starts and ends, in order and without overlap."""
    spans = []
    position = 0
    for offset in range(0, len(text), _WINDOW):
        for index, start, _ in _find_anchors(text[offset : offset + _WINDOW + _LONGEST_ANCHOR]):
            start += offset
            if start >= position and (found := _PATTERNS[index].match(text, start)):
                spans.append(found.span("secret"))
                position = found.end()
    return spans
