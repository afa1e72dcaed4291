"""What the provider answers to instrumented_app.py."""

import json
import subprocess
import sys
import uuid
from pathlib import Path

from tests.support import replies
from tests.support.product import clean_environment
from tests.support.upstream import Answer

SERVED = {"openai": "gpt-4o-mini-2024-07-18", "anthropic": "claude-sonnet-4-5-20250929"}
WORDS = ("It is", " 21 degrees and")


def answers(api):
    model, call_id = SERVED[api], f"call_{uuid.uuid4().hex}"
    if api == "openai":
        function = {"name": "weather", "arguments": '{"city": "Zürich"}'}
        wanted = [{"id": call_id, "type": "function", "function": function}]
        asks = replies.chat_reply(None, model, "tool_calls", tool_calls=wanted)
        asks["usage"] |= {"prompt_tokens": 110, "total_tokens": 115}
        asks["usage"]["prompt_tokens_details"] = {"cached_tokens": 100}
        events = replies.chat_events(WORDS, model, "length")
    else:
        asks = replies.claude_reply(model=model, stop="tool_use")
        wanted = {"type": "tool_use", "id": call_id, "name": "weather", "input": {"city": "Zürich"}}
        asks["content"] = [wanted]
        asks["usage"]["cache_read_input_tokens"] = 100
        events = replies.claude_events(WORDS, model, "max_tokens")
    refused = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}
    return Answer(asks), Answer(steps=events), Answer(refused, 429)


def run_app(package, api, provider_urls, collector_url, app, **variables):
    """The id of the trace that it made."""
    environment = clean_environment(
        OPENAI_BASE_URL=provider_urls[0],
        ANTHROPIC_BASE_URL=provider_urls[1],
        OPENAI_API_KEY="test",
        ANTHROPIC_API_KEY="test",
        OTEL_EXPORTER_OTLP_ENDPOINT=collector_url,
        OTEL_SERVICE_NAME=app,
        **variables,
    )
    script = Path(__file__).with_name("instrumented_app.py")
    done = subprocess.run(
        [sys.executable, script, package, api], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["trace_id"]
