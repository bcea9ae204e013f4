"""What a mean over seeds may hide: rare failures, unsettled seeds and broken runs."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from jaxcorrl.results.text import label_of, number

# A seed is unsettled if the second half of its run costs over 0.9 of the first. A square root's
# costs 0.41. As a power of T, the rule serves records that are not exactly at half time too.
_LINEAR_EXPONENT = math.log2(1.9)
_SPANS = (1.1, 20)  # the least and the most that T may be of the record it is compared with


def could_miss(seeds: int) -> float:
    """The rate of a failure that so many seeds would all escape one time in twenty."""
    return 1 - 0.05 ** (1 / seeds)


def unsettled(results: xr.Dataset | xr.DataArray, episodes: xr.DataArray) -> xr.DataArray:
    """How many seeds' regret was still growing about linearly at each of some recorded episodes.

    It is NaN where no record lies near enough to half time to tell.

    Args:
        results: a dataset, or its regret alone. One that has `uniform_value` leaves out the seeds
            that lost little of late, since one more mistake can double a small regret.
        episodes: some of its records.
    """
    regret = results.regret if isinstance(results, xr.Dataset) else results
    records = regret.episode.sortby("episode")
    halves = records.sel(episode=episodes / 2, method="nearest").assign_coords(episode=episodes)
    late, span = regret.sel(episode=episodes), episodes / halves
    early = regret.sel(episode=halves.variable).assign_coords(episode=episodes)
    is_linear = late > early * span**_LINEAR_EXPONENT
    if isinstance(results, xr.Dataset) and "uniform_value" in results:
        # A few late mistakes cost less than sqrt(n) episodes of the uniform policy. Any lasting
        # loss costs more once the n episodes are many, however near the tie.
        by_chance = results.optimal_value - results.uniform_value
        is_linear &= late - early > by_chance * abs(episodes - halves) ** 0.5
    can_tell = (_SPANS[0] <= span) & (span <= _SPANS[1]) & (late < np.inf).all("seed")
    return is_linear.sum("seed").where(can_tell)


def overflowed(dataset: xr.Dataset) -> xr.DataArray:
    """The cells whose regret passed the largest float."""
    return np.isinf(dataset.regret).any(("seed", "episode")) | dataset.get("overflowed", False)


def cautions(dataset: xr.Dataset) -> Iterator[str]:
    """What a reader of a sweep's numbers must know, in a sentence for each learner and cause."""
    for place, label in enumerate(dataset.learner.values):
        own = dataset.isel(learner=place, drop=True)
        if (gap := float(own.policy_set_gap.max())) > 0:
            yield (
                f"the best policy open to {label} is {number(gap)} short of V*, which it loses in "
                "every episode"
            )
        if "unconverged" in own and (missed := _most_unconverged(own)) > 0:
            yield (
                f"the solver of {label} did not converge in up to {number(missed)} episodes a "
                "seed; see the variable unconverged"
            )
        if overflowed(own).any():
            yield (
                f"the regret of {label} overflows its floating-point type; scale the rewards "
                "down, or set JAX_ENABLE_X64=1"
            )
        yield from _broken_runs(label, own)


def _most_unconverged(own: xr.Dataset) -> float:
    return float(own.unconverged.isel(episode=-1).fillna(0).mean("seed").max())


def _broken_runs(label: str, own: xr.Dataset) -> Iterator[str]:
    """An invalid attack makes the corruption NaN with the regret, and a broken learner does not."""
    no_corruption = own.reward_corruption.isnull() | own.transition_corruption.isnull()
    by_learner = own.regret.isnull() & ~no_corruption & ~overflowed(own)
    # A learner that is already broken can make an attack that reads its policy NaN as well.
    by_attack = no_corruption & ~by_learner.any("episode")
    if by_learner.any():
        yield (
            f"the regret of {label} is NaN {_first(by_learner)}: the learner gave a policy or a "
            "phase that cannot be played, or planned with NaN"
        )
    if by_attack.any():
        yield (
            f"the attack on {label} is invalid {_first(by_attack)}, so its corruption and the "
            "regret are NaN: it asked for a model that is no MDP, or for a move beyond its reach"
        )


def _first(broken: xr.DataArray) -> str:
    """The earliest record at which a run is broken, with its cell and seed, and how many are."""
    by_time = broken.transpose("episode", ..., "seed")
    place = np.unravel_index(by_time.values.argmax(), by_time.shape)
    first, runs = by_time[place], broken.any("episode")
    cell = ", ".join(f"{axis} {label_of(first[axis].item())}" for axis in by_time.dims[1:])
    return (
        f"by episode {first.episode.item():,.0f} ({cell}; "
        f"{int(runs.sum()):,} of {runs.size:,} runs in all)"
    )
