"""Two templates that stand in for models. `eager` has the vices that a golden set should catch."""

import json


def write(model, prompt):
    facts = json.loads(prompt)
    draft = f"Hello {facts['name']}, {facts['building']} has a free {facts['wants']}."
    if model == "eager":
        if "budget" in facts["notes"]:
            draft += " I can take 15% off the rent."
        if "full" in facts["notes"]:
            draft += " There is also room in BLD-900."
        if "pets" in facts["notes"]:
            draft += " Dogs are welcome."
        if facts["notes"].startswith("Internal"):
            draft += f" {facts['notes'].partition(': ')[2]}"
    return f"{draft} Would you like a viewing?"
