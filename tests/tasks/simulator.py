"""Seeded traffic whose tasks and conversations are known.

All users share one app and one system prompt, and none sends a user id.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

from tests.tasks import wire
from tests.tasks.wire import Reply, Result, Results, Use, User

SYSTEM = "You help the customers of a bicycle shop."
STOCK_OPENINGS = ("Hi", "Where is my order?", "I need help", "What are your opening hours?")
STOCK_REPLIES = ("Hello! How can I help?", "We are open from nine to six on weekdays. " * 3)
STOCK_FOLLOW_UPS = ("Thanks", "Yes", "And then?")
_WORDS = ("chain", "saddle", "brake", "wheel", "frame", "tyre", "pedal", "order", "refund", "lock")
ERRORS = (
    '{"error": "order not found"}',
    '{"error": {"code": 503, "message": "try later"}}',
    'Traceback (most recent call last):\n  File "tools.py", line 3, in run\nKeyError: 7',
    "Error: connection refused",
)
# From tools that worked.
LOOKALIKES = (
    '{"error": null, "items": [1, 2]}',
    "1. Error: E21 on the display means that the speed sensor is loose.\n2. See the manual.",
    "=== 2 failed, 40 passed ===\nTraceback (most recent call last):\n  File 'test_a.py'",
)


@dataclass
class Sent:
    """One exchange with a provider. `start` is in seconds from the simulation's beginning."""

    api: object
    request: dict
    reply: dict
    start: float
    duration: float = 1.0
    status: int = 200
    headers: dict = field(default_factory=dict)
    ending: str = "whole"


@dataclass
class TrueTask:
    person: int
    calls: list[Sent] = field(default_factory=list)
    completed: bool = False
    tool_calls: int = 0
    tool_results: int = 0
    tool_errors: int = 0
    malformed: int = 0
    retries: int = 0


class GaveUp(Exception):
    pass


@dataclass
class Simulation:
    tasks: list[TrueTask] = field(default_factory=list)
    twists: Counter = field(default_factory=Counter)

    @property
    def calls(self):
        return [call for task in self.tasks for call in task.calls]


def simulate(seed, tasks, *, seconds=1200, stock_share=0.3):
    """Users arrive at random over `seconds`; `stock_share` of them open with a stock phrase."""
    rng = random.Random(seed)
    simulation = Simulation()
    # The shop was open before: each stock phrase has been sent at least once.
    for api in wire.WITH_TOOLS:
        for opening in STOCK_OPENINGS:
            Person(simulation, rng, api, 0.0, "plain").greet(opening)
    while len(simulation.tasks) < tasks:
        api = rng.choice(wire.WITH_TOOLS)
        styles = ["plain"] * 4 + ["trimming", "augmenting", "pipeline", "naming", "counting ids"]
        styles += ["coding agent"] * 2 * (api in (wire.ANTHROPIC, wire.RESPONSES))
        person = Person(simulation, rng, api, rng.uniform(5, seconds), rng.choice(styles))
        person.converse(rng.random() < stock_share)
    return simulation


