"""Compares what the linker found with a simulation's truth."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass


@dataclass
class Score:
    tasks: int
    exact_tasks: int
    conversations: int
    exact_conversations: int
    merged_conversations: int  # those that hold calls of two users
    true_counts: Counter
    stored_counts: Counter
    exported_counts: Counter


def arrivals(simulation, seed, batches, late_share=0.03):
    """Batches as a collector meets them: four workers, each with its own lag, and stragglers."""
    rng = random.Random(seed)

    def arrival(sent):
        held_up = rng.uniform(30, 600) if rng.random() < late_share else 0
        return sent.start + sent.duration + rng.choice((0.1, 1, 3, 8)) + held_up

    calls = sorted(simulation.calls, key=arrival)
    size = -(-len(calls) // batches)
    return [calls[start : start + size] for start in range(0, len(calls), size)]


def score(simulation, pipeline):
    calls = simulation.calls
    places = {id(sent): place for place, sent in enumerate(calls)}
    true_tasks = [[places[id(sent)] for sent in task.calls] for task in simulation.tasks]
    people = [task.person for task in simulation.tasks for _ in task.calls]
    true_conversations = defaultdict(list)
    for place, person in enumerate(people):
        true_conversations[person].append(place)
    tasks, conversations = (pipeline.groups(c, calls) for c in ("task_id", "conversation_id"))
    return Score(
        len(true_tasks),
        _shared(true_tasks, tasks),
        len(true_conversations),
        _shared(true_conversations.values(), conversations),
        sum(len({people[place] for place in group}) > 1 for group in conversations + tasks),
        _true_counts(simulation),
        _stored_counts(pipeline),
        _exported_counts(pipeline),
    )


def _shared(groups, others):
    return len(set(map(tuple, groups)) & set(map(tuple, others)))


def _true_counts(simulation):
    names = ("completed", "tool_calls", "tool_results", "tool_errors", "malformed", "retries")
    counts = Counter({name: sum(getattr(t, name) for t in simulation.tasks) for name in names})
    counts["abandoned"] = len(simulation.tasks) - counts["completed"]
    return counts


def _stored_counts(pipeline):
    tasks = [task for task in pipeline.rows("tasks") if task["state"] != "unlinked"]
    states = Counter(task["state"] for task in tasks)
    return Counter(
        completed=states["completed"],
        abandoned=states["abandoned"],
        tool_calls=sum(task["tool_calls"] for task in tasks),
        tool_results=sum(not span["malformed"] for span in pipeline.rows("tool_spans")),
        tool_errors=sum(task["tool_errors"] for task in tasks),
        malformed=sum(task["malformed_tool_calls"] for task in tasks),
        retries=sum(task["retries"] for task in tasks),
    )


def _exported_counts(pipeline):
    counters = pipeline.counters()
    return Counter(
        completed=counters["tasks", "completed"],
        abandoned=counters["tasks", "abandoned"],
        tool_results=counters["tool_results"],
        tool_errors=counters["tool_results", "error"],
        malformed=counters["malformed_tool_calls"],
        retries=counters["retries"],
    )
