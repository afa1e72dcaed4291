import json

import msgspec
import pytest

from modeltap.dialects import dialect_named, find_route, join_request, split_request
from modeltap.messages import Media, Message, Text, ToolCall, ToolResult

ANTHROPIC, CHAT, RESPONSES = "anthropic.messages", "openai.chat", "openai.responses"
GEMINI, CONVERSE, INVOKE = "gemini.generate", "bedrock.converse", "bedrock.invoke"
VERTEX = "/v1/projects/p/locations/l/publishers"


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/chat/completions"),
        ("HEAD", "/api/hello"),
        ("POST", "/v1/messages/count_tokens"),
        ("POST", "/v1/messages/batches"),
        ("POST", "/v1/threads/thread_1/messages"),
        ("POST", "/v1/responses/compact"),
        ("POST", "/v1/responses/input_tokens"),
        ("POST", "/v1/responses/resp_1/cancel"),
        ("POST", "/v1/chat/completions/chatcmpl-1"),
        ("POST", "/v1beta/models/gemini-2.5-pro:batchGenerateContent"),
        ("POST", "/v1internal:countTokens"),
        ("POST", f"{VERTEX}/anthropic/models/count-tokens:rawPredict"),
        ("POST", f"{VERTEX}/google/models/imagen-4.0-generate-001:predict"),
        ("POST", "/model/m/count-tokens"),
    ],
)
def test_side_requests_have_no_route(method, path):
    assert find_route(method, path) is None


def test_what_a_path_names():
    assert find_route("POST", "//openai/deployments/my%20gpt/completions/").deployment == "my gpt"
    assert find_route("POST", "/v1/models/gemini-3%3AgenerateContent").model == "gemini-3"
    assert find_route("POST", "/model/arn:x:prompt-router/abc/converse").fallbacks == ("*",)
    assert find_route("POST", "/model/cohere.embed-v4:0/invoke").dialect.operation == "embeddings"


@pytest.mark.parametrize(
    ("name", "request_body", "messages", "has_system", "has_tools"),
    [
        (ANTHROPIC, {}, 0, False, False),
        (ANTHROPIC, {"messages": [], "system": "", "tools": None}, 0, False, False),
        (ANTHROPIC, {"messages": 3, "system": False, "seed": 10**30}, 0, False, False),
        (ANTHROPIC, {"messages": [None, "a"], "system": "s", "tools": [{}]}, 2, True, True),
        (CHAT, {"messages": [{}], "functions": [{"name": "f"}], "tools": None}, 1, False, True),
        (CHAT, {"functions": None, "tools": [{}]}, 0, False, True),
        (RESPONSES, {"input": "Hi", "instructions": "s"}, 1, True, False),
        ("openai.embeddings", {"input": [1, 2, 3]}, 1, False, False),
        ("openai.embeddings", {"input": [[1, 2], [3]]}, 2, False, False),
        (GEMINI, {"contents": {"parts": []}, "system_instruction": {"a": 1}}, 1, True, False),
        ("gemini.code_assist", {"request": {"contents": [{}, {}]}}, 2, False, False),
        (INVOKE, {"prompt": "Hi", "toolConfig": {"tools": []}}, 1, False, True),
    ],
)
def test_odd_requests_split_and_join(name, request_body, messages, has_system, has_tools):
    dialect = dialect_named(name)
    parts = split_request(dialect, json.dumps(request_body, indent=1).encode())
    assert len(parts.history) == messages
    assert (bool(parts.system), bool(parts.tools)) == (has_system, has_tools)
    assert json.loads(join_request(dialect, *msgspec.structs.astuple(parts))) == request_body


def test_a_replay_can_replace_or_drop_a_field_that_went_by_another_name():
    dialect = dialect_named(GEMINI)
    options = split_request(dialect, b'{"system_instruction": "old"}').options
    assert (
        join_request(dialect, [], True, b'"new"', None, options) == b'{"system_instruction":"new"}'
    )
    assert join_request(dialect, [], True, None, None, options) == b"{}"


