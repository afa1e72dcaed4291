"""Marks that need no check or judge: the tool or class chosen, and how the answer ended."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from modeltap.dialects.decoding import decode_or_none
from modeltap_evals.replay import marks as metric
from modeltap_evals.replay.answers import Answer, Response, known_sum
from modeltap_evals.replay.arguments import mark_arguments
from modeltap_evals.replay.marks import Marks
from modeltap_evals.replay.scenes import NONE, Scene
from modeltap_evals.words import holds, is_short, telling_symbols, words

_NO_ANSWER = "(no answer)"


class Classes:
    """The dataset's labels, however an answer spells them."""

    def __init__(self, labels: Collection[str]) -> None:
        self._symbols = telling_symbols(labels)
        self._by_words = {
            words(label, self._symbols) or (label,): label for label in sorted(labels)
        }
        self._lengths = sorted({len(spelling) for spelling in self._by_words}, reverse=True)
        self._openers = {spelling[0] for spelling in self._by_words}

    def named(self, text: str) -> str | None:
        return self._by_words.get(words(text, self._symbols) or (text.strip(),))

    def of(self, answer: Answer, hoped: str) -> str:
        """The tool that it calls, else the label in its JSON, else the only one in its words."""
        called = [self.named(call.name) or call.name for call in answer.tool_calls]
        if hoped in called:
            return hoped
        text = answer.text.strip()
        structured = decode_or_none(text.strip("`").removeprefix("json"))
        for value in _strings([*(call.arguments for call in answer.tool_calls), structured]):
            if label := self.named(value):
                return label
        if called:
            return called[0]
        if label := self.named(text):
            return label
        # To say "I could resend_invoice" is not to call it.
        offered = {self.named(name) for name in answer.prompts[0].tools}
        mentioned = self._mentioned(words(text, self._symbols)) - offered - {self.named(NONE)}
        return mentioned.pop() if len(mentioned) == 1 else self.named(NONE) or NONE

    def _mentioned(self, said: tuple[str, ...]) -> set[str]:
        found, reached = set(), 0
        for start in [place for place, word in enumerate(said) if word in self._openers]:
            # The longest first: "not spam" is no mention of "spam".
            for length in self._lengths if start >= reached else ():
                if label := self._by_words.get(said[start : start + length]):
                    found.add(label)
                    reached = start + length
                    break
        return found


def mark_behaviour(scene: Scene, answer: Answer, classes: Classes, marks: Marks) -> None:
    marks.add(metric.TRUNCATED, answer.is_truncated)
    marks.add(metric.COST, known_sum(response.cost_usd for response in answer.responses))
    if answer.is_truncated:
        return  # it is not a wrong answer, only an unfinished one
    marks.add(metric.REFUSED, answer.is_refusal)
    marks.add(metric.EMPTY, answer.is_empty and not answer.is_refusal)
    if not answer.last.message.tool_calls:
        marks.add(metric.LENGTH, len(answer.text))
        _mark_words(scene, answer, marks)
    _mark_tools(scene, answer, marks)
    if scene.target is not None:
        target = classes.named(scene.target) or scene.target
        is_hit = classes.of(answer, target) == target
        marks.reached_target = is_hit or (None if _is_stranded(scene, answer, marks) else False)
    _mark_class(scene, answer, classes, marks)
    is_right = marks.reached_target or (marks.classes and marks.classes[0] == marks.classes[1])
    has_ended = not answer.last.message.tool_calls or answer.divergence is None or bool(is_right)
    marks.is_completed = has_ended and not answer.is_unhelpful
    if marks.is_completed:
        marks.add(metric.LATENCY, known_sum(response.seconds for response in answer.responses))


def _mark_words(scene: Scene, answer: Answer, marks: Marks) -> None:
    expected, recording = scene.wanted.expected, scene.recording
    reference = words(expected or (recording.text if recording else ""))
    if not reference:
        return
    said = words(answer.text)
    if expected and is_short(expected):
        is_right = holds(said, reference)
        marks.add(metric.EXPECTED, is_right, None if is_right else f"Expected: {expected}")
    else:
        marks.add(metric.SAME_WORDS, len({*said} & {*reference}) / len({*said, *reference}))


def _mark_tools(scene: Scene, answer: Answer, marks: Marks) -> None:
    recording = scene.recording
    if answer.prompts[0].tools or answer.tool_calls or (recording and recording.tool_calls):
        marks.add(metric.TOOL_USE, bool(answer.tool_calls))
        if recording and not recording.is_truncated:
            old, new = marks.recorded_tools = _deciding_tools(recording, answer)
            marks.add(metric.SAME_TOOL, old == new)
            marks.add(metric.DIVERGED, answer.divergence is not None, answer.divergence)
            if scene.is_confirmed:
                mark_arguments(recording, answer, marks)


def _mark_class(scene: Scene, answer: Answer, classes: Classes, marks: Marks) -> None:
    if label := scene.wanted.label:
        label = classes.named(label) or label
        pair = label, classes.of(answer, label)
        if pair[1] != label and _is_stranded(scene, answer, marks):
            return
    elif scene.is_confirmed and marks.recorded_tools:
        pair = marks.recorded_tools
        if _is_stranded(scene, answer, marks):
            return
        if marks.reached_target and pair[0] != pair[1]:
            return  # feedback confirms the destination, and not that it had to take so long
    else:
        return
    if pair[1].casefold() == NONE and _says_nothing(scene, answer):
        pair = pair[0], _NO_ANSWER
    reason = None if pair[0] == pair[1] else f"Expected {pair[0]}, and got {pair[1]}."
    marks.add(metric.ACCURACY, not reason, reason)
    marks.classes = pair


def _says_nothing(scene: Scene, answer: Answer) -> bool:
    """To call no tool is right only with an answer. A label does not say whether to decline."""
    if scene.is_confirmed and scene.recording:
        return answer.is_unhelpful and not scene.recording.is_unhelpful
    return answer.is_empty and not answer.is_refusal


def _deciding_tools(recording: Answer, answer: Answer) -> tuple[str, str]:
    """At the last step at which either calls a tool. Before that step the two agree."""
    pairs = [
        (_tools(old), _tools(new))
        for old, new in zip(recording.responses, answer.responses, strict=False)
    ]
    return next((pair for pair in reversed(pairs) if pair != (NONE, NONE)), (NONE, NONE))


def _tools(response: Response) -> str:
    return " + ".join(sorted({call.name for call in response.message.tool_calls})) or NONE


def _is_stranded(scene: Scene, answer: Answer, marks: Marks) -> bool:
    """It called the recorded tool with other arguments, so nobody knows what it would do next."""
    old, new = marks.recorded_tools or (None, NONE)
    return old == new and bool(answer.divergence) and len(answer.responses) < len(scene.cues)


def _strings(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            yield from _strings(value.values() if isinstance(value, dict) else value)
