"""An application traced by somebody else's package: python instrumented_app.py PACKAGE API.

It asks a question, runs the tool that the model wants, streams the answer, and then meets an error.
"""

import contextlib
import importlib
import json
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

SYSTEM = "You report the weather."
QUESTION = {"role": "user", "content": "Is it warm in Zürich?"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def openai_chat():
    import openai

    create = openai.OpenAI(max_retries=0).chat.completions.create
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    messages = [{"role": "system", "content": SYSTEM}, QUESTION]
    options = {"model": "gpt-4o-mini", "max_tokens": 64, "tools": tools}
    asked = create(messages=messages, **options).choices[0].message
    messages.append(asked.model_dump(exclude_none=True))
    messages.append({"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "21 C"})
    list(create(messages=messages, stream=True, stream_options={"include_usage": True}, **options))
    with contextlib.suppress(openai.RateLimitError):
        create(messages=[{"role": "user", "content": "Again?"}], model="gpt-4o-mini")


def anthropic_messages():
    import anthropic

    create = anthropic.Anthropic(max_retries=0).messages.create
    options = {"model": "claude-sonnet-4-5", "max_tokens": 64}
    agent = options | {"system": SYSTEM, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    asked = create(messages=[QUESTION], **agent).content[0]
    result = {"type": "tool_result", "tool_use_id": asked.id, "content": "21 C"}
    messages = [
        QUESTION,
        {"role": "assistant", "content": [asked.model_dump(exclude_none=True)]},
        {"role": "user", "content": [result]},
    ]
    list(create(messages=messages, stream=True, **agent))
    with contextlib.suppress(anthropic.RateLimitError):
        create(messages=[{"role": "user", "content": "Again?"}], **options)


def main(package, api):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    if package != "none":
        name = {"openai": "OpenAIInstrumentor", "anthropic": "AnthropicInstrumentor"}[api]
        getattr(importlib.import_module(package), name)().instrument()
    with trace.get_tracer("shop").start_as_current_span("GET /weather") as span:
        {"openai": openai_chat, "anthropic": anthropic_messages}[api]()
    provider.shutdown()
    print(json.dumps({"trace_id": f"{span.get_span_context().trace_id:032x}"}))


if __name__ == "__main__":
    main(*sys.argv[1:])
