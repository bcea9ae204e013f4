"""How tables are stored and seeds are batched changes no result."""

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from support import BANDIT_ONLY, NEEDS_MORE, TABULAR, Fixed, keys, make, run_seeds, same_law

import jaxcorrl as jc
from jaxcorrl.attacks import ATTACKS
from jaxcorrl.attacks.budget.ledger import empty_ledger
from jaxcorrl.attacks.budget.worst import cap
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.engines.simulate import start
from jaxcorrl.learners.contract import features_for
from jaxcorrl.learners.estall import replay
from jaxcorrl.numerics import cells
from jaxcorrl.sweeps.names import LEARNERS
from jaxcorrl.tabular.transitions import as_dense, with_weights
from jaxcorrl.testing import _point, _require_numbers

KEY = jax.random.key(0)
ISLAND = 4


def with_island():
    """Five states with two successors a pair, none of which is the last."""
    generator = np.random.default_rng(3)
    listed = np.sort(generator.random((5, 2, ISLAND)).argsort(-1)[..., :2])
    chances, rewards = generator.dirichlet([3, 3], (5, 2)), generator.random((5, 2))
    mdp = jc.MDP.from_successors(listed, chances, rewards, 2, bernoulli=True)
    return mdp.with_layout("dense"), mdp.with_layout("lists")


DENSE, LISTS = with_island()


class Maroon(jc.adversaries.Timetabled):
    """A user's attack, which flips rewards and leads to a state that the model never reaches."""

    as_lists: bool = jc.static(default=True)

    def init(self, key, mdp):
        shape = (mdp.num_states, mdp.num_actions, 1)
        target = jc.Successors(jnp.full(shape, ISLAND), jnp.ones(shape))
        return jc.Corruption(1 - mdp.rewards, target if self.as_lists else target.dense())


class Kidnap(jc.StepAdversary):
    def tamper(self, state, step):
        return state, step.replace(next_state=jnp.where(step.action == 0, ISLAND, step.next_state))


class Counter(Fixed):
    def init(self, key, spec):
        return jc.Tally.of(spec)


def outcomes(run):
    return np.hstack([run.regret, run.transition_corruption])


def assert_alike(first, second):
    """Layouts share their draws where slots come in one order, which only makes this easier."""
    for run in (first, second):
        _require_numbers(run, "in one of two runs")
    assert np.ptp(first.regret[:, -1]) > 0
    assert same_law(outcomes(first), outcomes(second)) > 1e-4


def learner_named(name):
    listing = "policies" in vars(make("learner", name))
    return make("learner", f"{name}:policies=stationary" if listing else name)


@pytest.mark.slow
@pytest.mark.parametrize("name", TABULAR)
def test_every_learner_plays_alike_in_both_layouts_and_under_plain_vmap(name):
    """Plain `vmap` takes the paths of a large dense model. A phased learner also leaps."""
    learner, attack = learner_named(name), Maroon(strength=0.5, stop=60)
    mdp, attack = (jc.mdps.bandit(), None) if name in BANDIT_ONLY else (DENSE, attack)

    def play(mdp, seeds=64, engine="scan", root=0):
        return run_seeds(mdp, learner, attack, seeds, (40, 200), engine, root)

    usual = play(mdp)
    with jc.testing.plain_vmap():
        assert_alike(usual, play(mdp, root=1))
    if name in BANDIT_ONLY:
        return
    assert_alike(usual, play(LISTS, root=2))
    if isinstance(learner, jc.PhasedLearner):
        assert_alike(usual, play(LISTS, engine="leap", root=3))

    # The rest of the contract. `test_by_step_and_noise.py` runs each learner with x64 switched.
    assert (np.diff(usual.regret, prepend=0) >= 0).all()
    np.testing.assert_allclose(outcomes(play(mdp, 1)), outcomes(usual)[:1], rtol=1e-4, atol=1e-6)
    _require_numbers(play(mdp.replace(rewards=0 * mdp.rewards)), "with zero rewards")
    _require_numbers(run_seeds(_point(), learner, None, 1, (1,)), "at the least size")


@jax.jit
def first_model(mdp, attack):
    state = attack.init(KEY, mdp)
    mdp = with_room(mdp, attack, state)
    now = cap(mdp, attack, state, jnp.int32(0), empty_ledger(attack))
    moves = now.corruption.transitions
    moves = moves if moves is None else as_dense(with_weights(mdp.table, moves))
    return now.replace(corruption=now.corruption.replace(transitions=moves))


STEP_ATTACKS = ("contaminate", "push-down", "action-poisoning-step")


@pytest.mark.slow
@pytest.mark.parametrize(
    "attack",
    [
        *(name for name in ATTACKS if name not in NEEDS_MORE + STEP_ATTACKS),
        "hide and swap-actions:strength=0.5 and flip",
        "hide:transition_budget=0 then action-poisoning",
        Maroon(),
        Maroon(as_lists=False),
        jc.adversaries.Scheduled(transitions=np.full((5, 2, 5), 0.2)),
    ],
    ids=lambda attack: attack if isinstance(attack, str) else type(attack).__name__,
)
def test_every_attack_plays_one_model_at_one_cost_in_both_layouts(attack):
    attack = make("adversary", attack) if isinstance(attack, str) else attack
    found, expected = first_model(LISTS, attack), first_model(DENSE, attack)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), found, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "attack",
    [Maroon(as_lists=False, strength=0.5), Kidnap(), "push-down and action-poisoning-step"],
)
def test_counts_hold_every_move_wherever_an_attack_sends_it(attack):
    attack = make("adversary", attack) if isinstance(attack, str) else attack
    policy = np.array([[0, 1, 0, 1, 0], [1, 0, 1, 0, 1]])
    lists, dense = (
        run_seeds(mdp, Counter(policy), attack, 256, (30,), root=root)
        for root, mdp in enumerate((LISTS, DENSE))
    )
    moves = np.asarray(lists.state.learner.transitions)
    assert (moves.sum((1, 2, 3)) == 60).all()
    assert moves[..., ISLAND].any() == isinstance(attack, Maroon | Kidnap)
    assert same_law(moves, dense.state.learner.transitions) > 1e-4
    assert same_law(lists.reward_corruption, dense.reward_corruption) > 1e-4


