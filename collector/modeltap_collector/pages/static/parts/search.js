import { url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { icon } from "./icons.js";

/** The one box for ids and words. `kept` are the filters that a search leaves in place. */
export function searchBox({ id, label, value, kept = {}, placeholder = "Any id, or words" }) {
  const input = h("input", {
    id,
    type: "search",
    value,
    placeholder,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 1000,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go(url("/calls", { ...kept, q: input.value.trim(), cursor: null }));
  };
  return h(
    "form.search",
    { role: "search", "aria-label": label, onsubmit },
    icon("search"),
    input,
    h("kbd", { "aria-hidden": "true" }, "/"),
  );
}
