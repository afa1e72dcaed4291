"""A scripted judge, and conversations to put before it."""

import json
import re
import time
import uuid

from modeltap.client import Client
from modeltap.config.judge import JudgeConfig
from modeltap.messages import Message, Text
from modeltap_evals.judge import FakeModel, Judge
from modeltap_evals.judge.worker import Worker
from tests.support.collector import exchange
from tests.support.replies import chat_reply, question

JUDGE = '[judge]\nupstream = "anthropic"\nmodel = "claude-sonnet-4-5"\n'


def said(role, text):
    return Message(role, [Text(text)])


def block(material, label):
    """The text between the true markers."""
    code = re.match(r"The code is (\w+)", material)[1]
    found = re.search(rf"<{label} {code}>\n(.*?)\n</{label} {code}>", material, re.DOTALL)
    return found and found[1]


def grade(score=90, quote="", **fields):
    return {"quote": quote, "reason": "So it is.", "applies": True, "score": score} | fields


def grades(schema, score=90, **by_name):
    return {name: by_name.get(name, grade(score)) for name in schema["properties"]}


def passing(asked):
    return grades(asked.schema)


def judge_of(script, name="fake-judge", **settings):
    return Judge(FakeModel(script, name), JudgeConfig(upstream="openai", model=name, **settings))


def worker_of(collector, script, name="claude-sonnet-4-5"):
    """With the model, which holds the questions that it was asked."""
    model = FakeModel(script, name)
    judge = Judge(model, collector.config.judge)
    return Worker(judge, collector.config, Client(collector.console_url)), model


def drain(worker, app, since="1h"):
    while worker.step({"app": app, "since": since}):
        pass


def talk(app, reply="It ships today.", *, system=None, age=60, headers=None, **fields):
    request = question(
        f"Where is order {uuid.uuid4().hex[:8]}?", fields.get("model", "gpt-4o-mini")
    )
    if system:
        request["messages"].insert(0, {"role": "system", "content": system})
    answer = chat_reply(reply, **fields)
    return exchange(request, answer, app=app, at=time.time() - age, headers=headers)


def scores_of(collector, call):
    [shown] = collector.lookup(call.span_id)["calls"]
    return {score["name"].removeprefix("judge."): score for score in shown["scores"]}


def chat_verdict(received, script):
    """An OpenAI-compatible server's answer. `script` takes the schema and the material."""
    request = received.json
    schema = request["response_format"]["json_schema"]["schema"]
    verdict = script(schema, request["messages"][-1]["content"])
    return chat_reply(json.dumps(verdict), request["model"])
