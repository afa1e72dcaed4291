"""A call's tokens and cost as the pages show them."""

from msgspec import Struct

from modeltap.call import CallFields, billed


class Billed(Struct):
    """As the call's own fields, but zero for what cannot have been billed."""

    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None

    @classmethod
    def of(cls, call: CallFields) -> "Billed":
        return cls(*billed(call))
