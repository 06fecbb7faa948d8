"""Numbers and units as people read them."""

import math
from typing import Any, NamedTuple

UNKNOWN = "–"


class Units(NamedTuple):
    length: str
    time: str = "s"

    @classmethod
    def of(cls, unit: str | None, timed: bool = True) -> "Units":
        """A table that names no unit has lengths in "unit", and one with no rate has times in frames."""
        return cls(pretty(unit or "unit"), "s" if timed else "frame")

    @property
    def area(self) -> str:
        return f"{self.length}²"

    @property
    def speed(self) -> str:
        return f"{self.length}/{self.time}"


def pretty(unit: str) -> str:
    return unit.replace("um", "µm").replace("^2", "²")


def number(value: Any, digits: int = 3) -> str:
    if value is None or not math.isfinite(value):
        return UNKNOWN
    text = f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}"
    return text.replace("-", "−") if value else "0"


def interval(value: Any, low: Any, high: Any, unit: str = "") -> str:
    """As in `0.403 (0.381 to 0.425) µm²/s`."""
    if number(value) == UNKNOWN:
        return "not determined"
    bounds = "" if number(low) == number(high) == UNKNOWN else f" ({number(low)} to {number(high)})"
    return f"{number(value)}{bounds} {unit}".rstrip()


def vector(values: Any, digits: int = 3) -> str:
    return f"({', '.join(number(value, digits) for value in values)})"
