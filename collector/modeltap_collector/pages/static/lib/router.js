// Shows the view that the address names. The address holds all of a view's state.

import { url } from "./api.js";
import { replace } from "./dom.js";

const page = document.getElementById("page");
let app, loading, shownPath;

export function startRouter(routes, failureView, onShown) {
  app = { routes, failureView, onShown };
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => show(history.state?.scroll));
  addEventListener("pagehide", rememberScroll);
  document.addEventListener("click", followLink);
  show(history.state?.scroll);
}

export function go(address, { replace = false } = {}) {
  rememberScroll();
  history[replace ? "replaceState" : "pushState"](null, "", address);
  return show();
}

export const refresh = () => show(scrollY);

export const currentQuery = () => Object.fromEntries(new URLSearchParams(location.search));

/** This page's address with some parameters changed. Null removes one. */
export const changed = (changes) => url(location.pathname, { ...currentQuery(), ...changes });

/** Puts into the address a change that the view has already made. */
export function record(changes) {
  history.replaceState(history.state, "", changed(changes));
}

function rememberScroll() {
  history.replaceState({ scroll: scrollY }, "");
}

function followLink(event) {
  const link = event.target.closest("a[href]");
  const isPlain = !(
    event.button ||
    event.metaKey ||
    event.ctrlKey ||
    event.shiftKey ||
    event.altKey
  );
  if (!link || !isPlain || event.defaultPrevented || link.hasAttribute("download")) return;
  if (link.hash) {
    event.preventDefault();
    document.getElementById(link.hash.slice(1))?.focus();
  } else if (app.routes.some((route) => route.path.test(link.pathname))) {
    event.preventDefault();
    go(link.pathname + link.search);
  }
}

async function show(scroll) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const path = location.pathname;
  const route = app.routes.find((each) => each.path.test(path));
  page.ariaBusy = "true";
  let view;
  try {
    const id = decodeURIComponent(route.path.exec(path)[1] ?? "");
    view = await route.view({ id, query: currentQuery(), signal });
  } catch (error) {
    if (!signal.aborted) view = app.failureView(error);
  }
  if (signal.aborted) return;

  const focused = document.activeElement?.id;
  document.title = `${view.title} · modeltap`;
  replace(page, view.content);
  page.ariaBusy = "false";
  app.onShown(route);
  const isSamePage = path === shownPath;
  if (shownPath)
    ((isSamePage && document.getElementById(focused)) || page).focus({ preventScroll: true });
  shownPath = path;
  if (scroll !== undefined || !isSamePage) scrollTo(0, scroll ?? 0);
  if (scroll === undefined) view.shown?.();
}

/** Runs `action` now and then while the view is shown and the tab is visible. */
export function every(seconds, signal, action) {
  setTimeout(async () => {
    // A failure is passed over: the next turn tries again.
    if (!document.hidden && !signal.aborted) await Promise.allSettled([action()]);
    if (!signal.aborted) every(seconds, signal, action);
  }, seconds * 1000);
}
