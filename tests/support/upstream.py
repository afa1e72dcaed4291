"""A scripted provider on loopback, with control of every byte."""

import contextlib
import json
import socket
import struct
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    """`body` is bytes or a JSON value. `steps` are sent as chunks instead of it.

    A step is bytes, seconds to pause, or an Event to wait for. `ending` is "whole", "close" (no
    last chunk) or "reset". With `status=None` the steps are raw bytes, head and all.
    """

    body: object = b""
    status: int | None = 200
    headers: dict | list = field(default_factory=dict)
    steps: list | None = None
    ending: str = "whole"


@dataclass
class Received:
    method: str
    path: str
    headers: object
    body: bytes
    hung_up: threading.Event = field(default_factory=threading.Event)
    closed: threading.Event = field(default_factory=threading.Event)  # after a raw answer

    @property
    def json(self):
        return json.loads(self.body)


class Upstream:
    """Gives the answers that were pushed, in order, and otherwise `respond(received)`."""

    def __init__(self, tls=None):
        self.received = []
        self.respond = None
        self._answers = deque()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.upstream = self
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def push(self, *answers):
        self._answers.extend(answers)

    def reset(self):
        self.received.clear()
        self._answers.clear()
        self.respond = None

    def answer(self, received):
        self.received.append(received)
        with contextlib.suppress(IndexError):
            return self._answers.popleft()
        if self.respond:
            return self.respond(received)
        return Answer({"error": {"message": "nothing was scripted"}}, status=418)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        pass  # callers hang up on purpose


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def log_message(self, *arguments):
        pass

    def _serve(self):
        # self.path has lost any doubled leading slash.
        path = self.requestline.split(" ")[1]
        received = Received(self.command, path, self.headers, self._read_body())
        answer = self.server.upstream.answer(received)
        try:
            self._send(answer)
        except OSError:
            received.hung_up.set()
            self.close_connection = True
        if answer.status is None:
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_WR)
            received.closed.set()

    def _read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, answer):
        is_raw = answer.status is None
        headers = list(
            answer.headers.items() if isinstance(answer.headers, dict) else answer.headers
        )
        if not any(name.lower() == "content-type" for name, _ in headers):
            kind = "application/json" if answer.steps is None else "text/event-stream"
            headers.append(("Content-Type", kind))
        if answer.steps is None:
            body = (
                answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
            )
            head = _head(answer.status, [*headers, ("Content-Length", len(body))])
            self.wfile.write(head + (b"" if self.command == "HEAD" else body))
            return
        if not is_raw:
            self.wfile.write(_head(answer.status, [*headers, ("Transfer-Encoding", "chunked")]))
        for step in answer.steps:
            if not isinstance(step, bytes):
                self._wait(step)
            elif step:
                self.wfile.write(step if is_raw else b"%x\r\n%b\r\n" % (len(step), step))
        if answer.ending == "whole" and not is_raw:
            self.wfile.write(b"0\r\n\r\n")
        self.close_connection = is_raw or answer.ending != "whole"
        if answer.ending == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()

    def _wait(self, step):
        """Raises if the peer hangs up meanwhile."""
        event = step if isinstance(step, threading.Event) else threading.Event()
        deadline = time.monotonic() + (120 if event is step else step)
        while (left := deadline - time.monotonic()) > 0 and not event.wait(min(left, 0.02)):
            with contextlib.suppress(BlockingIOError):
                flags = socket.MSG_PEEK | socket.MSG_DONTWAIT
                if not socket.socket.recv(self.connection, 1, flags):
                    raise ConnectionResetError


def _head(status, headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return f"HTTP/1.1 {status} Scripted\r\n{lines}\r\n".encode("latin-1")
