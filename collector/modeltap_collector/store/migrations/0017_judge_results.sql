-- What became of each judged reply. It outlives the call, so that a counter of it never falls.
CREATE TABLE IF NOT EXISTS judge_results (
    app LowCardinality(String),
    result LowCardinality(String),
    call UInt64  -- a hash of its span id
)
ENGINE = ReplacingMergeTree
ORDER BY (app, result, call)
SETTINGS default_compression_codec = 'ZSTD(1)';

INSERT INTO judge_results SELECT app, result, xxh3(span_id) FROM judge_work FINAL WHERE state = 'done';
