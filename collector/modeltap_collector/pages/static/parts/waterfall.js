// Model calls, tools and the application's own spans, on one time axis.

import { h, percent } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { callBadges, modelOf, toneOf } from "./labels.js";
import { badge } from "./widgets.js";

const DEEPEST = 6;
const SHORTEST_PAUSE = 5; // seconds

export function waterfall(calls, spans, select) {
  const rows = nested([...calls.map(callRow), ...spans.map(spanRow)]);
  const { place, pauses, length } = timeScale(rows);
  const draw = (row) => {
    const left = place(row.start);
    const bar = h(
      "span.span-bar",
      { class: row.tone, style: { left: percent(left), width: percent(place(row.end) - left) } },
      row.wait != null &&
        row.seconds > 0 &&
        h("i", {
          title: `First token after ${format.duration(row.wait)}`,
          style: { width: percent(row.wait / row.seconds) },
        }),
    );
    return h(
      "button.span-row",
      { "data-span": row.id, onclick: () => select(row.id, { reveal: true }) },
      h(
        "span.span-name",
        { style: { paddingLeft: `${Math.min(row.depth, DEEPEST) * 12}px` } },
        h("span.ordinal", row.mark),
        h("bdi", row.name),
        row.badges,
      ),
      h("span.track", bar),
      h("span.took", row.isInferred && row.seconds != null && "~", format.duration(row.seconds)),
    );
  };
  const key = [
    `${format.duration(length)} in all`,
    pauses > 0 && `${format.plural(pauses, "pause")} shortened`,
    rows.some((row) => row.wait != null) && "pale: waiting for the first token",
    rows.some((row) => row.isInferred) && "~ inferred from the gap between calls",
  ];
  return [h("div.waterfall", rows.map(draw)), h("p.footnote", key.filter(Boolean).join(" · "))];
}

function timed({ span_id: id, parent_span_id: parent, started_at: at, duration_seconds: seconds }) {
  const start = Date.parse(at) / 1000;
  return { id, parent, start, seconds, end: start + seconds };
}

function callRow(call) {
  const tone = call.model_check === "mismatch" && !call.fallback ? "bad" : toneOf(call);
  const badges = callBadges(call);
  return {
    ...timed(call),
    mark: call.number,
    name: modelOf(call),
    tone,
    badges,
    wait: call.first_token_seconds,
  };
}

function spanRow(span) {
  const tool = span.attributes["gen_ai.tool.name"];
  const hasFailed = span.status === "error";
  return {
    ...timed(span),
    mark: tool ? "↳" : "·",
    name: String(tool ?? span.name),
    tone: hasFailed ? "bad" : tool ? "tool" : "own",
    badges: hasFailed && badge("Failed", "bad"),
    isInferred: span.attributes["modeltap.duration.inferred"] === true,
  };
}

/** In order of time, each row before those within it. Rows whose parents form a loop come last. */
function nested(rows) {
  rows.sort((a, b) => a.start - b.start);
  const ids = new Set(rows.map((row) => row.id));
  const children = Map.groupBy(rows, (row) => (ids.has(row.parent) ? row.parent : null));
  const ordered = new Set();
  const pending = [...(children.get(null) ?? []), ...rows].map((row) => [row, 0]).reverse();
  while (pending.length) {
    const [row, depth] = pending.pop();
    if (ordered.has(row)) continue;
    ordered.add(Object.assign(row, { depth }));
    for (const child of (children.get(row.id) ?? []).toReversed()) pending.push([child, depth + 1]);
  }
  return [...ordered];
}

/** A person's pause between turns would leave each call a sliver, so long pauses are shortened. */
function timeScale(rows) {
  const busy = [];
  for (const { start, end } of rows.toSorted((a, b) => a.start - b.start)) {
    const last = busy.at(-1);
    if (last && start - last.end < SHORTEST_PAUSE) last.end = Math.max(last.end, end);
    else busy.push({ start, end });
  }
  const gap = busy.reduce((sum, { start, end }) => sum + end - start, 0) / busy.length / 8;
  let width = -gap;
  for (const stretch of busy) {
    stretch.offset = width + gap;
    width = stretch.offset + stretch.end - stretch.start;
  }
  const place = (moment) => {
    const stretch = busy.findLast(({ start }) => start <= moment);
    return (stretch.offset + moment - stretch.start) / (width || 1);
  };
  return { place, pauses: busy.length - 1, length: busy.at(-1).end - busy[0].start };
}
