import uuid

import pytest

from tests.tasks.pipeline import Pipeline

CONFIG = """
[apps.configured]
task_timeout_seconds = 60
content = "none"
tools.submit.final = true
tools.stock.error_pattern = "^SOLD OUT"
"""


@pytest.fixture(scope="module")
def local(make_collector):
    return make_collector(CONFIG)


@pytest.fixture
def pipeline(local):
    return Pipeline(local, f"app-{uuid.uuid4().hex[:8]}")
