"""The providers' own SDKs raise on modeltap's errors, and show their message."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import boto3
import botocore.exceptions
import openai
import pytest
from google import genai

from modeltap.dialects import error_response, find_route
from tests.support.extra_exchanges import (
    AWS,
    HELLO,
    SSE,
    aws_chunks,
    aws_events,
    chat_chunk,
    gemini_chunk,
    message_start,
    response_event,
    sse,
)

MESSAGE = "modeltap: another model answered."
OPENINGS = {
    "anthropic.messages": sse(message_start()),
    "openai.chat": sse(chat_chunk({"content": "Hi"})),
    "openai.responses": sse(response_event("created")),
    "gemini.generate": sse(gemini_chunk({"text": "Hi"})),
    "bedrock.converse": aws_events({"messageStart": {"role": "assistant"}}),
    "bedrock.invoke": aws_chunks(message_start()),
}


class Failing(BaseHTTPRequestHandler):
    """The first segment of the path says how to fail."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        route = find_route("POST", self.path.partition("?")[0])
        if self.path.startswith("/in-stream/"):
            dialect = route.dialect
            content_type = AWS if dialect.api.startswith("bedrock") else SSE
            status, headers = 200, {"content-type": content_type}
            body = OPENINGS[dialect.api] + dialect.stream_error(content_type, "mismatch", MESSAGE)
        else:
            status, route = 422, None if self.path.startswith("/unrouted/") else route
            headers, body = error_response(route, status, "mismatch", MESSAGE)
        self.send_response(status)
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def no_ambient_accounts(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AWS_", "GOOGLE_", "OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def messages(url):
    client = anthropic.Anthropic(base_url=url, api_key="test")
    return client.messages.create(model="m", max_tokens=1, messages=HELLO, stream=True)


def messages_on_bedrock(url):
    keys = {"aws_access_key": "test", "aws_secret_key": "test", "aws_region": "us-east-1"}
    client = anthropic.AnthropicBedrock(base_url=url, **keys)
    return client.messages.create(model="m", max_tokens=1, messages=HELLO, stream=True)


def chat(url):
    client = openai.OpenAI(base_url=url, api_key="test")
    return client.chat.completions.create(model="m", messages=HELLO, stream=True)


def responses(url):
    client = openai.OpenAI(base_url=url, api_key="test")
    return client.responses.create(model="m", input="Hello", stream=True)


def gemini(url):
    with genai.Client(api_key="test", http_options={"base_url": url}) as client:
        yield from client.models.generate_content_stream(model="m", contents="Hello")


def bedrock(url):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def converse(url):
    return bedrock(url).converse_stream(modelId="m", messages=[])["stream"]


def invoke(url):
    return bedrock(url).invoke_model_with_response_stream(modelId="m", body=b"{}")["body"]


@pytest.mark.parametrize("failure", ["routed", "unrouted", "in-stream"])
@pytest.mark.parametrize(
    ("call", "error"),
    [
        (messages, anthropic.APIError),
        (messages_on_bedrock, anthropic.APIError),
        (chat, openai.APIError),
        (responses, openai.APIError),
        (gemini, genai.errors.APIError),
        (converse, botocore.exceptions.ClientError),
        (invoke, botocore.exceptions.ClientError),
    ],
)
def test_the_client_raises_with_our_message(server_url, call, error, failure):
    with pytest.raises(error, match=MESSAGE):
        list(call(f"{server_url}/{failure}"))
