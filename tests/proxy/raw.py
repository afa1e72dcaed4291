"""A caller that writes and reads its own bytes."""

import http.client
import json
import socket
import ssl

CHAT = "/openai/v1/chat/completions"
MESSAGES = "/anthropic/v1/messages"


class RawCaller:
    def __init__(self, product):
        self.socket = socket.create_connection(("127.0.0.1", product.port), timeout=45)
        if product.url.startswith("https"):
            context = ssl.create_default_context()
            self.socket = context.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def post(self, path, value, lines=b"", version="1.1"):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        lines += b"Content-Length: %d\r\n" % len(body)
        return self.send(head("POST", path, lines, version) + body)

    def until(self, marker):
        while marker not in self.seen:
            data = self.socket.recv(65536)
            assert data, f"closed after {self.seen!r}"
            self.seen += data
        return self.seen

    def until_closed(self):
        while data := self.socket.recv(65536):
            self.seen += data
        return self.seen

    def response(self, method="POST"):
        response = http.client.HTTPResponse(self.socket, method=method)
        response.begin()
        return response

    @property
    def headers(self):
        """Of what was seen, so that `call_of` takes this for a response."""
        lines = self.seen.partition(b"\r\n\r\n")[0].decode("latin-1").split("\r\n")[1:]
        return dict(line.split(": ", 1) for line in lines)


def head(method, path, lines=b"", version="1.1"):
    return f"{method} {path} HTTP/{version}\r\nHost: localhost\r\n".encode() + lines + b"\r\n"
