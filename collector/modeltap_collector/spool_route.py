"""`POST /api/spool`: takes frames of a proxy's spool, and answers once they are stored."""

import asyncio
import hashlib
import logging
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from modeltap import frames
from modeltap.call import Record
from modeltap.data_dir import private_folder
from modeltap.figures import plural
from modeltap.privacy.content_policy import strictest_in
from modeltap.tokens import Grant
from modeltap_collector.api import GRANT, ApiError, json_response
from modeltap_collector.collector import Collector
from modeltap_collector.erasure.rejected import FOLDER
from modeltap_collector.ingest import MissingContent
from modeltap_collector.otlp.duplicates import sent_by

log = logging.getLogger(__name__)

_MAX_BODY = frames.MAX_PAYLOAD + (16 << 20)
_MAX_KEPT_BYTES = 256 << 20
_BATCHES_AT_ONCE = 2
_READ_SECONDS = 30  # or a sender that stalls would keep its turn


def install(collector: Collector) -> None:
    folder = collector.data_dir / FOLDER
    turns = asyncio.Semaphore(_BATCHES_AT_ONCE)

    def take(body: bytes, grant: Grant, *, require_content: bool) -> dict[str, float]:
        records, unreadable = _read(body)
        own = [record for record in records if grant.covers(record.call.app)]
        try:
            with sent_by(grant):
                refused = collector.ingest.add(own, require_content=require_content)
        except MissingContent:
            raise ApiError(409, "Content is missing: send the segment from its start.") from None
        if foreign := [record for record in records if not grant.covers(record.call.app)]:
            app = foreign[0].call.app
            log.error("Records of the app %r are refused. %s", app, grant.app_refusal())
            foreign = [record for record in foreign if not collector.gate.is_erased(record.call)]
        unscreened = unreadable + [frames.frame(record) for record in foreign]
        if not strictest_in(collector.config).is_verbatim:  # no app's rules were applied to them
            unscreened = [hashlib.sha256(piece).digest() for piece in unscreened]
        bad = unscreened + [frames.frame(record) for record in refused]
        if bad and (new := _set_aside(folder, bad)):
            collector.ingest.rejected += new
            log.error("%s could not be stored; see %s.", plural(new, "record"), folder)
        answer: dict[str, float] = {"accepted": len(own) - len(refused), "rejected": len(bad)}
        if (ago := collector.gate.erased_seconds_ago()) is not None:
            answer["erased_seconds_ago"] = ago
        return answer

    @collector.api.routes.post("/api/spool")
    async def receive(request: web.Request) -> web.Response:
        if request.content_type != frames.MEDIA_TYPE:
            raise ApiError(415, f"This collector reads {frames.MEDIA_TYPE}: upgrade it first.")
        async with turns:
            try:
                async with asyncio.timeout(_READ_SECONDS):
                    body = await request.clone(client_max_size=_MAX_BODY).read()
            except TimeoutError:
                raise ApiError(408, "The batch came too slowly.") from None
            # After a rewind the proxy has nothing more to give.
            complete = "rewound" not in request.query
            answer = await asyncio.to_thread(take, body, request[GRANT], require_content=complete)
            return json_response(answer)


def _read(body: bytes) -> tuple[list[Record], list[bytes]]:
    records, unreadable = [], []
    for payload, is_whole in frames.payloads(body):
        if record := frames.record_in(payload, is_whole):
            records.append(record)
        else:
            unreadable.append(bytes(payload))
    return records, unreadable


def _set_aside(folder: Path, pieces: list[bytes]) -> int:
    """Keep what could not be stored, for a person to look at. Gives how many pieces are new."""
    room = _MAX_KEPT_BYTES - sum(file.stat().st_size for file in private_folder(folder).iterdir())
    new = 0
    for piece in pieces:
        file = folder / hashlib.sha256(piece).hexdigest()[:32]
        if not file.exists():
            new += 1
            room -= max(len(piece), 4096)
            if room >= 0:
                with suppress(OSError):  # a full disk must not hold up the sound records
                    file.write_bytes(piece)
    return new
