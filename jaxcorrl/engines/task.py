"""What both engines are given, and what they report."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks.budget.worst import target_shapes
from jaxcorrl.attacks.contract import Adversary, AttackState, with_all_parts
from jaxcorrl.attacks.following import share_followed, target_weights
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.attacks.sharing import joined, own_part, renewed, shared_part
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.engines.arguments import AnyLearner, LearnerState, Tree, with_strong_types
from jaxcorrl.engines.measures import Episode, EpisodeFields, Measures, blank_fields
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.numerics.batching import materialize_words
from jaxcorrl.numerics.cells import MAX_CELLS
from jaxcorrl.numerics.sampling import as_key, random_bits
from jaxcorrl.numerics.short_axes import fold_last
from jaxcorrl.numerics.wide import Wide
from jaxcorrl.tabular.evaluation import expected_sum
from jaxcorrl.tabular.gaps import true_gaps
from jaxcorrl.tabular.mdp import MDP, in_reward_units, with_arms
from jaxcorrl.tabular.successors import WITHHELD, Returned, Shared, lend
from jaxcorrl.tabular.transitions import Transitions, table_of

# Episodes and leaps count up from 0, so these counters of a seed's stream are free.
_LEARNER_COUNTER, _ADVERSARY_COUNTER = jnp.iinfo(jnp.int32).min, -1
_ARMS_COUNTER = -2
LEARNER_WORDS = 4  # of an episode's bits: a key for `act`, and one for `update` or `plan`
_HEADROOM = 2.0**20  # above twice the longest horizon, and a power of two, which scales exactly


def learner_key(stream: Array) -> Array:
    return as_key(random_bits(stream, _LEARNER_COUNTER, 2))


def adversary_key(stream: Array) -> Array:
    return as_key(random_bits(stream, _ADVERSARY_COUNTER, 2))


def first_attack_state(stream: Array, mdp: MDP, adversary: Adversary) -> AttackState:
    return with_strong_types(adversary.init(adversary_key(stream), mdp))


class Totals(Pytree):
    """One record of a run."""

    episodes: Wide
    regret: Array
    reward_corruption: Array
    transition_corruption: Array
    corrupted_episodes: Wide
    diagnostics: dict[str, Array]
    sums: dict[str, Any]
    snapshots: dict[str, Any]


class Gaps(NamedTuple):
    """A task's `gaps` [H, S, A] and `gap_unit` []."""

    table: Array
    unit: Array

    @classmethod
    def blank(cls, mdp: MDP) -> "Gaps":
        """For a task in which nothing is played."""
        shape, real = (mdp.horizon, mdp.num_states, mdp.num_actions), jnp.result_type(float)
        return cls(jnp.full(shape, jnp.nan, real), jnp.ones((), real))


def gap_unit(mdp: MDP) -> Array:
    near_overflow = jnp.abs(mdp.rewards).max() > jnp.finfo(mdp.rewards.dtype).max / _HEADROOM
    return jnp.where(near_overflow, _HEADROOM, 1).astype(mdp.rewards.dtype)


