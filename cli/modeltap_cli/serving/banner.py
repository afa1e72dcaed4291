"""What start-up says: the lines to paste, and what is kept where."""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from modeltap.config import Config
from modeltap.config.servers import BUILT_IN_UPSTREAMS
from modeltap_cli.base_urls import BASE_URLS

if TYPE_CHECKING:
    from modeltap.privacy.content_policy import ContentPolicy


def proxy_lines(config: Config, proxy_url: str, needs_token: bool) -> list[str]:
    lines = [f"The proxy is on {proxy_url}. Point your application at it:", ""]
    lines += [f"  export {b.variable}={proxy_url}/{b.upstream}{b.suffix}" for b in BASE_URLS]
    others = [
        f"  {proxy_url}/{name} forwards to {urlsplit(upstream.url).netloc}"
        for name, upstream in config.upstreams.items()
        if BUILT_IN_UPSTREAMS.get(name) != upstream.url
    ]
    lines += ["", *others, ""] if others else [""]
    lines.append(f"To name the application, use {proxy_url}/app/NAME/... instead.")
    if needs_token:
        lines.append("Callers must send the token in the header x-modeltap-token.")
    return lines


def keeping_line(config: Config, data_dir: Path, *, has_store: bool) -> str:
    policy = config.defaults.policy
    unlike = [f"{n}: {_kept(app.policy)}" for n, app in config.apps.items() if app.policy != policy]
    exceptions = f" ({'; '.join(unlike)})" if unlike else ""
    if policy.keeps_any:
        some = "" if policy.keeps_all else f" of {policy.share * 100:g}% of conversations"
        masked = "keys and personal data" if policy.masker else "keys"
        what = f"Prompts and replies{some} are kept{exceptions}, with {masked} masked"
    else:
        what = f"Figures are kept, but no message text{exceptions}"
    if not has_store:
        return f"{what}. They wait in {data_dir} until the collector has them."
    server = urlsplit(config.store.url or "")
    where = f"ClickHouse at {server.netloc.rpartition('@')[2]}" if server.netloc else str(data_dir)
    limits = [app.retention for app in (config.defaults, *config.apps.values())]
    expires = any(limit.text_days for limit in limits)
    until = "They expire as `modeltap retention` shows" if expires else "Nothing expires"
    return f"{what}, in {where}. {until}."


def _kept(policy: "ContentPolicy") -> str:
    if not policy.keeps_any:
        return "no text"
    sample = "" if policy.keeps_all else f"{policy.share * 100:g}% of conversations, "
    return sample + ("personal data masked" if policy.masker else "whole")
