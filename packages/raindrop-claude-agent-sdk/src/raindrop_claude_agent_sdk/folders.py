"""Private folders for the CLI's log. Each is locked while its process lives, so the next run can tell a leftover.

A process id would not do: ids are reused, and containers that share /dev/shm do not see each other's.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_MEMORY = "/dev/shm"
_PREFIX = "raindrop-claude-"
_QUIET_SECONDS = 24 * 3600


def create() -> tuple[Path, Callable[[], None]]:
    """A folder, in memory where there is such a place, and the function that removes it."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_MEMORY if os.access(_MEMORY, os.W_OK) else None))
    owner = os.getpid()
    held = ExitStack()
    with suppress(OSError):
        _lock(folder, held, wait=True)
        for other in folder.parent.glob(_PREFIX + "*"):
            with suppress(OSError):  # The folder is in use, is another user's, or has gone meanwhile.
                _clear(other)

    def remove() -> None:
        with held:
            if os.getpid() == owner:
                shutil.rmtree(folder, ignore_errors=True)

    return folder, remove


def _lock(folder: Path, held: ExitStack, *, wait: bool) -> int:
    """Lock a folder of ours until `held` is closed, and return its descriptor.

    Raises `OSError` if that cannot be done.
    """
    if sys.platform == "win32":
        raise OSError("a folder cannot be locked")
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    held.callback(os.close, handle)
    if os.fstat(handle).st_uid != os.geteuid():
        raise PermissionError(folder)
    fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    return handle


def _clear(folder: Path) -> None:
    """Empty a folder that an ended process left behind, and remove it once nothing has written to it for a day."""
    with ExitStack() as held:
        handle = _lock(folder, held, wait=False)
        quiet = time.time() - os.fstat(handle).st_mtime > _QUIET_SECONDS
        for name in os.listdir(handle):
            os.unlink(name, dir_fd=handle)
        # A CLI may outlive its host, and would make a missing folder again, readable by everyone.
        if quiet:
            folder.rmdir()
