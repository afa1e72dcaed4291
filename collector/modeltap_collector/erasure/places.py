"""Every table, and what an erasure does to it. A test fails for a table that is not listed."""

# Rows with the key of an erased call or span go. Calls go last: all else is found from them.
BY_KEY = {
    "scores": ("started_at", "span_id"),
    "judge_work": ("started_at", "span_id"),
    "openers": ("started_at", "span_id"),
    "call_prompts": ("started_at", "span_id"),
    "tool_spans": ("reported_at", "reported_by"),
    "tasks": ("started_at", "first_span_id"),
    "call_links": ("started_at", "span_id"),
    "spans": ("started_at", "span_id"),
    "calls": ("started_at", "span_id"),
}
# Indexes that know a call by its start alone.
BY_START = ("link_keys", "link_ids")
# Each has a rule of its own, in contents.py, rows.py or learned.py.
BY_RULE = (
    "contents",
    "doomed_contents",
    "feedback",
    "dataset_marks",
    "prompt_versions",
    "judge_rules",
    "sightings",
    "topics",
    "drift_alerts",
)
ERASED_FROM = (*BY_KEY, *BY_START, *BY_RULE)

KEPT = {
    "checkpoints": "counters, which never fall",
    "derived_calls": "a start and a random id, so that no call can count twice",
    "drift_hours": "sums by the hour, with no id or text",
    "drift_charts": "figures by the hour",
    "drift_notices": "ids of alerts",
    "drift_progress": "times",
    "erased_marks": "hashes",
    "erasures": "times and counts",
    "export_cursors": "positions",
    "judge_calibrations": "hashes of a dataset's examples",
    "judge_results": "hashes of random ids, so that a counter never falls",
    "judge_spending": "tokens and cost",
    "leases": "which collector leads",
    "migrations": "names of migrations",
    "proxy_reports": "each proxy's own figures",
    "runs": "a replay's figures; listed as a copy, since its folder has the conversations",
    "transfers": "which restore or move is under way",
}
