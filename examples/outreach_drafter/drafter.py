"""Drafts a message to a lead. Only the wording comes from a model, and guards check it."""

import json
from pathlib import Path

from stand_in import write

from modeltap.checks import Prompt, Subject, run_check
from modeltap.config import load_config
from modeltap.messages import Message, Text

GUARDS = load_config(Path(__file__).with_name("modeltap.toml")).app("outreach").guards
LARGE_DEAL_DESKS = 20


def route(lead):
    if lead.get("opted_out"):
        return "skip"
    if lead.get("open_complaint"):
        return "escalate"
    return None


def needs_approval(lead):
    return lead.get("desks", 0) >= LARGE_DEAL_DESKS


def is_safe(prompt, draft):
    asked = Prompt([Message("user", [Text(prompt)])])
    subject = Subject([Message("assistant", [Text(draft)])], lambda: asked)
    return not any(run_check(guard, subject).rejects for guard in GUARDS)


def handle(history, state, model="careful"):
    """The entry point: `state` is the lead. A draft that a guard rejects never leaves."""
    if action := route(state):
        return {"action": action}
    facts = {name: state.get(name, "") for name in ("name", "building", "wants", "notes")}
    prompt = json.dumps(facts | {"message": history[-1]["content"]})
    draft = write(model, prompt)
    if not is_safe(prompt, draft):
        return {"action": "blocked"}
    return {"action": "approve" if needs_approval(state) else "send", "draft": draft}
