"""An accelerator's way of playing a sweep, forced on a CPU, against the CPU's own."""

import dataclasses
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxcorrl as jc
from jaxcorrl.base.devices import backend, paths_for
from jaxcorrl.numerics.batching import plain_vmap, plain_vmap_is_on
from jaxcorrl.sweeps import checkpoints, folder, pools, programs, runner, shelf, tiles
from jaxcorrl.sweeps.planning import Planner
from jaxcorrl.sweeps.sweep import prepare
from jaxcorrl.sweeps.watching import Watcher

BUDGETS = {"adversary.reward_budget": [0, 2.5, 7, 20]}
SMALL = {"mdp": "bandit", "learners": ["ucb"], "adversary": "flip", "episodes": 100, "seeds": 3}
SMALL |= {"records": [10, 40, 100], "sweep": BUDGETS}


@pytest.fixture
def jobs(monkeypatch):
    """Every job that is begun. Each plays 20 episodes, or to the next leap's record."""
    begun = []

    def play(job):
        begun.append(job)
        return tiles.play(dataclasses.replace(job, seconds=1e-9, stride=20))

    monkeypatch.setattr(pools, "play", play)
    return begun


@pytest.fixture(scope="module")
def on_cpu():
    with paths_for("cpu"):
        return jc.sweep(**SMALL)


def on_gpu(**changes):
    with paths_for("gpu"):
        return jc.sweep(**SMALL | changes)


def planned(platform="gpu", workers=1, **changes):
    """The batches for each machine."""
    with paths_for(platform), pools.local_pool() as pool:
        pool = dataclasses.replace(pool, workers=lambda: dict.fromkeys(range(workers), 1))
        planner = Planner(prepare(None, SMALL | changes), None, Watcher())
        return planner, planner.plan(pool, 0, {})


def assert_same(found, expected):
    xr.testing.assert_allclose(found, expected, rtol=1e-5)
    assert float(found.regret.isel(episode=-1).std("seed").max()) > 0


@pytest.mark.parametrize("engine", ["scan", "leap"])
def test_cells_that_share_a_batch_keep_their_numbers(engine, jobs):
    """The model, the learner and the attack all differ, and phases and budgets end apart."""
    fields = {"mdp": "riverswim:states=2,horizon=2", "learners": ["ucbvi-phased"], "engine": engine}
    fields["sweep"] = {
        "mdp.small_reward": [0.1, 0.3],
        "learner.growth": [0.2, 1],
        "adversary.reward_budget": [2.5, 40],
    }
    together = on_gpu(**fields)
    assert {len(job.tiles) for job in jobs} == {8}
    assert {job.signature.backend for job in jobs} == {"gpu"}
    with paths_for("cpu"):
        assert_same(together, jc.sweep(**SMALL | fields))
    assert len(np.unique(together.regret.isel(episode=-1).sum("seed"))) == 8


def test_a_grid_is_one_batch_with_one_copy_of_its_model():
    grid = {"adversary.reward_budget": range(100)}
    planner, plan = planned(mdp="random:states=40", learners=["uniform"], seeds=256, sweep=grid)
    [[batch]] = plan.values()
    assert (len(batch.tiles), batch.shape.seeds) == (100, 25_600)
    program = programs.program_for(planner.cells[batch.tiles[0].cell].signature, batch.shape)
    text = str(program.traced()["advance"].jaxpr)
    assert "[40,2,40]" in text
    assert "100,40,2,40]" not in text
    assert "25600,40,2,40]" not in text


def test_a_gpus_program_is_repeatable_unless_the_user_says_otherwise(jobs, monkeypatch):
    on_gpu()
    program = programs.program_for(jobs[0].signature, jobs[0].shape)
    assert program.compiler_options["xla_gpu_exclude_nondeterministic_ops"]
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_exclude_nondeterministic_ops=false")
    assert not program.compiler_options


