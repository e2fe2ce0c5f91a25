"""A user's day on one cluster, in order. The last test takes the worker away."""

import fcntl
import re

import pytest
from support.logs import walk_frame
from support.on_ray import assert_own_tdrc_is_the_built_in, assert_same_results
from support.processes import wait_for

import gtdsweep

# TD that waits in a node's workers while the node's file `hold` is locked, so a test can act in mid-run.
# It reads no file, since what a rule reads is part of its cells' identity.
HELD = """\
import fcntl, sys
from pathlib import Path
from gtdsweep.learners import Learner, Update

def rule(s):
    if "default_worker" in sys.argv[0]:
        (Path.home() / "waiting").touch()
        with (Path.home() / "hold").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
    return Update(s.delta * s.e)

TD = Learner("held", rule)
"""
HELD_SWEEP = """\
steps: 20
seeds: 60
holdout_seeds: 2
envs: random-mdp-small
learners: ./held.py:TD
grid: {alpha: [0.001, 0.003, 0.01, 0.03, 0.1, 4]}
"""
HELPER = "def is_leaning_right(observation):\n    return observation[2] + observation[3] > 0\n"
POLICY = """\
from helper import is_leaning_right

def balance(observation):
    return [0.2, 0.8] if is_leaning_right(observation) else [0.8, 0.2]
"""
SEARCH = """\
steps: 300
seeds: 6
holdout_seeds: 2
learners: tdc
grid: {alpha: {base: 2, from: -10, to: -5}, kappa: [0.01, 0.1, 1]}
search: {halving: true, widen: true}
"""
OBSERVED = {
    "simulated": """\
envs: [{name: gymnasium, id: CartPole-v1, gamma: [0.5, 0.9], target: ./policy.py:balance, behaviour: uniform,
        test_states: 10, rollouts: 4}]
select: {across: [gamma]}
""",
    "logged": "envs: [{name: ./log.csv, gamma: 0.9, features: tiles, tiles: 2}]\n",
}


@pytest.fixture(scope="module")
def expected(cluster):
    """The store of the laptop on its own."""
    (cluster.laptop.home / "project" / "held.py").write_text(HELD)
    (cluster.laptop.home / "project" / "held.yaml").write_text(HELD_SWEEP)
    for sweep in ("own.yaml", "held.yaml --engine numpy"):
        cluster.laptop.run(f"gtdsweep submit project/{sweep} --executor inline --track none --store alone")
    return cluster.laptop.home / "alone"


def nodes_that_ran_cells(cluster):
    addresses = {node["node_id"]: node["node_ip"] for node in cluster.state("nodes")}
    tasks = [task for task in cluster.state("tasks") if task["name"].endswith("cells")]
    return {addresses[task["node_id"]] for task in tasks if task["state"] == "FINISHED"}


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
    address = f"ray://{cluster.head.address}:10001"
    flags = f"--address {address} --cells-per-task 1 --track none --store driven --format csv"
    done = cluster.laptop.run(f"gtdsweep submit project/own.yaml {flags}")
    assert "Ray: 2 nodes" in done.stderr
    assert len(done.stdout.splitlines()) == 1 + 9
    assert_same_results("own", cluster.laptop.home / "driven", expected)
    assert_own_tdrc_is_the_built_in(cluster.laptop.home / "driven")
    wait_for(lambda: nodes_that_ran_cells(cluster) == {cluster.head.address, cluster.worker.address})


@pytest.mark.parametrize("name", OBSERVED)
def test_a_searched_pool_of_simulators_and_a_log_run_on_nodes_that_lack_their_files(cluster, expected, name):
    project = cluster.laptop.home / "project"
    for file, text in {
        "policy.py": POLICY,
        "helper.py": HELPER,
        f"{name}.yaml": SEARCH + OBSERVED[name],
    }.items():
        (project / file).write_text(text)
    walk_frame().to_csv(project / "log.csv", index=False)
    submit = f"gtdsweep submit project/{name}.yaml --track none"
    cluster.laptop.run(f"{submit} --executor inline --store alone")
    address = f"ray://{cluster.head.address}:10001"
    done = cluster.laptop.run(f"{submit} --address {address} --cells-per-task 4 --store driven")
    assert "Ray: 2 nodes" in done.stderr and "Halving skips" in done.stderr
    assert_same_results(name, cluster.laptop.home / "driven", expected)
    for node in (cluster.head, cluster.worker):
        assert (
            node.run("find /tmp -maxdepth 4 -name helper.py -o -name policy.py -o -name log.csv").stdout == ""
        )


@pytest.mark.parametrize("token", ["HOME=/tmp", "RAY_AUTH_TOKEN=wrong"])
@pytest.mark.parametrize("flags", ["--address ray://head:10001", "--detach"])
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


def test_a_job_is_stopped_then_extended_and_loses_its_worker_midway(cluster, expected, request):
    head, worker, store = cluster.head.home, cluster.worker.home, cluster.head.home / "gtdsweep-results"

    def hold(home):
        fcntl.flock(file := (home / "hold").open("w"), fcntl.LOCK_EX)
        return file

    def start_with_tasks_stuck_on_the_worker(flags):
        (worker / "waiting").unlink(missing_ok=True)
        with hold(head):
            commands = detach(
                cluster, f"project/held.yaml --engine numpy --cells-per-task 1 --track none {flags}"
            )
            wait_for((worker / "waiting").exists, 300)
        return commands

    request.addfinalizer(hold(worker).close)
    commands = start_with_tasks_stuck_on_the_worker("--set seeds=30")
    wait_for(lambda: list(store.glob("sweeps/held-*/cells/*/*.parquet")))
    cluster.laptop.run(commands["Stop"])
    stopped = gtdsweep.load("held", store).status()
    assert stopped["state"] == "incomplete"
    assert 0 < stopped["done"] < 180

    commands = start_with_tasks_stuck_on_the_worker("")
    cluster.worker.power_off()
    log = cluster.laptop.run(commands["Follow"]).stdout
    assert f"360 cells, {360 - stopped['done']} to run" in log
    assert "succeeded" in log
    cluster.laptop.run(commands["Fetch"])
    assert_same_results("held", cluster.laptop.home / "gtdsweep-results", expected)
