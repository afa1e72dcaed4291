"""Takes a model's name apart, so that spellings of one model compare equal and others do not."""

import re
from typing import NamedTuple

MAX_NAME_LENGTH = 256
STAGE_WORDS = frozenset({"preview", "exp"})

# Names that stand for whatever their owner put behind them.
_OPAQUE = re.compile(
    r"^arn:[^/]*:(?!foundation-model/|inference-profile/)[\w-]+/"
    r"|(?:^|/)endpoints/|^@preset/|^(?:openrouter/)?(?:auto|free|default|model-router)(?::\w+)?$"
)
_FINE_TUNE = re.compile(r"(?:^|/)ft:|[.:]ft-|^tunedmodels/")
_WEIGHTS_FILE = re.compile(r"(?:-\d{5}-of-\d{5})?\.(?:gguf|bin|safetensors|llamafile)$")
# These choose a route, a mode or a context window for the same model.
_ROUTING = re.compile(
    r"(?::(?:free|nitro|floor|online|exacto|extended|thinking|fastest|cheapest|cerebras|groq"
    r"|fireworks-ai|nebius|novita|sambanova|together)|\[1m\]|-maas)+$"
)
_NOT_OWNERS = frozenset({"models", "azure", "bedrock", "vertexai", "ollama", "hostedvllm"})
_BEDROCK = re.compile(r"(?:[a-z-]{2,7}\.)?(?P<vendor>[a-z]+|ai21)\.(?=[a-z])")
_BEDROCK_REVISION = re.compile(r"-(?:v|(?=\d+:))(\d+)(?::(\d+))?(?::\w+)?$")
_REVISION = re.compile(r"-v(\d+)(?=$|@)")
_QUANTISATION = re.compile(
    r"[-_.:](?:ud-)?(i?q\d(?:_[a-z0-9]{1,3}){0,2}|(?:mx|nv)?fp\d+|b?f(?:16|32)|int[48]|awq|gptq|\dbit)"
    r"(?![a-z0-9])"
)
_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_SNAPSHOT = re.compile(
    rf"[-_@:](20\d\d-?{_MONTH}-?{_DAY}|{_MONTH}-20\d\d|{_MONTH}-?{_DAY}|[23]\d{_MONTH}|00\d)"
    r"(?![a-z0-9.])"
)
# A size such as 70b, 0.6b or 8x7b is one word; elsewhere letters and digits part.
_TOKEN = re.compile(r"(?:\d+x)?\d+(?:\.\d+)?[bmk](?![a-z])|\d+|[^\W\d_]+")
_PACKAGING = frozenset(
    {"anthropic", "cohere", "databricks", "gguf", "google", "meta", "openai", "v", "zai"}
)


class ModelName(NamedTuple):
    words: frozenset[str]  # in any order: claude-4.5-haiku is claude-haiku-4-5
    version: tuple[str, ...] = ()
    snapshot: str = ""
    revision: str = ""  # the v2 of text-embedding-ada-002-v2
    quantisation: str = ""
    owner: str = ""  # the folder before the name, as in meta-llama/…
    floating: bool = False  # "latest"
    opaque: bool = False  # says nothing of the model, as a router's name does

    @property
    def sizes(self) -> frozenset[str]:
        """Counts of parameters, which only open-weight models carry."""
        return frozenset(word for word in self.words if word[0].isdigit() and word[-1] == "b")


def parse_name(name: str) -> ModelName:
    if len(name) > MAX_NAME_LENGTH:
        return ModelName(frozenset([name]))
    name = name.strip().lower()
    if _OPAQUE.search(name):
        return ModelName(frozenset([name]), opaque=True)
    if fine_tune := _FINE_TUNE.search(name):
        # Every character of a fine-tune's id counts.
        return ModelName(frozenset([name[name.rfind("/", 0, fine_tune.end()) + 1 :]]))

    owner, name = _split_owner(name)
    name, revision = _split_revision(_ROUTING.sub("", name))
    name, quantisation = _take(_QUANTISATION, name)
    name, snapshot = _take(_SNAPSHOT, name)
    # Azure and Fireworks allow no dot in a name.
    name = re.sub(r"(?<=\d)p(?=\d)", ".", name.replace("gpt-35", "gpt-3.5"))
    if "claude" in name:
        name = re.sub(r"-\d+k\b", "", name)  # Bedrock reports the context window
    tokens = _TOKEN.findall(name.replace("+", "-plus"))
    version = [token for token in tokens if token.isdigit()]
    while version[1:] and version[-1] == "0":
        version.pop()
    words = frozenset(token for token in tokens if not token.isdigit())
    return ModelName(
        words - _PACKAGING - {"latest"} or words,
        tuple(version),
        snapshot.replace("-", ""),
        revision,
        quantisation,
        owner,
        floating="latest" in words,
    )


def _split_owner(name: str) -> tuple[str, str]:
    name, is_file = _WEIGHTS_FILE.subn("", name)
    *folders, name = name.replace("\\", "/").rstrip("/").split("/")
    is_repository = len(folders) == 1 and not is_file and not folders[0].startswith("arn:")
    owner = re.sub(r"[\W_]", "", folders[0]) if is_repository else ""
    return "" if owner in _NOT_OWNERS else owner, name


def _split_revision(name: str) -> tuple[str, str]:
    """Also removes the region and vendor that Bedrock puts first."""
    if bedrock := _BEDROCK.match(name):
        # deepseek.r1 is the one id whose vendor is part of the model's name.
        name = name[bedrock.start("vendor") if bedrock["vendor"] == "deepseek" else bedrock.end() :]
        if (revision := _BEDROCK_REVISION.search(name)) and bedrock["vendor"] != "deepseek":
            return name[: revision.start()], f"{revision[1]}.{revision[2] or 0}".removesuffix(".0")
        name = name.removesuffix("-v1:0")
    # In a name with no other number, as in deepseek-v3, this is the version itself.
    if (revision := _REVISION.search(name)) and re.search(r"\d", name[: revision.start()]):
        return _take(_REVISION, name)
    return name, ""


def _take(pattern: re.Pattern[str], name: str) -> tuple[str, str]:
    """The name without the pattern's first match, and that match's group."""
    found = pattern.search(name)
    return (name[: found.start()] + name[found.end() :], found[1]) if found else (name, "")
