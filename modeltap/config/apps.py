"""Settings of one application: `[apps.NAME]`, on top of `[defaults]`."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, StringConstraints

from modeltap.config.checks import CheckConfig, Checks
from modeltap.config.drift import DriftConfig
from modeltap.config.judge import AppJudgeConfig
from modeltap.config.retention import RetentionConfig
from modeltap.config.section import ANY_CASE, ONE_OR_MORE, ConfigPath, Positive, Section
from modeltap.config.tools import ToolConfig
from modeltap.patterns import Pattern

if TYPE_CHECKING:
    from modeltap.privacy.content_policy import ContentPolicy

ContentSetting = Literal["full", "masked", "none"]
_MaskName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z_-]{0,39}$")]


class AppConfig(Section):
    on_mismatch: Annotated[Literal["flag", "reject"], ANY_CASE] = "flag"
    models: dict[str, Annotated[tuple[str, ...], ONE_OR_MORE]] = {}
    content: Annotated[ContentSetting, ANY_CASE] = "full"
    content_sample: Annotated[float, Field(ge=0, le=1)] = 1  # of conversations, whose text is kept
    mask_patterns: dict[_MaskName, Pattern] = {}  # masked too, where `content` is "masked"
    retention: RetentionConfig = RetentionConfig()
    tools: dict[str, ToolConfig] = {}
    task_timeout_seconds: Positive = 1800  # an unfinished task is then abandoned
    checks: Checks = ()
    drift: DriftConfig = DriftConfig()
    judge: AppJudgeConfig | None = None
    reference: ConfigPath | None = None  # the team's own inputs, to compare traffic with

    @cached_property
    def policy(self) -> "ContentPolicy":
        # These load the dialects, which a command that only reads settings does without.
        from modeltap.privacy.content_policy import ContentPolicy
        from modeltap.privacy.personal_masking import Masker

        patterns = tuple(sorted(self.mask_patterns.items()))
        masker = Masker(patterns) if self.content == "masked" else None
        return ContentPolicy(0 if self.content == "none" else self.content_sample, masker)

    @property
    def live_judge(self) -> AppJudgeConfig | None:
        """The judge's settings, where it scores this app's traffic."""
        is_on = self.judge and self.judge.enabled and self.judge.sample and self.policy.keeps_any
        return self.judge if is_on else None

    @cached_property
    def guards(self) -> list[CheckConfig]:
        return [check for check in self.checks if check.enforce]
