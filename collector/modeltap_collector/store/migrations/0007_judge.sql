-- Each call that was handed to the judge. Only one in the state `again` is handed out twice.
CREATE TABLE IF NOT EXISTS judge_work (
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    span_id String,
    app LowCardinality(String),
    state LowCardinality(String),  -- taken | again (nothing was paid) | done
    result LowCardinality(String),  -- scored, or why not
    failures UInt8,
    due_at DateTime64(6, 'UTC'),  -- when `taken` counts as lost, or `again` may be taken
    version UInt64 DEFAULT toUnixTimestamp64Micro(now64(6)),
    INDEX by_due due_at TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toDate(started_at)
ORDER BY (started_at, span_id)
SETTINGS default_compression_codec = 'ZSTD(1)';

-- Each request to the judge's model. Until it is `settled`, the figures are the most it can cost.
CREATE TABLE IF NOT EXISTS judge_spending (
    day Date,
    id String,
    app LowCardinality(String),
    purpose LowCardinality(String),  -- live | rules | calibration
    model LowCardinality(String),
    input_tokens Int64,
    output_tokens Int64,
    cost_usd Nullable(Float64),
    settled UInt8
)
ENGINE = ReplacingMergeTree(settled)
PARTITION BY toYYYYMM(day)
ORDER BY (day, id)
SETTINGS default_compression_codec = 'ZSTD(1)';

CREATE TABLE IF NOT EXISTS judge_rules (
    app LowCardinality(String),
    prompt_version String,
    source LowCardinality(String),  -- drawn | edited | failed (the judge's answer held no rules)
    rules Array(Tuple(name String, text String)),
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(written_at)
ORDER BY (app, prompt_version);

CREATE TABLE IF NOT EXISTS judge_calibrations (
    app LowCardinality(String),
    checked_at DateTime64(6, 'UTC'),
    model String,
    status LowCardinality(String),
    agreement Nullable(Float64),
    series Array(String),  -- of the scores that it speaks for
    agreed Map(String, Bool)  -- by each example's hash, whether the judge agreed with its label
)
ENGINE = ReplacingMergeTree
ORDER BY (app, checked_at);
