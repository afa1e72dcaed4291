"""Declares JSON routes: a synchronous function from a pydantic model to a msgspec struct."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self, TypeVar, get_type_hints

import msgspec
from aiohttp import web
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from modeltap.errors import reason_of
from modeltap.tokens import Grant
from modeltap_collector.store import limited_to

Handler = TypeVar("Handler", bound=Callable[..., Any])

GRANT = web.RequestKey("grant", Grant)
VISIBLE_APPS = web.RequestKey("visible_apps", tuple[str, ...])  # set where rows are filtered
MAX_JSON_BODY = 16 << 20
_AGE = re.compile(r"-?(\d{1,9}(?:\.\d+)?) ?([smhdw])", re.IGNORECASE)
# As Unix time, these would be in the 1970s.
_DATE_IN_DIGITS = re.compile(r"20\d\d(?:\d\d|\d{4}|\d{8})?")
_HOW_TO_GIVE_TIME = "give a time such as 2026-03-01T14:00Z, or an age such as 30m"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LAST_YEAR = 2299  # DateTime64's


class ApiError(Exception):
    """Answers the request with `status` and {"error": message}."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Arguments(BaseModel):
    """A route's path and query parameters, with its JSON body if it has one."""

    # A route's validator is built at its first request, so that the collector starts sooner.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _age_as_time(value: Any) -> Any:
    if isinstance(value, str | int) and _DATE_IN_DIGITS.fullmatch(str(value).strip()):
        raise ValueError(_HOW_TO_GIVE_TIME)
    if not isinstance(value, str):
        return value
    if age := _AGE.fullmatch(value.strip()):
        seconds = float(age[1]) * _UNITS[age[2].lower()]
        return datetime.now(UTC) - timedelta(seconds=min(seconds, 50 * 365 * 86400))
    # An offset's "+" arrives as a space when the URL is typed by hand.
    return re.sub(r"(:\d\d(?:[.,]\d+)?) (?=\d\d:?\d\d$)", r"\1+", value.strip())


def _readable(value: Any, read: ValidatorFunctionWrapHandler) -> Any:
    try:
        return read(value)
    except ValidationError:
        raise ValueError(_HOW_TO_GIVE_TIME) from None


def _aware(moment: datetime) -> datetime:
    if not 1970 <= moment.year < _LAST_YEAR:
        raise ValueError(f"the year must be from 1970 to {_LAST_YEAR - 1}")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_MOMENT_SCHEMA = {
    "type": "string",
    "description": "RFC 3339 (UTC unless it says), Unix seconds or milliseconds, or an age.",
    "examples": ["30m"],
}
Moment = Annotated[
    datetime,
    WrapValidator(_readable),
    BeforeValidator(_age_as_time),
    AfterValidator(_aware),
    WithJsonSchema(_MOMENT_SCHEMA),
]


def require_order(since: datetime, until: datetime) -> None:
    if since >= until:
        raise ApiError(400, "since must be before until.")


class Period(Arguments):
    since: Moment | None = None
    until: Moment | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since != self.until:  # a list may be of no time
            require_order(self.since, self.until)
        return self


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    function: Callable[..., Any]
    arguments: type[Arguments] | None
    answer: Any


class Api:
    def __init__(self) -> None:
        self.endpoints: list[Endpoint] = []
        self.routes = web.RouteTableDef()  # takes plain aiohttp handlers too

    def get(self, path: str) -> Callable[[Handler], Handler]:
        return lambda function: self._add("GET", path, function)

    def post(self, path: str) -> Callable[[Handler], Handler]:
        return lambda function: self._add("POST", path, function)

    def _add(self, method: str, path: str, function: Handler) -> Handler:
        hints = get_type_hints(function)
        arguments = next((hints[name] for name in inspect.signature(function).parameters), None)
        endpoint = Endpoint(method, path, function, arguments, hints["return"])
        self.endpoints.append(endpoint)
        self.routes.route(method, path)(_handler(endpoint))
        return function


def json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=_encode(value), status=status, content_type="application/json")


def _handler(endpoint: Endpoint) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    def answer(request: web.Request, given: dict[str, Any], body: bytes) -> web.StreamResponse:
        arguments = [_validated(endpoint.arguments, given, body)] if endpoint.arguments else []
        app = getattr(arguments[0], "app", None) if arguments else None
        if app is not None and not request[GRANT].covers(app):
            raise ApiError(403, request[GRANT].app_refusal())
        with limited_to(request.get(VISIBLE_APPS)):
            result = endpoint.function(*arguments)
        return result if isinstance(result, web.StreamResponse) else json_response(result)

    async def handle(request: web.Request) -> web.StreamResponse:
        # An empty value, as a blank form field sends, is no value.
        given = {name: value for name, value in request.query.items() if value}
        body = await request.clone(client_max_size=MAX_JSON_BODY).read()
        return await asyncio.to_thread(answer, request, given | dict(request.match_info), body)

    return handle


def _validated(model: type[Arguments], given: dict[str, Any], body: bytes) -> Arguments:
    try:
        fields = msgspec.json.decode(body, type=dict[str, Any]) if body else {}
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The body must be a JSON object: {error}.") from None
    try:
        return model.model_validate(fields | given)
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
            known = ", ".join(model.model_fields)
            raise ApiError(400, f"Unknown parameter {name}; this route takes {known}.") from None
        reason = reason_of(fault)
        raise ApiError(400, f"{name}: {reason}." if name else f"{reason}.") from None


def _model_as_json(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} is not JSON")


_encode = msgspec.json.Encoder(enc_hook=_model_as_json).encode
