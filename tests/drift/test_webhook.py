import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from modeltap.config.drift import DriftConfig, WebhookConfig
from modeltap_collector.drift import lifecycle, webhook
from modeltap_collector.drift.findings import Finding
from modeltap_collector.drift.ledger import Ledger
from modeltap_collector.drift.observations import Scope
from tests.drift.conftest import Story
from tests.drift.traffic import Plant, hours_ago
from tests.support.waiting import eventually


class Receiver(ThreadingHTTPServer):
    """Answers with `statuses`, and then with 200."""

    def __init__(self):
        self.statuses, self.requests = [], []
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook?key=secret"

    def wait_for(self, count):
        eventually(lambda: len(self.requests) >= count)
        return [body for _, body in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers["Idempotency-Key"], body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_RETRY_SECONDS", 0.05)
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def plant_alert(collector, app, signal, summary="moved", age=timedelta(0)):
    at = datetime.now(UTC) - age
    finding = Finding(
        signal=signal, summary=summary, since=at, until=at, calls=1, before=0, after=1
    )
    Ledger(collector.store, "").save([lifecycle.open_case(Scope(app, "default"), finding, at)])


def test_an_incident_is_retried_until_taken_and_then_never_sent_again(
    make_collector, receiver, caplog
):
    config = f"[defaults.drift.webhook]\nurl = '{receiver.url}'"
    collector = make_collector(config, database="webhook", jobs=True)
    receiver.statuses = [500, 302]
    alerts = Story(collector, "shop", Plant("outage", hours_ago(20), rate=0.3), days=4)
    alerts = alerts.until().check()

    notice = receiver.wait_for(3)[-1]
    assert {key for key, _ in receiver.requests} == {notice["id"]}
    assert (notice["event"], notice["app"], notice["alerts"]) == ("opened", "shop", alerts)
    assert len(alerts) > 1
    assert collector.metric("drift_webhook_failures_total") == 2
    assert "status 500" in caplog.text
    assert "secret" not in caplog.text

    eventually(lambda: collector.store.value("SELECT count() FROM drift_notices"))
    collector.close()
    collector = make_collector(config, database="webhook", jobs=True)
    for alert in alerts:
        collector.post(f"/api/alerts/{alert['id']}/accept")
    assert [body["event"] for body in receiver.wait_for(4)[3:]] == ["resolved"]
    collector.close()


def test_slack_gets_recorded_text_as_text_and_old_history_pages_nobody(
    make_collector, receiver, monkeypatch
):
    monkeypatch.setenv("HOOK", receiver.url)
    config = "[apps.shop.drift.webhook]\nurl_env = 'HOOK'\nformat = 'Slack'"
    collector = make_collector(config, jobs=True)
    plant_alert(collector, "shop", "error", age=timedelta(days=3))
    plant_alert(collector, "has no webhook", "error")
    plant_alert(collector, "shop", "refusal", "on user <!channel> & <http://a|b>")
    collector.post("/api/drift/check")

    eventually(lambda: collector.store.value("SELECT count() FROM drift_notices"))
    collector.close()
    [message] = receiver.wait_for(1)
    assert "&lt;!channel&gt; &amp; &lt;http" in message["text"]
    _, summary, link = message["blocks"]
    assert summary["text"]["type"] == "plain_text"
    assert link["elements"][0]["text"].startswith(f"<{collector.console_url}/alert/")


def test_slacks_own_host_picks_its_format():
    assert WebhookConfig(url="https://hooks.slack.com/services/T/B/x").is_slack
    assert not WebhookConfig(url="https://example.com/hooks.slack.com").is_slack


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"webhook": {}}, "needs url or url_env"),
        ({"webhook": {"url": "example.com/secret"}}, "starts with http"),
        ({"ignore": ["refusals"]}, "a signal is one of"),
        ({"window_hours": 6}, "no effect without"),
        ({"false_alarms_per_month": 0}, "greater than"),
    ],
)
def test_bad_settings_are_refused_in_words(settings, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        DriftConfig(**settings)
    assert "secret" not in str(refusal.value)
