"""Conversations with a support bot, as the proxy would see them."""

import json
import time
import uuid

from modeltap_evals.case import recorded_requests
from tests.support.collector import exchange
from tests.support.replies import chat_reply, question

SYSTEM = {"role": "system", "content": "You answer for Acme's billing team."}


class Talk:
    def __init__(self, app, days_ago=0.1, **headers):
        self.app, self.at = app, time.time() - days_ago * 86400
        self.headers = {f"x-modeltap-{name}": value for name, value in headers.items()}
        self.history, self.exchanges, self.requests = [SYSTEM], [], []

    def say(self, text, answer="Certainly.", tool=None, arguments=None, result="sent", fails=0):
        self.history.append({"role": "user", "content": text})
        for _ in range(fails):
            self._call({"error": {"message": "Overloaded", "type": "server_error"}}, 500)
        if tool:
            function = {"name": tool, "arguments": json.dumps(arguments or {})}
            call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
            self._call(chat_reply(None, finish="tool_calls", tool_calls=[call]))
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if answer:
            self._call(chat_reply(answer))
        return self

    def _call(self, reply, status=200):
        request = question(messages=list(self.history))
        self.at += 2
        made = exchange(
            request, reply, app=self.app, headers=self.headers, at=self.at, status=status
        )
        self.exchanges.append(made)
        if status == 200:
            self.requests.append(request)
            self.history.append(reply["choices"][0]["message"])

    def span(self, place=-1):
        return self.exchanges[place].span_id


def record(collector, *talks):
    collector.add(*(each for talk in talks for each in talk.exchanges))
    collector.derive()


def requests_of(case):
    return [json.loads(request.body()) for _, _, request in recorded_requests(case)]
