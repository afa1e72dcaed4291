// A signal against its baseline. The plot stretches to any width; its labels are plain HTML.

import { h, percent, replace, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { dimensionName } from "./labels.js";

const HOUR = 3_600_000;
// A line is averaged over about this many calls. A small chart needs a calmer line.
const CALLS_TO_AVERAGE = { detailed: 150, small: 500 };
const LEAST_SHARE_SHOWN = 0.05;

/** The mean of the hours from `start` up to `end`, by their calls. Sizes average as logarithms. */
export function mean(chart, curve, start, end) {
  const isPlain = ["share", "score", "count"].includes(chart.unit);
  let sum = 0;
  let calls = 0;
  for (let hour = Math.max(start, 0); hour < Math.min(end, chart.calls.length); hour++) {
    const value = chart[curve][hour];
    if (value == null) continue;
    sum += chart.calls[hour] * (isPlain ? value : Math.log(value));
    calls += chart.calls[hour];
  }
  return calls ? (isPlain ? sum / calls : Math.exp(sum / calls)) : null;
}

/** Enough hours for a steady line. The average trails, so that no move shows before its cause. */
export function smoothingHours(chart, size = "detailed") {
  if (chart.unit === "count") return Math.ceil(chart.calls.length / 100);
  const perHour =
    chart.calls.reduce((sum, calls) => sum + calls, 0) / chart.calls.filter(Boolean).length;
  const hours = Math.max(CALLS_TO_AVERAGE[size] / perHour, chart.calls.length / 60);
  return Math.max(1, Math.min(Math.round(hours), 24, Math.round(chart.calls.length / 12)));
}

/** The next round number, whose half is round too. */
export function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value) * power || 1;
}

export const yAxis = (top, spell, bottom = 0) =>
  h(
    "div.y-axis",
    { "aria-hidden": "true" },
    [top, (top + bottom) / 2, bottom].map((value) =>
      h("span", spell(value).replace(/\.0+(?!\d)/, "")),
    ),
  );