class Task(Pytree):
    """The parts of a run that never change. Seeds share each array unless it is mapped."""

    mdp: MDP  # with room for the adversary's targets
    clean: Transitions  # the model's table as it was given, which may be narrower
    gaps: Array  # [H, S, A], the clean model's action gaps
    gap_unit: Array  # [], in the user's units: 1, unless values might overflow
    learner: AnyLearner | None  # None in a user's own loop
    adversary: Adversary
    shared: AttackState  # the part of the adversary's state that never changes
    target: Array | None  # [H, S, A], the weights of the adversary's target, if it has one
    measures: Measures | None  # the user's own

    @classmethod
    def of(
        cls,
        stream: Array,
        mdp: MDP,
        learner: AnyLearner | None,
        adversary: Adversary,
        measures: Measures | None = None,
        gaps: Gaps | None = None,
    ) -> "Task":
        """It solves the model, unless its `gaps` are given."""
        first = first_attack_state(stream, mdp, adversary)
        adversary = adversary.fitted(first, mdp)
        shared = shared_part(mdp, adversary, first)
        if gaps is None:
            unit = gap_unit(mdp)
            gaps = Gaps(true_gaps(in_reward_units(mdp, unit)), unit)
        roomy, target = with_room(mdp, adversary, first), target_weights(mdp, adversary)
        return cls(roomy, mdp.table, *gaps, learner, adversary, shared, target, measures)

    def in_episode(self, stream: Array, episode: Array) -> "Task":
        """The task itself or, if arms are fresh, the one that this episode's arms make.

        All that an attack never changes is worked out again, so it aims at the arms that are shown.
        """
        if not self.mdp.has_fresh_arms:
            return self
        words = random_bits(random_bits(stream, _ARMS_COUNTER, 2), episode, 2)
        mdp = with_arms(self.mdp, materialize_words(words))
        gaps = fold_last(jnp.maximum, mdp.rewards)[:, None] - mdp.rewards
        return self.replace(
            mdp=mdp,
            gaps=gaps[None] / self.gap_unit,
            shared=renewed(self.shared, first_attack_state(stream, mdp, self.adversary)),
            target=target_weights(mdp, self.adversary),
        )

    @property
    def phased_learner(self) -> PhasedLearner:
        assert isinstance(self.learner, PhasedLearner)
        return self.learner

    @property
    def episodic_learner(self) -> Learner:
        assert isinstance(self.learner, Learner)
        return self.learner

    def lend(self, state: Tree) -> Tree:
        """A state whose lists of counts have their next states, as a learner's methods need."""
        return lend(state, slots_of(self.mdp) or WITHHELD)

    def attack_state(self, own: AttackState) -> AttackState:
        """The adversary's whole state, given the part that a seed carries."""
        return joined(self.shared, own)

    def own_part(self, attack_state: AttackState) -> AttackState:
        return own_part(self.shared, attack_state)

    def readable(self, state: Tree) -> Tree:
        """A state whose lists of counts have their own next states, for a user to read."""
        slots = slots_of(self.mdp)
        return (
            state if slots is None else lend(state, Returned(table_of(self.mdp.table).next_states))
        )

    def episode(
        self, learner: LearnerState, adversary: AttackState, fields: EpisodeFields
    ) -> Episode:
        """What a measure is shown of these states. Fields that none reads may be left out."""
        return Episode(
            **blank_fields(self.mdp) | fields,
            learner_state=self.readable(learner),
            adversary_state=self.attack_state(adversary),
            mdp=self.mdp,
        )

    def snapshots(
        self, learner: LearnerState, adversary: AttackState, latest: EpisodeFields | None
    ) -> dict[str, Any]:
        """The user's, from the states at a record and the fields of the episode before it."""
        if self.measures is None or latest is None:
            return {}
        return self.measures.snapshots_of(self.episode(learner, adversary, latest))

    def indexable_seeds(self, state: Pytree) -> int:
        """The most seeds in a tile for which int32 can number the cells of each of their tables."""
        tables = jax.tree.leaves((self, state, target_shapes(self.mdp, self.adversary)))
        largest = max(math.prod(jnp.shape(table)) for table in tables)
        if largest > MAX_CELLS:
            raise InputError(
                f"one seed needs a table of {largest:,} cells, over the limit of {MAX_CELLS:,}; "
                "use a smaller MDP or fewer policies"
            )
        return MAX_CELLS // largest

    def policy_regret(self, policy: Array) -> tuple[Array, Array]:
        """Policy [H, S] as int32, and the exact regret of one episode of it in the clean model.

        An action that does not exist makes the regret NaN, since traced code cannot raise.
        """
        policy = as_policy(self.learner, self.gaps.shape[:2], policy)
        return policy, self.gap_unit * expected_sum(self.clean, self.mdp.start, self.gaps, policy)

    def reported(self, regret: Array, spent: Array, has_diverged: Array | bool = False) -> Array:
        """The regret, or NaN if a cost [2] or a number in a field is, or the learner has diverged.

        Such a run goes on, since traced code cannot raise, and its regret would look plausible.
        """
        fields = [x for x in jax.tree.leaves((self.learner, self.adversary)) if jnp.ndim(x) == 0]
        for part in with_all_parts(self.adversary):
            if part.measure == "worst":  # Only a traced budget of samples escapes its refusal.
                has_diverged |= jnp.isfinite(part.sample_budget)
        return jnp.where(has_nan((spent, fields)) | has_diverged, jnp.nan, regret)

    def on_target(self, policy: Array) -> Array | None:
        """How far policy [H, S] follows the adversary's target, if it has one."""
        return None if self.target is None else share_followed(self.target, policy)


def has_nan(tree: object) -> Array:
    floats = [x for x in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(x), jnp.floating)]
    return functools.reduce(jnp.logical_or, (jnp.isnan(x).any() for x in floats), jnp.array(False))


def as_policy(learner: AnyLearner | None, shape: tuple[int, ...], policy: Array) -> Array:
    """What a learner gave, as int32 [H, S]."""
    if jnp.shape(policy) != shape or not jnp.issubdtype(jnp.result_type(policy), jnp.integer):
        raise InputError(
            f"{type(learner).__name__} must give policies as integers [H, S] = {shape}, "
            f"got {jnp.result_type(policy)} {jnp.shape(policy)}"
        )
    return jnp.asarray(policy, jnp.int32)


def diagnostics_of(
    learner: AnyLearner | None, state: LearnerState, on_target: Array | None
) -> dict[str, Array]:
    """A record's diagnostics, from the learner's state and the episodes that followed a target."""
    own = {} if learner is None else learner.diagnostics(state)
    return own if on_target is None else {"on_target": on_target} | own


def slots_of(mdp: MDP) -> Shared | None:
    """The slots in which a run of this model may keep its counts."""
    return Shared(table_of(mdp.table).next_states) if mdp.layout == "lists" else None
