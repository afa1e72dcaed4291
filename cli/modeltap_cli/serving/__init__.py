"""Starts and watches the processes of `serve`, `proxy` and `collector`."""