/** `period` is an alert's [since, until]. A `detailed` chart has axes, hours and their band. */
export function signalChart(chart, { changes = [], period, detailed = false }) {
  const hours = chart.calls.length;
  const start = Date.parse(chart.start);
  const width = smoothingHours(chart, detailed ? "detailed" : "small");
  const first = chart.calls.findIndex(Boolean);
  // The average starts afresh with an alert, or a sudden move would look like a slow one.
  const onset = period ? Math.floor((new Date(period[0]) - start) / HOUR) : Infinity;
  const hoursOf = (hour) =>
    hour < onset
      ? [hour + 1 - width, hour + 1]
      : [Math.max(hour + 1 - width, onset), Math.max(hour + 1, onset + Math.ceil(width / 4))];
  const smooth = (curve) => chart.calls.map((_, hour) => mean(chart, curve, ...hoursOf(hour)));
  // The first few hours are too few to average.
  const line = smooth("value").map((value, hour) =>
    hour - first < width / 2 && hours - first > width ? null : value,
  );
  const baseline = smooth("baseline");
  const [bottom, top] = range(chart, line, baseline, detailed);

  const x = (when) => Math.min(Math.max((new Date(when) - start) / HOUR / hours, 0), 1);
  const y = (value) =>
    (100 - (Math.min(Math.max(value - bottom, 0), top - bottom) / (top - bottom)) * 100).toFixed(2);
  const point = (value, hour) => `${hour + 0.5},${y(value)}`;
  const stroke = (name, values) =>
    svg(`path.${name}`, {
      d: runs(values)
        .map((run) => `M${run.map((hour) => point(values[hour], hour)).join("L")}h0`)
        .join(""),
    });
  const band = (low, high) => {
    const outline = (run) => [
      ...run.map((hour) => point(high[hour], hour)),
      ...run.toReversed().map((hour) => point(low[hour], hour)),
    ];
    return svg("path.band", {
      d: runs(high)
        .map((run) => `M${outline(run).join("L")}Z`)
        .join(""),
    });
  };
  const dots = chart.value.map((value, hour) =>
    value == null || value > top ? "" : `M${point(value, hour)}h0`,
  );
  const marked = changes.filter((change) => x(change.at) > 0 && x(change.at) < 1);

  const plot = h(
    "div.plot",
    period &&
      h("div.period", { style: { left: percent(x(period[0])), right: percent(1 - x(period[1])) } }),
    svg(
      "svg",
      { viewBox: `0 0 ${hours} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
      detailed && band(smooth("low"), smooth("high")),
      detailed && width > 1 && svg("path.dots", { d: dots.join("") }),
      stroke("baseline", baseline),
      stroke("line", line),
    ),
    marked.map((change) =>
      h("div.change", { class: change.dimension, style: { left: percent(x(change.at)) } }),
    ),
  );
  const describe = (hour) => {
    const spell = (value) => format.amount(value, chart.unit);
    const value = detailed ? chart.value[hour] : line[hour];
    return [
      h("div.faint", `${format.minute(start + hour * HOUR)} ${format.ZONE}`),
      h(
        "div",
        value == null ? "No calls" : h("b", spell(value)),
        baseline[hour] != null && ` usually ${spell(baseline[hour])}`,
      ),
      detailed &&
        value != null &&
        h("div.faint", `of ${format.count(chart.calls[hour])} in this hour`),
      marked
        .filter((change) => Math.abs(x(change.at) - (hour + 0.5) / hours) < 0.02)
        .map((change) => h("div", changeText(change))),
    ];
  };
  addReadout(plot, hours, describe, detailed && `${format.sentenceCase(chart.label)} by hour`);
  if (!detailed) return plot;
  const ticks = timeTicks(start, hours).map(([when, label]) =>
    h("span", { style: { left: percent(x(when)) } }, label),
  );
  return h(
    "div.chart",
    yAxis(top, (value) => format.amount(value, chart.unit), bottom),
    plot,
    h("div.x-axis", { "aria-hidden": "true" }, ticks),
  );
}

export const changeText = (change) =>
  `${dimensionName(change.dimension)} ${change.kind === "back" ? "back to " : ""}${change.value}`;

/** From zero, and with room above the baseline, so that ordinary noise looks as small as it is. */
function range(chart, line, baseline, detailed) {
  const known = (values) => values.filter((value) => value != null);
  const hourly = detailed ? known(chart.value).sort((a, b) => a - b) : [];
  const nearlyAll = hourly[Math.floor(hourly.length * 0.98)] ?? 0;
  const room = { share: 4, score: 1 }[chart.unit] ?? 1.7;
  const most = Math.max(
    ...known(line).map((value) => value * 1.05),
    ...known(baseline).map((value) => value * (detailed ? 1 : room)),
    nearlyAll,
    0,
  );
  const least = Math.min(...known(line), 0);
  const isFraction =
    chart.unit === "share" || (chart.unit === "score" && Math.max(...known(line)) <= 1);
  const top = detailed
    ? ceiling(most)
    : Math.max(most, chart.unit === "share" ? LEAST_SHARE_SHOWN : 0) || 1;
  return [least < 0 ? -ceiling(-least) : 0, isFraction ? Math.min(top, 1) : top];
}

/** The stretches of consecutive places that have a value. */
function runs(values) {
  const found = [];
  values.forEach((value, place) => {
    if (value == null) return;
    if (values[place - 1] == null) found.push([]);
    found.at(-1).push(place);
  });
  return found;
}

function timeTicks(start, hours) {
  const moments = Array.from({ length: hours }, (_, hour) => new Date(start + hour * HOUR));
  const midnights = moments.filter((when) => when.getHours() === 0);
  if (midnights.length < 3)
    return moments
      .filter((when) => when.getHours() % 6 === 0)
      .map((when) => [when, format.clock(when)]);
  return midnights
    .filter((_, n) => n % Math.ceil(midnights.length / 10) === 0)
    .map((when) => [when, format.day(when)]);
}

/** Shows `describe(column)` under the pointer. With a `name`, the arrow keys move it too. */
export function addReadout(plot, columns, describe, name) {
  const tip = h("div.tip", { "aria-live": name && "polite" });
  const cursor = h("div.cursor", { hidden: true }, tip);
  let current = columns - 1;
  const show = (column) => {
    current = Math.min(Math.max(column, 0), columns - 1);
    cursor.hidden = false;
    cursor.style.left = percent((current + 0.5) / columns);
    tip.classList.toggle("flipped", cursor.getBoundingClientRect().left > innerWidth / 2);
    replace(tip, describe(current));
  };
  plot.append(cursor);
  plot.onpointermove = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    show(Math.floor(((event.clientX - left) / width) * columns));
  };
  plot.onpointerleave = plot.onblur = () => (cursor.hidden = true);
  if (!name) return;
  Object.assign(plot, {
    tabIndex: 0,
    role: "group",
    ariaLabel: `${name}. The arrow keys read it out.`,
  });
  plot.onfocus = () => show(current);
  plot.onkeydown = (event) => show(current + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0));
}
