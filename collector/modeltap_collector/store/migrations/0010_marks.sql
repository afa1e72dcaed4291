-- Calls that somebody marked in the pages, until `modeltap dataset pull` writes them to a file.
CREATE TABLE IF NOT EXISTS dataset_marks (
    dataset String,
    span_id String,
    label Nullable(String),
    must_mention Array(String),
    notes Nullable(String),
    marked_at DateTime64(6, 'UTC'),
    pulled Bool,
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(written_at)
ORDER BY (dataset, span_id)
TTL toDateTime(marked_at) + INTERVAL 90 DAY
SETTINGS default_compression_codec = 'ZSTD(1)';
