"""A proxy on a free loopback port, for the lifetime of one command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from modeltap import figures
from modeltap.client import Client
from modeltap.config import Config
from modeltap_cli.running.leftovers import run_folder
from modeltap_cli.serving.listeners import listen
from modeltap_cli.serving.orders import Orders
from modeltap_cli.serving.supervisor import Child
from modeltap_cli.terminal import note
from modeltap_proxy.shipper import Shipper
from modeltap_proxy.spool import Ledger, spool_folder

HOST = "127.0.0.1"
_LAST_SHIPMENT_SECONDS = 20


@contextmanager
def shipping(data_dir: Path, collector: Client) -> Iterator[Path]:
    """A data directory whose spool goes to the collector, with what earlier runs left."""
    with run_folder(data_dir, collector.url) as folder:
        spool = spool_folder(folder)
        shipper = Shipper(spool, collector)
        shipper.start()
        try:
            yield folder
        finally:
            if not shipper.stop(_LAST_SHIPMENT_SECONDS):
                note(
                    f"modeltap: The records wait in {data_dir} for the collector at "
                    f"{collector.url}. The next `modeltap serve` or `modeltap run` delivers them."
                )
            if dropped := Ledger(spool).dropped:
                note(f"modeltap: {figures.plural(dropped, 'call')} could not be recorded.")


@contextmanager
def private_proxy(config: Config, folder: Path, collector_url: str) -> Iterator[tuple[str, Child]]:
    """Its URL and its worker. Leaving the block lets open calls end."""
    # The command gets a base URL and nothing else: no token to send, and no certificate to trust.
    plain = config.proxy.model_copy(update={"tls": None})
    config = config.without_tokens().model_copy(update={"proxy": plain})
    [listener] = listen(HOST, 0, "--port")
    orders = Orders(config, folder, HOST, listener.fileno(), collector_url, worker=0, workers=1)
    worker = Child(orders)
    try:
        worker.wait_until_ready()
        yield f"http://{HOST}:{listener.getsockname()[1]}", worker
    finally:
        listener.close()
        worker.ask_to_stop()
        worker.process.wait()
