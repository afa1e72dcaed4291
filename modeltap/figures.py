"""Figures as people read them. What is unknown says so, and what is tiny never reads as zero."""

from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal, localcontext

UNKNOWN = "unknown"


def _rounded(number: float, spec: str) -> str:
    """Halves go up, as on the pages. A float's own format would make 0.0015 of 0.00155."""
    with localcontext(rounding=ROUND_HALF_UP):
        return format(Decimal(str(float(number))), spec)


def count(number: float | None) -> str:
    return UNKNOWN if number is None else _rounded(number, ",.0f")


def amount(number: float) -> str:
    """A score or another plain number: three significant digits at least."""
    return count(number) if abs(number) >= 100 else f"{float(_rounded(number, '.3g')):g}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else _rounded(share, ".1%")


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def cost(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if usd == 0:
        return "$0"
    places = max(2, 1 - Decimal(_rounded(usd, ".1e")).adjusted())  # two significant digits at least
    return f"${_rounded(usd, f',.{places}f')}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if 0 < seconds < 0.001:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{count(seconds * 1000)} ms"
    if seconds < 59.95:
        return f"{_rounded(seconds, '.1f')} s"
    minutes, rest = divmod(int(seconds + 0.5), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours < 48 else f"{hours // 24} d {hours % 24} h"


def size(length: float | None) -> str:
    if length is None:
        return UNKNOWN
    for unit in ("B", "kB", "MB", "GB"):
        if length < 999.5:
            return f"{length:.3g} {unit}"
        length /= 1000
    return f"{length:,.1f} TB"


def moment(when: datetime | str | None, pattern: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    """A datetime or RFC 3339 text, in the local time zone."""
    if when is None:
        return UNKNOWN
    parsed = datetime.fromisoformat(when) if isinstance(when, str) else when
    return parsed.astimezone().strftime(pattern)
