"""Applications with OpenTelemetry of their own. A provider is global, so each is a process."""

import json

import pytest

from tests.support.replies import chat_reply
from tests.support.upstream import Answer, Upstream

SET_UP = """
        import json
        from opentelemetry import trace
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider, sampling
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
        def set_up(**options):
            provider = TracerProvider(**options)
            exporter = ConsoleSpanExporter(formatter=lambda span: span.to_json(None) + "\\n")
            provider.add_span_processor(BatchSpanProcessor(exporter))
            trace.set_tracer_provider(provider)
            return provider
        span = trace.get_tracer("shop").start_as_current_span
"""


@pytest.fixture
def traced(program, upstream):
    """Runs a program, and gives the spans that its own exporter got, by name."""
    upstream.respond = lambda received: Answer(chat_reply("It is a secret."))

    def run(code, **variables):
        output = program(SET_UP + code, **variables)
        assert output.stderr == ""
        return {span["name"]: span for span in map(json.loads, output.stdout.splitlines())}

    return run


@pytest.mark.parametrize("ending", ["", "provider.shutdown()"])
def test_a_provider_set_up_later_is_joined(traced, collector, app, recorded, ending):
    exported = traced(f"""
        client = connect()
        provider = set_up(resource=Resource({{"service.name": "{app}", "service.version": "1.2"}}))
        ask(client, "The first call joins it.")
        with span("GET /health {app}"):
            pass
        with span("POST /chat"):
            with span("retrieve"):
                pass
            ask(client, "Tell me a secret.")
        {ending}
        """)
    _, call = recorded()
    theirs = exported["chat gpt-4o-mini"]
    assert theirs["context"]["span_id"] == f"0x{call['span_id']}"
    assert theirs["attributes"]["gen_ai.usage.output_tokens"] == 5
    assert "secret" not in str(exported)
    assert (call["text"], call["release"]) == ("It is a secret.", "1.2")
    spans = collector.lookup(call["trace_id"])["spans"]
    assert [span["name"] for span in spans] == ["POST /chat", "retrieve"]
    assert call["parent_span_id"] == spans[0]["span_id"]
    health = exported[f"GET /health {app}"]["context"]["trace_id"][2:]
    assert not collector.collector.catalog.lookup(health).spans


def test_content_is_shared_when_asked_and_withheld_with_the_rest(traced, collector, app, recorded):
    exported = traced(f"""
        set_up()
        client = connect(share_content=True)
        for _ in range(2):
            ask(client, "Tell me a secret.")
        client = connect(app="{app}", content="none")
        with span("POST /chat", attributes=dict(question="a secret")):
            client.chat.completions.create(model="gpt-4o", messages=[])
        """)
    shared = exported["chat gpt-4o-mini"]["attributes"]
    assert json.loads(shared["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Tell me a secret."}]}
    ]
    assert "It is a secret." in shared["gen_ai.output.messages"]
    found = collector.lookup(recorded()[0]["trace_id"])
    assert found["spans"] and "secret" not in str(found)


def test_a_sampler_set_in_code_costs_modeltap_nothing(traced, collector, app, recorded):
    exported = traced(f"""
        set_up(sampler=sampling.ALWAYS_OFF)
        with span("POST /chat"), modeltap.task("chat", app="{app}"):
            ask(connect())
        """)
    [call] = recorded()
    [task] = collector.lookup(call["trace_id"])["spans"]
    assert not exported and call["parent_span_id"] == task["span_id"]


@pytest.mark.parametrize(
    "variables", [{"OTEL_TRACES_SAMPLER": "always_off"}, {"OTEL_SDK_DISABLED": "True"}]
)
def test_the_environment_can_turn_recording_off(program, upstream, variables):
    upstream.push(Answer(chat_reply()))
    listener = Upstream()
    program("with modeltap.task(): ask(connect())", MODELTAP_URL=listener.url, **variables)
    listener.close()
    assert upstream.received and not listener.received


def test_another_backends_endpoint_and_headers_are_left_to_it(program, upstream):
    upstream.push(Answer(chat_reply()))
    ours, theirs = Upstream(), Upstream()
    ours.respond = lambda received: Answer({})
    program(
        "with modeltap.task(): ask(connect())",
        MODELTAP_URL=ours.url,
        MODELTAP_TOKEN="ours",
        OTEL_EXPORTER_OTLP_ENDPOINT=theirs.url,
        OTEL_EXPORTER_OTLP_HEADERS="x-vendor-key=theirs",
        OTEL_RESOURCE_ATTRIBUTES="deployment.environment.name=staging",
        OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="8",
    )
    ours.close()
    theirs.close()
    assert not theirs.received
    assert {each.path for each in ours.received} == {"/v1/traces"}
    for each in ours.received:
        assert each.headers["authorization"] == "Bearer ours" and "theirs" not in str(each.headers)
        assert b"staging" in each.body
    assert b"Hi there." in ours.received[0].body
