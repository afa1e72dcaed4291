"""Write rules.yml."""

from argparse import ArgumentParser
from pathlib import Path

from alerts.rules import RUNBOOK_URL, render

parser = ArgumentParser(prog="python -m alerts", description=__doc__)
parser.add_argument("--runbook-url", default=RUNBOOK_URL, help="where runbooks/ is published")
parser.add_argument("--output", type=Path, default=Path(__file__).with_name("rules.yml"))
arguments = parser.parse_args()
arguments.output.write_text(render(arguments.runbook_url.rstrip("/")))
