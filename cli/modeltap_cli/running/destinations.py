"""Where a command's calls would have gone without modeltap."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from modeltap.config.servers import BUILT_IN_UPSTREAMS
from modeltap.errors import ModeltapError
from modeltap_cli.base_urls import BASE_URLS

# Variables with no default, by upstream name. They are followed only where they are set.
OTHER_VARIABLES = {
    "OPENAI_API_BASE": "openai",
    "ANTHROPIC_API_BASE": "anthropic",
    "ANTHROPIC_API_URL": "anthropic",
    "AZURE_OPENAI_ENDPOINT": "azure",
    "GOOGLE_VERTEX_BASE_URL": "vertex",
    "ANTHROPIC_VERTEX_BASE_URL": "vertex",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "bedrock",
    "ANTHROPIC_BEDROCK_BASE_URL": "bedrock",
}
# Some clients prefer the first variable to these, so setting it could divert their keys.
_OUTRANKED = {
    "OPENAI_BASE_URL": ("OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT"),
    "ANTHROPIC_BASE_URL": ("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
}
_DOTENV_FILES = (".env", ".env.local", ".env.development", ".env.production", ".gemini/.env")
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*["']?([^\s"'#]+)""", re.M)


class Destination(NamedTuple):
    setting: str  # a variable, or a key of Codex's configuration
    upstream: str
    url: str
    is_default: bool = False  # nothing was set, and `url` is the provider's own


def default_destination(variable: str) -> Destination:
    [base] = [base for base in BASE_URLS if base.variable == variable]
    url = BUILT_IN_UPSTREAMS[base.upstream] + base.suffix
    return Destination(variable, base.upstream, url, is_default=True)


def destinations(
    environment: Mapping[str, str], command: Sequence[str], notes: list[str]
) -> Iterator[Destination]:
    given = {name: value.strip() for name, value in environment.items() if value.strip()}
    in_files = _dotenv_settings(command)
    if profile := _anthropic_profile(given):
        in_files.setdefault("ANTHROPIC_BASE_URL", []).append(profile)
    for variable, upstream, _ in BASE_URLS:
        if variable in given:
            yield Destination(variable, upstream, given[variable])
            continue
        default = default_destination(variable)
        outranked = [name for name in _OUTRANKED.get(variable, ()) if name in given | in_files]
        if outranked:
            notes.append(
                f"{variable} stays unset, since it would outrank {outranked[0]}. "
                f"To record calls to {default.url} too, export it."
            )
            continue
        for path, url in in_files.get(variable, ()):
            if url.rstrip("/") != default.url:
                # A variable that is set outranks the file, but the command may never read it.
                raise ModeltapError(
                    f"{path} sets a base URL, and modeltap cannot tell whether the command reads "
                    f"that file: export {variable} with the URL that you mean, and run this again."
                )
        yield default
    for variable, upstream in OTHER_VARIABLES.items():
        if variable not in given:
            if variable in in_files:
                path = in_files[variable][0][0]
                notes.append(f"Calls through {variable} in {path} are recorded if you export it.")
        elif upstream == "bedrock" and "AWS_BEARER_TOKEN_BEDROCK" not in given:
            notes.append(f"{variable} is left alone: a signed request cannot pass a proxy.")
        else:
            yield Destination(variable, upstream, given[variable])


def _anthropic_profile(given: Mapping[str, str]) -> tuple[Path, str] | None:
    """The Anthropic SDKs' active profile and its base URL, if it has one."""
    folder = Path(given.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config/anthropic")
    name = given.get("ANTHROPIC_PROFILE")
    with suppress(OSError, ValueError):
        name = name or (folder / "active_config").read_text().strip()
    path = folder / "configs" / f"{name or 'default'}.json"
    with suppress(OSError, ValueError, AttributeError):
        if url := json.loads(path.read_bytes()).get("base_url"):
            return path, str(url)
    return None


def _dotenv_settings(command: Sequence[str]) -> dict[str, list[tuple[Path, str]]]:
    """What the .env files that the command might load say, by variable."""
    found: dict[str, list[tuple[Path, str]]] = {}
    for path in dict.fromkeys(_dotenv_paths(command)):
        with suppress(OSError, ValueError):
            if path.is_file():
                text = path.read_text(encoding="utf-8-sig", errors="replace")
                for name, value in _ASSIGNMENT.findall(text):
                    found.setdefault(name, []).append((path, value))
    return found


def _dotenv_paths(command: Sequence[str]) -> Iterator[Path]:
    starts = [Path.cwd()]
    for argument in command[1:] if "/" not in command[0] else command:
        with suppress(OSError, ValueError):
            if (path := Path(argument.removeprefix("--env-file=")).absolute()).is_file():
                starts.append(path.parent)
                if ".env" in path.name:
                    yield path
    for start in starts:
        yield from (folder / name for folder in (start, *start.parents) for name in _DOTENV_FILES)
