"""The sound preset: how it is filled in, its formulas, and the failures that it mends."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import make, run_seeds, step_of

import jaxcorrl as jc
from jaxcorrl.learners import UCBVI, Cobe, QLearning, UCBVIPhased, UCBVIRobust
from jaxcorrl.learners.optimism import robust_plan, steps_left
from jaxcorrl.sweeps.contents import contents

KEY = jax.random.key(0)


def test_the_sound_preset_keeps_the_practical_values_that_it_does_not_name():
    learner = UCBVIPhased(preset="sound")
    assert (learner.scale, learner.growth) == (0, UCBVIPhased().growth)
    assert UCBVIPhased(preset="sound", spread=2).spread == 2
    assert UCBVIPhased().replace(preset="sound") == learner
    assert learner.replace(preset="practical") == UCBVIPhased()


@pytest.mark.parametrize(
    ("name", "message"),
    [("psrl:preset=sound", "choose from practical, theory"), ("ucbvi:spread=-1", "spread must be")],
)
def test_what_a_learner_lacks_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        make("learner", name)


@pytest.mark.parametrize("kind", [UCBVI, UCBVIPhased, UCBVIRobust, QLearning])
def test_the_new_constants_are_no_part_of_a_defaults_identity(kind):
    assert not {"spread", "reward_scale"} & set(contents(kind()))
    assert {"spread", "reward_scale"} & set(contents(kind(preset="sound")))


def test_the_spread_term_matches_hand_worked_numbers():
    """l = 0.5 ln(5 * 3 * 2 * 2 * 10 / 0.05) = 4.696331 and n = 400, so sqrt(2 l / n) = 0.153237.

    At the last step the sinks are worth their cap, 1, and 0.153237 / 2 + l / n = 0.088359. So the
    even fork's next value has the mean 0.544180 and the deviation 0.455820.
    """
    mdp = jc.mdps.fork(0.5, 0.5, 2)
    spec, counts = jc.Spec.of(mdp, 10), jc.Counts(400 * mdp.transitions, 400 * mdp.rewards)
    robust = robust_plan(spec, counts, 0, 0.5, 0.05, jnp.zeros(()), KEY)
    expected = 0.544180 + 0.153237 * (0.5 + 0.455820) + 2 * 4.696331 / 400
    assert robust.values[0, 0] == pytest.approx(expected, rel=1e-5)
    # UCBVI's own v / n adds 2 / 400 at the fork, and 1 / 400 at the poor sink.
    plain = UCBVI(scale=0, spread=0.5)._optimistic_plan(spec, counts, None, steps_left(2), KEY)
    expected += 2 / 400 + (1 - 0.153237) / 800
    assert plain.values[0, 0] == pytest.approx(expected, rel=1e-5)


def test_q_learnings_reward_term_matches_hand_worked_numbers():
    """The first visit sets Q to 1 + (0.1 + 0.3) sqrt(ln(2 * 10 / 0.05)) = 1.979099."""
    learner = QLearning(scale=0.1, reward_scale=0.3)
    state = learner.update(
        learner.init(KEY, jc.Spec.of(jc.mdps.bandit(), 10)), step_of(0, 1.0), KEY
    )
    assert state.action_values.total[0, 0, 0] == pytest.approx(1.979099, rel=1e-5)


@pytest.mark.optimised
@pytest.mark.parametrize("name", ["ucbvi", "ucbvi-robust", "q-learning"])
def test_the_default_leaves_seeds_on_the_worse_branch_and_the_sound_preset_does_not(name):
    """The worse branch costs 1.1 an episode."""
    default, sound = (
        np.diff(
            run_seeds(jc.mdps.fork(0.55, 0.45), make("learner", x), None, 64, (3000, 4000)).regret
        )
        for x in (name, f"{name}:preset=sound")
    )
    assert (default > 1000).sum() >= 2
    assert sound.max() < 550


@pytest.mark.optimised
def test_sound_cobe_raises_none_of_the_defaults_false_alarms():
    sound = Cobe(preset="sound")
    same_program = Cobe(scale=sound.scale, margin=sound.margin, regret_scale=sound.regret_scale)
    default, mended = (
        run_seeds(jc.mdps.bandit((0.9, 0.2)), x, None, 128, (20_000,)).diagnostics["fails"]
        for x in (Cobe(), same_program)
    )
    assert default.any()
    assert not mended.any()
