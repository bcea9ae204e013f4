"""Knowing a user's code by what it computes.

Each method that decides a run's numbers is traced anew, at the run's shapes and with the fields as
arguments. So the digest sees every global, helper or file that the methods read, and nothing else.
"""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks.contract import (
    Adversary,
    Composite,
    PolicyView,
    Step,
    StepAdversary,
)
from jaxcorrl.attacks.reach import with_room
from jaxcorrl.base.devices import paths_for
from jaxcorrl.base.jax_settings import is_eager
from jaxcorrl.base.pytree import Pytree
from jaxcorrl.engines.arguments import (
    AnyLearner,
    in_working_precision,
    with_strong_types,
)
from jaxcorrl.engines.phases import empty_tally
from jaxcorrl.engines.task import slots_of
from jaxcorrl.engines.tracing import (
    OPAQUE,
    digest_of,
    digest_of_program,
    fresh_context,
    is_ours,
    never_stale,
    run_context,
)
from jaxcorrl.learners.contract import PhasedLearner, features_for
from jaxcorrl.numerics.batching import plain_vmap
from jaxcorrl.numerics.sampling import as_key
from jaxcorrl.tabular.mdp import MDP, unit_rewards, with_arms
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.spec import Spec
from jaxcorrl.tabular.successors import WITHHELD, lend

_PLAIN = (str, numbers.Number, np.generic, np.ndarray, Array, jax.ShapeDtypeStruct, type(None))


@dataclasses.dataclass(frozen=True)
class Code:
    """The user's code in a run. Both fields are empty if there is none."""

    digest: str = ""  # of what it computes, the same in every process
    cache_key: str = ""  # also tells apart the names in its states, and what it prints

    @classmethod
    def of(
        cls,
        mdp: MDP,
        learner: AnyLearner | None,
        adversary: Adversary | None,
        episodes: float,
    ) -> "Code":
        """Only the shapes and types of the arrays are read, so they may be traced or abstract."""
        if not has_users_code((mdp, learner, adversary)):
            return cls()
        if is_eager((mdp, learner, adversary)):
            return cls(OPAQUE)  # It is run as it now is, and is never traced.
        reader = _Reader()
        model = counted = jax.eval_shape(in_working_precision, _shapes(mdp))
        with paths_for("cpu"), plain_vmap(), jax.disable_jit(False):
            if adversary is not None and mdp.layout == "lists":
                with fresh_context() if has_users_code(adversary) else run_context(""):
                    counted = jax.eval_shape(_with_room, model, _shapes(adversary))
            with fresh_context():
                if has_users_code(mdp):
                    reader.trace(lambda mdp: (mdp, mdp.table, unit_rewards(mdp)), model)
                    if mdp.has_fresh_arms:
                        reader.trace(with_arms, model, jax.ShapeDtypeStruct((2,), jnp.uint32))
                if learner is not None and has_users_code(learner):
                    _read_learner(reader, model, counted, learner, episodes)
                if adversary is not None:
                    _read_attack(reader, model, adversary)
        digest = never_stale(digest_of(*reader.results))
        return cls(digest, digest_of(digest, *reader.details))

    @property
    def is_opaque(self) -> bool:
        """Whether it uses the result of a host callback, or closes over a traced value.

        A trace cannot see those, so its digest equals no other, not even its own next one.
        """
        return self.digest.startswith(OPAQUE)

    def in_force(self) -> contextlib.AbstractContextManager[None]:
        """Within this context, on this thread, JAX reuses no trace of other code."""
        return run_context(self.cache_key)


def has_users_code(value: object) -> bool:
    """Whether there is a class or a function in it that is not ours, at any depth."""
    if isinstance(value, Pytree):
        stored = [vars(value).get(field.name) for field in dataclasses.fields(value)]  # type: ignore[arg-type]
        return not is_ours(type(value)) or has_users_code(stored)
    if type(value) in (tuple, list, dict):
        return any(map(has_users_code, value.values() if isinstance(value, dict) else value))  # type: ignore[call-overload]
    return not isinstance(value, _PLAIN)


class _Reader:
    def __init__(self) -> None:
        self.results: list[str] = []
        self.details: list[str] = []

    def note(self, *facts: object) -> None:
        self.results.append(digest_of(*facts))

    def trace(self, method: Callable, owner: Any, *arguments: Any) -> Any:
        """Digest `method(owner, *arguments)`, and return the shapes of its result.

        The owner's fields are known by their names, as they are in a sweep's keys.
        """
        inputs = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(owner)]
        for place, argument in enumerate(arguments):
            inputs += [f"{place} {index}" for index in range(len(jax.tree.leaves(argument)))]
        program, shapes = jax.make_jaxpr(method, return_shape=True)(*_shapes((owner, *arguments)))
        results, effects = digest_of_program(program, inputs)
        structure = jax.tree.structure(shapes)
        self.results.append(results)
        self.details.append(digest_of(effects, structure, hash(structure)))
        return shapes


