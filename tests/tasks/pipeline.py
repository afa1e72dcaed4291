"""Passes exchanges through the real recorder, store and deriver, at chosen times."""

import json
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from modeltap.recording import Exchange, new_ids, target_of
from modeltap_collector.deriver import Deriver
from modeltap_collector.tasks.stage import CALLS_IN_MEMORY, TaskStage

_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
    "bedrock": "https://bedrock-runtime.us-east-1.amazonaws.com",
}
_JSON = {"content-type": "application/json"}


def record(recorder, sent, app, origin):
    """The record of an exchange that began `sent.start` seconds after `origin`."""
    target = target_of(sent.api.upstream, _URLS[sent.api.upstream], "POST", sent.api.path)
    ids = new_ids(sent.headers.get("traceparent"))
    exchange = Exchange(*ids, app, target, _JSON | sent.headers, origin + sent.start, 0.0)
    exchange.request.add(json.dumps(sent.request).encode())
    exchange.reply.add(json.dumps(sent.reply).encode())
    exchange.status, exchange.response_headers = sent.status, _JSON
    exchange.ended, exchange.ending = sent.duration, sent.ending
    return recorder.record(exchange)


class Pipeline:
    """One app's traffic into a `LocalCollector`. Time 0 was `age` seconds ago."""

    def __init__(self, local, app, *, most_calls=CALLS_IN_MEMORY, age=300):
        self.store, self.config, self.app = local.store, local.config, app
        self.most_calls = most_calls
        self.origin = time.time() - age
        self._recorder, self._ingest = local.recorder, local.collector.ingest
        self._spans = {}
        self.restart()

    def restart(self):
        self.deriver = Deriver(self.store)
        self.deriver.stages.append(lambda: TaskStage(self.store, self.config, self.most_calls))

    def add(self, *calls):
        """Store these calls as one batch, without deriving them."""
        records = [record(self._recorder, sent, self.app, self.origin) for sent in calls]
        self._spans |= {id(s): (s, r.call.span_id) for s, r in zip(calls, records, strict=True)}
        assert not self._ingest.add(records)

    def derive(self, *calls):
        self.add(*calls)
        self.pass_time(0)

    def pass_time(self, seconds):
        self.deriver.catch_up(datetime.now(UTC) + timedelta(seconds=seconds))
        assert not self.deriver.stage_failures

    def finish(self):
        """Let every timeout pass, the wait after a restart included."""
        self.pass_time(3 * 3600)
        self.pass_time(4 * 3600)

    def span(self, sent):
        return self._spans[id(sent)][1]

    def rows(self, table):
        query = f"SELECT * FROM {table} WHERE app = {{app:String}} ORDER BY 1, 2"
        return self.store.rows(query, {"app": self.app})

    def groups(self, column, calls):
        """The places in `calls` of each task's or conversation's calls."""
        ids = {row["span_id"]: row[column] for row in self.rows("call_links")}
        groups = defaultdict(list)
        for place, sent in enumerate(calls):
            groups[ids[self.span(sent)]].append(place)
        return list(groups.values())

    def durations(self):
        """How many completed tasks the histogram holds, and their seconds added up."""
        for metric, labels, series in self.deriver.counters:
            if metric.name == "task_duration_seconds" and labels[0] == self.app:
                return sum(series.counts), round(series.total, 3)
        return 0, 0

    def counters(self):
        """Totals by metric and its last label; of a histogram, the number of observations."""
        totals = Counter()
        for metric, labels, series in self.deriver.counters:
            if labels[0] == self.app:
                value = sum(series.counts) if metric.buckets else series.total
                totals[metric.name] += value
                if metric.labels:
                    totals[metric.name, labels[-1]] += value
        return totals
