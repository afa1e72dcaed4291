"""What a call cost, from its recorded tokens and its served model."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from modeltap.call import Call, Charge
from modeltap.config.prices import Price, TokenRates
from modeltap.models.names import MAX_NAME_LENGTH, parse_name

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Listed prices change at midnight UTC, or on the hour or half hour for off-peak rates.
_PERIOD_SECONDS = 1800
_MAX_KEY_LENGTH = 2048
_KINDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")

Context = tuple[tuple[str, str], ...]


class Rates(NamedTuple):
    """US dollars per million tokens, for calls with more input than `above`."""

    above: int
    input: float
    output: float | None  # None: the model has no listed price for output
    cache_read: float
    cache_write: float
    cache_write_1h: float
    per_request: float = 0.0  # US dollars


class Prices:
    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = {name.strip().lower(): price for name, price in own.items()}
        self._own_parsed = {parse_name(name): price for name, price in own.items()}
        self._rates = lru_cache(maxsize=4096)(self._find_rates)
        self._entry = lru_cache(maxsize=1024)(_find_entry)

    def cost(self, call: Call) -> float | None:
        """US dollars, or None where the usage or any model's price is unknown."""
        if call.operation == "side":
            return None
        total = 0.0
        for charge in call.charges or (call,):
            cost = self._cost_of(call, charge)
            if cost is None:
                return None
            total += cost
        return total

    def _cost_of(self, call: Call, usage: Call | Charge) -> float | None:
        tokens_in, tokens_out = usage.input_tokens, usage.output_tokens
        if tokens_out is None and call.operation == "embeddings":
            tokens_out = 0
        if tokens_in is None or tokens_out is None or tokens_in < 0 or tokens_out < 0:
            return None
        model = (isinstance(usage, Charge) and usage.model) or _billed_model(call)
        if not model or len(model) > MAX_NAME_LENGTH:
            return None
        tiers = self._rates(
            model,
            call.provider[:_MAX_KEY_LENGTH],
            call.upstream_url[:_MAX_KEY_LENGTH],
            call.started_at.timestamp() // _PERIOD_SECONDS,
            _context(call.price_context) if call.price_context else (),
        )
        for rates in tiers:
            if tokens_in > rates.above:
                return _bill(rates, usage, tokens_in, tokens_out)
        return None

    def _find_rates(
        self, model: str, provider: str, url: str, period: float, context: Context
    ) -> tuple[Rates, ...]:
        """Longest context first; empty where the model is unpriced."""
        if price := self._own_price(model):
            return _own_rates(price, context)
        found = self._entry(model, provider, url)
        if found is None:
            return ()
        entry, has_tiers = found
        when = datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC)
        listed = entry.get_prices(when, dict(context) if has_tiers else None)
        if listed.input_mtok is None:
            # An entry without prices is free only where its name says so.
            return (Rates(-1, 0, 0, 0, 0, 0),) if model.endswith(":free") else ()
        return _listed_rates(listed)

    def _own_price(self, model: str) -> Price | None:
        """The price set for this very name, else for another spelling, else for its alias."""
        name = parse_name(model)
        alias = name._replace(snapshot="", revision="", quantisation="")
        spellings = name, name._replace(owner=""), alias, alias._replace(owner="")
        return self._own.get(model.strip().lower()) or next(
            (self._own_parsed[each] for each in spellings if each in self._own_parsed), None
        )


def _find_entry(model: str, provider: str, url: str) -> "tuple[ModelInfo, bool] | None":
    from modeltap.models.price_list import find_model

    return find_model(model, provider, url)


def _billed_model(call: Call) -> str | None:
    # Bedrock's rate depends on the region in the requested id, which its replies leave out.
    if call.provider == "aws.bedrock" and call.model_check == "match":
        return call.requested_model
    return call.served_model or call.requested_model


def _context(price_context: Mapping[str, str]) -> Context:
    return tuple([(key, value[:64].lower()) for key, value in price_context.items()])


def _bill(rates: Rates, usage: Call | Charge, tokens_in: int, tokens_out: int) -> float | None:
    if rates.output is None and tokens_out:
        return None
    # Some providers count a token as both read and written, or more cached than sent.
    # Each input token is billed once.
    read = usage.cache_read_tokens or 0
    written_1h = usage.cache_write_1h_tokens or 0
    written = usage.cache_write_tokens or written_1h
    if not (0 <= written_1h <= written and 0 <= read <= tokens_in - written):
        written = min(max(written, 0), tokens_in)
        written_1h = min(max(written_1h, 0), written)
        read = min(max(read, 0), tokens_in - written)
    return (
        rates.per_request
        + (
            (tokens_in - read - written) * rates.input
            + read * rates.cache_read
            + (written - written_1h) * rates.cache_write
            + written_1h * rates.cache_write_1h
            + tokens_out * (rates.output or 0)
        )
        / 1e6
    )


def _rates(above: int, given: Mapping[str, float], per_request: float = 0.0) -> Rates:
    """A kind of token without a rate of its own costs what the wider kind does."""
    cache_write = given.get("cache_write", given["input"])
    return Rates(
        above,
        given["input"],
        given.get("output"),
        given.get("cache_read", given["input"]),
        cache_write,
        given.get("cache_write_1h", cache_write),
        per_request,
    )


def _own_rates(price: Price, context: Context) -> tuple[Rates, ...]:
    chosen = {value for _, value in context}
    factor = math.prod(value for name, value in price.factors.items() if name.lower() in chosen)

    def scaled(above: int, rates: TokenRates) -> Rates:
        given = rates.model_dump(include=set(_KINDS), exclude_none=True)
        if price.input:  # providers keep the cache's discount in their long tiers
            usual = price.model_dump(include=set(_KINDS), exclude_none=True)
            given = {kind: rate * rates.input / price.input for kind, rate in usual.items()} | given
        return _rates(above, {kind: rate * factor for kind, rate in given.items()})

    if long := price.long_context:
        return scaled(long.above, long), scaled(-1, price)
    return (scaled(-1, price),)


def _listed_rates(listed: "ModelPrice") -> tuple[Rates, ...]:
    from genai_prices.types import TieredPrices, calc_unit_price

    given = {kind: rate for kind in _KINDS if (rate := getattr(listed, f"{kind}_mtok")) is not None}
    tiered = [rate for rate in given.values() if isinstance(rate, TieredPrices)]
    thresholds = {-1, *(tier.start for rate in tiered for tier in rate.tiers)}
    return tuple(
        _rates(
            above,
            {kind: float(calc_unit_price(rate, 1, above + 1, 1)) for kind, rate in given.items()},
            float(calc_unit_price(listed.requests_kcount, 1, above + 1, 1000)),
        )
        for above in sorted(thresholds, reverse=True)
    )
