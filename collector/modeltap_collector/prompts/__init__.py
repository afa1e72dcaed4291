"""Finds the versions of each app's system prompts, and keeps its timeline of changes."""
