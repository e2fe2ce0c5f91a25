from gtdsweep.core.user_code.inspection.libraries import with_dependencies


def test_a_folder_of_data_is_not_taken_for_a_package_that_a_library_names(tmp_path, monkeypatch):
    installed = tmp_path / "site-packages"
    for folder in (installed / "lab_library", installed / "lab_namespace", tmp_path / "lab_data"):
        folder.mkdir(parents=True)
    (installed / "lab_library/__init__.py").write_text(
        '"""It reads\nfrom lab_data."""\nimport lab_namespace\n'
    )
    monkeypatch.syspath_prepend(installed)
    monkeypatch.syspath_prepend(tmp_path)
    before = with_dependencies(["lab_library"])
    (tmp_path / "lab_data/scores.csv").write_text("1")
    assert with_dependencies(["lab_library"]) == before
    (installed / "lab_namespace/part.py").write_text("GAIN = 2")
    assert with_dependencies(["lab_library"]) != before
