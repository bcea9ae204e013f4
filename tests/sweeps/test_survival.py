"""The same numbers, however a sweep is stopped, damaged or spread out."""

import dataclasses
import errno
import os
import random
import signal
import subprocess
import sys
import time

import distributed
import numpy as np
import pytest
import xarray as xr

import jaxcorrl as jc
from jaxcorrl.sweeps import pools, store, tiles

pytestmark = [pytest.mark.optimised, pytest.mark.slow]

EXPERIMENT = """
mdp = "riverswim:states=2"
horizon = 2
learners = ["ucbvi"]
adversary = "flip"
episodes = 60_000
seeds = 20
tile = 8
records = 20
sweep.adversary.reward_budget = [10, 500]
"""
# The command, noting each short job and saving after it. It can die in the middle of a write.
# Each note is one system call, so that threads cannot mix theirs.
HASTY = """
import dataclasses, os, signal, sys, time
import numpy as np
from jaxcorrl import cli
from jaxcorrl.sweeps import tiles

def play(job, is_stopped, play=tiles.play):
    for tile in job.tiles:
        os.write(1, f"job {tile.cell} {tile.first} {tile.played}{os.linesep}".encode())
    time.sleep(0.02)
    return play(dataclasses.replace(job, seconds=1e-9, stride=2000), is_stopped)

def die_writing(path, **arrays):
    path.write_bytes(b"PK half a file")
    os.kill(os.getpid(), signal.SIGKILL)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
tiles.play = play
if sys.argv.pop() == "die":
    np.savez = die_writing
cli.main()
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("experiment") / "experiment.toml"
    path.write_text(EXPERIMENT)
    return path


@pytest.fixture
def unbroken(file):
    return jc.sweep(file, out=file.parent / "unbroken")


def launch(file, out, fate="live", **environment):
    return subprocess.Popen(
        [sys.executable, "-c", HASTY, "run", file, "--out", out, fate],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def jobs_of(process, count):
    """Wait for so many jobs, and give each one's tile and first episode."""
    lines = (line.split() for line in process.stdout if line.startswith("job "))
    return [((x[1], x[2]), float(x[3])) for _, x in zip(range(count), lines, strict=False)]


def saved_in(out):
    names = (path.stem.split("-") for path in out.glob("checkpoint/*.npz"))
    return dict(sorted(((name[0], name[1]), float(name[4])) for name in names))


def test_five_kills_and_a_ctrl_c_change_nothing_and_redo_nothing(file, unbroken, tmp_path):
    def stops():
        yield from ("kill", "kill", "die", "kill", "ctrl-c", "kill")
        # The last run must meet a finished tile, and the threads decide how soon there is one.
        while max(saved_in(tmp_path).values()) < 60_000:
            yield "kill"
        yield "finish"

    chance = random.Random(0)
    for stop in stops():
        before = saved_in(tmp_path)
        with launch(file, tmp_path, stop) as process:
            jobs = jobs_of(process, chance.randint(8, 24) if stop in ("kill", "ctrl-c") else 9999)
            time.sleep(chance.random() / 50)
            if stop in ("kill", "ctrl-c"):
                process.send_signal(signal.SIGKILL if stop == "kill" else signal.SIGINT)
            errors = process.communicate()[1]
        assert process.returncode == {"ctrl-c": 130, "finish": 0}.get(stop, -signal.SIGKILL), errors
        assert "Traceback" not in errors
        assert ("run the same command again" in errors) == (stop == "ctrl-c")
        assert jobs
        assert all(played >= before.get(tile, 0) for tile, played in jobs)
    assert max(before.values()) == 60_000
    xr.testing.assert_identical(jc.load(tmp_path), unbroken)
    assert {path.name for path in tmp_path.iterdir()} == set(store.FILES)


