"""Puts the trace id into the application's own logs."""

import logging

from modeltap.middleware.scopes import trace_id


class TraceIdFilter(logging.Filter):
    """Add it to a handler, whose format can then use `%(trace_id)s`: "-" outside any trace."""

    def filter(self, record: logging.LogRecord) -> bool:
        # A queue's listener runs outside the trace, and must keep what was set inside it.
        if not hasattr(record, "trace_id"):
            record.trace_id = trace_id() or "-"
        return True
