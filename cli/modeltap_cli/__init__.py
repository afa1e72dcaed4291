"""The modeltap command, the only place that wires the parts together."""

import gc

# Imports and calls make many objects and few cycles, so the default of 700 would mostly find
# nothing.
gc.set_threshold(20_000)
