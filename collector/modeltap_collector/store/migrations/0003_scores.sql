-- The latest score of each name for each call.
CREATE TABLE IF NOT EXISTS scores (
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    span_id String,
    trace_id String,
    app LowCardinality(String),
    environment LowCardinality(Nullable(String)),
    name LowCardinality(String),
    value Nullable(Float64),
    status LowCardinality(String),
    reason Nullable(String),
    source LowCardinality(String),
    series LowCardinality(String),
    written_at DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1)),
    INDEX by_writing written_at TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(written_at)
PARTITION BY toDate(started_at)
ORDER BY (started_at, span_id, name)
SETTINGS default_compression_codec = 'ZSTD(1)';
