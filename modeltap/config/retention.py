"""How long an app's records are kept: `[defaults.retention]` and `[apps.NAME.retention]`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from modeltap.config.section import Section

_MOST_DAYS = 36_500


def _days(value: Any) -> int | None:
    """Strict, because 0, -1 and `true` mean "forever" to some people and "at once" to others."""
    word = str(value).strip().lower()
    if value is None or word == "forever":
        return None
    if not (word.isdecimal() and 1 <= int(word) <= _MOST_DAYS):
        raise ValueError(f'expected whole days from 1 to {_MOST_DAYS}, or "forever"')
    return int(word)


Days = Annotated[int | None, BeforeValidator(_days)]


class RetentionConfig(Section):
    content_days: Days = None
    figures_days: Days = None

    @property
    def text_days(self) -> int | None:
        """How long content is in fact kept: without a period of its own, as long as its call."""
        return self.content_days or self.figures_days

    @model_validator(mode="after")
    def _content_goes_first(self) -> Self:
        content, figures = self.content_days, self.figures_days
        if (
            figures
            and "content_days" in self.model_fields_set
            and (not content or content > figures)
        ):
            raise ValueError(
                "content goes with its calls, so content_days cannot pass figures_days"
            )
        return self
