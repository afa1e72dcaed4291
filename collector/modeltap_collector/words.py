"""Word search: the same folding for stored text and for a query."""

import functools
import re
import unicodedata

MAX_CHARS = 8_000_000
_SHORT_CHARS = 2500
_ASCII_FOLDED = bytes(b if b > 127 or chr(b).isalnum() else 32 for b in range(256)).lower()
# Written as a repeat of one class after its first character, which `re` scans for fastest.
_NON_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")
_TOKEN = re.compile(r"[a-z0-9\x80-\U0010ffff]+")
# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul,
# whose particles attach to the word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003ffff"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_MARKS = "[々〇]+"  # part of such a phrase, though stored as words of their own
_UNSPACED_PHRASE = re.compile(
    f"(?:{_MARKS} )?[{_UNSPACED}](?:(?:  | {_MARKS} )[{_UNSPACED}])*(?: {_MARKS})?"
)
# A tool's result is often JSON inside a string, which may itself be quoted again.
_ESCAPED_CHARACTERS = re.compile(r"\\\\{0,3}u[0-9a-fA-F]{4}(?:\\{1,4}u[0-9a-fA-F]{4})*")
_AFTER_ESCAPE = re.compile(r"\\[nrt]([0-9A-Za-z\x80-\U0010ffff]+)")
# Folding makes letters or accents of these symbols, which join the word beside them.
_PLAIN_SPELLINGS = dict.fromkeys("™℠№\ufe0e\ufe0f\u20e3", " ") | {"İ": "i"}


def fold(text: str) -> str:
    """Lower case, with a space at every break between words that the index cannot see itself."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text)  # as a whole: an accent may follow an ASCII letter
    return _NON_ASCII.sub(_fold_run, text).encode(errors="replace").lower().decode()


def searchable(text: str) -> str:
    """What is stored for search. A long text keeps each word once, which halves it on disk."""
    text = text[:MAX_CHARS]
    text = " ".join([text, *_other_readings(text)])
    if len(text) >= _SHORT_CHARS:
        # Only ASCII breaks it here, so a phrase of an unspaced script stays in one piece.
        data = unicodedata.normalize("NFKC", text).encode(errors="replace")
        text = b" ".join(set(data.translate(_ASCII_FOLDED).split())).decode()
    return fold(text)


def query_terms(query: str) -> tuple[list[str], list[str]]:
    """The tokens that a match must have, and the runs of them that must be adjacent."""
    folded = fold(query)
    phrases = [phrase for phrase in _UNSPACED_PHRASE.findall(folded) if len(phrase) > 1]
    return list(dict.fromkeys(_TOKEN.findall(folded))), phrases


def _other_readings(text: str) -> list[str]:
    r"""Words that are hidden in it. As `C:\new` shows, the text as it stands counts too."""
    plain = _ESCAPED_CHARACTERS.sub(_unescape, text) if "\\" in text else text
    for character, meaning in _PLAIN_SPELLINGS.items():
        plain = plain.replace(character, meaning)
    return [plain] * (plain != text) + (_AFTER_ESCAPE.findall(plain) if "\\" in plain else [])


def _unescape(run: re.Match[str]) -> str:
    digits = run[0].replace("\\", "").replace("u", "")
    return bytes.fromhex(digits).decode("utf-16-be", "replace")


def _fold_run(run: re.Match[str]) -> str:
    return "".join(map(_fold_character, run[0].casefold()))


@functools.lru_cache(maxsize=1 << 14)
def _fold_character(character: str) -> str:
    if _UNSPACED_CHARACTER.match(character):
        return f" {character} "
    return character if unicodedata.category(character)[0] in "LMN" else " "
