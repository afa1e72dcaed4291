import secrets

import pytest

CONFIG = """
[apps.private]
content = "none"

[apps.ruled.tools.stock]
error_pattern = "SOLD OUT"

[apps.azure.models]
my-deployment = ["gpt-4.1-mini"]
"""


@pytest.fixture(scope="module")
def collector(make_collector):
    """One for a module's tests, which keep apart by their ids and by `app`."""
    return make_collector(CONFIG)


@pytest.fixture
def app():
    return f"app-{secrets.token_hex(4)}"
