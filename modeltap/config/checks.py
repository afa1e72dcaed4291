"""`[[apps.APP.checks]]`, and the checks of a dataset's case."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from modeltap.config.section import ANY_CASE, ONE_OR_MORE, Positive, Section, beside_config
from modeltap.errors import ModeltapError
from modeltap.patterns import Pattern
from modeltap.user_code import load_function

PersonalKind = Literal["email", "phone", "card", "iban", "ssn", "ip_address"]
Term = Annotated[str, Field(pattern=r"\S", max_length=1000)]
_SOME = Field(min_length=1)


class _Check(Section):
    name: str = Field(min_length=1, max_length=100)
    enforce: bool = False

    @cached_property
    def series(self) -> str:
        """Changes with any setting that could change a score."""
        settings = self.model_dump_json(exclude={"enforce"}, exclude_defaults=True)
        return hashlib.sha256(settings.encode()).hexdigest()[:8]


class Scan(_Check):
    """Looks for what must not be there, in all of a reply that reaches the caller."""

    reasoning: bool = True  # False: leave the model's thinking out


class GroundedIds(Scan):
    kind: Literal["grounded_ids"]
    pattern: Pattern


class ForbiddenTerms(Scan):
    kind: Literal["forbidden_terms"]
    terms: Annotated[tuple[Term, ...], ONE_OR_MORE] = ()
    pattern: Pattern | None = None

    @model_validator(mode="after")
    def _forbids_something(self) -> "ForbiddenTerms":
        if not (self.terms or self.pattern):
            raise ValueError("give terms or a pattern")
        return self


class PersonalData(Scan):
    kind: Literal["personal_data"]
    kinds: Annotated[tuple[Annotated[PersonalKind, ANY_CASE], ...], _SOME, ONE_OR_MORE] = get_args(
        PersonalKind
    )
    allow: Annotated[tuple[str, ...], ONE_OR_MORE] = ()  # such as your own support address
    allow_from_request: bool = False


class GroundedNumbers(_Check):
    kind: Literal["grounded_numbers"]


class MustMention(_Check):
    kind: Literal["must_mention"]
    terms: Annotated[
        tuple[Term | tuple[Term, ...], ...], _SOME, ONE_OR_MORE
    ]  # a list: any of these


class JsonSchema(_Check):
    kind: Literal["json_schema"]
    json_schema: dict[str, Any] = Field(alias="schema")  # given as a table, JSON, or a file's path

    @field_validator("json_schema", mode="before")
    @classmethod
    def _loaded(cls, schema: Any, info: ValidationInfo) -> Any:
        from modeltap.checks.structure import validator_of

        try:
            if isinstance(schema, str) and not schema.lstrip().startswith("{"):
                schema = beside_config(Path(schema), info).read_text(encoding="utf-8-sig")
            schema = json.loads(schema) if isinstance(schema, str) else schema
            validator_of(json.dumps(schema))
        except OSError as error:
            raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None
        except (ValueError, TypeError) as error:
            raise ValueError(f"not a JSON Schema: {str(error).splitlines()[0]}") from None
        return schema


class ToolArguments(_Check):
    kind: Literal["tool_arguments"]


class PythonCheck(_Check):
    kind: Literal["python"]
    function: str
    timeout_seconds: Positive = 5

    @field_validator("function")
    @classmethod
    def _loads(cls, function: str, info: ValidationInfo) -> str:
        place, _, attribute = function.rpartition(":")
        if place.endswith(".py"):
            function = f"{beside_config(Path(place), info)}:{attribute}"
        try:
            load_function(function)
        except ModeltapError as error:
            raise ValueError(str(error)) from None
        return function


_Kinds = (
    GroundedIds
    | ForbiddenTerms
    | PersonalData
    | GroundedNumbers
    | MustMention
    | JsonSchema
    | ToolArguments
    | PythonCheck
)
KINDS = [get_args(table.model_fields["kind"].annotation)[0] for table in get_args(_Kinds)]


def _with_known_kind(check: Any) -> Any:
    if not isinstance(check, dict):
        return check
    kind = str(check.get("kind", "")).strip().lower().replace("-", "_")
    if kind == "judge":
        raise ValueError("a judge can never be a check or a guard; set it up in [apps.APP.judge]")
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}")
    return {"name": kind} | check | {"kind": kind}


CheckConfig = Annotated[_Kinds, Field(discriminator="kind"), BeforeValidator(_with_known_kind)]


def _named_apart(checks: tuple[CheckConfig, ...]) -> tuple[CheckConfig, ...]:
    names = [check.name for check in checks]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two checks are named {repeated}")
    return checks


Checks = Annotated[tuple[CheckConfig, ...], AfterValidator(_named_apart)]
