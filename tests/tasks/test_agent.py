"""A pydantic-ai agent, through the real proxy, with nothing changed but its base URL."""

import asyncio
import json
import re
import uuid

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.support.upstream import Answer
from tests.support.waiting import eventually
from tests.tasks import wire
from tests.tasks.wire import Reply, Use

MODELS = {
    "chat": (wire.CHAT, OpenAIChatModel, OpenAIProvider, "/v1"),
    "responses": (wire.RESPONSES, OpenAIResponsesModel, OpenAIProvider, "/v1"),
    "anthropic": (wire.ANTHROPIC, AnthropicModel, AnthropicProvider, ""),
    "gemini": (wire.GEMINI, GoogleModel, GoogleProvider, ""),
}
CUSTOMERS = ("ann", "bob", "cyd")


class Delivery(BaseModel):
    day: str


class ScriptedModel:
    """Looks two things up, one of which fails; asks a subagent; and answers in a structure."""

    def __init__(self, api):
        self.api = api
        self._overloaded = set()

    def __call__(self, received):
        text = received.body.decode()
        customer = re.search("I am (\\w+)", text)[1]
        if "You track parcels" in text:
            return self._answer(f"The parcel of {customer} is in Leeds.")
        if "Thanks" in text:
            return self._answer("", ("final_result", {"day": "Saturday"}))
        if "in Leeds" in text:
            return self._answer("", ("final_result", {"day": "Friday"}))
        if "order 17" not in text:
            return self._answer("Looking.", ("find_order", {}), ("check_stock", {}))
        if customer not in self._overloaded and self.api is not wire.GEMINI:
            self._overloaded.add(customer)
            return Answer({"error": {"message": "busy"}}, 503, {"retry-after-ms": "20"})
        return self._answer(
            "", ("track", {"brief": f"I am {customer}; find the parcel of order 17."})
        )

    def _answer(self, text, *uses):
        uses = tuple(Use(f"call_{uuid.uuid4().hex}", *use) for use in uses)
        reply = Reply(text, uses, f"resp_{uuid.uuid4().hex}")
        if self.api is wire.ANTHROPIC:  # which pydantic-ai always streams
            return Answer(steps=list(self.api.events(reply)))
        return Answer(self.api.reply(reply))


def make_agent(model):
    agent = Agent(model, instructions="You help a shop's customers.", output_type=Delivery)
    tracker = Agent(model, instructions="You track parcels.")

    @agent.tool_plain
    def find_order() -> str:
        return "order 17"

    @agent.tool_plain
    def check_stock() -> str:
        raise ModelRetry("The warehouse is offline.")

    @agent.tool_plain
    async def track(brief: str) -> str:
        return (await tracker.run(brief)).output

    return agent


@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
@pytest.mark.parametrize("name", MODELS)
async def test_an_agents_runs_become_tasks(product, upstream, name):
    api, model_class, provider_class, suffix = MODELS[name]
    app = f"agent-{name}"
    upstream.respond = ScriptedModel(api)
    provider = provider_class(
        base_url=f"{product.url}/app/{app}/{api.upstream}{suffix}", api_key="k"
    )
    agent = make_agent(model_class(api.model, provider=provider))

    async def converse(customer):
        first = await agent.run(f"I am {customer}. Where is my order?")
        second = await agent.run("Thanks, and the lock?", message_history=first.all_messages())
        assert (first.output.day, second.output.day) == ("Friday", "Saturday")

    await asyncio.gather(*map(converse, CUSTOMERS))

    def derived_tasks():
        tasks = product.get("/api/tasks", app=app)["tasks"]
        return sum(task["calls"] for task in tasks) == len(upstream.received) and tasks

    tasks = eventually(derived_tasks)
    retries = int(api is not wire.GEMINI)
    columns = ("completed", "calls", "tool_calls", "tool_errors", "retries")
    assert sorted(tuple(task[column] for column in columns) for task in tasks) == [
        *[(True, 1, 1, 0, 0)] * 3,
        *[(True, 4 + retries, 4, 1, retries)] * 3,
    ]
    conversations = {task["conversation_id"] for task in tasks}
    assert len(conversations) == 3
    for conversation in conversations:
        calls = product.lookup(conversation)["calls"]
        assert len(set(re.findall("I am (\\w+)", json.dumps(calls)))) == 1
    errors = {"app": app, "tool": "check_stock", "result": "error"}
    assert eventually(lambda: product.metric("tool_results_total", **errors)) == 3
    assert eventually(lambda: product.metric("task_duration_seconds_count", app=app)) == 6
