"""What tests of every stage need: the commands, and the recordings that are not part of the repository."""

import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
EMBERLINE = str(Path(sys.executable).with_name("emberline"))


def emberline(*arguments, succeeds=True, **options):
    """Run a command as a user would. A failure must be a message, never a traceback."""
    done = subprocess.run([EMBERLINE, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == succeeds, done.stderr
    return done


def sample(name):
    """A file of the sample data beside the checkout; skips the test where there is none."""
    path = REPOSITORY.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the sample {name} is absent")
    return path
