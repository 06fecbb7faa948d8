"""`emberline keys`."""

from pathlib import Path
from typing import Annotated

import typer

from .common import stdout


def keys(folder: Annotated[Path, typer.Argument(help="A new folder for the keys.")]) -> None:
    """Make the CURVE keys that every endpoint off loopback needs."""
    from ..proto.curve import make_keys

    make_keys(folder)
    stdout.print(f"Made keys in {folder}. Copy the folder to each machine, and pass it there with --keys.")
