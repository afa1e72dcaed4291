"""The source of rules.yml. Run `python -m alerts` after a change."""
