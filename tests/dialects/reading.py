"""Reads an exchange with the dialects alone, in the order that the recorder does."""

import json

from modeltap.dialects import REPLY_HEADERS, find_route, split_request


def route_of(exchange):
    return find_route(exchange.method, exchange.path.partition("?")[0])


def decode_stream(dialect, content_type, pieces):
    decoder = dialect.stream_decoder(content_type)
    for piece in pieces:
        decoder.feed(piece)
    decoder.body()
    return decoder


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def is_streamed(exchange):
    route = route_of(exchange)
    return bool(
        route and exchange.status < 400 and route.dialect.stream_decoder(exchange.content_type)
    )


def reply_body(exchange):
    """The body, and whether it came to its end."""
    if not is_streamed(exchange):
        return json.loads(exchange.response_body), True
    dialect = route_of(exchange).dialect
    decoder = decode_stream(dialect, exchange.content_type, [exchange.response_body])
    return decoder.body(), decoder.finished


def observe(exchange):
    """The values found, under the keys of `Exchange.expect`."""
    route = route_of(exchange)
    dialect = route.dialect
    options = dialect.read_options(
        json.loads(split_request(dialect, exchange.request_body).options)
    )
    found = {
        "requested_model": route.model or options.model,
        "stream": route.stream or options.stream,
        "error": True,
    }
    if exchange.status >= 400:
        return found
    body, finished = reply_body(exchange)
    headers = {k: v for k, v in exchange.response_headers.items() if k in REPLY_HEADERS}
    stored = json.loads(json.dumps(dialect.stored_reply(body)))
    reply = dialect.read_reply(stored, headers)
    found |= {field: getattr(reply, field) for field in reply.__struct_fields__}
    return found | {
        "outcome": reply.outcome if finished else "error",
        "error": bool(reply.error_type or reply.error_message) or not finished,
        "text": reply.message.text,
        "tool_calls": [call.name for call in reply.message.tool_calls],
    }
