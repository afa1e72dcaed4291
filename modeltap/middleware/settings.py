"""What the middleware is told by arguments, modeltap.toml and the environment."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from modeltap.config import AppConfig, Config, load_config
from modeltap.errors import ModeltapError
from modeltap.middleware.safety import log
from modeltap.privacy.content_policy import ContentPolicy
from modeltap.recording.exchange import REPLAY_HEADER
from modeltap.recording.headers import PREFIX

Labels = dict[str, str]  # by the name of the proxy's header
APP = f"{PREFIX}app"
TASK = f"{PREFIX}task"

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LONGEST_LABEL = 512


def labels_of(**given: object) -> Labels:
    """Any value becomes text that a header can carry. One that is None or empty is left out."""
    labels = {}
    for name, value in given.items():
        if value is None:
            continue
        is_list = name in ("tags", "allowed_ids")
        if is_list and isinstance(value, Iterable) and not isinstance(value, str):
            value = ",".join(map(str, value))
        text = _CONTROL.sub(" ", str(value))[: None if is_list else _LONGEST_LABEL].strip()
        # No allowed ids at all is a statement too.
        if text or name == "allowed_ids":
            labels[PREFIX + name.replace("_", "-")] = text
    return labels


@dataclass(frozen=True)
class Settings:
    """Those of one instrumented client."""

    config: Config
    labels: Labels = field(default_factory=dict)
    proxied: bool | None = None
    share_content: bool = False

    def policy(self, app: str) -> ContentPolicy:
        return self.config.app(app).policy


_latest: Settings | None = None


def remember(settings: Settings) -> None:
    global _latest
    _latest = settings


def latest() -> Settings:
    """Those of the client instrumented last. They stand for the program until a call is made."""
    global _latest
    _latest = _latest or Settings(read_config({}))
    return _latest


def read_config(overrides: Mapping[str, Any]) -> Config:
    """modeltap.toml, with `overrides` on top of each app. A mistake is logged, never raised."""
    try:
        config = load_config()
    except ModeltapError as error:
        # The file may be the only place that says to keep no text.
        log.error("%s Until that is mended, modeltap keeps no content.", error)
        config = Config(defaults=AppConfig(content="none"))
    changes = {}
    for name, value in overrides.items():
        try:
            if value is not None:
                changes[name] = getattr(AppConfig.model_validate({name: value}), name)
        except ValidationError as error:
            log.error("modeltap.instrument: %s: %s.", name, error.errors()[0]["msg"])
            if name == "content":
                changes[name] = "none"
    apps = {name: app.model_copy(update=changes) for name, app in config.apps.items()}
    defaults = config.defaults.model_copy(update=changes)
    return config.model_copy(update={"apps": apps, "defaults": defaults})


def is_set(variable: str, *values: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in (values or ("true",))


def is_replaying() -> bool:
    """The program runs for a replay, whose calls are no part of live traffic."""
    return is_set("MODELTAP_REPLAY", "1", "true")


def replay_labels() -> Labels:
    return {REPLAY_HEADER: "1"} if is_replaying() else {}


def positive(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if text.isdecimal() and 0 < int(text) < 1 << 40:
        return int(text)
    if text:
        log.warning("modeltap ignores %s, which must be a whole number above 0.", variable)
    return default
