import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import river, run_seeds

import jaxcorrl as jc
from jaxcorrl.adversaries import Staged
from jaxcorrl.learners import Scout, scout
from jaxcorrl.learners.evidence import Belief
from jaxcorrl.learners.routes import Outlook, Routes

KEY = jax.random.key(0)


def two_arms(means, evidence):
    return Belief(jnp.ones((1, 2, 1)), jnp.array([means]), jnp.array([evidence], float))


def state_for_two_arms(**fields):
    return Scout().init(KEY, jc.Spec.of(jc.mdps.bandit((0.5, 0.2)), 1)).replace(**fields)


def rooms(leak, near_tie):
    """Action 2 leads to room 3 and pays nothing; 0 and 1 pay 0.5, and 0 leads there by a leak.

    In room 3 one action pays 0.5 + near_tie. All actions in rooms 1 and 2 pay 0.5.
    """
    moves = np.eye(4)[[[1, 2, 3], [1] * 3, [2] * 3, [3] * 3]]
    moves[0, 0] = 0, 1 - leak, 0, leak
    rewards = [[0.5, 0.5, 0], [0.5] * 3, [0.5] * 3, [0.5 + near_tie, 0.3, 0.3]]
    return jc.MDP.from_arrays(moves, rewards, 2, bernoulli=True)


def test_evidence_fades_as_a_time_average_and_is_cut_to_what_fresh_samples_keep_up():
    """A leader keeps four fifths; a former one 1.5 times its need, or a 64th, of that."""
    need, free = jnp.array([0.0, 400, 10]), jnp.array([1600.0, 0, 0])
    kept = Scout()._kept(jnp.full(3, 8000.0), need, free, 0.8)
    np.testing.assert_allclose(kept, [6400, 480, 100], rtol=1e-6)


@pytest.mark.parametrize(("direct_samples", "restarts"), [(28, 0), (29, 1)])
def test_direct_samples_overrule_the_pool_just_past_their_noise(direct_samples, restarts):
    """The means differ by 0.4, and 0.5 ln 10,020 is 28.8 times the square of that."""
    state = state_for_two_arms(
        pooled=two_arms([0.5, 0.2], [1e3, 1e3]),
        direct=two_arms([0.5, 0.6], [1e3, direct_samples]),
        played=jnp.float32(1e4),
        is_direct=jnp.zeros((8, 1, 2), bool),
    )
    strays = jnp.zeros((8, 1, 2)).at[0, 0, 1].set(1000)
    state = Scout()._review(state, jc.Counts(strays[..., None], 0.2 * strays))
    assert state.restarts == restarts
    assert state.direct.evidence.tolist() == [[1000, direct_samples]]
    assert state.pooled.evidence.tolist() == [[1000, 29 if restarts else 2000]]
    np.testing.assert_allclose(state.pooled.rewards, [[0.5, 0.6 if restarts else 0.2]], rtol=1e-6)


def test_a_rare_move_can_surprise():
    rows = [jnp.array([[[chance, 1 - chance]]]) for chance in (0.0009, 0.0001)]
    seen, believed = (Belief(row, jnp.zeros((1, 1)), jnp.full((1, 1), 1e4)) for row in rows)
    np.testing.assert_allclose(seen.surprise_at(believed, 1), [[1e4 * 0.02**2]], rtol=1e-4)


@pytest.mark.parametrize(
    ("visits", "presence", "remembered", "direct"),
    [
        ([8, 2, 1.9], 1, 0, [True, True, False]),
        ([0.3, 0.2, 0], 1, 0, [True, False, False]),
        ([3, 2, 1], 1, 20, [True, False, False]),
    ],
    ids=["of the most visits", "of the state's chance", "of a recent phase's visits"],
)
def test_samples_are_direct_from_a_quarter(visits, presence, remembered, direct):
    visits = jnp.array(visits, float)[:, None, None] * jnp.ones((1, 1, 2))
    routes = Routes(None, visits, jnp.full((3, 1), presence), None, None)
    state = state_for_two_arms(most_visits=jnp.full((1, 2), remembered))
    assert Scout()._with_credit(state, routes, 0.5).is_direct[:, 0, 0].tolist() == direct


def test_direct_samples_serve_both_beliefs_and_a_scout_that_is_needed_gets_a_whole_episode():
    lacking, reach = (
        jnp.array([[2.0, 80, 80], [0, 100, 0]]),
        jnp.array([[20.0, 20, 0], [1, 0.5, 1]]),
    )
    assert scout._episodes(lacking, reach).tolist() == [[1, 4, 0], [0, 40, 0]]


def test_rivals_get_what_they_are_trusted_with_and_share_a_phase_that_is_too_short():
    assert scout._filled(100.0, jnp.array([1.0, 20, 8])).tolist() == [71, 1, 20, 8]
    np.testing.assert_allclose(scout._filled(100.0, jnp.array([1e30, 92, 8])), [0, 50, 46, 4])


