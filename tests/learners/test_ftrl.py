import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, optimize
from support import run_seeds, spread_start

import jaxcorrl as jc
from jaxcorrl.learners import FTRLKnown, FTRLUnknown
from jaxcorrl.learners import occupancy as solver
from jaxcorrl.learners.ftrl_unknown import upper_reach

KEY = jax.random.key(0)


def scipy_solution(moves, start, losses, eta, alpha, beta):
    """The same program, over the entries that some policy reaches, by SLSQP."""
    horizon, states, actions = losses.shape
    flows, uniform = np.zeros((horizon, states, *losses.shape)), np.zeros(losses.shape)
    for step in range(horizon):
        flows[step, :, step] = np.eye(states)[..., None]
        mass = np.einsum("sa,say->y", uniform[step - 1], moves) if step else start
        uniform[step] = mass[:, None] / actions
        if step:
            flows[step, :, step - 1] = -moves.transpose(2, 0, 1)
    live = uniform > 0
    free = linalg.null_space(flows.reshape(horizon * states, -1)[:, live.ravel()])

    def objective(x):
        q = np.maximum(uniform[live] + free @ x, 1e-12).reshape(-1, actions)
        entropy = np.sqrt(q).sum() + alpha * np.sqrt(q.sum(1, keepdims=True) - q).sum()
        return q.ravel() @ losses[live] - entropy / eta - beta * np.log(q).sum()

    positive = {"type": "ineq", "fun": lambda x: uniform[live] + free @ x - 1e-9}
    found = optimize.minimize(
        objective, np.zeros(free.shape[1]), method="SLSQP", constraints=positive, tol=1e-14
    )
    uniform[live] += free @ found.x
    return uniform


@pytest.mark.parametrize(
    "mdp", [spread_start(2, 3, 3), jc.mdps.riverswim(3, 3)], ids=["dense", "unreachable"]
)
@pytest.mark.parametrize(("hybrid", "barrier"), [(1, 0.001), (0, 0)])
def test_the_step_matches_scipys_solution(mdp, hybrid, barrier):
    moves, start = np.asarray(mdp.transitions, float), np.asarray(mdp.start, float)
    losses = np.random.default_rng(0).random((3, *mdp.rewards.shape)) * 30
    learner = FTRLKnown(transitions=moves, learning_rate=2, hybrid=hybrid, barrier=barrier)
    state = learner.init(KEY, jc.Spec.of(mdp, 7))
    leader = state.leader.replace(losses=state.leader.losses.add(losses), round=jnp.int32(25))
    found = jax.jit(FTRLKnown.act)(learner, state.replace(leader=leader), KEY)[0]
    alpha = hybrid / np.sqrt(mdp.num_actions)
    expected = scipy_solution(moves, start, losses, 0.4, alpha, barrier * 64 * 3)
    np.testing.assert_allclose(found.leader.occupancy, expected, atol=1e-4)
    assert found.unconverged == 0


@pytest.mark.slow
def test_a_solver_that_gives_up_is_reported(monkeypatch, command):
    monkeypatch.setattr(solver, "MAX_STEPS", 1)
    status, _, errors = command("run --mdp bandit --learner ftrl-known --episodes 21 --seeds 1")
    assert status == 0
    assert "the solver of ftrl-known did not converge" in errors


def test_known_transitions_weigh_losses_by_the_occupancy():
    mdp = jc.mdps.riverswim(2, 2)
    learner = FTRLKnown(transitions=mdp.transitions)
    episode = jc.Trajectory(*map(jnp.array, ([0, 1], [1, 0], [0.25, 0.4], [1, 0])))
    found = learner.update(learner.init(KEY, jc.Spec.of(mdp, 7)), episode, KEY)
    expected = np.zeros((2, 2, 2))
    expected[0, 0, 1], expected[1, 1, 0] = 0.75 / 0.5, 0.6 / (0.5 * 0.6 * 0.5)
    np.testing.assert_allclose(found.leader.losses.total, expected, rtol=1e-6)


@pytest.mark.parametrize("states", [3, 13])
def test_upper_occupancy_bounds_match_a_linear_program(states):
    """One program over the flows q(h, s, a, s'), which knows nothing of the greedy rule."""
    generator, horizon, actions = np.random.default_rng(states), 3, 2
    shape = (horizon - 1, states, actions, states)
    mean, widths = generator.dirichlet(np.ones(states), shape[:3]), generator.random(shape) / states
    policy = generator.dirichlet(np.ones(actions), (horizon, states))
    start, targets = generator.dirichlet(np.ones(states)), generator.integers(states, size=horizon)

    flows = np.eye(np.prod(shape)).reshape(*shape, -1)
    leaving, arriving = flows.sum(3), flows.sum((1, 2))
    before = np.concatenate([np.zeros_like(arriving[:1]), arriving[:-1]])
    balance = leaving - policy[:-1, ..., None] * before[:, :, None]
    supply = np.concatenate([(start[:, None] * policy[0])[None], np.zeros((1, states, actions))])
    excess = flows - mean[..., None] * leaving[..., None, :]
    room = widths[..., None] * leaving[..., None, :]
    limits = np.concatenate([excess - room, -excess - room]).reshape(-1, mean.size)
    expected = [start[targets[0]]] + [
        -optimize.linprog(
            -arriving[step - 1, targets[step]],
            limits,
            np.zeros(len(limits)),
            balance.reshape(-1, mean.size),
            supply.ravel(),
        ).fun
        for step in (1, 2)
    ]
    found = jax.jit(upper_reach)(mean, widths, start, policy, targets)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_unknown_transitions_match_a_hand_worked_episode():
    """iota = ln(7^4 * 2 * 2 * 2) = 9.8631, so 400 visits split evenly give B = 0.33714."""
    learner, spec = FTRLUnknown(preset="theory"), jc.Spec.of(jc.mdps.riverswim(2, 2), 7)
    leader, model = learner._new_epoch(spec, jnp.full((1, 2, 2, 2), 200, jnp.uint32), jnp.int32(1))
    state = learner.init(KEY, spec).replace(leader=leader, model=model)
    episode = jc.Trajectory(*map(jnp.array, ([0, 1], [1, 0], [0.25, 0.4], [1, 0])))
    found = learner.update(state, episode, KEY)
    expected = np.zeros((2, 2, 2))
    expected[0] = -2 * 2 * 0.33714
    expected[0, 0, 1] += 0.75 / 0.5
    expected[1, 1, 0] = 0.6 / (0.83714 * 0.5)
    np.testing.assert_allclose(found.leader.losses.total, expected, rtol=1e-4)
    assert found.model.epoch == 1

    nearly_doubled = model.replace(counts=model.counts.at[0, 0, 1, 0].add(399))
    found = learner.update(state.replace(model=nearly_doubled), episode, KEY)
    assert found.model.epoch == 2
    assert not found.leader.losses.total.any()
    np.testing.assert_allclose(found.leader.transitions[0, 0, 1], [599 / 800, 201 / 800])


@pytest.mark.slow
def test_transitions_that_the_model_rules_out_give_no_nan():
    mdp = jc.mdps.riverswim(3, 3)
    attack = jc.adversaries.Scheduled(transitions=np.full((3, 2, 3), 1 / 3))
    run = run_seeds(mdp, FTRLKnown(), attack, 2, (200,))
    assert np.isfinite(run.state.learner.leader.losses.total).all()
    assert not run.diagnostics["unconverged"].any()
