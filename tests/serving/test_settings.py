"""modeltap.toml as people write it."""

import pytest

from modeltap.config import load_config
from modeltap.errors import ModeltapError

SAMPLE = """
[upstreams.azure]
url = "https://example.openai.azure.com/"
ca_file = "ca.pem"

[defaults]
content = "None"

[apps.support]
on_mismatch = " Reject"
models = { mine = "gpt-4.1-mini" }
"""
CHECK = "[[apps.a.checks]]\nkind = 'grounded_ids'\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in ("CONFIG", "TOKEN", "STORE_URL", "PUBLIC_URL"):
        monkeypatch.delenv(f"MODELTAP_{name}", raising=False)

    def read(text, **upstreams):
        (tmp_path / "modeltap.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "modeltap.toml", upstreams)

    return read


@pytest.mark.parametrize("text", [SAMPLE, "\ufeff" + SAMPLE.replace("\n", "\r\n")])
def test_a_file_as_editors_save_it(load, tmp_path, text):
    config = load(text)
    app = config.app("support")
    assert (app.on_mismatch, app.content, app.models) == (
        "reject",
        "none",
        {"mine": ("gpt-4.1-mini",)},
    )
    assert config.upstreams["azure"].url == "https://example.openai.azure.com"
    assert config.upstreams["azure"].ca_file == tmp_path / "ca.pem"


def test_the_environment_and_options_outrank_the_file(load, monkeypatch):
    monkeypatch.setenv("MODELTAP_TOKEN", "newer\n")
    config = load(f'token = "older"\n{SAMPLE}', azure="http://127.0.0.1:9")
    assert (config.token, config.upstreams["azure"].url) == ("newer", "http://127.0.0.1:9")
    assert config.upstreams["azure"].ca_file.name == "ca.pem"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[upstream.a]\nurl = 'https://a.example'", "the nearest valid key is upstreams"),
        (
            "[upstreams.a]\nURL = 'https://a.example'",
            "upstreams.a.URL; the nearest valid key is url",
        ),
        ("on_mismatch = 'reject'", "it belongs under [defaults] or [apps.NAME]"),
        ("[store]\ntoken = 'hush'", "at the top of the file"),
        ("[apps.a]\ncontent = false", "apps.a.content: input should be 'full', "),
        ("[upstreams.a]\nurl = 'a.example'", "starts with http://"),
        ("[upstreams.a]\nurl = 'https://a.example?key=hush'", "cannot have a query"),
        ("[upstreams.a]\nurl = 'https://me:hush@a.example'", "cannot hold a user name"),
        ("[upstreams.app]\nurl = 'https://a.example'", "the proxy uses /app itself"),
        ("[store]\nurl = 'http://me:hush/1@a.example:8123'", "percent-encode any password"),
        ("[proxy]\nspool_max_mb = inf", "proxy.spool_max_mb: input should be a finite number"),
        (CHECK + "patern = 'x'", "key apps.a.checks.0.patern; the nearest valid key is pattern"),
        (CHECK, "apps.a.checks.0.pattern is missing"),
        ("[upstreams]\nlocal = 'http://a.example'", "upstreams.local: expected keys and values."),
        ("allowed_hosts = 3", "allowed_hosts: expected a list."),
        ("[defaults]\ntask_timeout_seconds = inf", "should be a finite number"),
        ("defaults.checks = [{kind = 'personal_data', kinds = []}]", "kinds: expected at least 1"),
        ("defaults.checks = [{kind = 'must_mention', terms = ['a', 3]}]", "0.terms.1: input"),
        ("apps = 1\ndefaults = 2", "defaults"),
        ("token = hush", "is not valid TOML"),
        (r'proxy.tls.key_file = "C:\Users\me"', "backslashes in 'single quotes'"),
        (r'proxy.tls.key_file = "C:\keys"', "backslashes in 'single quotes'"),
        (SAMPLE.encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_mistake_is_named_in_one_line_without_its_value(load, text, cause):
    with pytest.raises(ModeltapError) as caught:
        load(text)
    assert cause in str(caught.value)
    assert "hush" not in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_cluster_may_get_its_url_from_the_environment_or_go_without_on_a_proxy(load, monkeypatch):
    assert load("[store]\ncluster = 'main'").store.url is None
    monkeypatch.setenv("MODELTAP_STORE_URL", "http://127.0.0.1:9")
    assert load("[store]\ncluster = 'main'").store.url == "http://127.0.0.1:9"


def test_one_item_may_stand_for_a_list(load):
    checks = "{kind = 'forbidden_terms', terms = 'x'}, {kind = 'personal_data', kinds = 'Email'}"
    config = load(f"allowed_hosts = 'h'\n[defaults]\ndrift.ignore = 'retry'\nchecks = [{checks}]")
    terms, personal = config.defaults.checks
    assert (config.allowed_hosts, config.defaults.drift.ignore) == (("h",), ("retry",))
    assert (terms.terms, personal.kinds) == (("x",), ("email",))


def test_a_path_may_start_with_a_tilde_that_names_nobody(load, tmp_path):
    config = load("[defaults]\nreference = '~evals/inputs.csv'")
    assert config.defaults.reference == tmp_path / "~evals/inputs.csv"
