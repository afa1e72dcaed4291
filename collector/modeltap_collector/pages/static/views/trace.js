// Trace: what was surprising, the waterfall, the conversation, and the selected call's details.

import { get, traceUrl } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { changed, go, record } from "../lib/router.js";
import { addToDataset } from "../parts/add-to-dataset.js";
import { callPanel, spanPanel } from "../parts/call-panel.js";
import { conversation } from "../parts/conversation.js";
import { mayReview } from "../parts/holder.js";
import { icon } from "../parts/icons.js";
import { scopeName } from "../parts/labels.js";
import { waterfall } from "../parts/waterfall.js";
import { card, dotted, note, pageHead, tabs, time } from "../parts/widgets.js";

const MOST_SURPRISES = 6;
const MOST_CALL_LINKS = 4;
const CALLS_IN_SIGHT = 12;
const NARROW = matchMedia("(width < 960px)");
const SCOPES = {
  Call: "span_id",
  Trace: "trace_id",
  Task: "task_id",
  Conversation: "conversation_id",
};

export async function traceView({ id, query, signal }) {
  const trace = await get(`/api/trace/${encodeURIComponent(id)}`, { q: query.q }, signal);
  const calls = trace.steps.map(({ call, billed }, n) =>
    Object.assign(call, { billed, number: n + 1 }),
  );
  const byId = new Map([...trace.spans, ...calls].map((each) => [each.span_id, each]));
  const panel = h("aside.panel", { "aria-label": "Details" });
  const scopes = h("div");
  const main = h("div.stack");
  let selectedCall = calls.at(-1);
  const layout = h("div.trace", main, panel);
  NARROW.addEventListener("change", () => layout.append(panel), { signal });

  /** `reveal` brings the call's part of the conversation into view. */
  function select(spanId, { reveal = false, remember = true } = {}) {
    const chosen = byId.get(spanId);
    for (const each of main.querySelectorAll("[data-span][aria-current]")) each.ariaCurrent = null;
    for (const each of main.querySelectorAll(`[data-span="${CSS.escape(spanId)}"]`))
      each.ariaCurrent = "true";
    replace(panel, chosen.number ? callPanel(chosen, calls.length) : spanPanel(chosen));
    if (chosen.number) {
      selectedCall = chosen;
      replace(scopes, scopeTabs(chosen, id, calls.length));
    }
    const step = document.getElementById(`step-${spanId}`);
    if (remember) record({ call: spanId });
    // With no room beside the conversation, the details follow the call that was chosen.
    if (remember && NARROW.matches) (step ?? layout).append(panel);
    if (reveal) (step ?? (NARROW.matches ? panel : null))?.scrollIntoView({ block: "nearest" });
  }

  const talk = calls.length > 0 && conversation(trace, query.q, select);
  replace(
    main,
    surprises(trace.surprises, byId, calls.length, select),
    !trace.complete &&
      note("notice", `Only the newest ${format.count(calls.length)} calls are shown.`),
    (byId.size > 1 || calls[0]?.first_token_seconds != null || !talk) &&
      card("Timeline", null, waterfall(calls, trace.spans, select)),
    talk
      ? card("Conversation", conversationTools(talk, query.q), talk)
      : note("notice", "These spans hold no call to a model."),
  );
  const faulty = new Set(
    trace.surprises.flatMap((each) => (each.level === "fault" ? each.span_ids : [])),
  );
  const atFault = calls.findLast((call) => faulty.has(call.span_id))?.span_id;
  const first = [
    query.call,
    id.toLowerCase(),
    atFault,
    calls.at(-1)?.span_id,
    trace.spans[0]?.span_id,
  ].find((each) => byId.has(each));
  select(first, { remember: false });

  const title = request(trace.steps[0]) || trace.spans[0]?.name || "Trace";
  const shown = () => {
    const row = main.querySelector(".waterfall [aria-current]");
    if (row) row.closest(".waterfall").scrollTop = row.offsetTop - 120;
    const isFarDown = byId.get(query.call)?.number > CALLS_IN_SIGHT;
    const target =
      main.querySelector("mark") ??
      (isFarDown ? document.getElementById(`step-${query.call}`) : null);
    target?.scrollIntoView({ block: "center" });
  };
  return {
    title,
    shown,
    content: [
      pageHead(
        h("bdi.one-line", title),
        summary(calls, trace),
        scopes,
        mayReview && selectedCall && addToDataset(() => selectedCall),
      ),
      layout,
    ],
  };
}

