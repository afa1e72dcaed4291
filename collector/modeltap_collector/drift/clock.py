"""The detectors' hour numbers, which count from a Monday, and the times that they stand for."""

from datetime import UTC, datetime, timedelta

_MONDAY = datetime(1969, 12, 29, tzinfo=UTC)
HOUR = timedelta(hours=1)


def hour_of(moment: datetime) -> int:
    return (moment - _MONDAY) // HOUR


def time_of(hour: int) -> datetime:
    return _MONDAY + int(hour) * HOUR


def hour_sql(column: str) -> str:
    return (
        f"(intDiv(toInt64(toDateTime({column})), 3600) + {hour_of(datetime.fromtimestamp(0, UTC))})"
    )