@pytest.mark.slow
def test_a_target_outside_its_reach_is_marked_and_never_played_in_part():
    class Wanderer(jc.Adversary):
        def corrupt(self, state, episode):
            to = jnp.full((5, 2, 1), jnp.where(episode < 3, 0, ISLAND))
            return jc.Corruption(transitions=jc.Successors(to, jnp.ones(to.shape)))

    run = run_seeds(LISTS, Counter(np.zeros((2, 5), int)), Wanderer(), 1, (3, 4))
    assert np.isnan(run.transition_corruption).tolist() == [[False, True]]
    assert np.asarray(run.state.learner.transitions).sum() == 8


@pytest.mark.slow
def test_lists_give_the_exact_values_of_numpy():
    mdp = jc.mdps.garnet(states=30, actions=3, branching=3, horizon=5, seed=1)
    dense, policies = mdp.with_layout("dense"), np.random.default_rng(0).integers(0, 3, (4, 5, 30))
    assert (mdp.layout, dense.layout) == ("lists", "dense")
    values = [oracle.value(mdp, policy) for policy in policies]
    np.testing.assert_allclose(jax.vmap(jc.evaluate, (None, 0))(mdp, policies), values, rtol=1e-5)
    assert jc.optimal_value(mdp) == pytest.approx(oracle.optimal_value(mdp), rel=1e-6)
    moves, rewards, start = oracle.tables(mdp)
    planned = jax.vmap(lambda key: jc.plan(mdp.table, mdp.rewards, 5, key))(keys(2))
    expected = oracle.action_values(moves, lambda *_: rewards, 5)
    np.testing.assert_allclose(planned.action_values[1], expected, rtol=1e-5)
    np.testing.assert_allclose(*(jc.occupancy(x, policies[0]) for x in (mdp, dense)), atol=1e-6)
    counts = jc.Counts(mdp.table * 7.0, 7 * mdp.rewards)
    found = replay(counts, mdp.start, np.moveaxis(policies, 0, -1), 30.0)
    expected = [oracle.replay(7 * moves, 7 * rewards, start, policy, 30) for policy in policies]
    np.testing.assert_allclose(np.transpose(found), expected, atol=1e-5)


@pytest.mark.slow
def test_no_learner_can_tell_which_unseen_moves_have_a_slot():
    """An attack of strength 0 only adds slots, after the model's own."""
    learner, idle = jc.learners.UCBVI(bonus="bernstein", scale=0.01), Maroon(strength=0)
    narrow, wide = (run_seeds(LISTS, learner, attack, 8, (60,)) for attack in (None, idle))
    assert wide.state.learner.tally.transitions.weights.shape[-1] > LISTS.table.weights.shape[-1]
    np.testing.assert_allclose(narrow.regret, wide.regret, rtol=1e-5)


@pytest.mark.parametrize("learner", ["psrl", "ftrl-unknown", Fixed(np.zeros((2, 9000), int))])
def test_a_learner_that_stays_dense_states_its_limit_before_any_work(learner):
    mdp = jc.mdps.garnet(states=9000, actions=2, branching=2, horizon=2)
    learner = make("learner", learner) if isinstance(learner, str) else learner
    with pytest.raises(ValueError, match=r"dense.*9,000 states.*over the limit of"):
        jax.eval_shape(lambda: jc.simulate(KEY, mdp, learner, episodes=10))


def test_a_flat_index_that_would_wrap_is_refused():
    table, index = jax.ShapeDtypeStruct((2**11, 2**20), jnp.uint32), jnp.zeros((1, 1), jnp.int32)
    with pytest.raises(ValueError, match="map over fewer seeds"):
        jax.eval_shape(cells.take_by_seed, table, index)


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_no_learner_uses_a_key_twice(name):
    learner, mdp = learner_named(name), jc.mdps.linear_bandit((0.5, 0.4), np.eye(2))
    state = start.eval_shape(KEY, mdp, learner, jc.adversaries.NoAdversary(), 9.0, "scan").learner

    def decide(state, key):
        if not isinstance(learner, jc.PhasedLearner):
            return learner.act(state, key, *features_for(learner, mdp.features))
        leading = () if learner.pool_slots else (learner.num_slots(state),)
        return learner.plan(state, jc.Counts.of(jc.Spec.of(mdp, 9), leading), key)

    with jax.debug_key_reuse(True):
        jax.jit(decide).trace(state, KEY)


def test_a_key_that_is_used_twice_would_be_noticed():
    with jax.debug_key_reuse(True), pytest.raises(jax.errors.KeyReuseError):
        jax.jit(lambda key: [jc.plan(DENSE.table, DENSE.rewards, 1, key) for _ in "ab"]).trace(KEY)
