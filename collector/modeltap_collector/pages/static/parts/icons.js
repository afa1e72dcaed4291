import { svg } from "../lib/dom.js";

const PATHS = {
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9ZM10.5 10.5 14 14",
  close: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  check: "M3 8.5l3.2 3.2L13 4.5",
  fault: "M8 2 14.5 13.5h-13ZM8 6.5v3M8 11.6v.1",
  notice: "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8ZM8 7.5V11M8 5.1v.1",
  arrow: "M3 8h10M9 4l4 4-4 4",
  plus: "M8 3.5v9M3.5 8h9",
  download: "M8 2.5v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  code: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  tool: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  good: "M5 7.2v6.3H2.5V7.2ZM5 7.5 7.7 2.5c1.3 0 1.8 1 1.6 2L9 6.5h4.5l-1 7H5",
  bad: "M11 8.8V2.5h2.5v6.3ZM11 8.5l-2.7 5c-1.3 0-1.8-1-1.6-2L7 9.5H2.5l1-7H11",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
