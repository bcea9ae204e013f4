"""ESTALL on its own, under the same protocol as a learner."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl import _checks as checks
from jaxcorrl._checks import InputError
from jaxcorrl._pytree import Pytree
from jaxcorrl.adversaries._contract import Adversary
from jaxcorrl.engines.choice import choose_engine, why_no_leap
from jaxcorrl.engines.simulate import advance, check_key, check_players, start
from jaxcorrl.learners import Uniform
from jaxcorrl.learners._contract import Spec
from jaxcorrl.learners._estall import Estall
from jaxcorrl.learners._presets import PRESETS
from jaxcorrl.tabular.mdp import MDP, in_user_units
from jaxcorrl.tabular.policies import check_policies, policy_set
from jaxcorrl.tabular.wide import Wide


class Estimates(Pytree):
    """What `estall` found."""

    values: Array  # [N], in the user's reward units; NaN after a Fail
    failed: Array  # bool []
    episodes: Array  # [], how many it played, as a float
    rolled_out: Array  # int [], how many times it rolled a policy out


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
    adversary = check_players(mdp, Uniform(), adversary, 1)
    listed = policy_set(mdp, policies) if isinstance(policies, str) else policies
    learner = Estall.sized(
        Spec.of(mdp, 1),
        jnp.moveaxis(check_policies(listed, mdp), 0, -1),
        checks.number("epsilon", epsilon, 1e-9, 1e30) / (mdp.reward_high - mdp.reward_low),
        checks.number("delta", delta, 0, 1, strict=True),
        checks.one_of("preset", preset, PRESETS),
    )
    if engine == "auto" and why_no_leap(learner, adversary) is None:
        engine = "leap"
    # The verdict is reached when the episode after the last rollout begins. The margin survives
    # rounding, and is free in a leap.
    longest = learner.rounds * learner.rollout_length * (1 + 1e-6) + 1
    if not checks.is_traced(longest) and longest > 1e30:
        raise InputError(f"epsilon is too small: it needs {float(longest):.3g} episodes")
    known = 1 if checks.is_traced(longest) else int(longest)
    engine = choose_engine(engine, mdp, learner, adversary, known)
    return _estall(check_key(key), mdp, learner, adversary, longest, engine)


@functools.partial(jax.jit, static_argnames="engine")
def _estall(
    key: Array, mdp: MDP, learner: Estall, adversary: Adversary, longest: Array, engine: str
) -> Estimates:
    first = start(key, mdp, learner, adversary, 1.0, engine)
    found = advance(mdp, learner, adversary, first, Wide.of(jnp.ceil(longest)[None]))[0].learner
    return Estimates(
        values=jnp.where(found.finished, in_user_units(mdp, found.values, mdp.horizon), jnp.nan),
        failed=~found.finished,
        episodes=found.rolled_out * learner.rollout_length,
        rolled_out=found.rolled_out,
    )
