-- The text-free facts of modeltap.turns.Turn. Names of the reply's tools: turn.tool_calls.name.
ALTER TABLE calls ADD COLUMN IF NOT EXISTS turn Tuple(
    input_chars UInt64,
    user_chars UInt64,
    output_chars UInt64,
    opens_task Bool,
    opens_conversation Bool,
    tool_calls Array(Tuple(id String, name String, malformed Bool, briefs Array(UInt64))),
    tool_results Array(Tuple(
        id String, name String, error Bool, error_if Array(String), ok_if Array(String)
    )),
    request UInt64,
    instructions UInt64,
    question UInt64,
    offers_history UInt64,
    offers_reply UInt64,
    seeks Array(UInt64),
    asked UInt64,
    reply UInt64,
    last_asked UInt64,
    last_reply UInt64,
    earlier_reply UInt64,
    attempt UInt16,
    session String,
    prompt_id String,
    helper Bool
);

-- Where each call belongs; side requests have no row. The key is that of `calls`.
-- A late record can change a link, so here and below the version is the deriver's pass.
CREATE TABLE IF NOT EXISTS call_links (
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    span_id String,
    app LowCardinality(String),
    -- The caller's own id, else task_ or conv_ and the span id of the first call.
    task_id String,
    conversation_id String,
    retry Bool,  -- another attempt at a request, not the first

    -- The key of the row in `tasks`. Callers may reuse an id, so join on these.
    task_started_at DateTime64(6, 'UTC'),
    first_span_id String,
    -- The call that this one follows, and how:
    -- tool (brings its tools' results), turn (a new user message), subagent (was briefed by it),
    -- or twin (follows it or an identical call; nobody can tell which, so they are not joined).
    follows String,
    relation LowCardinality(String),
    retry_of String,
    helper Bool,  -- a subagent's call or an agent's chore
    repeated Bool,  -- an earlier call brought the same tool results
    common Bool,  -- another task has lately sent the same request
    raised Array(UInt16),  -- its tool results whose exact span reports an error
    first_pass UInt64,  -- the deriver's pass that first linked the call
    version UInt64,

    INDEX by_span span_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toDate(started_at)
ORDER BY (started_at, span_id)
SETTINGS default_compression_codec = 'ZSTD(1)', index_granularity = 2048;

-- From a user's message to the final answer.
CREATE TABLE IF NOT EXISTS tasks (
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    first_span_id String,
    task_id String,
    conversation_id String,
    trace_id String,  -- of the first call
    app LowCardinality(String),
    environment LowCardinality(Nullable(String)),
    release LowCardinality(Nullable(String)),
    user Nullable(String),
    category LowCardinality(Nullable(String)),
    model LowCardinality(Nullable(String)),  -- that gave the last reply

    -- open | completed | abandoned | unlinked (went on as a twin) | auxiliary (embeddings alone)
    state LowCardinality(String),
    outcome LowCardinality(String),  -- of the last call
    partial Bool,  -- its start could not be linked: leave it out of latency and size figures
    last_started_at DateTime64(6, 'UTC'),  -- with last_span_id, the key of the last call
    last_span_id String,
    ended_at DateTime64(6, 'UTC'),  -- of whichever call ended last, helpers included
    duration_seconds Float64,  -- wall clock, with waits and failed attempts
    model_seconds Float64,  -- successful attempts alone
    calls UInt32,  -- failed attempts included
    -- Those of its calls that stand in an unlinked task. Leave such tasks out of any sum.
    borrowed_calls UInt32,
    tool_calls UInt32,
    tool_errors UInt32,
    malformed_tool_calls UInt32,
    retries UInt32,
    -- NULL where any call that may have been billed has no usage, or no price.
    input_tokens Nullable(Int64),
    output_tokens Nullable(Int64),
    cost_usd Nullable(Float64),
    known_cost_usd Float64,

    call_times Array(Int64) CODEC(Delta, ZSTD(1)),  -- its calls' starts, in Unix microseconds
    due Float64,  -- the Unix time at which to count it, if no call follows; 0 once that is done
    -- What the counters hold of this task, now and before this version's pass, which may be redone.
    counted Tuple(completed Bool, abandoned Bool, cost_usd Float64),
    counted_before Tuple(completed Bool, abandoned Bool, cost_usd Float64),
    version UInt64,
    superseded UInt8,  -- its calls went to another task

    INDEX by_task task_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_conversation conversation_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_due due TYPE minmax GRANULARITY 1,
    INDEX by_version version TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version, superseded)
PARTITION BY toDate(started_at)
ORDER BY (started_at, first_span_id)
SETTINGS default_compression_codec = 'ZSTD(1)', index_granularity = 2048;

-- One `execute_tool` span for each tool result, however often the history repeats it.
-- The key starts with that of the first call to bring the result, so it joins `calls`.
CREATE TABLE IF NOT EXISTS tool_spans (
    reported_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    reported_by String,
    position UInt16,  -- among that call's results
    span_id String,
    trace_id String,
    requested_by String,  -- the call whose reply asked for the tool; empty where unknown
    app LowCardinality(String),
    environment LowCardinality(Nullable(String)),
    tool LowCardinality(String),
    tool_call_id String,
    started_at DateTime64(6, 'UTC'),
    duration_seconds Nullable(Float64),
    -- The times are the gap between two calls. An application's exact span replaces such a row
    -- by taking its key and a version above 2^62. One that matches no result has its own start
    -- and span id as its key, and its parent in `requested_by`.
    inferred Bool DEFAULT true,
    error Bool,
    malformed Bool,  -- the model's arguments were; the result is then no error of the tool
    version UInt64,
    superseded UInt8,

    INDEX by_span span_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version, superseded)
PARTITION BY toDate(reported_at)
ORDER BY (reported_at, reported_by, position)
SETTINGS default_compression_codec = 'ZSTD(1)', index_granularity = 2048;

-- The linker's index of the calls that it no longer holds in memory. Keys are random, so one
-- partition with small granules keeps a look-up's cost apart from the table's size.
CREATE TABLE IF NOT EXISTS link_keys (
    key UInt64 CODEC(NONE),
    started_at DateTime64(6, 'UTC') CODEC(NONE),
    written_on Date DEFAULT today()
)
ENGINE = MergeTree
ORDER BY key
TTL written_on + INTERVAL 14 DAY
SETTINGS index_granularity = 256, min_compress_block_size = 2048;

-- Takes one row a call, which is cheaper to send than one a key.
CREATE TABLE IF NOT EXISTS link_keys_inlet (started_at DateTime64(6, 'UTC'), keys Array(UInt64))
ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS link_keys_fanout TO link_keys AS
SELECT arrayJoin(keys) AS key, started_at FROM link_keys_inlet;

-- The calls that have, or once had, a task's or a conversation's id. Bloom filters would be read
-- whole for each look-up; a sorted key costs the same in a store of any size.
CREATE TABLE IF NOT EXISTS link_ids (
    id_hash UInt64 CODEC(NONE),
    started_at DateTime64(6, 'UTC') CODEC(NONE)
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(started_at)
ORDER BY (id_hash, started_at)
SETTINGS index_granularity = 1024, min_compress_block_size = 8192;

CREATE MATERIALIZED VIEW IF NOT EXISTS link_ids_fanout TO link_ids AS
SELECT cityHash64(arrayJoin([task_id, conversation_id])) AS id_hash, started_at FROM call_links;
