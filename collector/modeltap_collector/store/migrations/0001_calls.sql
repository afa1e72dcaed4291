-- One row a call. A resent record has the same key, and the first arrival wins.
CREATE TABLE IF NOT EXISTS calls (
    trace_id String,
    span_id String,
    parent_span_id String,
    source Enum8('otlp' = 1, 'middleware' = 2, 'proxy' = 3) DEFAULT 'proxy',
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    duration_seconds Float64,
    first_token_seconds Nullable(Float64),

    app LowCardinality(String),
    environment LowCardinality(Nullable(String)),
    release LowCardinality(Nullable(String)),
    user Nullable(String),
    category LowCardinality(Nullable(String)),
    tags Array(String),
    caller_prompt_version LowCardinality(Nullable(String)),
    caller_conversation_id Nullable(String),
    caller_task_id Nullable(String),
    allowed_ids Nullable(String),

    upstream LowCardinality(String),
    upstream_url LowCardinality(String),
    provider LowCardinality(String),
    api LowCardinality(String),
    dialect LowCardinality(String),
    operation LowCardinality(String),
    method LowCardinality(String) DEFAULT 'POST',
    path String,
    request_headers Map(String, String),
    response_headers Map(String, String),
    status Nullable(UInt16),
    stream Bool,

    requested_model LowCardinality(Nullable(String)),
    served_model LowCardinality(Nullable(String)),
    model_check LowCardinality(String) DEFAULT 'unverified',
    fallback Bool,
    parameters Map(String, String),

    outcome LowCardinality(String),
    finish_reason LowCardinality(Nullable(String)),
    refusal LowCardinality(Nullable(String)),
    error_type LowCardinality(Nullable(String)),
    error_message Nullable(String),
    request_id Nullable(String),
    response_id Nullable(String),
    previous_response_id Nullable(String),

    input_tokens Nullable(Int64),
    output_tokens Nullable(Int64),
    cache_read_tokens Nullable(Int64),
    cache_write_tokens Nullable(Int64),
    cache_write_1h_tokens Nullable(Int64),
    reasoning_tokens Nullable(Int64),
    price_context Map(String, String),
    charges Array(Tuple(
        model Nullable(String),
        input_tokens Int64,
        output_tokens Int64,
        cache_read_tokens Int64,
        cache_write_tokens Int64,
        cache_write_1h_tokens Int64
    )),
    cost_usd Nullable(Float64),

    message_hashes Array(String),
    history_is_list Bool DEFAULT true,
    system_hash String,
    tools_hash String,
    options_hash String,
    reply_hash String,
    content_kept Bool,
    masked Bool,
    gaps Array(String),

    received_at DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1)),
    -- The start of the newest user message, for lists.
    preview String,
    -- The text that this call introduced (its new messages and its reply), folded for search.
    words String,
    -- The row with the highest version stands. A row that is `superseded` is no longer a call.
    version UInt64 DEFAULT toUInt64(4e18) - toUnixTimestamp64Micro(received_at),
    superseded UInt8,

    INDEX by_arrival received_at TYPE minmax GRANULARITY 1,
    INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_span span_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_request request_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_response response_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_word words TYPE text(tokenizer = 'splitByNonAlpha')
)
ENGINE = ReplacingMergeTree(version, superseded)
PARTITION BY toDate(started_at)
ORDER BY (started_at, span_id)
SETTINGS default_compression_codec = 'ZSTD(1)';

-- Each message, system prompt, tool list and reply, once per app and day.
CREATE TABLE IF NOT EXISTS contents (
    app LowCardinality(String),
    day Date,
    hash String,
    kind LowCardinality(String),
    body String
)
ENGINE = ReplacingMergeTree
PARTITION BY day
ORDER BY (app, hash)
SETTINGS default_compression_codec = 'ZSTD(1)', index_granularity_bytes = 262144;

-- The calls that the deriver has taken, and in which pass.
CREATE TABLE IF NOT EXISTS derived_calls (
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    span_id String,
    pass UInt64 CODEC(ZSTD(1)),
    INDEX by_pass pass TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(pass)
PARTITION BY toDate(started_at)
ORDER BY (started_at, span_id);

-- The deriver's last finished pass. Writing this row is what commits a pass.
CREATE TABLE IF NOT EXISTS checkpoints (
    name String,
    pass UInt64,
    watermark DateTime64(6, 'UTC'),
    counters String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(pass)
ORDER BY name;
