"""Vectors that describe a model's pairs, and the arms that a linear bandit draws in each round."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxcorrl.base import checks
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.numerics.sampling import as_key, many_words, to_uniform
from jaxcorrl.tabular import forbidden
from jaxcorrl.tabular.storage import ModelTables, Numbers, array_module

MAX_DIMENSION = 1024  # A learner keeps matrices [d, d] for each seed.
MAX_FEATURE_ENTRIES = 2**24
_LARGEST_FEATURE = 1e12  # Its square must fit float32, summed over a run.
_LEAST_SINGULAR_VALUE = 1e-5  # as a share of the largest; float32 cannot fit a lesser direction


class Linear(Pytree):
    """What a model with features has beside them."""

    reward_range: Array  # [2], on the learners' scale, which shares its 0 with the user's
    norm: Array  # [], the length of the longest feature vector
    theta_size: Array  # [], the root mean square of the entries of theta, in the user's units
    theta: Array | None = None  # [d], if arms are fresh: an arm x pays <theta, x>
    draw: Callable[[Array], ArrayLike] | None = static(default=None)  # None for the cube's arms

    def arms(self, stream: Array, like: Array) -> Array:
        """One round's arms, from a stream [2], in the shape and type of `like`, [1, A, d]."""
        if self.draw is not None:
            return jnp.asarray(self.draw(as_key(stream)), like.dtype)[None]
        uniform = to_uniform(many_words(stream, like.shape)).astype(like.dtype)
        return (2 * uniform - 1) / math.sqrt(like.shape[-1])


def check_feature_size(name: str, shape: tuple[int, ...]) -> None:
    """Refuse vectors [..., d] that are too long or too many."""
    if shape and shape[-1] > MAX_DIMENSION:
        raise InputError(
            f"{name} has a dimension of {shape[-1]:,}, over the limit of {MAX_DIMENSION:,}"
        )
    if (entries := math.prod(shape)) > MAX_FEATURE_ENTRIES:
        raise InputError(
            f"{name} has {entries:,} entries, over the limit of {MAX_FEATURE_ENTRIES:,}"
        )


def read_vectors(name: str, given: object) -> Numbers:
    """Finite vectors [..., d] within the limits."""
    check_feature_size(name, getattr(given, "shape", ()))
    vectors = checks.real_array(name, given)
    check_feature_size(name, vectors.shape)
    if not checks.is_traced(vectors):
        reason = f"its size must be at most {_LARGEST_FEATURE:g}"
        checks.refuse_entry(name, vectors, abs(vectors) > _LARGEST_FEATURE, reason)
    return vectors


def read_features(given: ArrayLike, tables: ModelTables) -> Numbers:
    """Features [S, A, d], in which a forbidden action has those of the action that it acts as."""
    features, pairs = read_vectors("features", given), tables.rewards.shape[-2:]
    if features.shape[:-1] != pairs or not features.size:
        raise InputError(
            f"features must have shape [S, A, d] = ({pairs[0]}, {pairs[1]}, d), "
            f"got {features.shape}"
        )
    if tables.allowed is None:
        return features
    if tables.allowed.ndim == 3:
        raise InputError("features are the same at every step, so allowed must be too, as [S, A]")
    return forbidden.acting_as(forbidden.stand_ins(tables.allowed), features)


def fitted_size(features: Numbers, means: Numbers) -> Array:
    """`theta_size` for the least-squares fit of means [..., S, A] to features [S, A, d]."""
    module, rows = array_module((features, means)), features.reshape(-1, features.shape[-1])
    targets = module.asarray(means, rows.dtype).reshape(-1, len(rows)).T
    thetas = module.linalg.lstsq(rows, targets, rcond=_LEAST_SINGULAR_VALUE)[0]
    return checks.as_jax(module.sqrt((thetas**2).mean(0).max()))


def longest(vectors: Numbers) -> Array:
    """The largest length among vectors [..., d], or 1 if all are 0."""
    module = array_module(vectors)
    norm = module.sqrt((vectors**2).sum(-1).max())
    return checks.as_jax(module.where(norm > np.finfo(np.float32).tiny, norm, 1))
