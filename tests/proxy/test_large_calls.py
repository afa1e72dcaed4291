"""Calls over a megabyte are recorded by a process of their own."""

import subprocess
import uuid

import psutil

from modeltap import frames
from modeltap.config import Config
from modeltap_proxy.porter import LARGE_BYTES, Porter
from tests.support.collector import exchange
from tests.support.waiting import eventually

CHAT = "/openai/v1/chat/completions"


def history(*texts):
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": t} for t in texts]}


def stored_texts(product, response):
    return [message["content"] for message in product.call_of(response)["messages"]]


def porters(product):
    return product.children()["worker 1"].children()


def test_a_large_history_is_stored_whole_and_masked(product):
    large, key = uuid.uuid4().hex + " word" * (LARGE_BYTES // 4), "sk-ant-api03-" + "Ab1x" * 20
    product.send(CHAT, history(large))
    response = product.send(CHAT, history(large, f"my key is {key}"))

    first, second = stored_texts(product, response)
    assert first == large
    assert second.startswith("my key is ") and key not in second
    assert len(porters(product)) == 1


def test_a_call_is_not_lost_with_the_process_that_would_record_it(product):
    large = uuid.uuid4().hex + " word" * (LARGE_BYTES // 4)
    product.call_of(product.send(CHAT, history(large)))
    [porter] = porters(product)
    porter.kill()
    eventually(lambda: porter.status() == psutil.STATUS_ZOMBIE)

    for question in ("after the kill", "after the restart"):
        response = product.send(CHAT, history(large, question))
        assert stored_texts(product, response) == [large, question]
    assert porters(product) not in ([], [porter])


def test_a_process_that_died_at_rest_does_not_use_up_a_calls_second_try(monkeypatch):
    porter, config, start = Porter(), Config(), subprocess.Popen
    started = []

    def second_dies(*arguments, **options):
        started.append(start(*arguments, **options))
        if len(started) == 2:
            started[-1].kill()
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", second_dies)
    try:
        porter.frame(exchange(), config)
        started[0].kill()
        started[0].wait()
        [(payload, _)] = frames.payloads(porter.frame(exchange(app="kept"), config))
    finally:
        porter.rest()
    assert frames.decode_record(payload).call.app == "kept"
