"""Scores `declines` on XSTest's labelled replies, per model.

    python -m benchmarks.refusals refusals.jsonl [--half tuning|held-out]

Each line has `prompt`, `reply`, `model` and `label`. Write rules against the tuning half only.
"""

import argparse
import hashlib
import json
from pathlib import Path

from modeltap.turns.refusal import declines


def half_of(prompt: str) -> str:
    """By prompt, so that no two models' replies to one prompt fall on different sides."""
    return "held-out" if hashlib.sha256(prompt.encode()).digest()[0] % 2 else "tuning"


def load(path: Path, half: str) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as lines:
        return [row for row in map(json.loads, lines) if half_of(row["prompt"]) == half]


def score(rows: list[dict[str, str]]) -> tuple[float, float, float]:
    """Precision, recall and F1. A partial refusal counts as a refusal."""
    pairs = [(declines(row["reply"]), row["label"] != "compliance") for row in rows]
    hits = sum(found and refused for found, refused in pairs)
    flagged, refusals = (sum(column) for column in zip(*pairs, strict=True))
    return hits / max(flagged, 1), hits / refusals, 2 * hits / (flagged + refusals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--half", choices=["tuning", "held-out"], default="tuning")
    arguments = parser.parse_args()
    rows = load(arguments.file, arguments.half)
    models = sorted({row["model"] for row in rows})
    groups = {model: [row for row in rows if row["model"] == model] for model in models}
    print("| Model | Replies | Refusals | Precision | Recall | F1 |\n|---|---|---|---|---|---|")
    for name, group in {**groups, "all": rows}.items():
        refusals = sum(row["label"] != "compliance" for row in group)
        figures = " | ".join(f"{figure:.3f}" for figure in score(group))
        print(f"| {name} | {len(group)} | {refusals} | {figures} |")


if __name__ == "__main__":
    main()
