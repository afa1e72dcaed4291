// "/" goes to the search box; "j" and "k" go to the next and the previous row or call.

export function watchKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.metaKey || event.ctrlKey || event.altKey) return;
    if (event.target.closest("input, textarea, select, dialog")) return;
    if (event.key === "/") {
      event.preventDefault();
      (document.getElementById("search") ?? document.getElementById("quick-search")).select();
    } else if (event.key === "j" || event.key === "k") {
      move(event.key === "j" ? 1 : -1);
    }
  });
}

function move(direction) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  let at = stops.indexOf(document.activeElement);
  if (at < 0) at = stops.findIndex((stop) => stop.ariaCurrent);
  const next = stops[at < 0 ? 0 : at + direction];
  next?.focus();
  if (next?.dataset.stop === "select") next.click();
}
