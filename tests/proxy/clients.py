"""The providers' own SDKs, each asking one question through the proxy."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import anthropic
import boto3
import botocore.exceptions
import openai
from google import genai

from tests.support import extra_exchanges as made
from tests.support.replies import chat_reply, claude_reply
from tests.support.upstream import Answer

KEY = "key-of-the-test-caller"
USAGE = {"input_tokens": 10, "output_tokens": 5}


def ask_messages(url, model, stream, **fields):
    client = anthropic.Anthropic(base_url=f"{url}/anthropic", api_key=KEY)
    request = {"model": model, "max_tokens": 64, "messages": made.HELLO, "extra_body": fields}
    if stream:
        with client.messages.stream(**request) as events:
            yield from events.text_stream
    else:
        yield client.messages.create(**request).content[0].text


def ask_chat(url, model, stream):
    client = openai.OpenAI(base_url=f"{url}/openai/v1", api_key=KEY)
    reply = client.chat.completions.create(model=model, messages=made.HELLO, stream=stream)
    if stream:
        yield from (chunk.choices[0].delta.content or "" for chunk in reply)
    else:
        yield reply.choices[0].message.content


def ask_responses(url, model, stream):
    client = openai.OpenAI(base_url=f"{url}/openai/v1", api_key=KEY)
    reply = client.responses.create(model=model, input="Hello", stream=stream)
    yield from (getattr(event, "delta", "") for event in reply) if stream else [reply.output_text]


def ask_gemini(url, model, stream):
    with genai.Client(api_key=KEY, http_options={"base_url": f"{url}/gemini"}) as client:
        if stream:
            chunks = client.models.generate_content_stream(model=model, contents="Hello")
            yield from (chunk.text or "" for chunk in chunks)
        else:
            yield client.models.generate_content(model=model, contents="Hello").text


def ask_bedrock(url, model, stream):
    client = boto3.Session().client("bedrock-runtime", "us-east-1", endpoint_url=f"{url}/openai")
    request = {"modelId": model, "body": json.dumps({"messages": made.HELLO})}
    if stream:
        for event in client.invoke_model_with_response_stream(**request)["body"]:
            yield json.loads(event["chunk"]["bytes"]).get("delta", {}).get("text", "")
    else:
        yield json.load(client.invoke_model(**request)["body"])["content"][0]["text"]


def _claude_events(first, last):
    switch = made.block_events(1, {"type": "fallback", "to": {"model": last}})
    ending = [*(switch if last != first else []), *made.message_end(**USAGE)]
    return [made.message_start(first), *made.text_events(0, "Hi")], ending


def _chat_events(first, last):
    ending = [made.chat_chunk({}, "stop", model=last), b"[DONE]"]
    return [made.chat_chunk({"content": "Hi"}, model=first)], ending


def _response(model):
    text = {"type": "output_text", "text": "Hi", "annotations": []}
    output = [{"type": "message", "id": "m", "role": "assistant", "content": [text]}]
    return made.response_event("completed", model=model, status="completed", output=output)


def _responses_events(first, last):
    delta = {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"}
    return [made.response_event("created", model=first), delta], [_response(last)]


def _gemini_reply(model, text="Hi"):
    return made.gemini_chunk({"text": text}, reason="STOP", modelVersion=model)


def _gemini_events(first, last):
    return [made.gemini_chunk({"text": "Hi"}, modelVersion=first)], [_gemini_reply(last, "")]


@dataclass(frozen=True)
class Sdk:
    ask: Callable
    error: type
    model: str
    served: str
    other: str
    reply: Callable  # of a model
    events: Callable  # a stream's opening and its ending, each of a model

    def answer(self, stream, first, last=None, pause=0):
        if not stream:
            return Answer(self.reply(first))
        is_aws = self.ask is ask_bedrock
        pack, kind = (made.aws_chunks, made.AWS) if is_aws else (made.sse, made.SSE)
        opening, ending = self.events(first, last or first)
        return Answer(steps=[pack(*opening), pause, pack(*ending)], headers={"Content-Type": kind})


_CLAUDE = (made.CLAUDE, "claude-haiku-4-5-20251001", lambda m: claude_reply("Hi", m))
_GPT = (openai.APIError, "gpt-4o", made.GPT, "gpt-4o-mini-2024-07-18")
_GEMINI = (made.GEMINI, made.GEMINI, "gemini-2.0-flash")
SDKS = {
    "messages": Sdk(ask_messages, anthropic.APIError, made.CLAUDE, *_CLAUDE, _claude_events),
    "chat": Sdk(ask_chat, *_GPT, lambda m: chat_reply("Hi", m), _chat_events),
    "responses": Sdk(ask_responses, *_GPT, lambda m: _response(m)["response"], _responses_events),
    "gemini": Sdk(ask_gemini, genai.errors.APIError, *_GEMINI, _gemini_reply, _gemini_events),
    "bedrock": Sdk(
        ask_bedrock, botocore.exceptions.ClientError, made.BEDROCK_CLAUDE, *_CLAUDE, _claude_events
    ),
}
