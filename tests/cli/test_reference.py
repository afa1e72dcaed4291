import subprocess
import sys

import pytest

from tests.cli.reference import PAGE


def test_the_reference_is_fresh():
    # In a process of its own: click remembers how a command's help option was first spelt.
    code = "from tests.cli.reference import reference; print(reference(), end='')"
    fresh = subprocess.check_output([sys.executable, "-c", code], cwd=PAGE.parents[1], text=True)
    assert PAGE.read_text() == fresh, "run: python -m tests.cli.reference"


@pytest.mark.parametrize(
    "module", ["commands.calls", "commands.tail", "commands.sql", "showing.report"]
)
def test_looking_calls_up_loads_no_server(module):
    code = f"import sys, modeltap_cli.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "chdb", "clickhouse_connect", "numpy", "pydantic"} & set(loaded)