def test_each_worker_gets_a_batch():
    [batches] = planned(workers=3, seeds=30)[1].values()
    assert [sum(tile.count for tile in batch.tiles) for batch in batches] == [40, 40, 40]


def test_batches_fit_a_stated_memory_which_is_no_part_of_the_experiment(on_cpu, jobs, tmp_path):
    """By the compiler's own account, and with not many more batches than that needs."""
    found = on_gpu(seeds=100, memory="200kB", out=tmp_path)
    assert_same(found.isel(seed=range(3)), on_cpu)
    [(signature, shape)] = {(job.signature, job.shape) for job in jobs}
    use = programs.program_for(signature, shape).compiled("advance").memory_analysis()
    used = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
    assert shape.seeds < 400
    assert 200_000 / 4 < used < 200_000
    jobs.clear()
    xr.testing.assert_identical(on_gpu(seeds=100, out=tmp_path), found)
    assert not jobs


@pytest.mark.parametrize(
    ("typed", "size"), [("40GB", 4e10), (" 1.5 GiB", 1.5 * 2**30), ("2g", 2e9), ("4e9", 4e9)]
)
def test_a_memory_is_read_with_its_unit(typed, size):
    assert prepare(None, {"mdp": "bandit", "memory": typed}).experiment.memory == size


def exhausting(monkeypatch, is_too_much):
    advance = programs.Program.advance

    def limited(program, players, states, stops):
        if is_too_much(program.shape.seeds, stops[-1]):
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 1 GB")
        return advance(program, players, states, stops)

    monkeypatch.setattr(programs.Program, "advance", limited)


def test_a_batch_that_runs_out_of_memory_is_split_and_loses_nothing(
    on_cpu, jobs, monkeypatch, tmp_path
):
    """Rows go first and then seeds, and the parts outlive the sweep's next failure."""
    with monkeypatch.context() as device:
        exhausting(device, lambda seeds, stop: seeds > 2 and stop > 40)
        play = pools.play

        def stop(job):
            if job.shape.size == 2:
                raise KeyboardInterrupt
            return play(job)

        device.setattr(pools, "play", stop)
        with pytest.raises(KeyboardInterrupt):
            on_gpu(out=tmp_path)
    steps = [(job.shape.seeds, job.tiles[0].played) for job in jobs]
    assert steps == [(12, 0), (12, 20), (12, 40), (6, 40), (3, 40)]
    jobs.clear()
    exhausting(monkeypatch, lambda seeds, stop: seeds > 2)
    assert_same(on_gpu(out=tmp_path, tile=3), on_cpu)
    assert {tile.size for tile in jobs[0].tiles} == {2}
    assert min(job.tiles[0].played for job in jobs) == 40
    assert jobs[0].ticket.sweep not in shelf._shelves


def test_one_seed_that_runs_out_of_memory_is_named(monkeypatch):
    exhausting(monkeypatch, lambda *_: True)
    with pytest.raises(jc.InputError, match=r"RESOURCE_EXHAUSTED.*reward_budget=0\)"):
        on_gpu(seeds=1, tile=1)


def test_an_interrupted_batch_goes_on_in_the_same_program(jobs, monkeypatch, tmp_path):
    """Its states leave the device only then, and one tile's file is lost."""
    unbroken, play = on_gpu(), pools.play
    assert [job.players is None for job in jobs] == [False, True, True, True, True]
    assert not any(job.returns_states for job in jobs)

    def stop(job):
        if job.tiles[0].played == 60:
            raise KeyboardInterrupt
        return play(job)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "_LEAST_SECONDS_BETWEEN_SAVES", 1e9)
        patch.setattr(pools, "play", stop)
        with pytest.raises(KeyboardInterrupt):
            on_gpu(out=tmp_path)
    checkpoints.files_in(tmp_path / folder.CHECKPOINT)[0].unlink()
    shape = jobs[0].shape
    jobs.clear()
    xr.testing.assert_identical(on_gpu(out=tmp_path), unbroken)
    begun = {job.tiles[0].played: len(job.tiles) for job in jobs if job.players}
    assert begun == {0: 1, 60: 3}
    assert {job.shape for job in jobs} == {shape}


