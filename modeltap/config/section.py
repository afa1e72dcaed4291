"""The base of every table in modeltap.toml."""

from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    # Errors leave the value out, because it may be a secret.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


# Annotates a choice of keywords, which users may write in any letter case.
ANY_CASE = BeforeValidator(_lowered)
