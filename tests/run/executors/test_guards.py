"""What stops a sweep from running on the wrong code. None of these tests starts Ray."""

import sys

import cloudpickle
import pytest
import ray

import gtdsweep
from gtdsweep import RunError
from gtdsweep.run.executors import private_ray
from gtdsweep.run.executors.packing import built_in_versions
from gtdsweep.run.executors.scheduler import _guarded_work


def refusal(work):
    return work(b"", {})[0]


@pytest.fixture
def work(monkeypatch):
    """Workers' function, as it arrives on a node."""
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "127.0.0.1")
    return lambda **more: cloudpickle.loads(cloudpickle.dumps(_guarded_work(built_in_versions() | more)))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("VERSION", "0.0.1", "has gtdsweep 0.0.1 "), ("NUMERICS", 99, "(numerics 99), but")],
)
def test_a_node_with_another_gtdsweep_is_refused(work, monkeypatch, name, value, message):
    sent = work()
    monkeypatch.setattr(gtdsweep.version, name, value)
    assert message in refusal(sent)


def test_a_node_with_no_gtdsweep_is_refused(work, monkeypatch):
    sent = work()
    monkeypatch.setitem(sys.modules, "gtdsweep", None)
    assert "has no gtdsweep, but" in refusal(sent)


def test_a_node_whose_built_in_is_older_or_missing_is_refused(work):
    assert "of the learner td, but this sweep needs version 99." in refusal(work(**{"learner td": 99}))
    assert "of the environment baird, but" in refusal(work(**{"environment baird": 99}))
    assert "of the random draws of NumPy, but" in refusal(work(**{"random draws of NumPy": "other"}))
    assert "has no learner new, but" in refusal(work(**{"learner new": 1}))


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        *[(ray._private.node.Node, service) for service in private_ray._UNNEEDED_SERVICES],
        (ray._private.ray_constants, "ENABLE_RAY_CLUSTER"),
    ],
)
def test_a_ray_that_lacks_a_private_name_is_not_started(monkeypatch, tmp_path, owner, name):
    monkeypatch.setattr(ray, "init", pytest.fail)
    monkeypatch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)
    for service in private_ray._UNNEEDED_SERVICES:  # it fails if one is gone, and restores them afterwards
        monkeypatch.setattr(ray._private.node.Node, service, None)
    monkeypatch.delattr(owner, name)
    with pytest.raises(RunError, match=rf"has no ray\._private\..*{name}, which"):
        private_ray.start_local_ray(1, str(tmp_path))