@pytest.mark.parametrize("body", [b"", b"[]", b'{"a":', b'{"a":"\xff"}', b'{"a":' + b"[" * 10**5])
def test_a_bad_request_raises(body):
    with pytest.raises((msgspec.DecodeError, ValueError)):
        split_request(dialect_named(CHAT), body)


@pytest.mark.parametrize(
    ("user_id", "user", "conversation"),
    [
        ("ada", "ada", None),
        ('{"device_id":"d","account_uuid":"","session_id":"s"}', "d", "s"),
        ("user_ab_account_cd_session_ef", "user_ab_account_cd", "ef"),
        ("{oops", "{oops", None),
    ],
)
def test_anthropic_user_and_session(user_id, user, conversation):
    options = dialect_named(ANTHROPIC).read_options({"metadata": {"user_id": user_id}})
    assert (options.user, options.conversation_id) == (user, conversation)


def test_openai_user_and_server_side_state():
    fields = {"user": "u", "conversation": {"id": "c"}, "previous_response_id": "r"}
    options = dialect_named(RESPONSES).read_options(fields)
    assert (options.user, options.conversation_id, options.previous_response_id) == ("u", "c", "r")


@pytest.mark.parametrize(
    ("name", "fields", "model", "fallbacks"),
    [
        (ANTHROPIC, {"model": "a", "fallbacks": [{"model": "b"}]}, "a", ("b",)),
        (ANTHROPIC, {"model": "a", "fallbacks": "default"}, "a", ("*",)),
        (CHAT, {"model": "a", "models": ["b", "c"]}, "a", ("b", "c")),
        (CHAT, {"models": ["b", "c"]}, "b", ("c",)),
        (CHAT, {"model": "openrouter/auto"}, "openrouter/auto", ("*",)),
        (CHAT, {"model": "a"}, "a", ()),
    ],
)
def test_fallbacks(name, fields, model, fallbacks):
    options = dialect_named(name).read_options(fields)
    assert (options.model, options.fallbacks) == (model, fallbacks)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        (ANTHROPIC, {"max_tokens": 9, "output_config": {"effort": "low", "format": {"a": "x"}}}),
        (CHAT, {"max_completion_tokens": 9, "reasoning_effort": "low", "stop": ["x"], "x": 1}),
        (RESPONSES, {"max_output_tokens": 9, "reasoning": {"effort": "low"}, "seed": "private"}),
        (
            GEMINI,
            {
                "generationConfig": {
                    "maxOutputTokens": 9,
                    "thinkingConfig": {"thinkingLevel": "LOW"},
                }
            },
        ),
        (
            CONVERSE,
            {
                "inferenceConfig": {"maxTokens": 9, "stopSequences": ["x"]},
                "additionalModelRequestFields": {"output_config": {"effort": "low"}},
            },
        ),
    ],
)
def test_parameters_have_one_name_and_no_free_text(name, fields):
    parameters = dialect_named(name).read_options(fields).parameters
    assert parameters == {"max_tokens": "9", "reasoning_effort": '"low"'}


def from_user(*blocks, field="content"):
    return {"role": "user", field: list(blocks)}


ANTHROPIC_RESULT = {"type": "tool_result", "tool_use_id": "t", "content": "no"}
CONVERSE_RESULT = {"toolUseId": "t", "content": [{"text": "no"}], "status": "error"}
FAILED = ToolResult("t", "no", is_error=True)


