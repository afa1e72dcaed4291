"""Queries and inserts. Rows travel as JSON, straight from and into msgspec structs."""

import functools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TypeVar, overload

import msgspec
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

from modeltap_collector.store import fencing, limits, schema
from modeltap_collector.store.binding import Parameters, bind

Row = TypeVar("Row")


SETTINGS = {
    # Rows are idempotent by key, so every read folds duplicates unless it opts out.
    "final": 1,
    "do_not_merge_across_partitions_select_final": 1,
    "date_time_input_format": "best_effort",
    "date_time_output_format": "iso",
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_escape_forward_slashes": 0,
    "input_format_skip_unknown_fields": 0,
    "input_format_parallel_parsing": 0,
    "output_format_parallel_formatting": 0,
    # An acknowledged insert must be on disk, and a backfill may touch any number of days.
    "async_insert": 0,
    "max_partitions_per_insert_block": 0,
    "max_query_size": 16 << 20,
    "session_timezone": "UTC",
}
_INSERTING = {"max_threads": 1}  # a batch is too small to pay for starting more

_encode_lines = msgspec.json.Encoder().encode_lines


class StoreError(Exception):
    pass


class StoreUnavailable(StoreError):
    """The database cannot be reached, or its schema is not ready."""


class QueryFailed(StoreError):
    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code


class Store:
    """Synchronous, and safe to share between threads: each call borrows a client of its own.

    Values go into SQL as `{name:Type}` parameters only. Give times as `{name:DateTime64(6)}`.
    """

    def __init__(self, connect: Callable[[], Client], *, embedded: bool) -> None:
        self.embedded = embedded
        # Entered around each write, with its table or statement. It may raise StoreUnavailable.
        self.writing: Callable[[str], AbstractContextManager[object]] = nullcontext
        self._connect = connect
        self._idle: list[Client] = []
        self._migrated = False
        self._owners: dict[str, list[str]] = {}
        self._migrating = threading.Lock()

    @overload
    def rows(self, sql: str, parameters: Parameters | None = None) -> list[dict[str, Any]]: ...

    @overload
    def rows(
        self, sql: str, parameters: Parameters | None = None, *, type: type[Row]
    ) -> list[Row]: ...

    def rows(self, sql: str, parameters: Parameters | None = None, *, type: Any = Any) -> list[Any]:
        return _decoder(type).decode_lines(self.raw(sql, parameters, "JSONEachRow"))

    def value(self, sql: str, parameters: Parameters | None = None) -> Any:
        """The first column of the first row, or None where there is no row."""
        rows = _decoder(Any).decode_lines(self.raw(sql, parameters, "JSONCompactEachRow"))
        return rows[0][0] if rows else None

    def raw(self, sql: str, parameters: Parameters | None, output_format: str) -> bytes:
        self.migrate()
        sql, parameters = bind(sql, parameters)
        if (apps := limits.visible_apps()) is not None:
            sql = limits.filtered(sql, self._table_owners(), apps)
        with self.client() as client:
            return client.raw_query(sql, parameters, None, output_format)

    def read_only(self, sql: str, output_format: str, bounds: Parameters) -> bytes:
        """Run a query of a user's, which ClickHouse does not let change anything."""
        limits.refuse_if_limited()
        self.migrate()
        # The embedded engine cannot take `readonly` back, so this client is not used again.
        with self.client(reuse=False) as client:
            return client.raw_query(sql, None, {**bounds, "readonly": 1}, output_format)

    def execute(self, sql: str, parameters: Parameters | None = None) -> None:
        limits.refuse_if_limited()
        self.migrate()
        with self.writing(sql), self.client() as client:
            fencing.check()
            client.command(*bind(sql, parameters))

    def insert(self, table: str, rows: Sequence[object]) -> None:
        """Insert structs or dicts. A field left out takes its column's default."""
        if rows:
            limits.refuse_if_limited(table)
            self.migrate()
            with self.writing(table), self.client() as client:
                for target, some in fencing.inserts(table, rows):
                    client.raw_insert(target, None, _encode_lines(some), _INSERTING, "JSONEachRow")

    def migrate(self) -> None:
        if self._migrated:
            return
        with self._migrating, self.client() as client:
            if self._migrated:
                return
            schema.migrate(client, is_alone=self.embedded)
            self._migrated = True

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _table_owners(self) -> dict[str, list[str]]:
        if not self._owners:
            with limits.limited_to(None):
                self._owners = {r["table"]: r["owners"] for r in self.rows(limits.OWNER_COLUMNS)}
            if not self._owners:
                raise StoreUnavailable("ClickHouse does not list its tables to this account.")
        return self._owners

    @contextmanager
    def client(self, *, reuse: bool = True) -> Iterator[Client]:
        client = None
        try:
            if reuse:
                with suppress(IndexError):
                    client = self._idle.pop()
            client = client or self._connect()
            yield client
        except ClickHouseError as error:
            code = getattr(error, "code", None)
            if client is None or (code is None and isinstance(error, OperationalError)):
                # The URL holds the query's parameters, which may be anybody's.
                cause = re.sub(r" with url: \S+", "", str(error))
                raise StoreUnavailable(f"ClickHouse cannot be reached: {cause}") from error
            if code in (_UNKNOWN_TABLE, _UNKNOWN_DATABASE):
                self._migrated = False  # the server may have come back empty
            raise QueryFailed(str(error), code) from error
        except OSError as error:  # the embedded engine's inserts pass through a temporary file
            raise StoreUnavailable(f"The store's disk cannot be used: {error.strerror}.") from error
        finally:
            if client is not None and reuse:
                self._idle.append(client)
            elif client is not None:
                client.close()


_UNKNOWN_TABLE, _UNKNOWN_DATABASE = 60, 81


@functools.cache
def _decoder(row_type: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(row_type)
