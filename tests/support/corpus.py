"""Recorded provider exchanges, each with the values that modeltap should find in it."""

import base64
import json
from dataclasses import dataclass
from functools import cache

from tests.support.shared import shared_file


@dataclass(frozen=True)
class Exchange:
    id: str
    api: str
    host: str
    method: str
    path: str  # with its query
    request_headers: dict
    request_body: bytes
    status: int
    response_headers: dict
    response_body: bytes
    expect: dict  # a missing key is not asserted; None is "not reported"
    notes: tuple

    @classmethod
    def from_json(cls, line):
        request, response = line["request"], line["response"]
        if "body_b64" in response:
            body = base64.b64decode(response["body_b64"])
        else:
            body = response["body"].encode()
        return cls(
            id=line["id"],
            api=line["api"],
            host=line["host"],
            method=request["method"],
            path=request["path"],
            request_headers=request["headers"],
            request_body=request["body"].encode(),
            status=response["status"],
            response_headers=response["headers"],
            response_body=body,
            expect=line["expect"],
            notes=tuple(line["notes"]),
        )

    @property
    def content_type(self):
        return self.response_headers.get("content-type", "")


@cache
def corpus():
    """The recorded exchanges. Skips where the shared data is absent."""
    with shared_file("corpus/exchanges.jsonl").open(encoding="utf-8") as lines:
        return tuple(Exchange.from_json(json.loads(line)) for line in lines)
