import numpy as np
import pytest
from support import make

import jaxcorrl as jc
from jaxcorrl.sweeps import names


@pytest.mark.parametrize(
    "text",
    [
        "riverswim:states=3,small_reward=0.1",
        "RiverSwim: states = 3, small-reward = 1e-1,",
        "riverswim:STATES=3.0,small_reward=.1,bernoulli=FALSE",
    ],
)
def test_names_as_people_type_them(text):
    mdp = make("MDP", {"name": text, "horizon": 4})
    assert (mdp.num_states, mdp.horizon, mdp.bernoulli) == (3, 4, False)
    assert mdp.rewards[0, 0] == pytest.approx(0.1)


def test_arrays_come_as_lists_or_files(tmp_path):
    np.save(tmp_path / "my means, new.npy", [0.25, 0.5, 0.75])
    for value in ("[0.25, 0.5,0.75]", f"@{tmp_path}/my means, new.npy"):
        mdp = make("MDP", f"bandit:means={value},bernoulli=false")
        assert mdp.rewards.tolist() == [[0.25, 0.5, 0.75]]


def test_gymnasium_ids_take_their_own_parameters():
    assert make("MDP", "frozenlake-v1:map_name=8x8,is_slippery=false,horizon=14").num_states == 64


def test_large_episode_numbers_stay_exact():
    attack = make("adversary", "observation_free:blank=1_000_000_000_001,lure=1e3")
    assert (float(attack.blank), float(attack.lure)) == (10**12 + 1, 1000)


def test_every_public_builder_has_a_name():
    assert set(names.LEARNERS.values()) == {getattr(jc.learners, n) for n in jc.learners.__all__}
    assert set(names.ADVERSARIES.values()) == {
        getattr(jc.adversaries, n) for n in jc.attacks.__all__ if n != "search"
    }
