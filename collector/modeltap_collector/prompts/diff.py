"""What was edited between two prompt versions, leaving out their fillings."""

import difflib

from msgspec import Struct

from modeltap_collector.prompts.alignment import Stretch, align, looks_filled, sentences
from modeltap_collector.prompts.templates import mark_for, shown
from modeltap_collector.prompts.versions import ROW_COLUMNS, VersionRow
from modeltap_collector.store import Store

_CONTEXT_CHARS = 80
_MOST_MERGES = 8
_VERSION = (
    f"SELECT {ROW_COLUMNS} FROM prompt_versions WHERE app = {{app:String}} AND id = {{id:String}}"
)
_EARLIER = """
SELECT id FROM prompt_versions
WHERE app = {app:String} AND source = 'caller' AND first_seen < {at:DateTime64(6)}
ORDER BY first_seen DESC LIMIT 1
"""


class Edit(Struct):
    before: str  # the unchanged text that leads up to it
    removed: str
    added: str
    after: str


class PromptDiff(Struct):
    old: str
    new: str
    unified: str  # one sentence a line
    edits: list[Edit]


def find_version(store: Store, app: str, name: str) -> VersionRow | None:
    """An id that proved to be another version's gives that version."""
    for _ in range(_MOST_MERGES):
        rows = store.rows(_VERSION, {"app": app, "id": name}, type=VersionRow)
        if not rows or not (name := rows[0].merged_into):
            return rows[0] if rows else None
    return None


def prompt_diff(
    store: Store, app: str, old_version: str | None, new_version: str
) -> PromptDiff | None:
    """Without `old_version`, against the one that it is an edit of. None without both texts."""
    new = find_version(store, app, new_version)
    if new is None or not new.template:
        return None
    old_version = old_version or new.parent
    if not old_version and new.source == "caller":
        old_version = store.value(_EARLIER, {"app": app, "at": new.first_seen})
    old = find_version(store, app, old_version) if old_version else None
    return diff_of(old, new) if old and old.template else None


def diff_of(old: VersionRow, new: VersionRow) -> PromptDiff:
    stretches = _without_fillings(align(old.template, new.template))
    padded = [Stretch("", ""), *stretches, Stretch("", "")]
    edits = [
        Edit(before.new[-_CONTEXT_CHARS:], stretch.old, stretch.new, after.new[:_CONTEXT_CHARS])
        for before, stretch, after in zip(padded, stretches, padded[2:], strict=False)
        if stretch.differs
    ]
    was, now = (
        [line for sentence in sentences("".join(side)) if (line := sentence.strip())]
        for side in zip(*stretches, strict=True)
    )
    lines = difflib.unified_diff(was, now, old.id, new.id, n=1, lineterm="")
    return PromptDiff(old.id, new.id, "\n".join(lines), edits)


def _without_fillings(stretches: list[Stretch]) -> list[Stretch]:
    """Where one version has a mark, the other may still hold its first filling."""
    kept: list[Stretch] = []
    for stretch in stretches:
        if stretch.differs and _is_only_filling(stretch):
            stretch = Stretch(mark_for(*stretch), mark_for(*stretch))
        stretch = Stretch(shown(stretch.old), shown(stretch.new))
        if kept and not (stretch.differs or kept[-1].differs):
            stretch = Stretch(*[kept.pop().new + stretch.new] * 2)
        kept.append(stretch)
    return kept


def _is_only_filling(stretch: Stretch) -> bool:
    """Where both sides have a mark, ordinary words beside it are an edit."""
    if all(shown(side) != side for side in stretch):
        return looks_filled(stretch, "")
    return stretch.fits
