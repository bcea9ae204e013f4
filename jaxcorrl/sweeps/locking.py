"""Keeping a folder to one process."""

import contextlib
import errno
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from jaxcorrl.base.errors import InputError
from jaxcorrl.base.files import PARTIAL_PREFIX

_MARKER = ".running"
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, keep other processes out, and clear away half-written files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = _acquire(folder)
    except filelock.Timeout as error:
        by_marker = error.lock_file.endswith(_MARKER)
        raise InputError(
            f"another process is running in {folder}; wait, or choose another --out"
            + f"; if it has died, delete {error.lock_file}" * by_marker
        ) from None
    except OSError as error:
        raise InputError(f"cannot write to --out {folder}: {error.strerror}") from error
    try:
        for pattern in (f"{PARTIAL_PREFIX}*", f"checkpoint/{PARTIAL_PREFIX}*"):
            for left_over in folder.glob(pattern):
                shutil.rmtree(left_over)
        yield
    finally:
        lock.release()


def _acquire(folder: Path) -> filelock.BaseFileLock:
    """The system's lock ends when its process does. Where there is none, a marker file serves."""
    lock: filelock.BaseFileLock
    try:
        lock = filelock.FileLock(folder / ".lock", blocking=False, fallback_to_soft=False)
        lock.acquire()
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_FLOCK:
            raise
        # The wait gives filelock time to clear the marker of a dead process on this machine.
        lock = filelock.SoftFileLock(folder / _MARKER, timeout=0.5)
        lock.acquire()
    return lock
