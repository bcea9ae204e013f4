"""The compiled programs that commands keep for each other."""

import contextlib
import os
import re
import zlib
from pathlib import Path

import jax
import platformdirs

_CACHE_BYTES = 2**30
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(.+?)': (\w+)")


def keep_compilations() -> None:
    """Let later commands, and a local cluster's workers, reuse what this one compiles."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        settings = {
            "jax_compilation_cache_dir": platformdirs.user_cache_dir("jaxcorrl"),
            "jax_compilation_cache_max_size": _CACHE_BYTES,
            "jax_persistent_cache_min_compile_time_secs": 0.2,
        }
        for name, value in settings.items():
            jax.config.update(name, value)
            os.environ[name.upper()] = str(value)


def discard_damaged(warning: str) -> bool:
    """If JAX warns that it cannot read an entry, delete that, and say whether any was deleted.

    JAX then compiles the program, and stores it only if its place is free. The warning names
    the program but not the entry.
    """
    if not (found := _UNREADABLE.match(warning)):
        return False
    entries = list(Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{found[1]}-*-cache"))
    damaged = [entry for entry in entries if not _unpacks(entry)]
    if not damaged and found[2].endswith("RuntimeError"):  # It unpacks, but XLA cannot load it.
        damaged = entries
    for entry in damaged:
        with contextlib.suppress(OSError):
            entry.unlink()
    return any(not entry.exists() for entry in damaged)


def _unpacks(entry: Path) -> bool:
    try:
        zlib.decompress(entry.read_bytes())
    except (OSError, zlib.error):
        return False
    return True
