"""Fetches recorded conversations, and makes a case of each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from modeltap.client import Client
from modeltap.dialects import Json, dialect_named
from modeltap.dialects.parts import flat_tools
from modeltap.messages import system_prompt_of
from modeltap.privacy import personal_data
from modeltap_evals.case import Case, Provenance, Turn
from modeltap_evals.case_from_calls import case_from_calls
from modeltap_evals.datasets.masking import without_masked_reasoning
from modeltap_evals.replay.neutral import chat_messages

BATCH = 50
GONE = "the calls are not in the store, or are not linked into a conversation yet"
_FAILED = ("error", "cancelled")
_PIECES = ("system", "tools", "options", "reply")


class Unusable(Exception):
    """Says why a conversation cannot become a case."""


@dataclass
class Transcript:
    """A conversation's calls, oldest first. `anchor` is the one by which it was asked for."""

    anchor: str
    calls: list[Json] = field(default_factory=list)
    is_too_long: bool = False

    @property
    def users(self) -> list[str]:
        return list(dict.fromkeys(call["user"] for call in self.calls if call.get("user")))

    def case(self, *, ends_at_anchor: bool, keeps_failure: bool) -> Case:
        """With recorded steps. `keeps_failure` keeps the anchor though it got no answer."""
        if not self.calls:
            raise Unusable("there are over 1,000 calls in it" if self.is_too_long else GONE)
        calls = [call for call in self.calls if call["operation"] != "embeddings"]
        calls = self._through_anchor(calls) if ends_at_anchor else calls
        feedback = {
            score["name"]: score["value"]
            for call in calls
            for score in call["scores"]
            if score["source"] == "feedback"
        }
        answered = [call for call in calls if call["outcome"] not in _FAILED]
        kept = [
            call | {"reply": None} if call["outcome"] in _FAILED else call
            for call in calls
            if call["outcome"] not in _FAILED
            or (keeps_failure and call["span_id"] == self.anchor and _is_new(call, answered))
        ]
        case = case_of(kept)
        case.feedback = feedback
        return case

    def _through_anchor(self, calls: list[Json]) -> list[Json]:
        """Up to the anchor, and on through the tool calls and retries of its turn."""
        places = (n for n, call in enumerate(calls, 1) if call["span_id"] == self.anchor)
        end = next(places, len(calls))
        while end < len(calls) and _continues(calls[end - 1], calls[end]):
            end += 1
        return calls[:end]


def fetch(client: Client, span_ids: Sequence[str]) -> list[Transcript]:
    """The conversation of each of these calls."""
    found = client.post("/api/datasets/transcripts", {"span_ids": span_ids})
    calls, contents = found["calls"], found["contents"]
    for call in calls.values():
        hashes = [*call["message_hashes"], *(call[f"{piece}_hash"] for piece in _PIECES)]
        if any(each and each not in contents for each in hashes):
            call["content"] = "missing"
        call["messages"] = [contents.get(each) for each in call["message_hashes"]]
        call |= {piece: contents.get(call[f"{piece}_hash"]) for piece in _PIECES}
    threads = [found["threads"].get(span_id, []) for span_id in span_ids]
    return [
        Transcript(span_id, [calls[each] for each in thread or () if each in calls], thread is None)
        for span_id, thread in zip(span_ids, threads, strict=True)
    ]


def case_of(calls: Sequence[Json]) -> Case:
    """The case is named after its last call."""
    if not calls:
        raise Unusable("no call got an answer")
    for call in calls:
        if call["content"] == "not_kept":
            why = "not sampled" if call.get("not_sampled") else "not kept"
            raise Unusable(f"the content was {why}")
        if call["content"] == "expired":
            raise Unusable("the content has expired")
        if call["content"] == "missing":
            raise Unusable("some of the content is no longer in the store")
        if not (call["messages"] or call["options"]) or (
            _is_neutral(call) and not call["messages"]
        ):
            raise Unusable("a request was recorded without its messages")
    calls = [
        call | {part: without_masked_reasoning(call[part]) for part in ("messages", "reply")}
        if call.get("masks_personal_data") and call["masked"]
        else call
        for call in calls
    ]
    case = case_from_calls(calls[-1]["span_id"], calls)
    case.category = next((call["category"] for call in calls if call["category"]), None)
    if personal_data.find(case.conversation_id or ""):
        case.conversation_id = f"conv_{calls[0]['span_id']}"
    model = calls[-1]["served_model"] or calls[-1]["requested_model"]
    case.expected_from = Provenance(by="model", model=model)
    return case


def make_replayable(case: Case, calls: Sequence[Json]) -> None:
    """A call known only from a span has no provider's request, so its messages are written out."""
    steps = {step.span_id for turn in case.turns for step in turn.steps}
    calls = [call for call in calls if call["span_id"] in steps]
    if not any(map(_is_neutral, calls)):
        return
    last = calls[-1]
    dialect = dialect_named(last["dialect"])
    messages = [dialect.read_message(item) for item in last["messages"]]
    if last["system"] is not None:
        messages.insert(0, dialect.read_system(last["system"]))
    if (reply := case.turns[-1].steps[-1].reply) is not None:
        messages.append(dialect.read_reply(reply, {}).message)
    case.system = system_prompt_of(messages) or None
    case.messages, case.tools = chat_messages(messages), _chat_tools(last)
    case.turns = [Turn() for item in case.messages if item["role"] == "user"]
    if not case.turns:
        raise Unusable("no message of the user's was recorded")


def _chat_tools(call: Json) -> list[Json]:
    flat = flat_tools(call["tools"])
    descriptions = {str(tool.get("name")): tool.get("description") for tool in flat}
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": descriptions.get(name) or "",
                "parameters": schema or {"type": "object"},
            },
        }
        for name, schema in dialect_named(call["dialect"]).tool_schemas(call["tools"]).items()
    ]


def _is_neutral(call: Json) -> bool:
    return call["dialect"] == "otel" or not call["path"]


def _is_new(call: Json, others: Iterable[Json]) -> bool:
    return all(call["message_hashes"] != other["message_hashes"] for other in others)


def _continues(call: Json, following: Json) -> bool:
    if call["outcome"] in _FAILED:
        return bool(following["retry"])
    return call["outcome"] in ("tool_call", "paused") and call["task_id"] == following["task_id"]
