"""ClickHouse's own HTTP interface, served by the embedded engine in a child process."""

import subprocess
import sys

from tests.support.console import answers
from tests.support.waiting import eventually, free_port

# Only this private entry point lets the engine listen. TabSeparated becomes its default format.
_LISTEN = """
from chdb import _chdb
_chdb.query("SYSTEM START LISTEN HTTP; SELECT sleep(3600) "
            "SETTINGS function_sleep_max_microseconds_per_block=0", "TabSeparated", path="data")
"""


class ClickHouseServer:
    def __init__(self, folder):
        self._folder = folder
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._process = None
        (folder / "config.xml").write_text(
            f"<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>"
            "</clickhouse>"
        )

    def start(self):
        self._process = subprocess.Popen([sys.executable, "-c", _LISTEN], cwd=self._folder)
        eventually(lambda: answers(f"{self.url}/ping"))
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
