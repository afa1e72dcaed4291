"""Serves the pages' files. Every page is the same document; static/routes.js fills it."""

from pathlib import Path

from aiohttp import web

from modeltap_collector.collector import Collector

STATIC = Path(__file__).with_name("static")
PAGES = (
    "/",
    "/calls",
    "/tasks",
    "/conversations",
    "/trace/{id:.+}",
    "/alert/{id}",
    "/usage",
    "/runs",
    "/runs/{id}",
)

# Recorded text could run or fetch nothing even if it did reach the page as markup.
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
# The system's own table may call a script text/plain, which a browser would not run.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def install(collector: Collector) -> None:
    def serve(route: str, file: Path) -> None:
        headers = _HEADERS | {"Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8"}

        @collector.api.routes.get(route)
        async def send(request: web.Request) -> web.FileResponse:
            return web.FileResponse(file, headers=headers)

    for page in PAGES:
        serve(page, STATIC / "index.html")
    for file in STATIC.rglob("*"):
        if file.suffix in _TYPES:
            serve(f"/static/{file.relative_to(STATIC).as_posix()}", file)
