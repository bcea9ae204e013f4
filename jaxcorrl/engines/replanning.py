"""Calling a phased learner's `plan` for those seeds of a batch whose phase has ended."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.devices import device_profile
from jaxcorrl.engines.phases import next_phase
from jaxcorrl.engines.players import PhasedPlayer
from jaxcorrl.engines.task import LEARNER_WORDS, Task
from jaxcorrl.numerics.sampling import random_bits
from jaxcorrl.numerics.seeds import map_seeds
from jaxcorrl.tabular.successors import WITHHELD, lend

_WORKSPACE = 8  # a plan needs about so many times the memory of its state


def batch_size(players: PhasedPlayer) -> int:
    """How many seeds of a tile to replan at once.

    Phases seldom end together, so on a CPU most of a batch would be waste. An accelerator takes
    little longer for a batch than for one seed.
    """
    seeds = len(players.end)
    each = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(players)) // seeds
    return max(1, min(seeds, device_profile().plan_batch_bytes // (_WORKSPACE * each)))


def replanned(episode: Array, task: Task, stream: Array, player: PhasedPlayer) -> PhasedPlayer:
    """One seed's player, in the phase that begins at this episode."""
    stream = random_bits(stream, episode, LEARNER_WORDS)[2:]
    return lend(task.lend(player).replan(functools.partial(next_phase, task), stream), WITHHELD)


def replan_due(
    axis: int, task_axes: Any, task: Task, episode: Array, streams: Array, players: PhasedPlayer
) -> PhasedPlayer:
    """The tile's players, whose seeds lie along `axis`, once none has a phase that is over."""
    replan = functools.partial(replanned, episode)
    return replan_ended(replan, axis, task_axes, task, episode, streams, players)


def replan_ended(
    replan: Callable,
    axis: int,
    task_axes: Any,
    task: Any,
    episode: Array,
    streams: Array,
    players: PhasedPlayer,
) -> PhasedPlayer:
    """`replan_due` for any `replan(task, stream, player)`, at one episode [] or at each seed's."""
    size = batch_size(players)

    def replan_first(players: PhasedPlayer) -> PhasedPlayer:
        seed = jnp.argmin(players.end - episode)
        own = functools.partial(lax.dynamic_index_in_dim, index=seed, axis=axis, keepdims=False)
        player = replan(map_seeds(own, task_axes, task), own(streams), jax.tree.map(own, players))
        return jax.tree.map(
            lambda leaf, new: lax.dynamic_update_index_in_dim(leaf, new, seed, axis),
            players,
            player,
        )

    def replan_batch(players: PhasedPlayer) -> PhasedPlayer:
        # Places that no seed needs repeat the first, and their results are dropped.
        (places,) = jnp.nonzero(players.end <= episode, size=size, fill_value=len(players.end))
        seeds = jnp.where(places < len(players.end), places, places[0])
        own = functools.partial(jnp.take, indices=seeds, axis=axis, mode="clip")
        batch = jax.vmap(replan, (task_axes, axis, axis), axis)(
            map_seeds(own, task_axes, task), own(streams), jax.tree.map(own, players)
        )
        # Distinct places spare a repeatable scatter its sort.
        places = jnp.where(places < len(players.end), places, places + jnp.arange(size))
        where = (..., places) if axis else (places,)
        return jax.tree.map(
            lambda leaf, new: leaf.at[where].set(new, mode="drop", unique_indices=True),
            players,
            batch,
        )

    step = replan_first if size == 1 else replan_batch
    return lax.while_loop(lambda players: (players.end <= episode).any(), step, players)
