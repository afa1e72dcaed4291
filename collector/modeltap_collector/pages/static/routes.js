// Every page. A new one needs a line here, and its path in PAGES of files.py.
// A view is an async function from { id, query, signal } to { title, content, shown? }.

import { alertView } from "./views/alert.js";
import { findView } from "./views/find.js";
import { overviewView } from "./views/overview.js";
import { runsView, runView } from "./views/runs.js";
import { traceView } from "./views/trace.js";
import { usageView } from "./views/usage.js";

export const SECTIONS = { Overview: "/", Find: "/calls", Usage: "/usage", Runs: "/runs" };

export const ROUTES = [
  { path: /^\/$/, section: "Overview", view: overviewView },
  { path: /^\/alert\/(.+)$/, section: "Overview", view: alertView },
  { path: /^\/(calls|tasks|conversations)$/, section: "Find", view: findView },
  { path: /^\/trace\/(.+)$/, section: "Find", view: traceView },
  { path: /^\/usage$/, section: "Usage", view: usageView },
  { path: /^\/runs$/, section: "Runs", view: runsView },
  { path: /^\/runs\/(.+)$/, section: "Runs", view: runView },
];
