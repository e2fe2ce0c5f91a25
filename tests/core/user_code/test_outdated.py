"""Code that is edited after its import gives the new code's score, or a refusal."""

import importlib
import subprocess
import sys

import pytest

import gtdsweep

PRICES = "import functools, os\nPRICE = 2\n@functools.cache\ndef rate(): return float(os.getenv('RATE', 1))\n"
# With one state, one step and α = 1, the value is the reward, and θ is the reward times the feature.
SHOP = """
import gymnasium as gym
import numpy as np
from gtdsweep import FiniteMDP
from gtdsweep.learners import Learner, Update
from shop_prices import PRICE, rate

class Shop(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, price=None):
        self.price = price or PRICE * rate()

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.price * (1 - action), True, False, {}

def mdp():
    return FiniteMDP(
        transitions=np.ones((1, 1, 1)), rewards=np.full((1, 1), PRICE * rate()), target=np.ones((1, 1)),
        features=np.eye(1), start=[1], gamma=0,
    )

MDP = mdp()
RULE = Learner("mine", lambda s: Update((1 + PRICE * rate()) * s.delta * s.e))
first = lambda seen: 0
policy = lambda seen: int(PRICE * rate() > 2)
features = lambda seen: np.full((len(seen), 1), (1 + PRICE * rate()) ** 0.5)
"""
UNIT = gtdsweep.FiniteMDP(
    transitions=[[[1.0]]], rewards=[[1.0]], target=[[1.0]], features=[[1.0]], start=[1], gamma=0
)


def score(part, code, store):
    """`code` gives a name's object or its reference. The score is the price, but for the policy's."""
    shop = {"name": "gymnasium", "id": code("Shop"), "gamma": 0, "test_states": 2, "target": code("first")}
    changes = {
        "learner": {"envs": [UNIT], "learners": [code("RULE")], "grid": {"alpha": 1}},
        "mdp": {"envs": [code("mdp")]},
        "simulator": {"envs": [shop]},
        "policy": {"envs": [shop | {"target": code("policy"), "kwargs": {"price": 2}}]},
        "features": {
            "envs": [shop | {"features": code("features"), "kwargs": {"price": 1}}],
            "grid": {"alpha": 1},
        },
    }
    sweep = {"name": "shop", "steps": 1, "checkpoints": 1, "seeds": 1, "holdout_seeds": 0, "metrics": "rmsve"}
    sweep |= {"learners": "td", "grid": {"alpha": 1e-12}} | changes[part]
    return gtdsweep.submit(sweep, store, executor="inline", track="none").cells()["rmsve_final"].item()


def expected(part, price):
    return pytest.approx(2 * (price <= 2) if part == "policy" else price, abs=1e-4)


PARTS = pytest.mark.parametrize("part", ["learner", "mdp", "simulator", "policy", "features"])


@pytest.fixture
def lab(tmp_path, monkeypatch, request):
    (folder := tmp_path / getattr(request, "param", "lab")).mkdir()
    (folder / "shop_prices.py").write_text(PRICES)
    (folder / "shop.py").write_text(SHOP)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    for name in ("shop", "shop_prices"):
        sys.modules.pop(name, None)


@PARTS
def test_an_edited_helper_is_refused_in_objects_and_followed_in_references(lab, part, tmp_path):
    shop, store = importlib.import_module("shop"), tmp_path / "store"
    (lab / "shop_prices.py").write_text(PRICES.replace("= 2", "= 5"))
    (tmp_path / "main.py").write_text("from shop import *")
    assert score(part, lambda name: f"{tmp_path}/main.py:{name}", store) == expected(part, 5)
    for name in ("shop_prices", "shop"):
        with pytest.raises(gtdsweep.InputError, match=f"importlib.reload on {name}"):
            score(part, vars(shop).get, store)
        importlib.reload(sys.modules[name])
    assert score(part, vars(shop).get, store) == expected(part, 5)


@PARTS
def test_a_cache_does_not_hide_a_read_from_the_next_submit(lab, part, tmp_path, monkeypatch):
    shop = importlib.import_module("shop")
    for rate in (1, 4):
        monkeypatch.setenv("RATE", str(rate))
        assert score(part, vars(shop).get, tmp_path / "store") == expected(part, 2 * rate)


def test_objects_from_before_an_edit_are_refused(lab):
    shop = importlib.import_module("shop")
    function = shop.mdp
    (lab / "shop.py").write_text(SHOP.replace("gamma=0,", "gamma=0.5,"))
    with pytest.raises(gtdsweep.InputError, match="module shop, or one that it imports, has been edited"):
        gtdsweep.make_problem(shop.MDP)
    importlib.reload(shop)
    with pytest.raises(gtdsweep.InputError, match=r"mdp comes from .* as it was before an edit"):
        gtdsweep.make_problem(function)
    assert gtdsweep.make_problem(shop.mdp).error("rmsve", [0]) == pytest.approx(2 / (1 - 0.5))


def test_a_module_that_the_code_does_not_use_may_be_edited(lab, tmp_path, monkeypatch):
    (lab / "plots.py").write_text("import numpy as np")
    monkeypatch.setitem(sys.modules, "plots", importlib.import_module("plots"))
    (lab / "plots.py").write_text("import numpy")
    assert score("learner", vars(importlib.import_module("shop")).get, tmp_path / "s") == pytest.approx(2)


@pytest.mark.parametrize(("price", "printed"), [(2, "2.0"), (5, "has been edited")])
def test_an_edit_from_before_gtdsweep_was_imported_is_found(lab, price, printed):
    code = (
        "import shop_prices\n"
        f"open('shop_prices.py', 'w').write({PRICES.replace('= 2', f'= {price}')!r})\n"
        "import gtdsweep, shop\n"
        "print(gtdsweep.make_problem(shop.mdp).error('rmsve', [0]))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=lab, capture_output=True, text=True)
    assert printed in (done.stdout + done.stderr).splitlines()[-1]


@pytest.mark.parametrize("lab", ["site-packages"], indirect=True)
def test_an_installed_package_counts_with_those_that_it_imports(lab):
    def digest():
        for name in ("shop", "shop_prices"):
            sys.modules.pop(name, None)
        shop = importlib.import_module("shop")
        return shop, gtdsweep.make_problem("gymnasium", id=shop.Shop, gamma=0, test_states=2).digest

    shop, first = digest()
    (lab / "shop_prices.py").write_text(f"{PRICES}\ndef later(): return 1")
    with pytest.raises(gtdsweep.InputError, match=r"package shop_prices has been changed.*Restart Python"):
        gtdsweep.make_problem("gymnasium", id=shop.Shop, gamma=0)
    assert digest()[1] != first
    (lab / "shop_prices.py").write_text(PRICES)
    assert digest()[1] == first
