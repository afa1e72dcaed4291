"""Signals that have left their own baseline."""

from grafana import queries as q
from grafana.layout import Rows
from grafana.panels import (
    CONSOLE,
    COUNT,
    SECONDS,
    calls_link,
    graph,
    link,
    stat,
    table,
)

ROWS: Rows = {
    "Drift": [
        stat(
            "Open alerts",
            "Signals that are away from their baseline now.",
            f"sum({q.DRIFT.selector()})",
            absent="learning",
            red_from=1,
        ).height(7),
        stat(
            "Last check",
            "How long ago it began.",
            "time() - max(modeltap_drift_checked_timestamp_seconds)",
            SECONDS,
        ).height(7),
        table(
            "Open now",
            "Each row opens the alert's page, with its likely causes.",
            {"": (f"max by (app, environment, signal, id) ({q.DRIFT_INFO.selector()})", COUNT)},
            row_link=link(
                "Show the causes", f"{CONSOLE}/alert/${{__data.fields.id:percentencode}}"
            ),
            absent="-",
            width=16,
        ),
        graph(
            "Open over time",
            "Signals that move together usually share a cause.",
            {"{{app}} {{signal}}": f"sum by (app, signal) ({q.DRIFT.selector()})"},
            stacked=True,
            calls=calls_link("app"),
            width=24,
        ),
    ],
}
