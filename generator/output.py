"""Finding out that a result cannot be written before the work on it, and not after."""

import tempfile
from pathlib import Path

from ..proto.errors import EmberlineError


def check_writable(path: Path) -> None:
    """Makes the file's folder if it is missing."""
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise EmberlineError(f"Cannot write {path} ({error.strerror}): choose another folder.") from error
