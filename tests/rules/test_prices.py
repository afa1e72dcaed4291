import subprocess
import sys
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from modeltap.call import Call, Charge
from modeltap.config.prices import Price
from modeltap.models.check import check_model
from modeltap.models.prices import Prices
from modeltap.models.providers import provider_of
from tests.support.corpus import corpus

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)
LISTED = Prices({})
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
URLS = {
    "anthropic": "https://api.anthropic.com",
    "aws": BEDROCK,
    "google": "https://generativelanguage.googleapis.com",
    "openai": "https://api.openai.com",
}


def call(model, **fields):
    defaults = {
        "served_model": model,
        "input_tokens": 100_000,
        "output_tokens": 10_000,
        "started_at": NOW,
        "operation": "chat",
        "provider": "openai",
        "upstream_url": "http://127.0.0.1:9000",
    }
    return Call(
        trace_id="t",
        span_id="s",
        duration_seconds=1,
        app="a",
        upstream="u",
        api="openai.chat",
        outcome="complete",
        **defaults | fields,
    )


def cost(model, prices=LISTED, **fields):
    return prices.cost(call(model, **fields))


def library_cost(model, provider, when=NOW, context=None, **usage):
    usage = {"input_tokens": 100_000, "output_tokens": 10_000} | usage
    price = calc_price(
        Usage(**usage),
        model,
        provider_id=provider,
        genai_request_timestamp=when,
        price_context=context,
    )
    return pytest.approx(float(price.total_price))


def names_of(logic):
    if hasattr(logic, "or_"):
        return [name for clause in logic.or_ for name in names_of(clause)]
    return [logic.equals] if hasattr(logic, "equals") else []


@pytest.mark.parametrize("provider", get_snapshot().providers, ids=lambda provider: provider.id)
def test_every_listed_model_costs_what_the_library_says(provider):
    where = {"provider": provider.id, "upstream_url": URLS.get(provider.id, "")}
    for model in provider.models:
        listed = model.get_prices(NOW)
        if listed.input_mtok is None:
            continue
        contexts = [{}, *(variant.when for variant in model.price_variants or ())]
        names = names_of(model.match) or [model.id] * model.is_match(model.id)
        for name, context in [(name, {}) for name in names[1:]] + [
            (n, c) for n in names[:1] for c in contexts
        ]:
            for tokens in 9_000, 900_000:
                usage = {
                    "input_tokens": tokens,
                    "output_tokens": 0 if listed.output_mtok is None else 700,
                    "cache_read_tokens": 3000,
                    "cache_write_tokens": 2000,
                    "cache_write_1h_tokens": 500,
                }
                expected = library_cost(name, provider.id, context=context, **usage)
                assert cost(name, price_context=context, **where, **usage) == expected, name


