"""`GET /api/facets`: the values that the filter menus offer."""

from msgspec import Struct

from modeltap_collector.api import Arguments
from modeltap_collector.calls.conditions import ENVIRONMENT_SQL, MODEL_SQL
from modeltap_collector.collector import Collector
from modeltap_collector.store import Where

_NEWEST_ROWS, _MOST_VALUES = 100_000, 200
_OF_CALLS = {
    "environment": f"[{ENVIRONMENT_SQL}]",
    "model": f"[{MODEL_SQL}]",
    "upstream": "[upstream]",
    "release": "[ifNull(release, '')]",
    "category": "[ifNull(category, '')]",
    "user": "[ifNull(user, '')]",
    "tag": "tags",
    "tool": "turn.tool_calls.name",
}
_TABLES = {
    "calls": _OF_CALLS,
    "call_prompts": {"prompt_version": "[prompt_version]"},
    "scores": {"score": "[name]"},
}


class FacetQuery(Arguments):
    app: str | None = None


class Facets(Struct):
    values: dict[str, list[str]]  # by parameter of /api/calls


def install(collector: Collector) -> None:
    store = collector.store

    @collector.api.get("/api/facets")
    def facets(wanted: FacetQuery) -> Facets:
        """List every app, and the commonest values of the other filters among recent calls."""
        where = Where()
        if wanted.app is not None:
            where.add(f"app = {where.bind(wanted.app)}")
        apps = "SELECT app FROM calls GROUP BY app ORDER BY count() DESC LIMIT 1000"
        values = {"app": [row["app"] for row in store.rows(f"{apps} SETTINGS final = 0")]}
        for table, lists in _TABLES.items():
            tops = (f"topKArray({_MOST_VALUES})(of_{name}) AS {name}" for name in lists)
            query = f"""
                SELECT {", ".join(tops)} FROM (
                    SELECT {", ".join(f"{sql} AS of_{name}" for name, sql in lists.items())}
                    FROM {table} WHERE {where} ORDER BY started_at DESC LIMIT {_NEWEST_ROWS}
                ) SETTINGS final = 0"""
            values |= store.rows(query, where.parameters)[0]
        return Facets({name: sorted(filter(None, found)) for name, found in values.items()})
