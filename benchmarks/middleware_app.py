"""The application that benchmarks.middleware measures. Each line of input asks for a round."""

import importlib
import random
import sys
import time

import proxybench as bench
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import modeltap

PACKAGES = {"openllmetry": "opentelemetry", "openinference": "openinference"}
CLASSES = {"openai": "OpenAI", "anthropic": "Anthropic"}


def connect(tool, api, url):
    """The SDK's `create`, and a function that exports all that is pending."""
    flush = bool
    if tool not in ("nothing", "modeltap"):
        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
        flush = provider.force_flush
    if tool in PACKAGES:
        module = importlib.import_module(f"{PACKAGES[tool]}.instrumentation.{api}")
        getattr(module, f"{CLASSES[api]}Instrumentor")().instrument()
    kind = getattr(importlib.import_module(api), CLASSES[api])
    client = kind(api_key="sk-bench-0123456789", base_url=url + "/v1" * (api == "openai"))
    if tool.startswith("modeltap"):
        modeltap.instrument(client)
    resource = client.chat.completions if api == "openai" else client.messages
    return resource.create, modeltap.flush if tool == "modeltap" else flush


def run_round(create, flush, api, workload, calls):
    fields, history = {"model": bench.MODELS[api], "max_tokens": 1024}, []
    if workload == "stream":
        fields["stream"] = True
        if api == "openai":
            fields["stream_options"] = {"include_usage": True}
    elif workload == "agent":
        fields["tools"] = [bench.tool_definition(api, number) for number in range(bench.TOOLS)]
        if api == "openai":
            history.append({"role": "system", "content": bench.prose(6_000)})
        else:
            fields["system"] = bench.prose(6_000)
    questions = [{"role": "user", "content": bench.prose(900)} for _ in range(calls)]
    history.append(questions[0])
    started, making_text = time.process_time(), 0
    for question in questions:
        reply = create(**fields, messages=history if workload == "agent" else [question])
        if workload == "stream":
            for _ in reply:
                pass
        elif workload == "agent":
            paused = time.thread_time()
            history += bench.next_turn(api, reply.to_dict())
            making_text += time.thread_time() - paused
    flush()
    return (time.process_time() - started - making_text) / calls * 1e6


def main():
    tool, api, url = sys.argv[1:]
    create, flush = connect(tool, api, url)
    for line in sys.stdin:
        workload, calls, seed = line.split()
        random.seed(seed)
        print(run_round(create, flush, api, workload, int(calls)), flush=True)


if __name__ == "__main__":
    main()
