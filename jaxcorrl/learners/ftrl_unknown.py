"""Following the regularised leader with unknown transitions (Jin, Huang and Luo 2021)."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.ftrl import FTRL, FTRLState, Leader, visited, weighted_losses
from jaxcorrl.learners.presets import FROM_PRESET, Constant, Scalar
from jaxcorrl.numerics.short_axes import contract, fold_last
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec


class Estimate(Pytree):
    """What is known of the transitions. The last step leads nowhere, so it has none."""

    counts: Array  # uint32 [H - 1, S, A, S]
    frozen_visits: Array  # uint32 [H - 1, S, A], when the epoch began
    widths: Array  # [H - 1, S, A, S], B(s, a, s')
    epoch: Array  # int [], from 1


class FTRLUnknownState(FTRLState):
    model: Estimate


class FTRLUnknown(FTRL):
    """Estimates the transitions, which must be clean, and tolerates corrupted rewards.

    An epoch freezes the empirical model Pbar of each step, with the widths
    B = min(1, c (2 sqrt(Pbar iota / n) + 14 iota / (3 n))) and iota = ln(T^4 S H A). Before its
    t-th episode it finds the occupancy measure q of Pbar that minimises

        <q, Lhat> - sum(sqrt(q)) sqrt(t) / gamma - beta sum(ln q),

    and plays in proportion to q. Then Lhat += 1[visited] loss / u - b H min(1, sum B), where u is
    the largest chance of the pair in any model within B. When some pair's visits have doubled, a
    new epoch begins with Lhat = 0.

    Args:
        preset: "practical" or "theory"; it sets the constants that are not given.
        learning_rate: gamma.
        barrier: beta is this times 128 H^4.
        scale: c.
        bonus_scale: b.
    """

    constants: ClassVar = {
        "learning_rate": Constant(theory=1, practical=1, low=1e-6, high=1e6),
        "barrier": Constant(theory=1, practical=0),
        "scale": Constant(theory=1, practical=0.0078, low=1e-6),
        "bonus_scale": Constant(theory=1, practical=1),
    }

    _: KW_ONLY
    scale: Scalar = FROM_PRESET
    bonus_scale: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> FTRLUnknownState:
        shape = (spec.horizon - 1, spec.num_states, spec.num_actions, spec.num_states)
        leader, model = self._new_epoch(spec, jnp.zeros(shape, jnp.uint32), jnp.int32(1))
        return FTRLUnknownState(spec, leader, jnp.int32(0), model)

    def act(self, state: FTRLUnknownState, key: Array) -> tuple[FTRLUnknownState, Array]:
        return self._follow(state, None, self.barrier * 128.0 * state.spec.horizon**4, key)

    def update(
        self, state: FTRLUnknownState, trajectory: Trajectory, key: Array
    ) -> FTRLUnknownState:
        spec, leader, model = state.spec, state.leader, state.model
        policy = leader.policy
        reach = upper_reach(leader.transitions, model.widths, spec.start, policy, trajectory.states)
        losses = weighted_losses(spec, trajectory, reach[:, None, None] * policy)
        bonus = self.bonus_scale * spec.horizon * jnp.minimum(fold_last(jnp.add, model.widths), 1)
        losses -= jnp.concatenate([bonus, jnp.zeros_like(losses[:1])])

        arrived = jax.nn.one_hot(trajectory.next_states, spec.num_states, dtype=bool)[:, None, None]
        counts = model.counts + (visited(spec, trajectory)[..., None] & arrived)[:-1]
        doubled = jnp.any(counts.sum(-1) >= jnp.maximum(2 * model.frozen_visits, 1))
        leader, model = jax.tree.map(
            lambda new, old: jnp.where(doubled, new, old),
            self._new_epoch(spec, counts, model.epoch + 1),
            (leader.charged(losses), model.replace(counts=counts)),
        )
        return state.replace(leader=leader, model=model)

    def diagnostics(self, state: FTRLUnknownState) -> dict[str, Array]:
        return {"unconverged": state.unconverged, "epoch": state.model.epoch}

    def _new_epoch(self, spec: Spec, counts: Array, epoch: Array) -> tuple[Leader, Estimate]:
        visits = counts.sum(-1, dtype=jnp.uint32)
        seen, inverse = visits[..., None] > 0, 1 / jnp.maximum(visits[..., None], 1).astype(float)
        mean = jnp.where(seen, counts * inverse, 1 / spec.num_states)
        pairs = spec.num_states * spec.horizon * spec.num_actions
        log_term = 4 * math.log(spec.episodes) + math.log(pairs)
        widths = self.scale * (
            2 * jnp.sqrt(mean * log_term * inverse) + 14 / 3 * log_term * inverse
        )
        widths = jnp.where(seen, jnp.minimum(widths, 1), 1)
        return Leader.fresh(spec, mean), Estimate(counts, visits, widths, epoch)


def upper_reach(mean: Array, widths: Array, start: Array, policy: Array, targets: Array) -> Array:
    """For each step h, the largest chance [H] of being in the state targets[h].

    The largest is over all transitions within `widths` of `mean`, both [H - 1, S, A, S], for a
    stochastic policy [H, S, A].
    """
    horizon, states, _ = policy.shape
    goals = jax.nn.one_hot(targets, states, dtype=policy.dtype)

    def step(chances: Array, now: tuple[Array, ...]) -> tuple[Array, None]:
        """Take the chances [H, S] of reaching each target one step back."""
        index, low, high, choice = now
        best = _largest_mean(chances, low, high)
        begun = jnp.arange(horizon)[:, None] > index
        return jnp.where(begun, contract(best, choice, -1), goals), None

    bounds = jnp.maximum(mean - widths, 0), jnp.minimum(mean + widths, 1)
    chances, _ = lax.scan(
        step, goals, (jnp.arange(horizon - 1), *bounds, policy[:-1]), reverse=True
    )
    return contract(chances, start, -1)


def _largest_mean(values: Array, low: Array, high: Array) -> Array:
    """max p . values, [N, S, A], for values [N, S] and distributions between bounds [S, A, S].

    What `low` leaves over goes to the next states in order of falling value.
    """
    room, index = high - low, jnp.arange(values.shape[-1])
    mine, other = values[:, :, None], values[:, None]
    ahead = ((other > mine) | ((other == mine) & (index[None] < index[:, None])[None])).astype(
        values.dtype
    )
    if (layout := Layout.of(room)).unrolled:
        taken = contract(layout.once(ahead)[:, None, None], room[:, :, None], -1)
    else:
        taken = jnp.einsum("nyz,saz->nsay", ahead, room, precision="highest")
    spare = 1 - fold_last(jnp.add, low)[..., None]
    return contract(
        low[None] + jnp.clip(spare[None] - taken, 0, room[None]), values[:, None, None], -1
    )
