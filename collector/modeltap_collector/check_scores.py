"""Scores stored calls with their app's checks, away from the request path."""

import functools
from collections.abc import Iterator, Sequence

from modeltap.call import CallFields
from modeltap.checks import Prompt, run_check, subject_of
from modeltap.config import Config
from modeltap.dialects import decode_json, dialect_named
from modeltap.scores import Score
from modeltap_collector.calls.catalog import KEYS_TYPE
from modeltap_collector.calls.conditions import ANSWERED
from modeltap_collector.calls.contents import load_contents
from modeltap_collector.collector import Collector
from modeltap_collector.deriver import Batch
from modeltap_collector.scores import write_scores
from modeltap_collector.store import Store

_CALLS_AT_ONCE = 200  # bounds the content in memory
_SCORED = f"SELECT span_id, name FROM scores WHERE (started_at, span_id) IN {{keys:{KEYS_TYPE}}}"


def install(collector: Collector) -> None:
    collector.deriver.stages.append(lambda: CheckStage(collector.config, collector.store))


class CheckStage:
    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._store = store

    def derive(self, batch: Batch) -> None:
        due = [
            call
            for call in batch.calls
            if self._config.app(call.app).checks
            and call.reply_hash
            and call.outcome in ANSWERED
            and call.operation != "embeddings"
        ]
        slices = (due[n : n + _CALLS_AT_ONCE] for n in range(0, len(due), _CALLS_AT_ONCE))
        write_scores(self._store, [scored for calls in slices for scored in self._score(calls)])

    def _score(self, calls: Sequence[CallFields]) -> Iterator[tuple[CallFields, Score]]:
        # A guard has scored already, and saw the reply before it was masked.
        keys = [(call.started_at, call.span_id) for call in calls]
        done = {(row["span_id"], row["name"]) for row in self._store.rows(_SCORED, {"keys": keys})}
        # Loaded here, not when a check asks: an outage must redo the pass, not fail the check.
        bodies = load_contents(self._store, calls)
        value_of = functools.cache(lambda piece: decode_json(bodies[piece]) if piece else None)
        for call in calls:
            if call.reply_hash not in bodies:
                continue
            dialect = dialect_named(call.dialect)

            def prompt(call: CallFields = call) -> Prompt:
                if not (call.options_hash or call.message_hashes):
                    raise LookupError("the request was not recorded")
                history = map(value_of, call.message_hashes)
                system, tools = value_of(call.system_hash), value_of(call.tools_hash)
                return Prompt.read(dialect_named(call.dialect), system, history, tools)

            reply = decode_json(bodies[call.reply_hash])
            subject = subject_of(dialect, reply, prompt, call.allowed_ids)
            subject.outcome = call.outcome
            for check in self._config.app(call.app).checks:
                if (call.span_id, check.name) not in done:
                    yield call, run_check(check, subject).score()
