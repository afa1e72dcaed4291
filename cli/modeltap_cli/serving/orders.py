"""What the supervisor and its children agree on."""

import logging
from dataclasses import dataclass
from pathlib import Path

from modeltap.config import Config

READY = b"ready\n"  # any other line from a child says why it cannot start


@dataclass(frozen=True)
class Orders:
    config: Config
    data_dir: Path
    host: str
    listener: int  # a descriptor that the child inherits; -1 for none
    collector_url: str
    worker: int | None = None  # None: be the collector
    workers: int = 0
    proxy_token: str | None = None
    is_judge: bool = False
    only_sender: str | None = None

    @property
    def role(self) -> str:
        if self.is_judge:
            return "The judge"
        return "The collector" if self.worker is None else f"Worker {self.worker + 1}"


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    for part in ("", "_cli", "_collector", "_evals", "_proxy"):
        logging.getLogger(f"modeltap{part}").setLevel(logging.INFO)
    # It logs each failed attempt to connect, with a traceback; the store reports the outage once.
    logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
