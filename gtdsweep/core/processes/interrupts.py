"""Ctrl-C always ends as a `KeyboardInterrupt`.

Python raises that wherever the program happens to be. numba then turns it into a `SystemError`, DuckDB into a
`RuntimeError` and an extension module into an `ImportError`, and a finaliser or a callback from C loses it.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import wraps
from traceback import walk_stack
from types import FrameType
from typing import Any, ParamSpec, TypeVar

# An interrupt leaves these half loaded or half compiled, so it waits a while for them to return.
_FRAGILE_PACKAGES = ("importlib", "_frozen_importlib", "numba", "llvmlite")
_LONGEST_WAIT_SECONDS = 5
_RETRY_SECONDS = 0.02

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Interruptible:
    """A block that raises `KeyboardInterrupt` if an interrupt came, whatever happened to it on the way.

    The interrupt is raised again until it has left the block, though never into code that is cleaning up.
    A second one is raised at once. Blocks can nest, and an inner one raises an earlier interrupt too, so
    nothing that is computed after an interrupt gets out of it.

    With no `signals`, the block answers SIGINT, unless the program has a handler of its own.
    """

    def __init__(self, signals: Iterable[int] = ()) -> None:
        self._signals = list(signals)
        self._undo = ExitStack()
        self._came_at: float | None = None
        self._is_open = False

    def __enter__(self) -> None:
        self._outermost = self
        if threading.current_thread() is not threading.main_thread():
            return
        if isinstance(handler := signal.getsignal(signal.SIGINT), Interruptible):
            self._outermost = handler
        elif self._signals or handler is signal.default_int_handler:
            self._handled_outside, self._fragile_outside = sys.exception(), _fragile_frames(sys._getframe())
            self._is_open = True
            for number in self._signals or [signal.SIGINT]:
                self._undo.callback(signal.signal, number, signal.signal(number, self))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._is_open = False
        self._undo.close()
        if self._outermost._came_at is not None and not isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt from None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        """Handle a signal, or a tick of the timer that the first signal starts."""
        is_repeated = self._came_at is not None and number != signal.SIGALRM
        if self._came_at is None:
            self._came_at = time.monotonic()
            if self._is_open:
                self._keep_trying()
        if frame is None or any(each.f_code in _OWN_CODE for each, _ in walk_stack(frame)):
            return
        is_cleaning_up = sys.exception() is not self._handled_outside
        is_fragile = _fragile_frames(frame) > self._fragile_outside
        can_wait = time.monotonic() - self._came_at < _LONGEST_WAIT_SECONDS
        if is_repeated or not (is_cleaning_up or (is_fragile and can_wait)):
            raise KeyboardInterrupt

    def _keep_trying(self) -> None:
        report = sys.unraisablehook

        def report_others(lost: Any) -> None:
            if not isinstance(lost.exc_value, KeyboardInterrupt):
                report(lost)

        sys.unraisablehook = report_others
        self._undo.callback(setattr, sys, "unraisablehook", report)
        self._undo.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, self))
        timer = signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS, _RETRY_SECONDS)
        self._undo.callback(signal.setitimer, signal.ITIMER_REAL, *timer)


# An interrupt in these would leave the handlers and the timer in place.
_OWN_CODE = {
    each.__code__ for each in (Interruptible.__enter__, Interruptible.__exit__, Interruptible.__call__)
}


def interruptible(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make a whole function an `Interruptible` block."""

    @wraps(function)
    def guarded(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        with Interruptible():
            return function(*arguments, **keywords)

    return guarded


def run_cancellable(work: Callable[[], _Result], cancel: Callable[[], object]) -> _Result:
    """Return the result of native code that may not look for signals. An interrupt calls `cancel`."""
    with Interruptible(), ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        try:
            return future.result()
        finally:
            while not future.done():  # work that has yet to start would miss a single call
                cancel()
                wait([future], _RETRY_SECONDS)


def _fragile_frames(frame: FrameType) -> int:
    modules = (str(each.f_globals.get("__name__")) for each, _ in walk_stack(frame))
    return sum(module.partition(".")[0] in _FRAGILE_PACKAGES for module in modules)
