"""The white-box attack of Liu and Lai (2021), as a corrupted model. It is unverified."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.teaching import Teaching, advantages
from jaxcorrl.base import checks
from jaxcorrl.tabular.corruption import Corruption, blend
from jaxcorrl.tabular.mdp import MDP, unit_rewards
from jaxcorrl.tabular.transitions import each_step, weights_of, with_slots_by_state, with_weights


class ActionPoisoning(Teaching):
    """Makes every action but a target's act as a mixture of the target's and the worst.

    A deviation then loses alpha (V - Q(worst)), in the target's clean values. Where the target's
    own action is the worst, all actions act alike.

    Args:
        target: a policy [H, S] or [S]; by default the second worst action of each state, or with
            two actions the worst.
        alpha: the worst action's share.
    """

    _: KW_ONLY
    alpha: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(alpha=checks.number("alpha", self.alpha, 0, 1))

    def init(self, key: Array, mdp: MDP) -> Corruption:
        policy, means = self._policy(mdp, rank=int(mdp.num_actions > 2)), unit_rewards(mdp)
        worst = advantages(mdp.table, means, policy).argmin(-1)
        obedient = policy[..., None] == jnp.arange(mdp.num_actions)[None, None]
        steps, states = jnp.ogrid[: mdp.horizon, : mdp.num_states]

        def poisoned(clean: Array) -> Array:
            """[H, S, A, N], from clean rows [S, A, N] or [H, S, A, N]."""
            rows = each_step(clean, mdp.horizon, 3)
            mixed = blend(rows[steps, states, policy], rows[steps, states, worst], self.alpha)
            return jnp.where(obedient[..., None], rows, mixed[:, :, None])

        table = with_slots_by_state(mdp.table)
        moves = with_weights(table, poisoned(weights_of(table)))
        return Corruption(poisoned(means[..., None])[..., 0], moves)
