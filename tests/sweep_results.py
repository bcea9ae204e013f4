"""Results in the form of a sweep's, made without playing."""

import numpy as np
import xarray as xr

BUDGET = "adversary.reward_budget"
ODD = ["$5 & $6", "_top_1%", "[a]\\b<#--c"]
LIKE_NUMBERS = ["1e5", "007", "1.50"]


def two_learners(first, second):
    """Results of one record, from values [cases, seeds] for the learners a and b."""
    values = np.stack(np.broadcast_arrays(np.atleast_2d(first), second))
    return xr.DataArray(values, {"learner": ["a", "b"]}, ("learner", "case", "seed"))


def made_up(learners=("ucb", "uniform"), seeds=8):
    """Most of the spread is the seed's own, as if all cells shared its luck."""
    axes = {
        "mdp": ["river", "lake"],
        "learner": list(learners),
        "adversary_reward_budget": [100, 0, 1000],
        "seed": np.arange(seeds),
        "episode": [10.0, 100, 1000, 10_000],
    }
    rng, shape = np.random.default_rng(0), [len(each) for each in axes.values()]
    steps = rng.uniform(1, 30, (*shape[:3], 1, 4)) + rng.uniform(0, 30, (seeds, 1))
    regret = xr.DataArray((steps + rng.uniform(size=shape)).cumsum(-1), axes)
    cells = xr.zeros_like(regret.isel(seed=0, episode=0, drop=True))
    spent = 0 * regret + regret.adversary_reward_budget
    return xr.Dataset(
        {
            "regret": regret,
            "my_cost": regret.copy(data=rng.normal(size=shape)),
            "reward_corruption": spent,
            "transition_corruption": 0 * spent,
            "corrupted_episodes": spent / 4,
            "policy_set_gap": cells,
            "engine": xr.full_like(cells, "scan", object),
        }
    )
