"""Tells an app's webhook of each incident: when it opens, when it widens, and when it ends."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

import aiohttp
import msgspec
from msgspec import Struct

from modeltap.config import Config
from modeltap.config.drift import WebhookConfig
from modeltap_collector.drift.ledger import Ledger
from modeltap_collector.drift.views import Alert
from modeltap_collector.store import Store, Where, fencing
from modeltap_collector.store.lease import finishing

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 2.0
_LONGEST_RETRY_SECONDS = 600
_TIMEOUT = aiohttp.ClientTimeout(total=10)
_STALE_AFTER = timedelta(days=1)  # so that a backfill of old history pages nobody
_TOLD = "SELECT alert FROM drift_notices WHERE event = '{}'"


class Notice(Struct):
    """The JSON body. `id` is the same on every attempt."""

    id: str
    event: Literal["opened", "updated", "resolved"]
    incident: str
    app: str
    environment: str
    alerts: list[Alert]


class Notifier:
    def __init__(self, store: Store, config: Config, ledger: Ledger) -> None:
        self.failures = 0
        self._store, self._config, self._ledger = store, config, ledger
        self._retries: dict[str, tuple[float, float]] = {}  # by URL: when, and the wait before
        self._has_news = True

    def wake(self) -> None:
        self._has_news = True

    async def run(self) -> None:
        self._warn_of_missing_urls()
        self._has_news = True
        async with aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as session:
            while True:
                if self._has_news or any(at < time.monotonic() for at, _ in self._retries.values()):
                    self._has_news = False
                    await self._deliver(session)
                await asyncio.sleep(0.25)

    async def _deliver(self, session: aiohttp.ClientSession) -> None:
        waiting = set()
        for notice, webhook in await asyncio.to_thread(self._due):
            retry_at, wait = self._retries.get(webhook.address, (0, FIRST_RETRY_SECONDS / 2))
            if retry_at > time.monotonic():
                waiting.add(webhook.address)
            elif not await finishing(self._tell(session, webhook, notice)):
                wait = min(2 * wait, _LONGEST_RETRY_SECONDS)
                self._retries[webhook.address] = time.monotonic() + wait, wait
                waiting.add(webhook.address)
        self._retries = {url: self._retries[url] for url in waiting}

    async def _tell(
        self, session: aiohttp.ClientSession, webhook: WebhookConfig, notice: Notice
    ) -> bool:
        fencing.check()
        if is_told := await self._post(session, webhook, notice):
            event = "resolved" if notice.event == "resolved" else "opened"
            rows = [{"alert": alert.id, "event": event} for alert in notice.alerts]
            await asyncio.to_thread(self._store.insert, "drift_notices", rows)
        return is_told

    async def _post(
        self, session: aiohttp.ClientSession, webhook: WebhookConfig, notice: Notice
    ) -> bool:
        body = msgspec.json.encode(slack_message(notice) if webhook.is_slack else notice)
        headers = {"Content-Type": "application/json", "Idempotency-Key": notice.id}
        try:
            async with session.post(
                webhook.address, data=body, headers=headers, allow_redirects=False
            ) as response:
                if 200 <= response.status < 300:
                    return True
                trouble = f"status {response.status}"
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            trouble = type(error).__name__  # its message would show the URL, which is a secret
        self.failures += 1
        log.warning(
            "The drift webhook of %r failed (%s), and will be retried.", notice.app, trouble
        )
        return False

    def _due(self) -> list[tuple[Notice, WebhookConfig]]:
        if not self._webhooks():
            return []
        opened, resolved = _TOLD.format("opened"), _TOLD.format("resolved")
        new = self._ledger.alerts(Where().add(f"state = 'open' AND id NOT IN ({opened})"))
        new = [alert for alert in new if datetime.now(UTC) - alert.until < _STALE_AFTER]
        told = self._ledger.alerts(Where().add(f"id IN ({opened}) AND id NOT IN ({resolved})"))
        due = []
        for incident in dict.fromkeys(alert.incident for alert in (*new, *told)):
            fresh, known = ([a for a in alerts if a.incident == incident] for alerts in (new, told))
            webhook = self._config.app((fresh or known)[0].app).drift.webhook
            if not (webhook and webhook.address):
                continue
            if fresh:
                due.append((_notice("updated" if known else "opened", fresh), webhook))
            elif all(alert.state != "open" for alert in known):
                due.append((_notice("resolved", known), webhook))
        return due

    def _webhooks(self) -> list[WebhookConfig]:
        apps = (self._config.defaults, *self._config.apps.values())
        return [app.drift.webhook for app in apps if app.drift.webhook]

    def _warn_of_missing_urls(self) -> None:
        unset = {hook.url_env for hook in self._webhooks() if hook.url is None and not hook.address}
        for name in unset:
            log.warning("Drift alerts reach no webhook, because %s is not set.", name)


def _notice(event: Literal["opened", "updated", "resolved"], alerts: Sequence[Alert]) -> Notice:
    facts = msgspec.json.encode([event, sorted(alert.id for alert in alerts)])
    first, name = alerts[0], hashlib.sha256(facts).hexdigest()[:32]
    return Notice(name, event, first.incident, first.app, first.environment, list(alerts))


def slack_message(notice: Notice) -> dict[str, object]:
    """Recorded names go into plain-text blocks, where Slack reads no markup, link or mention."""
    verb = {"opened": "Drift in", "updated": "More drift in", "resolved": "Drift has ended in"}
    title = f"{verb[notice.event]} {notice.app} ({notice.environment})"
    blocks: list[object] = [{"type": "header", "text": _plain(title, 150)}]
    for alert in notice.alerts[:20]:  # a message holds at most 50 blocks
        blocks.append({"type": "section", "text": _plain(alert.summary, 3000)})
        link = {"type": "mrkdwn", "text": f"<{alert.link}|Alert {alert.id}>: {alert.state}"}
        blocks.append({"type": "context", "elements": [link]})
    fallback = f"{title}: {notice.alerts[0].summary} {notice.alerts[0].link}"
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        fallback = fallback.replace(character, entity)
    return {"text": fallback, "mrkdwn": False, "blocks": blocks}


def _plain(text: str, most_characters: int) -> dict[str, object]:
    return {"type": "plain_text", "text": text[:most_characters], "emoji": False}
