"""Short ways to write an exchange by hand."""

import uuid

from tests.tasks import wire
from tests.tasks.simulator import SYSTEM, Sent
from tests.tasks.wire import Reply, Result, Results, Use

LONG = "Your order left our warehouse on Monday, and the carrier expects to deliver it by Friday."


def call(start, history, reply, *, api=wire.CHAT, system=SYSTEM, seconds=1.0, **headers):
    """`reply` is a `Reply`, its text, or the HTTP status of a failure."""
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    request = api.request(system, history)
    if isinstance(reply, int):
        return Sent(api, request, {"error": {"message": "busy"}}, start, seconds, reply, headers)
    body = api.reply(Reply(reply) if isinstance(reply, str) else reply)
    return Sent(api, request, body, start, seconds, 200, headers)


def asks(*names, **arguments):
    uses = tuple(Use(f"call_{uuid.uuid4().hex}", name, arguments) for name in names)
    return Reply("", uses, f"resp_{uuid.uuid4().hex}")


def answers(reply, text="fine", error=False):
    return Results(tuple(Result(use, text, error) for use in reply.uses))


def traceparent(trace):
    return f"00-{trace:032x}-{uuid.uuid4().hex[:16]}-01"
