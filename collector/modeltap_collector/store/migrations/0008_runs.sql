-- What each replay found. Its conversations and answers stay in the run's own directory.
CREATE TABLE IF NOT EXISTS runs (
    id String,
    started_at DateTime64(6, 'UTC'),
    dataset String,
    verdict LowCardinality(String),
    cases UInt64,
    errors UInt64,
    baseline String,
    candidate String,
    reasons Array(String),
    summary String,  -- summary.json
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(written_at)
ORDER BY id
SETTINGS default_compression_codec = 'ZSTD(1)';
