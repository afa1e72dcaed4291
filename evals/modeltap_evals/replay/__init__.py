"""Puts a candidate into recorded conversations, and says how it compares with the baseline."""
