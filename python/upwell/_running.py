"""Long calls, and how Ctrl-C, asyncio and timeouts stop them. native/stopping.c has the means."""

import _signal
import asyncio
import functools
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar

from upwell import _native
from upwell.errors import CancelledError, InvalidError

P = ParamSpec("P")
T = TypeVar("T")
Progress = Callable[[int, int], object] | bool | None

POLL_SECONDS = 0.05
BRIEF_SECONDS = 0.05
_STOP_SIGNALS = tuple(
    int(signal.Signals[f"SIG{name}"]) for name in ("TERM", "ALRM", "HUP", "QUIT", "USR1", "USR2")
)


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
    """For work that is always long: every signal's handler runs meanwhile, and may stop it."""
    if threading.current_thread() is not threading.main_thread():
        return work(*args, **kwargs)
    return metered("", lambda _: work(*args, **kwargs), False)


def _has_own_handlers() -> bool:
    # signal.getsignal wraps this one, and takes longer than a small query.
    ctrl_c = _signal.getsignal(_signal.SIGINT)
    if callable(ctrl_c) and ctrl_c is not _signal.default_int_handler:
        return True
    return any(map(callable, map(_signal.getsignal, _STOP_SIGNALS)))


def heeding_signals(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For work that is usually short, and that can be done again after it was stopped.

    Python runs a program's own handlers on the main thread, and not while that is in the engine.
    Running them from in there would not do: one may close the very table that the call is using.
    So work that turns out to be long is stopped, and starts again on another thread.
    """
    if not _has_own_handlers() or threading.current_thread() is not threading.main_thread():
        return work(*args, **kwargs)
    try:
        return _native.under(_native.meter_new(BRIEF_SECONDS), lambda: work(*args, **kwargs))
    except CancelledError:
        if _native.must_stop():
            raise
    return interruptible(work, *args, **kwargs)


def stoppable(arrow_stream: object) -> object:
    """DuckDB or Polars can heed Ctrl-C only once a batch has come, so the stream heeds it too.

    They may ask for it from a thread of their own. Python's other threads are not to be stopped.
    """
    thread = threading.current_thread()
    heeds = thread is threading.main_thread() or isinstance(thread, threading._DummyThread)
    if heeds and _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        return _native.stoppable_stream(arrow_stream)
    return arrow_stream


def _draw(label: str, done: int, total: int) -> None:
    print(f"\r{label}: {done / total:4.0%}", end="", file=sys.stderr, flush=True)


def metered(label: str, work: Callable[[object], T], progress: Progress) -> T:
    """For work that reports progress. Ctrl-C, or an exception from `progress`, stops it."""
    meter = _native.meter_new()
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    drawn = False
    ended, outcome = _start(lambda: _native.under(meter, lambda: work(meter)))
    try:
        while True:
            over = ended.wait(POLL_SECONDS)
            done, total = _native.meter_poll(meter, _native.must_stop())
            if total and callable(progress):
                progress(done, total)
            elif total and progress and (drawn or not over):
                _draw(label, done, total)
                drawn = True
            if over:
                return outcome.result()
    finally:
        _native.meter_poll(meter, True)
        ended.wait()
        if drawn:
            print(file=sys.stderr)


class Deadline:
    """One timeout for several steps, from the time that it is made. None sets no limit.

    A step may be stopped and run again, as in `heeding_signals`.
    """

    def __init__(self, timeout: timedelta | None) -> None:
        self._timeout, self._meter = timeout, None
        if timeout is not None:
            if not isinstance(timeout, timedelta) or timeout < timedelta(0):
                raise InvalidError(f"a timeout is a timedelta from 0, not {timeout!r}")
            self._meter = _native.meter_new(timeout.total_seconds())

    def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if self._meter is None:
            return heeding_signals(work, *args, **kwargs)
        try:
            return _native.under(self._meter, lambda: heeding_signals(work, *args, **kwargs))
        except CancelledError as error:
            raise CancelledError(f"the timeout of {self._timeout} passed: {error}") from None


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Cancelling the task stops the work, and does not wait for that."""
    meter = _native.meter_new()
    try:
        return await asyncio.to_thread(_native.under, meter, lambda: work(*args, **kwargs))
    finally:
        _native.meter_poll(meter, True)


def threaded(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The asyncio form of a method, for a class that keeps the synchronous object in `_sync`."""

    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(method, self._sync, *args, **kwargs)

    functools.update_wrapper(call, method)
    return call
