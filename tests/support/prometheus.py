"""Real Prometheus and Alertmanager on loopback, with the shipped rules and routing."""

import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from tests.support.console import answers, http
from tests.support.programs import program
from tests.support.upstream import Answer, Upstream
from tests.support.waiting import eventually, free_port

ALERTS = Path(__file__).parents[2] / "alerts"
ALERTMANAGER = ("alertmanager", "prometheus-alertmanager")  # the second is Debian's name


@contextmanager
def daemon(command, ready_url, folder, environment=None):
    """Runs `command` in `folder` until the block ends, from when `ready_url` answers."""
    folder.mkdir(exist_ok=True)
    log = folder / "output.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        eventually(lambda: process.poll() is not None or answers(ready_url), 90)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.terminate()
        process.wait(90)


def ask(prometheus_url, endpoint, **fields):
    """The `data` of an answer from Prometheus's API."""
    answer = http("GET", f"{prometheus_url}/api/v1/{endpoint}", fields=fields).json()
    assert answer["status"] == "success", (fields, answer)
    return answer["data"]


def hurried_rules(text):
    """A rule file that is evaluated every second and waits for nothing. Expressions are kept."""
    rules = yaml.safe_load(text)
    for group in rules["groups"]:
        group["interval"] = "1s"
        for rule in group["rules"]:
            rule.pop("for", None)
            rule.pop("keep_firing_for", None)
    return yaml.safe_dump(rules)


def _routing_to(webhook_url):
    config = yaml.safe_load((ALERTS / "alertmanager.yml").read_text())
    for route in (config["route"], *config["route"]["routes"]):
        route.update(group_wait="1s", group_interval="1s")
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": f"{webhook_url}/{receiver['name']}"}]
    return yaml.safe_dump(config)


class Monitoring(ExitStack):
    """`with Monitoring(folder, product) as monitoring:` scrapes a started `Product` each second.

    `thresholds` are pairs of a limit and its labels, as in thresholds.yml.
    """

    def __init__(self, folder, product, thresholds=()):
        super().__init__()
        self._folder, self._product, self._thresholds = folder, product, thresholds
        self._programs = program("prometheus"), program(*ALERTMANAGER)
        self.url = f"http://127.0.0.1:{free_port()}"
        self.alertmanager_url = f"http://127.0.0.1:{free_port()}"

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def query(self, expr):
        return ask(self.url, "query", query=expr)["result"]

    def notified(self, alertname, **labels):
        """Waits for the alert's webhook. Gives the newest such alert, with its `receiver`."""
        wanted = {"alertname": alertname, **labels}.items()

        def newest():
            for received in reversed(self._webhook.received):
                for alert in received.json["alerts"]:
                    if alert["status"] == "firing" and wanted <= alert["labels"].items():
                        return alert | {"receiver": received.json["receiver"]}
            return None

        return eventually(newest)

    def _start(self):
        self._webhook = Upstream()
        self._webhook.respond = lambda _: Answer({})
        self.callback(self._webhook.close)
        self._write_configuration()
        prometheus, alertmanager = self._programs
        for url, folder, command in (
            (
                self.alertmanager_url,
                "alertmanager",
                [alertmanager, "--storage.path=data", "--cluster.listen-address="],
            ),
            (
                self.url,
                "prometheus",
                [
                    prometheus,
                    "--storage.tsdb.path=data",
                    "--enable-feature=exemplar-storage",
                    "--rules.alert.resend-delay=1s",
                    f"--web.user-assets={ALERTS / 'runbooks'}",
                ],
            ),
        ):
            command += [
                f"--config.file={self._folder / folder}.yml",
                f"--web.listen-address={_address(url)}",
                f"--web.external-url={url}",
            ]
            self.enter_context(daemon(command, f"{url}/-/ready", self._folder / folder))
        # A series that is born before the first scrape could show no increase.
        eventually(lambda: len(self.query("up == 1")) == 2)

    def _write_configuration(self):
        def targets(url):
            return {"static_configs": [{"targets": [_address(url)]}]}

        thresholds = [
            {"record": "modeltap:threshold", "expr": str(limit), "labels": labels}
            for limit, labels in self._thresholds
        ]
        prometheus = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["thresholds.yml", "rules.yml"],
            "alerting": {"alertmanagers": [targets(self.alertmanager_url)]},
            "scrape_configs": [
                {"job_name": "modeltap-collector", **targets(self._product.console_url)},
                {"job_name": "modeltap-proxy", **targets(self._product.url)},
            ],
        }
        for name, text in {
            "prometheus": yaml.safe_dump(prometheus),
            "alertmanager": _routing_to(self._webhook.url),
            "rules": hurried_rules((ALERTS / "rules.yml").read_text()),
            "thresholds": yaml.safe_dump({"groups": [{"name": "own", "rules": thresholds}]}),
        }.items():
            (self._folder / f"{name}.yml").write_text(text)


def _address(url):
    return url.removeprefix("http://")
