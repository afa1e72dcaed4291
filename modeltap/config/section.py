"""The base of every table in modeltap.toml."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo


class Section(BaseModel):
    # Errors leave the value out, because it may be a secret.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


# Annotates a choice of keywords, which users may write in any letter case.
ANY_CASE = BeforeValidator(_lowered)


def beside_config(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the file that names it, given as the context's "folder"."""
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


ConfigPath = Annotated[Path, AfterValidator(beside_config)]
