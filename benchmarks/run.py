"""Run the benchmarks, each in a process of its own, and print their tables as Markdown."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

PARTS = ("replay", "live", "tracker", "infer", "generator", "monitor", "files")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    # Peers and Emberline alike get one BLAS thread, since spinning ones would count as CPU time.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    for part in parser.parse_args().only:
        print(f"## {part}\n", flush=True)
        script = Path(__file__).with_name(f"bench_{part}.py")
        subprocess.run([sys.executable, script], env=environment, check=True)


if __name__ == "__main__":
    main()