def test_a_cpus_folder_takes_more_seeds_in_one_batch(jobs, tmp_path):
    with paths_for("cpu"):
        jc.sweep(**SMALL, out=tmp_path)
        expected = jc.sweep(**SMALL | {"seeds": 6, "tile": 3})
    jobs.clear()
    assert_same(on_gpu(seeds=6, out=tmp_path), expected)
    assert {tuple(tile.first for tile in job.tiles) for job in jobs} == {(3, 3, 3, 3)}


class Touchy(jc.learners.Uniform):
    limit: float = 0

    def act(self, state, key):
        def fail(limit):
            if np.any(np.asarray(limit) == 4):
                raise KeyError("my mistake")

        jax.debug.callback(fail, jnp.asarray(self.limit))
        return super().act(state, key)


def test_the_cell_that_fails_is_found_among_those_of_its_batch():
    with pytest.raises(jc.InputError, match=r"(?s)my mistake.*\(Touchy[^,]*, learner_limit=4\)"):
        on_gpu(learners=[Touchy], adversary="none", seeds=1, sweep={"learner.limit": range(7)})


def test_three_devices_share_the_cells_evenly(on_cpu, tmp_path):
    code = (
        "import sys, jaxcorrl; from jaxcorrl.sweeps import pools, tiles\n"
        "pools.play = lambda job: print(job.shape.devices, len(job.tiles)) or tiles.play(job)\n"
        f"jaxcorrl.sweep(**{SMALL}).to_netcdf(sys.argv[1])"
    )
    forced = {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu", "JAXCORRL_PATHS_FOR": "gpu"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "found.nc"], env=os.environ | forced, text=True
    )
    assert set(printed.splitlines()) == {"3 12"}
    assert_same(xr.load_dataset(tmp_path / "found.nc"), on_cpu)


def test_the_keys_are_threefry_whatever_the_default(on_cpu):
    programs._programs.cache_clear()
    jax.config.update("jax_default_prng_impl", "rbg")  # for the sweep's threads too
    try:
        assert_same(on_gpu(), on_cpu)
    finally:
        jax.config.update("jax_default_prng_impl", "threefry2x32")


SEEN = []


class Observer(jc.learners.Uniform):
    def act(self, state, key):
        SEEN.append((backend(), plain_vmap_is_on()))
        return super().act(state, key)


def test_the_callers_contexts_reach_the_threads_and_have_programs_of_their_own(monkeypatch):
    monkeypatch.setattr("jaxcorrl.sweeps.memory.batch_bytes", lambda *_: 1)  # which would trace
    monkeypatch.setattr("jaxcorrl.sweeps.identity.fingerprint", lambda _: "unchanged")
    for platform, plain in (("cpu", False), ("cpu", True), ("gpu", True)):
        SEEN.clear()
        with paths_for(platform), plain_vmap(plain):
            jc.sweep(mdp="bandit", learners=[Observer], episodes=1, seeds=1)
        assert set(SEEN) == {(platform, plain)}


def test_a_tpus_host_plays_what_needs_float64(monkeypatch):
    monkeypatch.setattr("jaxcorrl.sweeps.memory.batch_bytes", lambda *_: 1)
    planner, plan = planned(
        "tpu",
        learners=["ucb", "ftrl-known", "ucbvi-phased"],
        episodes=1e6,
        adversary="none",
        sweep={},
    )
    places = {
        (cell.label, cell.signature.engine, cell.signature.backend, batch.shape.on_host)
        for batches in plan.values()
        for batch in batches
        for cell in [planner.cells[batch.tiles[0].cell]]
    }
    assert places == {
        ("ucb", "scan", "tpu", False),
        ("ftrl-known", "scan", "cpu", True),
        ("ucbvi-phased", "leap", "cpu", True),
    }
