"""Keeps conversations going through the proxy, at the pace that people would."""

import asyncio
import itertools
import logging
import time
from random import Random

import aiohttp

from modeltap_cli.demo.apps import APPS
from modeltap_cli.demo.conversation import Conversation, Step
from modeltap_cli.demo.upstream import Upstream

log = logging.getLogger(__name__)

_SECONDS_APART = 4


class LiveTraffic:
    def __init__(self, upstream: Upstream, proxy_url: str, collector_url: str) -> None:
        self._upstream, self._proxy_url, self._collector_url = upstream, proxy_url, collector_url

    async def run(self, started_at: float) -> None:
        """Until it is cancelled. What was wrong at `started_at` stays wrong."""
        random = Random()
        async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as talks:
            for app in itertools.cycle(APPS):
                conversation = Conversation(app, random, time.time(), started_at)
                talks.create_task(self._talk(session, conversation))
                await asyncio.sleep(_SECONDS_APART * random.uniform(0.5, 1.5))

    async def _talk(self, session: aiohttp.ClientSession, conversation: Conversation) -> None:
        try:
            for step in conversation.steps():
                await asyncio.sleep(step.pause_seconds)
                await self._call(session, step)
        except aiohttp.ClientError as error:
            log.debug("A conversation of the demo broke off: %s", error)

    async def _call(self, session: aiohttp.ClientSession, step: Step) -> None:
        url = f"{self._proxy_url}/app/{step.app.name}/{step.app.upstream}{step.path}"
        headers = step.headers | self._upstream.cue(step)
        async with session.post(url, data=step.request, headers=headers) as reply:
            await reply.read()
        if score := step.feedback:
            span_id = reply.headers["x-modeltap-span-id"]
            feedback = {"id": span_id, "name": score.name, "value": score.value}
            async with session.post(f"{self._collector_url}/api/feedback", json=feedback):
                pass