def _read_learner(
    reader: _Reader, mdp: MDP, counted: MDP, learner: AnyLearner, episodes: float
) -> None:
    """`counted` is the model in whose slots the run keeps its counts."""

    def spec_of(mdp: MDP, counted: MDP) -> Spec:
        return Spec.of(mdp, episodes).replace(_slots=slots_of(counted))

    def init(learner: AnyLearner, mdp: MDP, counted: MDP, corruption: Array, key: Array) -> Any:
        told = learner.fill_known(mdp.table, mdp.horizon, lambda: corruption)
        return lend(with_strong_types(told.init(key, spec_of(mdp, counted))), WITHHELD)

    def call(method: str, *arguments: Any) -> Any:
        def with_slots(learner: AnyLearner, counted: MDP, *arguments: Any) -> Any:
            lent = lend(arguments, slots_of(counted) or WITHHELD)
            return lend(getattr(learner, method)(*lent), WITHHELD)

        return reader.trace(with_slots, learner, counted, *arguments)

    def counts_of(learner: PhasedLearner, mdp: MDP, counted: MDP, state: Any) -> Any:
        state = lend(state, slots_of(counted) or WITHHELD)
        reader.note(learner.pool_slots, learner.num_slots(state))
        return lend(empty_tally(spec_of(mdp, counted), learner, state).counts, WITHHELD)

    key = _any_key()
    state = reader.trace(init, learner, mdp, counted, jax.ShapeDtypeStruct((2,), _real()), key)
    if isinstance(learner, PhasedLearner):
        call("plan", state, jax.eval_shape(counts_of, _shapes(learner), mdp, counted, state), key)
    else:
        shown = features_for(learner, mdp.features)
        call("act", state, key, *shown)
        call("update", state, _any_trajectory(mdp), key, *shown)
    reader.note(*(path for path, _ in jax.tree.leaves_with_path(call("diagnostics", state))))


def _read_attack(reader: _Reader, mdp: MDP, attack: Adversary) -> None:
    if not has_users_code(attack):
        return
    reader.note(attack.adversary_kind, attack.measure, attack.has_fixed_schedule)
    if isinstance(attack, Composite):
        for place, part in enumerate(attack.attacks):
            reader.note(place, attack.in_turn)
            _read_attack(reader, mdp, part)
        if is_ours(type(attack)):
            return

    def trace(method: Callable, *arguments: Any) -> Any:
        return reader.trace(method, attack, *arguments)

    def init(attack: Adversary, key: Array, mdp: MDP) -> Any:
        return with_strong_types(attack.init(key, mdp))

    def ask(attack: Adversary, state: Any, episode: Array, seen: PolicyView) -> Any:
        asked = attack.corruption_for(state, episode, seen)
        reader.note(asked.rewards is None, asked.transitions is None)
        return asked, attack.next_change(episode) if attack.has_fixed_schedule else None

    key, whole, real = _any_key(), _integers(), _integers().update(dtype=_real())
    policy = _integers(mdp.horizon, mdp.num_states)
    state = trace(init, key, mdp)
    trace(lambda attack, mdp: attack.target_actions(mdp), mdp)
    if mdp.layout == "lists":
        trace(lambda attack, state, mdp: attack.reach(state, mdp), state, mdp)
    if not attack.has_fixed_schedule:
        trace(lambda attack, *given: attack.update(*given), state, policy, _any_trajectory(mdp))
    if isinstance(attack, StepAdversary):
        step = Step(whole, whole, whole, whole, real, whole, policy, key)
        trace(lambda attack, *given: attack.after_step(*given), state, step)
    elif isinstance(attack, Composite):
        return
    elif not attack.has_fixed_schedule:
        trace(ask, state, whole, PolicyView(policy, real))
    else:
        # Each engine has a clock of its own type. Code may be written for one of them alone, and
        # the engine that needs the other then raises the error itself.
        attack = _shapes(attack)
        with contextlib.suppress(TypeError, OverflowError):
            trace(ask, state, whole, None)
        with contextlib.suppress(TypeError, IndexError, ValueError), jax.enable_x64(True):
            trace(ask, state, jax.ShapeDtypeStruct((), jnp.float64), None)


def _with_room(mdp: MDP, adversary: Adversary) -> MDP:
    return with_room(mdp, adversary, adversary.init(jax.random.key(0), mdp))


def _shapes(tree: Any) -> Any:
    def shape_of(leaf: Any) -> jax.ShapeDtypeStruct:
        like = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
        return jax.ShapeDtypeStruct(like.shape, like.dtype, weak_type=like.weak_type)

    return jax.tree.map(shape_of, tree)


def _real() -> np.dtype:
    return jnp.result_type(float)


def _integers(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def _any_key() -> Any:
    return jax.eval_shape(as_key, jax.ShapeDtypeStruct((2,), jnp.uint32))


def _any_trajectory(mdp: MDP) -> Trajectory:
    steps = _integers(mdp.horizon)
    return Trajectory(steps, steps, steps.update(dtype=_real()), steps)
