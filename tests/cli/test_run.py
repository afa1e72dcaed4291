import json
import os
import signal
import subprocess
import sys

import pytest

from modeltap.config import Config
from modeltap.errors import ModeltapError
from modeltap_cli.running import codex
from modeltap_cli.running.destinations import destinations
from modeltap_cli.running.routing import Routing
from tests.support.product import MODELTAP, clean_environment
from tests.support.replies import chat_reply
from tests.support.upstream import Answer, Upstream
from tests.support.waiting import eventually, free_port

ASK = """
import os, sys, urllib.request as web
body = b'{"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}'
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
reply = web.urlopen(web.Request(url, body, {"Authorization": "Bearer secret-key"}))
print(reply.headers["x-modeltap-span-id"])
sys.exit(7)
"""


@pytest.fixture
def gateway():
    server = Upstream()
    server.respond = lambda received: Answer(chat_reply())
    yield server
    server.close()


@pytest.fixture
def start(tmp_path):
    def started(url, *arguments, **variables):
        environment = clean_environment(
            HOME=str(tmp_path), MODELTAP_DATA_DIR=str(tmp_path / "data")
        )
        return subprocess.Popen(
            [*MODELTAP, "run", "--url", url, *arguments],
            env=environment | variables,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    return started


@pytest.fixture
def ask(start):
    def asked(url, *options, **variables):
        process = start(url, *options, "--", sys.executable, "-c", ASK, **variables)
        span_id, said = process.communicate(timeout=120)
        assert process.returncode == 7, said
        return span_id.strip(), said

    return asked


@pytest.fixture
def console(product):
    eventually(lambda: product.get("/api/status")["proxies"])
    return product.console_url


def test_the_running_proxy_and_its_upstream_are_used(product, console, upstream, ask, gateway):
    upstream.push(Answer(chat_reply()))
    span_id, said = ask(console, "--app", "my app", HTTP_PROXY=gateway.url)
    assert product.lookup(span_id)["calls"][0]["app"] == "my app"
    assert f"openai calls go to {upstream.url}" in said and "private" not in said
    assert gateway.received == []


def test_a_base_url_that_is_set_stays_the_upstream(
    product, console, upstream, ask, gateway, tmp_path
):
    # Both are for the shared proxy. The command could not meet them.
    (tmp_path / "modeltap.toml").write_text("token = 'hush'\nproxy.tls.cert_file = 'cert.pem'")
    span_id, _ = ask(console, OPENAI_BASE_URL=f"{gateway.url}/team/v1/")
    [received] = gateway.received
    assert received.path == "/team/v1/chat/completions"
    assert received.headers["Authorization"] == "Bearer secret-key"
    assert upstream.received == []
    assert product.get(f"/api/lookup/{span_id}")["calls"][0]["upstream_url"] == gateway.url


def test_a_base_url_at_the_proxy_is_not_proxied_twice(product, console, upstream, ask):
    upstream.push(Answer(chat_reply()))
    base_url = f"http://localhost:{product.port}/app/old/openai/v1"
    span_id, said = ask(console, "--app", "new", OPENAI_BASE_URL=base_url)
    assert product.lookup(span_id)["calls"][0]["app"] == "new" and "private" not in said


def test_records_wait_for_a_collector_that_is_down(make_product, ask, gateway, tmp_path):
    later = make_product()
    later.data_dir = tmp_path / "data"
    span_id, said = ask(later.console_url, OPENAI_BASE_URL=f"{gateway.url}/v1")
    assert "The records wait in" in said
    assert later.start().lookup(span_id)["calls"][0]["text"] == "Hi there."
    later.kill()


def test_signals_and_a_missing_command(start, console):
    nowhere = f"http://127.0.0.1:{free_port()}"
    waiting = ("--", "sh", "-c", "echo ready; exec sleep 100")
    for url, send, number in (
        (nowhere, os.kill, signal.SIGTERM),
        (nowhere, os.killpg, signal.SIGINT),
        (console, os.kill, signal.SIGTERM),
    ):
        process = start(url, *waiting)
        assert process.stdout.readline() == "ready\n"
        send(process.pid, number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == -number
    missing = start(console, "no-such-command")
    assert "Cannot run no-such-command" in missing.communicate(timeout=60)[1]
    assert missing.returncode == 127


def test_ctrl_c_at_a_terminal_arrives_once_and_the_proxy_outlives_it(tmp_path, gateway):
    program = (
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])\n"
        "import time; print('ready', flush=True); signal.sigwait([signal.SIGINT]); time.sleep(1)\n"
        f"assert not signal.sigpending(){ASK}"
    )
    keyboard, screen = os.openpty()
    on_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    run = [*MODELTAP, "run", f"--url=http://127.0.0.1:{free_port()}", sys.executable, "-c", program]
    environment = clean_environment(
        HOME=str(tmp_path), MODELTAP_DATA_DIR=str(tmp_path), OPENAI_BASE_URL=gateway.url
    )
    process = subprocess.Popen(
        [sys.executable, "-c", on_terminal, *run], stdin=screen, env=environment, cwd=tmp_path
    )
    os.close(screen)
    with os.fdopen(keyboard, "r+b", buffering=0) as terminal:
        while b"ready" not in terminal.readline():
            pass
        terminal.write(b"\x03")
        assert process.wait(120) == 7
    assert len(gateway.received) == 1


