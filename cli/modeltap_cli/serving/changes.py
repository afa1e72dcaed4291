"""Changes of settings that a running server does not take."""

from collections.abc import Iterator
from math import inf
from typing import Any

from modeltap.config import AppConfig, Config
from modeltap.errors import ModeltapError

_FIXED_STORE_KEYS = ("url", "cluster")
# Without one of these, more is kept, let in or let through, or records are deleted sooner.
_PROTECTIONS = {"content", "content_sample", "mask_patterns", "on_mismatch", "retention", "checks"}

_Key = tuple[str, ...]


def refuse_fixed(old: Config, new: Config, *, has_proxy: bool, has_store: bool) -> None:
    for key in _FIXED_STORE_KEYS if has_store else ():
        if getattr(old.store, key) != getattr(new.store, key):
            raise ModeltapError(f"Changing store.{key} needs a restart.")
    if has_proxy and bool(old.proxy.tls) != bool(new.proxy.tls):
        raise ModeltapError("Adding or removing proxy.tls needs a restart.")


def refuse_if_cut_short(old: Config, new: Config) -> None:
    """Half a TOML file is often valid TOML, and what it lacks falls back to the defaults."""
    if lost := next(_lost_protections(old, new), None):
        raise ModeltapError(
            f"The file no longer sets {lost}, so it may be half written; "
            "if it is whole, send SIGHUP."
        )
    if period := next(_shortened_periods(old, new), None):
        raise ModeltapError(
            f"The file shortens {period}, which deletes for good, and may be half written; "
            "if it is whole, send SIGHUP."
        )


def _lost_protections(old: Config, new: Config) -> Iterator[str]:
    if old.has_tokens and not new.has_tokens:
        yield "any token"
    for name, token in new.tokens.items():
        if name in old.tokens and old.tokens[name].apps and not token.apps:
            yield f"tokens.{name}.apps"
    for table, before, after in _app_tables(old, new):
        inherited = {} if table == "defaults" else _given(new.defaults)
        given, in_force = _given(after), dict(_leaves(after.model_dump()))
        for key, value in _given(before).items():
            is_own = table == "defaults" or _given(old.defaults).get(key) != value
            is_left_out = key not in given or (key, given[key]) in inherited.items()
            protects = key[0] in _PROTECTIONS and value is not False
            if protects and is_own and is_left_out and in_force.get(key) != value:
                yield ".".join((table, *key))


def _shortened_periods(old: Config, new: Config) -> Iterator[str]:
    """A file that ends inside 365 says 3, and one that ends after the defaults spares no app."""
    for table, before, after in _app_tables(old, new):
        was, now = before.retention, after.retention
        for key, old_days, new_days in (
            ("figures_days", was.figures_days, now.figures_days),
            ("content_days", was.text_days, now.text_days),
        ):
            if (new_days or inf) < (old_days or inf):
                yield f"{table}.retention.{key} to {new_days}"


def _app_tables(old: Config, new: Config) -> Iterator[tuple[str, AppConfig, AppConfig]]:
    """Each table of an app's settings that either file has, as it was and as it would be."""
    yield "defaults", old.defaults, new.defaults
    for name in old.apps | new.apps:
        yield f"apps.{name}", old.app(name), new.app(name)


def _given(app: AppConfig) -> dict[_Key, Any]:
    return dict(_leaves(app.model_dump(exclude_unset=True)))


def _leaves(value: Any, key: _Key = ()) -> Iterator[tuple[_Key, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, (*key, name))
    elif key == ("checks",):
        yield from (((*key, c["name"]), c["enforce"]) for c in value if "enforce" in c)
    else:
        yield key, value
