// One app on the overview. Its charts load when it is opened.

import { alertUrl, get, url } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { alertPeriod, bySignal, changeList, loadChanges, signalName } from "./alerts.js";
import { mean, signalChart } from "./chart.js";
import { scopeName } from "./labels.js";
import { attempt, badge, dotted, note } from "./widgets.js";

const STATES = {
  alert: ["Alert", "bad"],
  ok: ["Steady", "good"],
  learning: ["Learning"],
  dismissed: ["Dismissed"],
};
const TASK_SORTS = { task_duration: "duration", task_cost: "cost" };
const RECENT_HOURS = 24;
const WEIGHTING =
  "In these signals each user counts once an hour, so they can differ from Usage and the lists.";

export async function appCard(app, { isOpen, ...view }) {
  const body = h("div");
  const fill = async () =>
    body.hasChildNodes() || replace(body, wrongModel(app), await signals(app, view));
  if (isOpen) await fill();
  const head = h(
    "summary.card-head",
    h("h2", scopeName(app)),
    badge(...STATES[app.state]),
    app.usage?.mismatches > 0 && badge("Wrong model", "bad"),
    h("span.aside", traffic(app.usage)),
  );
  return h("details.card.app", { open: isOpen, ontoggle: attempt(fill) }, head, body);
}

function wrongModel({ app, environment, usage }) {
  if (!usage?.mismatches) return null;
  const href = url("/calls", { app, environment, model_check: "mismatch", since: "24h" });
  const calls = h("a", { href }, format.plural(usage.mismatches, "call"));
  return note(
    "fault",
    "In the last 24 hours, ",
    calls,
    " got a different model from the one asked for.",
  );
}

function traffic(usage) {
  if (!usage) return "No calls in the last 24 hours";
  const cost = format.atLeast(format.cost, usage.known_cost_usd, usage.unpriced_calls);
  return dotted(
    [h("b", format.compact(usage.calls)), usage.calls === 1 ? " call" : " calls"],
    [h("b", cost), usage.known_cost_usd == null && " cost"],
    "last 24 hours",
  );
}

async function signals({ app, environment }, { hours, alerts, signal }) {
  const scope = { app, environment };
  const [drift, changes] = await Promise.all([
    get("/api/drift", { ...scope, hours }, signal),
    loadChanges(scope, `${hours}h`, signal),
  ]);
  const drawn = (drift.apps[0]?.signals ?? []).filter((status) => status.charts.length);
  if (!drawn.length) {
    return h(
      "p.card-text.faint",
      "Charts appear after a check has seen calls in this period. Checks run every five minutes.",
    );
  }
  drawn.sort(bySignal);
  const marked = changes.filter((change) => change.dimension !== "release");
  const tiles = drawn.map((status) => {
    const alert = alerts.find(({ id }) => id === status.alert_id);
    const sort = TASK_SORTS[status.signal];
    const [list, listed] = sort
      ? ["/tasks", { state: "completed", sort }]
      : ["/calls", status.charts[0].filter];
    const href = alert ? alertUrl(alert.id) : url(list, { ...scope, ...listed, since: "24h" });
    return tile(status, alert, marked, href);
  });
  const [ofAllCalls] = drawn.find((status) => status.signal === "retry")?.charts ?? [];
  const volume = ofAllCalls && volumeTile(ofAllCalls, marked, url("/calls", scope));
  return [h("div.tiles", tiles, volume), h("p.legend", WEIGHTING), changeList(marked)];
}

function volumeTile({ start, calls }, changes, href) {
  const first = calls.findIndex(Boolean);
  // The last hour is not over yet.
  const value = calls.map((count, hour) =>
    hour < first || hour === calls.length - 1 ? null : count,
  );
  const chart = {
    start,
    unit: "count",
    value,
    baseline: [],
    calls: value.map((count) => Number(count != null)),
  };
  const recent = mean(chart, "value", calls.length - 1 - RECENT_HOURS, calls.length);
  return h(
    "a.tile",
    { href },
    h("div.tile-name", h("span", "Traffic")),
    h("div.tile-value", h("b", format.score(recent ?? calls.at(-1))), h("span", "calls an hour")),
    signalChart(chart, { changes }),
  );
}

/** Its figures are the alert's, or else those of the last day with calls. */
function tile(status, alert, changes, href) {
  const chart = status.charts.find(({ unit }) => unit === alert?.unit) ?? status.charts[0];
  const end = chart.calls.findLastIndex(Boolean) + 1;
  const recent = (curve) => mean(chart, curve, end - RECENT_HOURS, end);
  const [now, usual] = alert ? [alert.after, alert.before] : [recent("value"), recent("baseline")];
  const spell = (value) => format.amount(value, chart.unit);
  return h(
    "a.tile",
    { href, class: status.state },
    h(
      "div.tile-name",
      h("span", signalName(status.signal)),
      alert && badge(...STATES[status.state]),
    ),
    h(
      "div.tile-value",
      h("b", spell(now)),
      h(
        "span",
        ["tokens", "characters"].includes(chart.unit) && `${chart.unit}, `,
        usual == null ? "learning" : `usually ${spell(usual)}`,
      ),
    ),
    signalChart(chart, { changes, period: alert && alertPeriod(alert) }),
  );
}
