"""`[export]`: forwards spans and scores to an OTLP endpoint."""

from pydantic import Field

from modeltap.config.section import Section
from modeltap.config.servers import BaseUrl


class ExportConfig(Section):
    url: BaseUrl  # OTLP/HTTP, with or without /v1/traces
    headers: dict[str, str] = Field(default={}, repr=False)  # besides OTEL_EXPORTER_OTLP_HEADERS
    content: bool = False  # messages, and any other text of users
    # Leave this off where applications already send their spans to the same backend.
    received_spans: bool = True
