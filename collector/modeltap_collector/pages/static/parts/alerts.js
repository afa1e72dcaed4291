// Alerts and changes, as the overview and the alert page both show them.

import { alertUrl, get, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { changeText } from "./chart.js";
import { icon } from "./icons.js";
import { dimensionName, scopeName } from "./labels.js";
import { rowLink } from "./table.js";
import { badge, dotted, time } from "./widgets.js";

const STATES = { open: "bad", resolved: "good", accepted: "accent", dismissed: null };
const SIGNALS = {
  truncation: "Truncations",
  refusal: "Refusals",
  error: "Errors",
  retry: "Retries",
  tool_error: "Tool errors",
  task_duration: "Task duration",
  task_cost: "Task cost",
  input_length: "Input length",
  output_length: "Output length",
  category_mix: "Category mix",
  new_topic: "New topic",
};
const MOST_CHANGES = 6;

export const signalName = (signal) => SIGNALS[signal] ?? signal.replace(/^score:/, "Score ");
const rank = ({ signal }) => Object.keys(SIGNALS).indexOf(signal) + 1 || 99;
/** Failures first, then sizes, then scores. */
export const bySignal = (a, b) => rank(a) - rank(b);
export const stateBadge = (alert) => badge(format.sentenceCase(alert.state), STATES[alert.state]);
export const alertPeriod = (alert) => [alert.since, alert.ended_at ? alert.until : Date.now()];

export function alertTitle({ signal, before, after, unit }) {
  const name = signal === "input_length" && unit === "share" ? "Long inputs" : signalName(signal);
  const suffix = unit === "tokens" || unit === "characters" ? ` ${unit}` : "";
  return `${name} ${format.amount(before, unit)} → ${format.amount(after, unit)}${suffix}`;
}

/** `others` moved with it. */
export function alertRow(alert, others = []) {
  const [cause] = alert.causes;
  const signals = others.map(({ signal }) => signal).filter((signal) => signal !== alert.signal);
  const names = new Set(signals.map((signal) => signalName(signal).toLowerCase()));
  return h(
    "li.alert-row",
    { class: alert.state },
    icon(alert.state === "open" ? "fault" : "check"),
    h(
      "div",
      rowLink(alertUrl(alert.id), alertTitle(alert)),
      h(
        "p",
        dotted(
          cause
            ? [
                `${dimensionName(cause.dimension)} `,
                h("code", cause.value),
                ` accounts for ${format.share(cause.share)}`,
              ]
            : "No single cause stands out",
          names.size > 0 && `${[...names].join(", ")} moved too`,
        ),
      ),
    ),
    h(
      "div.where",
      h("span", scopeName(alert)),
      h("span.faint", "began ", time(alert.since, format.ago)),
    ),
    alert.state !== "open" && stateBadge(alert),
  );
}

/** One row for each incident. */
export function incidentRows(alerts) {
  const incidents = [
    ...Map.groupBy(alerts, (alert) => `${alert.incident} ${alert.state}`).values(),
  ];
  return incidents.map((members) => {
    const [lead, ...others] = members.sort(bySignal);
    return alertRow(lead, others);
  });
}

export async function loadChanges({ app, environment }, since, signal) {
  const timeline = get(
    `/api/apps/${encodeURIComponent(app)}/timeline`,
    { environment, since },
    signal,
  );
  return timeline.then(
    (answer) => answer.changes,
    () => [],
  ); // a chart is of use without them
}

/** The key to a chart's marks. Where there are many, models and prompts come before releases. */
export function changeList(changes) {
  const ranked = changes
    .toReversed()
    .sort((a, b) => (a.dimension === "release") - (b.dimension === "release"));
  const shown = changes.filter((change) => ranked.indexOf(change) < MOST_CHANGES);
  const item = (change) =>
    h(
      "li",
      { class: change.dimension },
      h(
        "a",
        {
          href: url("/calls", change.filter),
          title: change.replaces && `Replaces ${change.replaces}`,
        },
        changeText(change),
      ),
      time(change.at, format.minute),
    );
  const more = changes.length - shown.length;
  return (
    changes.length > 0 &&
    h(
      "ul.changes",
      { "aria-label": "Changes" },
      shown.map(item),
      more > 0 && h("li", `${more} more`),
    )
  );
}