def test_a_full_disk_and_a_truncated_checkpoint_lose_no_finished_work(
    file, unbroken, tmp_path, command, monkeypatch
):
    save, played = np.savez, []

    def fill_up(path, **arrays):
        if len(played) > 50:  # half-way through the third tile
            path.write_bytes(b"PK")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(path, **arrays)

    def play(job, _, play=tiles.play):
        played.append(((job.tiles[0].cell, str(job.tiles[0].first)), job.tiles[0].played))
        return play(dataclasses.replace(job, seconds=1e-9, stride=3000))

    monkeypatch.setattr(tiles, "play", play)
    monkeypatch.setattr(pools, "cpu_threads", lambda: 1)
    with monkeypatch.context() as disk:
        disk.setattr(np, "savez", fill_up)
        status, _, errors = command(f"run {file} --out .")
    assert status == 1
    assert "make room and run the same command again" in errors

    unfinished = {tile: at for tile, at in saved_in(tmp_path).items() if at < 60_000}
    (cell, first), furthest = max(unfinished.items(), key=lambda pair: pair[1])
    [newest] = (tmp_path / store.CHECKPOINT).glob(f"{cell}-{first}-*-{furthest:.0f}.npz")
    os.truncate(newest, newest.stat().st_size // 2)
    finished = saved_in(tmp_path).keys() - unfinished.keys()
    played.clear()
    status, _, errors = command(f"run {file} --out .")
    assert status == 0
    assert "was damaged" in errors
    assert finished
    assert not finished & {tile for tile, _ in played}
    assert 0 < min(at for tile, at in played if tile == (cell, first)) < furthest
    xr.testing.assert_identical(jc.load(tmp_path), unbroken)


def test_four_simulated_devices_give_the_same_numbers(file, unbroken, tmp_path):
    code = "import sys, jax, jaxcorrl; assert jax.device_count() == 4; jaxcorrl.sweep(sys.argv[1], out=sys.argv[2])"  # noqa: E501
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code, file, tmp_path], env=four, check=True)
    if unbroken.attrs["device"] == "cpu":
        xr.testing.assert_identical(jc.load(tmp_path), unbroken)
    xr.testing.assert_allclose(jc.load(tmp_path).optimal_value, unbroken.optimal_value)


def test_a_dask_cluster_gives_the_same_numbers_though_a_worker_is_killed(
    file, unbroken, tmp_path, monkeypatch
):
    """Only the job that was lost is played again."""
    (tmp_path / "mine.py").write_text(
        "import os, jaxcorrl as jc\nclass Mine(jc.learners.UCBVI):\n"
        "    def diagnostics(self, state):\n"
        "        return {'scale': self.delta * int(os.environ.get('SCALE', 1))}\n"
    )

    class Assassin(distributed.WorkerPlugin):
        """The first worker to begin its fifth job dies in it."""

        begun = 0

        def transition(self, key, start, finish, **_):
            self.begun += finish == "executing" and "play" in key
            if self.begun == 5 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)

    play, begun = pools.DaskPool.play, []

    def play_a_tenth(pool, worker, job):
        begun.append((job.tiles[0].cell, job.tiles[0].first, job.tiles[0].played))
        return play(pool, worker, dataclasses.replace(job, seconds=1e-9, stride=6000))

    monkeypatch.setattr(pools.DaskPool, "play", play_a_tenth)
    with pools.local_cluster(2) as client:
        info = client.scheduler_info()
        assert all("//127.0.0.1:" in address for address in (info["address"], *info["workers"]))
        assert len(info["workers"]) == 2
        client.register_plugin(Assassin())
        found = jc.sweep(file, learners=[f"{tmp_path}/mine.py:Mine"], client=client)
        monkeypatch.setenv("SCALE", "2")  # The workers do not have it.
        with pytest.raises(jc.InputError, match="computes something else on a worker"):
            jc.sweep(file, learners=[f"{tmp_path}/mine.py:Mine"], client=client)
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(found.regret, unbroken.regret)
    assert len(set(begun)) == len(begun)