@pytest.mark.parametrize(
    ("last_candidate", "direct_samples", "leader"),
    [(0, 10, 0), (1, 10, 1), (0, 1000, 1)],
    ids=["on stray samples", "after its trial", "on direct samples"],
)
def test_a_better_arm_leads_at_once_only_on_direct_evidence(last_candidate, direct_samples, leader):
    spec = jc.Spec.of(jc.mdps.bandit((0.5, 0.2)), 1)
    outlook = Outlook.of(spec, two_arms([0.5, 0.8], [1000, 1000]), KEY)
    last = jnp.array([0, last_candidate]).reshape(2, 1, 1)
    found = outlook.leaders(last, two_arms([0.5, 0.4], [1000, direct_samples]), 2.0, KEY)
    assert found.policies.ravel().tolist() == [leader, 1, 1, 0]


@pytest.mark.parametrize(("evidence", "best"), [(1e9, 0.8), (3, 0.85), (0, 1)])
def test_the_upside_of_a_pair_counts_on_what_a_little_known_state_might_pay(evidence, best):
    """In two steps, state 0 is worth 0.4 at the last and state 1, with this evidence, 0.8."""
    moves = jnp.array([[[1.0, 0], [0.5, 0.5]], [[0, 1], [0, 1]]])
    rewards = jnp.array([[0.4, 0.1], [0.8, 0.3]])
    belief = Belief(moves, rewards, jnp.array([[1e9, 1e9], [1e9, evidence]]))
    outlook = Outlook.of(jc.Spec.of(jc.MDP.from_arrays(moves, rewards, 2), 1), belief, KEY)
    np.testing.assert_allclose(outlook.upside[0], [1.2 + best - 0.4, 1.8 + best - 0.6], rtol=1e-5)
    np.testing.assert_allclose(outlook.variance[0], [0.24, 0.09 + 0.2**2], rtol=1e-5)


def test_the_pairs_that_can_be_reached_and_have_waited_longest_have_their_turn():
    """Of 30 states with 2 actions, the first 20 are known to follow state 0."""
    state = Scout().init(KEY, jc.Spec.of(jc.mdps.random(30, 2, 3), 1))
    model = jnp.zeros((30, 2, 30)).at[0, 0, :20].set(0.05)
    checked = jnp.zeros((30, 2)).at[:20].set(100).at[3:7].set(200)
    state = state.replace(pooled=state.pooled.replace(model=model), checked=checked)
    assert set(jax.jit(scout._due)(state, KEY).tolist()) == {*range(6), *range(14, 40)}


@pytest.mark.slow
@pytest.mark.optimised
def test_it_is_cheap_when_clean_and_loses_less_than_an_attack_spends():
    """Clean, it must stay under 400, where `barbar-rl-cover` loses over 10,000."""
    for rewards, moves in (("clean", "clean"), ("flip", "swap"), ("clean", "trap")):
        attack = Staged(rewards=rewards, moves=moves, length=1e4)
        run = run_seeds(river(), Scout(), attack, 16, (10**10,), "leap")
        assert (run.regret < 400 + run.reward_corruption + run.transition_corruption).all()


@pytest.mark.slow
def test_stray_samples_settle_a_near_tie_but_forged_ones_neither_bury_nor_advertise_a_room():
    """With a surprise of 0 only the direct belief counts, and the near tie is never settled."""

    def play(mdp, attack, **constants):
        run = run_seeds(mdp, Scout(**constants), attack, 8, (10**11,), "leap")
        return run.regret, run.reward_corruption + run.transition_corruption

    pulses = Staged(length=1e5, pulses=64, until=1e10, growth=0.5)
    near_tie, idle = rooms(0.1, 0.02), pulses.replace(strength=0.0)
    assert play(near_tie, idle)[0].max() < 1e6 < play(near_tie, idle, surprise=0.0)[0].mean()

    better = rooms(0, 0.4)
    better = better.replace(rewards=better.rewards.at[0, 2].set(0.5))
    burying = pulses.replace(opening="bury", opening_length=1e4, rewards="bury", moves="detour")
    for attack in (burying, pulses.replace(rewards="lure", moves="swap")):
        regret, spent = play(better, attack)
        assert (regret < spent).all()


@pytest.mark.parametrize(
    "build",
    [lambda: jc.mdps.gridworld(rows=50, columns=50, horizon=200), lambda: jc.mdps.random(500, 4)],
    ids=["policies", "dense counts"],
)
def test_a_model_that_is_too_large_is_refused(build):
    with pytest.raises(ValueError, match="over its limit"):
        jc.simulate(KEY, build(), Scout(), episodes=9)
