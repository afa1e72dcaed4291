"""ClickHouse, embedded or a server, behind one interface and one dialect of SQL."""

from modeltap_collector.store.binding import Parameters
from modeltap_collector.store.database import (
    QueryFailed,
    Store,
    StoreError,
    StoreUnavailable,
)
from modeltap_collector.store.engines import open_store

__all__ = ["Parameters", "QueryFailed", "Store", "StoreError", "StoreUnavailable", "open_store"]
