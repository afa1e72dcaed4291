"""Starts the programs that a benchmark measures, all on loopback."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.product import Product
from tests.support.shared import SHARED
from tests.support.waiting import eventually, free_port, is_listening

PROXYBENCH = SHARED / "bench/proxybench.py"


def proxybench():
    if not PROXYBENCH.exists():
        sys.exit(f"This benchmark needs {PROXYBENCH}; MODELTAP_SHARED names its grandparent.")
    spec = importlib.util.spec_from_file_location("proxybench", PROXYBENCH)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def bench_server(command, *options):
    """proxybench's mock provider or bare relay. Gives its URL and process id."""
    port = free_port()
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    process = subprocess.Popen(
        [sys.executable, PROXYBENCH, command, f"--port={port}", *options], env=environment
    )
    try:
        eventually(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}", process.pid
    finally:
        process.kill()
        process.wait()


@contextmanager
def modeltap(upstream_url, config=""):
    """The proxy and the collector as two commands, so that each can be measured alone."""
    with tempfile.TemporaryDirectory() as folder:
        product = Product(Path(folder), upstream_url, config)
        try:
            yield product.start("collector").start("proxy")
        finally:
            product.kill()
