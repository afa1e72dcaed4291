-- Feedback as it was given, with the call that holds its score. It may arrive before that call.
CREATE TABLE IF NOT EXISTS feedback (
    id String,
    name String,
    value Float64,
    note Nullable(String),
    given_at DateTime64(6, 'UTC'),
    started_at Nullable(DateTime64(6, 'UTC')),
    span_id Nullable(String),
    due_at Nullable(DateTime64(6, 'UTC')),
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(written_at)
ORDER BY (id, name)
TTL toDateTime(given_at) + INTERVAL 30 DAY
SETTINGS default_compression_codec = 'ZSTD(1)';
