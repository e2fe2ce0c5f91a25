"""The tutorial's files and commands, taken from its page and run as typed in an empty folder."""

import re
import shlex
from pathlib import Path

from support.commands import invoke

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")
FILES = re.findall(r"```(?:python|yaml)\n(# (\S+)\n.*?)```", PAGE, re.DOTALL)
COMMANDS = re.findall(r"^\$ (.*)\n((?:(?!\$|```).*\n)*)", PAGE, re.MULTILINE)


def test_the_commands_print_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GTDSWEEP_STORE", raising=False)
    for text, name in FILES:
        Path(name).write_text(text, encoding="utf-8")

    for line, shown in COMMANDS:
        program, *arguments = shlex.split(line)
        assert program == "gtdsweep"
        done = invoke(*arguments)
        pattern = ".*".join(map(re.escape, shown.split("…\n")))  # "…" stands for lines that are left out
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"$ {line}\n{done.stdout}"
        assert "NumPy" not in done.stderr, "the page says that the rule is compiled"

    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    assert r"capped-tdc & \textbf" in Path("table.tex").read_text(encoding="utf-8")
