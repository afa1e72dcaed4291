"""Turns the bytes of one exchange into a `Record`. The proxy and the middleware share it."""

from modeltap.recording.body import Body
from modeltap.recording.exchange import Ending, Exchange, Target, new_ids, target_of
from modeltap.recording.recorder import Recorder

__all__ = ["Body", "Ending", "Exchange", "Recorder", "Target", "new_ids", "target_of"]
