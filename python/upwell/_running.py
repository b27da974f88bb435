"""Long calls. They run on another thread, so that Ctrl-C and asyncio reach the waiting one."""

import asyncio
import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from upwell import _native

P = ParamSpec("P")
T = TypeVar("T")
Progress = Callable[[int, int], object] | bool | None

POLL_SECONDS = 0.1
_abandoned: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("abandoned")


def _start(work: Callable[[], T]) -> tuple[threading.Event, Future[T]]:
    ended = threading.Event()
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        ended.set()

    threading.Thread(target=run, name="upwell", daemon=True).start()
    return ended, outcome


def interruptible(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For work that cannot be stopped: after Ctrl-C it runs to its end in the background."""
    if threading.current_thread() is not threading.main_thread():
        return work(*args, **kwargs)
    ended, outcome = _start(lambda: work(*args, **kwargs))
    while not ended.wait(POLL_SECONDS):
        pass
    return outcome.result()


def _draw(label: str, done: int, total: int) -> None:
    print(f"\r{label}: {done / total:4.0%}", end="", file=sys.stderr, flush=True)


def metered(label: str, work: Callable[[object], T], progress: Progress) -> T:
    """For work that reports progress. Ctrl-C, or an exception from `progress`, stops it."""
    meter = _native.meter_new()
    abandoned = _abandoned.get(threading.Event())
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    drawn = False
    ended, outcome = _start(lambda: work(meter))
    try:
        while True:
            over = ended.wait(POLL_SECONDS)
            done, total = _native.meter_poll(meter, abandoned.is_set())
            if total and callable(progress):
                progress(done, total)
            elif total and progress and (drawn or not over):
                _draw(label, done, total)
                drawn = True
            if over:
                return outcome.result()
    finally:
        _native.meter_poll(meter, True)
        if drawn:
            print(file=sys.stderr)


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Cancelling the task stops metered work. Any other runs to its end."""
    abandoned = threading.Event()

    def run() -> T:
        _abandoned.set(abandoned)
        return work(*args, **kwargs)

    try:
        return await asyncio.to_thread(run)
    finally:
        abandoned.set()


def threaded(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The asyncio form of a method, for a class that keeps the synchronous object in `_sync`."""

    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(method, self._sync, *args, **kwargs)

    functools.update_wrapper(call, method)
    return call
