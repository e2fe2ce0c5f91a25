"""A reference gives what the user's code says now, however often it was loaded before."""

import importlib
import os
import py_compile
import shutil
import sys
from hashlib import sha256
from types import ModuleType

import cloudpickle
import pytest

from gtdsweep import InputError
from gtdsweep.core.user_code.references import load_reference


@pytest.fixture
def write(tmp_path, monkeypatch):
    """`project` holds the file that is named, and `elsewhere` is on Python's path."""
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        importlib.invalidate_caches()
        return path

    yield write
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]


@pytest.fixture
def load(tmp_path):
    return lambda reference="main.py:VALUE": load_reference(reference, tmp_path / "project")[0]


@pytest.mark.parametrize("folder", ["project", "elsewhere"])
@pytest.mark.parametrize(
    ("file", "statement"), [("lab.py", "import lab as part"), ("lab/part.py", "from lab import part")]
)
def test_edits_and_data_read_at_import_take_effect(write, load, folder, file, statement):
    write("project/main.py", f"{statement}\nVALUE = part.VALUE")
    for scale, number in [(1, 2), (1, 3), (5, 3)]:
        data = write("number.txt", str(number))
        write(
            f"{folder}/{file}", f"import pathlib\nVALUE = {scale} * int(pathlib.Path(r'{data}').read_text())"
        )
        assert load() == scale * number


def test_a_new_part_of_an_imported_package_is_read_again(write, load):
    write("elsewhere/lab/__init__.py", "")
    write("project/main.py", "from lab import part\nVALUE = part.VALUE")
    importlib.import_module("lab")
    for value in (1, 2):
        write("elsewhere/lab/part.py", f"VALUE = {value}")
        assert load() == value


def test_stale_bytecode_is_not_run(write, load):
    path = write("project/lab.py", "VALUE = 1")
    py_compile.compile(path)
    written = path.stat().st_mtime_ns
    os.utime(write("project/lab.py", "VALUE = 2"), ns=(written, written))
    assert load("lab:VALUE") == 2


def test_a_module_that_the_user_imported_keeps_their_settings_until_it_is_edited(write, load):
    os.utime(write("elsewhere/lab.py", "VALUE = 1"), (0, 0))
    write("project/main.py", "from lab import VALUE")
    lab = importlib.import_module("lab")
    lab.VALUE = 2
    assert load() == 2
    write("elsewhere/lab.py", "VALUE = 3")
    assert (load(), sys.modules["lab"], lab.VALUE) == (3, lab, 2)
    importlib.reload(lab).VALUE = 4
    assert load() == 4


def test_a_module_that_may_hold_old_data_is_not_used_in_silence(write, load, capsys):
    data = write("number.txt", "1")
    write("elsewhere/lab.py", f"import pathlib\nVALUE = int(pathlib.Path(r'{data}').read_text())")
    write("project/main.py", "import numpy\nfrom lab import VALUE")
    assert (load(), capsys.readouterr().err) == (1, "")
    lab = importlib.import_module("lab")
    data.write_text("2")
    assert load() == 1 and "importlib.reload(lab)" in capsys.readouterr().err
    importlib.reload(lab)
    assert load() == 2


def test_a_library_outside_site_packages_is_imported_once(write, load):
    write("elsewhere/lab-1.0.dist-info/METADATA", "")
    write("elsewhere/lab/__init__.py", "VALUE = object()")
    write("project/main.py", "from lab import VALUE")
    assert load() is load()


def test_a_package_with_a_compiled_part_is_imported_once(write, load):
    package = write("elsewhere/lab/__init__.py", "from . import _speedups\nVALUE = object()").parent
    shutil.copy(importlib.import_module("markupsafe._speedups").__file__, package)
    write("project/main.py", "from lab import VALUE")
    assert load() is load()


def test_code_from_another_folder_travels_without_its_file(write, load):
    path = write("elsewhere/lab.py", "def triple(x): return 3 * x")
    write("project/main.py", "import lab\nVALUE = lambda x: lab.triple(x)")
    sent = cloudpickle.dumps(load())
    path.unlink()
    assert "lab" not in sys.modules and cloudpickle.loads(sent)(2) == 6


@pytest.mark.parametrize(("name", "file"), [("__main__", None), ("__main__", "<stdin>"), ("lab", None)])
def test_a_module_in_memory_is_taken_as_it_is_now(load, monkeypatch, name, file):
    module = ModuleType(name)
    module.__file__ = file
    monkeypatch.setitem(sys.modules, name, module)
    for value in (1, 2):
        module.VALUE = value
        assert load(f"{name}:VALUE") == value


def test_a_modules_own_lookup_cannot_end_the_program(write, load):
    write("project/main.py", "def __getattr__(name):\n    raise SystemExit")
    with pytest.raises(InputError, match=r"main\.py, line 2: SystemExit"):
        load()


def test_the_digest_is_that_of_format_1(write, tmp_path):
    """It covers the name, the file and its neighbours, and nothing from other folders."""
    texts = {"main": "import beside, lab\nVALUE = 1", "beside": "# beside"}
    for name, text in texts.items():
        write(f"project/{name}.py", text)
    write("elsewhere/lab.py", "# elsewhere")
    parts = sorted(sha256(text.encode()).hexdigest() for text in texts.values())
    source = load_reference("main.py:VALUE", tmp_path / "project")[1]
    assert source.digest == sha256(" ".join(["VALUE", *parts]).encode()).hexdigest()
