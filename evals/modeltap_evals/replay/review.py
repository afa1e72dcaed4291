"""Keeps the turns that a person should read first: those where the candidate lost the most."""

import heapq
from dataclasses import dataclass

from modeltap.messages import Message, text_or_json
from modeltap_evals.replay.answers import spelt
from modeltap_evals.replay.marks import PAIRWISE, Mark
from modeltap_evals.replay.scenes import Scene
from modeltap_evals.replay.settings import CANDIDATE
from modeltap_evals.replay.trials import Trial, partner

MOST_TURNS = 100
_MOST_MESSAGES = 12
_LONGEST_TEXT = 4000

Rank = tuple[float, ...]


@dataclass
class Side:
    model: str | None
    steps: list[str]
    notes: list[str]  # an error, a divergence, or that it was cut off
    marks: list[Mark]


@dataclass
class Exhibit:
    case: str
    turn: int
    category: str | None
    earlier: int  # messages left out before `history`
    history: list[tuple[str, str]]  # role and text
    expected: str | None
    old: Side | None
    new: Side


class Review:
    def __init__(self, fail_on_any: frozenset[str]) -> None:
        self._fail_on_any = fail_on_any
        self._heap: list[tuple[Rank, int, Exhibit]] = []
        self._seen = 0

    @property
    def worst_first(self) -> list[Exhibit]:
        return [exhibit for _, _, exhibit in sorted(self._heap, reverse=True)]

    def add(self, scene: Scene, trials: list[Trial]) -> None:
        self._seen += 1
        pairs = [(partner(new, trials), new) for new in trials if new.variant == CANDIDATE]
        old, new = max(pairs, key=lambda pair: self._rank(*pair))
        rank = self._rank(old, new)
        if len(self._heap) == MOST_TURNS:
            if rank <= self._heap[0][0]:
                return
            heapq.heappop(self._heap)
        messages = [each for each in scene.cues[0].prompt.messages if each.role != "system"]
        exhibit = Exhibit(
            case=scene.case.id,
            turn=scene.number,
            category=scene.case.category,
            earlier=max(len(messages) - _MOST_MESSAGES, 0),
            history=[(each.role, _shown(each)) for each in messages[-_MOST_MESSAGES:]],
            expected=scene.wanted.label or scene.wanted.expected,
            old=_side(old) if old else None,
            new=_side(new),
        )
        heapq.heappush(self._heap, (rank, -self._seen, exhibit))

    def _rank(self, old: Trial | None, new: Trial) -> Rank:
        vital, loss, failed, changed = False, 0.0, float(new.failure is not None), 0.0
        for name, mark in new.marks.given.items():
            metric, before = mark.metric, old.marks.given.get(name) if old else None
            failed += mark.is_failure
            vital |= mark.is_failure and (metric.fails_on_any or name in self._fail_on_any)
            if metric is PAIRWISE:
                loss += 1 - 2 * mark.value
            elif before and metric.in_verdict:
                scale = metric.span or max(abs(before.value), abs(mark.value), 1e-9)
                step = (mark.value - before.value) / scale
                loss -= metric.direction * step
                changed += abs(step)
        return vital, loss, failed, changed


def _side(trial: Trial) -> Side:
    answer, notes = trial.answer, [f"{each.kind}: {each}" for each in trial.failures]
    if answer is None:
        return Side(None, [], notes, [])
    notes += filter(None, [answer.divergence])
    steps = [_shown(response.message) for response in answer.responses]
    return Side(answer.last.model, steps, notes, list(trial.marks.given.values()))


def _shown(message: Message) -> str:
    lines = [text_or_json(result.response) for result in message.tool_results]
    lines += [message.text, *(f"→ {spelt(call)}" for call in message.tool_calls)]
    text = "\n".join(filter(None, lines))
    if len(text) > _LONGEST_TEXT:
        return f"{text[:_LONGEST_TEXT]}… ({len(text) - _LONGEST_TEXT:,} more in calls.jsonl)"
    return text
