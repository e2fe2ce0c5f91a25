"""The protocol between gtdsweep and the processes that hold Ray and MLflow."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import has_ended, wait_for

from gtdsweep.core.processes.child import Child, ChildFailed

# It runs the code that it is sent.
OBEDIENT = """
import os, subprocess, sys, time
from pathlib import Path
from gtdsweep.core.processes import child

child._SECONDS_BETWEEN_SIGNS = 0.01
parent = child.Parent(clean_up=Path(__file__).with_name("cleaned").touch)
while True:
    exec(parent.receive())
"""
START_A_GRANDCHILD = "parent.send([os.getpid(), subprocess.Popen(['sleep', '600']).pid]); time.sleep(600)"


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "obedient.py").write_text(OBEDIENT)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda: Child("obedient", os.environ)


def test_messages_pass_whatever_the_child_prints_or_reads(start, capfd):
    child = start()
    child.send("print('noise', flush=True); parent.send((sys.stdin.read(), 2 * parent.receive()))")
    child.send(bytes(1_000_000))
    assert child.receive(60) == ("", bytes(2_000_000))
    assert capfd.readouterr() == ("", "")


def test_a_child_that_ends_is_explained_by_its_log(start):
    child = start()
    child.send("print('out of luck', file=sys.stderr); os._exit(7)")
    with pytest.raises(ChildFailed, match="ended with status 7\nout of luck"):
        child.receive(60)


def test_patience_lasts_while_the_child_computes_and_no_longer(start):
    child = start()
    child.send("parent.show_progress(); parent.send(os.getpid())")
    pid = child.receive(60)
    child.send("end = time.monotonic() + 1.5\nwhile time.monotonic() < end: pass\nparent.send('done')")
    assert child.receive(1) == "done"
    with pytest.raises(ChildFailed, match=r"no answer in 0\.1 s"):
        child.receive(0.1)
    assert has_ended(pid)


def test_dropping_a_child_ends_its_whole_group(start):
    child = start()
    child.send(START_A_GRANDCHILD)
    pids = child.receive(60)
    del child
    wait_for(lambda: all(map(has_ended, pids)), 20)


@pytest.mark.usefixtures("start")
def test_a_busy_child_cleans_up_and_ends_its_group_when_its_parent_is_killed(tmp_path):
    program = (
        "import os; from gtdsweep.core.processes.child import Child; child = Child('obedient', os.environ); "
        f"child.send({START_A_GRANDCHILD!r}); print(*child.receive(60), flush=True); "
        "os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, timeout=60)
    assert done.returncode == -signal.SIGKILL
    child, grandchild = map(int, done.stdout.split())
    wait_for(lambda: has_ended(child) and has_ended(grandchild), 20)
    assert Path(tmp_path, "cleaned").exists()
