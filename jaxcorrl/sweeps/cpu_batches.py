"""How many seeds a CPU core plays at a time, and when tiles of several cells share its batch.

A seed's numbers must not depend on the cells beside it. But XLA rounds a number that all seeds
share otherwise than one that each has for itself. So a batch always shares its model, and a tile
that might have company always has its own learner and attack. Some sums also round otherwise in a
wider batch. Our own learners have shown none. A user's code may hold any, so there the batch has
one width, however few cells there are to fill it.
"""

import math

from jaxcorrl.engines import scan
from jaxcorrl.engines.behaviour import has_users_code
from jaxcorrl.engines.choice import engine_named
from jaxcorrl.sweeps.programs import BatchShape, Players, Signature
from jaxcorrl.tabular.layout import Layout

_SMALL_TILE = 32  # A scan of fewer seeds spends most of its time between kernels.
_VECTOR = 16  # floats in a CPU's widest register
_TILE_BYTES = 2**26
_LEAP_TILE = 64
_PADDED_SEEDS, _PADDED_TILE = 64, 8  # the one width for a user's code, and its largest tile
_PADDED_WORK = 10**8  # of one seed's run; the padding then costs UCBVI about a second
_STEP_WORK = 100  # what a step costs beside planning, in entries of the transition table


def cpu_tile_size(signature: Signature, seeds: int) -> int:
    """Rounding may differ between sizes, so it depends on neither the machine nor the other cells.

    Large tiles play faster and many tiles fill more cores, so both grow as the root of the seeds.
    """
    if not engine_named(signature.engine).plays_each_episode:
        largest, cuts = _LEAP_TILE, math.isqrt(seeds - 1) + 1
    elif _is_padded(signature, seeds):
        return 2 ** (seeds - 1).bit_length()  # so that tiles fill whole vectors
    else:
        with signature.settings():
            largest = scan.tile_size(signature.shapes.state)
        most_cuts = min(math.isqrt(seeds) // 4, seeds // _SMALL_TILE)
        cuts = 2 ** most_cuts.bit_length() // 2  # so that 2^k seeds fill a CPU's vectors
    largest = max(min(largest, _TILE_BYTES // signature.shapes.state_bytes), 1)
    return -(-seeds // max(-(-seeds // largest), cuts))


def cpu_shape(
    signature: Signature, size: int, tiles: int, width: int | None, rows: int | None
) -> BatchShape:
    """For so many tiles of a size. The caller may have chosen a batch's seeds, or its rows."""
    own = signature.players.own_leaves

    def rows_to_fill() -> int:
        """As many seeds at a time as if all were one cell's, in batches that are nearly full."""
        most = max((width or cpu_tile_size(signature, size * tiles)) // size, 1)
        return -(-tiles // -(-tiles // most))

    if not engine_named(signature.engine).plays_each_episode:
        rows = (rows or rows_to_fill()) if size < _VECTOR else 1
        return BatchShape(size, rows, own if rows > 1 else frozenset(), in_turn=True)
    # On a larger model, an attack's tables for each seed may cost more than a wider batch gains.
    limit = _SMALL_TILE if _has_small_model(signature) else _VECTOR
    if size >= limit or 2 * size > cpu_tile_size(signature, 2**20):
        return BatchShape(size)
    if signature.has_users_code and not rows:
        rows = (width or (_PADDED_SEEDS if _is_padded(signature, size) else size)) // size
        if rows <= 1:
            return BatchShape(size)
    # A batch of one seed would share its numbers again.
    return BatchShape(size, max(rows or rows_to_fill(), 2 // size), own, by_seed=True)


def ways_of_playing(players: Players, size: int) -> list[tuple[frozenset[int], int]]:
    """How a stored tile may have been played: the leaves that each seed had, and how many seeds."""
    is_padded = has_users_code(tuple(players)) and size <= _PADDED_TILE
    by_seed = players.own_leaves, _PADDED_SEEDS if is_padded else max(size, 2)
    ways = [by_seed] if 0 < size < _SMALL_TILE else []
    return [*ways, (frozenset(), size)] if size > 1 else ways


def _is_padded(signature: Signature, size: int) -> bool:
    """Whether it is a user's code, in so short a run that a batch of padding costs little."""
    mdp = signature.players.mdp
    work = signature.episodes * mdp.horizon * (mdp.num_states**2 * mdp.num_actions + _STEP_WORK)
    is_cheap = _has_small_model(signature) and work <= _PADDED_WORK
    return signature.has_users_code and size <= _PADDED_TILE and is_cheap


def _has_small_model(signature: Signature) -> bool:
    mdp = signature.players.mdp
    return Layout.dense(mdp.num_states, mdp.num_actions).unrolled
