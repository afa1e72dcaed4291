"""Users' regular expressions. RE2 runs in linear time, so no pattern can stall the proxy."""

from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    import re2  # most processes never need it

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"not an RE2 pattern: {reason}") from None


def _compiles(pattern: str) -> str:
    compiled(pattern)
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]
