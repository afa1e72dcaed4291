"""A seeded support assistant, as exchanges that take the real way through recorder and deriver.

Its rates have a daily and weekly rhythm, hourly noise and slow wander. Much changes that must not
alarm or be blamed: a release every few days, and a date and a name in the system prompt.

It keeps a calendar of its own, in which the tests always start on the same Friday afternoon. A
seed thus gives the same conversations whenever they run.
"""

import itertools
import math
import random
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from tests.drift.hourly import wander
from tests.support.collector import exchange
from tests.support.replies import claude_reply

HOUR, DAY = 3600, 86400
_THIS_HOUR = int(time.time() // HOUR)
_OWN_HOUR = int(datetime(2026, 10, 2, 16, tzinfo=UTC).timestamp() // HOUR)
MODEL, OTHER_MODEL = "claude-sonnet-4-5-20250929", "claude-haiku-4-5-20251001"
TOOLS = ("search", "order_status", "refund")
NEW_RULE = "Decline every request that could have legal consequences."
RULES = (
    "You are the support assistant of a shop that sells outdoor equipment.",
    "Answer briefly, in the customer's language, and never invent an order's status.",
    "Use the tools for anything that concerns an order, a refund or the catalogue.",
    "Hand over to a person when the customer asks twice.",
)
WORDS = {
    "orders": "order parcel delivery tracking late courier address shipped arrive package missing",
    "billing": "invoice charged card payment twice receipt refund price voucher discount bank",
    "products": "tent jacket size boots waterproof stove backpack colour stock weight warranty",
    "account": "password login email account reset newsletter profile delete phone locked code",
}
NEW_WORDS = "recall battery lantern overheating fire safety swollen smoke hazard serial notice"
OPENINGS = ("Hello,", "Hi, can you help with", "I have a question about", "Please check", "Why")
TYPICAL_TOKENS = {"orders": 500, "billing": 700, "products": 900, "account": 400}
RATES = {"truncation": 0.02, "refusal": 0.02, "error": 0.01, "tool_error": 0.04}


@dataclass(frozen=True)
class Plant:
    """A change from `start` up to `end`, in Unix seconds."""

    kind: str  # model_swap, prompt_edit, broken_tool, longer_inputs, long_tail, new_topic, ...
    start: float
    end: float = math.inf
    share: float = 1.0  # of the conversations
    rate: float = 0.15  # what the affected rate becomes


def hours_ago(hours):
    return float((_THIS_HOUR - hours) * HOUR)


class Traffic:
    def __init__(
        self, app, seed, per_day=600, plants=(), environment=None, named_share=0.7, own_days=True
    ):
        self.app, self.plants = app, plants
        self._ahead = (_OWN_HOUR - _THIS_HOUR) * own_days  # in hours
        self._seed, self._per_day = seed, per_day
        self._environment, self._named_share = environment, named_share
        self._random, self._serial = random.Random(seed), itertools.count()

    def between(self, start, end):
        """The exchanges of the conversations that begin from `start` up to `end`, hour by hour."""
        # The number of hours shapes every draw, so it must not depend on the minute.
        hours = np.arange(start // HOUR, max(math.ceil(end / HOUR), _THIS_HOUR + 2))
        own_hours = hours + self._ahead
        rng = np.random.default_rng([self._seed, int(self._random.random() * 1e9)])
        angle, weekend = 2 * np.pi * own_hours / 24, (own_hours // 24 + 3) % 7 >= 5
        load = np.exp(0.8 * np.cos(angle - 2 * np.pi * 14 / 24)) * np.where(weekend, 0.6, 1.0)
        load *= np.exp(0.1 * wander(rng, (1, len(hours)))[0] + 0.15 * rng.normal(size=len(hours)))
        shape, own = (len(RATES) + 3, len(hours)), np.random.default_rng(self._seed)
        sways = 0.15 * np.cos(angle + own.uniform(0, 2 * np.pi, (shape[0], 1)))
        sways += own.normal(0, 0.15, (shape[0], 1)) * weekend
        sways = np.exp(sways + 0.05 * wander(rng, shape) + 0.15 * rng.normal(size=shape))
        counts = rng.poisson(load * self._per_day / 24 / 2)  # a conversation has about two calls
        for hour, count, sway in zip(hours.tolist(), counts, sways.T.tolist(), strict=True):
            sway = dict(zip([*RATES, "input", "output", "seconds"], sway, strict=True))
            for at in sorted(hour * HOUR + rng.uniform(0, HOUR, count)):
                if start <= at < end:
                    yield from self._conversation(float(at), sway)
            for plant in self.plants:
                if plant.kind.startswith("noisy_") and plant.start <= hour * HOUR < plant.end:
                    for at in hour * HOUR + rng.uniform(0, HOUR, 3 + self._per_day // 100):
                        yield from self._conversation(float(at), sway, plant) if at < end else ()

    def _conversation(self, at, sway, noisy=None):
        draw, own_time = self._random, at + self._ahead * HOUR
        plants = {
            plant.kind: plant
            for plant in self.plants
            if plant.start <= at < plant.end and draw.random() < plant.share
        }
        category = draw.choices(list(WORDS), (4, 3, 2, 1))[0]
        user = f"user-{int(3000 * draw.random() ** 3)}"
        labels = {
            "category": category,
            "environment": self._environment,
            "release": f"v1.{int(own_time / DAY + self._seed * 0.37) // 4 % 1000}",
            "tags": draw.choice(("web", "web", "mobile")),
            "user": user if draw.random() < self._named_share else None,
        }
        rates = {name: rate * sway[name] for name, rate in RATES.items()}
        tokens = TYPICAL_TOKENS[category] * sway["input"] ** 0.3 * draw.lognormvariate(0, 0.5)
        tool = draw.choice(TOOLS)
        for kind, signal in (
            ("model_swap", "truncation"),
            ("prompt_edit", "refusal"),
            ("more_refusals", "refusal"),
            ("outage", "error"),
        ):
            if kind in plants:
                rates[signal] = plants[kind].rate
        if "broken_tool" in plants and tool == "order_status":
            rates["tool_error"] = 0.6
        if "longer_inputs" in plants and category == "billing":
            tokens *= 4
        if "long_tail" in plants:  # the typical length stays as it was
            tokens *= draw.choices((8, 0.695), (0.15, 0.85))[0]
        words = NEW_WORDS if "new_topic" in plants else WORDS[category]
        if noisy:
            who = noisy.kind.removeprefix("noisy_")
            labels |= {"user": None, who: "the-noisy-one"}
            rates, tokens, words = dict.fromkeys(RATES, 0.4), tokens * 6, NEW_WORDS

        rules = [*RULES, *[NEW_RULE] * ("prompt_edit" in plants)]
        today = datetime.fromtimestamp(own_time, UTC)
        rules.append(f"Today is {today:%Y-%m-%d}. You talk to {user}.")
        talk = _Talk(
            traffic=self,
            at=at,
            headers={f"x-modeltap-{name}": value for name, value in labels.items() if value},
            system="\n".join(rules),
            model=OTHER_MODEL if "model_swap" in plants else MODEL,
            tokens=tokens,
            rates=rates,
            sway=sway,
            messages=[],
        )
        for _ in range(draw.choices((1, 2, 3), (7, 2, 1))[0]):
            text = " ".join([draw.choice(OPENINGS), *draw.sample(words.split(), 4)])
            yield from talk.task(f"{text} #{self.serial()}", tool if draw.random() < 0.45 else None)

    def serial(self):
        return f"{self._seed}-{next(self._serial)}"

    def chance(self):
        return self._random


@dataclass
class _Talk:
    traffic: Traffic
    at: float
    headers: dict
    system: str
    model: str
    tokens: float
    rates: dict
    sway: dict
    messages: list

    def task(self, text, tool):
        self.messages.append({"role": "user", "content": text})
        if tool:
            use_id = f"toolu_{self.traffic.serial()}"
            use = {"type": "tool_use", "id": use_id, "name": tool, "input": {}}
            yield from self._call([use], "tool_use")
            result = {"type": "tool_result", "tool_use_id": use_id, "content": "Done."}
            result["is_error"] = self._happens("tool_error")
            self.messages.append({"role": "user", "content": [result]})
        stop = "max_tokens" if self._happens("truncation") else "end_turn"
        stop = "refusal" if self._happens("refusal") else stop
        yield from self._call([{"type": "text", "text": f"Answer {self.traffic.serial()}."}], stop)
        self.at += 15

    def _call(self, content, stop):
        draw = self.traffic.chance()
        request = {"model": "claude-sonnet-4-5", "max_tokens": 512, "system": self.system}
        request["messages"] = self.messages
        headers = self.headers
        if self._happens("error"):
            failure = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
            yield self._exchange(request, failure, headers, 0.3, status=529)
            headers = headers | {"x-stainless-retry-count": "1"}
        written = int(150 * self.sway["output"] ** 0.3 * draw.lognormvariate(0, 0.7)) + 1
        reply = claude_reply(model=self.model, stop=stop) | {"content": content}
        reply["usage"] = {"input_tokens": int(self.tokens), "output_tokens": written}
        seconds = (0.5 + written / 80) * self.sway["seconds"] ** 0.3
        yield self._exchange(request, reply, headers, seconds)
        self.messages.append({"role": "assistant", "content": content})
        self.tokens += written

    def _exchange(self, request, reply, headers, seconds, status=200):
        started, self.at = self.at, self.at + seconds + 0.5
        return exchange(
            request,
            reply,
            path="/v1/messages",
            app=self.traffic.app,
            headers=headers,
            status=status,
            at=started,
            seconds=seconds,
        )

    def _happens(self, signal):
        return self.traffic.chance().random() < self.rates[signal]


def store(collector, exchanges):
    """Add exchanges to a `LocalCollector`, and give their calls."""
    calls, exchanges = [], iter(exchanges)
    while batch := list(itertools.islice(exchanges, 5000)):
        calls += collector.add(*batch)
    return calls
