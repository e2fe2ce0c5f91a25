import json

from support.sweeps import SMALL

import gtdsweep
from gtdsweep.core.files.paths import expanded


def test_a_tilde_means_home_only_where_a_shell_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~draft.yaml").write_text(
        json.dumps(SMALL | {"steps": 10, "seeds": 1, "learners": "td", "grid": {"alpha": 0.01}})
    )
    results = gtdsweep.submit("~draft.yaml", "~store", executor="inline", engine="numpy", track="none")
    assert results.store == tmp_path / "~store"
    monkeypatch.setenv("HOME", str(tmp_path))
    assert expanded("~/a.csv") == tmp_path / "a.csv"
