"""Assembles the alerts, and the recording rules that give each its limit, into a rule file."""

from collections.abc import Mapping
from itertools import product
from textwrap import indent

import yaml

from alerts import changes, health, rates, tasks
from alerts.model import APP, Alert, Link, Signal, label, past_week

Rule = Mapping[str, object]

SIGNALS = [*rates.SIGNALS, *tasks.SIGNALS, *changes.SIGNALS]
# Prometheus serves the folder given to --web.user-assets under /user.
RUNBOOK_URL = "{{ $externalURL }}/user"
# A call is counted when it arrives, which may be this long after it started.
LATE_MINUTES = 15
# A signal has at most one of these, so they can be matched together as one scope.
SUBJECT = ("tool", "model", "kind")
SCOPES = [*((name,) for name in APP), ("upstream",), SUBJECT]  # the first counts most
_LABELS = [name for scope in SCOPES for name in scope]
# With any other label, a threshold that was meant for a few would apply to all.
SOUND_THRESHOLDS = (
    f'modeltap:threshold{{signal=~"{"|".join(signal.name for signal in SIGNALS)}"}}\n'
    f"and group by (signal, {', '.join(_LABELS)}) (modeltap:threshold)"
)

UNKNOWN_THRESHOLD = Alert(
    name="ModeltapThresholdUnknown",
    expr="modeltap:threshold unless modeltap:sound_threshold",
    summary='A threshold for "{{ $labels.signal }}" has an unknown signal or label',
    keep="0s",
)
ALERTS = [
    *(signal.alert for signal in SIGNALS),
    *changes.ALERTS,
    *health.ALERTS,
    UNKNOWN_THRESHOLD,
]


def limits(signals: list[Signal]) -> str:
    """For each level, the narrowest threshold that the user set, or else the signal's default."""
    choices = []
    for scope in product(*([names, ()] for names in SCOPES)):
        matched = ["signal", *(name for names in scope for name in names)]
        unset = ", ".join(f'{name}=""' for name in _LABELS if name not in matched)
        named = ", ".join(matched)
        choices.append(
            f"0 * modeltap:level + on ({named}) group_left ()\n"
            f"  max by ({named}) (modeltap:sound_threshold{f'{{{unset}}}' if unset else ''})"
        )
    return "\nor ".join([*choices, *(signal.default_limit for signal in signals)])


def from_query(query: str, pipeline: str) -> str:
    return f'{{{{ with query "{query}" }}}}{{{{ first . | {pipeline} }}}}{{{{ end }}}}'


def link_template(link: Link | str) -> str:
    console = from_query("modeltap:console", 'label "public_url"')
    if isinstance(link, str):
        return console + link
    # Absolute times, so that the link shows the same calls on the next morning.
    seconds = 'value | printf "%.0f"'
    filters = {
        **{name: label(name) for name in APP},
        **link.filters,
        "since": from_query(f"vector(time() - {(link.minutes + LATE_MINUTES) * 60})", seconds),
        "until": from_query("ceil(vector(time()))", seconds),
    }
    return f"{console}/calls?" + "&".join(f"{name}={value}" for name, value in filters.items())


def alerting_rule(alert: Alert, runbook_url: str) -> Rule:
    subject = (
        "{{ with $labels.app }}{{ . }}{{ with $labels.environment }} ({{ . }}){{ end }}: {{ end }}"
    )
    return {
        "alert": alert.name,
        "expr": alert.expr,
        "for": alert.wait,
        "keep_firing_for": alert.keep,
        "labels": {"severity": alert.severity},
        "annotations": {
            "summary": subject + alert.summary,
            "link": link_template(alert.link),
            "runbook_url": f"{runbook_url}/{alert.name}.md",
        },
    }


def recording_rules() -> list[Rule]:
    learning = "|".join(s.name for s in SIGNALS if "modeltap:usual" in s.default_limit)
    return [
        {
            "record": "modeltap:console",
            # Remembered, so that links keep their address while the collector is down.
            "expr": (
                "topk(1, max by (public_url) (modeltap_info)\n"
                "or on () max by (public_url) (last_over_time(modeltap:console[1h])))"
            ),
        },
        *({"record": name, "expr": expr} for name, expr in changes.RECORDS.items()),
        *(
            {"record": "modeltap:level", "expr": signal.level, "labels": {"signal": signal.name}}
            for signal in SIGNALS
        ),
        {
            "record": "modeltap:usual",
            "expr": past_week(
                "quantile_over_time", f'modeltap:level{{signal=~"{learning}"}}', 0.75
            ),
        },
        {"record": "modeltap:sound_threshold", "expr": SOUND_THRESHOLDS},
        {"record": "modeltap:limit", "expr": limits(SIGNALS)},
    ]


class Dumper(yaml.SafeDumper):
    """Writes expressions of several lines as blocks."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def render(runbook_url: str = RUNBOOK_URL) -> str:
    # One group, because its rules run in order and each reads those before it.
    rules = [*recording_rules(), *(alerting_rule(alert, runbook_url) for alert in ALERTS)]
    body = "\n".join(
        yaml.dump([rule], Dumper=Dumper, sort_keys=False, width=1000) for rule in rules
    )
    return (
        "# Written by `python -m alerts`; do not edit. Set your own limits in thresholds.yml.\n"
        "groups:\n- name: modeltap\n  interval: 1m\n  rules:\n" + indent(body, "  ")
    )
