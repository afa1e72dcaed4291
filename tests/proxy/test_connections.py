"""Framing, uploads, hang-ups and deaths, from both ends."""

import http.client
import json
import socket
import threading
import uuid
from contextlib import ExitStack

import pytest
import websockets.sync.client
import websockets.sync.server

from tests.proxy.raw import CHAT, RawCaller, head
from tests.support.replies import chat_events, chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually, free_port

SSE_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
OPENING = b"".join(chat_events()[:2])
WEBSOCKET = (
    b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def echo(connection):
    for message in connection:
        connection.send(message)


@pytest.fixture(scope="module")
def bare_listener():
    """An upstream that a test plays by hand."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(45)
        yield listener


@pytest.fixture(scope="module")
def impatient(make_product, bare_listener):
    with websockets.sync.server.serve(echo, "127.0.0.1", 0, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ports = {
            "echo": server.socket.getsockname()[1],
            "bare": bare_listener.getsockname()[1],
            "down": free_port(),
        }
        arguments = [f"--upstream={name}=http://127.0.0.1:{port}" for name, port in ports.items()]
        yield make_product("[proxy]\nidle_timeout_seconds = 2", arguments=arguments).start()


DEATHS = {
    "chunked": SSE_HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + chunk(OPENING),
    "mid-chunk": SSE_HEAD + b"Transfer-Encoding: chunked\r\n\r\nffff\r\n" + OPENING,
    "length": SSE_HEAD + b"Content-Length: 99999\r\n\r\n" + OPENING,
    "until-close": SSE_HEAD + b"\r\n" + OPENING,
}


@pytest.mark.parametrize("ending", ["close", "reset"])
@pytest.mark.parametrize("framing", DEATHS)
def test_f10_an_upstream_that_dies_never_looks_finished(product, upstream, framing, ending):
    seen = threading.Event()
    upstream.push(Answer(status=None, steps=[DEATHS[framing], seen], ending=ending))
    with RawCaller(product) as caller:
        response = caller.post(CHAT, question(stream=True)).response()
        assert response.read(len(OPENING)) == OPENING
        seen.set()
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    call = product.call_of(response)
    assert (call["outcome"], call["error_type"]) == ("error", "upstream_disconnected")
    assert call["text"] == "Hi"


@pytest.mark.parametrize("framing", DEATHS)
def test_f10_the_bytes_just_before_a_death_still_arrive(product, upstream, framing):
    upstream.push(Answer(status=None, steps=[DEATHS[framing]]))
    with RawCaller(product) as caller:
        seen = caller.post(CHAT, question(stream=True)).until_closed()
    assert OPENING in seen
    assert not seen.endswith(b"0\r\n\r\n")


def test_f10_broken_chunking_cuts_the_reply_short(product, upstream):
    seen = threading.Event()
    steps = [DEATHS["chunked"], seen, b"not a size\r\n", threading.Event()]
    upstream.push(Answer(status=None, steps=steps))
    with RawCaller(product) as caller:
        caller.post(CHAT, question(stream=True)).until(OPENING)
        seen.set()
        assert not caller.until_closed().endswith(b"0\r\n\r\n")
    assert product.call_of(caller)["outcome"] == "error"


def test_f10_half_a_json_reply_that_ends_by_closing_is_a_death(product, upstream):
    start = b'HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{"choices": [{"mess'
    upstream.push(Answer(status=None, steps=[start]))
    with RawCaller(product) as caller:
        response = caller.post(CHAT, question()).response()
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    assert product.call_of(response)["outcome"] == "error"


def test_f10_an_old_caller_is_reset_since_closing_would_look_finished(product, upstream):
    upstream.push(Answer(steps=[OPENING], ending="close"))
    with RawCaller(product) as caller, pytest.raises(ConnectionResetError):
        caller.post(CHAT, question(stream=True), version="1.0").until_closed()


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_whole_reply_that_ends_by_closing_is_whole(product, upstream, version):
    body = b"".join(chat_events())
    upstream.push(Answer(status=None, steps=[SSE_HEAD + b"\r\n", body]))
    with RawCaller(product) as caller:
        response = caller.post(CHAT, question(stream=True), version=version).response()
        assert response.read() == body
    assert product.call_of(response)["outcome"] == "complete"


@pytest.mark.parametrize("said", [b"", b"HTTP/1.1 200 OK\r\nContent-", b"SSH-2.0-not-http\r\n\r\n"])
def test_f27_an_upstream_without_an_answer_is_a_502_and_not_resent(product, upstream, said):
    upstream.push(Answer(status=None, steps=[said]))
    reply = product.send(CHAT, question())
    assert (reply.status, reply.json()["error"]["code"]) == (502, "upstream_disconnected")
    assert len(upstream.received) == 1


def test_f27_a_socket_that_the_upstream_closed_is_not_reused(product, upstream):
    whole = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
    upstream.push(Answer(status=None, steps=[whole, 0.1]), Answer(chat_reply()))
    with RawCaller(product) as caller:
        assert caller.post(CHAT, question()).response().read() == b"{}"
        eventually(upstream.received[0].closed.is_set)
        assert caller.post(CHAT, question()).response().status == 200


@pytest.mark.parametrize("has_begun", [False, True])
def test_f24_a_caller_that_hangs_up_closes_the_upstream(product, upstream, has_begun):
    trace_id, never = uuid.uuid4().hex, threading.Event()
    upstream.push(Answer(status=None, steps=[DEATHS["chunked"] if has_begun else b"", never]))
    with RawCaller(product) as caller:
        parent = f"traceparent: 00-{trace_id}-{'1' * 16}-01\r\n"
        caller.post(CHAT, question(stream=True), parent.encode())
        eventually(lambda: upstream.received)
        caller.until(OPENING if has_begun else b"")
    assert upstream.received[0].hung_up.wait(45)
    [call] = product.lookup(trace_id)["calls"]
    assert (call["outcome"], call["text"]) == ("cancelled", "Hi" if has_begun else None)


def test_f24_hanging_up_on_the_last_event_is_no_cancellation(product, upstream):
    upstream.push(Answer(steps=[*chat_events(), threading.Event()]))
    with RawCaller(product) as caller:
        caller.post(CHAT, question(stream=True)).until(b"[DONE]")
    call = product.call_of(caller)
    assert (call["outcome"], call["output_tokens"]) == ("complete", 5)


def test_f26_many_streams_are_open_at_once_and_all_let_go(product, upstream):
    upstream.respond = lambda _: Answer(steps=[OPENING, threading.Event()])
    with ExitStack() as stack:
        callers = [stack.enter_context(RawCaller(product)) for _ in range(150)]
        for caller in callers:
            caller.post(f"/app/f26{CHAT}", question(stream=True))
        for caller in callers:
            caller.until(OPENING)
    assert all(got.hung_up.wait(45) for got in upstream.received)
    eventually(lambda: product.get("/api/calls", app="f26", outcome="cancelled")["total"] == 150)


def test_a_caller_that_does_not_read_holds_the_upstream_back(impatient, bare_listener):
    with RawCaller(impatient) as caller:
        caller.send(head("GET", "/bare/v1/files/big"))
        with bare_listener.accept()[0] as provider:
            provider.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (1 << 30))
            provider.settimeout(45)
            with pytest.raises(ConnectionError):  # stalled, and then given up as idle
                for _ in range(64):
                    provider.sendall(bytes(1 << 20))


def test_an_upload_that_waits_for_100_continue_gets_it(product, upstream):
    body = json.dumps(question()).encode()
    upstream.push(Answer(chat_reply()))
    with RawCaller(product) as caller:
        lines = b"Expect: 100-continue\r\nContent-Length: %d\r\n" % len(body)
        assert caller.send(head("POST", CHAT, lines)).until(b"\r\n\r\n").startswith(b"HTTP/1.1 100")
        assert caller.send(body).response().status == 200
    assert upstream.received[0].body == body


def test_a_refused_upload_closes_its_connection(product):
    with RawCaller(product) as caller:
        lines = b"Expect: 100-continue\r\nContent-Length: 500\r\n"
        response = caller.send(head("POST", "/nowhere/v1/files", lines)).response()
    assert (response.status, response.will_close) == (404, True)


def test_a_chunked_upload_passes_and_is_read(product, upstream):
    body = json.dumps(question("word " * 400_000)).encode()
    upstream.push(Answer(chat_reply()))
    with RawCaller(product) as caller:
        caller.send(head("POST", CHAT, b"Transfer-Encoding: chunked\r\n"))
        response = caller.send(chunk(body[:9]) + chunk(body[9:]) + chunk(b"")).response()
    assert upstream.received[0].body == body
    assert len(product.call_of(response)["messages"][0]["content"]) == 2_000_000


@pytest.mark.parametrize("rest", [b"", b"not a size\r\n"], ids=["hang-up", "broken"])
def test_an_upload_that_breaks_off_never_looks_whole(impatient, bare_listener, rest):
    with RawCaller(impatient) as caller:
        caller.send(head("POST", "/bare/v1/files", b"Transfer-Encoding: chunked\r\n") + chunk(b"a"))
        with bare_listener.accept()[0] as provider:
            provider.settimeout(45)
            caller.send(rest) if rest else caller.socket.close()
            assert not provider.makefile("rb").read().endswith(b"0\r\n\r\n")


def test_an_upload_that_is_answered_early_gets_that_answer(impatient, bare_listener):
    with RawCaller(impatient) as caller:
        caller.send(head("POST", "/bare/v1/messages", b"Content-Length: 9000000\r\n") + b"{")
        with bare_listener.accept()[0] as provider:
            provider.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\n{}")
            caller.send(bytes(8_999_999))  # as clients do that read only once they have written
            response = caller.response()
            assert (response.status, response.read()) == (413, b"{}")
    assert impatient.call_of(response)["status"] == 413


@pytest.mark.parametrize("at_once", [True, False])
def test_an_offer_of_http2_as_java_makes_is_declined_harmlessly(product, upstream, at_once):
    body = json.dumps(question()).encode()
    lines = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    start = head("POST", CHAT, lines + b"Content-Length: %d\r\n" % len(body))
    upstream.respond = lambda _: Answer(chat_reply())
    with RawCaller(product) as caller:
        for _ in range(2):
            for piece in [start + body] if at_once else [start, body]:
                caller.send(piece)
                product.send("/healthz", method="GET")
            assert b"Hi there." in caller.response().read()
    assert [(got.body, got.headers["Upgrade"]) for got in upstream.received] == [(body, None)] * 2


def test_replies_without_a_body_leave_the_connection_usable(product, upstream):
    hints = b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"
    upstream.push(Answer(b"12345"), Answer(status=None, steps=[hints]), Answer(b"last"))
    with RawCaller(product) as caller:
        response = caller.send(head("HEAD", "/anthropic/api/hello")).response("HEAD")
        assert (response.headers["Content-Length"], response.read()) == ("5", b"")
        response = caller.send(head("DELETE", "/openai/v1/files/1")).response()
        assert (response.status, response.headers["Transfer-Encoding"]) == (204, None)
        assert caller.send(head("GET", "/openai")).response().read() == b"last"
    assert upstream.received[-1].path == "/"


def test_f25_only_silence_times_out(impatient, upstream):
    never = threading.Event()
    pings = [step for _ in range(12) for step in (b": ping\n\n", 0.25)]
    answers = {
        "silent": Answer(status=None, steps=[never]),
        "stalled": Answer(steps=[OPENING, never]),
        "pinging": Answer(steps=pings + chat_events()),
    }
    upstream.respond = lambda got: answers[got.json["model"]]
    with ExitStack() as stack:
        silent, stalled, pinging = (
            stack.enter_context(RawCaller(impatient)).post(CHAT, question(model=name, stream=True))
            for name in answers
        )
        assert silent.response().status == 504
        assert not stalled.until_closed().endswith(b"0\r\n\r\n")
        assert pinging.response().read().endswith(b"[DONE]\n\n")
    assert impatient.call_of(stalled)["error_type"] == "upstream_timeout"


def test_f37_an_unreachable_upstream_is_named_without_the_key(impatient):
    reply = impatient.send("/down/v1beta/models/gemini-2.5-flash:generateContent?key=hush1234", {})
    assert reply.status == 502
    assert "could not reach down" in reply.json()["error"]["message"]
    call = impatient.call_of(reply)
    assert call["error_type"] == "upstream_unreachable"
    assert "hush1234" not in f"{reply.data} {call} {impatient.log.read_text()}"


def test_a_websocket_is_tunnelled_unrecorded(impatient, upstream):
    url = f"ws://127.0.0.1:{impatient.port}/app/sockets/echo/v1/realtime"
    with websockets.sync.client.connect(url, max_size=None, compression=None, proxy=None) as tunnel:
        for message in ("北京", bytes(range(256)) * 40_000, "last"):
            tunnel.send(message)
            assert tunnel.recv(45) == message
    assert tunnel.close_code == 1000
    impatient.call_of(impatient.send(CHAT, question()))
    assert impatient.get("/api/calls", app="sockets")["total"] == 0


def test_a_websocket_that_closes_at_once_delivers_its_last_words(product, upstream):
    accepted = b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    upstream.push(Answer(status=None, steps=[accepted + b"\x88\x02\x03\xf0"]))
    with RawCaller(product) as caller:
        seen = caller.send(head("GET", "/openai/v1/realtime", WEBSOCKET)).until_closed()
    assert seen.endswith(b"\r\n\r\n\x88\x02\x03\xf0")


def test_f28_a_websocket_on_responses_gets_426_and_http_follows(product, upstream):
    upstream.push(Answer(b"{}", 401), Answer(chat_reply()))
    with RawCaller(product) as caller:
        for path, status in (("/openai/v1/responses", 426), ("/openai/v1/realtime", 401)):
            response = caller.send(head("GET", path, WEBSOCKET)).response()
            assert (response.status, response.read()[:1]) == (status, b"{")
        assert caller.post(CHAT, question()).response().status == 200
    assert [got.path for got in upstream.received] == ["/v1/realtime", "/v1/chat/completions"]
