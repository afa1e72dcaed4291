-- Of two rows with one key, the better observation of the call stands, else the first to arrive.
ALTER TABLE calls MODIFY COLUMN version UInt64
DEFAULT (2 * toUInt64(source) + content_kept) * toUInt64(2e18) - toUnixTimestamp64Micro(received_at);

-- Spans that came over OTLP and are not calls: the context of a trace.
CREATE TABLE IF NOT EXISTS spans (
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    span_id String,
    trace_id String,
    parent_span_id String,
    app LowCardinality(String),
    environment LowCardinality(Nullable(String)),
    name String,
    duration_seconds Float64,
    kind Enum8(
        'Unspecified' = 0, 'Internal' = 1, 'Server' = 2, 'Client' = 3, 'Producer' = 4, 'Consumer' = 5
    ),
    status Enum8('Unset' = 0, 'Ok' = 1, 'Error' = 2),
    status_message String,
    scope_name LowCardinality(String),
    scope_version LowCardinality(String),
    -- JSON, masked.
    attributes String DEFAULT '{}',
    resource LowCardinality(String) DEFAULT '{}',
    events String DEFAULT '[]',
    links String DEFAULT '[]',

    -- Set on the span of a tool's run.
    tool LowCardinality(String),
    tool_call_id String,
    -- Set on a second observation of a call: the key of the row in `calls` that stands for it.
    call_started_at DateTime64(6, 'UTC'),
    call_span_id String,
    received_at DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1)),
    -- A resent span changes nothing.
    version UInt64 DEFAULT toUInt64(4e18) - toUnixTimestamp64Micro(received_at) CODEC(Delta, ZSTD(1)),

    INDEX by_arrival received_at TYPE minmax GRANULARITY 1,
    INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_span span_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toDate(started_at)
ORDER BY (started_at, span_id)
SETTINGS default_compression_codec = 'ZSTD(1)';

-- How far each kind of span has been forwarded to each endpoint.
CREATE TABLE IF NOT EXISTS export_cursors (
    url String,
    source String,
    position UInt64,  -- the deriver's pass, or Unix microseconds of arrival
    after String,  -- the last row sent of those at that position
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(written_at)
ORDER BY (url, source);

ALTER TABLE tool_spans ADD INDEX IF NOT EXISTS by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1;

-- Tool runs that are known only from the calls around them, in the layout of `spans`.
CREATE VIEW IF NOT EXISTS inferred_spans AS
SELECT
    reported_at, started_at, span_id, trace_id, reported_by AS parent_span_id, app, environment,
    concat('execute_tool ', tool) AS name,
    ifNull(duration_seconds, 0) AS duration_seconds,
    'Internal' AS kind,
    if(error, 'Error', 'Unset') AS status,
    toJSONString(mapFilter((name, value) -> value != '', map(
        'gen_ai.operation.name', 'execute_tool',
        'gen_ai.tool.name', toString(tool),
        'gen_ai.tool.call.id', tool_call_id,
        'error.type', if(error, 'tool_error', ''),
        'modeltap.duration.inferred', 'true'
    ))) AS attributes
FROM tool_spans FINAL WHERE inferred;

-- Calls and all other spans, in the layout that Grafana's ClickHouse plugin reads.
CREATE VIEW IF NOT EXISTS otel_traces AS
SELECT
    toDateTime64(started_at, 9, 'UTC') AS Timestamp,
    trace_id AS TraceId,
    span_id AS SpanId,
    parent_span_id AS ParentSpanId,
    '' AS TraceState,
    name AS SpanName,
    kind AS SpanKind,
    app AS ServiceName,
    mapUpdate(
        JSONExtract(resource, 'Map(String, String)'), map('service.name', toString(app))
    ) AS ResourceAttributes,
    scope_name AS ScopeName,
    scope_version AS ScopeVersion,
    attributes AS SpanAttributes,
    toUInt64(duration_seconds * 1e9) AS Duration,
    status AS StatusCode,
    status_message AS StatusMessage,
    arrayMap(
        each -> fromUnixTimestamp64Nano(JSONExtractInt(each, 'time'), 'UTC'), events
    ) AS `Events.Timestamp`,
    arrayMap(each -> JSONExtractString(each, 'name'), events) AS `Events.Name`,
    arrayMap(
        each -> JSONExtract(each, 'attributes', 'Map(String, String)'), events
    ) AS `Events.Attributes`,
    arrayMap(each -> JSONExtractString(each, 'trace_id'), links) AS `Links.TraceId`,
    arrayMap(each -> JSONExtractString(each, 'span_id'), links) AS `Links.SpanId`,
    arrayMap(each -> '', links) AS `Links.TraceState`,
    arrayMap(
        each -> JSONExtract(each, 'attributes', 'Map(String, String)'), links
    ) AS `Links.Attributes`
FROM (
    SELECT
        started_at, trace_id, span_id, parent_span_id, app, duration_seconds, name,
        toString(kind) AS kind, toString(status) AS status, status_message,
        scope_name, scope_version, resource,
        JSONExtract(attributes, 'Map(String, String)') AS attributes,
        JSONExtractArrayRaw(events) AS events,
        JSONExtractArrayRaw(links) AS links
    FROM spans FINAL
    UNION ALL
    SELECT
        started_at, trace_id, span_id, parent_span_id, app, duration_seconds, name,
        kind, status, '', 'modeltap', '', '{}',
        JSONExtract(attributes, 'Map(String, String)'), [], []
    FROM inferred_spans
    UNION ALL
    SELECT
        started_at, trace_id, span_id, parent_span_id, app, duration_seconds,
        if(operation = 'side', method, trimRight(concat(operation, ' ', ifNull(requested_model, '')))),
        'Client', if(outcome IN ('error', 'rejected'), 'Error', 'Unset'), ifNull(error_type, ''),
        'modeltap', '', '{}',
        mapFilter((name, value) -> value != '', mapApply((name, value) -> (name, ifNull(value, '')), map(
            'gen_ai.operation.name', toString(nullIf(operation, 'side')),
            'gen_ai.provider.name', provider,
            'gen_ai.request.model', requested_model,
            'gen_ai.response.model', served_model,
            'gen_ai.response.id', response_id,
            'gen_ai.response.finish_reasons', concat('["', finish_reason, '"]'),
            'gen_ai.response.time_to_first_chunk', toString(first_token_seconds),
            'gen_ai.usage.input_tokens', toString(input_tokens),
            'gen_ai.usage.output_tokens', toString(output_tokens),
            'gen_ai.usage.cache_read.input_tokens', toString(cache_read_tokens),
            'gen_ai.usage.cache_write.input_tokens', toString(cache_write_tokens),
            'gen_ai.usage.reasoning.output_tokens', toString(reasoning_tokens),
            'gen_ai.conversation.id', caller_conversation_id,
            'http.response.status_code', toString(status),
            'error.type', error_type,
            'deployment.environment.name', environment,
            'service.version', release,
            'user.id', user,
            'modeltap.request.id', request_id,
            'modeltap.outcome', outcome,
            'modeltap.model_check', model_check,
            'modeltap.refusal', refusal,
            'modeltap.cost_usd', toString(cost_usd)
        ))),
        [], []
    FROM calls FINAL
);

-- The plugin asks this when a trace began and ended, before it asks for the spans.
CREATE VIEW IF NOT EXISTS otel_traces_trace_id_ts AS
SELECT TraceId, toDateTime(min(Timestamp)) AS Start, toDateTime(max(Timestamp)) AS End
FROM otel_traces GROUP BY TraceId;
