// The filter bar. Every parameter of the address shows in it: in a menu, or else as a chip.

import { get } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { changed, go } from "../lib/router.js";
import { icon } from "./icons.js";
import { OUTCOMES } from "./labels.js";
import { menu } from "./widgets.js";

const YES_NO = ["true", "false"];
const NUMBER = { type: "number", step: "any" };
const MOMENT = { type: "datetime-local" };

// Each has fixed `values`, or an `input`, or else takes text and suggests what /api/facets gives.
export const FILTERS = {
  app: { label: "App" },
  model: { label: "Model" },
  outcome: { label: "Outcome", values: Object.keys(OUTCOMES) },
  state: { label: "State", values: ["completed", "abandoned", "open", "auxiliary"] },
  model_check: { label: "Model check", values: ["mismatch", "match", "unverified", "fallback"] },
  refusal: { label: "Refusal", values: ["any", "provider", "text"] },
  tool: { label: "Tool" },
  tool_error: { label: "Tool error", values: YES_NO },
  retry: { label: "Retry", values: YES_NO },
  user: { label: "User" },
  prompt_version: { label: "Prompt version" },
  score: { label: "Score" },
  min_score: { label: "Score at least", input: NUMBER },
  max_score: { label: "Score at most", input: NUMBER },
  environment: { label: "Environment" },
  release: { label: "Release" },
  category: { label: "Category" },
  tag: { label: "Tag" },
  upstream: { label: "Upstream" },
  since: { label: "From", input: MOMENT },
  until: { label: "Until", input: MOMENT },
};

const PERIODS = {
  "1h": "Last hour",
  "24h": "Last 24 hours",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
  "90d": "Last 90 days",
};
const TRUTHS = { 1: "yes", true: "yes", 0: "no", false: "no" };

const labelOf = (name) => FILTERS[name]?.label ?? format.sentenceCase(name.replaceAll("_", " "));

/** `menus` have a control each; `offered` can be added; `own` are shown elsewhere on the page. */
export function filterBar({ query, menus, offered, own, signal, anyTime = "Any time" }) {
  const facets = get("/api/facets", { app: query.app }, signal).then(
    (answer) => answer.values,
    () => ({}), // menus without suggestions still work
  );
  const isPeriod = !query.since || Object.hasOwn(PERIODS, query.since);
  const periods = [["", isPeriod ? anyTime : "Custom period"], ...Object.entries(PERIODS)];
  const chips = Object.entries(query).filter(
    ([name, value]) =>
      value && !menus.includes(name) && !own.includes(name) && !(name === "since" && isPeriod),
  );
  const removable = Object.keys(query).filter((name) => query[name] && !own.includes(name));
  return h(
    "div.filters",
    { role: "group", "aria-label": "Filters" },
    menu("since", "Period", periods, isPeriod ? query.since : "", (since) => ({
      since,
      until: null,
    })),
    menus.map((name) => valueMenu(name, query[name], facets)),
    chips.map(([name, value]) => chip(name, value)),
    adder(
      offered.filter((name) => !menus.includes(name)),
      facets,
    ),
    removable.length > 1 && h("a.clear", { href: without(...removable) }, "Clear"),
  );
}

const without = (...names) =>
  changed(Object.fromEntries([...names, "cursor"].map((name) => [name, null])));

function valueMenu(name, value, facets) {
  const { label, values } = FILTERS[name];
  const spell = (each) => (values ? format.sentenceCase(each.replace("_", " ")) : each);
  const choices = [
    ["", `Any ${label.toLowerCase()}`],
    ...(values ?? []).map((each) => [each, spell(each)]),
  ];
  const select = menu(name, label, choices, value);
  facets.then((found) => {
    const others = (found[name] ?? []).filter((each) => each !== value);
    select.append(...others.map((each) => new Option(each, each)));
  });
  return select;
}

function chip(name, value) {
  const remove = { href: without(name), "aria-label": `Remove the filter ${labelOf(name)}` };
  return h(
    "span.chip",
    h("span.faint", labelOf(name)),
    h("bdi", { title: value }, spelled(name, value)),
    h("a", remove, icon("close")),
  );
}

function spelled(name, value) {
  if (name === "side" || FILTERS[name]?.values === YES_NO) return TRUTHS[value] ?? value;
  if (FILTERS[name]?.input !== MOMENT) return value;
  if (/^\d+ ?[smhdw]$/i.test(value)) return `${value} ago`;
  const isNumber = /^\d+(\.\d+)?$/.test(value);
  const hasZone = /(Z|:\d\d(\.\d+)?[ +-]\d\d:?\d\d)$/i.test(value);
  const text = hasZone ? value.replace(/ (?=\d\d:?\d\d$)/, "+") : `${value}Z`;
  const when = new Date(isNumber ? value * (value > 2e10 ? 1 : 1000) : text);
  return isNaN(when) ? value : `${format.minute(when)} ${format.ZONE}`;
}

function adder(names, facets) {
  const field = h(
    "select",
    { onchange: () => showControl() },
    names.map((name) => new Option(labelOf(name), name)),
  );
  const slot = h("label");
  const suggestions = h("datalist", { id: "suggestions" });

  async function showControl() {
    const { values, input = { list: "suggestions" } } = FILTERS[field.value];
    const control = values
      ? h(
          "select",
          values.map((each) => new Option(TRUTHS[each] ?? each, each)),
        )
      : h("input", { ...input, required: true, autocomplete: "off" });
    replace(slot, "Value", control);
    replace(
      suggestions,
      ((await facets)[field.value] ?? []).map((each) => new Option(each)),
    );
  }

  function onsubmit(event) {
    event.preventDefault();
    const { value, type } = slot.control;
    go(
      changed({
        [field.value]: type === MOMENT.type ? new Date(value).toISOString() : value.trim(),
        cursor: null,
      }),
    );
  }

  showControl();
  const form = h(
    "form.popover",
    { onsubmit },
    h("label", "Filter by", field),
    slot,
    suggestions,
    h("button.primary", "Apply"),
  );
  const summary = h("summary.button", { id: "add-filter" }, icon("plus"), "Filter");
  const onkeydown = (event) => {
    if (event.key !== "Escape") return;
    details.open = false;
    summary.focus();
  };
  const details = h("details.adder", { onkeydown }, summary, form);
  return details;
}