@pytest.mark.parametrize(
    ("name", "item", "result"),
    [
        (ANTHROPIC, from_user(ANTHROPIC_RESULT | {"is_error": True}), FAILED),
        (INVOKE, from_user(ANTHROPIC_RESULT | {"status": "failed"}), FAILED),
        (
            ANTHROPIC,
            from_user(ANTHROPIC_RESULT | {"status": "running"}),
            ToolResult("t", "no", is_error=False, running=True),
        ),
        (CONVERSE, from_user({"toolResult": CONVERSE_RESULT}, {"cachePoint": {}}), FAILED),
        (INVOKE, from_user({"toolResult": CONVERSE_RESULT}), FAILED),
        (CHAT, {"role": "tool", "tool_call_id": "t", "content": "no"}, ToolResult("t", "no")),
        (
            RESPONSES,
            {"type": "function_call_output", "call_id": "t", "output": "no"},
            ToolResult("t", "no"),
        ),
        (
            GEMINI,
            from_user(
                {"function_response": {"name": "f", "response": {"error": 1}}}, field="parts"
            ),
            ToolResult(None, {"error": 1}, "f", is_error=True),
        ),
    ],
)
def test_tool_results(name, item, result):
    assert dialect_named(name).read_message(item) == Message("tool", [result])


def test_a_gemini_result_without_an_error_field_may_still_have_failed():
    item = from_user({"functionResponse": {"response": {"result": "Traceback"}}}, field="parts")
    assert dialect_named(GEMINI).read_message(item).tool_results[0].is_error is None


def test_results_beside_text_are_the_users_message():
    item = from_user(ANTHROPIC_RESULT, {"type": "text", "text": "Go on."})
    assert dialect_named(ANTHROPIC).read_message(item).role == "user"


def test_tools_that_take_text_or_have_no_name():
    read = dialect_named(RESPONSES).read_message
    custom = {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "*** Begin"}
    assert read(custom) == Message("assistant", [ToolCall("c", "patch", "*** Begin")])
    shell = {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}}
    assert read(shell).tool_calls == [ToolCall("c", "local_shell", {"command": ["ls"]})]


PNG = "data:image/png;base64,AAAAAA=="


@pytest.mark.parametrize(
    ("name", "block"),
    [
        (ANTHROPIC, {"type": "image", "source": {"media_type": "image/png", "data": "AAAAAA=="}}),
        (CHAT, {"type": "image_url", "image_url": {"url": PNG}}),
        (RESPONSES, {"type": "input_image", "image_url": PNG}),
        (GEMINI, {"inline_data": {"mime_type": "image/png", "data": "AAAAAA=="}}),
        (CONVERSE, {"image": {"format": "png", "source": {"bytes": "AAAAAA=="}}}),
    ],
)
def test_media_is_described_without_its_data(name, block):
    item = from_user(block, field="parts" if name == GEMINI else "content")
    assert dialect_named(name).read_message(item).parts == [Media("image/png", 4)]


@pytest.mark.parametrize(
    ("name", "system"),
    [
        (ANTHROPIC, [{"type": "text", "text": "Be brief.", "cache_control": {}}]),
        (RESPONSES, "Be brief."),
        (GEMINI, {"role": "user", "parts": [{"text": "Be brief."}]}),
        (CONVERSE, [{"text": "Be brief."}, {"cachePoint": {}}]),
        (INVOKE, [{"text": "Be brief."}]),
        (INVOKE, "Be brief."),
    ],
)
def test_system_prompts(name, system):
    assert dialect_named(name).read_system(system) == Message("system", [Text("Be brief.")])


SCHEMA = {"type": "object", "properties": {"city": {"type": ["string", "null"]}}}
GOOGLE_SCHEMA = {"type": "OBJECT", "properties": {"city": {"type": "STRING", "nullable": True}}}
FUNCTION = {"name": "f", "parameters": SCHEMA}


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        (ANTHROPIC, [{"name": "f", "input_schema": SCHEMA}]),
        (CHAT, [{"type": "function", "function": FUNCTION}]),
        (CHAT, [FUNCTION]),
        (RESPONSES, [{"type": "namespace", "name": "crm", "tools": [FUNCTION]}]),
        (GEMINI, [{"functionDeclarations": [{"name": "f", "parameters": GOOGLE_SCHEMA}]}]),
        (CONVERSE, {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}}]}),
        (INVOKE, [{"name": "f", "input_schema": SCHEMA}]),
    ],
)
def test_tool_schemas(name, tools):
    assert dialect_named(name).tool_schemas(tools) == {"f": SCHEMA}
