"""Time rlberry's UCBVI, in rlberry's own environment. It reads a job, and prints times, as JSON."""

import json
import sys
import time

import numpy as np
from rlberry.envs import FiniteMDP
from rlberry_scool.agents import UCBVIAgent


def seconds_for(job: dict, episodes: int) -> float:
    transitions = np.array(job["transitions"])
    transitions /= transitions.sum(-1, keepdims=True)
    start = np.array(job["start"]) / np.sum(job["start"])
    agent = UCBVIAgent(
        FiniteMDP(np.array(job["rewards"]), transitions, start), horizon=job["horizon"]
    )
    began = time.perf_counter()
    agent.fit(episodes)
    return time.perf_counter() - began


if __name__ == "__main__":
    job = json.load(sys.stdin)
    times = [seconds_for(job, job["episodes"]) for _ in range(job["repeats"])]
    print(json.dumps({"times": times}))
