-- A call's prompt version and topic; empty where unknown. A call with neither a prompt nor a topic
-- has no row. The key is that of `calls`. Later evidence can move a call to another version.
CREATE TABLE IF NOT EXISTS call_prompts (
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    span_id String,
    app LowCardinality(String),
    prompt_version LowCardinality(String),
    topic LowCardinality(String),  -- only on a conversation's first call
    instructions UInt64,  -- the hash of the exact prompt; 0 where the caller named the version
    version UInt64 DEFAULT toUnixTimestamp64Micro(now64(6)) CODEC(Delta, ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toDate(started_at)
ORDER BY (started_at, span_id)
SETTINGS default_compression_codec = 'ZSTD(1)';

CREATE TABLE IF NOT EXISTS prompt_versions (
    app LowCardinality(String),
    id String,
    source LowCardinality(String),
    template String,  -- the prompt's text, with a mark in place of each filling
    parent String,  -- the version that it is an edit of
    merged_into String,  -- it proved to be that version with other fillings
    first_seen DateTime64(6, 'UTC'),
    last_seen DateTime64(6, 'UTC'),  -- to within an hour
    voices Array(UInt64),  -- the first few users or conversations
    version UInt64 DEFAULT toUnixTimestamp64Micro(now64(6)),
    forgotten UInt8
)
ENGINE = ReplacingMergeTree(version, forgotten)
ORDER BY (app, id)
SETTINGS default_compression_codec = 'ZSTD(1)';

-- When each model, prompt version, release, tool set and parameter was in use, by quarter hour.
-- A minimum and a maximum come out the same however often a pass is redone.
CREATE TABLE IF NOT EXISTS sightings (
    app LowCardinality(String),
    environment LowCardinality(String),
    dimension LowCardinality(String),
    value String,
    quarter UInt32 CODEC(Delta, ZSTD(1)),
    first_at SimpleAggregateFunction(min, DateTime64(6, 'UTC')),
    last_at SimpleAggregateFunction(max, DateTime64(6, 'UTC'))
)
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(toDateTime(quarter * 900, 'UTC'))
ORDER BY (app, environment, dimension, value, quarter)
SETTINGS default_compression_codec = 'ZSTD(1)';

-- The first call of each conversation, without its text. A sample of an app's users is a range of
-- `actor`, which is a hash, so it costs about the same however much traffic there is.
CREATE TABLE IF NOT EXISTS openers (
    app LowCardinality(String),
    environment LowCardinality(String),
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    span_id String,
    actor UInt64,  -- the user, or else the conversation
    conversation UInt64,
    message UInt64,  -- 0 where unknown
    category LowCardinality(String),
    terms String  -- 32-bit hashes of the message's words, in base64
)
ENGINE = ReplacingMergeTree
PARTITION BY toMonday(started_at)
ORDER BY (app, environment, toDate(started_at), actor, started_at, span_id)
SETTINGS default_compression_codec = 'ZSTD(1)', index_granularity = 512,
    min_compress_block_size = 16384;

CREATE TABLE IF NOT EXISTS topics (
    app LowCardinality(String),
    position UInt16,
    name String,
    terms Array(UInt32),
    weights Array(Float32)
)
ENGINE = ReplacingMergeTree
ORDER BY (app, position);
