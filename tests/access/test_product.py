"""`modeltap serve` and its commands, with named tokens alone."""

import json

import pytest

from tests.access.holders import TOKENS, answer, ask, secret
from tests.support.console import http
from tests.support.replies import question
from tests.support.waiting import eventually

CHAT = "/openai/v1/chat/completions"


@pytest.fixture(scope="module")
def guarded(make_product):
    return make_product(TOKENS).start()


def call(product, name, path=CHAT, **headers):
    given = {"x-modeltap-token": secret(name)} if name else {}
    given |= {f"x-modeltap-{label}": value for label, value in headers.items()}
    return product.send(path, question(), given | {"content-type": "application/json"})


def app_of(console, response):
    path = f"/api/lookup/{response.headers['x-modeltap-span-id']}"
    return eventually(lambda: answer(console, "read", path))["calls"][0]["app"]


def run(product, name, *arguments):
    return product.run(*arguments, env=product.environment | {"MODELTAP_TOKEN": secret(name)})


def test_callers_need_a_token_that_may_call(guarded, upstream):
    names = (None, "unknown", "read", "write", "metrics", "review")
    assert [call(guarded, name).status for name in names] == [401, 401, 403, 403, 403, 403]
    assert call(guarded, "shop-call", f"/app/other{CHAT}").status == 403
    assert call(guarded, "shop-call", f"/app/shop{CHAT}", app="other").status == 403
    assert not upstream.received
    sent = [call(guarded, "shop-call"), call(guarded, "call"), call(guarded, "admin", app="other")]
    assert [app_of(guarded, response) for response in sent] == ["shop", "default", "other"]


def test_the_proxys_metrics_take_a_token_that_may_scrape(guarded):
    def scrape(name):
        headers = {"Authorization": f"Bearer {secret(name)}"}
        return http("GET", f"{guarded.url}/metrics", headers=headers).status

    assert list(map(scrape, ("unknown", "call", "metrics", "read"))) == [401, 403, 200, 200]


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [("{}\r", ""), ("“{}”", "not plain ASCII"), ("{}x", "the one sent is wrong")],
)
def test_a_token_as_it_is_pasted_works_or_is_named_as_the_cause(guarded, typed, complaint):
    token = {"MODELTAP_TOKEN": typed.format(secret("read"))}
    result = guarded.run("calls", env=guarded.environment | token)
    assert (result.returncode, complaint in result.stderr) == (bool(complaint), True)


def test_commands_see_the_tokens_apps(guarded, upstream):
    for app in ("shop", "other"):
        assert app_of(guarded, call(guarded, "call", app=app)) == app
    listed = run(guarded, "shop-read", "calls", "--json")
    assert {each["app"] for each in json.loads(listed.stdout)["calls"]} == {"shop"}
    refused = run(guarded, "shop-read", "sql", "SELECT app FROM calls")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "limited to shop" in refused.stderr


@pytest.mark.parametrize(
    ("name", "text", "checks"),
    [
        ("shop-read", "The token shop-read may scrape metrics, read calls, for shop only.", True),
        ("call", "The token call may call through the proxy.", False),
    ],
)
def test_doctor_says_what_the_token_may_do(guarded, name, text, checks):
    found = json.loads(run(guarded, name, "doctor", "--json").stdout)["checks"]
    assert {"check": "token", "level": "ok", "text": text} in found
    assert any(each["check"] == "store" for each in found) == checks
    assert not [each for each in found if each["check"] == "collector" and each["level"] != "ok"]


def test_a_proxy_that_is_refused_keeps_its_records(guarded, make_product, upstream):
    proxy = make_product(arguments=[f"--collector-url={guarded.console_url}"])
    proxy.environment["MODELTAP_TOKEN"] = secret("metrics")
    response = call(proxy.start("proxy"), "metrics", app="kept")
    eventually(lambda: "This needs the role write" in proxy.log.read_text())
    proxy.stop("proxy")
    path = f"/api/lookup/{response.headers['x-modeltap-span-id']}"
    assert ask(guarded, "read", "GET", path).status == 404
    proxy.environment["MODELTAP_TOKEN"] = secret("write")
    proxy.start("proxy")
    assert app_of(guarded, response) == "kept"


def test_no_secret_is_written_anywhere(guarded, upstream):
    app_of(guarded, call(guarded, "call"))
    written = [guarded.log, *guarded.data_dir.glob("spool/*")]
    assert not [file for file in written if secret("").encode() in file.read_bytes()]
    assert secret("") not in str(answer(guarded, "read", "/api/calls?content=full"))
    assert secret("") not in str(upstream.received)
