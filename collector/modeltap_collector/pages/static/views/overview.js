// Overview: open alerts, then each app's signals against their baselines.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { changed, every, refresh } from "../lib/router.js";
import { incidentRows } from "../parts/alerts.js";
import { appCard } from "../parts/app-card.js";
import { callTable } from "../parts/lists.js";
import { card, dotted, note, pageHead, tabs } from "../parts/widgets.js";
import { welcomeView } from "./welcome.js";

const PERIODS = { 24: "24 hours", 168: "7 days", 336: "14 days", 720: "30 days" };
const USUAL_HOURS = 168;
const OPEN_CARDS = 4;
const LATEST_CALLS = 8;

export async function overviewView({ query, signal }) {
  const hours = Object.hasOwn(PERIODS, query.hours) ? Number(query.hours) : USUAL_HOURS;
  const scope = { app: query.app, environment: query.environment };
  const loadAlerts = () => get("/api/alerts", { ...scope, since: `${hours}h` }, signal);
  const [drift, { alerts }, usage] = await Promise.all([
    get("/api/drift", { ...scope, charts: false }, signal),
    loadAlerts(),
    get("/api/usage", { ...scope, by: "app,environment", since: "24h", limit: 1000 }, signal),
  ]);
  const apps = withTraffic(drift.apps, usage.rows);
  const isNew = apps.every((app) => app.state === "learning");
  const loadLatest = () => get("/api/calls/summaries", { ...scope, limit: LATEST_CALLS }, signal);
  const latest = isNew && (await loadLatest());
  const only = [query.app, query.environment].filter(Boolean).join(", ");
  if (isNew && !latest.calls.length && !only) return welcomeView(signal);

  const states = (found) => found.map((alert) => alert.id + alert.state).join();
  every(
    30,
    signal,
    async () => states((await loadAlerts()).alerts) !== states(alerts) && refresh(),
  );
  const newest = ({ calls }) => calls[0]?.span_id;
  if (isNew)
    every(5, signal, async () => newest(await loadLatest()) !== newest(latest) && refresh());

  const open = incidentRows(alerts.filter((alert) => alert.state === "open"));
  const closed = incidentRows(alerts.filter((alert) => alert.state !== "open"));
  const cards = await Promise.all(
    apps.map((app, n) =>
      appCard(app, {
        hours,
        alerts,
        isOpen: n < OPEN_CARDS && (n === 0 || app.signals.length > 0),
        signal,
      }),
    ),
  );
  const subtitle = dotted(
    only
      ? [`Only ${only}. `, h("a", { href: "/" }, "Show all apps")]
      : format.plural(new Set(apps.map(({ app }) => app)).size, "app"),
    drift.checked_at && `checked ${format.ago(drift.checked_at)}`,
    `times in ${format.ZONE}`,
  );
  const periods = Object.entries(PERIODS).map(([each, label]) => [
    label,
    changed({ hours: each }),
    Number(each) === hours,
  ]);
  const content = [
    pageHead("Overview", subtitle, tabs("Period", periods)),
    open.length
      ? card(format.plural(open.length, "open incident"), null, h("ul.alerts", open))
      : !isNew && note("check", "No open alerts."),
    cards,
    latest?.calls?.length > 0 &&
      card("Latest calls", h("a", { href: "/calls" }, "All calls"), callTable(latest.calls)),
    closed.length > 0 &&
      card("Earlier alerts", `in the last ${PERIODS[hours]}`, h("ul.alerts", closed)),
  ];
  return { title: open.length ? `(${open.length}) Overview` : "Overview", content };
}

/** An app that no check has seen yet is learning too. Those in alert come first, then the busy. */
function withTraffic(checked, traffic) {
  const keyOf = ({ app, environment }) => JSON.stringify([app, environment]);
  const apps = new Map(checked.map((app) => [keyOf(app), app]));
  for (const row of traffic) {
    apps.set(keyOf(row.key), {
      ...row.key,
      state: "learning",
      signals: [],
      ...apps.get(keyOf(row.key)),
      usage: row,
    });
  }
  const calls = (app) => app.usage?.calls ?? 0;
  return [...apps.values()].sort(
    (a, b) => (b.state === "alert") - (a.state === "alert") || calls(b) - calls(a),
  );
}
