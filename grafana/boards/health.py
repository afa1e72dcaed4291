"""Can the other dashboards be trusted?"""

from grafana import queries as q
from grafana.layout import Rows
from grafana.panels import (
    BYTES,
    SECONDS,
    SHARE,
    calls_link,
    graph,
    stat,
)


def lost(function: str, window: str) -> str:
    counters = "proxy_dropped_records_total", "rejected_records_total"
    both = " or ".join(f"{function}(modeltap_{name}[{window}])" for name in counters)
    return f"({both})"


SPOOL_USE = "modeltap_proxy_spool_bytes / modeltap_proxy_spool_limit_bytes"

ROWS: Rows = {
    "Now": [
        stat(
            "Proxies up",
            "Share of proxies that Prometheus can scrape.",
            'avg(up{job="modeltap-proxy"})',
            SHARE,
            red_below=1,
            absent="none",
        ),
        stat(
            "Collector up",
            "Whether Prometheus can scrape it.",
            'max(up{job="modeltap-collector"})',
            "bool_yes_no",
            red_below=1,
        ),
        stat(
            "Store up",
            "Whether the collector can use ClickHouse.",
            "min(modeltap_store_up)",
            "bool_yes_no",
            red_below=1,
        ),
        stat(
            "Records lost",
            "Dropped by a proxy or rejected by the collector, over the time range.",
            f"sum{lost('increase', q.RANGE)}",
            red_from=0.5,
        ),
        stat(
            "Fullest spool",
            "Records are dropped at 100%.",
            f"max({SPOOL_USE})",
            SHARE,
            red_from=0.5,
        ),
        stat(
            "Disk free",
            "Where the collector's data directory is.",
            "min(modeltap_disk_free_bytes / modeltap_disk_total_bytes)",
            SHARE,
            red_below=0.1,
        ),
    ],
    "From proxy to store": [
        graph(
            "Spool backlog",
            "Records on a proxy's disk that the collector has yet to take.",
            {"{{instance}}": "modeltap_proxy_spool_bytes"},
            BYTES,
            width=8,
        ),
        graph(
            "Lag",
            "How far behind each step is.",
            {
                "oldest in a spool": "max(modeltap_proxy_spool_oldest_seconds)",
                "age on arrival": "max(modeltap_ingest_lag_seconds)",
                "tasks and metrics": "max(modeltap_derive_lag_seconds)",
            },
            SECONDS,
            width=8,
        ),
        graph(
            "Records a minute",
            "Stored, and lost.",
            {
                "stored": f"60 * sum(rate(modeltap_ingested_calls_total[{q.STEP}]))",
                "lost in {{job}}": f"60 * sum by (job) {lost('rate', q.STEP)}",
            },
            width=8,
        ),
        graph(
            "Replies not understood",
            "Share of calls. They were forwarded, but their outcome and usage are unknown.",
            {"{{app}}": q.UNDECODED.share(q.CALLS, "app")},
            SHARE,
            calls=calls_link("app", missing="reply"),
            width=8,
        ),
        graph(
            "Late calls a minute",
            "Over 15 minutes old on arrival: in history, but in no other graph.",
            {"late": f"{q.LATE.per_minute()} or 0 * count(modeltap_info)"},
            width=8,
        ),
        graph(
            "Disk",
            "The store's size, and the room left beside it.",
            {"store": "max(modeltap_store_bytes)", "free": "min(modeltap_disk_free_bytes)"},
            BYTES,
            width=8,
        ),
    ],
}
