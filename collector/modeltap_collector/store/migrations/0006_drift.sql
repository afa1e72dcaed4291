-- Each signal by the hour. A user, or else a conversation, is one observation an hour: their mean.
-- An hour is always rebuilt whole, and a row that no longer has observations is written as zeros.
CREATE TABLE IF NOT EXISTS drift_hours (
    app LowCardinality(String),
    environment LowCardinality(String),
    signal LowCardinality(String),
    variant LowCardinality(String),  -- another way to measure the signal, or a score's series
    hour DateTime('UTC') CODEC(Delta, ZSTD(1)),
    source LowCardinality(String),
    items UInt64,  -- the calls, tasks, tool results or scores behind the observations
    n Float64,
    named Float64,  -- those of the n that have a user id
    total Float64,
    squares Float64,
    graded Bool,  -- some value is neither 0 nor 1
    sizes Map(UInt8, Float64),  -- observations by half-octave, where the tail is watched
    version UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(hour)
ORDER BY (hour, app, environment, signal, variant)
TTL hour + INTERVAL 400 DAY
SETTINGS ttl_only_drop_parts = 1, default_compression_codec = 'ZSTD(1)';

-- A day of one series against its baseline, as the last check saw it. Arrays have 24 hours.
CREATE TABLE IF NOT EXISTS drift_charts (
    day Date,
    app LowCardinality(String),
    environment LowCardinality(String),
    signal LowCardinality(String),
    line LowCardinality(String),  -- the variant, but one name for the tail at any length
    variant LowCardinality(String),
    calls Array(UInt64),
    value Array(Nullable(Float32)),
    baseline Array(Nullable(Float32)),
    low Array(Nullable(Float32)),
    high Array(Nullable(Float32)),
    version UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(day)
ORDER BY (day, app, environment, signal, line)
TTL day + INTERVAL 400 DAY
SETTINGS ttl_only_drop_parts = 1, default_compression_codec = 'ZSTD(1)';

CREATE TABLE IF NOT EXISTS drift_alerts (
    id String,
    app LowCardinality(String),
    environment LowCardinality(String),
    signal LowCardinality(String),
    state LowCardinality(String),
    incident String,
    since DateTime64(6, 'UTC'),
    ended_at Nullable(DateTime64(6, 'UTC')),
    alert String,  -- as the API gives it, in JSON
    memory String,  -- what the detector needs to go on with it, in JSON
    version UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY id
SETTINGS default_compression_codec = 'ZSTD(1)';

-- What the webhook has been told.
CREATE TABLE IF NOT EXISTS drift_notices (
    alert String,
    event LowCardinality(String),
    sent_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (alert, event);

-- How far the rollup and the checks have come.
CREATE TABLE IF NOT EXISTS drift_progress (
    name String,
    progress String,
    version UInt64 DEFAULT toUnixTimestamp64Micro(now64(6))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY name;
