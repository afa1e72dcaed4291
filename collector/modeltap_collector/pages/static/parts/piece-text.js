// Recorded text, as text: marked where it matches, and lengthened on request.

import { get } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { attempt, download } from "./widgets.js";

// A browser takes seconds to lay out megabytes.
export const MOST_SHOWN = 200_000;

export function wordPattern(words = "") {
  const escaped = words
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return escaped.length ? new RegExp(`(${escaped.join("|")})`, "i") : null;
}

const marked = (text, pattern) =>
  pattern ? text.split(pattern).map((part, n) => (n % 2 ? h("mark", part) : part)) : text;

export function pieceText(tag, piece, pattern) {
  const text = h(tag, { dir: "auto" }, marked(piece.text, pattern), piece.whole && "…");
  if (!piece.whole) return text;

  const load = async () => (await get(piece.whole)).text;
  const save = h(
    "button.link",
    { onclick: attempt(async () => download("message.txt", await load())) },
    "Download all",
  );
  const extent = (shown) =>
    h("span", `${format.count(shown)} of ${format.count(piece.length)} characters`);
  const showMore = async () => {
    const whole = await load();
    const isCut = whole.length > MOST_SHOWN;
    replace(text, marked(whole.slice(0, MOST_SHOWN), pattern), isCut && "…");
    replace(more, isCut && extent(MOST_SHOWN), save);
    save.focus({ preventScroll: true });
  };
  const more = h(
    "p.more",
    extent(piece.text.length),
    h(
      "button.link",
      { onclick: attempt(showMore) },
      piece.length > MOST_SHOWN ? "Show more" : "Show all",
    ),
    save,
  );
  return [text, piece.excerpt && h("pre.excerpt", "…", marked(piece.excerpt, pattern), "…"), more];
}
