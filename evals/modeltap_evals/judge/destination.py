"""Where the judge sends what it judges, and with which key."""

import re
import ssl
from dataclasses import dataclass
from urllib.parse import urlsplit

from modeltap.config import Config
from modeltap.config.judge import JudgeConfig
from modeltap.config.servers import BUILT_IN_UPSTREAMS, UpstreamConfig
from modeltap.errors import ModeltapError
from modeltap.models.providers import provider_of
from modeltap_evals.credentials import read_key, usual_variables

# Where a provider serves OpenAI's chat completions, if not under /v1.
_CHAT_PATHS = {
    "gcp.gemini": "/v1beta/openai",
    "azure.ai.openai": "/openai/v1",
    "azure.ai.inference": "/openai/v1",
    "groq": "/openai/v1",
    "openrouter": "/api/v1",
    "fireworks": "/inference/v1",
}


def judge_settings(config: Config) -> JudgeConfig:
    if config.judge is None:
        raise ModeltapError("No judge is set up: give modeltap.toml a [judge] upstream and model.")
    return config.judge


@dataclass(frozen=True)
class Destination:
    upstream: UpstreamConfig
    provider: str
    api: str
    key_variables: tuple[str, ...]

    @classmethod
    def of(cls, config: Config) -> "Destination":
        settings = judge_settings(config)
        upstream = config.upstreams.get(settings.upstream)
        if upstream is None:
            raise ModeltapError(
                f"judge.upstream is {settings.upstream}, but the upstreams are "
                f"{', '.join(config.upstreams)}; add yours under [upstreams.NAME]."
            )
        provider = provider_of(urlsplit(upstream.url).netloc, "")
        is_anthropic = "anthropic" in (settings.upstream, provider)
        api = settings.api or ("anthropic" if is_anthropic else "openai")
        is_built_in = settings.upstream in BUILT_IN_UPSTREAMS
        usual = usual_variables(provider_of("", settings.upstream)) if is_built_in else ()
        return cls(
            upstream, provider, api, (settings.api_key_env,) if settings.api_key_env else usual
        )

    @property
    def base_url(self) -> str:
        """As the SDK takes it. An upstream's URL may or may not hold the API's version."""
        url, path = self.upstream.url, urlsplit(self.upstream.url).path
        if self.api == "anthropic":
            return url.removesuffix("/v1")
        if re.search(r"/v\d\w*(/|$)", path):
            return (
                f"{url}/openai" if self.provider == "gcp.gemini" and "openai" not in path else url
            )
        return url + ("/v1" if path else _CHAT_PATHS.get(self.provider, "/v1"))

    def key(self) -> str | None:
        return read_key(self.key_variables, "The judge") if self.key_variables else None

    def trust(self) -> ssl.SSLContext | bool:
        """True where the SDK's own authorities are enough."""
        if self.upstream.ca_file is None:
            return True
        from modeltap.outbound import tls_context  # which loads aiohttp

        return tls_context(self.upstream.ca_file)
