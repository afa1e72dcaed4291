import time

import pytest
from playwright.sync_api import expect

from modeltap.scores import Score
from modeltap_collector.scores.stored import write_scores
from tests.drift.traffic import Plant, Traffic, hours_ago, store
from tests.pages import scenes
from tests.pages.browser import chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site(make_collector):
    """A prompt edit has raised an alert in the app "shop", and "agent" had a bad conversation."""
    collector = make_collector("[apps.agent.judge]")
    traffic = Traffic(
        "shop", 1, per_day=300, plants=[Plant("prompt_edit", hours_ago(20), rate=0.4)]
    )
    store(collector, traffic.between(hours_ago(24 * 6), time.time() - 120))
    collector.troubled = collector.add(*scenes.troubled().exchanges)
    reason = "It stops before it says when the tent arrives."
    verdict = Score(name="judge.helpful", value=25, source="judge", reason=reason)
    write_scores(collector.store, [(collector.troubled[-1], verdict)])
    [collector.alert] = collector.post("/api/drift/check", {"signal": "refusal"})["alerts"]
    return collector


# Playwright holds the thread's event loop while it runs, so it ends with the module.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_page(browser):
    """Gives a page on a collector. The test fails on a script's error or a breach of policy."""
    contexts, faults = [], []

    def make(collector, **options):
        permissions = ["clipboard-read", "clipboard-write"]
        context = browser.new_context(
            base_url=collector.console_url, permissions=permissions, **options
        )
        contexts.append(context)
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        return page

    yield make
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(open_page, site):
    return open_page(site)
