"""Decides whether a prompt that fits no template is an edit, or has fillings not seen before."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from modeltap_collector.prompts.alignment import Stretch, align, looks_filled
from modeltap_collector.prompts.templates import PASSAGE, VALUE, mark_for, tidy
from modeltap_collector.prompts.versions import Version, pieces_of

_MOST_KIN = 12
_LEAST_FIXED = 16  # characters; a template with fewer would swallow every later prompt
_LEAST_SHARED = 0.3  # of the shorter text, unless they open or end alike
_SHARED_END_CHARS = 24
# Other wordings at one place that make it a filling: each used by few, or all in use at once.
_PASSING_WORDINGS = 3
_CONCURRENT_WORDINGS = 6
# Long wordings under no label may be the instructions of several agents with one preamble.
_UNLABELLED_WORDINGS = 11
_LABEL = re.compile(r"[:：>\]]|---|```|\"\"\"|(?:^|\n)#")
_AT_ONCE = timedelta(hours=24)


class Verdict(NamedTuple):
    template: str
    same: list[Version]  # the versions that it is; none for a new one
    parent: Version | None


class _Change(NamedTuple):
    """A difference from a version, at a range of the new prompt."""

    start: int
    end: int
    stretch: Stretch
    is_filling: bool


class _Kin(NamedTuple):
    version: Version
    changes: list[_Change]
    shared: int

    @property
    def edits(self) -> list[_Change]:
        return [change for change in self.changes if not change.is_filling]


def infer(prompt: str, versions: Sequence[Version], at: datetime) -> Verdict:
    """`prompt` has marks where its shapes give a filling away."""
    pieces = pieces_of(prompt)
    overlaps = [(len(pieces & v.pieces), v.row.last_seen, n) for n, v in enumerate(versions)]
    likely = [versions[n] for count, _, n in sorted(overlaps, reverse=True)[:_MOST_KIN] if count]
    family = [kin for version in likely if (kin := _compare(version, prompt))]
    if not family:
        return Verdict(prompt, [], None)
    places = _varying_places(prompt, family, at)

    def unexplained(kin: _Kin) -> list[_Change]:
        return [edit for edit in kin.edits if not any(_within(edit, place) for place in places)]

    def distance(kin: _Kin) -> tuple[bool, bool, int]:
        return bool(unexplained(kin)), not kin.version.settled, -kin.shared

    nearest = min(family, key=distance)
    same = [kin for kin in family if not unexplained(kin) and (kin.edits or kin is nearest)]
    fillings = [c for kin in same or [nearest] for c in kin.changes if c not in unexplained(kin)]
    template = _marked(prompt, fillings)
    if PASSAGE in template and len(template) < _LEAST_FIXED:
        return Verdict(prompt, [], None)
    return Verdict(template, [kin.version for kin in same], nearest.version)


def generalised(template: str, prompt: str) -> str:
    """The template of both, given that they are one version."""
    stretches = align(template, prompt)
    return tidy("".join(mark_for(*each) if each.differs else each.new for each in stretches))


def _compare(version: Version, prompt: str) -> _Kin | None:
    stretches = align(version.template.text, prompt)
    shared = sum(len(each.new) for each in stretches if not each.differs)
    ends = sum(len(each.new) for each in (stretches[0], stretches[-1]) if not each.differs)
    if (
        shared < _LEAST_SHARED * min(version.template.size, len(prompt))
        and ends < _SHARED_END_CHARS
    ):
        return None
    changes, start = [], 0
    for stretch in stretches:
        end = start + len(stretch.new)
        if stretch.differs:
            # A young template may still hold a first user's name, or a passage shared by chance.
            is_young = not version.settled and (
                PASSAGE in stretch.old or looks_filled(stretch, prompt[max(start - 12, 0) : start])
            )
            is_marked = VALUE in stretch.old or PASSAGE in stretch.old
            is_wider = is_marked and looks_filled(stretch, "")
            is_spacing = stretch.old.split() == stretch.new.split()
            is_filling = stretch.old.strip() in (VALUE, PASSAGE) and stretch.fits
            changes.append(
                _Change(start, end, stretch, is_filling or is_young or is_wider or is_spacing)
            )
        start = end
    return _Kin(version, changes, shared)


def _varying_places(prompt: str, family: Sequence[_Kin], at: datetime) -> list[tuple[int, int]]:
    """The ranges of the new prompt where its relatives have too many wordings to be edits."""
    recent = [kin for kin in family if at - kin.version.row.last_seen < _AT_ONCE]
    young = [kin for kin in family if not kin.version.settled]
    # Successive edits of one sentence are in use one after another, never all together.
    newest = max(kin.version.row.first_seen for kin in family)
    concurrent = [kin for kin in recent if kin.version.row.last_seen >= newest or kin in young]
    places = []
    for group, needed in ((young, _PASSING_WORDINGS), (concurrent, _CONCURRENT_WORDINGS)):
        for place in _ranges([edit for kin in group for edit in kin.edits]):
            wordings = {tuple(e.stretch for e in kin.edits if _within(e, place)) for kin in group}
            texts = [stretch.old for wording in wordings for stretch in wording]
            is_short = mark_for(prompt[place[0] : place[1]], *texts) == VALUE
            is_short &= 3 * sum(len(text.split()) > 5 for text in texts) < len(texts)
            is_labelled = _LABEL.search(prompt[max(place[0] - 24, 0) : place[0] + 4])
            if len(wordings - {()}) >= (
                needed if is_short or is_labelled else _UNLABELLED_WORDINGS
            ):
                places.append(place)
    return places


def _ranges(changes: Sequence[_Change]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for start, end, *_ in sorted(changes):
        if ranges and start <= ranges[-1][1] + 1:
            ranges[-1] = (ranges[-1][0], max(ranges[-1][1], end))
        else:
            ranges.append((start, end))
    return ranges


def _within(change: _Change, place: tuple[int, int]) -> bool:
    return place[0] <= change.start and change.end <= place[1]


def _marked(prompt: str, fillings: Sequence[_Change]) -> str:
    template, done = "", 0
    for place in _ranges(fillings):
        old = [change.stretch.old for change in fillings if _within(change, place)]
        template += prompt[done : place[0]] + mark_for(prompt[place[0] : place[1]], *old)
        done = place[1]
    return tidy(template + prompt[done:])
