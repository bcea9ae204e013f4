"""Checking a caller's key, model and players, and bringing them into the engines' form."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxcorrl.attacks import NoAdversary
from jaxcorrl.attacks.budget import target_shapes
from jaxcorrl.attacks.contract import MEASURES, Adversary
from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.learners.contract import Learner, PhasedLearner
from jaxcorrl.numerics.sampling import as_key, stream_of
from jaxcorrl.tabular.mdp import MDP
from jaxcorrl.tabular.spec import Spec


def without_derivatives(tree: Any) -> Any:
    """The same arrays, which now refuse to be differentiated."""
    return jax.tree.map(lambda leaf: _opaque(leaf) if checks.is_traced(leaf) else leaf, tree)


@jax.custom_jvp
def _opaque(leaf: Array) -> Array:
    return leaf


@_opaque.defjvp
def _refuse_derivative(primals: Any, tangents: Any) -> Any:
    raise InputError(
        "a run cannot be differentiated, since its draws and policies are discrete; "
        "jaxcorrl.evaluate, occupancy and optimal_value can, in the model's arrays and a "
        "stochastic policy. To use a run inside jax.grad, pass its arguments through "
        "jax.lax.stop_gradient"
    )


def check_key(key: Any) -> Array:
    """Refuse anything but one JAX key."""
    dtype = getattr(key, "dtype", None)
    typed = dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key)
    if not (typed or dtype == jnp.uint32) or key.ndim != (0 if typed else 1):
        raise InputError("key must be one key, such as jax.random.key(0); use jax.vmap for many")
    return key


def check_players(mdp: MDP, learner: Any, adversary: Adversary | None, episodes: int) -> Adversary:
    """Refuse a model, learner or adversary that cannot take part, and fill in the adversary."""
    _check_model(mdp)
    check_class("learner", learner, Learner, PhasedLearner)
    learner.check(Spec.of(mdp, episodes))
    return check_adversary(mdp, adversary)


def check_adversary(mdp: MDP, adversary: Adversary | None) -> Adversary:
    """`check_players`, without a learner."""
    adversary = NoAdversary() if adversary is None else adversary
    _check_model(mdp)
    check_class("adversary", adversary, Adversary)
    checks.one_of("measure", adversary.measure, MEASURES)
    adversary.check(mdp)
    target_shapes(mdp, adversary)
    return adversary


def _check_model(mdp: MDP) -> None:
    check_class("mdp", mdp, MDP)
    if mdp.start.ndim != 1:
        raise InputError("mdp must be one MDP; use jax.vmap for a stack of them")


def check_class(name: str, value: Any, *kinds: type) -> None:
    if not isinstance(value, kinds):
        classes = " or ".join(f"jaxcorrl.{kind.__name__}" for kind in kinds)
        raise InputError(f"{name} must be an instance of {classes}, got {value!r:.80}")
    for path, leaf in jax.tree.leaves_with_path(value):
        if isinstance(leaf, str):
            field = f"{type(value).__name__}{jax.tree_util.keystr(path)}"
            raise InputError(f"{field} is text, so declare it with jaxcorrl.static()")


def with_strong_types(state: Any) -> Any:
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
