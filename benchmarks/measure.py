"""Timing whole commands, and printing results."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SAMPLES = Path(os.environ.get("EMBERLINE_SAMPLES", Path(__file__).parents[2] / "shared" / "data"))

# A child's peak memory starts at its parent's, so a bare interpreter starts the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss
print(*figures, file=open(sys.argv[1], "w"), flush=True)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """Resident memory of the largest process."""
    stdout: str


def executable(name):
    """A command of this environment, or else the name as it is."""
    installed = Path(sys.executable).parent / name
    return str(installed) if installed.exists() else str(name)


def run_command(*argv, **options):
    """Run a command such as ("emberline", "infer", path) as a whole process; it must succeed."""
    with tempfile.NamedTemporaryFile("r") as usage:
        command = [executable(argv[0]), *map(str, argv[1:])]
        launch = [sys.executable, "-S", "-c", _LAUNCHER, usage.name, *command]
        done = subprocess.run(launch, capture_output=True, text=True, **options)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        seconds, cpu_seconds, peak_kb = map(float, usage.read().split())
    return Measured(seconds, cpu_seconds, peak_kb / 1024, done.stdout)


def print_table(rows):
    """Print dictionaries as a Markdown table, numbers to three significant digits."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([_cell(row.get(name)) for name in names] for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)
