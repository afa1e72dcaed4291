"""What every dashboard has in common: filters, links and the marks of alerts."""

import json
from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models import table

from grafana.panels import CONSOLE, DATASOURCE, link
from grafana.queries import FIRING

Rows = dict[str, Sequence[Builder[model.Panel]]]


def variable(name: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .datasource(DATASOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def label_filter(label: str, within: str = "") -> dashboard.QueryVariable:
    return (
        variable(label, f"label_values(modeltap_calls_total{within}, {label})")
        .label(label.capitalize())
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(text="All", value="$__all"))
    )


def render(name: str, title: str, rows: Rows) -> str:
    others = (
        dashboard.DashboardLink("modeltap")
        .type(model.DashboardLinkType.DASHBOARDS)
        .tags(["modeltap"])
        .include_vars(True)
        .keep_time(True)
    )
    alerts = (
        dashboard.AnnotationQuery()
        .name("Alerts")
        .datasource(DATASOURCE)
        .enable(True)
        .icon_color("red")
        .expr(FIRING)
        .title_format("{{alertname}} {{app}}")
    )
    # Not label_values(): that would also offer the addresses that the collector used to have.
    console = variable("console", "query_result(modeltap_info or on () modeltap:console)")
    board = (
        dashboard.Dashboard(f"modeltap: {title}")
        .uid(f"modeltap-{name}")
        .tags(["modeltap"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(label_filter("app"))
        .with_variable(label_filter("environment", '{app=~"$app"}'))
        .with_variable(label_filter("model", '{app=~"$app"}'))
        .with_variable(
            console.regex('/public_url="([^"]+)"/').hide(model.VariableHide.HIDE_VARIABLE)
        )
        .link(others)
        .link(link("Look up a trace", f"{CONSOLE}/"))
        .annotation(alerts)
    )
    for heading, panels in rows.items():
        board.with_row(dashboard.Row(heading))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, placed in enumerate(built.panels or [], start=1):
        placed.id_val = number
        if isinstance(placed, model.Panel) and isinstance(placed.options, table.Options):
            placed.options.footer = None  # an SDK default that Grafana 13 has dropped
    for each in built.templating.list_val or []:
        each.auto = each.auto_count = each.auto_min = None  # SDK defaults for another kind
    return json.dumps(built, cls=JSONEncoder, indent=1) + "\n"
