// Stacked bars, one for each day.

import { h, percent } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { addReadout, ceiling, yAxis } from "./chart.js";

const DAY = 86_400_000;
const COLOURS = 5;
const FEWEST_DAYS = 7;
const MOST_DAYS = 366;

/** `rows` are those of /api/usage by day and `dimension`, newest first. */
export function dailyBars(rows, dimension, { of, spell }) {
  const sum = (some) => some.reduce((total, row) => total + of(row), 0);
  const groups = [...Map.groupBy(rows, (row) => row.key[dimension])].sort(
    ([, a], [, b]) => sum(b) - sum(a),
  );
  const names = groups.map(([name]) => name).slice(0, COLOURS);
  const labels = groups.length > COLOURS ? [...names, "Others"] : names;
  const seriesOf = (row) =>
    names.includes(row.key[dimension]) ? names.indexOf(row.key[dimension]) : COLOURS;

  const byDay = Map.groupBy(rows, (row) => Date.parse(row.key.day));
  const last = Date.parse(rows[0].key.day);
  const length = Math.min(
    Math.max((last - Date.parse(rows.at(-1).key.day)) / DAY + 1, FEWEST_DAYS),
    MOST_DAYS,
  );
  const days = Array.from({ length }, (_, n) => {
    const when = last - (length - 1 - n) * DAY;
    const known = (byDay.get(when) ?? []).filter((row) => of(row) != null);
    return {
      when,
      total: sum(known),
      parts: labels.map((_, series) => sum(known.filter((row) => seriesOf(row) === series))),
    };
  });
  const top = ceiling(Math.max(...days.map((day) => day.total)));

  const swatch = (series) => h("i.swatch", { class: `series-${series}` });
  const bar = ({ parts }) =>
    h(
      "div.bar",
      parts.map(
        (value, series) =>
          value > 0 &&
          h("i", { class: `series-${series}`, style: { height: percent(value / top) } }),
      ),
    );
  const plot = h("div.plot.bars", days.map(bar));
  const describe = (n) => [
    h("div.faint", format.utcDay(days[n].when)),
    days[n].total === 0 && h("div", "Nothing known"),
    days[n].parts.map(
      (value, series) =>
        value > 0 && h("div", swatch(series), h("b", spell(value)), ` ${labels[series]}`),
    ),
  ];
  addReadout(plot, length, describe, "Usage by day");
  const ticks = days.flatMap(({ when }, n) =>
    (length - 1 - n) % Math.ceil(length / 8)
      ? []
      : h("span", { style: { left: percent((n + 0.5) / length) } }, format.utcDay(when)),
  );
  return [
    h("div.chart", yAxis(top, spell), plot, h("div.x-axis", { "aria-hidden": "true" }, ticks)),
    h(
      "ul.legend",
      labels.map((label, series) => h("li", swatch(series), label)),
    ),
  ];
}
