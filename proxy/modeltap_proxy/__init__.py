"""The relay: forwards calls unchanged, and spools a record of each."""
