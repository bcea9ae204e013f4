"""One episode of a policy against an adversary of any kind, for the scan engine and for users."""

from typing import Any, NamedTuple, Self, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.attacks.budget.ledger import empty_ledger, record
from jaxcorrl.attacks.budget.visited import Paid, StepBudget, step_budget
from jaxcorrl.attacks.budget.worst import Capped, cap
from jaxcorrl.attacks.contract import AttackState, PolicyView, Step, after_episode
from jaxcorrl.attacks.stand_ins import shown_actions, shown_policy
from jaxcorrl.base.devices import steps_to_unroll
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.engines.players import Move
from jaxcorrl.engines.task import LEARNER_WORDS, Task, first_attack_state
from jaxcorrl.numerics.sampling import as_key, pick, random_bits, to_uniform
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular import rollout
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.stepping import Visit


class EpisodeState(Pytree):
    """Where a run stands between episodes, apart from its learner."""

    stream: Array  # uint32 [2]
    episode: Array  # int32 [], how many have been played
    adversary: AttackState  # the part of its state that changes, or None; the task has the rest
    regret: Sum
    ledger: Sum  # [N, 3], what the adversary has spent
    corrupted: Array  # int32 []
    on_target: Sum | None  # episodes that followed the adversary's target, if it has one

    @classmethod
    def first(cls, task: Task, stream: Array, mdp: MDP, **more: Any) -> Self:
        return cls(
            stream=stream,
            episode=jnp.int32(0),
            adversary=task.own_part(first_attack_state(stream, mdp, task.adversary)),
            regret=Sum.zeros(),
            ledger=empty_ledger(task.adversary),
            corrupted=jnp.int32(0),
            on_target=None if task.target is None else Sum.zeros(),
            **more,
        )

    @property
    def followed(self) -> Array | None:
        """[], `on_target` as it is recorded."""
        return None if self.on_target is None else self.on_target.total

    def recorded(self, adversary: AttackState, move: Move, costs: Array) -> Self:
        """The state with an episode's regret and costs [N, 3]. Its caller moves the clock."""
        ledger, corrupted = record(self.ledger, self.corrupted, costs)
        on_target = self.on_target
        if on_target is not None and move.on_target is not None:
            on_target = on_target.add(move.on_target)
        return self.replace(
            adversary=adversary,
            regret=self.regret.add(move.regret),
            ledger=ledger,
            corrupted=corrupted,
            on_target=on_target,
        )


AnyState = TypeVar("AnyState", bound=EpisodeState)


def words_needed(task: Task) -> int:
    """Those of the rollout, and then a stream for each step that an adversary sees."""
    return rollout.words_needed(task.mdp) + (2 * task.mdp.horizon if _sees_steps(task) else 0)


def episode_bits(count: int, stream: Array, episode: Array) -> tuple[Array, Array]:
    """The learner's words, and `count` more."""
    bits = random_bits(stream, episode, LEARNER_WORDS + count)
    return bits[:LEARNER_WORDS], bits[LEARNER_WORDS:]


def play_against(
    task: Task, bits: Array, episode: Array, state: AnyState, move: Move, held: Capped | None = None
) -> tuple[AnyState, Trajectory, Array]:
    """The state after an episode, the episode as the learner sees it, and its costs [N, 3].

    A fixed schedule's corruption may be `held` from an earlier episode.
    """
    own, view = state.adversary, view_of(task, move)
    if task.adversary.measure == "visited":
        steps = Steps.begin(task, bits, episode, state, view)
        carry, trajectory = steps.play_all(task, own, move.choice.policy)
        own, costs = steps.outcome(own, carry)
    else:
        whole = task.attack_state(own)
        attack = held or cap(task.mdp, task.adversary, whole, episode, state.ledger, view=view)
        trajectory = rollout.play(bits, task.mdp, attack.corruption, move.choice)
        costs = attack.costs
    own = adapted(task, own, view.policy, trajectory)
    return state.recorded(own, move, costs), trajectory, costs


