"""Is support-2 better than support-1? Options are passed on to `modeltap replay`."""

import subprocess
import sys
import threading
from pathlib import Path

from stand_in import Handler, Server

HERE = Path(__file__).parent

with Server(("127.0.0.1", 0), Handler) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    command = [
        *(sys.executable, "-m", "modeltap_cli", "replay", HERE / "cases.jsonl"),
        *("--baseline-model", "support-1", "--model", "support-2"),
        *("--baseline-tools", HERE / "tools.json"),  # the candidate starts from the baseline
        *("--upstream", f"http://127.0.0.1:{server.server_port}"),
        *("--config", HERE / "modeltap.toml"),
    ]
    status = subprocess.call([*command, *sys.argv[1:]])
    server.shutdown()
sys.exit(status)
