"""A dry run of a slow simulator, on a clock that only its steps advance."""

from types import SimpleNamespace

import pytest

from gtdsweep import make_problem, submit
from gtdsweep.envs.gymnasium.policies import Policy


def test_a_dry_run_counts_the_rollouts_until_they_are_cached(tmp_path, monkeypatch, capfd):
    clock, ask = SimpleNamespace(now=0.0), Policy.__call__

    def slowly(*arguments):
        clock.now += 0.1
        return ask(*arguments)

    monkeypatch.setenv("GTDSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Policy, "__call__", slowly)
    monkeypatch.setattr(
        "gtdsweep.envs.gymnasium.forecast.time", SimpleNamespace(perf_counter=lambda: clock.now)
    )
    options = {"id": "CartPole-v1", "gamma": 0.9, "test_states": 40}
    sweep = {"name": "slow", "envs": [{"name": "gymnasium", **options}], "learners": ["td"]}
    sweep |= {"grid": {"alpha": [0.1]}, "steps": 10, "seeds": 1}

    def seconds():
        return submit(sweep, tmp_path, dry_run=True, executor="inline", track="none")["seconds"][1]

    expected, started = seconds(), clock.now
    make_problem("gymnasium", **options)
    assert 0.5 < expected / (clock.now - started) < 2
    assert capfd.readouterr().err.count("test states: 40 of 40 done") == 2
    assert seconds() < expected / 20


def test_a_dry_run_times_the_steps_of_a_problem_that_is_already_built(tmp_path, monkeypatch):
    monkeypatch.setattr("gtdsweep.envs.gymnasium.forecast.step_seconds", lambda simulator: 100.0)
    problem = make_problem("gymnasium", id="CartPole-v1", gamma=0.5, test_states=5, rollouts=2)
    sweep = {"envs": [problem], "learners": "td", "grid": {"alpha": 0.1}, "steps": 10, "seeds": 3}
    table = submit(sweep, tmp_path, dry_run=True, executor="inline", track="none")
    assert table["seconds"][0] == pytest.approx((3 + 3) * 10 * 100, rel=0.01)
