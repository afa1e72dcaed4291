"""What start-up says: the lines to paste, and what is kept where."""

from pathlib import Path
from urllib.parse import urlsplit

from modeltap.config import Config
from modeltap.config.servers import BUILT_IN_UPSTREAMS
from modeltap_cli.base_urls import BASE_URLS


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


def keeping_lines(config: Config, data_dir: Path, *, has_store: bool) -> list[str]:
    is_default_full = config.defaults.content == "full"
    unlike = [name for name, app in config.apps.items() if app.content != config.defaults.content]
    exceptions = f" (except for {', '.join(unlike)})" if unlike else ""
    if is_default_full:
        what = f"Prompts and replies are kept{exceptions}, with keys masked"
    else:
        what = f"Figures are kept, but no message text{exceptions}"
    if not has_store:
        return [f"{what}. They wait in {data_dir} until the collector has them."]
    server = urlsplit(config.store.url or "")
    where = f"ClickHouse at {server.netloc.rpartition('@')[2]}" if server.netloc else str(data_dir)
    return [f"{what}, in {where}. Nothing expires."]
