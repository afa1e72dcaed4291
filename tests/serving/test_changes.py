"""When a file counts as changed, and which changes could be half a file."""

import tomllib

import pytest

from modeltap.config import Config
from modeltap.errors import ModeltapError
from modeltap_cli.serving import source as source_module
from modeltap_cli.serving.changes import refuse_if_cut_short
from modeltap_cli.serving.source import Source

WHOLE = """\
[tokens.shop]
role = "read"
secret_env = "SHOP"
apps = ["shop"]
[defaults]
content = "full"
retention.figures_days = 30
[apps.shop]
content = "none"
on_mismatch = "reject"
retention.figures_days = "forever"
[[apps.shop.checks]]
kind = "personal_data"
enforce = true
"""


def config(text):
    return Config.model_validate(tomllib.loads(text))


@pytest.mark.parametrize("whole", [WHOLE, "[apps.a.retention]\ncontent_days = 365"])
def test_no_beginning_of_a_file_passes_for_the_whole(whole):
    for end in range(len(whole.rstrip())):
        with pytest.raises((ModeltapError, ValueError)):
            refuse_if_cut_short(config(whole), config(whole[:end]))


@pytest.mark.parametrize("old", ["", "[defaults.retention]\nfigures_days = 500"])
@pytest.mark.parametrize(
    "new",
    [
        "[defaults.retention]\nfigures_days = 400",
        "[defaults.retention]\nfigures_days = 500\ncontent_days = 30",
        "[defaults.retention]\nfigures_days = 500\n[apps.new.retention]\nfigures_days = 4",
    ],
)
def test_a_new_or_shorter_period_is_not_taken_from_a_file_that_may_go_on(old, new):
    with pytest.raises(ModeltapError, match=r"shortens \S+_days to \d+, .* send SIGHUP"):
        refuse_if_cut_short(config(old), config(new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (WHOLE, WHOLE.replace("enforce = true", "enforce = false")),
        (WHOLE, WHOLE.replace('"none"', '"masked"').replace("= 30", "= 60")),
        (WHOLE + "[tokens.leaked]\nrole = 'admin'\nsecret_env = 'X'", WHOLE),
        (WHOLE + "[upstreams.a]\nurl = 'https://a.example'\n[apps.plain]", WHOLE),
        ("[apps.a]\ncontent = 'none'", "[apps.a]\ncontent = 'full'"),
        ("[apps.a]\ncontent = 'none'", "[defaults]\ncontent = 'none'"),
        ("[[apps.a.checks]]\nkind = 'personal_data'\nenforce = false", ""),
    ],
)
def test_what_is_spelt_out_or_protects_nothing_passes(old, new):
    refuse_if_cut_short(config(old), config(new))


@pytest.fixture
def rested(monkeypatch):
    """Polls a source, lets time pass, and polls it again."""

    def poll(source):
        assert not source.has_changed()
        with monkeypatch.context() as patch:
            patch.setattr(source_module, "_SETTLE_SECONDS", 0)
            return source.has_changed()

    return poll


def test_a_swapped_link_is_a_change_only_with_other_content(tmp_path, rested):
    def publish(version, text):
        """As Kubernetes updates a mounted ConfigMap."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "modeltap.toml").write_text(text)
        (tmp_path / "..new").symlink_to(version)
        (tmp_path / "..new").rename(tmp_path / "..data")

    publish("1", "[apps.a]")
    (tmp_path / "modeltap.toml").symlink_to("..data/modeltap.toml")
    source = Source(tmp_path / "modeltap.toml")
    source.load()
    publish("2", "[apps.a]")
    assert not rested(source)
    (tmp_path / "modeltap.toml").write_text("[apps.b]")
    assert rested(source)
    source.load()
    assert not source.is_whole
    publish("3", "[apps.c]")
    assert rested(source)
    assert list(source.load().apps) == ["c"]
    assert source.is_whole
    source.load()  # as when a Secret that it needs arrives later
    assert source.is_whole


def test_a_file_that_goes_missing_is_not_taken_for_no_settings(tmp_path, monkeypatch, rested):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODELTAP_CONFIG", raising=False)
    source = Source(None)
    source.load()
    (tmp_path / "modeltap.toml").write_text("[apps.a]")
    assert rested(source)
    source.load()
    (tmp_path / "modeltap.toml").unlink()
    assert rested(source)
    with pytest.raises(ModeltapError, match="Cannot read"):
        source.load()


def test_a_named_file_is_watched_while_it_is_bad_unless_each_use_reads_it(tmp_path, rested):
    (tmp_path / "modeltap.toml").write_text(
        "[apps.a.judge]\nfacts = 'facts.txt'\n"
        "[[apps.a.checks]]\nkind = 'json_schema'\nschema = 'schema.json'"
    )
    source = Source(tmp_path / "modeltap.toml")
    with pytest.raises(ModeltapError, match=r"schema\.json"):
        source.load()
    (tmp_path / "schema.json").write_text("{}")
    assert rested(source)
    source.load()
    (tmp_path / "facts.txt").write_text("The shop is closed today.")
    assert not rested(source)
