"""Conversations for the pages to show."""

import time
import uuid

from tests.support.collector import exchange
from tests.support.replies import CLAUDE_MODEL, claude_reply

OTHER_MODEL = "claude-haiku-4-5-20251001"
SYSTEM = "You are the support assistant of a shop that sells outdoor equipment.\nAnswer briefly."


class Talk:
    """A conversation over Anthropic's API. Each reply adds one exchange."""

    def __init__(self, app, seconds_ago=600, **labels):
        self.exchanges, self.messages = [], []
        self._app, self._at = app, time.time() - seconds_ago
        self._headers = {f"x-modeltap-{name}": value for name, value in labels.items()}
        self._headers["anthropic-version"] = "2023-06-01"

    def user(self, content):
        self.messages.append({"role": "user", "content": content})
        self._at += 1
        return self

    def answer(self, text, stop="end_turn", model=CLAUDE_MODEL):
        return self._reply([{"type": "text", "text": text}], stop, model)

    def tool(self, name, arguments, result, failed=False):
        use = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name}
        self._reply([use | {"input": arguments}], "tool_use", CLAUDE_MODEL)
        block = {"type": "tool_result", "tool_use_id": use["id"], "content": result}
        return self.user([block | {"is_error": failed}])

    def overloaded(self):
        self._send({"error": {"type": "overloaded_error", "message": "Overloaded"}}, 0.3, 529)
        return self

    def request(self):
        fields = {"model": CLAUDE_MODEL, "max_tokens": 256, "system": SYSTEM}
        return fields | {"messages": self.messages}

    def _reply(self, content, stop, model):
        reply = claude_reply(model=model, stop=stop) | {"content": content}
        written = 256 if stop == "max_tokens" else 40
        reply["usage"] = {"input_tokens": 400 + 90 * len(self.messages), "output_tokens": written}
        self._send(reply, 0.5 + written / 80, 200)
        self.messages.append({"role": "assistant", "content": content})
        return self

    def _send(self, reply, seconds, status):
        sent = exchange(
            self.request(),
            reply,
            path="/v1/messages",
            app=self._app,
            headers=dict(self._headers),
            reply_headers={"request-id": f"req_{uuid.uuid4().hex}"},
            status=status,
            at=self._at,
            seconds=seconds,
        )
        self.exchanges.append(sent)
        self._at += seconds + 0.2


def troubled(app="agent"):
    """Two tasks: a tool fails twice, a call is retried, and another model's reply is cut off."""
    talk = Talk(app, user="ada", release="v2.4.0", category="orders")
    talk.user("Hi, do you ship to Norway?").answer("We do. Delivery takes three to five days.")
    talk.user("Where is my tent? I ordered it on Monday, order 10442.")
    for _ in range(2):
        talk.tool("search", {"order": "10442"}, "TimeoutError: no answer after 1 s", failed=True)
    events = "\n".join(
        f"2026-12-2{day} 08:15 scanned at depot {day}, in transit" for day in range(9)
    )
    talk.tool("track_parcel", {"order": "10442", "carrier": "any"}, events)
    text = "Your tent left our warehouse on Tuesday. It was last scanned at depot 8, and should"
    return talk.overloaded().answer(text, "max_tokens", OTHER_MODEL)


def long_talk(app, turns, result_bytes):
    """Its last task brings a huge tool result, with one rare word near its end."""
    talk = Talk(app, seconds_ago=600 + 3 * turns, conversation=f"long-{app}")
    for turn in range(turns - 1):
        talk.user(f"Question {turn}: which stove suits a winter trip? " * 3)
        talk.answer(f"Answer {turn}: a liquid fuel stove works best in the cold. " * 6)
    line = "row of the catalogue, in stock\n"
    result = line * (result_bytes // len(line)) + "zeppelin\n"
    return talk.user("List it all.").tool("catalogue", {}, result).answer("That is all of it.")
