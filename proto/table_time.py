"""Frame numbers and a rate for rows that have times in seconds."""

import numpy as np

_MOST_DECIMALS = 9


def _usual(steps: np.ndarray) -> float:
    """The mean of the steps that are not gaps. Rounded times make the median alone too coarse."""
    median = np.quantile(steps, 0.5, method="lower")
    return float(steps[np.abs(steps - median) <= 0.51 * median].mean())


def frames_from_times(t: np.ndarray, particle: np.ndarray | None) -> np.ndarray:
    """The frame of each row, from 0, at the usual interval between samples; a gap skips numbers."""
    moments, moment_of_row = np.unique(t, return_inverse=True)
    if len(moments) < 2:
        return np.zeros(len(t), np.int64)
    steps = np.diff(moments)
    # Times that were computed in two ways may differ in their last digits.
    distinct = steps > max(8 * np.spacing(np.abs(moments).max()), 1e-6 * np.quantile(steps, 0.9))
    interval = _usual(steps[distinct] if distinct.any() else steps)
    if particle is not None:
        order = np.lexsort((t, particle))
        along = np.diff(t[order])[(np.diff(particle[order]) == 0) & (particle[order][1:] != -1)]
        along = along[along > 0]
        if len(along) and interval < 0.75 * _usual(along):  # each track has a clock of its own
            return _frames_along_tracks(t, particle, order, _usual(along))
    counts = np.maximum(np.rint(steps / interval), 1) * distinct
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)[moment_of_row]


def _frames_along_tracks(
    t: np.ndarray, particle: np.ndarray, order: np.ndarray, interval: float
) -> np.ndarray:
    """Each track starts at the nearest frame, and moves on by its own steps, one frame at least."""
    t, particle = t[order], particle[order]
    starts = np.concatenate([[True], np.diff(particle) != 0]) | (particle == -1)
    steps = np.diff(t, prepend=t[0])
    elapsed = np.cumsum(np.where(starts | (steps == 0), 0, np.maximum(np.rint(steps / interval), 1)))
    start = np.flatnonzero(starts)[np.cumsum(starts) - 1]
    frames = np.empty(len(t), np.int64)
    frames[order] = np.rint((t[start] - t.min()) / interval) + elapsed - elapsed[start]
    return frames


def fit_rate(
    frame: np.ndarray, t: np.ndarray, particle: np.ndarray | None
) -> tuple[float | None, np.ndarray]:
    """Frames a second, and the times, put back on that grid if only their rounding took them off it."""
    elapsed, since = frame - frame.mean(), t - t.mean()
    slope = _slope(elapsed, since)
    worst = np.abs(since - slope * elapsed).max()
    on_one_clock = worst <= 0.5 * slope
    if not on_one_clock and particle is not None:  # times may start again with each track
        track = np.unique(particle, return_inverse=True)[1]
        rows = np.bincount(track)
        slope = _slope(*(values - (np.bincount(track, values) / rows)[track] for values in (elapsed, since)))
    if not slope > 0:
        return None, t
    # The shortest number that fits as well: 210 rather than 209.99997.
    slack = min(worst / (slope * np.ptp(frame)), 1e-3) + 1e-12
    rate = next(
        r for digits in range(1, 18) if abs((r := float(f"{1 / slope:.{digits}g}")) * slope - 1) <= slack
    )
    if on_one_clock and 1e-9 * slope < worst <= 0.6 * _resolution(t):
        t = (t - frame / rate).mean() + frame / rate
    return rate, t


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    return float(x @ y / (x @ x)) if x.any() else 0.0


def _resolution(values: np.ndarray) -> float:
    """The last decimal place to which these values are written, or 0."""
    sample = values[:: max(1, len(values) // 1000)]
    places = (n for n in range(_MOST_DECIMALS) if np.allclose(sample, sample.round(n), rtol=1e-14, atol=0))
    return next((10.0**-n for n in places), 0.0)
