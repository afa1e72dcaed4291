"""Settings of one application: `[apps.NAME]`, on top of `[defaults]`."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PositiveFloat

from modeltap.config.checks import CheckConfig, Checks
from modeltap.config.drift import DriftConfig
from modeltap.config.judge import AppJudgeConfig
from modeltap.config.section import ANY_CASE, ConfigPath, Section
from modeltap.config.tools import ToolConfig


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class AppConfig(Section):
    on_mismatch: Annotated[Literal["flag", "reject"], ANY_CASE] = "flag"
    models: dict[str, Annotated[tuple[str, ...], BeforeValidator(_listed)]] = {}
    content: Annotated[Literal["full", "none"], ANY_CASE] = "full"
    tools: dict[str, ToolConfig] = {}
    task_timeout_seconds: PositiveFloat = 1800  # an unfinished task is then abandoned
    checks: Checks = ()
    drift: DriftConfig = DriftConfig()
    judge: AppJudgeConfig | None = None
    reference: ConfigPath | None = None  # the team's own inputs, to compare traffic with

    @property
    def live_judge(self) -> AppJudgeConfig | None:
        """The judge's settings, where it scores this app's traffic."""
        is_on = self.judge and self.judge.enabled and self.judge.sample and self.content == "full"
        return self.judge if is_on else None

    @cached_property
    def guards(self) -> list[CheckConfig]:
        return [check for check in self.checks if check.enforce]
