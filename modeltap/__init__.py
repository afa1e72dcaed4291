"""Learn when a language-model feature silently gets worse, and why."""
