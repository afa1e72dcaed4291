// Usage: cost and tokens by app, model, user and day.

import { get, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { changed } from "../lib/router.js";
import { dailyBars } from "../parts/bars.js";
import { filterBar } from "../parts/filters.js";
import { icon } from "../parts/icons.js";
import { rowLink, table } from "../parts/table.js";
import { card, empty, meter, note, pageHead, stats, tabs } from "../parts/widgets.js";

const DAY = 86_400_000;
const USUAL_DAYS = 14;
const DIMENSIONS = ["app", "model", "user", "day"];
const FILTERS = ["user", "environment", "release", "category", "tag", "upstream", "since", "until"];
const MEASURES = {
  cost: { of: (row) => row.known_cost_usd, spell: format.cost },
  tokens: {
    of: (row) =>
      row.input_tokens == null && row.output_tokens == null
        ? null
        : row.input_tokens + row.output_tokens,
    spell: format.compact,
  },
  calls: { of: (row) => row.calls, spell: format.compact },
};

const costOf = (row) => format.atLeast(format.cost, row.known_cost_usd, row.unpriced_calls);
const tokensOf = (row, side) =>
  format.atLeast(format.compact, row[`${side}_tokens`], row[`unknown_${side}_calls`]);
const dayOf = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);

export async function usageView({ query, signal }) {
  const { by: asked, show, ...given } = query;
  const by = DIMENSIONS.includes(asked) ? asked : "app";
  const filters = {
    ...given,
    since:
      given.since ||
      (given.until ? null : `${dayOf(Date.now() - (USUAL_DAYS - 1) * DAY)}T00:00:00Z`),
  };
  const stacked = by === "model" ? "model" : "app"; // users are too many to tell by colour
  const [usage, daily] = await Promise.all([
    get("/api/usage", { ...filters, by }, signal),
    get("/api/usage", { ...filters, by: `day,${stacked}`, limit: 10_000 }, signal),
  ]);
  const { total } = usage;
  const measure = Object.hasOwn(MEASURES, show)
    ? show
    : total.known_cost_usd == null
      ? "tokens"
      : "cost";
  const choice = (name, values, current, prefix = "") =>
    tabs(
      name,
      values.map((each) => [
        format.sentenceCase(prefix + each),
        changed({ [name]: each }),
        each === current,
      ]),
    );
  const csv = url("/api/usage.csv", { ...filters, by: by === "day" ? by : `day,${by}` });

  const content = [
    pageHead(
      "Usage",
      "Tokens as providers report them, at list prices or your own. Days are in UTC.",
      total.calls > 0 &&
        h("a.button", { href: csv, download: true }, icon("download"), "Export CSV"),
    ),
    h(
      "div.toolbar",
      choice("by", DIMENSIONS, by, "by "),
      filterBar({
        query,
        menus: ["app", "model"],
        offered: FILTERS,
        own: ["by", "show"],
        signal,
        anyTime: `Last ${USUAL_DAYS} days`,
      }),
    ),
    total.calls === 0
      ? h(
          "div.card",
          empty(
            "No calls in this period",
            "Cost and tokens appear here as soon as calls are recorded.",
          ),
        )
      : [
          h("div.card", totals(total)),
          total.unpriced_calls > 0 && unpriced(total, filters),
          card(
            `${format.sentenceCase(measure)} per day, by ${stacked}`,
            choice("show", Object.keys(MEASURES), measure),
            dailyBars(daily.rows, stacked, MEASURES[measure]),
          ),
          card(
            `By ${by}`,
            usage.groups > usage.rows.length &&
              `${usage.rows.length} of ${format.count(usage.groups)}; the export has all`,
            breakdown(usage, by, filters, MEASURES[measure], measure),
          ),
        ],
  ];
  return { title: "Usage", content };
}

const totals = (total) =>
  stats([
    ["Cost", costOf(total)],
    [
      "Calls",
      format.count(total.calls),
      total.errors > 0 && `${format.share(total.errors / total.calls)} failed`,
    ],
    [
      "Input tokens",
      tokensOf(total, "input"),
      total.cache_read_tokens > 0 &&
        `${format.share(total.cache_read_tokens / total.input_tokens)} from the cache`,
    ],
    ["Output tokens", tokensOf(total, "output")],
  ]);

function unpriced(total, filters) {
  const link = (missing, text) => h("a", { href: url("/calls", { ...filters, missing }) }, text);
  return note(
    "notice",
    "The cost of ",
    link("cost", format.plural(total.unpriced_calls, "call")),
    " is unknown and left out: ",
    link("price", "the model has no price"),
    ", ",
    link("usage", "no usage was reported"),
    ", or the reply broke off.",
  );
}

function breakdown({ rows, total, groups }, by, filters, { of }, measure) {
  // The period may start within the oldest day, and end within the newest.
  const within = (day) => ({
    since: (day === rows[groups - 1]?.key.day && filters.since) || `${day}T00:00:00Z`,
    until:
      (day === rows[0].key.day && filters.until) || `${dayOf(Date.parse(day) + DAY)}T00:00:00Z`,
  });
  const name = ({ key: { [by]: value } }) => {
    if (value == null) return h("span.faint", "No user given");
    const narrowed =
      by === "day" ? within(value) : { [by === "model" ? "counted_model" : by]: value };
    const href = url("/calls", { ...filters, ...narrowed, side: 0, sort: "cost" });
    return rowLink(href, h("bdi", value));
  };
  const share = (row) => {
    const part = of(row) && of(row) / of(total);
    return part == null ? format.UNKNOWN : h("span.share", meter(part), format.share(part));
  };
  const tokens = (label, side) => ({
    label,
    kind: "minor number",
    cell: (row) => tokensOf(row, side),
  });
  const columns = [
    { label: format.sentenceCase(by), kind: "main", cell: name },
    { label: `Share of ${measure}`, kind: "minor", cell: share },
    { label: "Calls", kind: "number", cell: (row) => format.count(row.calls) },
    tokens("Input", "input"),
    total.cache_read_tokens > 0 && tokens("From cache", "cache_read"),
    tokens("Output", "output"),
    { label: "Cost", kind: "number", cell: costOf },
  ];
  return table(`Usage by ${by}`, columns.filter(Boolean), rows);
}
