"""Real signals, sent to this process at the worst moments."""

import ctypes
import importlib
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from numba.core import event
from support.sweeps import submit

import gtdsweep
from gtdsweep.core.compiling.jit import compiled
from gtdsweep.core.processes import interrupts
from gtdsweep.core.processes.interrupts import Interruptible
from gtdsweep.run.executors import inline


def interrupt():
    signal.raise_signal(signal.SIGINT)


def interrupt_as_numba_reports_it(*_):
    try:
        interrupt()
    except KeyboardInterrupt:
        raise SystemError("returned a result with an exception set") from None


@pytest.fixture(autouse=True)
def handlers_are_restored():
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGALRM)]
        return handlers, signal.getitimer(signal.ITIMER_REAL), sys.unraisablehook

    outside = signal.signal(signal.SIGINT, signal.default_int_handler)
    before = state()
    yield
    assert state() == before
    signal.signal(signal.SIGINT, outside)


def test_an_interrupt_that_became_another_error_is_an_interrupt_again():
    with pytest.raises(KeyboardInterrupt), Interruptible():
        interrupt_as_numba_reports_it()


def test_a_lost_interrupt_is_raised_again_in_silence(monkeypatch):
    reports, went_on = [], []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sys, "unraisablehook", reports.append)
        with Interruptible():
            ctypes.CFUNCTYPE(None)(interrupt)()
            time.sleep(30)
            went_on.append(True)
    assert reports == went_on == []


@pytest.mark.parametrize(("again", "expected"), [(lambda: None, ["kept"]), (interrupt, [])])
def test_only_a_second_interrupt_cuts_the_cleaning_up_short(again, expected):
    done = []
    with pytest.raises(KeyboardInterrupt), Interruptible():
        try:
            interrupt()
        finally:
            time.sleep(0.1)
            again()
            done.append("kept")
    assert done == expected


@pytest.mark.parametrize(("seconds", "is_loaded"), [(0.1, True), (30, False)])
def test_an_import_is_given_a_while_to_finish(tmp_path, monkeypatch, seconds, is_loaded):
    (tmp_path / "slow.py").write_text(f"import signal, time; signal.raise_signal(2); time.sleep({seconds})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(interrupts, "_LONGEST_WAIT_SECONDS", 30 if is_loaded else 0.1)
    with pytest.raises(KeyboardInterrupt), Interruptible():
        importlib.import_module("slow")
    assert bool(sys.modules.pop("slow", None)) == is_loaded


def test_compiling_finishes_first(tmp_path, monkeypatch):
    class Interrupter(event.Listener):
        def on_start(self, _):
            interrupt()

        def on_end(self, _):
            pass

    monkeypatch.setenv("GTDSWEEP_CACHE", str(tmp_path))
    monkeypatch.setattr(interrupts, "_LONGEST_WAIT_SECONDS", 60)
    double = compiled(lambda x: 2 * x)
    with (
        pytest.raises(KeyboardInterrupt),
        event.install_listener("numba:compile", Interrupter()),
        Interruptible(),
    ):
        double(1.0)
    assert len(double.signatures) == 1


def test_a_programs_own_handler_and_other_threads_are_left_alone():
    def block():
        with Interruptible():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor() as pool:
        assert pool.submit(block).result() is signal.default_int_handler
    signal.signal(signal.SIGINT, print)
    assert block() is print
    signal.signal(signal.SIGINT, signal.default_int_handler)


def test_an_interrupted_task_neither_fails_nor_is_stored(tmp_path, monkeypatch):
    calls, attempt = [], inline.attempt

    def interrupted_the_third_time(task):
        calls.append(task)
        if len(calls) == 3:
            with suppress(SystemError):
                interrupt_as_numba_reports_it()
            return "SystemError"
        return attempt(task)

    monkeypatch.setattr(inline, "attempt", interrupted_the_third_time)
    with pytest.raises(KeyboardInterrupt):
        submit(tmp_path, {"cells_per_task": 1})
    status = gtdsweep.load("small", tmp_path).status()
    assert (status["state"], status["done"], status["failed"]) == ("incomplete", 2, 0)


def test_a_slow_query_is_interrupted(tmp_path):
    results = submit(tmp_path, learners="td", grid={"alpha": 0.1})
    assert np.all(results.sql("SELECT 1 AS one")["one"] == 1)
    timer = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        results.sql("SELECT sum(hash(a.range * b.range)) FROM range(1000000) a, range(1000000) b")
