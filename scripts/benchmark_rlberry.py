"""Time rlberry's UCBVI for `benchmark.py`. It runs in rlberry's own environment.

It reads a model as JSON on standard input, and prints the seconds that each repeat took.
"""

import json
import sys
import time

import numpy as np
from rlberry.envs import FiniteMDP
from rlberry_scool.agents import UCBVIAgent


def seconds_for(job: dict, episodes: int) -> float:
    transitions = np.array(job["transitions"])
    transitions /= transitions.sum(-1, keepdims=True)
    agent = UCBVIAgent(FiniteMDP(np.array(job["rewards"]), transitions), horizon=job["horizon"])
    began = time.perf_counter()
    agent.fit(episodes)
    return time.perf_counter() - began


if __name__ == "__main__":
    job = json.load(sys.stdin)
    first = seconds_for(job, 1)
    times = [seconds_for(job, job["episodes"]) for _ in range(job["repeats"])]
    print(json.dumps({"first": first, "times": times}))
