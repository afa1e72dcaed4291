"""Where a written case goes without --upstream."""

import pytest

from modeltap.config import Config
from modeltap.errors import ModeltapError
from modeltap_evals import Variant
from modeltap_evals.replay import provider
from modeltap_evals.replay.neutral import usual_upstream
from tests.replay.stage import answering, questions, replay


def test_a_model_goes_to_its_maker():
    models = ["o3", "ft:gpt-4o:acme::1", "claude-haiku-4-5", "models/gemini-2.5-flash"]
    makers = [usual_upstream(model, Config()) for model in models]
    assert makers == ["openai", "openai", "anthropic", "gemini"]


@pytest.mark.parametrize("model", ["mistral-large-latest", "grok-4", "deepseek-chat", "olmo-2"])
def test_another_makers_model_needs_an_upstream(model):
    with pytest.raises(ModeltapError, match=f"{model} .*--upstream"):
        usual_upstream(model, Config())


@pytest.mark.parametrize("model", ["grok-4", "models/gemini-2.5-flash"])
def test_a_teams_own_openai_upstream_takes_other_names(upstream, model):
    answering(upstream)
    config = {"upstreams": {name: {"url": upstream.url} for name in ("openai", "gemini")}}
    replay([{"input": "Hi"}], Variant(model=model), config=config)
    assert [each.path for each in upstream.received] == ["/v1/chat/completions"]


def test_a_recorded_case_does_not_ask_its_vendor_for_anothers_model(upstream, monkeypatch):
    monkeypatch.setattr(provider, "_VENDORS", {"127.0.0.1": "openai"})
    with pytest.raises(ModeltapError, match=r"ask 127\.0\.0\.1 for claude-haiku-4-5"):
        replay(questions(upstream.url, 2), Variant(model="claude-haiku-4-5"))
    assert not upstream.received
