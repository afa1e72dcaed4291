import { h } from "../lib/dom.js";
import { UNKNOWN } from "../lib/format.js";

/**
 * A column is { label, cell(row), kind }. The kind "number" aligns right, "main" takes the spare
 * width, and "minor" or "minor number" gives way on a narrow screen.
 */
export function table(name, columns, rows) {
  const classes = (column) => (column.kind ? `.${column.kind.replaceAll(" ", ".")}` : "");
  const cell = (column, row) => {
    const content = column.cell(row);
    return h(`td${classes(column)}`, { class: content === UNKNOWN && "faint" }, content);
  };
  return h(
    "table.rows",
    { "aria-label": name },
    h(
      "thead",
      h(
        "tr",
        columns.map((column) => h(`th${classes(column)}`, { scope: "col" }, column.label)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          columns.map((column) => cell(column, row)),
        ),
      ),
    ),
  );
}

/** The link that a click anywhere on its row follows. */
export const rowLink = (href, ...content) => h("a.row-link", { href, "data-stop": true }, content);
