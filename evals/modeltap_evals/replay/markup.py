"""Builds HTML. A plain string is always text, so recorded text cannot become markup."""

from collections.abc import Iterable, Sequence
from html import escape


class Html(str):
    """Markup that `tag` has made."""


def tag(spec: str, *children: object, **attributes: object) -> Html:
    """`spec` is a name with classes, as in "td.number". Children may be lists; None is left out."""
    name, *classes = spec.split(".")
    given = attributes | {"class": " ".join(classes).strip() or None}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in given.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{_joined(children)}</{name}>")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], style: str = "") -> Html:
    """Each row's first cell is its heading."""
    head = tag("tr", [tag("th", column, scope="col") for column in columns])
    body = [
        tag("tr", tag("th", first, scope="row"), [tag("td", cell) for cell in rest])
        for first, *rest in rows
    ]
    grid = tag(f"table.{style}", tag("thead", head), tag("tbody", body))
    return tag("div.scroll", grid, tabindex=0)


def _joined(content: object) -> str:
    if isinstance(content, Html):
        return content
    if isinstance(content, list | tuple):
        return "".join(map(_joined, content))
    return "" if content is None else escape(str(content))
