"""Judging and replay. It reaches the collector through the JSON API alone."""
