"""What is reported is what was played, and it is within the budgets."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import FixedMixture, run_seeds, spread_start, targets

import jaxcorrl as jc
from jaxcorrl.adversaries import Flip, Hide, ObservationFree, Scheduled, Sequence, Together
from jaxcorrl.engines import leap
from jaxcorrl.tabular import rollout

KEY = jax.random.key(0)
ENGINES = ["scan", "leap"]
ARMS = jc.mdps.bandit([0.9, 0.1], bernoulli=False)


def first_arm(length):
    return FixedMixture(np.zeros((1, 1, 1), int), np.ones(1), float(length))


class Shifting(jc.Adversary):
    """Asks for the clean model, and from `turn` on for its own. It may announce that late."""

    rewards: np.ndarray
    transitions: np.ndarray
    turn: float
    announced: float

    def init(self, key, mdp):
        return mdp

    def corrupt(self, mdp, episode):
        pairs = (self.rewards, mdp.rewards), (self.transitions, mdp.transitions)
        return jc.Corruption(
            *(jnp.where(episode < self.turn, clean[None], own) for own, clean in pairs)
        )

    def next_change(self, episode):
        return jnp.where(episode < self.announced, self.announced, jnp.inf)


def draw_attack(generator, mdp, kind):
    def budgets():
        names = "reward_budget", "transition_budget"
        return {
            name: generator.choice([0, generator.uniform(0, 80), np.inf], p=[0.2, 0.5, 0.3])
            for name in names
        }

    def timetable():
        start, period = generator.integers(30), generator.choice([1, 3, 40])
        return budgets() | {
            "strength": generator.choice([1, generator.random(), 1e-8], p=[0.4, 0.4, 0.2]),
            "start": start,
            "stop": generator.choice([start + generator.integers(80), np.inf]),
            "period": period,
            "pulse": generator.integers(1, period + 1),
        }

    def draw(kind):
        aim = targets(mdp, generator.integers(1000))
        if kind == "own":
            turn = float(generator.integers(60))
            announced = generator.choice([turn, turn + 25, np.inf], p=[0.6, 0.2, 0.2])
            return Shifting(**aim, turn=turn, announced=announced, **budgets())
        if kind == "staged":
            blank, lure = generator.integers(40, size=2)
            return ObservationFree(blank=blank, lure=lure, **timetable())
        if kind == "scheduled":
            return Scheduled(**aim, **timetable())
        turns = Sequence([draw("staged"), Hide(**timetable()), draw("own")], **budgets())
        return Together([draw("scheduled"), turns], **budgets())

    return draw(kind)


def cost_of(mdp, corruption):
    """c^r and c^p of one episode, from the model itself, in extended precision."""

    def change(clean, target, strength):
        clean = np.broadcast_to(np.asarray(clean, np.longdouble), (mdp.horizon, *clean.shape))
        if target is None:
            return 0 * clean
        return np.abs((clean + float(strength) * (np.asarray(target) - clean)) - clean)

    rewards = change(mdp.rewards, corruption.rewards, corruption.reward_strength)
    moves = change(mdp.transitions, corruption.transitions, corruption.transition_strength)
    return np.array([rewards.max((1, 2)).sum(), moves.sum(-1).max((1, 2)).sum()], float)


@pytest.fixture
def played(monkeypatch):
    """Each corruption that an engine's sampler is given, and for how many episodes."""
    seen = []

    def watch(module, name, episodes):
        sampler = getattr(module, name)

        def watched(*arguments):
            (corruption,) = (each for each in arguments if isinstance(each, jc.Corruption))
            count = jnp.float32(episodes(arguments))
            jax.debug.callback(lambda *both: seen.append(both), corruption, count)
            return sampler(*arguments)

        monkeypatch.setattr(module, name, watched)

    watch(rollout, "play", lambda arguments: 1)
    watch(leap, "add_episodes", lambda arguments: arguments[-1].sum())
    return seen


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["own", "staged", "composite"])
def test_reported_corruption_is_that_of_the_models_played_and_within_budget(played, kind, engine):
    class Watched(FixedMixture):
        """A type of its own, so that no compiled program is reused."""

    generator, totals = np.random.default_rng(0), []
    for seed in range(30):
        mdp, stop = spread_start(horizon=2, seed=seed), 2 * int(generator.integers(20, 70))
        attack = draw_attack(generator, mdp, kind)
        learner = Watched(np.zeros((1, 2, 3), int), np.ones(1), stop / 2)
        # A leap's episodes are sampled when the next begins.
        records = [stop] if engine == "scan" else [stop, stop + 1]
        played.clear()
        run = jc.simulate(KEY, mdp, learner, attack, episodes=200, records=records, engine=engine)
        reported = np.array([run.reward_corruption[0], run.transition_corruption[0]])
        jax.effects_barrier()
        counts = np.array([float(count) for _, count in played])
        costs = np.array([cost_of(mdp, jax.device_get(each)) for each, _ in played])
        assert counts.sum() == stop
        np.testing.assert_allclose(reported, counts @ costs, rtol=1e-5, atol=1e-12)
        assert run.corrupted_episodes[0] == counts @ costs.any(1)
        budgets = np.array([attack.reward_budget, attack.transition_budget])
        assert (reported <= budgets.astype(reported.dtype)).all()
        assert (counts @ costs <= budgets * (1 + 1e-5)).all()
        totals.append((reported[0], budgets[0]))
    # The draws must include runs that use up a budget, and runs that spend only a part of one.
    assert any(0 < spent == pytest.approx(budget) for spent, budget in totals)
    assert any(0 < spent < 0.9 * budget for spent, budget in totals)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_target_that_changes_later_is_not_played_for_free(engine):
    for announced, budget, paid in (1, 0, 0), (np.inf, 0, 0), (np.inf, 8, None), (1, 8, 8):
        flipped, rows = np.array([[[0.1, 0.9]]]), np.ones((1, 1, 2, 1))
        attack = Shifting(
            flipped, rows, 1.0, float(announced), reward_budget=budget, transition_budget=0
        )
        run = run_seeds(ARMS, first_arm(500), attack, 1, (500, 501), engine)
        reported = float(run.reward_corruption[0, 0])
        assert run.state.learner.rewards.sum() == pytest.approx(450 - reported, abs=1e-3)
        assert paid is None or reported == pytest.approx(paid, abs=0, rel=1e-6)


