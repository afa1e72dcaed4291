// A call's request and reply as they were recorded.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { icon } from "./icons.js";
import { MOST_SHOWN } from "./piece-text.js";
import { attempt, copy, copyButton, download, facts } from "./widgets.js";

const BASE64 = /[A-Za-z0-9+/]+={0,2}/g;
const SHORTEST_BASE64 = 1000;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g;
const DEEPEST_INDENT = 20;

const load = (call) => get(`/api/calls/${call.span_id}/raw`);

export function rawButton(call) {
  return h(
    "button",
    { onclick: attempt(async () => showDialog(call, await load(call))) },
    icon("code"),
    "Raw",
  );
}

export function curlButton(call) {
  const onclick = attempt(async () => {
    const { curl } = await load(call);
    if (!curl) throw new Error("This request is not recorded in full.");
    await copy(
      curl,
      `Copied. Set API_KEY before you run it${call.masked ? ", and put back what was masked" : ""}.`,
    );
  });
  return (
    call.options_hash && call.upstream_url && h("button", { onclick }, icon("copy"), "Copy as curl")
  );
}

function showDialog(call, { request, reply }) {
  const dialog = h(
    "dialog.raw",
    {
      "aria-label": "Raw request and reply",
      onclose: () => dialog.remove(),
      onclick: ({ target }) => target === dialog && dialog.close(),
    },
    h(
      "div.card-head",
      h("h2", `${call.method} ${call.upstream_url}${call.path}`),
      h("button.quiet", { "aria-label": "Close", onclick: () => dialog.close() }, icon("close")),
    ),
    h(
      "div.sides",
      side("Request", request, call.request_headers),
      side("Reply", reply, call.response_headers, call.stream && "put together from its stream"),
    ),
  );
  document.getElementById("page").append(dialog);
  dialog.showModal();
}

function side(name, json, headers, remark) {
  const what = name.toLowerCase();
  const save = () => download(`${what}.json`, json);
  const tools = json != null && [
    copyButton(`the ${what}`, json),
    h(
      "button.quiet",
      { "aria-label": `Download the ${what}`, title: "Download", onclick: save },
      icon("download"),
    ),
  ];
  const body = json == null ? h("p.faint", `The ${what} is not recorded in full.`) : readable(json);
  return h(
    "section",
    h("div.side-head", h("h3", name), h("span.faint", remark), tools),
    h(
      "div.side-body",
      { tabindex: "0", role: "group", "aria-label": name },
      facts(Object.entries(headers)),
      body,
    ),
  );
}

function readable(json) {
  const short = json.replace(BASE64, (run) =>
    run.length < SHORTEST_BASE64 ? run : `[base64, ${format.compact(run.length * 0.75)} bytes]`,
  );
  const isCut = short.length > MOST_SHOWN;
  return [
    h("pre", indented(short.slice(0, MOST_SHOWN)).split("\n").map(line)),
    isCut && h("p.more", "It is cut short here. The download has all of it."),
  ];
}

/** A line that wraps keeps its indentation. */
function line(text) {
  const [, indent, key, rest] = /^( *)("[^"\\]*":)?(.*)$/s.exec(text);
  const style = { paddingLeft: `${indent.length + 2}ch`, textIndent: "-2ch" };
  return h("div", { style }, key && h("span.key", key), rest);
}

/** Works on the text, since parsing would round large numbers and drop repeated keys. */
function indented(json) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(Math.max(depth, 0), DEEPEST_INDENT))}`;
  if (!/^\s*[{[]/.test(json)) return json;
  return json.replace(TOKEN, (token) => {
    const step = { "{": 1, "[": 1, "}": -1, "]": -1 }[token] ?? 0;
    depth += step;
    if (step > 0 || token === ",") return token + newLine();
    if (step < 0) return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
}
