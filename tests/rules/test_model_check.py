import csv

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from modeltap.models.check import Verdict, check_model
from modeltap.models.providers import provider_of
from tests.support.shared import shared_file

ARN = "arn:aws:bedrock:us-east-1:123456789012:"


def pairs(lines):
    return [tuple(line.replace("ARN:", ARN).split()) for line in lines.strip().splitlines()]


SAME = pairs(r"""
gpt-4o gpt-4o-2024-05-13
GPT-4o gpt-4o
gpt-4 gpt-4-0613
gpt-5.2-20251211 gpt-5.2-2025-12-11
o1-preview o1-preview-2024-09-12
command-r command-r-08-2024
command-r+ command-r-plus-08-2024
grok-4 grok-4-0709
gemini-1.5-pro gemini-1.5-pro-002
gemini-1.5-pro-latest gemini-1.5-pro-002
gemini-2.5-flash-preview gemini-2.5-flash-preview-09-2025
publishers/google/models/gemini-2.5-pro gemini-2.5-pro
mistral-large-latest mistral-large-2411
claude-sonnet-4-5@20250929 claude-sonnet-4-5-20250929
claude-3-5-sonnet-v2@20241022 claude-3-5-sonnet-20241022
claude-opus-4-6[1m] claude-opus-4-6
apac.anthropic.claude-3-5-sonnet-20241022-v2:0 claude-3-5-sonnet-20241022
us-gov.anthropic.claude-3-haiku-20240307-v1:0:200k claude-3-haiku-20240307
global.anthropic.claude-opus-4-6-v1 claude-opus-4-6
ARN:inference-profile/us.anthropic.claude-opus-4-1-20250805-v1:0 claude-opus-4-1-20250805
ARN:foundation-model/amazon.nova-pro-v1:0 us.amazon.nova-pro-v1:0
openai.gpt-oss-120b-1:0 gpt-oss-120b
us.deepseek.r1-v1:0 deepseek-r1
bedrock/us.meta.llama3-3-70b-instruct-v1:0 meta-llama/Llama-3.3-70B-Instruct
accounts/fireworks/models/llama-v3p1-8b-instruct Meta-Llama-3.1-8B-Instruct
openai/gpt-4o:nitro openai/gpt-4o
openrouter/openai/gpt-4o gpt-4o-2024-08-06
z-ai/glm-4.6 zai-org/GLM-4.6
openai/gpt-oss-120b:cerebras gpt-oss-120b
ft:gpt-4o-mini-2024-07-18:acme::9abc ft:gpt-4o-mini-2024-07-18:acme::9abc
qwen2.5-0.5b-instruct /srv/models/Qwen2.5-0.5B-Instruct-Q4_K_M.gguf
qwen3-32b C:\models\Qwen3-32B-Q8_0-00001-of-00002.gguf
ggml-org/gemma-3-1b-it-GGUF:Q4_K_M gemma-3-1b-it-Q4_K_M.gguf
llama3.1:8b llama3.1:8b
my-own-model my-own-model
""")
DIFFERENT = pairs("""
command-r command-r+
gpt-5.3-codex gpt-5.2-2025-12-11
voice gpt-4.1-2025-04-14
gpt-4o gpt-4o-mini-2024-07-18
gpt-4o-mini gpt-4o
gpt-4 gpt-4.1
gpt-4 gpt-4o
gpt-4 gpt-4-32k
gpt-4 gpt-4-turbo-2024-04-09
gpt-4 gpt-4-0125-preview
gpt-5 gpt-5-pro
gpt-5 gpt-5-chat-latest
gpt-5.6-sol gpt-5.6-luna
gpt-3.5-turbo gpt-3.5-turbo-instruct
o1 o1-preview
o4-mini gpt-4o-mini
gpt-4o-2024-08-06 gpt-4o-2024-11-20
gpt-4o-2024-08-06 gpt-4o
gemini-2.5-flash gemini-2.5-flash-lite
gemini-flash-latest gemini-2.5-pro
gemini-1.5-flash gemini-1.5-flash-8b
gemini-1.5-pro-001 gemini-1.5-pro-002
claude-sonnet-4 claude-sonnet-4-5-20250929
claude-sonnet-4-5 claude-sonnet-5-4
claude-sonnet-4-5 claude-sonnet-4-5-nonsense
claude-3-5-sonnet-latest claude-3-5-haiku-20241022
claude-3-5-sonnet@20240620 claude-3-5-sonnet-20241022
anthropic.claude-v2 anthropic.claude-v2:1
amazon.titan-embed-text-v1 amazon.titan-embed-text-v2:0
mistral-7b-instruct-v0.2 mistral-7b-instruct-v0.3
deepseek-v3 deepseek-v3.1
deepseek-v3 deepseek-r1
deepseek-r1 deepseek-r1-distill-llama-70b
deepseek-r1-0528 deepseek-r1
grok-4.2 grok-4.20
qwen3:8b qwen3:0.6b
qwen3:8b-q8_0 qwen3:8b-q4_K_M
qwen3-30b-a3b-instruct-2507 qwen3-30b-a3b-thinking-2507
llama-3.1-8b llama-3.1-70b
llama-3.1-8b-instruct llama-3.1-8b-chat-uncensored
ft:gpt-4o-mini-2024-07-18:acme::9abc ft:gpt-4o-mini-2024-07-18:acme::9abd
ft:gpt-4o-mini-2024-07-18:acme::9abc gpt-4o-mini-2024-07-18
gpt-4o-mini ft:gpt-4o-mini-2024-07-18:acme::9abc
claude-3-haiku-20240307 claude-3-haiku-20240307-20250101
""")
CANNOT_TELL = pairs("""
gemini-flash-latest gemini-flash-latest
gemini-flash-latest gemini-3-flash-preview
chatgpt-4o-latest chatgpt-4o-latest
llama3:latest llama3:latest
qwen3 qwen3:8b
qwen3:8b-q8_0 qwen3:8b
nemotron-nano-12b-v2 nemotron-nano-12b
llama-3.3-70b meta-llama/Llama-3.3-70B-Instruct-Turbo
gpt-4-turbo-preview gpt-4-0125-preview
alice/helper-7b bob/helper-7b
openrouter/auto anthropic/claude-sonnet-4.5
ARN:application-inference-profile/1arbu5hu2sjr claude-haiku-4-5-20251001
ARN:provisioned-model/abc123 claude-haiku-4-5-20251001
projects/p/locations/l/endpoints/123 gemini-2.5-flash
""")


