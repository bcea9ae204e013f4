"""The convex program over occupancy measures that both FTRL learners solve in every episode."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxcorrl.base.pytree import Pytree
from jaxcorrl.learners.presets import Scalar
from jaxcorrl.numerics.seeds import in_float64
from jaxcorrl.numerics.short_axes import contract, fold, solve_positive
from jaxcorrl.numerics.sums import Sum
from jaxcorrl.tabular.layout import Layout

MAX_STEPS = 200
_BOLD_STEPS = 8
_TOLERANCE = 1e-5  # on the squared Newton decrement of the last step, which is still taken
_LEAST_OCCUPANCY = 1e-30  # float32 must hold it between episodes


class Program(Pytree):
    """Minimise <q, losses> - sum(sqrt(q) + alpha sqrt(u)) / eta - beta sum(ln q).

    q [H, S, A] is an occupancy measure of the model, and u(h, s, a) = q(h, s) - q(h, s, a).
    """

    transitions: Array  # [H - 1, S, A, S], or [S, A, S] for all steps
    start: Array  # [S]
    losses: Sum  # [H, S, A]
    eta: Array
    alpha: Scalar | None  # None for 0
    beta: Scalar


def uniform_occupancy(transitions: Array, start: Array, horizon: int) -> Array:
    """The uniform policy's occupancy [H, S, A], which is positive wherever any policy's is."""
    actions = transitions.shape[-2]

    def step(mass: Array, moves: Array) -> tuple[Array, Array]:
        arriving = contract(mass[:, None], moves.mean(1), 0)
        reachable = contract(jnp.sign(mass)[:, None], jnp.sign(moves.sum(1)), 0) > 0
        arriving = jnp.where(reachable, jnp.maximum(arriving, _LEAST_OCCUPANCY), 0)
        return arriving, arriving

    _, masses = lax.scan(step, start, _by_step(transitions, horizon))
    return jnp.repeat(jnp.concatenate([start[None], masses])[..., None] / actions, actions, -1)


def minimise(program: Program, guess: Array) -> tuple[Array, Array]:
    """The minimiser [H, S, A], and whether Newton's method converged. It works in float64.

    `guess` is an occupancy measure, up to rounding, that is 0 just where no policy can go.
    """
    return in_float64(_minimise, (program, guess), seeds_last=_layout_of(guess).unrolled)


def _layout_of(q: Array) -> Layout:
    return Layout.dense(*q.shape[1:])


def _by_step(transitions: Array, horizon: int) -> Array:
    return jnp.broadcast_to(transitions, (horizon - 1, *transitions.shape[-3:]))


def _minimise(program: Program, guess: Array) -> tuple[Array, Array]:
    wide = functools.partial(jnp.asarray, dtype=jnp.float64)
    losses = wide(program.losses.total) + wide(program.losses.error)
    moves = _by_step(wide(program.transitions), len(guess))
    alpha = None if program.alpha is None or guess.shape[-1] == 1 else wide(program.alpha)
    start, eta, beta = wide(program.start), wide(program.eta), wide(program.beta)
    once = _layout_of(guess).once

    def newton(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        q, steps, _ = carry
        gradient, inverse = _derivatives(q, eta, alpha, beta)
        direction, decrement = _direction(moves, start, q, once(losses + gradient), once(inverse))
        falls = once(jnp.maximum(-direction / jnp.where(q > 0, q, 1), 0))
        fall, decrement = once(jnp.stack([fold(jnp.maximum, falls), decrement]))
        # While no entry more than halves, the curvature changes too little for the objective to
        # rise, so there is no need of a line search. A larger fall is first tried at once, along
        # the curve on which the gradient of sqrt(q) is linear; the next step restores the flow.
        bold = (steps < _BOLD_STEPS) & (fall > 0.1)
        curved = jnp.maximum(q + direction, q) / (1 + falls / 2) ** 2
        q = jnp.where(bold, curved, q + direction / jnp.maximum(2 * fall, 1))
        return q, steps + 1, (decrement < _TOLERANCE) & (fall <= 0.1)

    q, _, converged = lax.while_loop(
        lambda carry: ~carry[2] & (carry[1] < MAX_STEPS),
        newton,
        (wide(guess), jnp.int32(0), jnp.array(False)),
    )
    usable = (guess > 0) & jnp.isfinite(q).all()
    return jnp.where(usable, jnp.maximum(q, _LEAST_OCCUPANCY).astype(guess.dtype), guess), converged


def _derivatives(q: Array, eta: Array, alpha: Array | None, beta: Array) -> tuple[Array, Array]:
    """The regulariser's gradient [H, S, A] and inverse Hessian [H, S, A, A], 0 where q is."""
    eye, reachable = jnp.eye(q.shape[-1], dtype=q.dtype), q > 0
    q, once = jnp.where(reachable, q, 1), _layout_of(q).once
    root = once(1 / jnp.sqrt(q))
    gradient = -root / (2 * eta) - beta * root**2
    curvature = root**3 / (4 * eta) + beta * root**4
    if alpha is None:
        return gradient, jnp.where(reachable, 1 / curvature, 0)[..., None] * eye[None, None]
    others = 1 - eye
    root = 1 / jnp.sqrt(contract(others, q[..., None, :], -1))
    gradient -= alpha / (2 * eta) * contract(others, root[..., None, :], -1)
    shared = contract(others[:, None] * others[None], root[..., None, None, :] ** 3, -1)
    hessian = curvature[..., None] * eye[None, None] + alpha / (4 * eta) * shared
    inverse = solve_positive(once(hessian), jnp.broadcast_to(eye, hessian.shape))
    return gradient, jnp.where(reachable[..., None], inverse, 0)