@pytest.fixture
def routed(tmp_path, monkeypatch):
    """Where each variable that `run` sets would lead, with no proxy running."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    def ends(config=None, **variables):
        routing = Routing([], Config.model_validate(config or {}).upstreams, None, [])
        for destination in destinations(variables, ["python"], []):
            routing.add(destination)
        paths = {name: path[1:].partition("/") for name, path in routing.base_urls().items()}
        return {
            name: routing.private[up].url + "".join(rest) for name, (up, *rest) in paths.items()
        }

    return ends


def test_a_private_proxy_leads_only_where_the_command_would_have_gone(routed):
    config = {"upstreams": {"openai": {"url": "https://other.example"}}}
    given = {
        "ANTHROPIC_BASE_URL": "https://one.example/a",
        "ANTHROPIC_API_BASE": "https://api.anthropic.com.example",
        "GOOGLE_GEMINI_BASE_URL": "https://other.example:8443",
    }
    assert routed(config, **given) == given | {"OPENAI_BASE_URL": "https://api.openai.com/v1"}


@pytest.mark.parametrize("rival", ["OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"])
def test_no_variable_is_set_that_would_outrank_the_users(routed, rival):
    ends = routed(**{rival: "https://own.example"})
    assert ends[rival] == "https://own.example" and "OPENAI_BASE_URL" not in ends


@pytest.mark.parametrize(
    ("file", "text", "variable"),
    [
        (".env", '\ufeffexport OPENAI_BASE_URL = "https://own.example/v1"\r\n', "OPENAI_BASE_URL"),
        (
            ".config/anthropic/configs/default.json",
            '{"base_url": "https://own.example"}',
            "ANTHROPIC_BASE_URL",
        ),
    ],
)
def test_a_base_url_in_a_file_stops_the_run(routed, tmp_path, file, text, variable):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    with pytest.raises(ModeltapError, match=f"export {variable}"):
        routed()
    assert routed(**{variable: "https://own.example"})[variable] == "https://own.example"


@pytest.mark.parametrize("url", ["own.example", "https://u:hunter2@x.example", "http://[hunter2"])
def test_a_base_url_that_cannot_be_kept_stops_the_run_unquoted(routed, url):
    with pytest.raises(ModeltapError, match="OPENAI_BASE_URL cannot be kept") as raised:
        routed(OPENAI_BASE_URL=url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("config", "login", "arguments", "expected"),
    [
        ("", "Logged in using an API key", [], "https://api.openai.com/v1"),
        ("", "Logged in using ChatGPT", [], "https://chatgpt.com/backend-api/codex"),
        ('openai_base_url = "https://a.example"', "", [], "https://a.example"),
        ('model_provider = "b"\nmodel_providers.b.base_url = "http://b"', "", [], "http://b"),
        ("", "API key configured - ***", [], "https://api.openai.com/v1"),
        ("", "Not logged in", [], None),
        ("", "Logged in using Amazon Bedrock API key", [], None),
        ('model_provider = "ollama"', "Logged in using ChatGPT", [], None),
        ("", "Logged in using ChatGPT", ["-c", "model_provider=b"], None),
        ("", "Logged in using ChatGPT", ["exec", "--profile=work"], None),
    ],
)
def test_where_codex_would_have_gone(tmp_path, config, login, arguments, expected):
    (tmp_path / "config.toml").write_text(config)
    program = tmp_path / "codex"
    program.write_text(f"#!/bin/sh\necho {json.dumps(login)} >&2\n")
    program.chmod(0o700)
    command, environment = [str(program), *arguments], {"CODEX_HOME": str(tmp_path)}
    if expected:
        assert codex.codex_destination(command, environment).url == expected
    else:
        with pytest.raises(ModeltapError, match="cannot tell where Codex"):
            codex.codex_destination(command, environment)
