"""Scores stored calls with their app's checks, away from the request path."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from modeltap.batches import batched
from modeltap.call import CallFields
from modeltap.checks import Prompt, Subject, run_check, subject_of
from modeltap.config import Config
from modeltap.dialects import decode_json, dialect_named
from modeltap.dialects.decoding import decode_or_none
from modeltap.scores import Score
from modeltap_collector.calls.conditions import ANSWERED
from modeltap_collector.calls.contents import load_contents
from modeltap_collector.collector import Collector
from modeltap_collector.deriver import Batch
from modeltap_collector.scores.stored import write_scores
from modeltap_collector.store import KEYS_TYPE, Store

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
            if self._config.app(call.app).checks and is_checkable(call)
            # Masked text would pass or fail wrongly. It was checked before it was masked.
            if not (call.masks_personal_data and call.masked)
        ]
        slices = batched(due, _CALLS_AT_ONCE)
        write_scores(self._store, [scored for calls in slices for scored in self._score(calls)])

    def _score(self, calls: Sequence[CallFields]) -> Iterator[tuple[CallFields, Score]]:
        # A guard has scored already, and saw the reply before it was masked.
        keys = [(call.started_at, call.span_id) for call in calls]
        done = {(row["span_id"], row["name"]) for row in self._store.rows(_SCORED, {"keys": keys})}
        # Loaded here, not when a check asks: an outage must redo the pass, not fail the check.
        bodies = load_contents(self._store, calls)
        value_of = functools.cache(lambda piece: decode_json(bodies[piece]))
        for call in calls:
            if subject := stored_subject(call, bodies, value_of):
                for check in self._config.app(call.app).checks:
                    if (call.span_id, check.name) not in done:
                        yield call, run_check(check, subject).score()


def is_checkable(call: CallFields) -> bool:
    return bool(call.reply_hash) and call.outcome in ANSWERED and call.operation != "embeddings"


def stored_subject(
    call: CallFields,
    bodies: Mapping[str, str | bytes],
    value_of: Callable[[str], Any] | None = None,
) -> Subject | None:
    """None where the reply is not among `bodies`. `value_of` may remember what it has decoded."""
    if not isinstance(reply := decode_or_none(bodies.get(call.reply_hash, "")), dict):
        return None
    dialect = dialect_named(call.dialect)
    read = value_of or (lambda piece: decode_json(bodies[piece]))

    def prompt() -> Prompt:
        if not (call.options_hash or call.message_hashes):
            raise LookupError("the request was not recorded")
        system, tools = (
            read(each) if each else None for each in (call.system_hash, call.tools_hash)
        )
        return Prompt.read(dialect, system, map(read, call.message_hashes), tools)

    subject = subject_of(dialect, reply, prompt, call.allowed_ids)
    subject.outcome = call.outcome
    return subject
