"""Data that lives beside the checkout and is never copied into it."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("MODELTAP_SHARED", ROOT.parent / "shared"))


def shared_file(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"the shared data file {name} is absent", allow_module_level=True)
    return path
