"""ClickHouse, embedded or a server, behind one interface and one dialect of SQL."""

from modeltap_collector.store.binding import Parameters, each_number, microseconds
from modeltap_collector.store.database import (
    QueryFailed,
    Store,
    StoreError,
    StoreUnavailable,
)
from modeltap_collector.store.engines import open_store
from modeltap_collector.store.limits import limited_to, visible_apps
from modeltap_collector.store.where import KEYS_TYPE, Where

__all__ = [
    "KEYS_TYPE",
    "Parameters",
    "QueryFailed",
    "Store",
    "StoreError",
    "StoreUnavailable",
    "Where",
    "each_number",
    "limited_to",
    "microseconds",
    "open_store",
    "visible_apps",
]