def _direction(
    moves: Array, start: Array, q: Array, gradient: Array, inverse: Array
) -> tuple[Array, Array]:
    """Newton's step [H, S, A], which also restores the flow, and its squared decrement.

    The flow constraints' multipliers [H, S] solve a system that is block tridiagonal in the step.
    """
    states, once = q.shape[1], _layout_of(q).once
    eye, ones = jnp.eye(states, dtype=q.dtype), jnp.ones(q.shape[-1], q.dtype)

    def onward(pairs: Array) -> Array:
        """Sums [H - 1, S, ...] over the pairs that lead to each state, of [H - 1, S, A, ...]."""
        flat = pairs.reshape(len(moves), states * len(ones), 1, pairs.shape[-1])
        return contract(moves.reshape(*flat.shape[:2], states, 1), flat, 1)

    free = once(q - contract(inverse, gradient[..., None, :], -1))  # the step without constraints
    arriving = jnp.concatenate([start[None], onward(free[:-1, ..., None])[..., 0]])
    excess = contract(free, ones, -1) - arriving
    row_sums = once(contract(inverse, ones, -1))
    # A state that cannot be reached has no constraint, and gets a row of the identity.
    diagonal = jnp.where(q[..., 0] > 0, contract(row_sums, ones, -1), 1)[..., None] * eye[None]
    inflow = onward(once(contract(inverse[:-1, ..., None], moves[:, :, None], -2)))
    coupling = contract(row_sums[:-1, ..., None], moves, -2)

    def eliminate(row: tuple[Array, Array], below: tuple[Array, ...]) -> tuple[tuple, Array]:
        (block, right), (link, next_block, next_right) = row, below
        solved = once(solve_positive(block, jnp.concatenate([link, right[:, None]], -1)))
        passed = contract(link[..., None], solved[:, None], 0)
        return (next_block - passed[:, :-1], next_right + passed[:, -1]), solved

    def substitute(next_prices: Array, solved: Array) -> tuple[Array, Array]:
        now = solved[:, -1] + contract(solved[:, :-1], next_prices, -1)
        return now, now

    rows = (coupling, diagonal[1:] + inflow, excess[1:])
    (block, right), solved = lax.scan(eliminate, (diagonal[0], excess[0]), rows)
    last = solve_positive(block, right[:, None])[:, 0]
    prices = jnp.concatenate([lax.scan(substitute, last, solved, reverse=True)[1], last[None]])
    expected = contract(moves, prices[1:, None, None], -1)
    force = gradient + prices[..., None] - jnp.concatenate([expected, jnp.zeros_like(q[:1])])
    direction = once(-contract(inverse, force[..., None, :], -1))
    return direction, -fold(jnp.add, force * direction)
