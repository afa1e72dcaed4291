// Tables of calls, tasks and conversations.

import { traceUrl } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { callBadges, modelOf, OUTCOMES } from "./labels.js";
import { rowLink, table } from "./table.js";
import { badge, time } from "./widgets.js";

const STATES = {
  completed: ["Completed", "plain"],
  abandoned: ["Abandoned", "warn"],
  open: ["Running", "accent"],
};

const started = {
  label: `Time (${format.ZONE})`,
  kind: "when",
  cell: (row) => time(row.started_at),
};
const app = { label: "App", kind: "minor name", cell: (row) => row.app };
const tokens = (of = (row) => row) => [
  { label: "In", kind: "minor number", cell: (row) => format.compact(of(row).input_tokens) },
  { label: "Out", kind: "minor number", cell: (row) => format.compact(of(row).output_tokens) },
];
const took = (label) => ({
  label,
  kind: "number",
  cell: (row) => format.duration(row.duration_seconds),
});
const counted = (label, field) => ({
  label,
  kind: "minor number",
  cell: (row) => format.count(row[field]),
});
const knownCost = {
  label: "Cost",
  kind: "number",
  cell: (row) =>
    format.atLeast(format.cost, row.cost_usd ?? (row.known_cost_usd || null), row.cost_usd == null),
};

const opening = (label, address) => ({
  label,
  kind: "main",
  cell: (row) =>
    rowLink(address(row), row.preview ? h("bdi", row.preview) : h("span.faint", "No text")),
});

const BAD_ENDINGS = ["error", "rejected", "cancelled", "truncated", "refused"];
const troubles = (row) => [
  BAD_ENDINGS.filter((each) => (row.outcomes ?? [row.outcome]).includes(each)).map((each) =>
    badge(...OUTCOMES[each]),
  ),
  row.tool_errors > 0 && badge(format.plural(row.tool_errors, "tool error"), "bad"),
  row.retries > 0 && badge(row.retries === 1 ? "1 retry" : `${row.retries} retries`),
];

function lowestScore(call, name) {
  const values = call.scores.filter((each) => each.value != null && (!name || each.name === name));
  return values.length
    ? format.score(Math.min(...values.map((each) => each.value)))
    : h("span.faint", "none");
}

export function callTable(calls, query = {}) {
  const showsScore = query.score || query.sort === "score" || query.min_score || query.max_score;
  const columns = [
    started,
    opening("Request", (call) => traceUrl(call.span_id, { q: query.q })),
    app,
    { label: "Model", kind: "minor name", cell: modelOf },
    { label: "Outcome", kind: "badges", cell: callBadges },
    showsScore && {
      label: query.score ?? "Lowest score",
      kind: "number",
      cell: (call) => lowestScore(call, query.score),
    },
    took("Latency"),
    ...tokens((call) => call.billed),
    { label: "Cost", kind: "number", cell: (call) => format.cost(call.billed.cost_usd) },
  ];
  return table("Calls", columns.filter(Boolean), calls);
}

export function taskTable(tasks) {
  const state = (task) => [
    badge(...(STATES[task.state] ?? [format.sentenceCase(task.state)])),
    troubles(task),
  ];
  const columns = [
    started,
    opening("Request", (task) => traceUrl(task.task_id)),
    app,
    { label: "State", kind: "badges", cell: state },
    counted("Calls", "calls"),
    counted("Tools", "tool_calls"),
    took("Duration"),
    ...tokens(),
    knownCost,
  ];
  return table("Tasks", columns, tasks);
}

export function conversationTable(conversations) {
  const columns = [
    started,
    opening("First message", (conversation) => traceUrl(conversation.conversation_id)),
    app,
    { label: "User", kind: "minor name", cell: (row) => row.user },
    { label: "Trouble", kind: "badges", cell: troubles },
    counted("Tasks", "tasks"),
    counted("Calls", "calls"),
    took("Duration"),
    knownCost,
  ];
  return table("Conversations", columns, conversations);
}
