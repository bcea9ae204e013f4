"""Checking a caller's key, model and players, and bringing them into the engines' form."""

import functools
from typing import Any, NoReturn, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcorrl.attacks import NoAdversary
from jaxcorrl.attacks.budget.totals import unlimited
from jaxcorrl.attacks.budget.worst import target_shapes
from jaxcorrl.attacks.contract import MEASURES, Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.jax_settings import entry_point, shapes_of
from jaxcorrl.learners.contract import Learner, PhasedLearner, check_fit
from jaxcorrl.numerics.sampling import as_key, stream_of
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.spec import Spec

AnyLearner = Learner | PhasedLearner
LearnerState = Any  # a pytree of arrays, in the form that each learner chooses
Tree = TypeVar("Tree")

MAX_ENTRIES = 2**28  # of a table that a run makes several of, a gibibyte each


def without_derivatives(tree: Tree) -> Tree:
    """The same arrays, which now refuse to be differentiated."""
    return jax.tree.map(lambda leaf: _opaque(leaf) if checks.is_traced(leaf) else leaf, tree)


@jax.custom_jvp
def _opaque(leaf: Array) -> Array:
    return leaf


@_opaque.defjvp
def _refuse_derivative(primals: tuple, tangents: tuple) -> NoReturn:
    raise InputError(
        "a run cannot be differentiated, since its draws and policies are discrete; "
        "jaxcorrl.evaluate, occupancy and optimal_value can, in the model's arrays and a "
        "stochastic policy. To use a run inside jax.grad, pass its arguments through "
        "jax.lax.stop_gradient"
    )


def check_key(key: Array) -> Array:
    """Refuse anything but one JAX key."""
    dtype = getattr(key, "dtype", None)
    typed = dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key)
    if not (typed or dtype == jnp.uint32) or key.ndim != (0 if typed else 1):
        raise InputError("key must be one key, such as jax.random.key(0); use jax.vmap for many")
    return key


@entry_point
def check_players(
    mdp: MDP, learner: AnyLearner, adversary: Adversary | None, episodes: int
) -> Adversary:
    """Refuse a model, learner or adversary that cannot take part, and fill in the adversary."""
    adversary = check_numbers(mdp, learner, adversary, episodes)
    target_shapes(mdp, adversary)
    return adversary


@entry_point
def check_numbers(
    mdp: MDP, learner: AnyLearner, adversary: Adversary | None, episodes: int
) -> Adversary:
    """`check_players` but for the trace of the attack, which is the same for the same shapes."""
    _check_model(mdp)
    check_class("learner", learner, Learner, PhasedLearner)
    check_fit(learner, Spec.of(mdp, episodes))
    adversary = _check_attack(mdp, adversary)
    if type(learner).fill_known is not Learner.fill_known and not checks.is_traced(adversary):
        refuse = functools.partial(_require_budgets, mdp, learner, adversary)
        shapes_of(lambda table: learner.fill_known(table, mdp.horizon, refuse), mdp.table)
    return adversary


@entry_point
def check_adversary(mdp: MDP, adversary: Adversary | None) -> Adversary:
    """`check_players`, without a learner."""
    _check_model(mdp)
    adversary = _check_attack(mdp, adversary)
    target_shapes(mdp, adversary)
    return adversary


def _check_attack(mdp: MDP, adversary: Adversary | None) -> Adversary:
    adversary = NoAdversary() if adversary is None else adversary
    check_class("adversary", adversary, Adversary)
    checks.one_of("measure", adversary.measure, MEASURES)
    adversary.check(mdp)
    return adversary


def _check_model(mdp: MDP) -> None:
    check_class("mdp", mdp, MDP)
    if mdp.start.ndim != 1:
        raise InputError("mdp must be one MDP; use jax.vmap for a stack of them")
    if (entries := mdp.horizon * mdp.num_states * mdp.num_actions) > MAX_ENTRIES:
        raise InputError(
            f"a run keeps tables [H, S, A] in memory, which would have {entries:,} entries, over "
            f"the limit of {MAX_ENTRIES:,}; use a shorter horizon or a smaller mdp"
        )


def _require_budgets(mdp: MDP, learner: AnyLearner, adversary: Adversary) -> Array:
    """It stands for `most_corruption`, in a trial of the learner's `fill_known`."""
    names = np.array(["reward_budget", "transition_budget"])
    if lacking := " and a ".join(names[unlimited(mdp, adversary)]):
        raise InputError(
            f"{type(learner).__name__} is told the budget of the attack, and "
            f"{type(adversary).__name__} has none; give the attack a {lacking}, or give the "
            "learner a number, as in budget=100"
        )
    return jnp.zeros(2)


def check_was_played(adversary: Adversary, reward_cost: Array, transition_cost: Array) -> None:
    """Refuse an attack whose cost has come out as NaN. Under a trace, the regret is NaN instead."""
    if checks.is_traced((reward_cost, transition_cost)):
        return
    for cost, what, rule in (
        (
            reward_cost,
            "rewards",
            "means must be in [0, 1], the scale of MDP.rescale (with features, [-1, 1])",
        ),
        (transition_cost, "transitions", "rows must be distributions within its reach"),
    ):
        if np.isnan(np.asarray(cost)).any():
            raise InputError(
                f"{type(adversary).__name__} asked for {what} that cannot be played: {rule}, "
                "strengths in [0, 1], and a step's reward finite and its next state in the model"
            )


def check_class(name: str, value: object, *kinds: type) -> None:
    if not isinstance(value, kinds):
        classes = " or ".join(f"jaxcorrl.{kind.__name__}" for kind in kinds)
        raise InputError(f"{name} must be an instance of {classes}, got {value!r:.80}")
    for path, leaf in jax.tree.leaves_with_path(value):
        if isinstance(leaf, str):
            field = f"{type(value).__name__}{jax.tree_util.keystr(path)}"
            raise InputError(f"{field} is text, so declare it with jaxcorrl.static()")


def with_strong_types(state: Tree) -> Tree:
    """A Python number in a state would change type after one episode, and compile twice."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.asarray(leaf).dtype), state)


def stream_from(key: Array) -> Array:
    """A run's stream [2]. Under `vmap`, the draws of any key but Threefry's depend on the batch."""
    typed = key if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else jax.random.wrap_key_data(key)
    return jax.random.bits(as_key(stream_of(typed)), (2,), jnp.uint32)


def in_working_precision(mdp: MDP) -> MDP:
    """The model may have been built before x64 was switched on or off."""
    return jax.tree.map(
        lambda leaf: leaf.astype(float) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf, mdp
    )
