// "/" goes to the search box; "j" and "k" go to the next and the previous row or call.

import { go } from "./router.js";

export function watchKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.metaKey || event.ctrlKey || event.altKey) return;
    if (event.key === "ArrowDown" && event.target.id === "search") return move(1);
    if (event.target.closest("input, textarea, select, dialog")) return;
    if (event.key === "/") {
      event.preventDefault();
      focusSearch();
    } else if (event.key === "j" || event.key === "k") {
      move(event.key === "j" ? 1 : -1);
    }
  });
}

async function focusSearch() {
  const box = () =>
    [...document.querySelectorAll(".search input")].find((each) => each.offsetWidth);
  if (!box()) await go("/calls");
  box()?.focus();
  box()?.select();
}

function move(direction) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  let at = stops.indexOf(document.activeElement);
  if (at < 0) at = stops.findIndex((stop) => stop.ariaCurrent);
  const next = stops[at < 0 ? 0 : at + direction];
  next?.focus();
  if (next?.dataset.stop === "select") next.click();
}
