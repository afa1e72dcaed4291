"""How `show`, `calls` and `tail` lay calls out."""
