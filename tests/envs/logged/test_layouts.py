"""The same transitions are the same problem in every layout, and a doubtful log is refused with a remedy."""

import json
import shutil
import sys
from zipfile import ZipFile

import gymnasium as gym
import h5py
import minari
import numpy as np
import pandas as pd
import pytest
from support.commands import invoke
from support.sweeps import submit

import gtdsweep
from gtdsweep import InputError, Transitions, make_problem
from gtdsweep.envs.catalogue import find_environment
from gtdsweep.envs.logged.files import read_file
from gtdsweep.export.logs import copy_used_columns

QUICK = {"executor": "inline", "engine": "numpy", "track": "none"}


def corridor(episodes=80, limit=1000, cost=0.0, seed=0):
    """Nine cells, entered in the middle. The right exit pays 1. The target goes right three times in four."""
    random, steps = np.random.default_rng(seed), []
    for episode in range(episodes):
        cells = 4 + np.cumsum([0, *(moves := random.choice([-1, 1], limit))])
        length = next(iter(np.flatnonzero(abs(cells - 4) > 4)), limit)
        for t in range(length):
            after, right = cells[t + 1], int(moves[t] > 0)
            out = abs(after - 4) > 4
            steps.append(
                (episode, t, cells[t], right, (after > 8) - cost, after, out, t == limit - 1 and not out)
            )
    names = ["episode", "t", "obs_0", "action", "reward", "next_obs_0", "terminated", "truncated"]
    frame = pd.DataFrame(steps, columns=names)
    return frame.assign(pi=0.25 + 0.5 * frame["action"], mu=0.5)


WHOLE, LIMITED = corridor(), corridor(limit=15, cost=0.5)
LIMITED = LIMITED.iloc[: LIMITED.index[LIMITED["terminated"]][-1] + 1]  # so that no reset ends the log
ON_POLICY = WHOLE.drop(columns=["pi", "mu"])


def digest(log, **options):
    return make_problem(log, **{"gamma": 0.9} | options).digest


def expected(frame, **options):
    """A `Transitions` is taken as it is, with no reading."""
    before, after = (frame.filter(regex=name).to_numpy(float) for name in ("^obs_", "^next_obs_"))
    more = {
        name: frame[name].to_numpy()
        for name in ("terminated", "truncated", "pi", "mu", "rho")
        if name in frame
    }
    return digest(
        Transitions(before, frame["reward"].to_numpy(), after, 0.9, **more), **{"features": "raw"} | options
    )


def without(frame, *names):
    return frame.drop(columns=list(names))


def ended(frame):
    return frame["terminated"] | frame["truncated"]


def without_cut_rows(frame):
    """All that can be known if no row has the observation after a truncation."""
    return frame.assign(truncated=frame["truncated"].shift(-1, fill_value=False))[~frame["truncated"]]


def with_rows_after_ends(frame, **values):
    more = frame[ended(frame)].assign(obs_0=frame["next_obs_0"][ended(frame)], t=lambda each: each["t"] + 1)
    return pd.concat([frame, more.assign(**values)]).sort_index(kind="stable").reset_index(drop=True)


def with_resets(frame):
    return with_rows_after_ends(frame, next_obs_0=4, reward=0.0, terminated=False, truncated=False)[:-1]


def rlds(frame):
    steps = with_rows_after_ends(frame.assign(is_last=False), is_last=True, reward=0.0, pi=0.0, mu=0.0)
    steps = steps.assign(is_first=steps["t"] == 0, is_terminal=steps["terminated"] & steps["is_last"])
    steps["discount"] = 1.0 - (steps["terminated"] | steps["is_last"])
    return without(steps, "episode", "t", "next_obs_0", "terminated", "truncated")


def dm_env(frame):
    steps = with_rows_after_ends(frame.assign(step_type="MID"), step_type="LAST")
    steps["discount"] = 1.0 - steps["terminated"]
    arriving = ["reward", "discount", "action", "pi", "mu"]
    steps[arriving] = steps[arriving].shift().mask(steps["t"] == 0)
    steps["step_type"] = steps["step_type"].mask(steps["t"] == 0, "FIRST")
    return without(steps, "episode", "t", "next_obs_0", "terminated", "truncated")


def rllib(frame):
    names = {"episode": "eps_id", "reward": "rewards", "terminated": "terminateds", "truncated": "truncateds"}
    arrays = {"obs": list(frame[["obs_0"]].to_numpy()), "new_obs": list(frame[["next_obs_0"]].to_numpy())}
    more = {"action_logp": np.log(frame["mu"]), "action_prob": frame["mu"], "weights": 1.0, "agent_index": 0}
    return without(frame, "obs_0", "next_obs_0", "mu").rename(columns=names).assign(**arrays, **more)


