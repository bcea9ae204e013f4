"""G-COBE, against hand-worked numbers, brute force and a plain transcript of the paper's loops."""

import collections
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_mean, keys, run_seeds

import jaxcorrl as jc
from jaxcorrl.learners import GCobe
from jaxcorrl.learners.g_cobe import best_other_policy, nominating_weights

KEY = jax.random.key(0)


def test_the_weights_of_phase_1_match_hand_worked_numbers():
    """k = 2, k_max = 6: 6/8, 6/16 and 6/32 are cut to 1/8, and 6/64 is not."""
    found = nominating_weights(jnp.int32(2), jnp.array(6.0), jnp.array(2.0), 8)
    np.testing.assert_allclose(found, [0, 0, 17 / 32, 1 / 8, 1 / 8, 1 / 8, 3 / 32, 0])


def test_the_theory_preset_has_the_papers_constants():
    """g = ln(2000) = 7.600902, so beta3 rises to 10 sqrt(400 g) = 551.3947.

    k = ceil(log2((20 + 551.39) / 2 + 10)) = 9, and beta4 = 10^4 (800 + 840 g + 1102.789).
    """
    learner = GCobe(preset="theory", betas=[400, 2, 1])
    state = learner.init(KEY, jc.Spec.of(jc.mdps.random(3, 2, 5), 100))
    assert (state.phase, state.level, state.terms.length) == (1, 9, 1)
    assert state.terms.beta4 == pytest.approx(8.287547e7, rel=1e-5)


def value_and_reach(moves, rewards, policy):
    mass, value, reached = np.eye(3)[0], 0, []
    for choice in policy:
        reached.append(mass > 0)
        value, mass = value + mass @ rewards[range(3), choice], mass @ moves[range(3), choice]
    return value, np.array(reached)


@pytest.mark.parametrize("seed", range(6))
def test_the_challenger_plays_the_best_policy_that_really_differs(seed):
    random = np.random.default_rng(seed)
    moves = random.dirichlet(np.ones(3), (3, 2)) * (
        np.arange(3) != random.integers(3, size=(3, 2, 1))
    )
    moves, rewards = moves / moves.sum(-1, keepdims=True), random.random((3, 2))
    best = jax.jit(jc.plan, static_argnums=2)(moves, rewards, 3)
    policies = np.reshape(list(itertools.product(range(2), repeat=9)), (-1, 3, 3))
    values, reach = map(
        np.array, zip(*(value_and_reach(moves, rewards, x) for x in policies), strict=True)
    )
    in_disguise = np.where(
        value_and_reach(moves, rewards, best.policy)[1], best.policy, 1 - best.policy
    )
    for candidate in (np.asarray(best.policy), in_disguise, *random.choice(policies, 3)):
        found = np.asarray(jax.jit(best_other_policy)(moves, np.eye(3)[0], best, candidate))
        value, reached = value_and_reach(moves, rewards, found)
        assert (reached & (found != candidate)).any()
        assert value == pytest.approx(values[(reach & (policies != candidate)).any((1, 2))].max())


T, BETA1, BETA2, BETA3, EFFORT, CAUTION = 20_000, 250, 60, 600, 0.004, 0.01
LOG = math.log(T / 0.05)
BETA4 = EFFORT * (2 * BETA1 + 42 * BETA2 * 2 * LOG + 2 * BETA3)
LAST = math.ceil(math.log2(2 * T))


