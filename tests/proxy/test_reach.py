"""Which servers a call can reach, and how they are trusted."""

import base64
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from tests.proxy.raw import RawCaller, head
from tests.support.replies import chat_events, chat_reply, question
from tests.support.upstream import Answer, Upstream

LOGIN = "Basic " + base64.b64encode(b"me:p@ss-of-the-proxy").decode()


def tls_upstream(authority, name="127.0.0.1"):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    server = Upstream(context)
    server.respond = lambda _: Answer(steps=chat_events())
    return server


class Outbound(BaseHTTPRequestHandler):
    """A company's proxy, which joins callers to the ports that it was told to allow."""

    def do_CONNECT(self):
        self.server.asked.append((self.path, self.headers["Proxy-Authorization"]))
        port = int(self.path.rpartition(":")[2])
        self.send_response(200 if port in self.server.allowed else 403)
        self.end_headers()
        if port in self.server.allowed:
            with socket.create_connection(("127.0.0.1", port)) as far:
                peers = {far: self.connection, self.connection: far}
                while data := (ready := select.select(peers, [], [])[0][0]).recv(65536):
                    peers[ready].sendall(data)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder, own, system = tmp_path_factory.mktemp("authorities"), trustme.CA(), trustme.CA()
    own.cert_pem.write_to_path(folder / "own.pem")
    system.cert_pem.write_to_path(folder / "system.pem")
    made = {
        "own": tls_upstream(own),
        "system": tls_upstream(system),
        "untrusted": tls_upstream(own),
        "misnamed": tls_upstream(system, "other.example"),
        "forbidden": tls_upstream(system),
        "direct": tls_upstream(system),
    }
    yield folder, made
    for server in made.values():
        server.close()


@pytest.fixture(scope="module")
def outbound(servers):
    with ThreadingHTTPServer(("127.0.0.1", 0), Outbound) as server:
        server.asked = []
        server.allowed = {s.port for name, s in servers[1].items() if name != "forbidden"}
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module", params=["direct", "HTTPS_PROXY"])
def proxy(request, make_product, servers, outbound, _upstream):
    folder, upstreams = servers
    config = f'[upstreams.scoped]\nurl = "{_upstream.url}/team-a/"\n'
    for name, server in upstreams.items():
        config += f'[upstreams.{name}]\nurl = "{server.url}"\n'
        config += f'ca_file = "{folder / "own.pem"}"\n' if name == "own" else ""
    environment = {"SSL_CERT_FILE": str(folder / "system.pem")}
    if request.param == "HTTPS_PROXY":
        address = f"127.0.0.1:{outbound.server_port}"
        environment["HTTPS_PROXY"] = f"http://me:p%40ss-of-the-proxy@{address}"
        environment["NO_PROXY"] = f"127.0.0.1:{upstreams['direct'].port}"
    return make_product(config, environment=environment).start("proxy")


@pytest.mark.parametrize("name", ["own", "system", "direct"])
def test_a_private_authority_is_trusted_by_ca_file_or_ssl_cert_file(proxy, servers, outbound, name):
    server = servers[1][name]
    outbound.asked.clear()
    for _ in range(2):
        reply = proxy.send(f"/{name}/v1/chat/completions", question(stream=True))
        assert reply.data.endswith(b"[DONE]\n\n")
    assert "Proxy-Authorization" not in server.received[-1].headers
    is_tunnelled = "HTTPS_PROXY" in proxy.environment and name != "direct"
    assert set(outbound.asked) == ({(f"127.0.0.1:{server.port}", LOGIN)} if is_tunnelled else set())


@pytest.mark.parametrize("name", ["untrusted", "misnamed"])
def test_an_unverified_server_is_sent_nothing(proxy, servers, name):
    reply = proxy.send(f"/{name}/v1/chat/completions", question())
    assert reply.status == 502
    assert "certificate is not trusted" in reply.json()["error"]["message"]
    assert servers[1][name].received == []


def test_an_outbound_proxy_that_refuses_is_named_without_its_login(proxy):
    reply = proxy.send("/forbidden/v1/chat/completions", question())
    assert (b"outbound proxy answered 403" in reply.data) == ("HTTPS_PROXY" in proxy.environment)
    assert b"of-the-proxy" not in reply.data + proxy.log.read_bytes()


def test_no_request_line_or_header_leads_to_another_server(proxy, upstream):
    other = Upstream()
    address = f"127.0.0.1:{other.port}"
    upstream.respond = lambda _: Answer(chat_reply())
    for method, target, forwarded in [
        ("GET", f"http://{address}/v1/models", False),
        ("CONNECT", address, False),
        ("GET", f"//{address}/v1/models", False),
        ("GET", f"/openai@{address}/v1/models", False),
        ("GET", f"/app/{address}/v1/models", False),
        ("GET", f"/openai//{address}/v1/models", True),
        ("GET", f"/openai?@{address}", True),
    ]:
        with RawCaller(proxy) as caller:
            request = head(method, target, f"X-Forwarded-Host: {address}\r\n".encode())
            status = caller.send(request.replace(b"localhost", address.encode())).response().status
        assert status == (200 if forwarded else 404), target
    other.close()
    assert (len(upstream.received), other.received) == (2, [])


def test_a_path_cannot_leave_the_configured_one(proxy, upstream):
    for rest in ("/../b", "/%2e%2E/b", "/x/..%2f..%2fb", "/..\\b", "/..;/b", "/..", "/..#"):
        with RawCaller(proxy) as caller:
            assert caller.send(head("GET", f"/scoped{rest}")).response().status == 400, rest
    proxy.send("/scoped/v1/models", method="GET")
    assert [got.path for got in upstream.received] == ["/team-a/v1/models"]
