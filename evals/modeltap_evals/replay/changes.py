"""Changes a provider's own request, in what a variant asks for and in nothing else."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from modeltap.dialects import Json, find_route
from modeltap.dialects.shapes import as_object, objects
from modeltap_evals.case import Request
from modeltap_evals.replay.answers import Failure
from modeltap_evals.replay.settings import Variant

RECORDED_SYSTEM = "{{recorded}}"
_MODEL_IN_PATH = re.compile(
    r"(?<=/models/)[^/]+(?=:\w+$)|(?<=/tunedModels/)[^/]+(?=:\w+$)|(?<=/endpoints/)[^/]+(?=:\w+$)"
    r"|(?<=/model/).+(?=/[\w-]+$)|(?<=/deployments/)[^/]+"
)


def changed(request: Request, variant: Variant) -> Request:
    if variant.model is not None:
        request = _with_model(request, variant.model)
    if variant.system is not None:
        request = _with_system(request, variant.system)
    if variant.tools is not None:
        if request.dialect.tools_field is None:
            raise Failure("unreplayable", f"{request.dialect.api} takes no tools.")
        request = replace(request, tools=variant.tools or None)
    if variant.parameters:
        request = replace(request, options=_with_parameters(request.options, variant.parameters))
    return request


def system_text(request: Request) -> str:
    if request.system is not None:
        return request.dialect.read_system(request.system).text
    opening = request.history[: _opening_length(request)]
    return "\n\n".join(request.dialect.read_message(item).text for item in opening)


def _with_model(request: Request, model: str) -> Request:
    path, mark, query = request.endpoint.path.partition("?")
    route = find_route("POST", path)
    if route and (route.model or route.deployment):
        name = quote(model.removeprefix("models/"), safe="@")
        path = _MODEL_IN_PATH.sub(name, path, count=1) + mark + query
        request = replace(request, endpoint=replace(request.endpoint, path=path))
        if "model" not in request.options:
            return request
    return replace(request, options=request.options | {"model": model})


def _with_system(request: Request, text: str) -> Request:
    text = text.replace(RECORDED_SYSTEM, system_text(request))
    api, blocks = request.dialect.api, objects(request.system)
    if api == "bedrock.invoke":
        api = _api_inside(request)
    opening = _opening_length(request) if request.system is None else 0
    if opening or api == "openai.chat":
        role = request.history[0]["role"] if opening else "system"
        history = [{"role": role, "content": text}, *request.history[opening:]]
        return replace(request, history=history)
    system: Any = text
    if api == "gemini.generate":
        system = as_object(request.system) | {"parts": [{"text": text}]}
    elif api == "bedrock.converse":
        system = [{"text": text}, *[block for block in blocks if "cachePoint" in block][-1:]]
    elif api == "anthropic.messages":
        # Without its cache mark, the new prompt would look dearer and slower than the old.
        if marks := [block["cache_control"] for block in blocks if "cache_control" in block]:
            system = [{"type": "text", "text": text, "cache_control": marks[-1]}]
    elif api != "openai.responses":
        raise Failure("unreplayable", f"This {api} request has no place for a system prompt.")
    return replace(request, system=system)


def _api_inside(request: Request) -> str:
    """Bedrock's InvokeModel carries each model's own format."""
    if not (request.history_is_list and request.history):
        return request.dialect.api
    if "anthropic_version" in request.options:
        return "anthropic.messages"
    blocks = objects(as_object(request.history[0]).get("content"))
    return "bedrock.converse" if blocks and "type" not in blocks[0] else "openai.chat"


def _opening_length(request: Request) -> int:
    """How many system messages the history begins with."""
    for place, item in enumerate(request.history):
        if as_object(item).get("role") not in ("system", "developer"):
            return place
    return len(request.history)


def _with_parameters(options: Json, parameters: Mapping[str, Any]) -> Json:
    for path, value in parameters.items():
        name, _, rest = path.partition(".")
        if rest and (value is not None or name in options):
            value = _with_parameters(as_object(options.get(name)), {rest: value})
        options = options | {name: value}
        if value is None:
            del options[name]
    return options
