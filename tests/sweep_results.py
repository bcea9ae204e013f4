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


MODELS = [
    "riverswim:states=6,horizon=20",
    "combination-lock:states=8,actions=3,horizon=12,seed=4",
    "random:states=5,actions=3,horizon=4,seed=1",
    "random:states=5,actions=3,horizon=4,seed=2",
    "data/hospital/sepsis_treatment_with_750_states_and_25_doses.csv:horizon=20",
    "FrozenLake-v1:map_name=8x8,is_slippery=true,horizon=100",
    "a model whose label was written as a whole sentence by its user",
]
LEARNERS = [
    *("barbar-rl", "ucbvi", "ucbvi:scale=10", "scout", "cobe", "crane", "psrl", "q-learning"),
    "barbar-rl:policies=stationary,preset=practical,scale=0.125",
    "my_learners/cautious.py:VeryCautiousOptimist",
    *(f"epsilon-greedy:scale={scale}" for scale in range(1, 7)),
]


def shaped(models, learners, budgets, episodes=10_000):
    """Regret like a real sweep's: a square root, and a multiple of the corruption spent."""
    axes = {"mdp": models, "learner": learners, "adversary_reward_budget": budgets}
    axes |= {"seed": np.arange(8), "episode": np.unique(np.geomspace(1, episodes, 40).round())}
    zeros = xr.DataArray(np.zeros([len(each) for each in axes.values()]), axes)
    rng = np.random.default_rng(0)

    def drawn(low, high, *over):
        return xr.DataArray(rng.uniform(low, high, [len(axes[x]) for x in over]), dims=over)

    wanted = zeros + zeros.episode * drawn(0.2, 0.5, "learner") * drawn(0.8, 1.2, "seed")
    spent = np.minimum(wanted, zeros.adversary_reward_budget)
    clean = zeros.episode**0.5 * drawn(1, 9, "mdp", "learner") * drawn(0.7, 1.3, "learner", "seed")
    return xr.Dataset(
        {
            "regret": spent * drawn(0.1, 0.6, "learner") * drawn(0.8, 1.2, "mdp", "seed") + clean,
            "reward_corruption": spent,
            "transition_corruption": zeros,
            "corrupted_episodes": np.ceil(spent),
        }
    )
