"""System programs that some tests need."""

import os
import shutil

import pytest


def program(*names):
    """The path of the first of `names` that is installed. CI allows no skip for want of one."""
    for name in names:
        if path := shutil.which(name):
            return path
    reason = f"{names[0]} is not installed"
    if os.environ.get("MODELTAP_REQUIRE_PROGRAMS"):
        pytest.fail(reason)
    return pytest.skip(reason)
