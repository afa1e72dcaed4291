"""Codex ignores OPENAI_BASE_URL. It takes its base URL from its own settings, or from -c."""

import json
import re
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from modeltap.config.settings import merged
from modeltap.errors import ModeltapError
from modeltap_cli.running.destinations import Destination, default_destination

_SETTING = "openai_base_url"
_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_KEY_LOGIN = re.compile(r"^(?:API key configured|Logged in using an API key)", re.MULTILINE)
_CHOOSES_PROVIDER = re.compile(
    r"-p.*|--(?:profile|oss|local-provider|ignore-user-config|remote)(?:=.*)?"
    r"|(?:-c=?|--config=)?\s*(?:model_provider|openai_base_url|chatgpt_base_url|profile)\S*\s*=.*",
    re.DOTALL,
)


def is_codex(command: Sequence[str]) -> bool:
    return Path(command[0]).name == "codex"


def codex_destination(command: Sequence[str], environment: Mapping[str, str]) -> Destination:
    home = Path(environment.get("CODEX_HOME") or Path.home() / ".codex")
    settings = merged(_read(_SYSTEM_CONFIG), _read(home / "config.toml"))
    if "profile" in settings or any(map(_CHOOSES_PROVIDER.fullmatch, command[1:])):
        raise _unsure("a profile or an option chooses its provider")
    provider = str(settings.get("model_provider", "openai"))
    if provider != "openai":
        url = settings.get("model_providers", {}).get(provider, {}).get("base_url")
        if not url or not re.fullmatch(r"[A-Za-z0-9][\w-]*", provider, re.ASCII):
            raise _unsure(f"its provider {provider} has no plain name and base_url")
        return Destination(f"model_providers.{provider}.base_url", provider, str(url))
    if settings.get(_SETTING):
        return Destination(_SETTING, "openai", str(settings[_SETTING]))
    if environment.get("OPENAI_BASE_URL"):
        raise _unsure("OPENAI_BASE_URL is set, which only its older versions follow")
    # Only `codex exec` takes CODEX_API_KEY in place of the login.
    has_key = environment.get("CODEX_API_KEY") and {"exec", "e"} & set(command[1:2])
    login = "" if has_key else _login(command[0])
    if "Logged in using ChatGPT" in login:
        return Destination(_SETTING, "chatgpt", _CHATGPT_URL)
    if has_key or _KEY_LOGIN.search(login):
        return default_destination("OPENAI_BASE_URL")._replace(setting=_SETTING)
    raise _unsure("it is logged in with neither ChatGPT nor an OpenAI key")


def with_setting(command: Sequence[str], setting: str, url: str) -> list[str]:
    """A -c after a subcommand can displace those before it, so ours goes beside the last."""
    options = command[: command.index("--")] if "--" in command else command
    own = [n for n, word in enumerate(options) if n and re.match(r"-c|--config(?:=|$)", word)]
    place = own[-1] if own else 1
    return [*command[:place], "-c", f"{setting}={json.dumps(url)}", *command[place:]]


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        raise _unsure(f"{path} cannot be read") from None


def _login(program: str) -> str:
    try:
        said = subprocess.run(
            [program, "login", "status"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired):
        raise _unsure("`codex login status` could not be run") from None
    return (said.stdout + said.stderr).decode(errors="replace") if said.returncode == 0 else ""


def _unsure(reason: str) -> ModeltapError:
    return ModeltapError(
        f"modeltap cannot tell where Codex would send its key, because {reason}: point "
        "openai_base_url or the provider's base_url at `modeltap serve`, and run codex directly."
    )
