"""Diffusion and flow from positions that were never linked, by summing over who went where."""

from typing import TYPE_CHECKING

from ..proto.lazy import exports

if TYPE_CHECKING:
    from .cells import flow_map
    from .estimation import estimate
    from .probabilities import match_probabilities
    from .window import Window, warm_up

__all__ = ["Window", "estimate", "flow_map", "match_probabilities", "warm_up"]
__getattr__ = exports(
    __name__,
    {
        "Window": "window",
        "estimate": "estimation",
        "flow_map": "cells",
        "match_probabilities": "probabilities",
        "warm_up": "window",
    },
)
