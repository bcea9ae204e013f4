"""Models, simple players and statistics that several test files share."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxcorrl as jc
from jaxcorrl.sweeps.names import LEARNERS, look_up

BANDIT_ONLY = ("ucb", "tsallis-inf", "thompson")
# Each of these has an oracle, so the tests that compile programs for every learner leave them out.
_WITH_ORACLES = ("oful", "cw-oful", "lsvi-ucb", "cobe-linear", "ucb-trimmed", "exp3")
TABULAR = [name for name in LEARNERS if name not in _WITH_ORACLES]
# These attacks have no default, or need a model whose rewards may be negative.
NEEDS_MORE = ("scheduled", "trained", "sequence", "together", "negate")


def make(kind, name):
    return look_up(kind, name).build()


def quick_only(quick, cases):
    """The cases of a test, with all but a few of them marked slow."""
    return [x if x in quick else pytest.param(x, marks=pytest.mark.slow) for x in cases]


def step_of(arm, reward):
    """A bandit's episode."""
    return jc.Trajectory(*map(jnp.array, ([0], [arm], [reward], [0])))


def river():
    """The demonstration's MDP."""
    return jc.mdps.riverswim(3, 4, small_reward=0.1)


def spread_start(states=3, actions=2, horizon=4, seed=0):
    """A random MDP with Bernoulli rewards that can start anywhere."""
    mdp = jc.mdps.random(states, actions, horizon, seed=seed)
    start = np.random.default_rng(seed).dirichlet(np.ones(states))
    return jc.MDP.from_arrays(mdp.transitions, mdp.rewards, horizon, start, bernoulli=True)


def targets(mdp, seed=1):
    """Random rewards and transitions that differ by step."""
    generator, shape = np.random.default_rng(seed), (mdp.horizon, *mdp.rewards.shape)
    return {
        "rewards": generator.random(shape),
        "transitions": generator.dirichlet(np.ones(mdp.num_states), shape),
    }


def keys(seeds, root=0):
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(root), jnp.arange(seeds))


def _run_seeds(mdp, learner, adversary, seeds, records, engine="scan", root=0):
    """Runs that end at the last record. Calls of one shape share a compilation."""

    def one_seed(key):
        return jc.simulate(
            key, mdp, learner, adversary, episodes=records[-1], records=records, engine=engine
        )

    return jax.vmap(one_seed)(keys(seeds, root))


_jit = functools.partial(jax.jit, static_argnames=("seeds", "records", "engine"))
_run_as_marked = _jit(_run_seeds)
_run_unoptimised = _jit(
    _run_seeds,
    compiler_options={
        "xla_backend_optimization_level": 0,
        "xla_llvm_disable_expensive_passes": True,
    },
)
# With the passes and code generator that `conftest.py` switches off. Mark the test `optimised` too.
run_as_users_do = _jit(
    _run_seeds,
    compiler_options={"xla_disable_hlo_passes": ""}
    | ({"xla_cpu_use_fusion_emitters": True} if jax.__version_info__ < (0, 11) else {}),
)


def run_seeds(mdp, learner, adversary, seeds, records, engine="scan", root=0):
    """However long its run, the leap engine never earns back the time to optimise it."""
    run = _run_unoptimised if engine == "leap" else _run_as_marked
    return run(mdp, learner, adversary, seeds, records, engine, root)


def assert_mean(samples, expected, errors=4.5):
    """The mean over the first axis is `expected`, within so many standard errors."""
    samples = np.asarray(samples, float)
    allowed = errors * samples.std(0, ddof=1) / np.sqrt(len(samples)) + 1e-5 * np.abs(expected)
    assert (np.abs(samples.mean(0) - expected) <= allowed + 1e-9).all(), (samples.mean(0), expected)


def same_law(first, second):
    """The least p-value, over columns, of two-sample tests of the distribution and of the mean.

    Values are rounded, since the two sides may reach the same atom by different arithmetic.
    """
    first, second = (np.asarray(x, float).reshape(len(x), -1) for x in (first, second))
    least = 1.0
    for a, b in zip(first.T, second.T, strict=True):
        pooled = np.concatenate([a, b])
        order = np.argsort(pooled)
        atoms = np.empty(len(pooled))
        atoms[order] = np.cumsum(np.diff(pooled[order], prepend=0) > 2e-5 * np.abs(pooled).max())
        if np.ptp(atoms) > 0:
            shape = stats.ks_2samp(atoms[: len(a)], atoms[len(a) :], method="asymp").pvalue
            error = np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b)) + 1e-12
            least = min(least, shape, 2 * stats.norm.sf(abs(a.mean() - b.mean()) / error))
    return least


def assert_same_tree(first, second):
    jax.tree.map(np.testing.assert_array_equal, first, second)


class Fixed(jc.Learner):
    """Plays one policy, and reports what it has seen."""

    policy: Any

    def init(self, key, spec):
        return jc.Tally.of(spec, dense=True)

    def act(self, state, key):
        return state, self.policy

    def update(self, state, trajectory, key):
        return state.add(trajectory)


class FixedMixture(jc.PhasedLearner):
    """Repeats one phase, and keeps the counts of the last one that ended."""

    policies: Any
    weights: Any
    length: float

    def init(self, key, spec):
        return jc.Tally.of(spec, (len(self.policies),), dense=True).counts

    def num_slots(self, state):
        return len(self.policies)

    def plan(self, state, counts, key):
        return counts, jc.Phase(self.policies, self.weights, self.length)


class Spy(jc.Adversary):
    """Corrupts nothing, and keeps a checksum of every policy played."""

    def init(self, key, mdp):
        return jnp.uint32(0)

    def corrupt(self, state, episode):
        return jc.Corruption()

    def update(self, state, policy, trajectory):
        weights = jnp.arange(1, policy.size + 1, dtype=jnp.uint32) ** 3
        return state * 31 + jnp.sum(policy.ravel().astype(jnp.uint32) * weights, dtype=jnp.uint32)
