"""Keeping a fixed schedule's corruption from episode to episode, while it cannot change."""

import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.ledger import Charge
from jaxcorrl.engines.task import Task
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.corruption import check_shapes

_EXACT_EPISODES = 2**24  # from here on float32 may misplace a change
_LONGEST = 2**20


def hold(task: Task, episode: Array, ledger: Sum) -> Charge:
    """The episode's charge, whose `lasts` is an int32 for which a new one would be bit-equal.

    Seeds share a simple attack's targets, so those are left out, for `resume` to put back.
    """
    now = task.attack(task.schedule, episode, ledger)
    # The last episode that a budget pays for is measured anew, since rounding decides it.
    lasts = jnp.minimum(jnp.minimum(now.lasts - 1, _LONGEST), _EXACT_EPISODES - episode)
    now = now.replace(lasts=jnp.maximum(lasts.astype(jnp.int32), 1))
    if task.adversary._parts:
        return now
    return now.replace(corruption=now.corruption.replace(rewards=None, transitions=None))


def resume(task: Task, episode: Array, held: Charge) -> Charge:
    """A held charge, ready to be played."""
    if task.adversary._parts:
        return held
    target = check_shapes(task.mdp, task.adversary.corrupt(task.schedule, episode))
    played = held.corruption.replace(rewards=target.rewards, transitions=target.transitions)
    return held.replace(corruption=played)