class Paper:
    """Algorithms 1 to 4 at H = 1, as nested loops that check a recorded run episode by episode."""

    def __init__(self, rows, margin):
        self.margin = margin
        self.rows, self.seen, self.surprises = iter(rows), collections.Counter(), []

    def take(self, phase, level):
        row = next(self.rows)
        assert (row["phase"], row["level"]) == (phase, level)
        return row

    def basic(self, alpha):
        """Is sent each of its episodes, and answers whether Eq. 4 holds."""
        plays, gains, t = collections.Counter(), collections.Counter(), 0
        theta, fired = {i: 1.25 * alpha[i] * 2**i for i in alpha}, False
        while True:
            row = yield fired
            assert all(abs(x - alpha.get(i, 0)) < 1e-9 for i, x in enumerate(row["weights"]))
            t, plays[row["playing"]] = t + 1, plays[row["playing"]] + 1
            gains[row["playing"]] += row["reward"]
            promise = {
                i: (math.sqrt(BETA1 * plays[i]) + BETA2 * theta[i] + BETA3) / 100 for i in alpha
            }
            low = {i: (gains[i] + promise[i]) / alpha[i] for i in alpha}
            high = {
                j: gains[j] / alpha[j]
                - self.margin * (math.sqrt(t * LOG / alpha[j]) + (LOG + theta[j]) / alpha[j])
                for j in alpha
            }
            fired = any(low[i] < high[j] for i, j in itertools.combinations(sorted(alpha), 2))

    def cobe(self):
        first = math.ceil(math.log2((math.sqrt(BETA1 * T) + 2 * BETA2 + BETA3) / BETA2))
        for k in itertools.count(first):
            alpha = {i: 2.0 ** (k - i - 1) for i in range(k + 1, LAST + 1)}
            next(race := self.basic(alpha | {k: 1 - sum(alpha.values())}))
            while not race.send((yield)):
                pass
            self.seen["cobe restarts"] += 1

    def nominate(self, k, length):
        top, reach = math.ceil(math.log2(2 * length)), math.sqrt(BETA1 * length) / BETA2 + 2**k
        alpha = {i: min(reach / 2**i, 1 / (2 * (top - k))) for i in range(k + 1, top + 1)}
        next(race := self.basic(alpha | {k: 1 - sum(alpha.values())}))
        votes = np.zeros(3)
        for _ in range(length):
            row = self.take(1, k)
            votes[row["arm"]] += row["playing"] == k
            if race.send(row):
                self.seen["phase 1 fails"] += 1
                return None
        return votes.argmax()

    def two_model_select(self, k, length, candidate):
        gap = least = min(math.sqrt(BETA4 / length), 1)
        longest, tolerated = BETA4 / gap**2, math.sqrt(BETA1 * length)
        for _ in range(int(3 * math.log(T) ** 2)):
            p, t, returns, end = BETA4 / (2 * longest * gap**2), 0, [0, 0], "full epoch"
            next(challenger := self.cobe())
            while t + 1 <= longest:
                row, t = self.take(2, k), t + 1
                challenged = row["playing"] != 0
                assert (row["arm"] != candidate) == challenged
                self.surprises.append(challenged - p)
                if challenged:
                    challenger.send(row)
                returns[challenged] += row["reward"] / (p if challenged else 1 - p)
                promise = math.sqrt(BETA1 * p * t) + p * tolerated + BETA3
                if returns[0] <= returns[1] + t * gap / 2 - CAUTION * 5 / p * promise:
                    gap, end = gap / 1.25, "gap falls"
                    break
                if returns[0] >= returns[1] + 3 * longest * gap + CAUTION * 8 * tolerated:
                    gap, end = gap * 1.25, "gap rises"
                    break
            self.seen[end] += 1
            if gap < 0.99 * least:
                return
            longest = 2 * t + BETA4 / gap**2

    def g_cobe(self):
        for k in itertools.count(
            math.ceil(math.log2((math.sqrt(BETA1) + 2 * BETA2 + BETA3) / BETA2))
        ):
            if (length := math.ceil((BETA2 * 2**k) ** 2 / BETA4)) > T:
                break
            if (candidate := self.nominate(k, length)) is not None:
                self.two_model_select(k, length, candidate)
        self.seen["phase 3"] += 1
        next(last := self.cobe())
        while True:
            last.send(self.take(3, k))


def recorded_run(key, means, margin):
    """Three arms, whose means [T, 3] change with time."""
    learner = GCobe(
        betas=[BETA1, BETA2, BETA3],
        effort=EFFORT,
        caution=CAUTION,
        margin=margin,
        regret_scale=0.01,
    )

    def episode(state, now):
        (act_key, reward_key), zero = jax.random.split(now[0]), jnp.zeros(1, jnp.int32)
        state, policy = learner.act(state, act_key)
        reward = jax.random.bernoulli(reward_key, now[1][policy[0]]).astype(float)
        row = {"phase": state.phase, "level": state.level, "weights": state.weights}
        row |= {"playing": state.basic.playing, "arm": policy[0, 0], "reward": reward[0]}
        return learner.update(state, jc.Trajectory(zero, policy[0], reward, zero), key), row

    state = learner.init(key, jc.Spec.of(jc.mdps.bandit((0.5, 0.5, 0.5)), T))
    return jax.lax.scan(episode, state, (jax.random.split(key, T), means))[1]


@pytest.mark.slow
@pytest.mark.optimised
def test_every_episode_follows_the_papers_loops():
    time, seen, surprises = np.arange(T)[:, None], collections.Counter(), []
    clear, close, turned = [1, 0, 0], [0.5, 0.1, 0], [0, 0.1, 0.95]
    stories = (close, 600, 0.05), (clear, 9000, 0.5), (close, 8000, 0.5), (close, 300, 0.15)
    with jax.enable_x64():
        for key, (steady, turn, margin) in zip(keys(4), stories, strict=True):
            rows = jax.jit(recorded_run)(key, np.where(time < turn, steady, turned), margin)
            columns = [np.asarray(column).tolist() for column in rows.values()]
            rows = [dict(zip(rows, row, strict=True)) for row in zip(*columns, strict=True)]
            paper = Paper(rows, margin)
            with pytest.raises(StopIteration):
                paper.g_cobe()
            seen, surprises = seen + paper.seen, surprises + paper.surprises
    assert_mean(surprises, 0)
    assert set(seen) == {
        *("phase 1 fails", "full epoch", "gap falls", "gap rises", "cobe restarts", "phase 3")
    }, seen


@pytest.mark.slow
@pytest.mark.optimised
def test_it_keeps_a_clearly_best_arm_and_drops_one_that_an_attack_made_it_name():
    mdp, flip = jc.mdps.bandit((0.9, 0.2)), jc.adversaries.Flip(stop=3000)
    clean, attacked = (
        run_seeds(mdp, GCobe(), foe, 8, (3000, 100_000, 200_000))
        for foe in (flip.replace(strength=0), flip)
    )
    assert (clean.diagnostics["phase"] == 2).all()
    assert (attacked.diagnostics["level"][:, -1] > attacked.diagnostics["level"][:, 0]).all()
    for run in (clean, attacked):
        assert np.diff(run.regret)[:, -1].mean() < 0.05 * 0.7 * 100_000
