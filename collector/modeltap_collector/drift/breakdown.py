"""Looks into the calls behind one track: who contributed, on which dimensions, which were worst."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from msgspec import Struct

from modeltap_collector.calls.conditions import MODEL_SQL
from modeltap_collector.drift.causes import FAILED_TOOL, Slice
from modeltap_collector.drift.clock import HOUR, hour_sql, time_of
from modeltap_collector.drift.episodes import Episode
from modeltap_collector.drift.findings import Example
from modeltap_collector.drift.history import Track
from modeltap_collector.drift.observations import Scope, Selection
from modeltap_collector.drift.series import DAY, Buckets
from modeltap_collector.drift.signals import Measure
from modeltap_collector.prompts.sightings import TOOL_SET_DIGITS
from modeltap_collector.store import KEYS_TYPE, Store
from modeltap_collector.tasks.previews import task_previews

_EARLIER_DAYS = 5
_ENOUGH_ITEMS, _FEWEST_HOURS = 200_000, 2
_SLICES_PER_DIMENSION = 20
_WORST_CONVERSATIONS = 20
_FAILED_TOOLS = "arrayFilter((n, bad) -> bad, turn.tool_results.name, turn.tool_results.error)"


class _Actor(Struct):
    actor: int
    hours: list[tuple[int, float]]  # with the actor's mean in each


def top_contributor(store: Store, track: Track, episode: Episode) -> tuple[str, Buckets] | None:
    """The user or conversation that adds most to an episode, in the hours around it."""
    series, start, end = track.series, episode.since - DAY, episode.opened + 1
    selection = Selection(time_of(start), time_of(end + DAY), track.scope)
    level = float(episode.baseline.between(episode.since, end).level.mean())
    excess = f"{episode.direction} * (mean - {selection.bind(level, 'Float64')})"
    query = f"""
        SELECT actor, groupArray((hour, mean)) AS hours FROM (
            SELECT actor, {hour_sql("at")} AS hour, avg(value) AS mean
            FROM ({selection.values(track.measure)}) GROUP BY actor, hour
        )
        GROUP BY actor
        ORDER BY sumIf({excess}, hour >= {episode.since} AND hour < {end}) DESC, actor LIMIT 1"""
    found = store.rows(query, selection.parameters, type=_Actor)
    if not found:
        return None
    part = np.zeros((3, *series.buckets.n.shape))
    for hour, mean in found[0].hours:
        if series.first_hour <= hour < series.end_hour:
            part[:, 0, hour - series.first_hour] = 1, mean, mean**2
    # An id that all of an app's calls carry, as a service account's, names no one user.
    own, everyone = series.cut(part[0], start, episode.since), series.between(start, episode.since)
    if own.sum() >= max(0.9 * everyone.n.sum(), 4):
        return None
    return str(found[0].actor), Buckets(*part)


def slices(
    store: Store,
    track: Track,
    window: tuple[datetime, datetime],
    level: float,
    direction: int,
    abnormal: Sequence[tuple[datetime, datetime]],
) -> list[Slice]:
    """The most telling values of each dimension, after the slice that holds everything.

    `abnormal` periods are left out of the days that the window is compared with.
    """
    # A busy app needs fewer hours for the same certainty, and its join must fit in memory.
    enough = max(_ENOUGH_ITEMS / float(track.items[track.items > 0].mean()), _FEWEST_HOURS)
    since, until = window[0], min(window[1], window[0] + enough * HOUR)
    day_before = since - min(DAY, enough) * HOUR
    selection = Selection(day_before - min(_EARLIER_DAYS * DAY, enough) * HOUR, until, track.scope)
    lead_in, start = (selection.bind(moment, "DateTime64(6)") for moment in (day_before, since))
    skipped = selection.bind(list(abnormal), "Array(Tuple(DateTime64(6), DateTime64(6)))")
    own_tool = "[('tool', toString(tool))]" if track.measure.source == "tools" else "[]"

    def tally(period: str) -> str:
        sums = ("weight", "weight * distance", "weight * distance * distance", "1")
        return f"[{', '.join(f'toFloat64(sumIf({each}, {period}))' for each in sums)}]"

    query = f"""
        SELECT
            fact.1 AS dimension, fact.2 AS value, min(at) AS first_seen,
            {tally(f"at < {lead_in}")} AS earlier,
            {tally(f"at >= {lead_in} AND at < {start}")} AS lead_in,
            {tally(f"at >= {start}")} AS window
        FROM (
            SELECT
                call_key, at, value - {selection.bind(level, "Float64")} AS distance,
                1 / count() OVER (PARTITION BY actor, toStartOfHour(at)) AS weight,
                {own_tool} AS own_facts
            FROM ({selection.values(track.measure)})
            WHERE at >= {start} OR NOT arrayExists(skip -> at >= skip.1 AND at < skip.2, {skipped})
        ) AS items
        ANY LEFT JOIN ({_facts(selection, track.measure)}) AS calls USING call_key
        ARRAY JOIN arrayConcat([('', '')], own_facts, facts) AS fact
        GROUP BY dimension, value
        ORDER BY
            dimension,
            -- The largest excess, and then the values that new ones may have taken over from.
            greatest({direction} * window[2], earlier[1] / 1e9) DESC, value
        LIMIT {_SLICES_PER_DIMENSION} BY dimension"""
    return store.rows(query, selection.parameters, type=Slice)


def _facts(selection: Selection, measure: Measure) -> str:
    """For each item's call, its (dimension, value) pairs. A task has those of all its calls."""
    # A failed call has no served model, which would make the requested name look guilty.
    model = f"if(outcome = 'error', NULL, {MODEL_SQL})"
    columns = {
        "served_model": "requested_model" if measure.is_about_failed_calls else model,
        "prompt_version": "prompt_version",
        "topic": "topic",
        "tool_set": f"left(tools_hash, {TOOL_SET_DIGITS})",
        "upstream": "upstream",
        "release": "release",
        "category": "category",
        "user": "user",
    }
    lists = {
        "parameters": "arrayMap((k, v) -> concat(k, '=', v), parameters.keys, parameters.values)",
        "tag": "tags",
        "tool": "[]" if measure.source == "tools" else "turn.tool_results.name",
    }
    if measure.source == "tasks":  # every task may use the tool whose failures make some longer
        lists[FAILED_TOOL] = _FAILED_TOOLS
    single = ", ".join(f"('{name}', toString(ifNull({sql}, '')))" for name, sql in columns.items())
    several = ", ".join(
        f"arrayMap(each -> ('{name}', toString(each)), arrayDistinct({sql}))"
        for name, sql in lists.items()
    )
    period = selection.holds(has_environment=False)
    facts = f"""
        SELECT
            cityHash64(started_at, span_id) AS call_key,
            arrayFilter(fact -> fact.2 != '', arrayConcat([{single}], {several})) AS facts
        FROM calls AS own
        ANY LEFT JOIN (
            SELECT started_at, span_id, prompt_version, topic FROM call_prompts WHERE {period}
        ) AS prompts USING (started_at, span_id)
        WHERE {selection.holds()}"""
    if measure.source != "tasks":
        return facts
    return f"""
        SELECT task_key AS call_key, groupUniqArrayArray(own_facts) AS facts FROM (
            SELECT task_key, facts AS own_facts FROM ({facts}) AS calls
            ANY INNER JOIN (
                SELECT
                    cityHash64(started_at, span_id) AS call_key,
                    cityHash64(task_started_at, first_span_id) AS task_key
                FROM call_links WHERE {period}
            ) AS links USING call_key
        )
        GROUP BY task_key"""


