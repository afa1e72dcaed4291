"""The variables through which SDKs and coding agents find each built-in upstream."""

from typing import NamedTuple


class BaseUrl(NamedTuple):
    variable: str
    upstream: str
    suffix: str  # what the SDK expects the base URL to end with


BASE_URLS = (
    BaseUrl("ANTHROPIC_BASE_URL", "anthropic", ""),
    BaseUrl("OPENAI_BASE_URL", "openai", "/v1"),
    BaseUrl("GOOGLE_GEMINI_BASE_URL", "gemini", ""),
)
