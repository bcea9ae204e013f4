"""One episode of a policy against an adversary of any kind, for the scan engine and for users."""

from typing import Any, Self, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks import budget
from jaxcorrl.attacks.budget import Capped
from jaxcorrl.attacks.budget.visited import Armed, Paid
from jaxcorrl.attacks.contract import Adversary, Sighting, Step, is_oblivious, kind_of
from jaxcorrl.base.devices import steps_to_unroll
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.base.states import same_kind
from jaxcorrl.engines.players import Move
from jaxcorrl.engines.task import LEARNER_WORDS, Task, adversary_key
from jaxcorrl.numerics.sampling import as_key, pick, random_bits, to_uniform
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular import rollout
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.stepping import Visit


class Standing(Pytree):
    """Where a run stands between episodes, apart from its learner."""

    stream: Array  # uint32 [2]
    episode: Array  # int32 [], how many have been played
    adversary: Any  # its state, or None for an oblivious one
    regret: Sum
    ledger: Sum  # [N, 3], what the adversary has spent
    corrupted: Array  # int32 []
    on_target: Sum | None  # episodes that followed the adversary's target, if it has one

    @classmethod
    def first(cls, stream: Array, mdp: MDP, adversary: Adversary, **more: Any) -> Self:
        return cls(
            stream=stream,
            episode=jnp.int32(0),
            adversary=None
            if is_oblivious(adversary)
            else adversary.init(adversary_key(stream), mdp),
            regret=Sum.zeros(),
            ledger=budget.empty_ledger(adversary),
            corrupted=jnp.int32(0),
            on_target=None if adversary.target_actions(mdp) is None else Sum.zeros(),
            **more,
        )

    @property
    def followed(self) -> Array | None:
        """[], `on_target` as it is recorded."""
        return None if self.on_target is None else self.on_target.total

    def booked(self, adversary: Any, move: Move, costs: Array) -> Self:
        """With an episode's regret and costs [N, 3]. Its caller moves the clock."""
        ledger, corrupted = budget.book(self.ledger, self.corrupted, costs)
        followed: Any = move.on_target
        return self.replace(
            adversary=adversary if self.adversary is not None else None,
            regret=self.regret.add(move.regret),
            ledger=ledger,
            corrupted=corrupted,
            on_target=self.on_target and self.on_target.add(followed),
        )


AnyStanding = TypeVar("AnyStanding", bound=Standing)
Midway = tuple[Array, Any, Paid]  # the model's state, a step adversary's, and what has been paid


def words_needed(task: Task) -> int:
    """Those of the rollout, and then a stream for each step that an adversary sees."""
    return rollout.words_needed(task.mdp) + 2 * task.mdp.horizon * _tampers(task)


def episode_bits(count: int, stream: Array, episode: Array) -> tuple[Array, Array]:
    """The learner's words, and `count` more."""
    bits = random_bits(stream, episode, LEARNER_WORDS + count)
    return bits[:LEARNER_WORDS], bits[LEARNER_WORDS:]


def play_against(
    task: Task,
    bits: Array,
    episode: Array,
    standing: AnyStanding,
    move: Move,
    held: Capped | None = None,
) -> tuple[AnyStanding, Trajectory, Array]:
    """The standing after an episode, the episode as the learner sees it, and its costs [N, 3].

    A fixed schedule's corruption may be `held` from an earlier episode.
    """
    mdp, adversary, own = task.mdp, task.adversary, task.attack_state(standing.adversary)
    sighting = Sighting(move.choice.policy, move.regret)
    if adversary.measure == "visited":
        armed = budget.arm(mdp, adversary, own, episode, standing.ledger, sighting)
        steps = Steps(task, armed, bits, episode, sighting.policy)
        midway, trajectory = steps.play_all(own)
        own, costs = steps.outcome(own, midway)
    else:
        attack = held or budget.cap(
            mdp, adversary, own, episode, standing.ledger, sighting=sighting
        )
        trajectory, costs = rollout.play(bits, mdp, attack.corruption, move.choice), attack.costs
    own = adapted(adversary, own, sighting.policy, trajectory)
    return standing.booked(own, move, costs), trajectory, costs


def adapted(adversary: Adversary, own: Any, policy: Array, trajectory: Trajectory) -> Any:
    """The adversary's state, once it has seen an episode."""
    if is_oblivious(adversary):
        return own
    return same_kind(adversary, "update", own, adversary.update(own, policy, trajectory))


class Steps(Pytree):
    """`rollout.play` a step at a time, on the same bits, with the attack capped in each step."""

    task: Task
    armed: Armed
    bits: Array
    episode: Array  # int32 []
    policy: Array  # int32 [H, S], as the adversary is shown it

    def first(self, own: Any) -> Midway:
        state = pick(self.task.mdp.start, to_uniform(self.bits[0]))
        return state, own if _tampers(self.task) else None, budget.nothing_paid(self.armed)

    def words(self) -> tuple[Array, Array | None]:
        """For each step, the model's words [H, N] and a step adversary's stream [H, 2]."""
        mdp = self.task.mdp
        words = self.bits[1 : rollout.words_needed(mdp)].reshape(-1, mdp.horizon).T
        return words, self.bits[-2 * mdp.horizon :].reshape(-1, 2) if _tampers(self.task) else None

    def play(self, midway: Midway, visit: Visit, words: Any) -> tuple[Midway, Trajectory]:
        """One step, on its row of `words`."""
        adversary, armed, (state, changing, paid) = self.task.adversary, self.armed, midway
        mean, row = visit.mean(), visit.row()
        change, paid = budget.cap_model(adversary, armed, paid, visit.look, mean, row)
        mean = mean if change[0] is None else mean + change[0]
        row = row if change[1] is None else jnp.maximum(row + change[1], 0)
        reward, reached = visit.draw(words[0], mean, row)
        if _tampers(self.task):
            drawn = state, visit.action, reward, reached
            step = Step(self.episode, visit.index, *drawn, self.policy, as_key(words[1]))
            changing, step, paid = budget.cap_step(
                adversary, armed, paid, changing, step, visit.has_room
            )
            reward, reached = step.reward, step.next_state
        return (reached, changing, paid), Trajectory(state, visit.action, reward, reached)

    def play_all(self, own: Any) -> tuple[Midway, Trajectory]:
        """Every step, with the policy's actions."""
        mdp = self.task.mdp

        def play(midway: Midway, now: tuple[Array, Array, Any]) -> tuple[Midway, Trajectory]:
            index, actions, words = now
            return self.play(midway, Visit.of(mdp, index, midway[0], actions), words)

        steps = jnp.arange(mdp.horizon, dtype=jnp.int32), self.policy, self.words()
        return lax.scan(play, self.first(own), steps, unroll=steps_to_unroll(mdp.horizon))

    def outcome(self, own: Any, midway: Midway) -> tuple[Any, Array]:
        """The adversary's state, which was `own` at first, and the costs [N, 3] so far."""
        return midway[1] if _tampers(self.task) else own, budget.costs_of(self.armed, midway[2])


def _tampers(task: Task) -> bool:
    return kind_of(task.adversary) == "step"
