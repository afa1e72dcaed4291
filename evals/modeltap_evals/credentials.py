"""The API keys with which the judge and replay call a provider."""

import os
from urllib.parse import urlsplit

from modeltap.errors import ModeltapError
from modeltap.models.providers import provider_of
from modeltap.network import is_loopback

# Others go by their provider's name, as GROQ_API_KEY does.
_KEY_VARIABLES = {
    "aws.bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    "azure.ai.inference": ("AZURE_OPENAI_API_KEY",),
    "azure.ai.openai": ("AZURE_OPENAI_API_KEY",),
    "gcp.gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "gcp.vertex_ai": ("CLOUDSDK_AUTH_ACCESS_TOKEN",),
    "mistral_ai": ("MISTRAL_API_KEY",),
    "x_ai": ("XAI_API_KEY",),
}
_BASE_URL_VARIABLES = {"gcp.gemini": "GOOGLE_GEMINI_BASE_URL"}


def usual_variables(provider: str) -> tuple[str, ...]:
    return _KEY_VARIABLES.get(provider, (f"{provider.upper()}_API_KEY",))


def may_have_usual_key(url: str, provider: str) -> bool:
    """Speaking a provider's API earns no host that provider's key."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if is_loopback(host) or (parts.scheme == "https" and provider_of(host, "") == provider):
        return True
    # The provider's SDK sends the key there anyway.
    variable = _BASE_URL_VARIABLES.get(provider, f"{provider.upper()}_BASE_URL")
    base = os.environ.get(variable, "").strip()
    return f"{base}/".lower().startswith(f"{parts.scheme}://{parts.netloc}/".lower())


def read_key(variables: tuple[str, ...], needed_by: str | None) -> str:
    """The first that is set; empty where none is, and nobody needs it."""
    key = next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")
    if needed_by and not key:
        raise ModeltapError(f"{needed_by} needs an API key in {variables[0]}, which is not set.")
    if not (key.isascii() and key.isprintable()):
        raise ModeltapError(f"{variables[0]} holds characters that no API key has.")
    return key
