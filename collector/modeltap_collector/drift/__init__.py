"""Drift: notices when a signal leaves its usual range, and says what changed."""
