"""Policy elimination (Chen, Du and Jamieson 2021), for an adversary that sees the policy."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.contract import Phase
from jaxcorrl.learners.epochs import ListingLearner, halved
from jaxcorrl.learners.estall import Estall, play_round
from jaxcorrl.learners.presets import DELTA, FROM_PRESET, Constant, Scalar
from jaxcorrl.numerics.sampling import random_argmax, salt_of
from jaxcorrl.tabular.counts import Counts
from jaxcorrl.tabular.spec import Spec


class EliminationState(Pytree):
    spec: Spec
    epoch: Array  # int [], m, from 1
    live: Array  # bool [N]
    leader: Array  # int [], an index into the policies
    counts: Counts  # this epoch's
    finished: Array  # bool [], whether this epoch's ESTALL is
    rounds_done: Array  # [], rounds of this epoch that have been handed out
    fails: Array  # int []


class PolicyElimination(ListingLearner):
    """Drops a policy for good once it is further behind than sqrt(T) of corruption explains.

    Epoch m runs ESTALL on the live policies at eps = 2^-m, with F replayed episodes, and gives
    the rounds that ESTALL does not need to the leader. A Fail repeats the epoch. Otherwise the
    policies more than eps + kappa H sqrt(T) / F behind the best are dropped. No random draw
    protects it, so an adversary gains little by seeing the policy. It is unverified against the
    paper's text.

    - practical: F = max(4, H) H 4^m, and 2 S A rounds of 2 F episodes, as in BARBAR-RL.
    - theory: ESTALL's theory constants for an error of eps / 2, and T ln(N T / delta) for T.

    Args:
        preset: "practical" or "theory".
        policies: "all", "stationary", or your own integers [N, H, S].
        tolerance: kappa. The best policy survives about kappa sqrt(T) corrupted episodes.
            Below 1 it gives up the robustness, so it is not tuned.
        delta: the theory preset's failure probability.
    """

    constants: ClassVar = {"tolerance": Constant(theory=1, practical=1), "delta": DELTA}
    pool_slots: ClassVar[bool] = True

    _: KW_ONLY
    tolerance: Scalar = FROM_PRESET
    delta: Scalar = FROM_PRESET

    def init(self, key: Array, spec: Spec) -> EliminationState:
        count = self._columns(spec).shape[-1]
        return EliminationState(
            spec=spec,
            epoch=jnp.int32(1),
            live=jnp.ones(count, bool),
            leader=jax.random.randint(key, (), 0, count, jnp.int32),
            counts=Counts.of(spec),
            finished=jnp.array(False),
            rounds_done=jnp.zeros(()),
            fails=jnp.int32(0),
        )

    def num_slots(self, state: EliminationState) -> int:
        return 1

    def plan(
        self, state: EliminationState, counts: Counts, key: Array
    ) -> tuple[EliminationState, Phase]:
        estall, salt, counts = self._estall(state), salt_of(key), state.counts + counts
        sizes = estall.samples, estall.allowed_shortfall
        found = play_round(counts, state.spec.start, estall.policies, state.live, *sizes, salt + 1)
        state = state.replace(counts=counts, finished=state.finished | found.finished)

        ended = state.rounds_done >= estall.rounds
        state = lax.cond(ended, lambda: self._end_epoch(state, found.values, salt), lambda: state)
        estall = self._estall(state)
        # With the empty counts of a new epoch, every policy falls wholly short.
        neediest = jnp.where(ended, random_argmax(salt + 1, 1.0 * state.live), found.neediest)
        chosen = jnp.where(state.finished, state.leader, neediest)
        rounds = jnp.where(state.finished, estall.rounds - state.rounds_done, 1)
        length = jnp.where(state.live.sum() > 1, rounds * estall.rollout_length, jnp.inf)
        phase = Phase(estall.policies[..., chosen][None], jnp.ones(1), length)
        return state.replace(rounds_done=state.rounds_done + rounds), phase

    def diagnostics(self, state: EliminationState) -> dict[str, Array]:
        return {"epoch": state.epoch, "fails": state.fails, "live": state.live.sum(dtype=jnp.int32)}

    def _estall(self, state: EliminationState) -> Estall:
        spec, horizon, accuracy = state.spec, state.spec.horizon, halved(state.epoch)
        policies, delta = self._columns(spec), jnp.asarray(self.delta)
        if self.preset == "theory":
            return Estall.sized(spec, policies, accuracy / 2, delta, "theory")
        samples = jnp.ceil(max(4, horizon) * horizon * spec.variance_ratio / accuracy**2)
        alone = Estall.sized(spec, policies, accuracy, delta, "practical")
        return alone.replace(samples=samples, rollout_length=2 * samples)

    def _end_epoch(self, state: EliminationState, values: Array, salt: Array) -> EliminationState:
        """Empty the counts, and either drop the policies that are far behind or count a Fail."""
        spec, passed = state.spec, state.finished
        corrupted = self.tolerance * math.sqrt(spec.episodes)
        if self.preset == "theory":
            corrupted *= jnp.sqrt(math.log(len(values) * spec.episodes) - jnp.log(self.delta))
        margin = halved(state.epoch) + corrupted * spec.horizon / self._estall(state).samples
        values = jnp.where(state.live, values, -jnp.inf)
        return state.replace(
            epoch=state.epoch + passed,
            live=jnp.where(passed, state.live & (values.max() - values <= margin), state.live),
            leader=jnp.where(passed, random_argmax(salt, values), state.leader),
            counts=jax.tree.map(jnp.zeros_like, state.counts),
            finished=jnp.array(False),
            rounds_done=jnp.zeros_like(state.rounds_done),
            fails=state.fails + ~passed,
        )
