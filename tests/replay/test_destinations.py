"""Nothing here opens a connection, except to the scripted upstream."""

from pathlib import Path

import pytest

from modeltap.config import Config
from modeltap.errors import ModeltapError
from modeltap_evals import Variant
from modeltap_evals.case import Endpoint
from modeltap_evals.replay.destinations import Destinations
from tests.replay.stage import NEW, answering, call, case, questions, replay
from tests.support.replies import chat_reply, question
from tests.support.upstream import Answer, Upstream

KEY = "test-key-0123456789"


def find(url, dialect="openai.chat", path="/v1/chat/completions", config=None, **variant):
    endpoint = Endpoint(upstream="openai", upstream_url=url, dialect=dialect, path=path)
    return Destinations(Config.model_validate(config or {})).find(endpoint, Variant(**variant))


@pytest.mark.parametrize(
    "url",
    [
        "https://llm.example",
        "http://api.openai.com",
        "https://api.openai.com:8443",
        "https://api.openai.com.example",
        "https://someone.openai.azure.com",
        "https://bedrock-runtime.s3-us-west-1.amazonaws.com",
    ],
)
def test_a_strange_host_must_be_named_or_configured(url, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with pytest.raises(ModeltapError, match="if you trust that"):
        find(url, key_variable="MY_KEY")
    assert find(url, upstream=url).url == url
    assert find(url, config={"upstreams": {"ours": {"url": url}}}).url == url


@pytest.mark.parametrize(
    ("host", "dialect", "variable", "header", "prefix"),
    [
        ("api.openai.com", "openai.chat", "OPENAI_API_KEY", "authorization", "Bearer "),
        ("api.groq.com", "openai.chat", "GROQ_API_KEY", "authorization", "Bearer "),
        ("api.anthropic.com", "anthropic.messages", "ANTHROPIC_API_KEY", "x-api-key", ""),
        (
            "generativelanguage.googleapis.com",
            "gemini.generate",
            "GOOGLE_API_KEY",
            "x-goog-api-key",
            "",
        ),
        (
            "bedrock-runtime.us-east-1.amazonaws.com",
            "bedrock.converse",
            "AWS_BEARER_TOKEN_BEDROCK",
            "authorization",
            "Bearer ",
        ),
    ],
)
def test_a_provider_gets_only_its_own_key(host, dialect, variable, header, prefix, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    monkeypatch.delenv(variable, raising=False)
    with pytest.raises(ModeltapError, match="needs an API key"):
        find(f"https://{host}", dialect)
    monkeypatch.setenv(variable, f"{KEY}\n")
    assert find(f"https://{host}", dialect).headers[header] == prefix + KEY


@pytest.mark.parametrize(
    ("url", "base_url", "gets_it"),
    [
        ("https://vendor.example", "", False),
        ("https://vendor.example", "https://vendor.example.org/v1", False),
        ("http://gateway.example", "https://gateway.example/v1", False),
        ("http://api.openai.com", "", False),
        ("https://gateway.example", "https://gateway.example/v1", True),
        ("http://localhost:4000", "", True),
    ],
)
def test_the_usual_key_goes_to_no_stranger(url, base_url, gets_it, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", base_url)
    for way in ({"upstream": url}, {"config": {"upstreams": {"ours": {"url": url}}}}):
        assert ("authorization" in find(url, **way).headers) == gets_it
        assert KEY in find(url, key_variable="OPENAI_API_KEY", **way).headers["authorization"]


def test_a_host_that_wants_a_key_and_got_none_leads_to_the_option(upstream):
    upstream.respond = lambda received: Answer({"error": "Who are you?"}, 401)
    with pytest.raises(ModeltapError, match=r"Who are you\?.*No key was sent.*--api-key-env"):
        replay(questions(upstream.url, 2))


@pytest.mark.parametrize(
    ("url", "path", "chosen"),
    [
        ("https://a.example", "/v1/chat/completions", "https://b.example"),
        ("https://a.example", "/v1/chat/completions", "openai=https://b.example/v1"),
        ("https://a.example/v1", "/chat/completions", "https://b.example"),
        ("https://a.example/v1", "/chat/completions", "https://b.example/v1/"),
    ],
)
def test_the_version_stands_once_in_the_url(url, path, chosen):
    found = find(url, path=path, upstream=chosen)
    assert found.url + found.path == "https://b.example/v1/chat/completions"


@pytest.mark.parametrize(
    "path",
    ["/v1/files", ".example/v1/chat/completions", "/x#/chat/completions", "/../chat/completions"],
)
def test_a_case_can_name_only_a_models_path(path, upstream):
    with pytest.raises(ModeltapError, match="path"):
        replay([case(1, [call(upstream.url, question(), chat_reply(), path=path)])])
    assert not upstream.received


def test_the_key_follows_no_redirect_and_reaches_no_file(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    moved = Answer({"error": f"Bad {KEY}"}, 307, {"Location": f"{upstream.url}/elsewhere"})
    answering(upstream, new=lambda text: moved if text == "Question 1" else f"You sent {KEY}")
    summary = replay(questions(upstream.url, 2))
    assert summary.errors_by_class == {"request": 1}
    assert {(each.path, each.headers["authorization"]) for each in upstream.received} == {
        ("/v1/chat/completions", f"Bearer {KEY}")
    }
    assert not [file for file in Path(summary.directory).iterdir() if KEY in file.read_text()]


def test_each_variant_can_have_its_own_upstream_and_key(upstream, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", KEY)
    other = Upstream()
    for each in (upstream, other):
        answering(each)
    candidate = Variant(model=NEW, upstream=other.url, key_variable="OTHER_KEY")
    replay(questions(upstream.url, 1), candidate, Variant(upstream="recorded"))
    other.close()
    assert [each.headers["authorization"] for each in other.received] == [f"Bearer {KEY}"]
    assert [each.headers["authorization"] for each in upstream.received] == [None]


@pytest.mark.parametrize(("own", "providers"), [("A_KEY", None), (None, "A_KEY")])
def test_an_entry_point_and_a_provider_share_no_key(upstream, monkeypatch, own, providers):
    monkeypatch.setenv("A_KEY", KEY)
    upstream.respond = lambda received: Answer(chat_reply())
    candidate = Variant(entry=f"{upstream.url}/bot", key_variable=own)
    replay(questions(upstream.url, 1), candidate, Variant(key_variable=providers))
    assert ["authorization" in each.headers for each in upstream.received] == [
        bool(own),
        bool(providers),
    ]


@pytest.mark.parametrize(
    "check",
    [{"kind": " Python", "function": "hook.py:check"}, {"kind": "json_schema", "schema": "s.json"}],
)
def test_a_dataset_runs_no_code_and_reads_no_file(check, upstream):
    Path("hook.py").write_text("open('ran', 'w').close()\ncheck = bool")
    Path("s.json").write_text("{}")
    with pytest.raises(ModeltapError, match="cannot"):
        replay(questions(upstream.url, 1, checks=[check]))
    assert not Path("ran").exists()
