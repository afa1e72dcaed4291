"""Links calls into tasks and conversations, and finds their tool runs and retries."""
