"""Deletes the content that no remaining call refers to."""

from collections.abc import Callable, Collection
from datetime import date

from msgspec import Struct

from modeltap.batches import batched
from modeltap.call import HASH_FIELDS
from modeltap_collector.erasure import disk
from modeltap_collector.erasure.marks import Mark, mark
from modeltap_collector.erasure.subject import Item
from modeltap_collector.store import Store

_HASHES_A_MUTATION = 10_000
_HASHES_A_QUERY = 2_000_000  # bounds the memory of one
_OF_DAY = "app = {app:String} AND day = {day:Date}"
_IN_SHARE = "xxh3(%s) %% {shares:UInt32} = {share:UInt32}"
# All that is unused, not only what the erased calls named: a second observation of a call may
# have brought the same text in another form.
_UNUSED = f"""
SELECT DISTINCT hash FROM contents WHERE {_OF_DAY} AND {_IN_SHARE % "hash"} AND hash NOT IN (
    SELECT arrayJoin(arrayConcat(message_hashes, [{", ".join(HASH_FIELDS)}])) AS used
    FROM calls FINAL
    WHERE app = {{app:String}} AND toDate(started_at) = {{day:Date}} AND {_IN_SHARE % "used"}
)
SETTINGS final = 0"""


class AppDay(Struct, frozen=True):
    app: str
    day: date


def day_mark(call: Item) -> Mark:
    return mark("day", call.app, call.started_at.date())


def delete_unused(store: Store, marks: Collection[Mark], settle: Callable[[], None]) -> None:
    """`settle` returns once every collector has heard of a change, and has no insert under way.

    Ingest goes on meanwhile. It holds back only the records that refer to a doomed piece.
    """
    stored = store.rows("SELECT DISTINCT app, day FROM contents SETTINGS final = 0", type=AppDay)
    days = [each for each in stored if mark("day", each.app, each.day) in marks]
    doomed = {day: hashes for day in days if (hashes := _unused(store, day))}
    if doomed:
        store.insert("doomed_contents", [{"hash": h} for each in doomed.values() for h in each])
        settle()
        still = {day: sorted(hashes & _unused(store, day)) for day, hashes in doomed.items()}
        pieces = [(of.app, of.day, each) for of, hashes in still.items() for each in hashes]
        chunks = [
            {"pieces": some, "days": {day for _, day, _ in some}}
            for some in batched(pieces, _HASHES_A_MUTATION)
        ]
        condition = """day IN {days:Array(Date)}
            AND (app, day, hash) IN {pieces:Array(Tuple(String, Date, String))}"""
        disk.delete(store, "contents", condition, chunks)
    if store.value("SELECT count() FROM doomed_contents"):
        store.execute("TRUNCATE TABLE doomed_contents")


def _unused(store: Store, app_day: AppDay) -> set[str]:
    parameters: dict[str, object] = {"app": app_day.app, "day": app_day.day}
    count = store.value(
        f"SELECT count() FROM contents WHERE {_OF_DAY} SETTINGS final = 0", parameters
    )
    shares = -(-count // _HASHES_A_QUERY)
    return {
        row["hash"]
        for share in range(shares)
        for row in store.rows(_UNUSED, parameters | {"shares": shares, "share": share})
    }
