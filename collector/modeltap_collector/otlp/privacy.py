"""Keeps text out of every span in the trace of an app that keeps no content.

The spans around its calls may name only their own service, and quote the calls all the same.
"""

import threading
from collections.abc import Collection, Sequence
from datetime import timedelta

from msgspec import Struct

from modeltap.call import Call, Record
from modeltap.config import Config
from modeltap_collector.otlp.context import text_free_columns
from modeltap_collector.otlp.span import Span
from modeltap_collector.store import Store

# How far apart two spans of one trace may begin and still be found.
_REACH = timedelta(hours=2)
_NEAR = """started_at BETWEEN {first:DateTime64(6)} AND {last:DateTime64(6)}
    AND trace_id IN splitByChar(' ', {traces:String})"""
_APPS = f"""
SELECT DISTINCT trace_id, app FROM calls WHERE {_NEAR}
UNION ALL SELECT DISTINCT trace_id, app FROM spans WHERE {_NEAR}
SETTINGS final = 0"""
_MAX_REMEMBERED = 100_000
# Above that of any span as it arrived.
_TEXT_FREE_VERSION = 2**63
_STORED = f"SELECT * FROM spans WHERE {_NEAR}"


class _Member(Struct, gc=False):
    trace_id: str
    app: str


class PrivateTraces:
    def __init__(self, config: Config, store: Store) -> None:
        # Held from asking about spans until they are stored, so that `clear` misses none.
        self.lock = threading.Lock()
        self._cleared: set[str] = set()  # or a long trace would be read again with each batch
        self._config = config
        self._store = store
        apps = (config.defaults, *config.apps.values())
        # Where all apps agree, each span's own app decides.
        self._apps_differ = len({app.content for app in apps}) > 1

    def is_private(self, app: str) -> bool:
        return self._config.app(app).content == "none"

    def among(self, spans: Collection[Span | Call]) -> set[str]:
        """The traces in which such an app is already known to have a part."""
        if not (spans and self._apps_differ):
            return set()
        members = self._store.rows(_APPS, _near(spans), type=_Member)
        return {each.trace_id for each in members if self.is_private(each.app)}

    def clear(self, spans: Collection[Span | Call]) -> None:
        """Replace the spans that were stored before these traces were known to be private."""
        spans = [span for span in spans if span.trace_id not in self._cleared]
        if not (spans and self._apps_differ):
            return
        with self.lock:
            rows = [
                row | columns | {"version": _TEXT_FREE_VERSION}
                for row in self._store.rows(_STORED, _near(spans))
                if not row["call_span_id"]
                and (columns := text_free_columns(row)).items() - row.items()
            ]
            self._store.insert("spans", rows)
            if len(self._cleared) > _MAX_REMEMBERED:
                self._cleared.clear()
            self._cleared.update(span.trace_id for span in spans)

    def clear_around(self, records: Sequence[Record]) -> None:
        self.clear([each.call for each in records if self.is_private(each.call.app)])


def _near(spans: Collection[Span | Call]) -> dict[str, object]:
    times = [span.started_at for span in spans]
    return {
        "traces": " ".join({span.trace_id for span in spans}),
        "first": min(times) - _REACH,
        "last": max(times) + _REACH,
    }