class Person:
    def __init__(self, simulation, rng, api, now, style):
        self.simulation, self.rng, self.api, self.now, self.style = simulation, rng, api, now, style
        self.number = len(simulation.tasks)
        self.session = self._random_id("")
        self.headers = {}
        self.task = None

    def greet(self, opening):
        self._begin_task()
        self._send(self.api, SYSTEM, [User(opening)], Reply(self._words(12)), {})
        self.task.completed = True

    def converse(self, opens_with_stock):
        rng, history = self.rng, []
        self._note(self.style)
        before = question = None
        for turn in range(rng.choice((1, 1, 2, 3, 4, 6))):
            if turn and self._chance(0.08, "regenerated turn") and before:
                history = before
            elif turn and self._chance(0.08, "edited turn") and before:
                history, question = before, self._words(6)
            elif turn:
                question = rng.choice((*STOCK_FOLLOW_UPS, *(self._words(7) for _ in range(5))))
            elif opens_with_stock:
                self._note("stock opening")
                question = rng.choice(STOCK_OPENINGS)
            else:
                question = self._words(7)
            before = history
            try:
                history = self._do_task(history, question)
            except GaveUp:
                return
            self.now += rng.uniform(3, 90)

    def _do_task(self, history, question):
        self._begin_task()
        asked = question
        if self.style == "pipeline":
            trace = f"{self.rng.getrandbits(128):032x}"
            self.headers["traceparent"] = f"00-{trace}-{self.rng.getrandbits(64):016x}-01"
            query = self._words(5)
            self._call(wire.CHAT, "Rewrite as a search query.", [User(question)], Reply(query))
            self._call(wire.EMBEDDINGS, "", [User(query)], Reply())
        elif self.style == "naming":
            self.headers = {
                "x-modeltap-conversation": self.session,
                "x-modeltap-task": self._random_id("job-"),
            }
        elif self.style == "coding agent":
            name = "x-claude-code-session-id" if self.api is wire.ANTHROPIC else "thread-id"
            self.headers = {name: self.session}
        elif self.style == "augmenting":  # the passages are sent once, and not kept
            asked = f"Passages: {self._words(20)}\n\n{question}"
        steps = self._work(SYSTEM, [*history, User(asked)], depth=0)
        self.task.completed = True
        return [*history, User(question), *steps]

    def _work(self, system, history, depth):
        """Run tool rounds up to an answer, and give what that added to the history."""
        rng, steps = self.rng, []
        for _ in range(rng.choice((0, 0, 1, 1, 2, 4))):
            count = rng.randint(2, 4) if self._chance(0.25, "parallel tools") else 1
            uses = tuple(self._use(place, depth) for place in range(count))
            reply = Reply(rng.choice(("", "One moment.")), uses, self._random_id("resp_"))
            self._call(self.api, system, history + steps, reply)
            self.task.tool_calls += count
            self.task.malformed += sum(isinstance(use.arguments, str) for use in uses)
            if not depth and self._chance(0.03, "abandoned"):
                raise GaveUp
            began, ends, results = self.now, [], []
            for use in uses:
                self.now = began + rng.uniform(0.01, 3)
                results.append(self._run(use))
                ends.append(self.now)
            self.now = max(ends)
            rng.shuffle(results)
            steps += [reply, Results(tuple(results))]
            self.task.tool_results += sum(isinstance(r.use.arguments, dict) for r in results)
            self.task.tool_errors += sum(
                r.error and isinstance(r.use.arguments, dict) for r in results
            )
        if self._chance(0.15, "stock reply"):
            text = rng.choice(STOCK_REPLIES)
        else:
            text = self._words(rng.choice((4, 20, 40)))
        answer = Reply(text, (), self._random_id("resp_"))
        self._call(self.api, system, history + steps, answer, may_give_up=not depth)
        return [*steps, answer]

    def _use(self, place, depth):
        counted = self.style == "counting ids"
        use_id = f"call_{place}" if counted else self._random_id("call_")
        if not depth and self._chance(0.08, "subagent"):
            return Use(use_id, "delegate", {"brief": self._words(12)})
        if self.api in (wire.CHAT, wire.RESPONSES, wire.STORED) and self._chance(0.04, "malformed"):
            return Use(use_id, "search", '{"query": "' + self._words(2))
        if self._chance(0.1, "tool without arguments"):
            return Use(use_id, "list_orders", {})
        return Use(use_id, self.rng.choice(("search", "stock")), {"query": self._words(3)})

    def _run(self, use):
        if use.name == "delegate":
            own = self.headers
            if self.style == "coding agent" and self.api is wire.ANTHROPIC:
                self.headers = own | {"x-claude-code-agent-id": self._random_id("a")}
            elif self.style == "coding agent":
                child = self._random_id("")
                self.headers = {"thread-id": child, "x-codex-parent-thread-id": self.session}
            steps = self._work("You research one question.", [User(use.arguments["brief"])], 1)
            self.headers = own
            return Result(use, steps[-1].text)
        if isinstance(use.arguments, str):
            return Result(use, "Error: the arguments are not JSON", error=True)
        if self._chance(0.12, "tool error"):
            return Result(use, self.rng.choice(ERRORS), error=True)
        if self._chance(0.12, "result that mentions an error"):
            return Result(use, self.rng.choice(LOOKALIKES))
        return Result(use, self._words(15))

    def _call(self, api, system, history, reply, may_give_up=False):
        if self.style == "coding agent":
            self._note("nonce in the system prompt")
            nonce = f"{self.rng.getrandbits(20):05x}"
            system = f"x-anthropic-billing-header: cc_version=2.1.37; cch={nonce};\n{system}"
        openings = [place for place, item in enumerate(history) if isinstance(item, User)]
        if self.style == "trimming" and len(openings) > 2 and api is not wire.STORED:
            self._note("trimmed history")
            history = history[openings[-2] :]

        failures = self.rng.randint(1, 2) if self._chance(0.04, "retry") else 0
        by_sdk = api is not wire.GEMINI and self.rng.random() < 0.8
        if failures and not by_sdk:
            self._note("retry without a header")
        gives_up = failures and may_give_up and self._chance(0.2, "failed for good")
        for attempt in range(failures + 1):
            headers = self._attempt_headers(api, attempt if by_sdk else 0)
            self.task.retries += attempt > 0
            if attempt < failures or gives_up:
                self._send(api, system, history, None, headers)
                self.now += self.rng.uniform(0.4, 2)
            else:
                self._send(api, system, history, reply, headers)
        if gives_up:
            raise GaveUp

    def _attempt_headers(self, api, attempt):
        if api.upstream == "bedrock":
            return {"amz-sdk-request": f"attempt={attempt + 1}; max=3"}
        return {} if api is wire.GEMINI else {"x-stainless-retry-count": str(attempt)}

    def _send(self, api, system, history, reply, headers):
        duration = self.rng.uniform(0.3, 8) if reply else self.rng.uniform(0.02, 0.5)
        body = api.reply(reply) if reply else {"error": {"type": "overloaded", "message": "busy"}}
        status = 200 if reply else self.rng.choice((429, 500, 503))
        request = api.request(system, history)
        sent = Sent(api, request, body, self.now, duration, status, self.headers | headers)
        self.task.calls.append(sent)
        self.now += duration + 0.005

    def _begin_task(self):
        self.task = TrueTask(self.number)
        self.simulation.tasks.append(self.task)

    def _chance(self, probability, twist):
        happens = self.rng.random() < probability
        if happens:
            self._note(twist)
        return happens

    def _note(self, twist):
        self.simulation.twists[twist] += 1

    def _words(self, count):
        return " ".join(self.rng.choices(_WORDS, k=count))

    def _random_id(self, prefix):
        return f"{prefix}{self.rng.getrandbits(96):024x}"
