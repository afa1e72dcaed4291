"""`GET /api/lookup/ID` and `GET /api/calls`."""

from pydantic import Field

from modeltap_collector.api import Arguments
from modeltap_collector.calls.catalog import Found, Page, Sort
from modeltap_collector.calls.filters import CallFilter
from modeltap_collector.calls.view import Detail
from modeltap_collector.collector import Collector


class Lookup(Arguments):
    id: str = Field(max_length=1000)
    content: Detail = "full"


class SummaryList(CallFilter):
    sort: Sort = "time"
    limit: int = Field(50, ge=1, le=1000)
    cursor: str | None = None


class CallList(SummaryList):
    content: Detail = "full"


def install(collector: Collector) -> None:
    @collector.api.get(r"/api/lookup/{id:[\s\S]+}")
    def lookup(arguments: Lookup) -> Found:
        """Find the calls behind a trace, span, task, conversation, response or request id."""
        return collector.catalog.require(arguments.id, arguments.content)

    @collector.api.get("/api/calls")
    def calls(wanted: CallList) -> Page:
        """List calls, newest first unless sorted otherwise."""
        return collector.catalog.page(
            wanted, wanted.sort, wanted.limit, wanted.cursor, wanted.content
        )
