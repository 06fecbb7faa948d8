"""What the stages share: runs, tables, rigs, and the messages between them."""

from typing import TYPE_CHECKING

from .lazy import exports

if TYPE_CHECKING:
    from .errors import EmberlineError
    from .rig import Rig
    from .run import Run, open_run
    from .tables import load

__all__ = ["EmberlineError", "Rig", "Run", "load", "open_run"]
__getattr__ = exports(
    __name__, {"EmberlineError": "errors", "Rig": "rig", "Run": "run", "load": "tables", "open_run": "run"}
)
