"""What the collector's features share, and where each plugs in."""

import socket
import time
from collections.abc import Callable, Coroutine
from pathlib import Path

from prometheus_client import CollectorRegistry

from modeltap.config import Config
from modeltap.config.status import ConfigStatus
from modeltap.models.prices import Prices
from modeltap_collector.api import Api
from modeltap_collector.calls.catalog import Catalog
from modeltap_collector.deriver import Deriver
from modeltap_collector.erasure.gate import Gate
from modeltap_collector.erasure.register import Register
from modeltap_collector.ingest import Ingest
from modeltap_collector.store import open_store
from modeltap_collector.store.lease import Lease
from modeltap_collector.store.transfers import Trust, WriteGate


class Collector:
    """A feature is a module with `install(collector)`; server.py lists them."""

    def __init__(self, config: Config, data_dir: Path, own_url: str) -> None:
        self.config = config
        self.config_status = ConfigStatus(time.time())  # whoever reloads it puts in their own
        self.data_dir = data_dir
        self.public_url = config.public_url or own_url
        self.store = open_store(config.store, data_dir)
        self.write_gate = WriteGate(self.store)
        self.registry = CollectorRegistry()
        self.api = Api()
        self.catalog = Catalog(self.store)
        seat = f"{socket.gethostname()}:{data_dir.resolve()}"
        self.lease = Lease(self.store, config.store.lease_seconds, seat)
        self.deriver = Deriver(self.store, self.lease)
        self.prices = Prices(config.prices)
        self.ingest = Ingest(self.store, self.prices, Trust(self.write_gate))
        self.gate = Gate(Register(self.store), self.ingest.forget_content)
        self.ingest.admissions.append(self.gate.admit)
        self.ingest.listeners.append(self.deriver.note_stored)
        # Each runs until it is cancelled, and is started again if it raises.
        self.jobs: list[Callable[[], Coroutine[None, None, None]]] = [
            self.lease.run,
            self.lease.while_held(self.deriver.run),
        ]
