"""May `eager` replace `careful`? The same as `modeltap replay`, from Python."""

import sys
from pathlib import Path

from drafter import handle

from modeltap.config import load_config
from modeltap_evals import Settings, Variant, run_replay

HERE = Path(__file__).parent

summary = run_replay(
    HERE / "golden.jsonl",
    candidate=Variant(model=sys.argv[1] if sys.argv[1:] else "eager"),
    baseline=Variant(entry=handle, model="careful"),
    settings=Settings(app="outreach", fail_on_any=["forbidden_references", "must_not_invent"]),
    config=load_config(HERE / "modeltap.toml"),
)
print(summary.verdict, *summary.reasons, f"{summary.directory}/report.html", sep="\n")
sys.exit(summary.verdict in ("worse", "mixed", "void"))
