"""A user's day on one cluster, in order. The last test takes the worker away."""

import re
import subprocess

import pytest
from support.on_ray import assert_own_tdrc_is_the_built_in, assert_same_results, wait_for

import gtdsweep

# Long enough to be caught midway.
LONG = """\
steps: 300
seeds: 100
holdout_seeds: 2
envs: random-mdp-small
learners: ./my_tdrc.py:MINE
grid: {alpha: [0.001, 0.003, 0.01, 0.03, 0.1, 4], kappa: [0.1, 1]}
"""
SLOWLY = "--engine numpy --cells-per-task 1"


@pytest.fixture(scope="module")
def expected(cluster):
    """The store of the laptop on its own."""
    (cluster.laptop.home / "project" / "long.yaml").write_text(LONG)
    for sweep in ("own.yaml", "long.yaml --engine numpy"):
        cluster.laptop.run(f"gtdsweep submit project/{sweep} --executor inline --track none --store alone")
    return cluster.laptop.home / "alone"


def tasks_by_address(cluster, state="FINISHED", after=()):
    addresses = {node["node_id"]: node["node_ip"] for node in cluster.state("nodes")}
    tasks = [task for task in cluster.state("tasks") if task["name"].endswith("cells")]
    return {
        task["task_id"]: addresses.get(task["node_id"])
        for task in tasks
        if task["state"] == state and task["task_id"] not in after
    }


def detach(cluster, arguments):
    """The commands that it prints, by their first word."""
    done = cluster.laptop.run(f"gtdsweep submit {arguments} --detach")
    commands = dict(re.findall(r"^  (\w+) it: +(.*)$", done.stderr, re.MULTILINE))
    assert commands["Follow"].endswith(f" {done.stdout.strip()}")
    return commands


def test_every_node_has_its_own_copy_and_none_of_the_users_files(cluster):
    for node in (cluster.head, cluster.worker):
        found = node.run("~/.gtdsweep/venv/bin/python -c 'import gtdsweep.envs as e; print(e.__file__)'")
        assert found.stdout.startswith("/tmp/home/.gtdsweep/venv/")
        assert node.run("find /tmp/home -name my_tdrc.py").stdout == ""


def test_the_laptop_drives_both_nodes(cluster, expected):
    address = f"ray://{cluster.head.address}"
    flags = f"--address {address} --cells-per-task 1 --track none --store driven --format csv"
    done = cluster.laptop.run(f"gtdsweep submit project/own.yaml {flags}")
    assert "Ray: 2 nodes" in done.stderr
    assert len(done.stdout.splitlines()) == 1 + 9
    assert_same_results("own", cluster.laptop.home / "driven", expected)
    assert_own_tdrc_is_the_built_in(cluster.laptop.home / "driven")
    wait_for(
        lambda: set(tasks_by_address(cluster).values()) == {cluster.head.address, cluster.worker.address}
    )


@pytest.mark.parametrize("token", ["HOME=/tmp", "RAY_AUTH_TOKEN=wrong"])
@pytest.mark.parametrize("flags", ["--address ray://head", "--detach"])
def test_a_submission_without_the_token_is_refused(cluster, token, flags):
    done = cluster.laptop.run(
        f"{token} gtdsweep submit project/own.yaml {flags} --store no --track none", code=1
    )
    assert "needs its token" in done.stderr


def test_a_detached_job_comes_home(cluster, expected):
    commands = detach(cluster, "project/own.yaml")
    log = cluster.laptop.run(commands["Follow"]).stdout
    assert "Ray: 2 nodes" in log
    assert "succeeded" in log
    assert (cluster.head.home / "gtdsweep-results" / "mlflow.db").exists()
    cluster.laptop.run(commands["Fetch"])
    assert_same_results("own", cluster.laptop.home / "gtdsweep-results", expected)
    again = cluster.laptop.run("gtdsweep submit project/own.yaml --track none")
    assert "cells are already stored" in again.stderr
    assert "Ray" not in again.stderr

    cluster.laptop.run("RSYNC_RSH='ssh -i .ssh/gtdsweep_cluster -o StrictHostKeyChecking=no' "
                       "gtdsweep fetch own --from root@head: --store by-ssh")  # fmt: skip
    assert_same_results("own", cluster.laptop.home / "by-ssh", expected)
    assert "No such file" in cluster.laptop.run("gtdsweep fetch other", code=1).stderr


def test_a_job_is_stopped_then_resumed_and_loses_its_worker_midway(cluster, expected):
    store = cluster.head.home / "gtdsweep-results"

    def files():
        return len(list(store.glob("sweeps/long-*/cells/*/*.parquet")))

    def status():
        return gtdsweep.load("long", store).status()

    commands = detach(cluster, f"project/long.yaml {SLOWLY} --track none")
    wait_for(files, 300)
    cluster.laptop.run(commands["Stop"])
    assert status()["state"] == "incomplete"
    kept, earlier = status()["done"], tasks_by_address(cluster)

    following = cluster.laptop.start(
        detach(cluster, f"project/long.yaml {SLOWLY} --track none")["Follow"], stdout=subprocess.PIPE
    )
    wait_for(lambda: status()["done"] > kept, 300)
    wait_for(lambda: cluster.worker.address in tasks_by_address(cluster, after=earlier).values())
    cluster.worker.power_off()
    assert status()["done"] < 1200
    log = following.communicate(timeout=600)[0]
    assert f"1,200 cells, {1200 - kept:,} to run" in log
    assert "Ray: 1 node" in log
    assert "succeeded" in log
    cluster.laptop.run(commands["Fetch"])
    assert_same_results("long", cluster.laptop.home / "gtdsweep-results", expected)
