"""A user's file cannot end the program, move it, or write into its tables."""

import sys
from pathlib import Path

import pytest

from gtdsweep import InputError
from gtdsweep.core.user_code.blame import blame_user
from gtdsweep.core.user_code.references import load_reference


@pytest.fixture
def load(tmp_path):
    def load(code):
        (tmp_path / "mine.py").write_text(f"import argparse, os, sys\n{code}\nVALUE = 7\n")
        return load_reference("mine.py:VALUE", tmp_path)[0]

    return load


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("sys.exit(0)", r"SystemExit\(0\)"),
        ("raise SystemExit('no data')", "no data"),
        ("argparse.ArgumentParser().parse_args()", "__main__"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_an_exit_or_an_exception_names_its_line(load, monkeypatch, code, cause):
    monkeypatch.setattr(sys, "argv", ["gtdsweep", "submit", "sweep.yaml"])
    with pytest.raises(InputError, match=rf"mine.py, line 2: .*{cause}"):
        load(code)


@pytest.mark.parametrize("code", ["print('hello')", "os.write(1, b'hello\\n')", "os.system('echo hello')"])
def test_prints_go_to_standard_error(load, capfd, code):
    assert load(code) == 7
    print("table")
    assert capfd.readouterr() == ("table\n", "hello\n")


def test_a_change_of_folder_is_undone(load):
    before = Path.cwd()
    load("os.chdir('/')")
    assert Path.cwd() == before


def test_code_with_no_file_is_named_as_python_names_it():
    with pytest.raises(InputError, match="<cell 3>, line 2: NameError"), blame_user("It"):
        exec(compile("\nmissing", "<cell 3>", "exec"))
