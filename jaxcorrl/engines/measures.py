"""A user's own measures: functions of an episode, which a run adds up or notes at each record."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.engines.tracing import (
    digest_of,
    digest_of_array,
    digest_of_program,
    fresh_context,
    inputs_read,
    never_stale,
)
from jaxcorrl.tabular.mdp import MDP, in_user_units
from jaxcorrl.tabular.rollout import Trajectory
from jaxcorrl.tabular.successors import Successors


class Episode(Pytree):
    """What a measure is shown of one episode, once it is over. Nothing in it is cumulative."""

    number: Array  # int32 [], from 0
    policy: Array  # int32 [H, S]; for a phased learner, the one that was drawn
    trajectory: Trajectory  # as the learner saw it, with rewards on the [0, 1] scale
    regret: Array  # [], exact, in the clean model and the user's units
    reward_corruption: Array  # [], c^r
    transition_corruption: Array  # [], c^p
    learner_state: Any  # after its `update`, or as the phase's `plan` left it
    adversary_state: Any  # after its `update`
    mdp: MDP  # the clean model

    @property
    def rewards(self) -> Array:
        """The trajectory's rewards [H], in the user's units."""
        return in_user_units(self.mdp, self.trajectory.rewards)


Functions = Mapping[str, Callable[[Episode], Any]]  # by name
MeasureFunctions = dict[str, Functions]  # "sums" and "snapshots", if there are any
EpisodeFields = dict[str, Any]  # the fields of an episode that a run's state does not hold

_PASSING_FIELDS = (
    "number",
    "policy",
    "trajectory",
    "regret",
    "reward_corruption",
    "transition_corruption",
)


def check_measures(sums: Functions | None, snapshots: Functions | None) -> MeasureFunctions:
    asked: MeasureFunctions = {}
    for kind, functions in (("sums", sums), ("snapshots", snapshots)):
        if not isinstance(functions, Mapping | None):
            raise InputError(
                f"{kind} must be a dict such as {{'name': lambda episode: ...}}, "
                f"got {functions!r:.80}"
            )
        for name, function in (functions or {}).items():
            if not isinstance(name, str):
                raise InputError(f"the names in {kind} must be text, got {name!r:.80}")
            if not callable(function):
                raise InputError(
                    f"{kind}[{name!r}] must be a function of an episode, got {function!r:.80}"
                )
        if functions:
            asked[kind] = dict(functions)
    return asked


@dataclasses.dataclass(frozen=True)
class _Program:
    """A traced function. Two are equal if they compute the same, so they share a compilation."""

    digest: str  # blind to the values of its constants
    inputs: tuple[str, ...] = dataclasses.field(repr=False)  # a name for each array of an episode
    text: str = dataclasses.field(repr=False)  # which also tells callbacks apart
    structure: Any = dataclasses.field(repr=False)  # of its result
    jaxpr: ClosedJaxpr = dataclasses.field(repr=False, compare=False)
    reads: frozenset[str] = dataclasses.field(repr=False, compare=False)  # fields of the episode


class Measure(Pytree):
    """One function, traced anew for each call of `simulate`.

    As a static argument it would compile again for each new lambda, miss a global that has changed,
    and fail on a traced value that it closes over.
    """

    constants: list[Array]  # that it closes over
    program: _Program = static()

    @classmethod
    def of(cls, kind: str, name: str, function: Callable, like: Episode) -> "Measure":
        """`like` has the shapes of an episode."""
        checked = functools.partial(_checked_call, kind, f"{kind}[{name!r}]", function)
        with fresh_context():
            closed, result = jax.make_jaxpr(checked, return_shape=True)(like)
        constants = [jnp.asarray(constant) for constant in closed.consts]
        paths, leaves = zip(*jax.tree.leaves_with_path(like), strict=True)
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (*constants, *leaves)]

        def measure(*arrays: Array) -> list[Array]:
            split = len(constants)
            return jax.core.eval_jaxpr(closed.jaxpr, list(arrays[:split]), *arrays[split:])

        traced = jax.jit(measure, keep_unused=True).trace(*shapes)
        is_read = inputs_read(traced.jaxpr)[len(constants) :]
        fields = itertools.groupby(path[0].name for path in paths)
        inputs = tuple(f"{field} {i}" for field, group in fields for i, _ in enumerate(group))
        program = _Program(
            digest=digest_of_program(traced.jaxpr, [*map(str, range(len(constants))), *inputs])[0],
            inputs=inputs,
            text=str(traced.jaxpr),
            structure=jax.tree.structure(result),
            jaxpr=traced.jaxpr,
            reads=frozenset(
                path[0].name for path, read in zip(paths, is_read, strict=True) if read
            ),
        )
        return cls(constants, program)

    def __call__(self, episode: Episode) -> Any:
        values = jaxpr_as_fun(self.program.jaxpr)(*self.constants, *jax.tree.leaves(episode))
        return jax.tree.map(jnp.asarray, self.program.structure.unflatten(values))

    @property
    def digest(self) -> str:
        """The same in every process."""
        inputs = [*map(digest_of_array, self.constants), *self.program.inputs]
        places = (path for path, _ in jax.tree.leaves_with_path(self.shapes))
        return digest_of(digest_of_program(self.program.jaxpr, inputs)[0], *places)

    @property
    def shapes(self) -> Any:
        """Of its result."""
        return self.program.structure.unflatten(
            jax.ShapeDtypeStruct(each.shape, each.dtype) for each in self.program.jaxpr.out_avals
        )


class Measures(Pytree):
    """All of a run's."""

    sums: dict[str, Measure]
    snapshots: dict[str, Measure]

    @classmethod
    def of(cls, asked: MeasureFunctions, like: Episode) -> "Measures":
        def traced(kind: str) -> dict[str, Measure]:
            return {k: Measure.of(kind, k, x, like) for k, x in asked.get(kind, {}).items()}

        return cls(traced("sums"), traced("snapshots"))

    @property
    def digest(self) -> str:
        """Of their names and of what they compute, with the values that they close over."""
        return never_stale(
            digest_of(
                *(
                    digest_of(kind, name, each.digest)
                    for kind, measures in (("sums", self.sums), ("snapshots", self.snapshots))
                    for name, each in sorted(measures.items())
                )
            )
        )

    @property
    def size(self) -> int:
        """How many numbers they add to each record."""
        shapes = [each.shapes for each in (*self.sums.values(), *self.snapshots.values())]
        return sum(leaf.size for leaf in jax.tree.leaves(shapes))

    def zeros(self) -> dict[str, Any]:
        """The sums before the first episode."""
        return jax.tree.map(jnp.zeros_like, {name: each.shapes for name, each in self.sums.items()})

    def terms(self, episode: Episode) -> dict[str, Any]:
        """What an episode adds to each sum, as floats."""
        return {name: measure(episode) for name, measure in self.sums.items()}

    def snapshots_of(self, episode: Episode) -> dict[str, Any]:
        return {name: measure(episode) for name, measure in self.snapshots.items()}

    def read_by_snapshots(self, fields: EpisodeFields) -> EpisodeFields:
        """Those that the snapshots read. A state keeps the latest, for the next record."""
        read = set[str]().union(*(each.program.reads for each in self.snapshots.values()))
        return {name: value for name, value in fields.items() if name in read}

    def reader_of(self, field: str) -> str | None:
        """The first that depends on a field of the episode, as the user wrote it."""
        for kind, measures in (("sums", self.sums), ("snapshots", self.snapshots)):
            for name, measure in measures.items():
                if field in measure.program.reads:
                    return f"{kind}[{name!r}]"
        return None


