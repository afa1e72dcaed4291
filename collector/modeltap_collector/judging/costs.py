"""Prices calls that were not recorded: the judge's, and a replay's."""

from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Struct
from pydantic import Field

from modeltap.call import Call
from modeltap.config.servers import HttpUrl
from modeltap.providers import provider_of
from modeltap_collector.api import Arguments
from modeltap_collector.prices import Prices

Tokens = Annotated[int, Field(lt=1 << 50)] | None


class Usage(Arguments):
    model: str
    upstream_url: HttpUrl | Annotated[str, Field(max_length=0)] = ""
    api: str = ""
    input_tokens: Tokens = None  # with the cache counts
    output_tokens: Tokens = None
    cache_read_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    cache_write_1h_tokens: Tokens = None
    price_context: dict[str, str] = {}


class Usages(Arguments):
    usages: list[Usage] = Field(max_length=50_000)


class Costs(Struct):
    cost_usd: list[float | None]  # None where the tokens or the price are unknown


def cost_of(usage: Usage, prices: Prices) -> float | None:
    call = Call(
        trace_id="",
        span_id="",
        started_at=datetime.now(UTC),
        duration_seconds=0,
        app="",
        upstream="",
        operation="chat",
        outcome="complete",
        provider=provider_of(urlsplit(usage.upstream_url).netloc, usage.api),
        served_model=usage.model,
        **usage.model_dump(exclude={"model"}),
    )
    return prices.cost(call)
