"""Backward induction."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxcorrl.base.devices import device_profile, materialize, steps_to_unroll
from jaxcorrl.base.errors import InputError
from jaxcorrl.base.pytree import Pytree, static
from jaxcorrl.numerics.batching import computed_once
from jaxcorrl.numerics.sampling import priority, random_argmax, salt_of, ties_with
from jaxcorrl.tabular.layout import Layout
from jaxcorrl.tabular.successors import Successors
from jaxcorrl.tabular.transitions import Transitions, at_step, table_of, unrolled_moments

_LONG_HORIZON = 128  # beyond it, the rounding of a value would hide the gaps between actions

_Relative = tuple[Array, Array | None]  # values less an offset, and the offset if there is one


class Plan(Pytree):
    """A greedy policy and the values behind it."""

    policy: Array  # int [H, S]
    values: Array  # [H, S]
    action_values: Array  # [H, S, A]


class _Terms(Pytree):
    """The tables of a Bellman backup, each [S, A] or [H, S, A], where S and A may be 1."""

    rewards: Array
    cap: Array | None
    deviation_weight: Array | None
    horizon_weight: Array | None
    missing: Array | None  # the mass that a row lacks, if values are kept relative to an offset


class _Problem(Pytree):
    transitions: Transitions
    terms: _Terms
    salt: Array
    horizon: int = static()


def plan(
    transitions: Transitions,
    rewards: Array,
    horizon: int,
    key: Array | None = None,
    *,
    cap: Array | None = None,
    deviation_weight: Array | None = None,
    horizon_weight: Array | None = None,
    finite: bool = False,
) -> Plan:
    """Solve Q_h = min(cap_h, R_h + P V_{h+1} + w sd_P(V_{h+1}) + u (H - h)) with V_h = max_a Q_h.

    A term may be infinite, and 0 times infinity is 0. So a reward of +inf is sought, and one of
    -inf forbids its pair, whatever follows. Where a state's Q holds NaN, its action is -1.

    Args:
        transitions: P, [S, A, S] or [H, S, A, S], dense or as `Successors`. A row may sum to less
            than 1; the missing mass earns nothing.
        rewards: R, [S, A] or [H, S, A].
        horizon: H. Steps h count from 0.
        key: breaks ties at random. Without one they are broken in a fixed, arbitrary way.
        cap: an upper limit on Q, [H] or [H, S, A].
        deviation_weight: w, shaped as R, for bonuses that grow with the spread of the next value.
        horizon_weight: u, shaped as R, for bonuses that grow with the steps left.
        finite: a promise that no term is infinite. It spares a test and some compilation.
    """
    if not isinstance(transitions, Successors):
        transitions = jnp.asarray(transitions)
    transitions = table_of(transitions.astype(float)).as_leaves()
    pairs = transitions.shape[-3:-1]
    by_pair = (pairs, (horizon, *pairs))
    if (
        transitions.shape not in [(*shape, *pairs[:1]) for shape in by_pair]
        or jnp.shape(rewards) not in by_pair
    ):
        raise InputError(
            "transitions must be [S, A, S] or [H, S, A, S], and rewards [S, A] or [H, S, A], "
            f"got {(transitions.shape, jnp.shape(rewards))}"
        )
    layout, missing = Layout.of(transitions), None
    if cap is not None:
        cap = jnp.asarray(cap, float)
        cap = cap[:, None, None] if cap.ndim == 1 else cap
    if horizon > _LONG_HORIZON:
        missing = 1 - layout.row_sums(transitions)
        rounding = jnp.abs(missing) <= 8 * jnp.finfo(missing.dtype).eps
        missing -= lax.stop_gradient(jnp.where(rounding, missing, 0))
    terms = _Terms(rewards, cap, deviation_weight, horizon_weight, missing)
    terms = jax.tree.map(
        lambda table: jnp.atleast_2d(jnp.asarray(table, float)),
        terms,
        is_leaf=lambda node: isinstance(node, list | tuple),
    )
    salt = jnp.uint32(0) if key is None else salt_of(key)
    kernels = (_plan_plain, _plan_unrolled) if finite else (_plan_any_plain, _plan_any_unrolled)
    return layout.kernel(*kernels)(_Problem(transitions, terms, salt, horizon))


def action_gaps(solution: Plan) -> Array:
    """V_h(s) - Q_h(s, a), [H, S, A], exactly 0 for actions that tie with the best."""
    best = solution.values[..., None]
    return jnp.where(ties_with(best, solution.action_values), 0, best - solution.action_values)


def _backup(
    terms: _Terms,
    steps_left: Array,
    offset: Array | None,
    moments: tuple[Array, Array],
    *,
    finite: bool = True,
) -> Array:
    """Q less the offset, from the mean and the mean square of the next value less the offset."""
    rewards, (mean, mean_square) = terms.rewards, moments
    if terms.horizon_weight is not None:
        rewards += steps_left.astype(rewards.dtype) * terms.horizon_weight
    action_values = rewards + mean
    if terms.missing is not None and offset is not None:
        lost = terms.missing * offset  # The missing mass has the value 0, which is -offset here.
        action_values, mean = action_values - lost, mean - lost
        mean_square += lost * offset
    if terms.deviation_weight is not None:
        variance = mean_square - mean**2
        deviation = jnp.sqrt(_larger(variance, jnp.zeros_like(variance)))
        if finite:
            action_values += terms.deviation_weight * deviation
        else:  # Beside an infinite mean the deviation is NaN, and does not matter.
            action_values += _times(
                jnp.where(jnp.isinf(mean), 0, deviation), terms.deviation_weight
            )
    if not finite:
        action_values = jnp.where(terms.rewards == -jnp.inf, -jnp.inf, action_values)
    if terms.cap is None:
        return action_values
    cap = terms.cap if offset is None else terms.cap - offset
    if finite:
        return jnp.where(cap < action_values, cap, action_values)
    return jnp.minimum(cap, action_values)


def _times(weights: Array, values: Array) -> Array:
    """The product, in which 0 times infinity is 0."""
    return weights * jnp.where((weights == 0) & jnp.isinf(values), 0, values)


def _expectation(table: Transitions, values: Array, *, finite: bool) -> Array:
    """P V, for values that may be infinite unless `finite` is set."""
    kept = table_of(table)
    return (
        kept.expectation(values) if finite else _times(kept.weights, kept.by_slot(values)).sum(-1)
    )


def _larger(first: Array, second: Array) -> Array:
    """One instruction on a CPU, where `jnp.maximum` takes four, to pass on any NaN."""
    return jnp.where(second > first, second, first)


def _plus(values: Array, offset: Array | None) -> Array:
    return values if offset is None else values + offset


def _plan_any_plain(problem: _Problem) -> Plan:
    """Plan with terms that may be infinite. A test in each product would slow every plan."""
    careful = functools.partial(_plan_plain, finite=False)
    return lax.cond(_in_any_seed(_is_not_finite(problem.terms)), careful, _plan_plain, problem)


def _plan_any_unrolled(problem: _Problem) -> Plan:
    """`_plan_any_plain` with seeds last.

    The fast kernel stays outside the branch, where XLA can drop the results that nobody reads.
    """
    seeds = max(array.shape[-1] for array in jax.tree.leaves(problem))
    each, fast = jax.tree.map(
        lambda array: jnp.broadcast_to(array, (*array.shape[:-1], seeds)),
        (problem, _plan_unrolled(problem)),
    )
    needs_care = _in_any_seed(_is_not_finite(problem.terms))
    careful = lax.cond(
        needs_care,
        lambda: jax.vmap(functools.partial(_plan_plain, finite=False), -1, -1)(each),
        lambda: jax.tree.map(jnp.zeros_like, fast),
    )
    return jax.tree.map(functools.partial(jnp.where, needs_care), careful, fast)


def _is_not_finite(terms: _Terms) -> Array:
    tables = jax.tree.leaves(terms)
    return functools.reduce(jnp.logical_or, (~jnp.isfinite(table).all() for table in tables))


@custom_vmap
def _in_any_seed(flag: Array) -> Array:
    """Under `vmap` it gives one flag for all seeds, so that `lax.cond` works out one side only."""
    return flag


_in_any_seed.def_vmap(lambda seeds, batched, flags: (_in_any_seed(flags.any()), False))


def _plan_plain(problem: _Problem, *, finite: bool = True) -> Plan:
    terms, horizon = problem.terms, problem.horizon
    expect = functools.partial(_expectation, finite=finite)

    def step(carry: _Relative, h: Array) -> tuple[_Relative, _Relative]:
        (next_values, offset), rows = carry, at_step(problem.transitions, h, 3)
        mean = expect(rows, next_values)
        square = mean if terms.deviation_weight is None else expect(rows, next_values**2)
        now = jax.tree.map(lambda table: at_step(table, h, 2), terms)
        action_values = _backup(now, horizon - h, offset, (mean, square), finite=finite)
        values = action_values.max(-1)
        if offset is None:
            return (values, None), (action_values, None)
        first = jnp.where(jnp.isfinite(values[0]), values[0], 0)
        return (values - first, offset + first), (action_values, offset[None, None])

    zeros = jnp.zeros(problem.transitions.shape[-1], terms.rewards.dtype)
    last: _Relative = zeros, None if terms.missing is None else zeros[0]
    steps: Array = jnp.arange(horizon, dtype=jnp.int32)
    relative, offsets = lax.scan(step, last, steps, reverse=True)[1]
    action_values = _plus(relative, offsets)
    return Plan(random_argmax(problem.salt, relative), action_values.max(-1), action_values)


def _plan_unrolled(problem: _Problem) -> Plan:
    """`_plan_plain` with seeds last."""
    horizon, (states, actions) = problem.horizon, problem.terms.rewards.shape[-3:-1]
    seeds = max(table.shape[-1] for table in jax.tree.leaves((problem.transitions, problem.terms)))
    terms, in_one_kernel = materialize(problem.terms), device_profile().fuses_outputs

    def backup(h: Array, values: Array, offset: Array | None, chosen: int | slice) -> Array:
        """Q [S, seeds] of one action, or [S, A, seeds] of all."""

        def now(table: Array) -> Array:
            table = at_step(table, h, 3)
            return jnp.broadcast_to(table, (states, actions, table.shape[-1]))[:, chosen]

        moments = unrolled_moments(at_step(problem.transitions, h, 4), values, chosen)
        offset = None if offset is None else jnp.broadcast_to(offset, moments[0].shape)
        return _backup(jax.tree.map(now, terms), horizon - h, offset, moments)

    def step(carry: _Relative, h: Array) -> tuple[_Relative, Plan]:
        next_values, offset = carry[0].reshape(states, seeds), carry[1]
        if in_one_kernel:
            columns = [backup(h, next_values, offset, action) for action in range(actions)]
            values = functools.reduce(_larger, columns)
        else:  # Q, V and the policy are a kernel each.
            stacked = computed_once(backup(h, next_values, offset, slice(None)).swapaxes(0, 1))
            columns, flat = list(stacked), list(stacked.reshape(actions, -1))
            values = functools.reduce(_larger, flat).reshape(states, seeds)
        values, policy = materialize((values, _greedy(problem.salt, h, columns, values)))
        solved = Plan(
            policy,
            jnp.where(policy < 0, jnp.nan, _plus(values, offset)),
            jnp.stack([_plus(column, offset) for column in columns], axis=1),
        )
        if offset is not None:
            values, offset = values - values[:1], offset + values[:1]
        return (values.reshape(carry[0].shape), offset), solved

    # V's kernel is so short that LLVM would unroll a row of 16 seeds, and not vectorise it.
    zeros = jnp.zeros((states, seeds) if in_one_kernel else states * seeds, terms.rewards.dtype)
    last = zeros, None if terms.missing is None else jnp.zeros((1, seeds), zeros.dtype)
    steps = jnp.asarray(np.arange(horizon, dtype=np.int32))  # XLA folds these, but no iota.
    _, solved = lax.scan(step, last, steps, reverse=True, unroll=steps_to_unroll(horizon))
    return solved.replace(policy=materialize(solved.policy))


def _greedy(salt: Array, step: Array, columns: list[Array], values: Array) -> Array:
    """One step of `random_argmax`, from each action's Q and their largest, all [S, seeds]."""
    states = jnp.arange(len(values), dtype=jnp.int32)[:, None]
    first = (step * len(values) + states) * len(columns)
    policy, best = jnp.int32(0), jnp.int32(-1)
    for action, column in enumerate(columns):
        rank = jnp.where(ties_with(values, column), priority(salt[None], first + action), -1)
        policy, best = jnp.where(rank > best, action, policy), jnp.maximum(rank, best)
    return jnp.where(functools.reduce(jnp.logical_or, map(jnp.isnan, columns)), -1, policy)
