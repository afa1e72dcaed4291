"""Checks modeltap.toml, and explains a mistake in it in one sentence."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from modeltap.config.settings import Config, merged
from modeltap.config_file import find_config, read_config
from modeltap.errors import ModeltapError, reason_of

_VARIABLES = {
    "MODELTAP_PUBLIC_URL": ("public_url",),
    "MODELTAP_TOKEN": ("token",),
    "MODELTAP_STORE_URL": ("store", "url"),
}
# Where a list's item may be of several types, pydantic names the one that it tried.
_UNION_LABEL = re.compile(r"constrained-|\w+\[")


def load_config(path: Path | None = None, upstreams: Mapping[str, str] | None = None) -> Config:
    """The file's settings, overridden by the environment and then by `upstreams` (name to URL)."""
    path = find_config(path)
    data = read_config(path) if path else {}
    folder = path.parent.absolute() if path else Path.cwd()
    _validate(data, f"{path}: ", folder)
    for variable, keys in _VARIABLES.items():
        # A secret that was saved to a file often ends with a newline.
        if value := os.environ.get(variable, "").strip():
            data = merged(data, _nested(keys, value))
            _validate(data, f"{variable}: ", folder)
    for name, url in (upstreams or {}).items():
        data = merged(data, _nested(("upstreams", name, "url"), url))
    return _validate(data, "--upstream: ", folder)


def _nested(keys: Sequence[str], value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _validate(data: dict[str, Any], origin: str, folder: Path) -> Config:
    try:
        return Config.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        # A mistyped key also makes the real one missing; the typo is the cause.
        fault = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        location, tables = _follow([part for part in fault["loc"] if part != "[key]"])
        key = ".".join(map(str, location))
        if fault["type"] == "extra_forbidden":
            problem = f"unknown key {key}; {_nearest_key(str(location[-1]), tables)}"
        elif fault["type"] == "missing":
            problem = f"{key} is missing."
        else:
            reason = reason_of(fault)
            problem = f"{key or 'the file'}: {reason[0].lower()}{reason[1:]}."
        raise ModeltapError(origin + problem) from None


def _follow(location: Sequence[str | int]) -> tuple[list[str | int], list[type[BaseModel]]]:
    """The location as the file spells it, and the tables that its last key may belong to."""
    tables: list[type[BaseModel]] = [Config]
    spelt: list[str | int] = []
    holders = tables
    for part in location:
        # Where an entry may be of several kinds, pydantic names its kind as if that were a key.
        if len(tables) > 1 and (of_kind := [t for t in tables if part in _kinds_of(t)]):
            tables = of_kind
            continue
        if _UNION_LABEL.match(str(part)) and spelt and isinstance(spelt[-1], int):
            break
        spelt.append(part)
        holders = tables
        # A part that is no field names an entry, such as an app, and leaves the table's type.
        fields = [table.model_fields[part] for table in tables if part in table.model_fields]
        tables = [found for field in fields for found in _tables_in(field.annotation)] or tables
    return spelt, holders


def _kinds_of(table: type[BaseModel]) -> tuple[Any, ...]:
    return get_args(table.model_fields["kind"].annotation) if "kind" in table.model_fields else ()


def _nearest_key(key: str, tables: Sequence[type[BaseModel]]) -> str:
    typed = key.lower().replace("-", "_")
    fields = [item for table in tables for item in table.model_fields.items()]
    valid = sorted({field.alias or name for name, field in fields})
    is_typo = difflib.get_close_matches(typed, valid, n=1, cutoff=0.85)
    if not is_typo and (homes := _tables_with(typed)):
        return f"it belongs under {' or '.join(homes)}."
    nearest = difflib.get_close_matches(typed, valid, n=1, cutoff=0)
    return f"the nearest valid key is {nearest[0]}."


def _tables_with(key: str) -> list[str]:
    """Where a key that is spelt well, but stands under the wrong heading, would be right."""
    homes = ["no heading, at the top of the file"] if key in Config.model_fields else []
    for name, field in Config.model_fields.items():
        if any(key in table.model_fields for table in _tables_in(field.annotation)):
            homes.append(f"[{name}.NAME]" if get_origin(field.annotation) is dict else f"[{name}]")
    return homes


def _tables_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [table for argument in get_args(annotation) for table in _tables_in(argument)]