def blank_fields(mdp: MDP) -> EpisodeFields:
    """Zeros, in the shapes and types of an episode's."""
    steps, zero = jnp.zeros(mdp.horizon, jnp.int32), jnp.zeros((), mdp.rewards.dtype)
    policy = jnp.zeros((mdp.horizon, mdp.num_states), jnp.int32)
    trajectory = Trajectory(steps, steps, steps.astype(zero.dtype), steps)
    return dict(
        zip(_PASSING_FIELDS, (jnp.int32(0), policy, trajectory, zero, zero, zero), strict=True)
    )


def fields_of(policy: Array, regret: Array, costs: Array) -> EpisodeFields:
    """Those that both engines have, with costs [N, 3] as in the ledger."""
    spent = costs[0].astype(regret.dtype)
    return {
        "policy": policy,
        "regret": regret,
        "reward_corruption": spent[0],
        "transition_corruption": spent[1],
    }


def _checked_call(kind: str, place: str, function: Callable, episode: Episode) -> Any:
    """An array or a pytree of them, in floats if it is to be added up."""
    try:
        result = function(episode)
    except jax.errors.JAXTypeError as error:
        raise InputError(
            f"{place} is traced by JAX, so it must use jax.numpy, and jnp.where in place of if: "
            f"{str(error).splitlines()[0]}"
        ) from error
    except Exception as error:
        raise InputError(f"{place} raised {type(error).__name__}: {error}") from error

    def as_array(leaf: Any) -> Array:
        try:
            array = jnp.asarray(leaf)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{place} must give arrays of numbers, got {leaf!r:.80}") from None
        if kind == "sums" and not is_real(array):
            raise InputError(f"{place} must give real numbers or booleans, got {array.dtype}")
        return array.astype(float) if kind == "sums" else array

    if not jax.tree.leaves(result):
        raise InputError(f"{place} must give arrays of numbers, got {result!r:.80}")
    return jax.tree.map(as_array, result, is_leaf=lambda node: isinstance(node, Successors))


def is_real(array: Any) -> bool:
    return any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.bool_, jnp.integer, jnp.floating))
