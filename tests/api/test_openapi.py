import re
import time
from typing import Literal

import jsonschema
import msgspec
import pytest
from msgspec import Raw, Struct
from openapi_spec_validator import OpenAPIV31SpecValidator

from modeltap_cli.demo import history
from modeltap_cli.demo.show import demo_config
from modeltap_collector.answer_schemas import answer_schemas
from tests.api import reference
from tests.support.console import http


@pytest.fixture(scope="module")
def stocked(make_collector):
    collector, now = make_collector(), time.time()
    records = history.records(demo_config("http://127.0.0.1:9"), now, days=0.25)
    collector.collector.ingest.add(list(records))
    collector.post("/api/drift/check")
    return collector


@pytest.fixture(scope="module")
def document(stocked):
    return stocked.get("/api/openapi.json")


def test_the_committed_files_are_fresh():
    stale = [path.name for path, text in reference.files().items() if path.read_text() != text]
    assert not stale, "Run: python -m tests.api.reference"


def test_the_served_document_is_valid(document):
    OpenAPIV31SpecValidator(document).validate()


def test_every_route_but_the_pages_is_described(document):
    routes = {
        (route.method.lower(), re.sub(r"\{(\w+)[^}]*\}", r"{\1}", route.path))
        for route in reference.api().routes
        if not route.handler.__module__.endswith("pages.files")
    }
    described = {(method, path) for path, item in document["paths"].items() for method in item}
    assert described == routes
    assert all(document["paths"][path][method]["summary"] for method, path in described)


def test_a_path_parameter_is_not_asked_for_in_the_body_too(document):
    operation = document["paths"]["/api/apps/{app}/shift"]["post"]
    body = operation["requestBody"]["content"]["application/json"]["schema"]
    assert [each["name"] for each in operation["parameters"]] == ["app"]
    assert body["required"] == ["inputs"]
    assert "app" not in body["properties"]


def test_real_answers_fit_their_schemas(stocked, document):
    [call] = stocked.get("/api/calls", app="support-chat", outcome="tool_call", limit=1)["calls"]
    values = {"app": call["app"], "span_id": call["span_id"], "version": call["prompt_version"]}
    values["id"] = call["task_id"]
    checked = set()
    for path, item in document["paths"].items():
        operation = item.get("get", {})
        needed = [each for each in operation.get("parameters", ()) if each["required"]]
        if not operation or not all(each["name"] in values for each in needed):
            continue
        query = {each["name"]: values[each["name"]] for each in needed if each["in"] == "query"}
        reply = http("GET", stocked.console_url + path.format_map(values), fields=query)
        assert reply.status < 500, path
        failure = document["components"]["responses"]["Failure"]
        described = operation["responses"]["200"] if reply.status == 200 else failure
        content = described["content"][reply.headers["Content-Type"].partition(";")[0]]
        if "schema" in content:
            _validator(content["schema"], document["components"]["schemas"]).validate(reply.json())
        if reply.status == 200:
            checked.add(path)
    assert {"/api/lookup/{id}", "/api/calls", "/api/tasks", "/api/drift", "/metrics"} <= checked


class Leaf(Struct, tag="leaf", omit_defaults=True):
    size: int
    note: str | None = None


class Tree(Struct, tag="tree", rename={"kind": "class"}):
    kind: Literal["oak", "elm"]
    parts: "list[Leaf | Tree]" = []
    raw: Raw = Raw(b"null")


def test_a_schema_demands_what_is_always_written():
    [schema], named = answer_schemas([Tree])
    validator = _validator(schema, named)
    written = msgspec.json.decode(msgspec.json.encode(Tree("oak", [Leaf(1), Tree("elm")])))
    assert validator.is_valid(written)
    assert not validator.is_valid({name: written[name] for name in written if name != "parts"})
    assert not validator.is_valid(written | {"class": "ash"})
    assert not validator.is_valid(written | {"parts": [{"type": "leaf", "size": "1"}]})


def _validator(schema, named):
    kind = jsonschema.Draft202012Validator
    return kind(schema | {"components": {"schemas": named}}, format_checker=kind.FORMAT_CHECKER)
