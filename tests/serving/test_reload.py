"""Changed settings load while calls are open, and bad ones leave the old in force."""

import os
import pty
import signal
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
import trustme
import urllib3
import websockets.sync.client
import websockets.sync.server

from modeltap.config.servers import BUILT_IN_UPSTREAMS
from tests.proxy.raw import CHAT, RawCaller
from tests.support.console import answers, http, metric_sum
from tests.support.product import MODELTAP, clean_environment
from tests.support.replies import chat_events, chat_reply, claude_events, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually, free_port

TAKEN, REFUSED = "The new settings are in force.", "The old settings stay in force."
PRIVATE = '[defaults]\ncontent = "none"\n'


@pytest.fixture(autouse=True)
def always_answered(upstream):
    upstream.respond = lambda _: Answer(chat_reply())


@pytest.fixture(scope="module")
def served(make_product):
    return make_product("# nothing yet", arguments=["--workers=2"]).start()


@pytest.fixture(scope="module")
def proxy(make_product):
    return make_product("# nothing yet").start("proxy")


def outcome(product, action):
    """The line that the log has for the reload that `action` sets off."""

    def lines():
        return [
            line
            for line in product.log.read_text().splitlines()
            if TAKEN in line or REFUSED in line
        ]

    before = len(lines())
    action()
    return eventually(lambda: lines()[before:], 90)[0]


def save(product, text, name="modeltap.toml"):
    return outcome(product, lambda: (product.folder / name).write_text(text))


def signalled(product, text):
    def action():
        (product.folder / "modeltap.toml").write_text(text)
        [process] = product.processes.values()
        process.send_signal(signal.SIGHUP)

    return outcome(product, action)


def test_under_load_no_stream_or_connection_is_dropped_and_each_call_counts_once(served, upstream):
    go_on, is_done = threading.Event(), threading.Event()
    for events in (chat_events(), claude_events()):
        upstream.push(Answer(steps=[*events[:2], go_on, *events[2:]]))
    options = {"api_key": "k", "max_retries": 0, "timeout": 150}
    chat = openai.OpenAI(base_url=f"{served.url}/app/load/openai/v1", **options)
    claude = anthropic.Anthropic(base_url=f"{served.url}/app/load/anthropic", **options)
    chunks = chat.chat.completions.create(**question(), stream=True)
    events = claude.messages.create(**question(model="claude-sonnet-4-5"), stream=True)

    def keep_calling():
        count = 0
        while not is_done.wait(0.05):
            chat.chat.completions.create(**question())
            count += 1
        return count

    with RawCaller(served) as idle, ThreadPoolExecutor() as threads:
        before = idle.post(CHAT, question()).response()
        before.read()
        callers = [threads.submit(keep_calling) for _ in range(3)]
        try:
            assert TAKEN in signalled(served, "[apps.other]")
            assert TAKEN in save(served, PRIVATE)
        finally:
            is_done.set()
            go_on.set()
        after = idle.post(CHAT, question()).response()
        after.read()

    assert "".join(c.choices[0].delta.content or "" for c in chunks if c.choices) == "Hi there."
    assert "".join(e.delta.text for e in events if e.type == "content_block_delta") == "Hi there."
    assert served.call_of(before)["text"] == "Hi there."
    assert not served.call_of(after)["text"]
    assert served.call_of(chunks.response)["outcome"] == "complete"
    sent = 2 + sum(caller.result() for caller in callers)
    eventually(lambda: served.metric("calls_total", app="load") == sent)
    assert sorted(served.children()) == ["the collector", "worker 1", "worker 2"]
    assert "Traceback" not in served.log.read_text()


def test_a_refusal_shows_in_the_metrics_of_both_ports_until_it_is_mended(served):
    def refused():
        return served.metric("config_refused"), metric_sum(
            served.url, "modeltap_proxy_config_refused"
        )

    assert "store.url needs a restart" in signalled(served, '[store]\nurl = "http://127.0.0.1:9"')
    assert refused() == (1, 1)
    eventually(lambda: served.get("/api/status")["proxies"][0]["config_refused"])
    checked = served.run("doctor")
    assert (checked.returncode, checked.stdout.count("refused a change")) == (1, 2)
    assert TAKEN in signalled(served, PRIVATE)
    assert refused() == (0, 0)


def test_if_the_collector_cannot_start_no_process_takes_the_settings(served, upstream):
    wanted = f'[upstreams.new]\nurl = "{upstream.url}"'
    old = served.children()["the collector"].pid

    def kill_the_next_collector():
        def new():
            found = served.children().get("the collector")
            return found and found.pid != old and found

        eventually(new).kill()

    with ThreadPoolExecutor() as threads:
        threads.submit(kill_the_next_collector)
        assert "The collector ended unexpectedly" in signalled(served, wanted)
    assert served.send("/new/v1/chat/completions", question()).status == 404
    assert served.call_of(served.send(CHAT, question()))["outcome"] == "complete"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[apps.a]\non_missmatch = 1", "the nearest valid key is on_mismatch"),
        ("[defaults", "is not valid TOML"),
        (" \n", "is empty"),
        ("[upstreams.a]\nurl = 'https://a.example'\nca_file = 'no.pem'", "no.pem: No such file"),
        ("[proxy.tls]\ncert_file = 'a.pem'", "proxy.tls needs a restart"),
        ("[tokens.a]\nrole = 'call'\nsecret_file = 'none'", "tokens.a.secret_file"),
    ],
)
def test_bad_settings_are_named_and_the_old_stay(proxy, upstream, text, cause):
    assert TAKEN in signalled(proxy, f'[upstreams.old]\nurl = "{upstream.url}"')
    line = signalled(proxy, text)
    assert REFUSED in line
    assert cause in line
    assert proxy.send("/old/v1/chat/completions", question()).status == 200
    assert proxy.send(CHAT, question()).status == 200  # --upstream still applies


