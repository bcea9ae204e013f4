"""Time gymnax's FrozenLake, in gymnax's own environment. It reads a job, and prints times, as JSON.

It calls `step_env`, which spares gymnax the reset that `step` computes at every step.
"""

import json
import sys
import time

import gymnax
import jax
import jax.numpy as jnp


def main(job: dict) -> dict:
    lake, parameters = gymnax.make("FrozenLake-misc")

    def episode(key: jax.Array, policy: jax.Array) -> jax.Array:
        def step(carry: tuple, inputs: tuple) -> tuple[tuple, jax.Array]:
            (state, over), (key, choices) = carry, inputs
            _, state, reward, ended, _ = lake.step_env(
                key, state, choices[state.position], parameters
            )
            return (state, over | ended), jnp.where(over, 0, reward)

        first = lake.reset_env(key, parameters)[1], False
        return jax.lax.scan(step, first, (jax.random.split(key, len(policy)), policy))[1].sum()

    keys, policy = jax.random.split(jax.random.key(0), job["seeds"]), jnp.array(job["policy"])
    began = time.perf_counter()
    program = jax.jit(jax.vmap(episode, (0, None))).lower(keys, policy).compile()
    compile_seconds, times = time.perf_counter() - began, []
    for _ in range(job["repeats"]):
        began = time.perf_counter()
        for _ in range(job["calls"]):
            returns = program(keys, policy).block_until_ready()
        times.append(time.perf_counter() - began)
    return {"times": times, "compile_seconds": compile_seconds, "mean": float(returns.mean())}


if __name__ == "__main__":
    print(json.dumps(main(json.load(sys.stdin))))
