"""What a sweep costs as it grows, on all cores: 3 learners and 8 budgets.

    python scripts/benchmark_sweeps.py

Times are taken after a first sweep has compiled each learner.
"""

import resource
import tempfile
import time

import jaxcorrl as jc
from jaxcorrl.sweeps import checkpoints

GRID = {
    "mdp": "riverswim:states=3,small_reward=0.1",
    "horizon": 4,
    "learners": ["ucbvi", "barbar-rl", "barbar-rl-cover"],
    "adversary": "flip",
    "episodes": 2000,
    "sweep": {"adversary.reward_budget": [0, 10, 30, 100, 300, 1000, 3000, 10_000]},
}


def seconds(**changes: object) -> float:
    began = time.perf_counter()
    jc.sweep(**GRID, **changes)
    return time.perf_counter() - began


def main() -> None:
    saving, save = [], checkpoints.Checkpoints.save

    def timed_save(*arguments: object) -> None:
        began = time.perf_counter()
        save(*arguments)
        saving.append(time.perf_counter() - began)

    checkpoints.Checkpoints.save = timed_save
    print(f"512 seeds, with compilation: {seconds(seeds=512):.1f} s")
    print(f"512 seeds: {seconds(seeds=512):.1f} s")
    with tempfile.TemporaryDirectory() as out:
        print(f"5,120 seeds, with a folder: {seconds(seeds=5120, out=out):.1f} s")
    print(f"Of that, writing checkpoints: {sum(saving):.2f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main()
