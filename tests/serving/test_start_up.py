"""What start-up says and refuses, and who may then come in."""

import base64
import socket

import pytest

from modeltap.config import Config
from modeltap_cli.serving.banner import keeping_line
from tests.proxy.raw import CHAT
from tests.support.console import http
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually

TOKEN = "token-of-this-test"
FREE_PORTS = ("--port=0", "--console-port=0")


def complaint(product, *arguments):
    result = product.run(*arguments)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    return line


def test_start_up_prints_the_lines_to_paste_and_what_is_kept_where(product):
    said = eventually(lambda: "are kept" in (text := product.log.read_text()) and text)
    assert f"export ANTHROPIC_BASE_URL={product.url}/anthropic\n" in said
    assert f"export OPENAI_BASE_URL={product.url}/openai/v1\n" in said
    assert str(product.data_dir) in said


def test_start_up_says_what_each_app_keeps_that_differs(tmp_path):
    apps = {"a": {"content": "none"}, "b": {"content": "masked", "content_sample": 0.1}, "c": {}}
    said = keeping_line(Config.model_validate({"apps": apps}), tmp_path, has_store=True)
    assert "kept (a: no text; b: 10% of conversations, personal data masked), with" in said


def test_a_busy_port_is_one_sentence(product, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        line = complaint(
            product, "proxy", f"--port={port}", f"--data-dir={tmp_path}", "--workers=2"
        )
    assert f"Port {port} is already in use" in line


@pytest.mark.parametrize("command", [("serve", *FREE_PORTS), ("collector", "--console-port=0")])
def test_a_locked_data_directory_is_one_sentence(product, command):
    assert "is locked by another" in complaint(product, *command, f"--data-dir={product.data_dir}")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("[apps.a]\non_missmatch = 1", "apps.a.on_missmatch; the nearest valid key is on_mismatch"),
        ("[upstreams.a]\nurl = 'https://a.example'\nca_file = 'no.pem'", "no.pem: No such file"),
        ("[proxy.tls]\ncert_file = 'given.toml'", "not a PEM certificate"),
    ],
)
def test_a_mistake_in_the_settings_is_one_sentence(product, tmp_path, config, cause):
    (tmp_path / "given.toml").write_text(config)
    options = (f"--config={tmp_path}/given.toml", f"--data-dir={tmp_path}/data", "--port=0")
    assert cause in complaint(product, "proxy", *options)


def test_listening_beyond_loopback_needs_a_token_or_a_choice(product, tmp_path):
    line = complaint(product, "serve", "--host=0.0.0.0", f"--data-dir={tmp_path}", *FREE_PORTS)
    assert "MODELTAP_TOKEN" in line


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "foreign.example"}, 403),
        ({"Host": "127.0.0.1.foreign.example"}, 403),
        ({"Host": "foreign.example@localhost"}, 403),
        ({"Host": "foreign.example", "X-Forwarded-Host": "localhost"}, 403),
        ({"Origin": "https://foreign.example"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(product, headers, status):
    for path in ("/api/status", "/metrics"):
        assert http("GET", product.console_url + path, headers=headers).status == status
    assert http("GET", f"{product.console_url}/healthz", headers=headers).status == 200


def test_configured_hosts_are_allowed_however_they_are_written(make_collector):
    console = make_collector(
        'public_url = "https://Tap.example:443/"\n'
        'allowed_hosts = ["Collector", "inner.example:4101", "https://pasted.example/"]'
    )
    for headers in (
        *({"Host": host} for host in ("tap.example", "collector:1", "inner.example")),
        {"Host": "pasted.example"},
        {"Host": "collector", "Origin": "https://tap.example"},
    ):
        assert http("GET", f"{console.console_url}/api/status", headers=headers).status == 200


def test_a_token_guards_both_ports_and_is_neither_forwarded_nor_logged(make_product, upstream):
    # A secret that was saved to a file often ends with a newline.
    product = make_product(environment={"MODELTAP_TOKEN": f"{TOKEN}\n"}).start()
    for wrong in ({}, {"x-modeltap-token": "é"}, {"Authorization": f"Bearer {TOKEN}"}):
        assert product.send(CHAT, question(), wrong).status == 401
    assert upstream.received == []
    upstream.push(Answer(chat_reply()))
    reply = product.send(CHAT, question(), {"x-modeltap-token": TOKEN})
    assert TOKEN not in str(upstream.received[0].headers)

    lookup = f"{product.console_url}/api/lookup/{reply.headers['x-modeltap-trace-id']}"
    basic = "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
    for right in (f"Bearer {TOKEN}", basic):
        headers = {"Authorization": right}
        eventually(lambda headers=headers: http("GET", lookup, headers=headers).status == 200)
    for url in (lookup, f"{product.console_url}/metrics", f"{product.url}/metrics"):
        for wrong in ("", "Bearer no", "Basic !", "Basic é"):
            assert http("GET", url, headers={"Authorization": wrong}).status == 401
    assert http("POST", f"{product.console_url}/api/spool").status == 401
    assert TOKEN not in product.log.read_text()
