"""A replay needs no collector, but one that refuses is a mistake to be told of."""

from collections.abc import Iterator
from contextlib import contextmanager

from modeltap.client import CollectorError


@contextmanager
def noting_refusal(warnings: list[str], consequence: str) -> Iterator[None]:
    try:
        yield
    except CollectorError as error:
        if error.status:
            warnings.append(f"{consequence}. {error}")
