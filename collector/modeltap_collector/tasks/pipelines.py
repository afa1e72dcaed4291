"""When a task under a trace or a caller's id is over: any of its answers may be a mere step."""

from collections import defaultdict
from datetime import timedelta
from itertools import pairwise

from msgspec import Struct

from modeltap.otel.names import INVOKE_AGENT, TASK
from modeltap_collector.store import Store
from modeltap_collector.tasks.candidates import OVERLAP, SECOND, WORK_WINDOW
from modeltap_collector.tasks.graph import Task

# With the shipping of the record and the deriver's pace, this keeps the counters' lag under 15 s.
_USUAL_WAIT = 8
_LONGEST_WAIT = 300
_MARGIN = 1.5
_DECAY = 0.8  # each time that a step turns out to be the last
_MOST_STEPS = 10_000

_REQUESTS = f"""
SELECT trace_id, toUnixTimestamp64Micro(started_at) AS start, duration_seconds,
    if(startsWith(name, '{INVOKE_AGENT}'), JSONExtractString(attributes, '{TASK}'), '') AS task_id
FROM spans WHERE started_at >= {{since:DateTime64(6)}} AND trace_id IN {{traces:Array(String)}}
  AND (parent_span_id = '' OR kind IN ('Server', 'Consumer') OR task_id != '')
  AND call_span_id = ''
SETTINGS final = 0"""

Step = tuple[str, int, int | None]  # an app, a place among a task's answers, and a system prompt


class Pauses:
    """How long each step of each app's pipelines has lately been followed by another."""

    def __init__(self) -> None:
        self._seconds: dict[Step, float] = {}

    def learn(self, task: Task) -> None:
        for (steps, end), (_, next_end) in pairwise(_answers(task)):
            pause = min(_MARGIN * (next_end - end) / SECOND, _LONGEST_WAIT)
            for step in steps:
                self._keep(step, max(pause, self._seconds.get(step, 0)))

    def learn_end(self, task: Task) -> None:
        for step in _last_steps(task):
            self._keep(step, _DECAY * self._seconds.get(step, 0))

    def after(self, task: Task) -> float:
        """How long to wait for another step."""
        known = (self._seconds[step] for step in _last_steps(task) if step in self._seconds)
        return max(next(known, 0), _USUAL_WAIT)

    def _keep(self, step: Step, seconds: float) -> None:
        self._seconds.pop(step, None)
        self._seconds[step] = seconds
        if len(self._seconds) > _MOST_STEPS:
            del self._seconds[next(iter(self._seconds))]


def _answers(task: Task) -> list[tuple[tuple[Step, ...], int]]:
    """Each answer's step and end. Its place alone stands in where the system prompt varies."""
    answers = [node for node in task.nodes if node.ending == "answer" and not node.link.helper]
    return [
        (((node.app, place, node.turn.instructions), (node.app, place, None)), node.end)
        for place, node in enumerate(answers)
    ]


def _last_steps(task: Task) -> tuple[Step, ...]:
    answers = _answers(task)
    return answers[-1][0] if answers else ()


class _Request(Struct, gc=False):
    trace_id: str
    start: int
    duration_seconds: float
    task_id: str

    def ends(self, task: Task) -> bool:
        first, last = task.nodes[0], task.nodes[-1]
        end = self.start + self.duration_seconds * SECOND
        # A task that its caller named may go on in another request: only its own span ends it.
        is_its_own = self.task_id == last.task_id
        return is_its_own and self.start - OVERLAP <= first.start and last.end <= end + OVERLAP


def is_pipeline(task: Task) -> bool:
    return bool(task.nodes) and (last := task.last_call()).ending == "answer" and last.group_key > 0


def with_ended_request(store: Store, tasks: list[Task]) -> set[str]:
    """The roots of those whose calls all lie within a span that the application has ended."""
    if not tasks:
        return set()
    traced = defaultdict(list)
    for task in tasks:
        traced[task.nodes[-1].trace_id].append(task)
    since = min(task.started_at for task in tasks) - timedelta(microseconds=WORK_WINDOW)
    spans = store.rows(_REQUESTS, {"since": since, "traces": list(traced)}, type=_Request)
    return {task.root for span in spans for task in traced[span.trace_id] if span.ends(task)}
