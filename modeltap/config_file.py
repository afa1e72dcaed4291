"""Finds and reads modeltap.toml, without `modeltap.config`, which is slow to import."""

import os
import tomllib
from pathlib import Path
from typing import Any

from modeltap.errors import ModeltapError

DEFAULT_FILE = Path("modeltap.toml")


def find_config(path: Path | None = None) -> Path | None:
    """The file given, else the one that MODELTAP_CONFIG names, else ./modeltap.toml if any."""
    if path:
        return path
    if named := os.environ.get("MODELTAP_CONFIG"):
        return Path(named)
    return DEFAULT_FILE if DEFAULT_FILE.exists() else None


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ModeltapError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ModeltapError(f"{path} is not UTF-8 text: save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        is_escape = any(sign in str(error) for sign in ("hex value", "Unescaped", "scalar value"))
        hint = " Put text with backslashes in 'single quotes'." if is_escape else ""
        raise ModeltapError(f"{path} is not valid TOML: {error}.{hint}") from error
