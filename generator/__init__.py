"""Synthetic trajectories: train a VAE on measured tracks, draw new ones from it, and score them."""

from typing import TYPE_CHECKING

from ..proto.lazy import exports

if TYPE_CHECKING:
    from .client import Client
    from .info import ModelInfo
    from .pipeline import train
    from .runtime import Model, load_model
    from .scoring import Scores, score

__all__ = ["Client", "Model", "ModelInfo", "Scores", "load_model", "score", "train"]

__getattr__ = exports(
    __name__,
    {
        "Client": "client",
        "Model": "runtime",
        "ModelInfo": "info",
        "Scores": "scoring",
        "load_model": "runtime",
        "score": "scoring",
        "train": "pipeline",
    },
)
