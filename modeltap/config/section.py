"""The base of every table in modeltap.toml."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo


class Section(BaseModel):
    # Errors leave the value out, because it may be a secret. Validators are built on first use,
    # since children are handed checked settings and most commands read none.
    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True
    )


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


# Annotates a choice of keywords, which users may write in any letter case.
ANY_CASE = BeforeValidator(_lowered)
# Annotates a list, for which users may write its only item.
ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

_named_files: ContextVar[set[Path]] = ContextVar("named_files")


@contextmanager
def named_files() -> Iterator[set[Path]]:
    """Gathers the paths in the settings that are loaded in the block, even if they are bad."""
    token = _named_files.set(set())
    try:
        yield _named_files.get()
    finally:
        _named_files.reset(token)


def beside_config(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the file that names it, given as the context's "folder"."""
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    path = folder / os.path.expanduser(path)  # noqa: PTH111 - pathlib's raises for ~nobody
    _named_files.get(set()).add(path)
    return path


ConfigPath = Annotated[Path, AfterValidator(beside_config)]
