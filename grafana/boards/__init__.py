"""One module for each dashboard: its rows, and the panels in each."""

from grafana.boards import cost, drift, health, overview, quality, tasks, traces
from grafana.layout import render

BOARDS = {
    "overview": ("Overview", overview.ROWS),
    "quality": ("Quality", quality.ROWS),
    "tasks": ("Tasks and tools", tasks.ROWS),
    "cost": ("Cost", cost.ROWS),
    "drift": ("Drift", drift.ROWS),
    "health": ("Own health", health.ROWS),
}


def render_all() -> dict[str, str]:
    files = {f"{name}.json": render(name, title, rows) for name, (title, rows) in BOARDS.items()}
    return files | {"traces.json": traces.render()}
