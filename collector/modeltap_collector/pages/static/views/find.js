// Find: one box for ids and words, and filtered lists of calls, tasks and conversations.

import { get, traceUrl, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { changed, go } from "../lib/router.js";
import { FILTERS, filterBar } from "../parts/filters.js";
import { callTable, conversationTable, taskTable } from "../parts/lists.js";
import { searchBox } from "../parts/search.js";
import { empty, menu, note, tabs } from "../parts/widgets.js";

const TASK_LISTS = {
  menus: ["app", "model", "state"],
  filters: [
    "app",
    "model",
    "state",
    "tool_error",
    "retry",
    "user",
    "environment",
    "release",
    "category",
    "since",
    "until",
  ],
  sorts: { "": "Newest first", cost: "Highest cost", duration: "Longest" },
};
const LISTS = {
  calls: {
    noun: "call",
    table: callTable,
    menus: ["app", "model", "outcome"],
    filters: Object.keys(FILTERS).filter((name) => name !== "state"),
    sorts: {
      "": "Newest first",
      score: "Lowest score",
      cost: "Highest cost",
      latency: "Slowest",
      input: "Longest input",
      output: "Longest output",
    },
    route: "/api/calls/summaries",
  },
  tasks: { noun: "task", table: taskTable, ...TASK_LISTS },
  conversations: { noun: "conversation", table: conversationTable, ...TASK_LISTS },
};
const LOOKS_LIKE_ID = /^(?=.*\d)["']?[\w:./-]{12,}["']?$/;

export async function findView({ id: kind, query: { content, ...query }, signal }) {
  // `content` is a parameter of /api/calls that selects no calls.
  const list = LISTS[kind];
  const [answer, named] = await Promise.all([
    get(list.route ?? `/api/${kind}`, query, signal).catch(unlessRefused),
    knownId(query.q, signal),
  ]);
  if (named && (!answer[kind]?.length || LOOKS_LIKE_ID.test(named)))
    return go(traceUrl(named), { replace: true });

  const sorts = menu(
    "sort",
    "Order",
    Object.entries(list.sorts),
    query.sort === "time" ? "" : query.sort,
  );
  const own = ["sort", "cursor", ...(kind === "calls" ? ["q"] : [])];
  const page = [
    h("h1.unseen", "Find"),
    searchBox({
      id: "search",
      label: "Search",
      value: query.q,
      kept: kind === "calls" ? query : shared(query, "calls"),
      placeholder: "Any id, or words from a message",
    }),
    h(
      "div.toolbar",
      tabs(
        "List",
        Object.keys(LISTS).map((each) => [
          format.sentenceCase(each),
          url(`/${each}`, shared(query, each)),
          each === kind,
        ]),
      ),
      filterBar({ query, menus: list.menus, offered: list.filters, own, signal }),
    ),
    named &&
      note("notice", "This is also an id. ", h("a", { href: traceUrl(named) }, "Open its trace")),
    h(
      "section.card",
      { "aria-label": "Results" },
      answer[kind]?.length
        ? [
            h("div.card-head", tally(answer, kind, query, signal), sorts),
            list.table(answer[kind], query),
            pager(answer, query),
          ]
        : nothing(answer, kind, query),
    ),
  ];
  return { title: query.q ? `${query.q} · Find` : "Find", content: page };
}

/** A filter that the API refuses stays on the page, where it can be removed. */
function unlessRefused(error) {
  if (error.status !== 400) throw error;
  return { refusal: error.message };
}

async function knownId(typed, signal) {
  const link = /^https?:\/\/\S+\/trace\/([^?#\s]+)/.exec(typed ?? "");
  const id = link ? decodeURIComponent(link[1]) : typed?.trim();
  if (!id || /^\.+$/.test(id)) return null;
  const found = get(`/api/lookup/${encodeURIComponent(id)}`, { content: "none" }, signal);
  return found.then(
    () => id.replace(/^["']|["']$/g, ""),
    () => null,
  );
}

const shared = (query, kind) =>
  Object.fromEntries(Object.entries(query).filter(([name]) => LISTS[kind].filters.includes(name)));

/** Calls are counted once they are shown, since a count has to read every match. */
function tally(answer, kind, { sort, cursor, limit, ...filters }, signal) {
  const heading = h("h2", format.sentenceCase(kind));
  const show = ({ total }) => (heading.textContent = format.plural(total, LISTS[kind].noun));
  if (answer.total != null) show(answer);
  else if (!answer.next && !cursor) show({ total: answer[kind].length });
  else if (kind === "calls") get("/api/calls/count", filters, signal).then(show, () => {});
  return heading;
}

function pager({ next }, { cursor }) {
  if (!next && !cursor) return null;
  const link = (label, to) =>
    h("a.button", { href: changed({ cursor: to }), onclick: () => scrollTo(0, 0) }, label);
  return h("div.pager", cursor && link("First page", null), next && link("Next page", next));
}

function nothing({ refusal }, kind, query) {
  if (refusal) return empty("These filters cannot be used", refusal);
  if (LOOKS_LIKE_ID.test(query.q ?? "")) {
    return empty(
      "No call has this id",
      "Ids are looked up across all time, whatever the filters. A call appears about a second after it ends, ",
      "unless the proxy's spool is behind or dropped it, or the call has been deleted since.",
    );
  }
  if (query.q)
    return empty(
      "No call has all of these words",
      "Words match whole, in the call that first sent or received them.",
    );
  if (Object.keys(query).length)
    return empty(`No ${kind} match`, "Remove a filter, or choose a longer period.");
  return empty(
    `No ${kind} yet`,
    h("a", { href: "/" }, "Point an application at the proxy"),
    ", and they appear here.",
  );
}
