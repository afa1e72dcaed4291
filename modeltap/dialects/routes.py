"""Which dialect a request speaks, by its method and path."""

import re
from urllib.parse import unquote

from modeltap.dialects.anthropic import MESSAGES
from modeltap.dialects.base import Dialect, Route
from modeltap.dialects.bedrock_converse import CONVERSE
from modeltap.dialects.bedrock_invoke import INVOKE, INVOKE_EMBEDDINGS
from modeltap.dialects.embeddings import GEMINI_EMBEDDINGS, OPENAI_EMBEDDINGS
from modeltap.dialects.gemini import CODE_ASSIST, CODE_ASSIST_STREAMED, GENERATE, GENERATE_STREAMED
from modeltap.dialects.openai_chat import CHAT, COMPLETIONS
from modeltap.dialects.openai_responses import RESPONSES
from modeltap.dialects.otel import OTEL

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        *(MESSAGES, CHAT, COMPLETIONS, RESPONSES, OPENAI_EMBEDDINGS),
        *(GENERATE, GENERATE_STREAMED, CODE_ASSIST, CODE_ASSIST_STREAMED, GEMINI_EMBEDDINGS),
        *(CONVERSE, INVOKE, INVOKE_EMBEDDINGS),
        OTEL,
    )
}

_BY_ENDING: dict[str, Dialect] = {
    "/chat/completions": CHAT,
    "/completions": COMPLETIONS,
    "/responses": RESPONSES,
    "/embeddings": OPENAI_EMBEDDINGS,
    "/v1/messages": MESSAGES,
}
_GOOGLE_METHODS: dict[str, Dialect] = {
    "generateContent": GENERATE,
    "streamGenerateContent": GENERATE_STREAMED,
    "embedContent": GEMINI_EMBEDDINGS,
    "batchEmbedContents": GEMINI_EMBEDDINGS,
}
_BEDROCK_ACTIONS = ("converse", "converse-stream", "invoke", "invoke-with-response-stream")
_GOOGLE = re.compile(r"/(models|tunedModels|endpoints)/([^/]+):(\w+)$")
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")


def dialect_named(name: str) -> Dialect:
    """Raises `KeyError` for a name that no dialect has."""
    return DIALECTS[name]


def find_route(method: str, path: str) -> Route | None:
    """The route of an upstream's whole path, without its query; None unless it is inference."""
    if method != "POST":
        return None
    path = "/" + unquote(path).strip("/")
    resource, _, action = path.rpartition("/")
    if action in _BEDROCK_ACTIONS and (model := resource.partition("/model/")[2]):
        return _bedrock_route(model, action)
    if match := _GOOGLE.search(path):
        return _google_route(path, *match.groups())
    if path.endswith("/v1internal:generateContent"):
        return Route(CODE_ASSIST)
    if path.endswith("/v1internal:streamGenerateContent"):
        return Route(CODE_ASSIST_STREAMED, stream=True)
    for ending, dialect in _BY_ENDING.items():
        if path.endswith(ending):
            deployment = _DEPLOYMENT.search(path)
            return Route(dialect, deployment=deployment[1] if deployment else None)
    return None


def _bedrock_route(model: str, action: str) -> Route:
    dialect: Dialect = CONVERSE
    if action.startswith("invoke"):
        dialect = INVOKE_EMBEDDINGS if "embed" in model or "rerank" in model else INVOKE
    fallbacks = ("*",) if "prompt-router/" in model else ()
    return Route(dialect, model, stream=action.endswith("stream"), fallbacks=fallbacks)


def _google_route(path: str, collection: str, model: str, method: str) -> Route | None:
    dialect = _GOOGLE_METHODS.get(method)
    if method == "predict" and "embedding" in model:
        dialect = GEMINI_EMBEDDINGS
    elif method in ("rawPredict", "streamRawPredict"):
        if "/publishers/anthropic/" in path and model != "count-tokens":
            dialect = MESSAGES
        elif "/publishers/mistralai/" in path and "ocr" not in model:
            dialect = CHAT
    if dialect is None:
        return None
    # An endpoint or a tuned model has a name of its owner's choosing, as a deployment has.
    deployment = None if collection == "models" else model
    return Route(dialect, model, deployment, stream=method.startswith("stream"))
