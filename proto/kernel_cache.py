"""Keeping numba's cache true to the source."""

from contextlib import suppress
from pathlib import Path


def drop_stale(package: Path) -> None:
    """Delete the compiled kernels that are older than any of the package's files.

    numba looks only at a kernel's own file. After a `git pull` into an editable install, it would go on
    running the old code of a function in another file, on records of a new layout.
    """
    edited = max(path.stat().st_mtime for path in package.glob("*.py"))
    for index in package.glob("__pycache__/*.nbi"):
        with suppress(OSError):
            if index.stat().st_mtime < edited:
                index.unlink()