def view_of(task: Task, move: Move) -> PolicyView:
    return PolicyView(shown_policy(task.mdp, move.choice.policy), move.regret)


def adapted(task: Task, own: AttackState, policy: Array, trajectory: Trajectory) -> AttackState:
    """A seed's own part of the attack's state, once the attack has seen an episode."""
    if own is None:
        return None
    visited = jnp.arange(task.mdp.horizon), trajectory.states, trajectory.actions
    shown = trajectory.replace(actions=shown_actions(task.mdp, *visited))
    return task.own_part(after_episode(task.adversary, task.attack_state(own), policy, shown))


class StepCarry(NamedTuple):
    """What changes from one step of an episode to the next."""

    state: Array  # int32 [], the model's
    adversary: AttackState  # a seed's own part of its state, if it sees steps
    paid: Paid


class Steps(Pytree):
    """`rollout.play` a step at a time, on the same bits, with the attack capped in each step."""

    budget: StepBudget
    episode: Array  # int32 []
    policy: Array  # int32 [H, S], as the adversary is shown it
    first_state: Array  # int32 []
    words: tuple[Array, Array | None]  # the model's [H, N], and a step adversary's stream [H, 2]

    @classmethod
    def begin(
        cls, task: Task, bits: Array, episode: Array, state: EpisodeState, view: PolicyView
    ) -> "Steps":
        mdp, whole = task.mdp, task.attack_state(state.adversary)
        budget = step_budget(mdp, task.adversary, whole, episode, state.ledger, view=view)
        words = bits[1 : rollout.words_needed(mdp)].reshape(-1, mdp.horizon).T
        streams = bits[-2 * mdp.horizon :].reshape(-1, 2) if _sees_steps(task) else None
        first = pick(mdp.start, to_uniform(bits[0]))
        return cls(budget, episode, view.policy, first, (words, streams))

    def first(self, own: AttackState) -> StepCarry:
        changing = None if self.words[1] is None else own
        return StepCarry(self.first_state, changing, self.budget.nothing_paid())

    def play(
        self, task: Task, carry: StepCarry, visit: Visit, words: tuple[Array, Array | None]
    ) -> tuple[StepCarry, Trajectory]:
        """One step, on its row of `words`."""
        (state, own, paid), mean, row = carry, visit.mean(), visit.row()
        (mean_change, row_change), paid = self.budget.cap_model(paid, visit)
        mean = mean if mean_change is None else mean + mean_change
        row = row if row_change is None else jnp.maximum(row + row_change, 0)
        reward, reached = visit.draw(words[0], mean, row)
        if words[1] is not None:
            drawn = (
                state,
                shown_actions(task.mdp, visit.index, state, visit.action),
                reward,
                reached,
            )
            step = Step(self.episode, visit.index, *drawn, self.policy, as_key(words[1]))
            whole, step, paid = self.budget.cap_step(paid, task.attack_state(own), step, visit)
            own, reward, reached = task.own_part(whole), step.reward, step.next_state
        return StepCarry(reached, own, paid), Trajectory(state, visit.action, reward, reached)

    def play_all(self, task: Task, own: AttackState, policy: Array) -> tuple[StepCarry, Trajectory]:
        """Every step, with the actions of the learner's policy [H, S]."""
        mdp = task.mdp

        def play(carry: StepCarry, now: tuple) -> tuple[StepCarry, Trajectory]:
            index, actions, words = now
            return self.play(task, carry, Visit.of(mdp, index, carry.state, actions), words)

        steps = jnp.arange(mdp.horizon, dtype=jnp.int32), policy, self.words
        return lax.scan(play, self.first(own), steps, unroll=steps_to_unroll(mdp.horizon))

    def outcome(self, own: AttackState, carry: StepCarry) -> tuple[AttackState, Array]:
        """The adversary's state, which was `own` at first, and the costs [N, 3] so far."""
        return own if self.words[1] is None else carry.adversary, self.budget.costs(carry.paid)


def _sees_steps(task: Task) -> bool:
    return task.adversary.adversary_kind == "step"
