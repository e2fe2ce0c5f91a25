"""Cores, quotas and operating systems."""

import os
import sys

import pytest
from click.testing import CliRunner

from gtdsweep import RunError
from gtdsweep.cli import main
from gtdsweep.core.processes import machine
from gtdsweep.run.settings import Settings

V1 = "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        (None, {}, 16),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 16),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/job/step\n", {"job/cpu.max": "200000 50000\n", "job/step/cpu.max": "800000 100000\n"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu/docker/abc/cpu.cfs_quota_us": "-1\n", "cpu/docker/abc/cpu.cfs_period_us": "100000\n"}, 16),
    ],
)
def test_the_tightest_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    assert machine.usable_cores() == cores


def test_windows_is_pointed_to_wsl(monkeypatch):
    monkeypatch.setattr(machine, "sys", type(sys)("sys"))
    machine.sys.platform = "win32"
    with pytest.raises(RunError, match="inside WSL"):
        Settings()
    done = CliRunner().invoke(main, ["status"])
    assert (done.exit_code, "inside WSL" in done.stderr) == (1, True)
