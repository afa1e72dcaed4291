"""A collector inside the test's own process, with its store and deriver at hand."""

import asyncio
import json
import socket
import threading
import time
import tomllib
from contextlib import AsyncExitStack

from modeltap.config import Config
from modeltap.recording import Exchange, Recorder, new_ids, target_of
from modeltap_collector import server
from modeltap_collector.collector import Collector
from tests.support.console import Console
from tests.support.replies import chat_reply, question


def exchange(
    request=None,
    reply=None,
    *,
    path="/v1/chat/completions",
    app="default",
    headers=None,
    reply_headers=None,
    status=200,
    at=None,
    seconds=1.0,
):
    """A finished exchange. A body is bytes, JSON, or a list of a stream's chunks."""
    headers = headers or {}
    target = target_of("openai", "http://127.0.0.1:9", "POST", path)
    started_at = time.time() - seconds if at is None else at
    started = time.perf_counter()
    made = Exchange(*new_ids(headers.get("traceparent")), app, target, headers, started_at, started)
    request, reply = request or question(), chat_reply() if reply is None else reply
    kind = "text/event-stream" if isinstance(reply, list) else "application/json"
    made.response_headers = {"content-type": kind} | (reply_headers or {})
    for body, given in ((made.request, request), (made.reply, reply)):
        for piece in given if isinstance(given, list) else [given]:
            body.add(piece if isinstance(piece, bytes) else json.dumps(piece).encode())
    made.status, made.ending, made.ended = status, "whole", started + seconds
    return made


class LocalCollector(Console):
    """Its routes are served on loopback. Its jobs run only with `jobs=True`."""

    def __init__(self, data_dir, store_url=None, config="", jobs=False):
        settings = tomllib.loads(config) | ({"store": {"url": store_url}} if store_url else {})
        self.config = Config.model_validate(settings)
        listener = socket.create_server(("127.0.0.1", 0))
        self.console_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.collector = Collector(self.config, data_dir, self.console_url)
        self.store = self.collector.store
        self.recorder = Recorder(self.config)
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        serving = server.serving(self.collector, listener, "127.0.0.1", run_jobs=jobs)
        self._wait_for(self._stack.enter_async_context(serving))

    def add(self, *exchanges):
        """Record and store exchanges, and give their calls."""
        records = [self.recorder.record(each) for each in exchanges]
        assert not self.collector.ingest.add(records)
        return [record.call for record in records]

    def derive(self, now=None):
        self.collector.deriver.catch_up(now)

    def close(self):
        if self._loop.is_running():
            self._wait_for(self._stack.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)
            while self._loop.is_running():
                time.sleep(0.01)

    def _wait_for(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)
