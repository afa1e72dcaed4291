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
