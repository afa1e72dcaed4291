"""Definitions that the counters and the filters share, so that a link lists what was counted."""

from typing import Literal

from modeltap.call import CallFields
from modeltap_collector.metrics.counters import DEFAULT_ENVIRONMENT

ErrorKind = Literal["server", "unreachable", "rate_limit", "auth", "request"]

# The model gave a reply, whatever it was worth.
ANSWERED = frozenset({"complete", "tool_call", "truncated", "refused", "paused", "unknown"})
ANSWERED_SQL = f"outcome IN {tuple(sorted(ANSWERED))}"
ENVIRONMENT_SQL = f"ifNull(environment, '{DEFAULT_ENVIRONMENT}')"
MODEL_SQL = "coalesce(served_model, requested_model, 'unknown')"

# Where `modeltap.call.billed` gives None.
_MAY_BE_BILLED = """operation != 'side' AND NOT (
    input_tokens IS NULL AND outcome = 'error' AND ifNull(status, 0) NOT BETWEEN 1 AND 399
)"""
INPUT_UNKNOWN_SQL = f"input_tokens IS NULL AND {_MAY_BE_BILLED}"
OUTPUT_UNKNOWN_SQL = f"output_tokens IS NULL AND operation != 'embeddings' AND {_MAY_BE_BILLED}"
COST_UNKNOWN_SQL = f"cost_usd IS NULL AND {_MAY_BE_BILLED}"

_KIND_OF_STATUS: dict[int, ErrorKind] = {401: "auth", 403: "auth", 408: "server", 429: "rate_limit"}
_UNREACHABLE = "upstream_unreachable"
ERROR_KIND_SQL = f"""multiIf(
    ifNull(error_type, '') = '{_UNREACHABLE}', 'unreachable',
    ifNull(status, 0) NOT BETWEEN 400 AND 499, 'server',
    transform(ifNull(status, 0), {list(_KIND_OF_STATUS)},
        {list(_KIND_OF_STATUS.values())}, 'request')
)"""


def error_kind(call: CallFields) -> ErrorKind:
    if call.error_type == _UNREACHABLE:
        return "unreachable"
    if call.status is None or not 400 <= call.status <= 499:
        return "server"
    return _KIND_OF_STATUS.get(call.status, "request")
