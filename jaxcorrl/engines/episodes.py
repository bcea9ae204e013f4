"""One episode of a policy against an adversary of any kind."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks import budget
from jaxcorrl.attacks.budget import Capped
from jaxcorrl.attacks.contract import Sighting, Step, is_oblivious, kind_of
from jaxcorrl.base.devices import steps_to_unroll
from jaxcorrl.base.states import same_kind
from jaxcorrl.engines.players import Move
from jaxcorrl.engines.task import Task
from jaxcorrl.numerics.sampling import as_key, pick, to_uniform
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular import rollout
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.stepping import Visit


def words_needed(task: Task) -> int:
    """Those of the rollout, and then a stream for each step that an adversary sees."""
    return rollout.words_needed(task.mdp) + 2 * task.mdp.horizon * (
        kind_of(task.adversary) == "step"
    )


def play_against(
    task: Task,
    bits: Array,
    episode: Array,
    state: Any,
    ledger: Sum,
    move: Move,
    held: Capped | None = None,
) -> tuple[Any, Trajectory, Array]:
    """The adversary's state, the episode as the learner sees it, and its costs [N, 3].

    The state is None for an adversary with a fixed schedule, whose corruption may be `held`.
    """
    mdp, adversary, policy = task.mdp, task.adversary, move.choice.policy
    own = task.schedule if is_oblivious(adversary) else state
    sighting = Sighting(policy, move.regret)
    if adversary.measure == "visited":
        own, trajectory, costs = _step_by_step(task, bits, episode, own, ledger, sighting)
    else:
        attack = held or budget.cap(mdp, adversary, own, episode, ledger, sighting=sighting)
        trajectory, costs = rollout.play(bits, mdp, attack.corruption, move.choice), attack.costs
    if is_oblivious(adversary):
        return state, trajectory, costs
    adapted = adversary.update(own, policy, trajectory)
    return same_kind(adversary, "update", own, adapted), trajectory, costs


def _step_by_step(
    task: Task, bits: Array, episode: Array, own: Any, ledger: Sum, sighting: Sighting
) -> tuple[Any, Trajectory, Array]:
    """`rollout.play`, on the same bits, with the attack measured and capped in each step."""
    mdp, adversary, policy = task.mdp, task.adversary, sighting.policy
    armed = budget.arm(mdp, adversary, own, episode, ledger, sighting)
    tampers = kind_of(adversary) == "step"

    def play_step(carry: tuple[Array, Any, Any], now: tuple[Any, ...]) -> tuple[Any, Trajectory]:
        (state, changing, paid), (index, actions, words, stream) = carry, now
        visit = Visit.of(mdp, index, state, actions)
        mean, row = visit.mean(), visit.row()
        change, paid = budget.cap_model(adversary, armed, paid, visit.look, mean, row)
        mean = mean if change[0] is None else mean + change[0]
        row = row if change[1] is None else jnp.maximum(row + change[1], 0)
        reward, reached = visit.draw(words, mean, row)
        if tampers:
            step = Step(
                episode, index, state, visit.action, reward, reached, policy, as_key(stream)
            )
            changing, step, paid = budget.cap_step(
                adversary, armed, paid, changing, step, visit.has_room
            )
            reward, reached = step.reward, step.next_state
        return (reached, changing, paid), Trajectory(state, visit.action, reward, reached)

    first = (
        pick(mdp.start, to_uniform(bits[0])),
        own if tampers else None,
        budget.nothing_paid(armed),
    )
    words = bits[1 : rollout.words_needed(mdp)].reshape(-1, mdp.horizon).T
    streams = bits[-2 * mdp.horizon :].reshape(-1, 2) if tampers else None
    steps = jnp.arange(mdp.horizon, dtype=jnp.int32), policy, words, streams
    scan = functools.partial(lax.scan, unroll=steps_to_unroll(mdp.horizon))
    (_, changed, paid), trajectory = scan(play_step, first, steps)
    return changed if tampers else own, trajectory, budget.costs_of(armed, paid)
