"""modeltap.toml as a whole."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from modeltap.config.apps import AppConfig
from modeltap.config.export import ExportConfig
from modeltap.config.judge import JudgeConfig
from modeltap.config.prices import Price
from modeltap.config.section import ONE_OR_MORE, Section
from modeltap.config.servers import (
    BUILT_IN_UPSTREAMS,
    BaseUrl,
    ProxyConfig,
    StoreConfig,
    UpstreamConfig,
    UpstreamName,
)
from modeltap.config.tokens import Roles, TokenConfig


class Config(Section):
    public_url: BaseUrl | None = None
    allowed_hosts: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    token: str | None = Field(default=None, min_length=1, repr=False)
    tokens: dict[str, TokenConfig] = {}
    anonymous: Roles = ()  # what a request with no token may do
    upstreams: dict[UpstreamName, UpstreamConfig] = Field(default={}, validate_default=True)
    proxy: ProxyConfig = ProxyConfig()
    store: StoreConfig = StoreConfig()
    export: ExportConfig | None = None
    prices: dict[str, Price] = {}
    judge: JudgeConfig | None = None
    defaults: AppConfig = AppConfig()
    apps: dict[str, AppConfig] = {}

    @property
    def has_tokens(self) -> bool:
        """Without, anybody may do everything."""
        return bool(self.token or self.tokens or self.anonymous)

    def without_tokens(self) -> Self:
        return self.model_copy(update={"token": None, "tokens": {}, "anonymous": ()})

    def app(self, name: str) -> AppConfig:
        return self.apps.get(name, self.defaults)

    @field_validator("upstreams")
    @classmethod
    def _add_built_in(cls, given: dict[str, UpstreamConfig]) -> dict[str, UpstreamConfig]:
        return {name: UpstreamConfig(url=url) for name, url in BUILT_IN_UPSTREAMS.items()} | given

    @model_validator(mode="after")
    def _patterns_are_used(self) -> Self:
        """Whoever writes one believes that its matches stay off the disk."""
        defaults = self.defaults
        is_any_masked = any(app.content == "masked" for app in self.apps.values())
        tables = {} if is_any_masked else {"defaults": defaults}
        for name, app in self.apps.items():
            if app.mask_patterns != defaults.mask_patterns:
                tables[f"apps.{name}"] = app
        for table, app in tables.items():
            if app.mask_patterns and app.content == "full":
                raise ValueError(f'{table}.mask_patterns masks nothing without content = "masked"')
        return self

    @model_validator(mode="before")
    @classmethod
    def _inherit_defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("apps"), dict):
            return data
        defaults = data.get("defaults", {})
        return data | {
            "apps": {name: _inherited(defaults, app) for name, app in data["apps"].items()}
        }


def _inherited(defaults: Any, app: Any) -> Any:
    """An app's checks add to the default ones, or a check of its own would switch off a guard."""
    settings = merged(defaults, app)
    with suppress(AttributeError, KeyError, TypeError):
        own = {check.get("name") or check.get("kind") for check in app["checks"]}
        kept = [c for c in defaults["checks"] if (c.get("name") or c.get("kind")) not in own]
        settings["checks"] = kept + app["checks"]
    return settings


def merged(base: Any, override: Any) -> Any:
    """`override` on top of `base`, table by table."""
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: merged(base.get(key), value) for key, value in override.items()}
