"""Lets concurrent callers share one transaction, and so one flush to disk."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from django.db import connection

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_ITEMS = 100  # a larger set is no cheaper for each item, and keeps the worker waiting


@dataclass
class _Call(Generic[Item, Result]):
    items: Sequence[Item]
    turn: threading.Event = field(default_factory=threading.Event)
    results: list[Result] | None = None
    alone: bool = False


class Gatherer(Generic[Item, Result]):
    """Wraps a function from items to their results. Whoever finds it idle runs it for all who are waiting.

    Nobody waits for company, so a lone caller pays nothing.
    """

    def __init__(self, work: Callable[[Sequence[Item]], list[Result]]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._waiting: list[_Call[Item, Result]] = []

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        if not items:
            return []
        if connection.in_atomic_block:  # others' work must not hang on this caller's commit
            return self._work(items)
        call: _Call[Item, Result] = _Call(items)
        with self._lock:
            self._waiting.append(call)
            leads = len(self._waiting) == 1
        if not leads:
            call.turn.wait()
        if call.results is None and not call.alone:
            self._lead()
        return self._work(items) if call.results is None else call.results

    def _lead(self) -> None:
        with self._lock:
            calls, size = [], 0
            for call in self._waiting:
                if size >= MAX_ITEMS:
                    break
                calls.append(call)
                size += len(call.items)
        try:
            results = iter(self._work([item for call in calls for item in call.items]))
            for call in calls:
                call.results = [next(results) for _ in call.items]
        except Exception:
            if len(calls) == 1:
                raise
        finally:
            with self._lock:
                del self._waiting[: len(calls)]
                successor = self._waiting[:1]
            for call in calls:
                call.alone = call.results is None  # one caller's fault must not fail the others
            for call in successor + calls:
                call.turn.set()
