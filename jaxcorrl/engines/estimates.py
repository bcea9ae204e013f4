"""Estimating the values of a set of policies, under the same protocol as a learner."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcorrl.attacks.contract import Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import entry_point
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.engines import leap
from jaxcorrl.engines.arguments import (
    AnyLearner,
    check_key,
    check_players,
    check_was_played,
    without_derivatives,
)
from jaxcorrl.engines.behaviour import Code
from jaxcorrl.engines.choice import LEAP, choose_engine, engine_named
from jaxcorrl.engines.simulate import (
    State,
    advance,
    start,
    with_lists,
)
from jaxcorrl.learners import Uniform
from jaxcorrl.learners.contract import PhasedLearner
from jaxcorrl.learners.estall import Estall, replay
from jaxcorrl.learners.presets import PRESETS
from jaxcorrl.learners.reward_free import RewardFree
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.mdp import MDP, in_user_units, refuse_fresh_arms
from jaxcorrl.tabular.policies import check_policies, policy_set
from jaxcorrl.tabular.spec import Spec


class Estimates(Pytree):
    """What `estall` or `reward_free` found."""

    values: Array  # [N], in the user's reward units; NaN after a Fail
    failed: Array  # bool []
    episodes: Array  # [], how many it played, as a float
    rolled_out: Array  # int [], how many times it rolled a policy out


@entry_point
def estall(
    key: Array,
    mdp: MDP,
    policies: ArrayLike | str,
    epsilon: float = 0.1,
    *,
    adversary: Adversary | None = None,
    delta: float = 0.05,
    preset: str = "practical",
    engine: str = "auto",
) -> Estimates:
    """Estimate the value of every policy of a set by rolling out a few of them, or Fail.

    Each round replays F episodes of every policy from the counts so far, and rolls out the one
    that most often runs out of samples. It fails if its rounds end before all have enough, which
    corrupted transitions can bring about. Corruption can also bias the values without a Fail.

    - practical: F = H^2 ln(2 N / delta) / (2 eps^2), 2 S A rounds of 2 F episodes, and a
      shortfall of eps / (4 H) is allowed.
    - theory, unverified against the paper's text: with e = eps / 7,
      F = 8 S^2 A^2 H^4 ln(2 N / delta) / e^2, S A ln(H^2 S A / e) rounds of 6 F episodes, and a
      shortfall of 6 e / H.

    Args:
        key: a JAX key.
        mdp: the clean model.
        policies: integers [N, H, S], or "all" or "stationary" as in `policy_set`.
        epsilon: the accuracy to aim at, in the user's reward units.
        adversary: the attack, if any.
        delta: the chance of missing that accuracy.
        preset: "practical" or "theory".
        engine: "scan", "leap", or "auto" for the leap engine wherever it is exact.
    """
    adversary, columns, epsilon, delta = _checked(mdp, policies, epsilon, adversary, delta, preset)
    learner = Estall.sized(Spec.of(mdp, 1), columns, epsilon, delta, preset)
    # The verdict is reached when the episode after the last rollout begins. The margin survives
    # rounding, and is free in a leap.
    longest = learner.rounds * learner.rollout_length * (1 + 1e-6) + 1
    if not checks.is_traced(longest) and longest > 1e30:
        raise InputError(f"epsilon is too small: it needs {float(longest):.3g} episodes")
    engine = _engine_for(engine, mdp, learner, adversary, longest)
    players = without_derivatives((mdp, learner, adversary))
    with Code.of(mdp, None, adversary, 1).in_force():
        estimates, spent = _estall(check_key(key), *players, longest, engine)
    check_was_played(adversary, *spent)
    return estimates


@entry_point
def reward_free(
    key: Array,
    mdp: MDP,
    policies: ArrayLike | str,
    epsilon: float = 0.1,
    *,
    adversary: Adversary | None = None,
    delta: float = 0.05,
    preset: str = "practical",
    engine: str = "auto",
    episodes: ArrayLike | None = None,
) -> Estimates:
    """Estimate the same values by ordinary reward-free exploration, which has no defence.

    It plays greedily in E_h = min(H - h + 1, b + Phat max E_{h+1}), planning again whenever some
    pair's visits have grown by an eighth, until E_1 <= eps / 2. Every policy is then evaluated in
    the empirical model. It never fails. With n visits and N policies, b is

    - practical: sqrt(H ln(2 N / delta) / (2 n));
    - theory, unverified: H sqrt(2 (ln(2 S A H / delta) + (S - 1) ln(e + e n / (S - 1))) / n).

    The arguments are those of `estall`, and `episodes`, the most that it may play.
    """
    adversary, columns, epsilon, delta = _checked(mdp, policies, epsilon, adversary, delta, preset)
    engine = _engine_for(engine, mdp, RewardFree(epsilon, delta, 1, 1, preset), adversary, episodes)
    most = engine_named(engine).max_episodes(mdp.horizon)
    if engine_named(engine).plays_each_episode:
        most = int(0.999 * most)  # room for the margin by which it plays past its allowance
    allowance = most if episodes is None else checks.number("episodes", episodes, 0, most)
    learner = RewardFree(epsilon, delta, allowance, columns.shape[-1], preset)
    players = without_derivatives((mdp, learner, adversary))
    with Code.of(mdp, None, adversary, 1).in_force():
        estimates, spent = _reward_free(check_key(key), *players, columns, engine)
    check_was_played(adversary, *spent)
    return estimates


def _checked(
    mdp: MDP, policies: Any, epsilon: Any, adversary: Adversary | None, delta: Any, preset: str
) -> tuple[Adversary, Array, Any, Any]:
    """The adversary, the policies as [H, S, N], epsilon on the [0, 1] scale, and delta."""
    refuse_fresh_arms(mdp, "estimating the values of policies")
    adversary = check_players(mdp, Uniform(), adversary, 1)
    listed = policy_set(mdp, policies) if isinstance(policies, str) else policies
    checks.one_of("preset", preset, PRESETS)
    return (
        adversary,
        jnp.moveaxis(check_policies(listed, mdp), 0, -1),
        checks.number("epsilon", epsilon, 1e-9, 1e30) / (mdp.reward_high - mdp.reward_low),
        checks.number("delta", delta, 0, 1, strict=True),
    )


def _engine_for(
    engine: str, mdp: MDP, learner: AnyLearner, adversary: Adversary, longest: Any
) -> str:
    if engine == "auto" and not (LEAP.model_obstacle(mdp) or LEAP.obstacle(learner, adversary)):
        engine = LEAP.name
    unknown = longest is None or checks.is_traced(longest)
    known = 1 if unknown else int(checks.number("episodes", longest, 0, leap.MAX_EPISODES))
    return choose_engine(engine, mdp, learner, adversary, known)


@functools.partial(jax.jit, static_argnames="engine")
def _estall(
    key: Array, mdp: MDP, learner: Estall, adversary: Adversary, longest: Array, engine: str
) -> tuple[Estimates, Array]:
    first = start(key, mdp, learner, adversary, 1.0, engine)
    state, spent = _play_until(mdp, learner, adversary, first, jnp.ceil(longest))
    found = state.learner
    is_valid = found.finished & ~jnp.isnan(spent).any()
    return Estimates(
        values=jnp.where(is_valid, in_user_units(mdp, found.values, mdp.horizon), jnp.nan),
        failed=~found.finished,
        episodes=found.rolled_out * learner.rollout_length,
        rolled_out=found.rolled_out,
    ), spent


@functools.partial(jax.jit, static_argnames="engine")
def _reward_free(
    key: Array, mdp: MDP, learner: RewardFree, adversary: Adversary, columns: Array, engine: str
) -> tuple[Estimates, Array]:
    def play_longer(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, _, stop = carry
        stop = jnp.ceil(jnp.minimum(1.5 * stop, learner.allowance * (1 + 1e-6) + 1))
        return *_play_until(mdp, learner, adversary, state, stop), stop

    # Nothing says how long it will take, and only in a leap are episodes past the end free.
    stop = 1000 if engine_named(engine).plays_each_episode else leap.MAX_EPISODES
    first = start(key, mdp, learner, adversary, 1.0, engine), jnp.zeros(2), jnp.asarray(stop, float)
    state, spent, _ = lax.while_loop(lambda carry: ~carry[0].learner.finished, play_longer, first)
    explored = with_lists(mdp, learner, adversary, state).learner
    # A replay of so few episodes never runs short, so it is an evaluation in the empirical model.
    values, _ = replay(explored.counts, mdp.start, columns, jnp.asarray(0.5 / mdp.horizon))
    values = jnp.where(jnp.isnan(spent).any(), jnp.nan, in_user_units(mdp, values, mdp.horizon))
    return Estimates(values, jnp.array(False), explored.episodes, explored.rolled_out), spent


def _play_until(
    mdp: MDP, learner: PhasedLearner, adversary: Adversary, state: State, stop: Array
) -> tuple[State, Array]:
    """The state after the episode `stop`, and C^r and C^p [2]."""
    state, totals = advance(mdp, learner, adversary, state, Wide.of(stop[None]))
    return state, jnp.concatenate([totals.reward_corruption, totals.transition_corruption])
