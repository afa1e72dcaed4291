// The details of the selected call or span.

import { traceUrl, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { mayReview } from "./holder.js";
import { calibrationBadge, callBadges, MARK, verdict } from "./labels.js";
import { markForm } from "./mark.js";
import { curlButton, rawButton } from "./raw.js";
import { badge, copyButton, facts, stats, time } from "./widgets.js";

// Each gives a button for a call, or nothing.
const ACTIONS = [rawButton, curlButton];

const section = (title, ...content) => h("section", h("h3", title), content);

export function callPanel(call, count) {
  const filter = (name, value = call[name]) =>
    value && h("a", { href: url("/calls", { app: call.app, [name]: value }) }, value);
  const scores = call.scores.filter((score) => score.name !== MARK || !mayReview);
  return [
    h(
      "div.card-head",
      h("h2", count > 1 ? `Call ${call.number}` : "Call"),
      h("span.badges", callBadges(call)),
    ),
    stats([
      [
        "Latency",
        format.duration(call.duration_seconds),
        call.first_token_seconds != null &&
          `first token ${format.duration(call.first_token_seconds)}`,
      ],
      [
        "Cost",
        format.cost(call.billed.cost_usd),
        call.billed.cost_usd == null &&
          call.billed.input_tokens != null &&
          call.billed.output_tokens != null &&
          "no price is known",
      ],
      [
        "Input tokens",
        format.count(call.billed.input_tokens),
        within({ "from cache": call.cache_read_tokens, "to cache": call.cache_write_tokens }),
      ],
      [
        "Output tokens",
        format.count(call.billed.output_tokens),
        within({ reasoning: call.reasoning_tokens }),
      ],
    ]),
    h(
      "div.actions",
      ACTIONS.map((action) => action(call)),
    ),
    scores.length > 0 && section("Scores", h("ul.scores", scores.map(scoreItem))),
    mayReview && section("Your mark", markForm(call)),
    section(
      "Request",
      facts([
        ["Asked for", call.requested_model !== call.served_model && call.requested_model],
        ["Served", filter("model", call.served_model)],
        [
          "Model check",
          call.model_check === "mismatch"
            ? badge("mismatch", call.fallback ? null : "bad")
            : call.model_check,
        ],
        ["Stop reason", call.finish_reason],
        ...Object.entries(call.parameters),
        [
          "Upstream",
          [
            call.upstream,
            call.status != null && `, HTTP ${call.status}`,
            call.stream && ", streamed",
          ],
        ],
        ["Prompt", filter("prompt_version")],
        ["Release", filter("release")],
        ["User", filter("user")],
        ["Category", filter("category")],
        [
          "Tags",
          call.tags.length > 0 &&
            h(
              "span.badges",
              call.tags.map((tag) => filter("tag", tag)),
            ),
        ],
        ["Started", time(call.started_at)],
        ["Seen by", call.source !== "proxy" && call.source],
      ]),
    ),
    ids({
      Span: call.span_id,
      Trace: call.trace_id,
      Task: call.task_id,
      Conversation: call.conversation_id,
      Request: call.request_id,
      Response: call.response_id,
    }),
  ];
}

export function spanPanel(span) {
  const spelled = (value) =>
    (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 2000);
  const attributes = Object.entries(span.attributes).map(([name, value]) => [name, spelled(value)]);
  return [
    h("div.card-head", h("h2", span.name), span.status === "error" && badge("Failed", "bad")),
    stats([
      ["Duration", format.duration(span.duration_seconds)],
      ["Started", format.second(span.started_at).split(" ").pop()],
    ]),
    attributes.length > 0 && section("Attributes", h("div.long-labels", facts(attributes))),
    ids({ Span: span.span_id, Trace: span.trace_id }),
  ];
}

const within = (shares) =>
  Object.entries(shares)
    .filter(([, tokens]) => tokens)
    .map(([what, tokens]) => `${format.count(tokens)} ${what}`)
    .join(", ");

const scoreItem = (score) =>
  h(
    "li",
    h(
      "div",
      h("b", score.name),
      h("span.faint", score.source),
      calibrationBadge(score),
      verdict(score),
    ),
    score.reason && h("p", score.reason),
  );

function ids(values) {
  const row = (name, id) =>
    id &&
    h(
      "span.id",
      h("a", { href: traceUrl(id), title: id }, id),
      copyButton(`the ${name.toLowerCase()} id`, id),
    );
  return section("Ids", facts(Object.entries(values).map(([name, id]) => [name, row(name, id)])));
}
