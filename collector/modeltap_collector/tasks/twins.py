"""Tasks that began with identical calls, so that nobody can tell whose beginning is whose.

No call is linked by guess. But identical beginnings have the same figures, so each continuation
borrows those of one beginning, which then is `unlinked` and no task of its own.
"""

from collections.abc import Sequence

from modeltap_collector.tasks.graph import Graph, Task, by_order
from modeltap_collector.tasks.nodes import Node
from modeltap_collector.tasks.rows import State


def state_of(last: Node, graph: Graph) -> State:
    if last.ending == "answer":
        return "completed"
    if last.ending == "embedding":
        return "auxiliary"
    return "unlinked" if _borrower(last, graph) else "open"


def add_borrowers(changed: dict[str, Task], graph: Graph) -> None:
    """A task's figures change with those of the beginning that it borrows."""
    lenders = [task for task in changed.values() if task.nodes]
    while lenders:
        last = lenders.pop().last_call()
        task = _borrower(last, graph) if last.ending != "answer" else None
        if task and task.root not in changed:
            changed[task.root] = task
            lenders.append(task)


def _borrower(last: Node, graph: Graph) -> Task | None:
    for key in last.keys:
        if graph.index[key][-1] is not last:
            for other in graph.after(last, key):
                if twin_of(other) == last.span_id and other.link.root != last.link.root:
                    return graph.task_of(other)
    return None


def twin_of(node: Node) -> str:
    """The span id of the call that it was paired with for want of a better one, if any."""
    link = node.link
    return (link.retry_of or link.follows) if link.relation == "twin" else ""


def borrowed_calls(task: Task, graph: Graph) -> Sequence[Node]:
    """The calls of the unlinked tasks that this one goes on from, through any number of them."""
    spans = [twin_of(node) for node in task.nodes if node.link.relation == "twin"]
    if not spans:
        return ()
    borrowed: list[Node] = []
    seen = {task.root}
    while spans:
        if (twin := graph.nodes.get(spans.pop())) is None:
            return max(task.borrowed, sorted(borrowed, key=by_order), key=len)  # since forgotten
        lender = graph.task_of(twin)
        if lender.root not in seen and lender.last_call() is twin and twin.ending != "answer":
            seen.add(lender.root)
            borrowed += lender.nodes
            spans += filter(None, map(twin_of, lender.nodes))
    return sorted(borrowed, key=by_order)
