"""The source of dashboards/*.json. Run `python -m grafana` after a change."""