@pytest.mark.parametrize(
    ("name", "listed_as", "maker"),
    [
        ("gpt-4o-mini-2024-07-18", "gpt-4o-mini", "openai"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13", "openai"),
        ("openai/gpt-4o-20240513", "gpt-4o-2024-05-13", "openai"),
        ("gpt-4o-2031-01-01", "gpt-4o", "openai"),
        ("GPT-4.1", "gpt-4.1", "openai"),
        ("text-davinci-003", "text-davinci-003", "openai"),
        ("ft:gpt-4o-mini-2024-07-18:acme::9abc", "ft:gpt-4o-mini-2024-07-18:x", "openai"),
        ("anthropic/claude-4.5-sonnet-20250929", "claude-sonnet-4-5", "anthropic"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5", "anthropic"),
        ("claude-sonnet-4-20250514", "claude-sonnet-4-0", "anthropic"),
        ("models/gemini-2.5-pro-preview-05-06", "gemini-2.5-pro", "google"),
        ("us.amazon.nova-pro-v1:0", "amazon.nova-pro-v1:0", "aws"),
    ],
)
def test_a_known_model_behind_an_unknown_host_has_its_makers_price(name, listed_as, maker):
    assert cost(name) == library_cost(listed_as, maker)


@pytest.mark.parametrize(
    "name",
    [
        "claude-sonnet-4-5-nonsense",
        "claude-sonnet-4-55",
        "gpt-4.9",
        "gpt-5-nano-ultra",
        "gemini-2.5-pro-max",
        "not-gemini-1.5-flash",
        "deepseek-r1:8b",
        "/models/deepseek-r1-Q4_K_M.gguf",
        "my-deployment",
        "gpt-4o" * 200_000,
        "",
        None,
    ],
    ids=lambda name: str(name)[:30],
)
def test_an_unknown_model_is_unpriced(name):
    assert cost(name) is None


def test_the_served_model_is_billed_else_the_requested_one():
    assert cost("gpt-4o-mini", requested_model="gpt-4o") == library_cost("gpt-4o-mini", "openai")
    assert cost("mystery", requested_model="gpt-4o") is None
    assert cost(None, requested_model="gpt-4o") == library_cost("gpt-4o", "openai")


@pytest.mark.parametrize("region", ["global", "us"])
def test_bedrock_bills_by_the_requested_region(region):
    requested = f"{region}.anthropic.claude-haiku-4-5-20251001-v1:0"
    fields = {"provider": "aws.bedrock", "upstream_url": BEDROCK, "requested_model": requested}
    expected = library_cost(requested, "aws")
    assert cost(None, **fields) == expected
    assert cost("claude-haiku-4-5-20251001", model_check="match", **fields) == expected


def test_the_host_chooses_the_list():
    model = "openai/gpt-oss-120b"
    assert cost(model, upstream_url="https://api.groq.com/openai") == library_cost(model, "groq")
    assert cost("gpt-4o", upstream_url="https://api.groq.com/openai") is None
    assert cost("gpt-4o", provider="azure.ai.openai") == library_cost("gpt-4o", "azure")
    free = "google/gemini-2.0-flash-exp:free"
    assert cost(free, upstream_url="https://openrouter.ai/api") == 0
    assert cost("openrouter/auto", upstream_url="https://openrouter.ai/api") is None


@pytest.mark.parametrize("model", ["deepseek-chat", "deepseek-v4-flash", "gpt-5.6-sol"])
def test_the_price_is_that_of_the_calls_time(model):
    maker = "openai" if model.startswith("gpt") else "deepseek"
    for day in (2025, 6, 1), (2026, 11, 30), (2026, 12, 1):
        for time in (0, 29, 59), (0, 30), (3, 59), (4, 0), (16, 29), (16, 30), (23, 59, 59):
            when = datetime(*day, *time, tzinfo=UTC)
            assert cost(model, started_at=when) == library_cost(model, maker, when)


def test_each_cached_token_is_priced_once():
    usage = {"input_tokens": 1205, "cache_read_tokens": 1000, "cache_write_tokens": 200}
    expected = (5 * 3 + 1000 * 0.3 + 200 * 3.75) / 1e6
    assert cost("claude-sonnet-4-5", output_tokens=0, **usage) == pytest.approx(expected)


def test_one_hour_cache_writes_cost_twice_the_input_rate():
    usage = {"cache_write_tokens": 100_000, "cache_write_1h_tokens": 100_000, "output_tokens": 0}
    assert cost("claude-sonnet-4-5", **usage) == pytest.approx(0.6)


def test_unknown_usage_is_not_zero():
    assert cost("gpt-4o", input_tokens=None) is None
    assert cost("gpt-4o", output_tokens=None) is None
    assert cost("gpt-4o", operation="side") is None
    assert cost("gpt-4o", input_tokens=0, output_tokens=0) == 0
    embedding = cost("text-embedding-3-small", operation="embeddings", output_tokens=None)
    assert embedding == pytest.approx(0.002)


def test_charges_replace_the_totals():
    charges = Charge(None, 1000, 100), Charge("claude-haiku-4-5", 2000, 200)
    expected = (1000 * 3 + 100 * 15 + 2000 * 1 + 200 * 5) / 1e6
    assert cost("claude-sonnet-4-5", charges=charges) == pytest.approx(expected)
    assert cost("claude-sonnet-4-5", charges=(*charges, Charge("mystery", 1, 1))) is None


COUNTS = st.none() | st.integers(-10, 200_000)


@given(read=COUNTS, written=COUNTS, written_1h=COUNTS)
def test_odd_cache_counts_stay_between_the_cheapest_and_dearest_rate(read, written, written_1h):
    billed = cost(
        "claude-sonnet-4-5",
        output_tokens=0,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=written_1h,
    )
    assert 0.03 <= round(billed, 9) <= 0.6


def test_own_prices_outrank_the_list():
    own = Prices(
        {
            "GPT-4o": Price(input=1, output=2, factors={"Flex": 0.5, "us": 1.1}),
            "gpt-4o-2024-05-13": Price(input=10, output=0),
            "local": Price(
                input=0.1,
                output=0,
                cache_write=1,
                long_context={"above": 100_000, "input": 0.2, "output": 0},
            ),
        }
    )
    assert cost("openai/gpt-4o-2024-08-06", own, cache_read_tokens=5) == pytest.approx(0.12)
    assert cost("gpt-4o-2024-05-13", own) == pytest.approx(1)
    assert cost("gpt-4o-mini", own) == library_cost("gpt-4o-mini", "openai")
    context = {"service_tier": "flex", "inference_geo": "us"}
    assert cost("gpt-4o", own, price_context=context) == pytest.approx(0.066)
    assert cost("local", own) == pytest.approx(0.01)
    assert cost("local", own, cache_write_1h_tokens=100_000) == pytest.approx(0.1)
    assert cost("local", own, input_tokens=200_000) == pytest.approx(0.04)
    assert cost("local", own, input_tokens=200_000, cache_write_tokens=200_000) == pytest.approx(
        0.4
    )


def test_an_own_price_for_a_deployment_serves_where_the_reply_names_no_priced_model():
    own = Prices({"support-bot": Price(input=1, output=0)})
    assert cost(None, own, requested_model="support-bot") == pytest.approx(0.1)
    assert cost("support-bot", own) == pytest.approx(0.1)


@pytest.mark.parametrize(
    "change", [{"input": -1}, {"input": float("nan")}, {"input": True}, {"cached": 1}]
)
def test_a_bad_price_is_refused(change):
    with pytest.raises(ValidationError):
        Price(**{"input": 1, "output": 1} | change)


def test_the_list_loads_only_when_needed():
    code = "import sys, modeltap.models.prices; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_most_recorded_calls_are_priced():
    costs = [
        cost(
            exchange.expect["served_model"],
            requested_model=exchange.expect.get("requested_model"),
            model_check=check_model(
                exchange.expect.get("requested_model"), exchange.expect["served_model"]
            ).result,
            provider=provider_of(exchange.host, exchange.api),
            upstream_url=f"https://{exchange.host}",
            output_tokens=0,
        )
        for exchange in corpus()
        if "served_model" in exchange.expect
    ]
    priced = sum(each is not None for each in costs)
    print(f"{priced} of {len(costs)} recorded calls have a priced model")
    assert priced >= 0.85 * len(costs)
