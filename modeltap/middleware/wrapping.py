"""Runs a function of any kind inside a scope, and leaves it a function of the same kind."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from opentelemetry import context


class Running(Protocol):
    context: context.Context

    def close(self, error: BaseException | None) -> None: ...


def wrap(function: Callable[..., Any], open_scope: Callable[[], Running]) -> Callable[..., Any]:
    def plain(*arguments: Any, **options: Any) -> Any:
        with _closing(open_scope()) as scope, _inside(scope):
            return function(*arguments, **options)

    async def coroutine(*arguments: Any, **options: Any) -> Any:
        with _closing(open_scope()) as scope, _inside(scope):
            return await function(*arguments, **options)

    # A generator is in its scope only while it runs: its consumer's calls are not part of it.
    def generator(*arguments: Any, **options: Any) -> Generator[Any, Any, Any]:
        with _closing(open_scope()) as scope:
            inner = function(*arguments, **options)
            resume, given = inner.send, None
            while True:
                try:
                    with _inside(scope):
                        item = resume(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = inner.send, (yield item)
                except BaseException as error:
                    resume, given = inner.throw, error

    async def async_generator(*arguments: Any, **options: Any) -> AsyncGenerator[Any, Any]:
        with _closing(open_scope()) as scope:
            inner = function(*arguments, **options)
            resume, given = inner.asend, None
            while True:
                try:
                    with _inside(scope):
                        item = await resume(given)
                except StopAsyncIteration:
                    return
                try:
                    resume, given = inner.asend, (yield item)
                except BaseException as error:
                    resume, given = inner.athrow, error

    if isinstance(function, staticmethod | classmethod):
        return type(function)(wrap(function.__func__, open_scope))
    for is_kind, wrapper in (
        (inspect.isasyncgenfunction, async_generator),
        (inspect.isgeneratorfunction, generator),
        (inspect.iscoroutinefunction, coroutine),
    ):
        if is_kind(function) or is_kind(type(function).__call__):
            return functools.wraps(function)(wrapper)
    return functools.wraps(function)(plain)


@contextmanager
def _closing(scope: Running) -> Iterator[Running]:
    try:
        yield scope
    except BaseException as error:
        scope.close(error)
        raise
    scope.close(None)


@contextmanager
def _inside(scope: Running) -> Iterator[None]:
    token = context.attach(scope.context)
    try:
        yield
    finally:
        scope.context = context.get_current()  # a generator may pause inside a span of its own
        context.detach(token)