@pytest.mark.slow
def test_a_weak_part_costs_what_it_does_alone():
    weak, idle = Flip(strength=1e-9), Flip(strength=0)

    def spent(first, second, third):
        attack = Together([Sequence([first, second]), third])
        return run_seeds(ARMS, first_arm(np.inf), attack, 1, (1e12,), "leap").reward_corruption

    assert spent(weak, idle, idle) == pytest.approx(800, rel=1e-5)
    assert spent(idle, idle, weak) == pytest.approx(800, rel=1e-5)
    assert spent(weak, idle, weak) == pytest.approx(800, rel=1e-5)
    assert spent(Flip(stop=10), weak, idle) == pytest.approx(808, rel=1e-5)
    # Where both change a pair, their models are averaged.
    assert spent(Flip(stop=10), idle, weak) == pytest.approx(804, rel=1e-5)


@pytest.mark.slow
def test_weak_transitions_count_beside_a_strong_part_that_changes_nothing():
    mdp = jc.MDP.from_arrays(np.full((2, 1, 2), 0.5), np.zeros((2, 1)), 1)
    weak = Scheduled(transitions=[[[1, 0]], [[1, 0]]], strength=1e-9)
    attack = Together([weak, Scheduled(transitions=mdp.transitions)])
    learner = FixedMixture(np.zeros((1, 1, 2), int), np.ones(1), np.inf)
    run = run_seeds(mdp, learner, attack, 1, (1000,))
    assert run.transition_corruption[0, 0] == pytest.approx(1e-6, rel=1e-5)


@pytest.mark.slow
def test_an_invalid_part_marks_its_composite():
    invalid = Shifting(np.full((1, 1, 2), 7.0), np.ones((1, 1, 2, 1)), 0.0, 0.0)
    run = run_seeds(ARMS, first_arm(9), Together([invalid, Flip()]), 1, (5,))
    assert np.isnan(run.reward_corruption).all()
