"""The moments before which each app's content and figures are due."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from modeltap.config import Config
from modeltap.config.retention import RetentionConfig
from modeltap_collector.store import Where

NEVER = datetime(1900, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Cutoffs:
    """Each is a midnight in UTC, because a day's calls share their messages."""

    default: datetime
    by_app: Mapping[str, datetime]

    @classmethod
    def of_content(cls, config: Config, today: date) -> "Cutoffs":
        return cls._of(config, today, lambda kept: kept.text_days)

    @classmethod
    def of_figures(cls, config: Config, today: date) -> "Cutoffs":
        return cls._of(config, today, lambda kept: kept.figures_days)

    @classmethod
    def _of(
        cls, config: Config, today: date, days_of: Callable[[RetentionConfig], int | None]
    ) -> "Cutoffs":
        def cutoff(kept: RetentionConfig) -> datetime:
            days = days_of(kept)
            return datetime.combine(today - timedelta(days), time(), UTC) if days else NEVER

        default = cutoff(config.defaults.retention)
        own = {name: cutoff(app.retention) for name, app in config.apps.items()}
        return cls(default, {name: at for name, at in own.items() if at != default})

    def of_app(self, app: str) -> datetime:
        return self.by_app.get(app, self.default)

    @property
    def earliest(self) -> datetime:
        """What is older is due whatever its app."""
        return min([self.default, *self.by_app.values()])

    @property
    def latest(self) -> datetime:
        """What is newer is due for no app."""
        return max([self.default, *self.by_app.values()])

    def due(self, column: str, where: Where) -> str:
        """SQL for a table with an `app`: the time in `column` has passed that app's cutoff."""

        def before(moment: datetime) -> str:
            return f"{column} < {where.bind(moment, 'DateTime64(6)')}"

        cases = [f"app = {where.bind(app)} AND {before(at)}" for app, at in self.by_app.items()]
        named = where.bind(list(self.by_app), "Array(String)")
        cases.append(f"NOT has({named}, app) AND {before(self.default)}")
        return f"{before(self.latest)} AND ({' OR '.join(cases)})"