/** A call that only brings tool results has no preview of its own. */
function request(step) {
  const asked = step?.request.findLast(({ role }) => role === "user");
  return (
    step?.call.preview || asked?.pieces.findLast(({ kind }) => kind === "text")?.text.slice(0, 200)
  );
}

function summary(calls, { spans, totals }) {
  if (!calls.length) return time(spans[0].started_at, format.moment);
  const sum = (field, spell = format.compact) =>
    format.atLeast(spell, totals[field].known, totals[field].unknown_calls);
  return dotted(
    scopeName(calls[0]),
    time(calls[0].started_at, format.moment),
    format.plural(calls.length, "call"),
    totals && `${sum("input_tokens")} tokens in, ${sum("output_tokens")} out`,
    totals && (totals.cost_usd.known == null ? "cost unknown" : sum("cost_usd", format.cost)),
  );
}

/** The wider wholes that the selected call belongs to. A trace of its own is just the call. */
function scopeTabs(call, id, count) {
  const named = Object.keys(SCOPES).find(
    (name) => call[SCOPES[name]]?.toLowerCase() === id.toLowerCase(),
  );
  const hasTrace = Boolean(call.parent_span_id) || (named === "Trace" && count > 1);
  const current = named === "Trace" && !hasTrace ? "Call" : (named ?? (count === 1 && "Call"));
  const links = Object.entries(SCOPES)
    .filter(([name, field]) => call[field] && (name !== "Trace" || hasTrace))
    .map(([name, field]) => [
      name,
      traceUrl(call[field], { call: name === "Call" ? null : call.span_id }),
      name === current,
    ]);
  return links.length > 1 && tabs("Scope", links);
}

function surprises(remarks, byId, count, select) {
  if (!remarks.length) return count > 0 && note("check", "Nothing surprising was recorded.");
  const link = (spanId) =>
    h(
      "button.link",
      { onclick: () => select(spanId, { reveal: true }) },
      `Call ${byId.get(spanId).number}`,
    );
  const item = ({ level, text, span_ids: ids }) =>
    h(
      "li",
      { class: level },
      icon(level),
      h("span", text),
      count > 1 &&
        h(
          "span.about",
          ids.slice(0, MOST_CALL_LINKS).map(link),
          ids.length > MOST_CALL_LINKS && `+${ids.length - MOST_CALL_LINKS}`,
        ),
    );
  const rest = remarks.slice(MOST_SURPRISES);
  return h(
    "section.surprises",
    { "aria-label": "What was surprising", class: remarks[0].level },
    h("ul", remarks.slice(0, MOST_SURPRISES).map(item)),
    rest.length > 0 && h("details", h("summary", `${rest.length} more`), h("ul", rest.map(item))),
  );
}

function conversationTools(talk, words) {
  const input = h("input", {
    id: "find-in-trace",
    type: "search",
    value: words,
    placeholder: "Find in messages",
    "aria-label": "Find in messages",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go(changed({ q: input.value.trim() }), { replace: true });
  };
  const onclick = ({ target }) => {
    const isOpening = target.textContent === "Expand all";
    for (const fold of talk.querySelectorAll("details")) fold.open = isOpening;
    target.textContent = isOpening ? "Collapse all" : "Expand all";
  };
  const matches = talk.querySelectorAll("mark").length;
  return [
    words &&
      h("span", { role: "status" }, matches === 1 ? "1 match" : `${format.count(matches)} matches`),
    h("form", { onsubmit }, input),
    talk.querySelector("details") && h("button", { onclick }, "Expand all"),
  ];
}
