"""Looks a trace up in the store's `otel_traces` view, through Grafana's ClickHouse plugin."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.builders import table as table_panel
from grafana_foundation_sdk.cog import variants
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import common

from grafana.layout import as_json, hidden
from grafana.panels import CONSOLE, link

PLUGIN = "grafana-clickhouse-datasource"
_STORE = common.DataSourceRef(type_val=PLUGIN, uid="${store}")
_FORMATS = {"table": 1, "traces": 3}  # the plugin's numbers


class _Sql(variants.Dataquery, Builder[variants.Dataquery]):
    """The SDK has no builder for this plugin's queries."""

    def __init__(self, kind: str, sql: str) -> None:
        self._kind, self._sql = kind, sql

    def build(self) -> variants.Dataquery:
        return self

    def to_json(self) -> dict[str, object]:
        kind = {"queryType": self._kind, "format": _FORMATS[self._kind]}
        return {"refId": "A", "editorType": "sql", "rawSql": self._sql} | kind


def _typed(variable: str) -> str:
    """A text box as SQL. Grafana's own SQL quoting lets a backslash through, and this does not."""
    return f"trimBoth(decodeURLComponent('${{{variable}:percentencode}}'))"


def _tags(column: str) -> str:
    return f"arrayMap(key -> map('key', key, 'value', {column}[key]), mapKeys({column}))"


# The names are those that Grafana's trace view needs.
TRACE = f"""\
SELECT TraceId AS traceID, SpanId AS spanID, ParentSpanId AS parentSpanID,
  ServiceName AS serviceName, SpanName AS operationName, lower(SpanKind) AS kind,
  toUnixTimestamp64Micro(Timestamp) / 1000 AS startTime, Duration / 1e6 AS duration,
  if(StatusCode = 'Error', 2, 0) AS statusCode, StatusMessage AS statusMessage,
  {_tags("SpanAttributes")} AS tags,
  {_tags("ResourceAttributes")} AS serviceTags
FROM otel_traces WHERE TraceId = lower({_typed("trace_id")})
ORDER BY Timestamp LIMIT 5000"""

CALLS = f"""\
SELECT started_at AS Started, trace_id AS Trace, app AS App,
  coalesce(served_model, requested_model) AS Model, outcome AS Outcome, model_check AS Check,
  duration_seconds AS Seconds, input_tokens AS Input, output_tokens AS Output, cost_usd AS Dollars
FROM calls FINAL
WHERE $__timeFilter(started_at) AND operation != 'side' AND {_typed("service")} IN ('', app)
ORDER BY started_at DESC LIMIT 200"""


def render() -> str:
    same_page = "/d/modeltap-traces?var-trace_id=${__data.fields.Trace}&${__url_time_range}"
    calls = (
        table_panel.Panel()
        .title("Latest calls")
        .with_target(_Sql("table", CALLS))
        .description("Click a row to show its trace.")
        .data_links(
            [
                link("Show the trace", f"{same_page}&${{service:queryparam}}").target_blank(False),
                link("Read the messages", f"{CONSOLE}/trace/${{__data.fields.Trace}}"),
            ]
        )
    )
    trace = (
        dashboard.Panel()
        .type("traces")
        .title("Trace")
        .with_target(_Sql("traces", TRACE))
        .description("Paste a trace id above. The time range does not apply.")
    )
    board = (
        dashboard.Dashboard("modeltap: Traces")
        .uid("modeltap-traces")
        .tags(["modeltap"])
        .time("now-6h", "now")
        .with_variable(dashboard.TextBoxVariable("trace_id").label("Trace id"))
        .with_variable(dashboard.TextBoxVariable("service").label("App"))
        .with_variable(dashboard.DatasourceVariable("store").label("Store").type(PLUGIN))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(hidden("public_url", "console", "modeltap:console"))
        .link(link("Read this trace in modeltap", f"{CONSOLE}/trace/${{trace_id:percentencode}}"))
        .with_panel(trace.datasource(_STORE).span(24).height(14))
        .with_panel(calls.datasource(_STORE).span(24).height(12))
    )
    return as_json(board)
