from pathlib import Path

from grafana.boards import render_all

for name, text in render_all().items():
    (Path(__file__).parent / "dashboards" / name).write_text(text)
