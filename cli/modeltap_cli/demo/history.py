"""Two weeks of past conversations, recorded as the proxy would have."""

import math
from collections.abc import Iterator
from random import Random

from modeltap.call import Record
from modeltap.config import Config
from modeltap.recording import Exchange, Recorder, new_ids, target_of
from modeltap_cli.demo.apps import APPS, App
from modeltap_cli.demo.conversation import Conversation, Step
from modeltap_cli.demo.incidents import HOUR

DAYS = 14
_DAY = 24 * HOUR
_LONGEST_CONVERSATION_SECONDS = 180
_BUSIEST_HOUR = 14  # UTC
_DAILY_SWING = 0.4


def records(config: Config, now: float, days: float = DAYS) -> Iterator[Record]:
    """Each app's in order of time. The story is told back from `now`, whatever the hour."""
    recorder = Recorder(config)
    for app in APPS:
        for number, at in enumerate(_beginnings(app, now - days * _DAY, now)):
            for step in Conversation(app, Random(f"{app.name} {number}"), at, now).steps():
                at += step.pause_seconds
                yield recorder.record(_exchange(config, step, at))
                at += step.seconds


def _beginnings(app: App, start: float, now: float) -> Iterator[float]:
    random, at = Random(app.name), start
    while at < now - _LONGEST_CONVERSATION_SECONDS:
        yield at
        load = 1 + _DAILY_SWING * math.cos(math.tau * (at - _BUSIEST_HOUR * HOUR) / _DAY)
        at += random.uniform(0.2, 1.8) * _DAY / (app.conversations_a_day * load)


def _exchange(config: Config, step: Step, at: float) -> Exchange:
    upstream = step.app.upstream
    target = target_of(upstream, config.upstreams[upstream].url, "POST", step.path)
    exchange = Exchange(
        *new_ids(None),
        step.app.name,
        target,
        step.headers,
        started_at=at,
        started=0.0,
        ended=step.seconds,
        status=step.reply.status,
        response_headers={"content-type": step.reply.content_type},
        ending="whole",
        scores=[step.feedback] if step.feedback else [],
    )
    exchange.request.add(step.request)
    for chunk in step.reply.chunks:
        exchange.reply.add(chunk)
    exchange.reply.times = step.chunk_seconds
    return exchange
