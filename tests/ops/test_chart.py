"""The Helm chart, as far as it can be checked with no cluster."""

import json
import subprocess
import threading
import tomllib

import kubernetes_validate
import pytest
import yaml

from alerts import rules
from modeltap.config import Config
from modeltap.config.servers import BUILT_IN_UPSTREAMS, ProxyConfig
from tests.ops.chart import CHART, ROOT, Pod, helm, render, secret, secrets
from tests.proxy.raw import CHAT
from tests.support.console import http
from tests.support.programs import program
from tests.support.replies import chat_events, chat_reply, question
from tests.support.upstream import Answer
from tests.support.waiting import eventually, is_listening

SETTINGS = """
allowed_hosts = ["own.example"]
[proxy]
drain_seconds = 1800.5
tls.cert_file = "/etc/modeltap/secrets/tls/tls.crt"
[store]
cluster = "main"
[defaults]
retention.content_days = 30
[[apps."my app".checks]]
kind = "forbidden_terms"
pattern = 'BLD-\\d{3} "{{ x }}" é'
enforce = false
"""
PEERS = [{"namespaceSelector": {"matchLabels": {"team": "a"}}}]
INGRESS = {"className": "nginx", "tlsSecret": "tls", "annotations": {"a": "b"}}
PLACING = {
    "env": [{"name": "A", "value": "b"}],
    "podLabels": {"a": "b"},
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"a": "b"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "priorityClassName": "high",
}
EVERYTHING = {
    "image": {"pullSecrets": ["registry"]},
    "config": SETTINGS,
    "files": {"facts.txt": "Open: daily\n"},
    "secrets": ["tls"],
    "tokens": {"existingSecret": "own"},
    "store": {"existingSecret": "store"},
    "proxy": PLACING
    | {"persistence": {"enabled": True, "storageClass": "fast"}}
    | {"ingress": INGRESS | {"host": "llm.example"}},
    "collector": PLACING | {"replicas": 3, "ingress": INGRESS | {"host": "tap.example"}},
    "networkPolicy": {"enabled": True, "callers": PEERS, "readers": PEERS, "scrapers": PEERS},
    "monitoring": {
        "enabled": True,
        "labels": {"release": "prometheus"},
        "runbookUrl": "https://wiki.example/runbooks/",
        "thresholds": [{"signal": "refusal", "limit": 0.02}, {"signal": "error", "limit": "Inf"}],
    },
}


@pytest.fixture(scope="module")
def default():
    return render()


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def validate(resource):
    kubernetes_validate.validate(resource, "1.33", strict=True)


def pod_of(resources, name):
    workload = resources.get(("Deployment", name)) or resources["StatefulSet", name]
    return workload["spec"]["template"]


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_the_chart_lints_and_fits_the_kubernetes_schemas(values):
    linted = helm("lint", "--strict", values=values)
    assert linted.returncode == 0, linted.stdout
    for resource in render(values).values():
        if not resource["apiVersion"].startswith("monitoring."):
            validate(resource)


def test_the_schemas_would_catch_a_misspelt_field(default):
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(default["Service", "proxy"] | {"spec": {"prots": []}})


def test_the_chart_has_the_products_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"proxy": {"replica": 3}}, "replica"),
        ({"config": "[proxy"}, "not valid TOML"),
        ({"config": "store.url = 'http://me:hush@db'"}, "store.existingSecret"),
        ({"collector": {"replicas": 2}}, "need a ClickHouse server"),
        ({"proxy": {"requireToken": False, "ingress": {"host": "a.example"}}}, "requireToken"),
    ],
)
def test_values_that_cannot_work_are_refused(values, cause):
    refused = helm("template", values=values)
    assert refused.returncode != 0
    assert cause in refused.stderr


def test_two_proxies_have_a_budget_and_time_to_drain_and_ship(default, everything):
    assert default["Deployment", "proxy"]["spec"]["replicas"] == 2
    assert [name for kind, name in default if kind == "PodDisruptionBudget"] == ["proxy"]
    for resources, drain in ((default, 600), (everything, 1801)):
        grace = pod_of(resources, "proxy")["spec"]["terminationGracePeriodSeconds"]
        assert grace == 15 + drain + 300 + 60


def test_each_selector_finds_the_pods_of_its_own_part(everything):
    for (kind, name), resource in everything.items():
        spec = resource.get("spec", {})
        if selector := spec.get("selector") or spec.get("podSelector"):
            wanted = selector.get("matchLabels", selector).items()
            found = [
                part
                for part in ("proxy", "collector")
                if wanted <= pod_of(everything, part)["metadata"]["labels"].items()
            ]
            assert found == [name], kind


def test_a_network_policy_with_no_peers_lets_in_only_the_proxies():
    resources = render({"networkPolicy": {"enabled": True}})
    assert "ingress" not in resources["NetworkPolicy", "proxy"]["spec"]
    [rule] = resources["NetworkPolicy", "collector"]["spec"]["ingress"]
    assert rule["from"] == [{"podSelector": resources["Deployment", "proxy"]["spec"]["selector"]}]


def test_the_users_settings_arrive_whole_and_the_defaults_are_the_products(default, everything):
    def settings(resources):
        data = tomllib.loads(resources["ConfigMap", "collector"]["data"]["modeltap.toml"])
        return Config.model_validate(data)

    given = Config.model_validate(tomllib.loads(SETTINGS))
    rendered = settings(everything)
    for key in ("apps", "defaults", "proxy"):
        assert rendered.model_dump(include={key}) == given.model_dump(include={key})
    assert rendered.public_url == "https://tap.example"
    assert {"own.example", "modeltap-collector.ml.svc"} < set(rendered.allowed_hosts)
    assert settings(default).proxy == ProxyConfig()


