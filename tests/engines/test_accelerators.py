"""What can be shown about GPUs and TPUs without one: the programs that they would be given."""

import re

import jax
import numpy as np
import pytest
from support import keys, make, river, run_seeds

import jaxcorrl as jc
from jaxcorrl.engines import replanning


def lowered_text(monkeypatch, platform, learner, engine):
    backend = "gpu" if platform == "cuda" else platform
    monkeypatch.setattr(jax, "default_backend", lambda: backend)

    def one_seed(key, mdp, attack):
        return jc.simulate(key, mdp, learner, attack, episodes=1000, engine=engine)

    program = jax.jit(jax.vmap(one_seed, (0, None, None)))
    arguments = keys(512), river(), jc.adversaries.ObservationFree()
    # Export itself refuses a host callback, and any custom call that is not known to be stable.
    # The context keeps JAX from reusing what an earlier test traced for the CPU.
    with jc.testing.paths_for(backend):
        return jax.export.export(program, platforms=[platform])(*arguments).mlir_module()


def has_float64(text):
    return bool(re.search(r"[<x]f64>", text))


@pytest.mark.parametrize("platform", [pytest.param("cuda", marks=pytest.mark.slow), "tpu"])
@pytest.mark.parametrize("learner", ["ucbvi", pytest.param("barbar-rl", marks=pytest.mark.slow)])
def test_the_scan_engine_stays_on_the_device_in_float32(monkeypatch, platform, learner):
    text = lowered_text(monkeypatch, platform, make("learner", learner), "scan")
    assert "stablehlo.while" in text
    assert not re.search("custom_call @\\w*callback|infeed|outfeed", text)
    assert not has_float64(text)


@pytest.mark.slow
def test_the_leap_engine_lowers_for_cuda_and_declines_a_tpu(monkeypatch):
    assert has_float64(lowered_text(monkeypatch, "cuda", jc.learners.BarbarRL(), "leap"))
    with pytest.raises(ValueError, match="TPU"):
        lowered_text(monkeypatch, "tpu", jc.learners.BarbarRL(), "leap")


def test_a_host_callback_would_be_noticed(monkeypatch):
    class Chatty(jc.learners.Uniform):
        def update(self, state, trajectory, key):
            jax.debug.callback(print, trajectory.rewards)
            return state

    with pytest.raises((ValueError, NotImplementedError), match=r"lowering platform|callback"):
        lowered_text(monkeypatch, "cuda", Chatty(), "scan")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ucbvi", "barbar-rl:policies=stationary", "barbar-rl-cover"])
def test_an_accelerators_paths_give_a_cpus_numbers(name, monkeypatch):
    """Batches of 3 plans for 8 seeds: some trips are full, and some padded."""
    arguments = river(), make("learner", name), jc.adversaries.Flip(stop=40), 8, (45, 700)
    expected, sizes = run_seeds(*arguments), []
    monkeypatch.setattr(replanning, "batch_size", lambda players: sizes.append(3) or 3)
    with jc.testing.paths_for("gpu"):
        found = run_seeds(*arguments)
    assert bool(sizes) == (name != "ucbvi")
    assert np.ptp(expected.regret[:, -1]) > 0
    np.testing.assert_allclose(found.regret, expected.regret, rtol=1e-5)


@pytest.mark.slow
def test_plans_are_batched_on_an_accelerator_as_far_as_their_memory_goes():
    def size(seeds):
        run = jax.eval_shape(
            lambda: run_seeds(river(), jc.learners.BarbarRLCover(), None, seeds, (9,))
        )
        return replanning.batch_size(run.state.player)

    assert size(1000) == 1
    with jc.testing.paths_for("gpu"):
        assert size(1000) == 1000
        assert 1000 < size(10**6) < 10**6
