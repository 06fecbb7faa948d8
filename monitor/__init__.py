"""Seeing the experiment: the terminal view, the dashboard and the report."""

from typing import TYPE_CHECKING

from ..proto.lazy import exports
from ..proto.subscriber import subscribe

if TYPE_CHECKING:
    from .report import write_report

__all__ = ["subscribe", "write_report"]

__getattr__ = exports(__name__, {"write_report": "report"})
