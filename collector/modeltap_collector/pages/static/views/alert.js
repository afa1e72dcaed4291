// Alert: what moved, what accounts for it, and the conversations that show it.

import { get, post, traceUrl, URL_OPTION, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { refresh } from "../lib/router.js";
import {
  alertPeriod,
  alertRow,
  alertTitle,
  changeList,
  loadChanges,
  stateBadge,
} from "../parts/alerts.js";
import { signalChart, smoothingHours } from "../parts/chart.js";
import { mayReview } from "../parts/holder.js";
import { icon } from "../parts/icons.js";
import { calibrationBadge, dimensionName, scopeName } from "../parts/labels.js";
import { rowLink, table } from "../parts/table.js";
import {
  attempt,
  card,
  commands,
  dotted,
  meter,
  note,
  pageHead,
  time,
  toast,
} from "../parts/widgets.js";

const DECISIONS = {
  dismiss: {
    label: "Dismiss",
    effect: "The baseline stays, and this signal is silent until it recovers or worsens.",
  },
  accept: { label: "Accept as normal", effect: "The new level is the baseline from now on." },
};
const CONTEXT_CHARS = 80;
const MOST_EXAMPLES = 10;
const DECIDED = { accepted: DECISIONS.accept, dismissed: DECISIONS.dismiss };

export async function alertView({ id, signal }) {
  const path = `/api/alerts/${encodeURIComponent(id)}`;
  const { alert, chart, prompt_diff: diff, conversations, incident } = await get(path, {}, signal);
  const changes = chart ? await loadChanges(alert, chart.start, signal) : [];
  const subtitle = dotted(
    h("a", { href: url("/", { app: alert.app }) }, scopeName(alert)),
    ["since ", time(alert.since, format.minute), ` ${format.ZONE}`],
    alert.ended_at && ["ended ", time(alert.ended_at, format.minute)],
  );
  const decided = DECIDED[alert.state];
  const content = [
    pageHead(
      [alertTitle(alert), stateBadge(alert), calibrationBadge(alert)],
      subtitle,
      decisions(alert, path),
    ),
    decided &&
      note(
        "check",
        `${format.sentenceCase(alert.state)} ${format.ago(alert.decided_at)}. ${decided.effect}`,
      ),
    h(
      "section.card",
      { "aria-label": "What moved" },
      h("p.card-text.summary", format.sentenceCase(alert.summary)),
      chart ? drawing(alert, chart, changes) : alert.unit === "share" && shares(alert),
    ),
    h(
      "div.columns",
      h(
        "div.stack",
        card("Likely causes", "share of the change", causes(alert)),
        diff && promptDiff(diff),
        incident.length > 0 &&
          card(
            "Moved with it",
            null,
            h(
              "ul.alerts",
              incident.map((other) => alertRow(other)),
            ),
          ),
      ),
      card(
        chart ? "Worst conversations" : "Examples",
        h("a", { href: url("/calls", alert.filter) }, "All calls"),
        examples(alert, conversations),
      ),
    ),
    conversations.some((example) => example.text) && testAFix(alert),
  ];
  return { title: alertTitle(alert), content };
}

function decisions(alert, path) {
  if (!mayReview) return [];
  const possible =
    alert.state === "open"
      ? ["dismiss", "accept"]
      : alert.state === "dismissed" && !alert.ended_at
        ? ["accept"]
        : [];
  return possible.map((name) => {
    const { label, effect } = DECISIONS[name];
    const onclick = attempt(async () => {
      await post(`${path}/${name}`);
      await refresh();
      toast(effect);
    });
    return h("button", { title: effect, onclick }, label);
  });
}

function drawing(alert, chart, changes) {
  const hours = smoothingHours(chart);
  const key = {
    line: hours > 1 ? `${hours}-hour average` : "Each hour",
    dots: hours > 1 && "Each hour",
    baseline: "Baseline",
    band: "Range of an ordinary hour",
    period: "This alert",
  };
  return [
    signalChart(chart, { changes, period: alertPeriod(alert), detailed: true }),
    h(
      "ul.legend",
      Object.entries(key).map(
        ([name, label]) => label && h("li", h("i", { class: `key-${name}` }), label),
      ),
    ),
    changeList(changes),
  ];
}

/** Input shift has no hourly series. */
function shares({ before, after }) {
  const row = (label, share, kind) => [
    h("span.faint", label),
    meter(share, kind),
    h("b", format.share(share)),
  ];
  return h("div.shares", row("Before", before, "before"), row("Now", after));
}

/** What a cause was judged on. Its link lists the calls that show the change instead. */
function sample(signal, size) {
  if (["category_mix", "new_topic"].includes(signal))
    return `about ${format.plural(size, "conversation")}`;
  const nouns = { task_duration: "task", task_cost: "task", tool_error: "tool result" };
  return `${format.plural(size, nouns[signal] ?? "call")} compared`;
}

function causes(alert) {
  if (!alert.causes.length) {
    return h(
      "p.card-text.faint",
      "The change is spread evenly: no model, prompt, release, tool, category, tag or user stands out.",
    );
  }
  const item = (cause) =>
    h(
      "li.cause",
      h(
        "div",
        rowLink(
          url("/calls", cause.filter),
          `${dimensionName(cause.dimension)} `,
          h("code", cause.value),
        ),
        h(
          "p",
          dotted(
            cause.replaces && ["replaced ", h("code", cause.replaces)],
            cause.first_seen && ["first seen ", time(cause.first_seen, format.minute)],
            cause.calls > 0 && sample(alert.signal, cause.calls),
          ),
        ),
      ),
      meter(cause.share),
      h("b", format.share(cause.share)),
      icon("arrow"),
    );
  return h("ol.causes", alert.causes.map(item));
}

// Context of the full length is an excerpt, which may start or end within a word.
const leadIn = (text) => (text.length < CONTEXT_CHARS ? text : text.replace(/^\S{0,20}\s*/, "… "));
const leadOut = (text) => (text.length < CONTEXT_CHARS ? text : text.replace(/\s*\S{0,20}$/, " …"));

function promptDiff(diff) {
  const edit = ({ before, removed, added, after }) =>
    h(
      "p.edit",
      leadIn(before),
      removed && h("del", removed),
      added && h("ins", added),
      leadOut(after),
    );
  return card(
    "What changed in the prompt",
    h("span", h("code", diff.old), " → ", h("code", diff.new)),
    diff.edits.map(edit),
  );
}

function testAFix({ id, causes }) {
  const name = `alert-${id}`;
  const change =
    causes[0]?.dimension === "served_model" ? "--model NEW_MODEL" : "--system new-prompt.txt";
  const lines = [`dataset create ${name} --alert ${id}`, `replay ${name} ${change}`];
  return card(
    "Test a fix",
    "replay these conversations with another prompt or model",
    commands("the commands", lines.map((line) => `modeltap ${line}${URL_OPTION}`).join("\n")),
  );
}

function examples(alert, conversations) {
  if (!conversations.length)
    return h("p.card-text.faint", "The calls of this alert are no longer in the store.");
  const address = (example) =>
    traceUrl(example.conversation_id ?? example.span_id, { call: example.span_id });
  const columns = [
    {
      label: "Message",
      kind: "main",
      cell: (example) =>
        rowLink(
          address(example),
          example.text ? h("bdi", example.text) : h("span.faint", "No text"),
        ),
    },
    alert.unit !== "share" && {
      label: "Value",
      kind: "number",
      cell: (example) => format.amount(example.value, alert.unit),
    },
    {
      label: `Time (${format.ZONE})`,
      kind: "when",
      cell: (example) => time(example.started_at, format.minute),
    },
  ];
  return table(
    "Worst conversations",
    columns.filter(Boolean),
    conversations.slice(0, MOST_EXAMPLES),
  );
}
