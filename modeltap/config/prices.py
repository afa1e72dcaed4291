"""`[prices."model-name"]`: the user's own rates, which outrank the bundled ones."""

from typing import Annotated

from pydantic import Field

from modeltap.config.section import Section

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]


class TokenRates(Section):
    """US dollars per million tokens."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None  # absent: as input
    cache_write: Amount | None = None  # absent: as input
    cache_write_1h: Amount | None = None  # absent: as cache_write


class LongContext(TokenRates):
    """The rates for all of a call's tokens once its input exceeds `above`."""

    above: int = Field(gt=0)


class Price(TokenRates):
    long_context: LongContext | None = None
    # What a service tier, speed or region multiplies the cost by, as in { batch = 0.5 }.
    factors: dict[str, Amount] = Field(default_factory=dict)