def test_only_settings_that_cannot_be_reloaded_replace_the_pods(default):
    for text, replaced in (("[apps.a]", []), ("proxy.tls.cert_file = 'a'", ["proxy"])):
        changed = render({"config": text})
        parts = ("proxy", "collector")
        assert [p for p in parts if pod_of(changed, p) != pod_of(default, p)] == replaced


def test_the_rules_and_dashboards_are_those_of_the_repository(default, everything, tmp_path):
    spec = everything["PrometheusRule", "alerts"]["spec"]
    assert (
        spec["groups"][1:]
        == yaml.safe_load(rules.render("https://wiki.example/runbooks"))["groups"]
    )
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(spec))
    subprocess.run([program("promtool"), "check", "rules", tmp_path / "rules.yml"], check=True)
    assert ("PrometheusRule", "alerts") not in default
    assert ("ServiceMonitor", "proxy") in render({}, "--api-versions=monitoring.coreos.com/v1")

    boards = everything["ConfigMap", "dashboards"]["data"]
    assert {name: json.loads(text) for name, text in boards.items()} == {
        f"modeltap-{path.name}": json.loads(path.read_text())
        for path in ROOT.glob("grafana/dashboards/*.json")
    }
    assert len(json.dumps(boards)) < 256 << 10  # kubectl apply keeps a copy in an annotation


@pytest.mark.parametrize("store", ["embedded", pytest.param("server", marks=pytest.mark.long)])
def test_the_pods_run_as_plain_processes(store, tmp_path, upstream, request):
    upstreams = "".join(f'upstreams.{name}.url = "{upstream.url}"\n' for name in BUILT_IN_UPSTREAMS)
    values = {
        "config": upstreams,
        "proxy": {"unlistSeconds": 0},
        "collector": {"unlistSeconds": 0},
        "monitoring": {"enabled": True},
        "store": {"existingSecret": "" if store == "embedded" else "store"},
    }
    resources, ports = render(values), {}
    if store == "server":
        url = f"{request.getfixturevalue('clickhouse').url}/chart"
        resources["Secret", "store"] = secret(url=url)
    proxy, collector = pods = [
        Pod(tmp_path / name, resources, name, ports) for name in ("proxy", "collector")
    ]

    def call(tokens, **options):
        headers = {"x-modeltap-token": tokens["call"]}
        return http("POST", proxy.url + CHAT, json=question(), headers=headers, **options)

    def ask(pod, path, token, host="modeltap-collector.ml.svc.cluster.local:4101"):
        headers = {"Authorization": f"Bearer {token}", "Host": host}
        return http("GET", pod.url + path, headers=headers)

    def stored(reply):
        path = f"/api/lookup/{reply.headers['x-modeltap-span-id']}"
        found = eventually(lambda: ask(collector, path, tokens["admin"]).json().get("calls"))
        return [(call["outcome"], call["text"]) for call in found]

    # A proxy is ready, and relays, before any collector exists.
    for pod in pods:
        request.addfinalizer(lambda pod=pod: hasattr(pod, "process") and pod.process.kill())
    proxy.start()
    assert proxy.passes("readinessProbe")
    assert proxy.passes("livenessProbe")
    upstream.respond = lambda _: Answer(chat_reply())
    tokens = secrets(resources)
    first = call(tokens)
    assert call({"call": tokens["write"]}).status == 401
    assert not (tmp_path / "proxy/tokens/admin").exists()
    collector.start()
    assert stored(first) == [("complete", "Hi there.")]

    for name, pod in (("proxy", proxy), ("collector", collector)):
        [endpoint] = resources["ServiceMonitor", name]["spec"]["endpoints"]
        named = endpoint["authorization"]["credentials"]
        token = secrets(resources, named["name"])[named["key"]]
        assert b"config_refused 0" in ask(pod, endpoint["path"], token, "127.0.0.1").data
    assert ask(collector, "/api/calls", tokens["metrics"]).status == 403

    # An upgrade with new settings, and every token replaced.
    upgraded = render(values | {"config": upstreams + 'defaults.content = "none"'})
    old_tokens, tokens = tokens, secrets(upgraded)
    for pod in pods:
        pod.update(upgraded)
    for pod in pods:
        eventually(lambda pod=pod: "The new settings are in force" in pod.log.read_text(), 90)
    assert call(old_tokens).status == 401
    assert stored(call(tokens)) == [("complete", None)]

    # A node is drained: both pods go while a stream is open, and the collector comes back.
    go_on, events = threading.Event(), chat_events()
    upstream.push(Answer(steps=[*events[:2], go_on, *events[2:]]))
    stream = call(tokens, preload_content=False)
    for pod in pods:
        pod.delete()
    assert collector.process.wait(90) == 0
    eventually(lambda: not is_listening(proxy.port))
    go_on.set()
    assert stream.read() == b"".join(events)
    eventually(lambda: "Waiting up to 300 s" in proxy.log.read_text())
    collector.start()
    assert proxy.process.wait(90) == 0
    assert list(tmp_path.glob("proxy/data/spool/*.spool")) == []
    assert stored(stream) == [("complete", None)]
