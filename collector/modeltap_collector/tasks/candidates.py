"""Choosing among the earlier calls that a call may belong with.

The true one is always among the candidates, so where several tasks fit alike, none is joined.
"""

from collections.abc import Sequence

from modeltap_collector.tasks.nodes import Node

SECOND = 1_000_000
# How long a tool, a subagent or an application's request may take.
WORK_WINDOW = 1800 * SECOND
PROMPTLY = 10 * SECOND
# A caller may act on a stream's last event before the stream closes, and clocks differ.
OVERLAP = SECOND // 4


def single_out(node: Node, waiting: list[Node], earlier: Sequence[Node]) -> tuple[Node, bool]:
    """The one that fits, and True; else the likeliest of those that fit alike, and False."""
    # Since a twin took one of its identical calls at random, no call from before it is certain.
    doubted_until = max((o.start for o in earlier if o.link.relation == "twin"), default=0)
    if len(waiting) > 1:
        turn = node.turn
        if node.group_key:
            waiting = [o for o in waiting if o.group_key == node.group_key] or waiting
        waiting = [o for o in waiting if o.turn.instructions == turn.instructions] or waiting
        waiting = [o for o in waiting if o.turn.asked == turn.last_asked] or waiting
    # In turn, but past one that was left waiting: else that would keep all later ones in doubt.
    likeliest = next((o for o in waiting if node.start - o.end <= PROMPTLY), waiting[-1])
    return likeliest, len(waiting) == 1 and likeliest.start > doubted_until


def one_task(nodes: list[Node]) -> bool:
    return all(other.link.root == nodes[0].link.root for other in nodes)


def differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
