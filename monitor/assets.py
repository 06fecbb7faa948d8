"""Where the pages' files lie. Nothing is ever fetched from the internet."""

from importlib.metadata import distribution
from pathlib import Path

WEB = Path(__file__).with_name("web")
PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