def worst_conversations(
    store: Store, scope: Scope, measure: Measure, window: tuple[datetime, datetime], direction: int
) -> list[Example]:
    """The worst call of each of the worst conversations, without its trace id and text."""
    selection = Selection(*window, scope)
    is_rate = measure.kind == "rate"
    badness = "-value" if measure.unit == "score" else f"{direction} * value"
    called_at = "called_at" if measure.source == "tools" else "at"
    shown = "exp(worst.3)" if measure.is_logarithmic else "worst.3"
    query = f"""
        SELECT
            worst.1 AS started_at, worst.2 AS span_id, '' AS trace_id, {shown} AS value,
            nullIf(conversation, '') AS conversation_id
        FROM (
            SELECT
                argMax(({called_at}, span_id, value), ({badness}, at)) AS worst,
                {"sum" if is_rate else "max"}({badness}) AS rank,
                any(conversation_id) AS conversation
            FROM ({selection.values(measure)})
            GROUP BY if(conversation_id = '', span_id, conversation_id)
            HAVING {"rank > 0" if is_rate and direction > 0 else "1"}
            ORDER BY rank DESC, worst DESC LIMIT {_WORST_CONVERSATIONS}
        )"""
    return store.rows(query, selection.parameters, type=Example)


def with_previews(store: Store, examples: Sequence[Example]) -> list[Example]:
    """Fill in trace ids and texts. Alerts store no text, so that it goes when its call does."""
    keys = [(example.started_at, example.span_id) for example in examples]
    if not keys:
        return []
    is_wanted = f"(started_at, span_id) IN {{keys:{KEYS_TYPE}}}"
    of_tasks = task_previews(store, keys)
    query = f"SELECT span_id, trace_id, preview FROM calls WHERE {is_wanted}"
    calls = {row["span_id"]: row for row in store.rows(query, {"keys": keys})}
    kept = [example for example in examples if example.span_id in calls]
    for example in kept:
        call = calls[example.span_id]
        example.trace_id = call["trace_id"]
        example.text = call["preview"] or of_tasks.get(example.span_id, "")
    return kept
