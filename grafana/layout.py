"""What every dashboard has in common: filters, links and the marks of alerts."""

import json
from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models import table

from grafana.panels import CONSOLE, DATASOURCE, LINKED_FILTERS, link
from grafana.queries import CALLS, FIRING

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


def hidden(label: str, name: str, expr: str) -> dashboard.QueryVariable:
    """A variable that holds one label of a query's present result, for links to use."""
    return (
        variable(name, f"query_result({expr})")
        .regex(f'/{label}="(.*)"/')
        .hide(model.VariableHide.HIDE_VARIABLE)
    )


def sole_choice(label: str) -> dashboard.QueryVariable:
    """A list of calls takes one value or none, so this is empty when the filter has several."""
    chosen = f"group by ({label}) ({CALLS.selector()})"
    return hidden(label, f"sole_{label}", f"{chosen} and on () count({chosen}) == 1")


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
        .with_variable(hidden("public_url", "console", "modeltap:console"))
        .link(others)
        .link(link("Look up a trace", f"{CONSOLE}/"))
        .annotation(alerts)
    )
    for label in LINKED_FILTERS:
        board.with_variable(sole_choice(label))
    for heading, panels in rows.items():
        board.with_row(dashboard.Row(heading))
        for panel in panels:
            board.with_panel(panel)
    return as_json(board)


def as_json(board: dashboard.Dashboard) -> str:
    built = board.build()
    for number, placed in enumerate(built.panels or [], start=1):
        placed.id_val = number
        if isinstance(placed, model.Panel) and isinstance(placed.options, table.Options):
            placed.options.footer = None  # an SDK default that Grafana 13 has dropped
    for each in built.templating.list_val or []:
        each.auto = each.auto_count = each.auto_min = None  # SDK defaults for another kind
    return json.dumps(built, cls=JSONEncoder, indent=1) + "\n"
