import os
import subprocess
import sys
import textwrap
import uuid

import anthropic
import openai
import pytest

import modeltap
from modeltap.middleware.courier import courier
from tests.support.product import clean_environment

KEY = "test-key-" + "k7Qp" * 8


@pytest.fixture(scope="module")
def collector(make_collector):
    return make_collector('[apps.private]\ncontent = "none"')


@pytest.fixture
def app(collector, monkeypatch, tmp_path):
    """An app name of the test's own, with this process reporting to `collector`."""
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("MODELTAP_URL", collector.console_url)
    monkeypatch.chdir(tmp_path)
    yield f"app-{uuid.uuid4().hex[:8]}"
    monkeypatch.setenv("MODELTAP_URL", collector.console_url)
    # Whatever is left at exit would go to the default address, which is not the test's.
    for span_id in list(courier.in_flight):
        courier.land(span_id)
    assert modeltap.flush(45)


@pytest.fixture
def recorded(collector, app):
    """The app's calls, oldest first, once all that have ended are delivered."""

    def calls(name=app):
        assert modeltap.flush(45)
        return collector.get("/api/calls", app=name, limit=1000)["calls"][::-1]

    return calls


@pytest.fixture
def gpt(upstream, app):
    """Makes an instrumented OpenAI client."""

    def make(kind=openai.OpenAI, url=None, sdk=None, **settings):
        options = {"max_retries": 0} | (sdk or {})
        client = kind(api_key=KEY, base_url=url or f"{upstream.url}/v1", **options)
        return modeltap.instrument(client, **{"app": app} | settings)

    return make


@pytest.fixture
def claude(gpt, upstream):
    return lambda kind=anthropic.Anthropic, **settings: gpt(kind, upstream.url, **settings)


@pytest.fixture
def program(collector, upstream, tmp_path):
    """Runs an application in a process of its own. `ask()` makes a call there."""
    prelude = f"""
import modeltap, openai
def connect(url="{upstream.url}/v1", **settings):
    return modeltap.instrument(openai.OpenAI(api_key="{KEY}", base_url=url), **settings)
def ask(client, text="Hello"):
    messages = [dict(role="user", content=text)]
    return client.chat.completions.create(model="gpt-4o-mini", messages=messages)
"""

    def run(code, **variables):
        done = subprocess.run(
            [sys.executable, "-c", prelude + textwrap.dedent(code)],
            env=clean_environment(**{"MODELTAP_URL": collector.console_url} | variables),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
