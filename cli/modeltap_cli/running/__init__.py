"""How `modeltap run` points a command at a proxy, and runs it."""