@pytest.mark.parametrize(
    ("requested", "served", "result"),
    [(*pair, "match") for pair in SAME]
    + [(*pair, "mismatch") for pair in DIFFERENT]
    + [(*pair, "unverified") for pair in CANNOT_TELL]
    + [("gpt-4o", served, "unverified") for served in (None, "", " ")]
    + [(None, "gpt-4o", "unverified")],
)
def test_names(requested, served, result):
    assert check_model(requested, served) == Verdict(result, fallback=False)


def test_recorded_pairs():
    results = {"same": [], "different": [], "unknown": []}
    with shared_file("corpus/model_pairs.tsv").open() as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            verdict = check_model(
                row["requested_model"],
                row["served_model"],
                deployment=row["azure_deployment"] or None,
                azure=provider_of(row["host"], row["api"]).startswith("azure"),
            )
            results[row["verdict"]].append(verdict.result)
    assert "mismatch" not in results["same"]
    assert results["same"].count("match") >= 0.95 * len(results["same"])
    assert set(results["different"]) == {"mismatch"}
    assert "match" not in results["unknown"]


@pytest.mark.parametrize(
    ("requested", "deployment", "served", "result"),
    [
        ("gpt-4o", "chat", "gpt-4o-2024-11-20", "match"),
        (None, "gpt-4o", "gpt-4o-2024-11-20", "unverified"),
        ("gpt-4o", None, "gpt-4o-mini-2024-07-18", "unverified"),
        ("support-bot", None, "support-bot", "unverified"),
        ("gpt-4o-prod", None, "gpt-4o-prod", "unverified"),
        ("gpt-4o", "mapped", "gpt-4.1-mini-2025-04-14", "match"),
        ("gpt-4o", "mapped", "gpt-4o-2024-11-20", "mismatch"),
        ("Mapped", None, "gpt-4.1-2025-04-14", "mismatch"),
        ("mapped", None, "mapped", "unverified"),
        ("mapped", "other", "gpt-4o-2024-11-20", "mismatch"),
    ],
)
def test_azure(requested, deployment, served, result):
    allowed = {"mapped": ["gpt-4.1-mini"]}
    verdict = check_model(requested, served, deployment=deployment, azure=True, allowed=allowed)
    assert verdict.result == result


