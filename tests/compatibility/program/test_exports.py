"""Every name that the release's manual shows is still there."""

import pytest

import gtdsweep

SHOWN = {
    "gtdsweep": """
        FiniteMDP InputError RunError Transitions check delete fit load make_problem one_ray rename save_table
        submit track
    """,
    "gtdsweep.learners": """
        KAPPA LEARNERS Learner Matrix Parameter Scalar Step Update Vector diagnose dot outer soft_threshold
    """,
    "gtdsweep.results": "Results",
}


@pytest.mark.parametrize("package", SHOWN)
def test_a_star_import_gives_every_documented_name(package):
    imported = {}
    exec(f"from {package} import *", imported)
    assert set(SHOWN[package].split()) <= imported.keys()
    assert imported.keys().isdisjoint(["envs", "learners"])


def test_the_names_can_be_completed_and_the_errors_caught():
    assert set(SHOWN["gtdsweep"].split()) <= set(dir(gtdsweep))
    assert "tdc" in gtdsweep.learners.LEARNERS
    assert issubclass(gtdsweep.InputError, ValueError)
    assert issubclass(gtdsweep.RunError, RuntimeError)
