"""The few kinds of panel that the dashboards are made of."""

from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus
from grafana_foundation_sdk.builders import stat as stat_panel
from grafana_foundation_sdk.builders import table as table_panel
from grafana_foundation_sdk.builders import timeseries as timeseries_panel
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.queries import APP_FILTER, MODEL_FILTER

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
CONSOLE = "${console:raw}"
LINKED_FILTERS = ("app", "environment")
SHARE, SECONDS, DOLLARS, COUNT, BYTES = "percentunit", "s", "currencyUSD", "short", "bytes"

Panel = TypeVar("Panel", stat_panel.Panel, table_panel.Panel, timeseries_panel.Panel)


def calls_link(*labels: str, **filters: str) -> dashboard.DashboardLink:
    """Lists the calls behind the clicked series; `labels` are those of its labels that filter."""
    parameters = {name: f"${{sole_{name}:percentencode}}" for name in LINKED_FILTERS}
    parameters |= {name: f"${{__field.labels.{name}:percentencode}}" for name in labels}
    parameters |= filters | {"since": "${__from}", "until": "${__to}"}
    query = "&".join(f"{name}={value}" for name, value in parameters.items())
    return link("Show the calls", f"{CONSOLE}/calls?{query}")


def link(title: str, url: str) -> dashboard.DashboardLink:
    return (
        dashboard.DashboardLink(title)
        .type(model.DashboardLinkType.LINK)
        .url(url)
        .target_blank(True)
    )


def colours(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    thresholds = [model.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def described(panel: Panel, title: str, about: str, queries: list[prometheus.Dataquery]) -> Panel:
    expressions = " ".join(query.build().expr for query in queries)
    if APP_FILTER in expressions and MODEL_FILTER not in expressions:
        about += " The model filter does not apply."
    for index, query in enumerate(queries):
        panel.with_target(query.ref_id(chr(ord("A") + index)))
    return panel.title(title).description(about).datasource(DATASOURCE)


def stat(
    title: str,
    about: str,
    expr: str,
    unit: str = COUNT,
    *,
    red_from: float | None = None,
    red_below: float | None = None,
    absent: str = "unknown",
    calls: dashboard.DashboardLink | None = None,
    width: int = 4,
) -> stat_panel.Panel:
    """One number. No data is never green: only a measured value can be."""
    thresholds = colours((None, "text"))
    if red_from is not None:
        thresholds = colours((None, "text"), (0, "green"), (red_from, "red"))
    elif red_below is not None:
        thresholds = colours((None, "text"), (0, "red"), (red_below, "green"))
    return (
        described(stat_panel.Panel(), title, about, [prometheus.Dataquery().expr(expr).instant()])
        .unit(unit)
        .no_value(absent)
        .thresholds(thresholds)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .data_links([calls] if calls else [])
        .span(width)
        .height(4)
    )


def graph(
    title: str,
    about: str,
    series: dict[str, str],
    unit: str = COUNT,
    *,
    calls: dashboard.DashboardLink | None = None,
    stacked: bool = False,
    exemplars: bool = False,
    width: int = 12,
) -> timeseries_panel.Panel:
    """Lines over time. `series` maps each legend to its query."""
    queries = [
        prometheus.Dataquery().expr(expr).legend_format(legend).range().exemplar(exemplars)
        for legend, expr in series.items()
    ]
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(options.LegendDisplayMode.LIST)
        .placement(options.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions()
        .mode(options.TooltipDisplayMode.MULTI)
        .sort(options.SortOrder.DESCENDING)
    )
    stacking = options.StackingMode.NORMAL if stacked else options.StackingMode.NONE
    return (
        described(timeseries_panel.Panel(), title, about, queries)
        .unit(unit)
        .min(0)
        # Model calls are sparse; over shorter steps a share only jumps between 0 and 1.
        .interval("2m")
        .legend(legend)
        .tooltip(tooltip)
        .stacking(common.StackingConfig().mode(stacking))
        .fill_opacity(40 if stacked else 0)
        .data_links([calls] if calls else [])
        .span(width)
        .height(8)
    )


def table(
    title: str,
    about: str,
    columns: dict[str, tuple[str, str]],
    *,
    row_link: dashboard.DashboardLink | None = None,
    absent: str = "unknown",
    width: int = 24,
) -> table_panel.Panel:
    """A row for each set of labels. `columns` maps a heading to its query and unit.

    A column whose heading is empty is hidden, which leaves just the labels.
    """
    queries = [
        prometheus.Dataquery().expr(expr).instant().format(PromQueryFormat.TABLE)
        for expr, _ in columns.values()
    ]
    panel = described(table_panel.Panel(), title, about, queries)
    # Grafana names a value column after its query only where there are several.
    fields = [f"Value #{query.build().ref_id}" for query in queries] if queries[1:] else ["Value"]
    headings = dict(zip(fields, columns, strict=True))
    organize = {
        "excludeByName": {"Time": True} | {field: not name for field, name in headings.items()},
        "renameByName": headings,
    }
    for heading, (_, unit) in columns.items():
        if heading:
            panel.override_by_name(heading, [model.DynamicConfigValue(id_val="unit", value=unit)])
    return (
        panel.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=organize))
        .no_value(absent)
        .data_links([row_link] if row_link else [])
        .span(width)
        .height(7)
    )


def row_calls_link(*labels: str, **filters: str) -> dashboard.DashboardLink:
    """Like `calls_link`, for a table, where labels are columns."""
    return calls_link(
        **{name: f"${{__data.fields.{name}:percentencode}}" for name in labels}, **filters
    )
