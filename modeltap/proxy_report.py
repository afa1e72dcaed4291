"""What a proxy tells its collector about itself, for `modeltap doctor` and `modeltap run`."""

from datetime import datetime

from msgspec import Struct

REPORT_SECONDS = 5


class ProxyReport(Struct):
    machine: str
    url: str  # as that machine reaches it
    upstreams: dict[str, str]
    needs_token: bool
    dropped: int = 0
    spool_bytes: int = 0
    spool_age_seconds: float | None = None  # of its oldest segment; 0 where it has none
    config_refused: bool = False
    seen_at: datetime | None = None  # set by the collector
