"""Holds a reply back until it may be shown. The proxy and the middleware share it."""

from modeltap.config import AppConfig
from modeltap.gate.guard import ErrorGuard, Guard
from modeltap.gate.model import HEAVY_BYTES, REJECTION_STATUS, Gate, Rejection
from modeltap.recording import Exchange

__all__ = ["HEAVY_BYTES", "REJECTION_STATUS", "Gate", "Rejection", "gate_for"]


def gate_for(exchange: Exchange, app: AppConfig) -> Gate | None:
    """The gate for a reply whose headers have come, or None where it may simply pass."""
    route = exchange.target.route
    if not (app.guards or app.on_mismatch == "reject"):
        return None
    status = exchange.status or 0
    if route is None or not (200 <= status < 300 or status == 400):
        return None
    if app.guards and route.dialect.operation != "embeddings":
        return (ErrorGuard if status == 400 else Guard)(exchange, app, route.dialect)
    checks_model = app.on_mismatch == "reject" and status != 400
    return Gate(exchange, app, route.dialect) if checks_model else None