def test_a_mapping_lists_all_that_a_name_may_be_served_as():
    allowed = {"voice": ["gpt-4o", "gpt-4.1"], "gpt-4o": ["gpt-4o-2024-08-06"]}
    assert check_model("voice", "gpt-4.1-2025-04-14", allowed=allowed).result == "match"
    assert check_model("voice", "gpt-4.1-mini", allowed=allowed).result == "mismatch"
    assert check_model("gpt-4o", "gpt-4o-2024-11-20", allowed=allowed).result == "mismatch"
    assert check_model("o3", "o3-2025-04-16", allowed=allowed).result == "match"


@pytest.mark.parametrize(
    ("served", "options", "verdict"),
    [
        ("claude-haiku-4-5-20251001", {"fallbacks": ["claude-haiku-4-5"]}, ("mismatch", True)),
        ("claude-haiku-4-5-20251001", {"fallbacks": ["*"]}, ("mismatch", True)),
        ("claude-haiku-4-5-20251001", {"provider_fell_back": True}, ("mismatch", True)),
        ("claude-haiku-4-5-20251001", {"fallbacks": ["claude-sonnet-5"]}, ("mismatch", False)),
        ("mistral-large-latest", {"fallbacks": ["mistral-large-latest"]}, ("mismatch", True)),
        ("claude-opus-5", {"fallbacks": ["*"]}, ("match", False)),
        (None, {"fallbacks": ["*"]}, ("unverified", False)),
    ],
)
def test_fallbacks(served, options, verdict):
    assert check_model("claude-opus-5", served, **options) == verdict


def test_huge_names():
    huge = "gpt-4o-" * 150_000
    assert check_model(huge, "gpt-4o").result == "mismatch"
    assert check_model(huge, huge, azure=True, fallbacks=[huge] * 1000).result == "unverified"


@given(st.text() | st.text("gptv4o0125-.:/@_ \\", max_size=20))
def test_a_name_never_contradicts_itself(name):
    assert check_model(name, name).result != "mismatch"


@given(st.sampled_from(SAME), st.sampled_from(["mini", "nano", "lite", "pro", "max", "fast", "7"]))
def test_a_prefix_proves_nothing(pair, tier):
    assume(tier not in pair[1])
    assert check_model(pair[0], f"{pair[1]}-{tier}").result != "match"


@pytest.mark.parametrize(
    ("host", "api", "provider"),
    [
        ("API.Anthropic.com:443", "openai.chat", "anthropic"),
        ("acme.openai.azure.com", "openai.chat", "azure.ai.openai"),
        ("acme.services.ai.azure.com", "anthropic.messages", "azure.ai.inference"),
        ("europe-west4-aiplatform.googleapis.com", "anthropic.messages", "gcp.vertex_ai"),
        ("generativelanguage.googleapis.com", "openai.chat", "gcp.gemini"),
        ("bedrock-mantle.us-east-1.api.aws", "openai.responses", "aws.bedrock"),
        ("vpce-1.bedrock-runtime.eu-west-1.vpce.amazonaws.com", "other", "aws.bedrock"),
        ("api.x.ai", "openai.responses", "x_ai"),
        ("api.minimax.ai", "openai.chat", "openai"),
        ("api.groq.com.example.org", "anthropic.messages", "anthropic"),
        ("127.0.0.1", "gemini.generate", "gcp.gemini"),
        ("127.0.0.1", "other", ""),
    ],
)
def test_provider_of(host, api, provider):
    assert provider_of(host, api) == provider
