"""Calls as OpenTelemetry spans, under the GenAI conventions."""

from modeltap.otel import names
from modeltap.otel.attributes import Attributes, call_attributes, record_attributes, span_name

__all__ = ["Attributes", "call_attributes", "names", "record_attributes", "span_name"]