def by_worker(frame):
    """Each of four workers counts its own episodes, and all step together."""
    frame = frame.assign(worker=frame["episode"] // 20, episode=frame["episode"] % 20)
    return frame.iloc[np.argsort(frame.groupby("worker").cumcount(), kind="stable")]


def dated(frame):
    days = pd.Timestamp("2024-02-20") + pd.to_timedelta(frame["t"] ** 2 + frame["episode"], "D")
    frame = frame.assign(patient=[f"p{each}" for each in frame["episode"]], seen=days)
    return without(frame, "episode", "t").sample(frac=1, random_state=0)


def as_words(frame):
    return frame.assign(**{name: "cell " + (frame[name] + 5).astype(str) for name in ("obs_0", "next_obs_0")})


def with_notes(frame):
    random = np.random.default_rng(1)
    return frame.assign(
        timestamp=pd.date_range("2024-01-01", periods=len(frame), freq="7s"),
        run_id="a1",
        seed=3,
        notes=random.choice(["", "ok", 'a "bump", then on'], len(frame)),
        info=[{"lives": 3}] * len(frame),
        battery=random.random(len(frame)),
        bumped=random.random(len(frame)) < 0.1,
        epsilon=0.1,
        load=random.random(len(frame)),
        image=b"\xff",
        success=frame["reward"] > 0,
        last_action=frame["action"].shift(),
        worker=random.integers(3, size=len(frame)),
    )


LAYOUTS = {
    "plain": (lambda f: f, {}),
    "notes": (with_notes, {}),
    "usual names": (
        lambda f: f.rename(columns={"pi": "target_prob", "mu": "behavior_prob", "reward": "Rewards"}),
        {},
    ),
    "other names": (
        lambda f: f.rename(
            columns={"pi": "p_new", "reward": "r", "terminated": "over", "obs_0": "s", "next_obs_0": "s2"}
        ),
        {"columns": {"pi": "p_new", "reward": "r", "terminated": "over", "obs_0": "s", "next_obs_0": "s2"}},
    ),
    "a renamed observation": (
        lambda f: f.rename(columns={"obs_0": "s", "next_obs_0": "next_s"}),
        {"columns": {"obs": "s"}},
    ),
    "states": (lambda f: f.rename(columns={"obs_0": "state", "next_obs_0": "state_next"}), {}),
    "done and truncated": (lambda f: without(f, "terminated").assign(done=ended(f)), {}),
    "done and terminated": (lambda f: without(f, "truncated", "episode").assign(done=ended(f)), {}),
    "discount": (lambda f: without(f, "terminated", "truncated").assign(discount=1.0 - f["terminated"]), {}),
    "gamma": (lambda f: without(f, "terminated").assign(gamma=0.9 * ~f["terminated"]), {}),
    "only t": (lambda f: without(f, "episode"), {}),
    "blanks": (lambda f: f.assign(next_obs_0=f["next_obs_0"].mask(f["terminated"])), {}),
    "interleaved": (lambda f: f.sort_values("t"), {}),
    "shuffled, with t": (lambda f: f.sample(frac=1, random_state=0), {}),
    "episodes named again": (lambda f: f.assign(episode=f["episode"] % 7), {}),
    "workers": (by_worker, {}),
    "dated": (dated, {"columns": {"episode": "patient", "step": "seen"}}),
    "resets": (lambda f: without(with_resets(f), "episode", "t"), {}),
    "resets, and no next": (lambda f: without(with_resets(f), "episode", "t", "next_obs_0"), {}),
    "resets that start episodes": (
        lambda f: with_rows_after_ends(
            f,
            next_obs_0=4,
            reward=0.0,
            terminated=False,
            truncated=False,
            t=-1,
            episode=lambda g: g["episode"] + 1,
        )[:-1].sort_values("t"),
        {},
    ),
    "resets in the episode": (with_resets, {}),
    "a final row": (lambda f: without(with_rows_after_ends(f, reward=np.nan), "next_obs_0"), {}),
    "RLDS": (rlds, {}),
    "dm_env": (dm_env, {}),
    "TF-Agents": (
        lambda f: (
            rlds(f)
            .assign(
                step_type=lambda g: 1 - g["is_first"] + g["is_last"],
                discount=lambda g: g["discount"].mask(g["is_last"], 1),
            )
            .assign(next_step_type=lambda g: g["step_type"].shift(-1, fill_value=0))
            .drop(columns=["is_first", "is_last", "is_terminal"])
        ),
        {},
    ),
    "RLlib": (rllib, {}),
    "functions": (
        lambda f: without(f, "pi", "mu"),
        {"target": lambda _: [0.25, 0.75], "behaviour": "uniform"},
    ),
    "a target's function": (lambda f: f.assign(pi=0.1), {"target": lambda _: [0.25, 0.75]}),
    "another signal": (lambda f: f.assign(cost=f["reward"], reward=7), {"reward": "cost"}),
    "ignored": (lambda f: f.assign(weight=70.5 + f["t"]), {"ignore": ["Weight"]}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_holds_the_same_steps(tmp_path, layout):
    change, options = LAYOUTS[layout]
    for frame in (WHOLE, LIMITED):
        change(frame).to_csv(tmp_path / "log.csv", index=False)
        assert digest(change(frame), **options) == digest(tmp_path / "log.csv", **options) == expected(frame)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: without(f, "next_obs_0"),
        lambda f: without(f, "next_obs_0", "truncated", "episode"),
        lambda f: without(f, "next_obs_0", "truncated").sample(frac=1, random_state=0),
        lambda f: without(f.sort_values("t"), "next_obs_0", "t"),
        lambda f: without(by_worker(f), "next_obs_0", "episode", "t"),
        lambda f: f.assign(next_obs_0=f.groupby("episode")["obs_0"].shift(-1)),
        lambda f: f.assign(next_obs_0=f["next_obs_0"].mask(ended(f), 4)),
    ],
    ids=["no next", "t alone", "shuffled", "interleaved", "workers", "shifted", "reset in the same step"],
)
def test_an_unfinished_episodes_last_row_gives_only_its_observation(change):
    assert digest(change(LIMITED)) == expected(without_cut_rows(LIMITED))
    assert digest(change(WHOLE)) == expected(WHOLE)


def test_ordinary_columns_are_not_taken_for_probabilities_but_a_pair_of_those_is():
    assert digest(with_notes(ON_POLICY)) == expected(ON_POLICY)
    random = np.random.default_rng(0)
    right, wanted = random.uniform(0.3, 0.7, (2, len(WHOLE)))
    went = random.random(len(WHOLE)) < right
    with pytest.raises(InputError, match=r"a probability.*ignore: \[y, z\]"):
        digest(ON_POLICY.assign(y=np.where(went, wanted, 1 - wanted), z=np.where(went, right, 1 - right)))


def test_a_column_that_is_predicted_keeps_its_own_role():
    for name in ("terminated", "next_obs_0"):
        assert digest(WHOLE, reward=name) == expected(WHOLE.assign(reward=WHOLE[name]))


def test_a_lost_row_truncates_its_episode():
    lost = WHOLE.index.isin(WHOLE.index[(WHOLE["t"] == 2)][::4])
    cut = WHOLE.assign(truncated=np.roll(lost, -1))[~lost]
    assert digest(WHOLE[~lost]) == digest(without(WHOLE[~lost], "t")) == expected(cut)
    assert digest(without(WHOLE[~lost], "next_obs_0")) == expected(without_cut_rows(cut))


def test_done_is_terminated_unless_it_looks_like_a_time_limit():
    whole, limited = (without(f, "terminated", "truncated").assign(done=ended(f)) for f in (WHOLE, LIMITED))
    assert digest(whole) == expected(WHOLE)
    with pytest.raises(InputError, match=r"exactly 15 steps.*time limit.*`ends: truncated`"):
        digest(limited)
    at_limit = LIMITED["t"] == 14
    assert digest(limited, ends="truncated") == expected(
        LIMITED.assign(truncated=at_limit, terminated=LIMITED["terminated"] & ~at_limit)
    )
    all_terminal = expected(LIMITED.assign(terminated=ended(LIMITED)))
    assert (
        digest(limited, ends="terminated") == digest(limited, columns={"terminated": "done"}) == all_terminal
    )


def test_a_time_limit_that_done_marks_does_not_bootstrap_from_a_reset():
    log = LIMITED.assign(done=ended(LIMITED), next_obs_0=LIMITED["next_obs_0"].mask(ended(LIMITED), 4))
    assert digest(without(log, "truncated")) == expected(without_cut_rows(LIMITED))


def test_episodes_with_no_flags_end_as_they_are_said_to():
    bare = without(WHOLE, "terminated", "truncated")
    assert (
        digest(bare, ends="terminated")
        == digest(without(bare, "next_obs_0"), ends="terminated")
        == expected(WHOLE)
    )
    assert digest(bare, ends="truncated") == expected(WHOLE.assign(truncated=ended(WHOLE), terminated=False))


def test_one_stream_is_read_with_or_without_its_next_observations():
    places = np.cumsum(np.random.default_rng(0).normal(size=2001)) % 20
    frame = pd.DataFrame({"obs_0": places[:-1], "next_obs_0": places[1:], "reward": places[1:] > 10})
    assert digest(frame) == expected(frame)
    assert digest(without(frame, "next_obs_0")) == expected(frame[:-1])
    chunks = frame.assign(truncated=frame.index % 50 == 49)
    assert digest(chunks) == digest(frame.assign(episode=frame.index // 50)) == expected(chunks)


def test_a_ratio_alone_or_as_logarithms_of_densities():
    ratios = ON_POLICY.assign(rho=2.0 ** (2 * WHOLE["action"] - 1))
    assert digest(ratios.rename(columns={"rho": "importance_weight"})) == expected(ratios)
    logs = make_problem(
        ON_POLICY.assign(target_logp=np.log(ratios["rho"]) + 3, action_logp=3.0), gamma=0.9
    ).sample(99)
    assert logs.pi is None
    assert logs.rho == pytest.approx(make_problem(ratios, gamma=0.9).sample(99).rho)
    assert digest(ON_POLICY.assign(action_logp=-0.7)) == expected(ON_POLICY)


def test_categories_are_numbered_by_their_names_alone():
    for frame in (as_words(WHOLE), rlds(as_words(WHOLE)), as_words(WHOLE).sample(frac=1, random_state=1)):
        assert digest(frame) == digest(frame.astype({"obs_0": "category"})) == expected(WHOLE)
    problem = make_problem(as_words(WHOLE), gamma=0.9)
    assert problem.features(pd.DataFrame({"obs_0": ["cell 13", "cell 5"]}))[:, 0].tolist() == [8, 0]


def at(frame, name, value, row=6):
    return frame.assign(**{name: frame[name].astype(object).mask(frame.index == row, value)})


UNFLAGGED = without(ON_POLICY, "terminated", "truncated")
BARE = without(ON_POLICY, "episode", "t")
DOUBTS = {
    "shuffled": (BARE.sample(frac=1, random_state=0), "not in time order"),
    "shuffled episodes": (without(ON_POLICY, "t").sample(frac=1, random_state=0), "not in time order"),
    "shuffled, no next": (without(BARE, "next_obs_0").sample(frac=1, random_state=0), "be in time order"),
    "reversed, no next": (without(ON_POLICY, "t", "next_obs_0")[::-1], "be in time order"),
    "mixed workers": (without(by_worker(WHOLE), "worker", "episode", "t"), "stream: robot"),
    "mixed workers, no next": (
        without(by_worker(WHOLE), "worker", "episode", "t", "next_obs_0"),
        "stream: robot",
    ),
    "unmarked endings": (without(UNFLAGGED, "episode", "t"), "no episode ends there.*`ends: terminated`"),
    "episodes alone": (UNFLAGGED, "no column says whether they terminate"),
    "a row twice": (pd.concat([WHOLE[:3], WHOLE[2:]]), "t, in row 4 .* repeats"),
    "an ending by name": (
        UNFLAGGED.assign(gameOver=WHOLE["terminated"]),
        r"gameOver .* `ignore: \[gameOver\]`",
    ),
    "an ending by values": (
        UNFLAGGED.assign(z=~WHOLE["terminated"]),
        "z is not read, but it looks like an ending",
    ),
    "an ending in words": (
        UNFLAGGED.assign(status=np.where(WHOLE["terminated"], "out", "on")),
        "status .* an ending",
    ),
    "an ending, no next": (without(BARE, "next_obs_0").rename(columns={"terminated": "z"}), "z .* an ending"),
    "an episode, no next": (
        without(UNFLAGGED, "t", "next_obs_0").rename(columns={"episode": "z"}),
        "z .* the episode",
    ),
    "an ending, reset in the same step": (
        without(BARE, "terminated").assign(
            z=BARE["terminated"], next_obs_0=BARE["next_obs_0"].mask(BARE["terminated"], 4)
        ),
        "z .* an ending",
    ),
    "dated records": (
        without(dated(ON_POLICY), "next_obs_0").rename(columns={"patient": "z", "seen": "date"}),
        "z .* the episode",
    ),
    "a discount on a price": (
        WHOLE.assign(discount=WHOLE["action"]),
        "discount, in row .* the episode goes on",
    ),
    "an unmarked time limit": (without(LIMITED, "episode", "t", "truncated", "next_obs_0"), "Every 15 rows"),
    "done a row late": (
        without(UNFLAGGED, "episode", "t", "next_obs_0").assign(done=WHOLE["t"] == 0),
        "is_first: done",
    ),
    "probabilities by name": (
        WHOLE.rename(columns={"pi": "p_new", "mu": "p_old"}),
        r"ignore: \[p_new, p_old\]",
    ),
    "probabilities by values": (WHOLE.rename(columns={"pi": "y", "mu": "z"}), "y .* a probability"),
    "a weight by values": (ON_POLICY.assign(z=WHOLE["pi"] / WHOLE["mu"]), "z .* a weight"),
    "a weight by name": (WHOLE.assign(sample_weight=WHOLE["t"]), "sample_weight .* a weight"),
    "a discount by name": (WHOLE.assign(discount_factor=0.5), "discount_factor .* a discount"),
    "another gamma": (WHOLE.assign(gamma=0.5), "gives the discount 0.5, but `gamma` is 0.9"),
    "a varying discount": (at(WHOLE.assign(discount=0.9), "discount", 0.5), "discount, in row 7"),
    "rewards on RLDS's last rows": (
        rlds(WHOLE).assign(reward=lambda f: f["reward"].shift(fill_value=0)),
        "RLDS",
    ),
    "a blank next": (at(WHOLE, "next_obs_0", None, 1), "next_obs_0, in row 2 .* is blank"),
    "a word among numbers": (at(WHOLE, "obs_0", "n/a"), "obs_0, in row 7 .* not a number"),
    "two spellings": (at(as_words(WHOLE), "obs_0", "Cell 9"), "both 'Cell 9' and 'cell 9'"),
    "a short array": (at(rllib(WHOLE), "obs", "[1, 2]"), "obs, in row 7 .* an array of 1"),
    "parallel rewards": (WHOLE.assign(reward=[[0, 1]] * len(WHOLE)), "several rewards.*env_id"),
    "a blank episode": (at(WHOLE, "episode", None), "episode, in row 7 .* blank"),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubtful_log_is_refused(doubt):
    with pytest.raises(InputError, match=DOUBTS[doubt][1]):
        digest(DOUBTS[doubt][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"terminated": "over"}}, "no column named over"),
        ({"columns": {"terminatd": "truncated"}}, "Did you mean 'terminated'"),
        ({"columns": ["reward"]}, "must be a mapping"),
        ({"target": "uniform"}, "pi has no partner mu.*`behaviour`"),
        ({"target": "uniform", "behaviour": lambda _: 1}, "behaviour never takes it"),
        ({"target": lambda _: [0.5, 0.6], "behaviour": "uniform"}, "must sum to 1"),
        ({"target": lambda _: np.random.default_rng().integers(2), "behaviour": "uniform"}, "asked again"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        digest(ON_POLICY, **options)


def test_a_first_step_that_only_looks_like_a_reset_is_kept():
    """From state 0, a free first step leads to state 1 or 20."""
    starts = np.random.default_rng(0).choice([1, 20], 60)
    states = np.column_stack([0 * starts, starts, starts + 1, starts + 2, starts + 3])
    frame = pd.DataFrame({"obs_0": states[:, :-1].ravel(), "next_obs_0": states[:, 1:].ravel()})
    frame = frame.assign(reward=frame.index % 4, terminated=frame.index % 4 == 3)
    assert digest(frame) == digest(without(frame, "next_obs_0")) == expected(frame)


def episodes_of(start, step, count=60, limit=1000):
    """`step` returns the next state, the reward, and whether the episode terminates."""
    random, rows = np.random.default_rng(0), []
    for episode in range(count):
        state, t, over = np.atleast_1d(start(random)), 0, False
        while not (over or t == limit):
            after, reward, over = step(state, random)
            rows.append([episode, t, reward, over, t == limit - 1 and not over, *state, *after])
            state, t = after, t + 1
    names = [f"{prefix}obs_{index}" for prefix in ("", "next_") for index in range(len(state))]
    return pd.DataFrame(rows, columns=["episode", "t", "reward", "terminated", "truncated", *names])


def drift(state, random):
    after = state + random.normal(0, 0.1, len(state))
    return after, 1.0, abs(after[0]) > 0.5


def cards(state, random):
    """As in Blackjack, only a hand's last step pays, and to stand leaves the observation as it is."""
    over = random.random() < 0.6
    return state + (0 if over else 1), random.normal() * over, over


def hours(state, random):
    return np.array([(state[0] + 1) % 24, 0.9 * state[1] + random.normal()]), state[1], False


CHANCES = np.random.default_rng(0).dirichlet(np.full(8, 0.5), 8)
DRIFT = episodes_of(lambda random: random.normal(0, 0.05, 2), drift)
TASKS = {
    "drift": DRIFT,
    "cards": episodes_of(lambda random: random.integers(3), cards),
    "a chain with no geometry": episodes_of(
        lambda random: random.integers(8),
        lambda state, random: (random.choice(8, 1, p=CHANCES[state[0]]), 1.0, random.random() < 0.1),
    ),
    "a fixed horizon": episodes_of(
        lambda _: [0, 0],
        lambda state, random: (
            np.add(state, [1, random.normal()]),
            state[1] * (state[0] == 9),
            state[0] == 9,
        ),
    ),
}


@pytest.mark.parametrize("task", TASKS)
def test_a_clean_log_raises_no_doubt(task):
    frame = TASKS[task]
    bare = without(frame, "episode", "t", "truncated")
    for each in (
        frame,
        bare,
        bare.filter(regex="^(?!next)"),
        frame.drop(columns="t").filter(regex="^(?!next)"),
    ):
        assert digest(each) == expected(frame)
    assert digest(bare[3:]) == expected(frame[3:])


@pytest.mark.parametrize("has_next", [True, False])
def test_reset_rows_that_start_from_a_zeroed_terminal_observation(has_next):
    starts = DRIFT[DRIFT["t"] == 0][1:]
    resets = starts.assign(next_obs_0=starts["obs_0"], next_obs_1=starts["obs_1"], obs_0=0, obs_1=0, reward=0)
    log = without(pd.concat([resets, DRIFT]).sort_index(kind="stable"), "episode", "t")
    log = log if has_next else log.filter(regex="^(?!next)")
    with pytest.raises(InputError, match="autoreset: next-step"):
        digest(log)
    assert digest(log, autoreset="next-step") == expected(DRIFT)


def anywhere(state, random):
    """The next state is independent of this one, and only state 9 ends the episode or pays."""
    after = random.integers(10, size=1)
    return after, float(after[0] == 9), after[0] == 9


def no_next(frame):
    return frame.filter(regex="^(?!next)")


def with_any_resets(frame):
    starts = frame["obs_0"].shift(-1)[ended(frame)]
    rows = with_rows_after_ends(frame, next_obs_0=starts, reward=0.0, terminated=False, truncated=False)
    return rows[:-1]


def facts(log, **options):
    return find_environment(log).describe(options)


@pytest.mark.parametrize("count", [6, 40, 150])
def test_reset_rows_among_independent_states(count):
    frame = episodes_of(lambda random: random.integers(9), anywhere, count)
    log = with_any_resets(frame)
    assert digest(log) == digest(frame) == digest(no_next(frame)) == expected(frame)
    with pytest.raises(InputError, match="autoreset: next-step"):
        digest(bare := without(log, "episode", "t"))
    assert digest(bare, autoreset="next-step") == expected(frame)
    # These are the rows of another sound log, whose environment resets within the last step.
    same = bare.assign(final_obs_0=np.where(bare["terminated"], -1, np.nan))
    assert digest(same) == digest(bare, autoreset="disabled") == expected(bare)


def test_a_log_may_stop_before_its_last_reset():
    assert digest(no_next(with_resets(WHOLE))) == expected(WHOLE)


def test_inspect_says_when_free_first_steps_are_assumed_to_be_real():
    assert "assumed_resets" in facts(no_next(WHOLE))
    assert "assumed_resets" not in facts(WHOLE) | facts(no_next(LIMITED))


SCRAMBLES = {
    "shuffled": lambda f: f.sample(frac=1, random_state=0),
    "sorted by observation": lambda f: f.sort_values(list(f.filter(like="obs"))),
    "sorted by reward": lambda f: f.sort_values("reward", kind="stable"),
    "newest first": lambda f: f[::-1],
}


@pytest.mark.parametrize("scramble", SCRAMBLES)
@pytest.mark.parametrize("count", [6, 80])
def test_scrambled_rows_need_a_column_that_orders_them(scramble, count):
    frame = ON_POLICY[ON_POLICY["episode"] < count]
    log = no_next(without(frame, "episode", "t"))
    assert digest(log) == expected(frame)
    with pytest.raises(InputError, match="time order"):
        digest(SCRAMBLES[scramble](log))
    numbered = SCRAMBLES[scramble](log.assign(n=log.index))
    assert digest(numbered, columns={"step": "n"}) == expected(frame)
    assert "assumed_order" in facts(log).keys() - facts(numbered, columns={"step": "n"}).keys()


def test_a_stream_may_hold_a_clock_but_not_be_sorted():
    places = np.cumsum(np.random.default_rng(0).normal(size=(501, 2)), axis=0) % 5
    log = pd.DataFrame({"obs_0": np.arange(501), "obs_1": places[:, 0], "reward": places[:, 1]})
    assert digest(log) == expected(
        log.assign(next_obs_0=log["obs_0"] + 1, next_obs_1=log["obs_1"].shift(-1))[:-1]
    )
    for each in (without(log, "obs_0"), log.assign(obs_0=places[:, 1]).round()):
        with pytest.raises(InputError, match="time order"):
            digest(each.sort_values(list(each.filter(like="obs"))))


def with_done_alone(frame):
    return without(frame, "terminated", "truncated").assign(done=ended(frame))


def cut_at(frame, limit):
    return frame.assign(truncated=(frame["t"] == limit - 1) & ~frame["terminated"])[frame["t"] < limit]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("frame", "change"),
    [(WHOLE, pd.DataFrame), (WHOLE, no_next), (DRIFT, pd.DataFrame)],
    ids=["corridor", "no next", "drift"],
)
def test_a_time_limit_that_few_episodes_reach(frame, change, count):
    limited = cut_at(frame, frame.groupby("episode").size().nlargest(count).min() - 3)
    assert limited["truncated"].sum() == count
    with pytest.raises(InputError, match=r"time limit.*`ends: truncated`"):
        digest(log := change(with_done_alone(limited)))
    assert digest(log, ends="truncated") == expected(
        without_cut_rows(limited) if change is no_next else limited
    )
    assert digest(change(with_done_alone(frame))) == expected(frame)


def test_a_time_limit_far_from_where_episodes_terminate():
    """One more episode drifts along the middle, further than any other, until it is cut."""
    longest = episodes_of(lambda _: [0, 0], lambda state, _: (state + np.array([0, 0.1]), 1, False), 1, 333)
    frame = pd.concat([DRIFT, longest.assign(episode=60)], ignore_index=True)
    for log in (with_done_alone(frame), no_next(with_done_alone(frame))):
        with pytest.raises(InputError, match="exactly 333 steps"):
            digest(log)
    assert digest(with_done_alone(frame), ends="truncated") == expected(frame)
    assert digest(no_next(with_done_alone(DRIFT))) == expected(DRIFT)


def test_where_endings_are_random_only_a_round_length_shows_a_time_limit():
    frame = episodes_of(
        lambda _: 0.0, lambda state, random: (random.random(1), 1.0, random.random() < 0.05), count=15
    )
    assert cut_at(frame, 50)["truncated"].sum() in (1, 2)
    with pytest.raises(InputError, match="exactly 50 steps"):
        digest(with_done_alone(cut_at(frame, 50)))
    assert digest(with_done_alone(frame)) == expected(frame)
    assert "assumed_endings" in facts(with_done_alone(frame)).keys() - facts(frame).keys()


@pytest.mark.parametrize("name", ["ep", "worker"])
def test_a_vague_name_is_an_id_only_if_the_rows_bear_it_out(name):
    random, count = np.random.default_rng(0), len(BARE)
    slow = BARE.index * 4 // count
    for values in (random.integers(3, size=count), random.random(count) + 5, BARE.index // 7 % 3):
        for log in (BARE, no_next(BARE), no_next(ON_POLICY.sort_values("t"))):
            assert digest(log.assign(**{name: values})) == expected(ON_POLICY)
    assert digest(BARE.assign(**{name: slow})) == expected(ON_POLICY)
    assert facts(BARE.assign(**{name: slow}))[f"column {name}"] == "ignored"
    real = without(ON_POLICY.sort_values("t"), "t").rename(columns={"episode": name})
    assert digest(real) == digest(no_next(real)) == expected(ON_POLICY)


def test_a_vague_name_that_the_rows_leave_in_doubt():
    log = no_next(BARE).assign(ep=BARE.index * 4 // len(BARE))
    with pytest.raises(InputError, match=r"`columns: {episode: ep}`.*`ignore: \[ep\]`"):
        digest(log)
    assert digest(log, ignore=["ep"]) == expected(ON_POLICY)


@pytest.mark.parametrize("seed", range(3))
def test_steps_that_were_sampled_one_by_one_need_no_option(seed):
    random = np.random.default_rng(seed)
    cells = random.integers(7, size=500)
    after = cells + random.choice([-1, 1], 500)
    walk = pd.DataFrame(
        {"obs_0": cells, "next_obs_0": after, "reward": after > 6, "terminated": after % 8 == 7}
    )
    ring = without(walk, "terminated").assign(next_obs_0=after % 7)
    replayed = without(DRIFT, "episode", "t").sample(500, replace=True, random_state=seed)
    for log in (walk, walk.sort_values("obs_0", kind="stable"), ring, replayed):
        assert digest(log) == expected(log.assign(truncated=True))
    assert digest(walk.rename(columns={"terminated": "done"})) == digest(walk)
    with pytest.raises(InputError, match=r"no step leaves.*terminated"):
        digest(without(walk, "terminated"))


def test_many_draws_from_one_buffer_are_not_taken_for_new_steps():
    draws = without(DRIFT, "episode", "t").sample(3 * len(DRIFT), replace=True, random_state=0)
    copies = draws.index.duplicated().sum()
    with pytest.raises(InputError, match=f"{copies:,} of its {len(draws):,} rows are copies"):
        digest(draws)
    assert make_problem(draws, gamma=0.9, ends="truncated").n_features == 3


def test_mixed_episodes_are_not_taken_for_samples():
    frame = episodes_of(lambda random: random.integers(9), anywhere, 80)
    turns, scattered = by_worker(frame), frame.sample(frac=1, random_state=0)
    for log in (without(turns, "worker", "episode"), scattered.rename(columns={"episode": "who"})):
        with pytest.raises(InputError, match="not in time order"):
            digest(without(log, "t"))


def test_steps_or_turns_confirm_the_order_of_independent_states():
    frame = episodes_of(lambda random: random.integers(9), anywhere, 80)
    bare = no_next(without(frame, "episode", "t"))
    assert digest(bare.assign(timestamp=bare.index * 1.5)) == expected(frame)
    assert digest(no_next(without(by_worker(frame), "episode", "t"))) == expected(frame)
    dated = no_next(frame.sort_values("t")).rename(columns={"episode": "who"})
    for log in (bare, without(dated, "t").assign(timestamp=bare.index * 1.5)):
        with pytest.raises(InputError, match="time order"):
            digest(log)


def short_walk(state, random):
    after = state + random.choice([-1, 1])
    return after, float(after[0] > 4), not 0 <= after[0] <= 4


@pytest.mark.parametrize(("start", "step"), [(2, short_walk), (0, cards)])
def test_a_vague_name_is_an_id_where_short_episodes_run_in_step(start, step):
    """A row is then nearer to another episode's than to the following one of its own."""
    frame = episodes_of(lambda _: start, step, 80)
    log = no_next(frame.sort_values("t", kind="stable")).rename(columns={"episode": "ep"})
    assert digest(without(log, "t")) == expected(frame)
    assert digest(no_next(without(by_worker(frame), "episode", "t"))) == expected(frame)


def test_free_first_steps_are_real_if_another_pays_or_the_rows_do_not_join():
    def step(_, random):
        return random.integers(4, size=1), float(over := random.random() < 0.05), over

    frame = episodes_of(lambda random: random.integers(4), step, 40)
    assert 0 < frame["terminated"][frame["t"] == 0].sum() < 4
    same = frame.assign(next_obs_0=frame["next_obs_0"].mask(ended(frame), frame["obs_0"].shift(-1)))
    assert digest(same) == digest(frame.sort_values("t", kind="stable")) == expected(frame)


def test_a_log_may_start_within_an_episode():
    lake = drive(gym.make("FrozenLake-v1"), 0, 3000)  # its starts are zeros, as a blanked terminal state is
    lake = lake[(lake["obs_0"] > 0).argmax() :]
    assert digest(lake) == expected(lake)

    def wear(state, random):
        return state + random.normal([0.1, 0], [0.03, 0.1]), float(state[0] > 1), state[0] > 1

    frame = episodes_of(lambda random: [0, random.normal()], wear)[2:]
    starts = {f"next_{name}": frame[name].shift(-1) for name in ("obs_0", "obs_1")}
    same = frame.assign(**{name: frame[name].mask(ended(frame), each) for name, each in starts.items()})
    assert digest(same) == expected(frame)


def test_a_free_leap_after_each_ending_may_be_a_reset():
    def step(state, random):
        after = random.choice(8, 1, p=CHANCES[state[0]])
        return after + 9 * (after == 7), 1.0, after[0] == 7

    frame = episodes_of(lambda random: random.integers(7), step, 100)
    with pytest.raises(InputError, match="autoreset: next-step"):
        digest(log := no_next(without(with_any_resets(frame), "episode", "t")))
    assert digest(log, autoreset="next-step") == expected(frame)


def test_a_flag_on_first_rows_is_no_ending_however_short_the_episodes():
    frame = TASKS["cards"]
    assert digest(frame.assign(first=frame["t"] == 0)) == expected(frame)


def test_a_state_that_is_measured_twice_still_joins_its_rows():
    random = np.random.default_rng(1)
    noisy = WHOLE.assign(
        **{name: WHOLE[name] + random.normal(0, 0.2, len(WHOLE)) for name in ("obs_0", "next_obs_0")}
    )
    for frame in (noisy, DRIFT.round({"next_obs_0": 2})):
        assert digest(bare := without(frame, "episode", "t")) == expected(frame)
        assert make_problem(bare, gamma=0.9).inspect()["episodes"] == frame["episode"].nunique()
    with pytest.raises(InputError, match="not in time order"):
        digest(without(noisy, "episode", "t")[::2])


def test_a_task_with_no_terminal_states_may_be_cut_anywhere():
    frame = episodes_of(lambda _: [0, 0], hours, count=1, limit=1200)
    days = frame.assign(truncated=frame["obs_0"] == 23)
    assert digest(days) == expected(days)  # midnight is no reset
    assert digest(frame[["obs_0", "obs_1", "reward"]]) == expected(frame[:-1])
    frame = episodes_of(lambda _: [0.0], lambda state, random: (state + random.random(), 1, False), limit=40)
    lengths = np.random.default_rng(0).integers(10, 40, 60)[frame["episode"]]
    frame = frame.assign(truncated=frame["t"] == lengths - 1)[frame["t"] < lengths]
    assert digest(without(frame, "terminated", "truncated")) == expected(frame)


def test_columns_that_only_share_a_word_or_a_range_with_a_role_are_ignored():
    random, count = np.random.default_rng(0), len(DRIFT)
    flags = {name: random.random(count) < 0.1 for name in ("bus_stop", "first_purchase", "discount_applied")}
    shares = {name: random.beta(2, 9, count) for name in ("target_x", "policy_loss", "next_payment", "time")}
    more = {"price": random.choice([0.49, 0.99], count), "humidity": random.random(count).round(1)}
    log = without(DRIFT, "t").assign(
        **flags, **shares, **more, worker=random.integers(3, size=count), weight_kg=70.5, gear_ratio=3.2
    )
    assert digest(log) == digest(log.filter(regex="^(?!next_obs)")) == expected(DRIFT)


def test_what_a_policy_reads_is_part_of_the_problem(tmp_path):
    code = (
        "from pathlib import Path\ndef lean(obs):\n    p = float(Path(__file__).with_name('p').read_text())\n"
    )
    (tmp_path / "policy.py").write_text(code + "    return [1 - p, p] if obs[0] >= 0 else None")
    for right in (0.75, 0.5):
        (tmp_path / "p").write_text(str(right))
        wanted = WHOLE.assign(pi=np.where(WHOLE["action"], right, 1 - right))
        assert digest(ON_POLICY, target=f"{tmp_path}/policy.py:lean", behaviour="uniform") == expected(wanted)


def d4rl(frame):
    arrays = {"observations": frame[["obs_0"]], "actions": frame[["action"]], "rewards": frame["reward"]}
    arrays |= {
        "terminals": frame["terminated"],
        "timeouts": frame["truncated"],
        "infos/qpos": frame[["t", "t"]],
    }
    return {name: each.to_numpy() for name, each in arrays.items()} | {
        "infos/action_log_probs": np.ones(len(frame))
    }


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays | {"metadata/algorithm": "secret", "metadata/policy/weight": np.ones((3, 3))})


def save_folder(path, frame):
    """Part 10 comes after part 9, and episodes cross from one part to the next."""
    path.mkdir()
    (path / "results/sweeps/a/cells").mkdir(parents=True)
    for name in (
        "_SUCCESS",
        ".part-0.parquet",
        "results/sweeps/a/sweep.json",
        "results/sweeps/a/cells/0.parquet",
    ):
        (path / name).touch()
    for part, start in enumerate(range(0, len(frame), 70)):
        frame[start : start + 70].assign(address="secret").to_parquet(path / f"part-{part}.parquet")


def save_files(path, frame):
    path.mkdir()
    for episode, steps in frame.groupby("episode"):
        without(steps, "episode", "truncated", "t").to_parquet(path / f"{episode}.parquet")


CUT = without(LIMITED, "pi", "mu")
FILES = {
    "log.npz": (lambda path: np.savez(path, **d4rl(CUT), notes=np.array([{"secret": 1}])), {}),
    "log.hdf5": (lambda path: save_hdf5(path, d4rl(CUT)), {}),
    "parts": (lambda path: save_folder(path, without(CUT, "next_obs_0")), {}),
    "hive.parquet": (
        lambda path: without(CUT[:], "next_obs_0").to_parquet(path, partition_cols=["episode"]),
        {},
    ),
    "files": (lambda path: save_files(path, without(CUT, "next_obs_0")), {"columns": {"episode": "file"}}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_any_kind_and_its_copy_for_an_export(tmp_path, name):
    save, options = FILES[name]
    save(path := tmp_path / name)
    copy = tmp_path / "copy" / name / "rows.parquet" if path.is_dir() else tmp_path / "copy" / name
    reading = find_environment(path).resolve({"gamma": 0.9} | options)
    kept, _ = copy_used_columns(read_file(path), copy, [reading], None)
    assert not {"action", "actions", "address", "notes", "infos/qpos"}.intersection(kept)
    assert b"secret" not in copy.read_bytes()
    assert (
        digest(path, **options)
        == digest(tmp_path / "copy" / name, **options)
        == expected(without_cut_rows(CUT))
    )


def test_an_array_of_another_length_is_refused(tmp_path):
    np.savez(tmp_path / "log.npz", **d4rl(CUT) | {"timeouts": np.zeros(len(CUT) - 1)})
    with pytest.raises(InputError, match=f"timeouts has {len(CUT) - 1:,} rows"):
        digest(tmp_path / "log.npz")


@pytest.mark.parametrize(
    ("package", "log", "options"), [("h5py", "a.h5", {}), ("minari", "minari", {"id": "a-v0"})]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, package, log, options):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / "a.h5").touch()
    with pytest.raises(InputError, match=rf"needs {package}. Run: pip install 'gtdsweep\["):
        digest(log, **options)


def drive(env, seed, steps):
    """Return what one environment does under actions that depend only on the seed and its own clock."""
    observation, found = env.reset(seed=seed)[0], []
    for action in np.random.default_rng(seed).integers(2, size=steps):
        after, reward, terminated, truncated, _ = env.step(action)
        found.append([*np.ravel(observation), *np.ravel(after), reward, terminated, truncated])
        observation = env.reset()[0] if terminated or truncated else after
    names = [f"{prefix}obs_{index}" for prefix in ("", "next_") for index in range(np.size(after))]
    return pd.DataFrame(found, columns=[*names, "reward", "terminated", "truncated"])


@pytest.mark.parametrize("id_", ["CartPole-v1", "Acrobot-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_environments_log(mode, id_):
    make, count, found = lambda: gym.make(id_, max_episode_steps=20), 300, []
    envs = gym.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode)
    actions = [np.random.default_rng(seed).integers(2, size=2 * count) for seed in range(3)]
    observations, clocks, resetting = envs.reset(seed=[0, 1, 2])[0], np.zeros(3, int), np.zeros(3, bool)
    while clocks.min() < count:
        after, rewards, terminated, truncated, info = envs.step([actions[i][clocks[i]] for i in range(3)])
        for i in np.flatnonzero(clocks < count):
            final = {"final_obs": info.get("final_obs", [None] * 3)[i]} if mode == "SameStep" else {}
            step = {"env_id": i, "obs": observations[i], "next_obs": after[i], "reward": rewards[i]}
            found.append(step | {"terminated": terminated[i], "truncated": truncated[i]} | final)
        clocks += ~resetting
        resetting = (terminated | truncated) & (mode == "NextStep")
        if mode == "Disabled" and (terminated | truncated).any():
            after = envs.reset(options={"reset_mask": terminated | truncated})[0]
        observations = after
    singles = [drive(make(), seed, count) for seed in range(3)]
    clean = pd.concat(
        [each.assign(truncated=each["truncated"] | (each.index == count - 1)) for each in singles]
    )
    assert digest(pd.DataFrame(found)) == expected(clean)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minaris_own_data_set_a_folder_and_their_export(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "data sets"))
    collector = minari.DataCollector(gym.make("CartPole-v1", max_episode_steps=20))
    reset, collector.reset = (
        collector.reset,
        lambda seed=None: reset(seed=seed, options={"minari_autoseed": False}),
    )
    clean = drive(collector, 0, 600)
    collector.create_dataset("pole/random-v0")
    assert digest("minari", id="pole/random-v0") == expected(clean)
    with pytest.raises(InputError, match="minari download pole/other-v0"):
        digest("minari", id="pole/other-v0")

    save_folder(tmp_path / "parts", clean.rename(columns={"reward": "r"}).assign(weight=2, cost=3, a=0))
    reading = {"columns": {"reward": "r", "action": "a"}, "ignore": ["weight", "x"], "reward": ["r", "cost"]}
    envs = [{"name": "minari", "id": "pole/random-v0"}, {"name": str(tmp_path / "parts"), **reading}]
    sweep = {"envs": [each | {"gamma": 0.9} for each in envs], "learners": "td", "grid": {"alpha": 0.1}}
    results = submit(tmp_path / "store", QUICK, **sweep, noise=None)
    assert len(best := results.best()) == 3
    assert best["score"][best["env"] == "minari"].item() == best["score"][best["reward"] == "r"].item()
    results.export(tmp_path / "out.zip")
    with ZipFile(tmp_path / "out.zip") as archive:
        assert not any(b"secret" in archive.read(name) for name in archive.namelist())
        archive.extractall(tmp_path / "elsewhere")
    monkeypatch.setitem(sys.modules, "minari", None)
    shutil.rmtree(tmp_path / "parts")
    again = gtdsweep.submit(tmp_path / "elsewhere/sweep.yaml", tmp_path / "other", **QUICK)
    assert again.best()["score"].tolist() == best["score"].tolist()


def test_inspect_shows_how_a_raw_file_is_read(tmp_path):
    frame = LIMITED.rename(columns={"pi": "Target Prob", "terminated": "over"}).assign(weight=2)
    frame.to_csv(tmp_path / "log.csv", index=False)
    assert "ignore: [over, weight]" in invoke("inspect", "log.csv", cwd=tmp_path, code=2).stderr
    words = ["inspect", "log.csv", "--set", "columns={terminated: over}", "--set", "ignore=[weight]"]
    for more in ([], ["--set", "gamma=0.9"]):
        facts = json.loads(invoke(*words, *more, "--format", "json", cwd=tmp_path).stdout)[0]
        shown = [facts[f"column {name}"] for name in ("Target Prob", "over", "weight", "action", "obs_0")]
        assert shown == ["pi", "terminated", "ignored, as asked", "ignored", "observation"]
        assert (facts["episodes"], facts["longest_episode"]) == (LIMITED["episode"].nunique(), 15)
        assert facts["truncated_episodes"] == LIMITED["truncated"].sum()
        assert ("learning_rows" in facts) == bool(more)