def test_a_token_file_is_followed_and_half_a_file_opens_nothing(proxy):
    def status(secret):
        return proxy.send(CHAT, question(), {"x-modeltap-token": secret}).status

    first, second = "first-" * 4, "second-" * 4
    (proxy.folder / "secret").write_text(first)
    assert TAKEN in signalled(proxy, "[proxy]\n[tokens.a]\nrole = 'call'\nsecret_file = 'secret'")
    assert TAKEN in save(proxy, second, "secret")
    assert (status(first), status(second)) == (401, 200)

    assert REFUSED in save(proxy, "", "secret")
    proxy.children("proxy")["worker 1"].kill()
    eventually(lambda: "is being replaced" in proxy.log.read_text())
    assert "no longer sets any token" in save(proxy, "[proxy]\n")
    assert (status(""), status(second)) == (401, 200)
    assert TAKEN in signalled(proxy, "[proxy]\n")
    assert status("") == 200


def test_a_tunnel_outlives_the_upstream_that_it_was_opened_to(proxy):
    def echo(connection):
        for message in connection:
            connection.send(message)

    with websockets.sync.server.serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.socket.getsockname()[1]
        assert TAKEN in signalled(proxy, f"upstreams.echo.url = 'http://127.0.0.1:{port}'")
        url = f"ws://127.0.0.1:{proxy.port}/echo/v1/realtime"
        with websockets.sync.client.connect(url, proxy=None) as tunnel:
            assert TAKEN in signalled(proxy, "# no echo")
            tunnel.send("still here")
            assert tunnel.recv(45) == "still here"
    assert proxy.send("/echo/v1/realtime", question()).status == 404


def test_an_edited_python_check_applies(proxy):
    (proxy.folder / "own.py").write_text("def check(subject): return True")
    guard = "[[defaults.checks]]\nkind = 'python'\nfunction = 'own.py:check'\nenforce = true"
    assert TAKEN in signalled(proxy, guard)
    assert "SystemExit" in save(proxy, "raise SystemExit", "own.py")
    assert proxy.send(CHAT, question()).status == 200
    assert TAKEN in save(proxy, "def check(subject): return False", "own.py")
    assert proxy.send(CHAT, question()).status == 400


def start_proxy(folder, upstream, **options):
    port = free_port()
    upstreams = [f"--upstream={name}={upstream.url}" for name in BUILT_IN_UPSTREAMS]
    command = [*MODELTAP, "proxy", f"--port={port}", "--data-dir=data", *upstreams]
    environment = clean_environment(MODELTAP_URL=f"http://127.0.0.1:{free_port()}")
    return subprocess.Popen(command, cwd=folder, env=environment, **options), port


def test_a_renewed_certificate_is_served_and_open_connections_stay(tmp_path, upstream, request):
    def issue():
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(context)
        pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pem.write_to_path(tmp_path / "tls.pem")
        return urllib3.PoolManager(ssl_context=context, retries=False)

    def reaches(pool):
        try:
            return pool.request("GET", f"https://127.0.0.1:{port}/healthz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    (tmp_path / "modeltap.toml").write_text("[proxy.tls]\ncert_file = 'tls.pem'")
    old = issue()
    process, port = start_proxy(tmp_path, upstream)
    request.addfinalizer(lambda: (process.terminate(), process.wait()))
    eventually(lambda: reaches(old), 90)
    new = issue()
    eventually(lambda: reaches(new))
    assert reaches(old)  # on the connection that it has
    old.clear()
    assert not reaches(old)


def test_a_closed_terminal_stops_the_server_and_sighup_alone_does_not(tmp_path, upstream, request):
    window, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process, port = start_proxy(
        tmp_path, upstream, preexec_fn=lambda: os.login_tty(os.dup(0)), **streams
    )
    request.addfinalizer(process.kill)
    os.close(terminal)
    url = f"http://127.0.0.1:{port}"
    eventually(lambda: answers(f"{url}/healthz"), 90)
    gauge = "modeltap_proxy_config_loaded_timestamp_seconds"
    started = metric_sum(url, gauge)
    os.killpg(process.pid, signal.SIGHUP)
    eventually(lambda: metric_sum(url, gauge) > started)
    assert http("POST", url + CHAT, json=question()).status == 200
    os.close(window)
    process.wait(60)
    assert not answers(f"{url}/healthz")
