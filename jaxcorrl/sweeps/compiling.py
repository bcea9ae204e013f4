"""Compiling a traced program, or loading it from the disk if any process has compiled it before.

A program is known by its whole text, so nothing that changes what it computes can go unseen.
JAX's own cache does the same, but only a global setting turns it on.
"""

import contextlib
import hashlib
import os
from pathlib import Path

import jax
import jaxlib
import platformdirs
from jax.experimental import serialize_executable
from jaxlib.xla_client import get_topology_for_devices

from jaxcorrl.base.devices import compiler_options
from jaxcorrl.engines.tracing import inputs_read

MAX_BYTES = 2**30
_SUFFIX = ".jaxcorrl-program"
_CHECKSUM_BYTES = 32


def compile_once(traced: jax.stages.Traced, devices: list[jax.Device]) -> jax.stages.Compiled:
    """Whatever goes wrong with the cache costs only a compilation."""
    lowered, options = traced.lower(), compiler_options(devices[0])
    folder = _folder()
    # The text does not say which function a callback calls.
    if folder is None or "callback" in (text := lowered.as_text()):
        return lowered.compile(options)
    path = None
    with contextlib.suppress(Exception):
        # The text leaves out the arguments that are not read, and does not say which those were.
        key = repr((text, inputs_read(traced.jaxpr), options, _compiler_for(devices)))
        path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}{_SUFFIX}"
        return serialize_executable.deserialize_and_load(
            _read(path), lowered.in_tree, lowered.out_tree, devices[0].client, devices
        )
    compiled = lowered.compile(options)
    if path is not None:
        with contextlib.suppress(Exception):
            _write(path, serialize_executable.serialize(compiled)[0])
    return compiled


def _folder() -> Path | None:
    """None if the user has turned JAX's cache off, or has turned it on and so needs no other."""
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return None
    chosen = os.environ.get("JAXCORRL_CACHE_DIR") or platformdirs.user_cache_dir("jaxcorrl")
    return Path(os.path.expanduser(chosen))


def _compiler_for(devices: list[jax.Device]) -> object:
    """All that the code depends on beside the text. A topology names a CPU's instructions."""
    return (
        (jax.__version__, jaxlib.__version__, devices[0].client.platform_version),
        (devices, get_topology_for_devices(devices).fingerprint()),
        [os.environ.get(name) for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")],
        sorted(jax.config.values.items()),
    )


def _read(path: Path) -> bytes:
    content = path.read_bytes()
    checksum, program = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, program):
        raise ValueError(f"{path} is damaged, or another process is still writing it")
    with contextlib.suppress(OSError):  # A folder that cannot be written is still read.
        path.touch()
    return program


def _write(path: Path, program: bytes) -> None:
    """Store it, and delete those that were last used longest ago, until the rest fit."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.write_bytes(_checksum(path, program) + program)
    files = [(each.stat(), each) for each in path.parent.glob(f"*{_SUFFIX}")]
    total = 0
    for status, each in sorted(files, key=lambda file: -file[0].st_mtime):
        if (total := total + status.st_size) > MAX_BYTES:
            each.unlink(missing_ok=True)


def _checksum(path: Path, program: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + program).digest()
