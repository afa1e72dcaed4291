"""Compares what callers and the provider saw with the store and the counters."""

from collections import Counter
from dataclasses import dataclass, field

from benchmarks.faults.scripts import digest
from tests.support.console import metric_sum

# A record reaches the spool about 15 ms after its call ends, and later on a starved machine.
JUST_ENDING_SECONDS = 1.0
_PAGE = 20_000
_CALLS = """
SELECT tags[1], span_id, outcome, message_hashes, reply_hash, gaps, app,
       toString(toDate(started_at))
FROM calls WHERE cityHash64(span_id) % {pages} = {page}
"""
_CONTENTS = """
SELECT app, toString(day), hash, lower(hex(MD5(if(
    kind = 'reply',
    JSONExtractString(body, 'choices', 1, 'message', 'content')
        || JSONExtractString(body, 'content', 1, 'text'),
    body))))
FROM contents WHERE cityHash64(hash) % {pages} = {page}
"""


@dataclass
class Row:
    tag: str
    span_id: str
    outcome: str
    messages: list[str | None]  # digests of what is stored; None where it is missing
    text: str | None
    gaps: list[str]


@dataclass
class Books:
    """modeltap's side of the story."""

    rows: list[Row]
    linked: int
    counted: Counter  # by outcome, as Prometheus is told
    dropped: int


@dataclass
class Harm:
    """What a case did on purpose, which is all that may excuse a loss."""

    worker_deaths: list[float] = field(default_factory=list)
    closed_doors: list[tuple[float, float]] = field(default_factory=list)  # no proxy listened
    torn: set[str] = field(default_factory=set)  # the span ids of damaged frames

    def cut(self, attempt):
        return any(attempt.started - JUST_ENDING_SECONDS < at for at in self._deaths_near(attempt))

    def turned_away(self, attempt):
        """A proxy that has answered at all owes the whole call, even while it stops."""
        return attempt.span_id is None and any(
            start < attempt.ended and attempt.started < end for start, end in self.closed_doors
        )

    def _deaths_near(self, attempt):
        return (at for at in self.worker_deaths if at < attempt.ended + JUST_ENDING_SECONDS)


@dataclass
class Verdict:
    calls: int  # that reached the provider
    stored: int
    excused: int  # lost with a killed worker or a damaged frame
    dropped: int
    faults: Counter


def read_books(product):
    def rows(query):
        return product.post("/api/sql", {"query": query})["rows"]

    def paged(query, table):
        pages = int(rows(f"SELECT count() FROM {table}")[0][0]) // _PAGE + 1
        return [row for page in range(pages) for row in rows(query.format(pages=pages, page=page))]

    calls = paged(_CALLS, "calls")
    held = {(app, day, key): body for app, day, key, body in paged(_CONTENTS, "contents")}
    stored = [
        Row(
            tag,
            span_id,
            outcome,
            [held.get((app, day, message)) for message in messages],
            held.get((app, day, reply)) if reply else digest(""),
            gaps,
        )
        for tag, span_id, outcome, messages, reply, gaps, app, day in calls
    ]
    counted = Counter(
        {
            outcome: int(product.metric("calls_total", outcome=outcome) or 0)
            for outcome in {row.outcome for row in stored}
        }
    )
    counted["other"] = int(product.metric("calls_total") or 0) - counted.total()
    linked = int(rows("SELECT count() FROM call_links")[0][0])
    return Books(stored, linked, counted, dropped_records(product))


def dropped_records(product):
    return int(metric_sum(product.url, "modeltap_proxy_dropped_records_total"))


def reconcile(attempts, books, harm):
    rows = {row.tag: row for row in books.rows}
    torn_messages = {m for call in attempts if call.span_id in harm.torn for m in call.messages}
    faults, excused, missing = Counter(), 0, 0
    for attempt in attempts:
        was_cut = harm.cut(attempt)
        faults["bytes altered"] += attempt.is_altered
        faults["sent upstream twice"] += attempt.deliveries > 1
        if not attempt.went_as_scripted:
            faults["calls broken"] += not (was_cut or harm.turned_away(attempt))
        if row := rows.get(attempt.tag):
            faults.update(_disagreements(attempt, row, torn_messages))
        elif attempt.deliveries and (was_cut or attempt.span_id in harm.torn):
            excused += 1
        elif attempt.deliveries:
            missing += 1

    outcomes = Counter(row.outcome for row in books.rows)
    faults["lost"] = max(missing - books.dropped, 0)
    # A drop may also have been among the excused.
    faults["dropped yet stored"] = max(books.dropped - missing - excused, 0)
    faults["stored twice"] = len(books.rows) - len(rows)
    faults["stored but never made"] = len(rows.keys() - {attempt.tag for attempt in attempts})
    faults["counted wrongly"] = sum(
        abs(outcomes[name] - books.counted[name]) for name in {*outcomes, *books.counted}
    )
    faults["linked wrongly"] = abs(books.linked - len(books.rows))
    delivered = sum(attempt.deliveries > 0 for attempt in attempts)
    return Verdict(delivered, len(books.rows), excused, books.dropped, +faults)


def _disagreements(attempt, row, torn_messages):
    if attempt.span_id not in (None, row.span_id):
        yield "wrong span id"
    if not attempt.went_as_scripted:
        return
    if not attempt.gaps.issuperset(row.gaps):
        yield "unexpected gap"
    parts_with_gaps = {gap.partition("_")[0] for gap in row.gaps}
    if "request" not in parts_with_gaps and not _holds(row, attempt.messages, torn_messages):
        yield "wrong messages"
    if "reply" in parts_with_gaps:
        return
    if row.outcome != attempt.outcome:
        yield "wrong outcome"
    # The proxy has read further than a caller that hung up.
    if row.text is None or (row.text != attempt.text and attempt.outcome != "cancelled"):
        yield "wrong reply"


def _holds(row, messages, torn_messages):
    """A message travels once, so a damaged frame takes it from the later calls that repeat it."""
    return len(row.messages) == len(messages) and all(
        stored == sent or (stored is None and sent in torn_messages)
        for stored, sent in zip(row.messages, messages, strict=True)
    )
