"""Settings of drift detection: `[apps.NAME.drift]`."""

import os
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from modeltap.config.section import ANY_CASE, ONE_OR_MORE, Section

SIGNALS = (
    "truncation",
    "refusal",
    "error",
    "tool_error",
    "retry",
    "task_duration",
    "task_cost",
    "input_length",
    "output_length",
    "category_mix",
    "new_topic",
)
SCORE_PREFIX = "score:"
_SIGMA_KEYS = ("threshold", "baseline_days", "window_hours")


def _signal(name: str) -> str:
    name = name.strip()
    if name.startswith(SCORE_PREFIX):
        return name
    if name.lower() not in SIGNALS:
        raise ValueError(f"a signal is one of {', '.join(SIGNALS)} or score:NAME")
    return name.lower()


class WebhookConfig(Section):
    url: str | None = Field(default=None, repr=False)
    url_env: str | None = None  # the variable that holds the URL, which is often a secret
    format: Annotated[Literal["json", "slack"], ANY_CASE] | None = None  # None: by the URL's host

    @property
    def address(self) -> str:
        """Empty where the URL is set to "", or its variable is not set in this process."""
        return (os.environ.get(self.url_env or "", "") if self.url is None else self.url).strip()

    @property
    def is_slack(self) -> bool:
        if self.format:
            return self.format == "slack"
        return urlsplit(self.address).hostname == "hooks.slack.com"

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if self.url is None and not self.url_env:
            raise ValueError("a webhook needs url or url_env")
        parts = urlsplit(self.address)
        if self.address and not (parts.scheme in ("http", "https") and parts.hostname):
            raise ValueError("a webhook's URL starts with http:// or https://")
        return self


class DetectionConfig(Section):
    """The settings that decide which alerts open. A backtest can try others."""

    method: Annotated[Literal["seasonal", "sigma"], ANY_CASE] = "seasonal"
    # For all of the app's signals and environments together.
    false_alarms_per_month: float = Field(default=1.0, ge=0.001, le=30)
    threshold: float = Field(default=2.0, gt=0, le=100)  # in standard deviations
    baseline_days: int = Field(default=7, ge=2, le=21)
    window_hours: int = Field(default=24, ge=1, le=72)
    ignore: Annotated[tuple[Annotated[str, AfterValidator(_signal)], ...], ONE_OR_MORE] = ()

    @model_validator(mode="after")
    def _settings_fit_method(self) -> Self:
        unused = [key for key in _SIGMA_KEYS if key in self.model_fields_set]
        if unused and "method" not in self.model_fields_set:
            raise ValueError(f'{unused[0]} has no effect without method = "sigma"')
        return self


class DriftConfig(DetectionConfig):
    enabled: bool = True
    webhook: WebhookConfig | None = None

    def watches(self, signal: str) -> bool:
        return self.enabled and signal not in self.ignore
